import os
from pathlib import Path

import pytest
import torch

# As for the Rust tests: what is listed here fails when it is missing, where it would be skipped.
REQUIRED = os.environ.get("HASHFIELD_REQUIRE", "").split(",")


def need(what: str, is_there: bool) -> None:
    if not is_there:
        (pytest.fail if what in REQUIRED else pytest.skip)(f"needs {what}")


@pytest.fixture(params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> torch.device:
    need(request.param, request.param == "cpu" or torch.cuda.is_available())
    torch.manual_seed(0)
    return torch.empty(0, device=request.param).device


@pytest.fixture
def cuda() -> torch.device:
    need("cuda", torch.cuda.is_available())
    torch.manual_seed(0)
    return torch.device("cuda", 0)


@pytest.fixture
def data() -> Path:
    need("data", "HASHFIELD_TEST_DATA" in os.environ)
    return Path(os.environ["HASHFIELD_TEST_DATA"])
