"""What the PyTorch modules share: a runner for each device, kernels, and the numbers that go to them."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any, Callable, TypeVar, cast

import torch
from torch import Tensor

from ._native import Kernel, Runner

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Runners(dict[torch.device, Runner]):
    """Opens a device when it is first used, never on import: neither CUDA nor threads survive `fork`."""

    def __missing__(self, device: torch.device) -> Runner:
        return self.setdefault(device, _open(device))


def _open(device: torch.device) -> Runner:
    if is_cuda(device):
        stream = functools.partial(torch._C._cuda_getCurrentRawStream, device.index)
        allocate = functools.partial(torch.empty, dtype=torch.int32, device=device)
        return Runner.cuda(device, device.index, stream, allocate)
    backend = os.environ.get("HASHFIELD_CPU_TENSORS", "cpu")
    if backend not in ("cpu", "wgpu"):
        raise ValueError(f"HASHFIELD_CPU_TENSORS is {backend!r}, but must be 'cpu' or 'wgpu'")
    return Runner.cpu(device) if device.type == backend == "cpu" else Runner.wgpu(device)


runners = _Runners()
if hasattr(os, "register_at_fork"):
    # Another thread may have been using it.
    os.register_at_fork(after_in_child=lambda: runners.pop(torch.device("cpu"), None))


def is_cuda(device: torch.device) -> bool:
    """Whether it is NVIDIA's: ROCm's devices claim the same type."""
    return device.type == "cuda" and torch.version.hip is None


@functools.cache
def kernel(trace: Callable[..., Kernel], *structure: Any) -> Kernel:
    """`trace(*structure)`, traced once."""
    return trace(*structure)


def opaque(function: _Function) -> _Function:
    """Has `torch.compile` end its graph at `function` and call it, instead of looking inside."""
    hidden = torch._disable_dynamo(function)  # Unlike `torch.compiler.disable`, it imports the compiler only if called.

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (hidden if torch.compiler.is_compiling() else function)(*args, **kwargs)

    return cast(_Function, call)


def settings(device: torch.device, *numbers: float) -> Tensor:
    """Ints as u32 and floats as f32, in a tensor that must not be written."""
    if device.type != "cuda":
        return _kept_settings(device, 0, *numbers)
    if torch._C._cuda_isCurrentStreamCapturing():
        # A graph would outlive the cache, and cannot copy from the host.
        return torch.cat([torch.full((1,), word, dtype=torch.int32, device=device) for word in _words(numbers)])
    return _kept_settings(device, torch._C._cuda_getCurrentRawStream(device.index), *numbers)


@functools.lru_cache(maxsize=256, typed=True)
def _kept_settings(device: torch.device, stream: int, *numbers: float) -> Tensor:
    """Each stream has its own, since memory is freed in the order of one."""
    words = torch.tensor(_words(numbers), dtype=torch.int32, device="cpu", pin_memory=device.type == "cuda")
    return words.to(device, non_blocking=device.type == "cuda")


def _words(numbers: tuple[float, ...]) -> list[int]:
    # Unlike `struct`, these round what is too large for an f32 to infinity.
    words = b"".join(bytes(ctypes.c_uint32(n) if isinstance(n, int) else ctypes.c_float(n)) for n in numbers)
    return memoryview(words).cast("i").tolist()


class _Undifferentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, what: str, gradient: Tensor, *causes: Tensor | None) -> Tensor:
        ctx.what = what
        return gradient.detach()

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> None:
        raise NotImplementedError(f"hashfield has no {ctx.what}")


def final(what: str, gradients: tuple[Tensor | None, ...], *causes: Tensor | None) -> tuple[Tensor | None, ...]:
    """The `gradients` of a backward pass, which depend on `causes`. Differentiating one raises: `what` is missing."""
    if not torch.is_grad_enabled():
        return gradients
    return tuple(None if d is None else _Undifferentiable.apply(what, d, *causes) for d in gradients)
