"""Lets a subpackage stand in for the top-level package of its name."""

import importlib
import pkgutil
import sys


def install(name: str) -> None:
    """Makes `name` and each of its submodules the very modules of `hashfield.name`, so that classes exist only once."""
    package = importlib.import_module(f"hashfield.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        sys.modules[module.name.removeprefix("hashfield.")] = importlib.import_module(module.name)
    sys.modules[name] = package
