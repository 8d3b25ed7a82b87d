"""Finds the NVRTC that PyTorch's wheels bring, which lies outside the loader's search path."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
from pathlib import Path

# For each package, the folders in it: CUDA 12's wheel, CUDA 13's, and PyTorch's own on Windows.
_FOLDERS = {"nvidia": ["cuda_nvrtc/lib", "cuda_nvrtc/bin", "cu13/lib", "cu13/bin/x86_64"], "torch": ["lib"]}
# NVRTC opens its built-ins by name, so they come first.
_FILES = ["libnvrtc-builtins.so.*", "nvrtc-builtins64_*.dll", "libnvrtc.so.1[23]", "nvrtc64_1[23]0_0.dll"]


@functools.cache
def load() -> list[ctypes.CDLL]:
    """Opens the libraries, after which the CUDA backend finds them by name."""
    folders = [
        Path(root, folder)
        for package, inside in _FOLDERS.items()
        for root in getattr(importlib.util.find_spec(package), "submodule_search_locations", None) or []
        for folder in inside
    ]
    return [ctypes.CDLL(str(path)) for folder in folders for pattern in _FILES for path in folder.glob(pattern)]
