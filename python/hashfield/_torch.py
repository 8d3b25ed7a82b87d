"""What the PyTorch modules share: a runner for each device, kernels, and the numbers that go to them."""

from __future__ import annotations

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
        allocate = torch.empty(0, dtype=torch.int32, device=device).new_empty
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


def f32(tensor: Tensor) -> Tensor:
    """`tensor.float()`, in half the time if there is nothing to convert."""
    return tensor if tensor.dtype is torch.float32 else tensor.float()


def either(value: Tensor | float, device: torch.device) -> tuple[Tensor | None, float]:
    """A value that a kernel takes as a tensor or else as a setting."""
    return (value.to(device, torch.float32), 0.0) if isinstance(value, Tensor) else (None, float(value))


def draw_seed(device: torch.device) -> tuple[Tensor | None, int]:
    """32 bits from the device's generator, as `either` gives a value. CUDA needs no launch, except in a graph."""
    if device.type != "cuda" or torch._C._cuda_isCurrentStreamCapturing():
        return torch.randint(-(1 << 31), 1 << 31, (1,), dtype=torch.int32, device=device), 0
    generator = torch.cuda.default_generators[device.index]
    offset = generator.get_offset()
    generator.set_offset(offset + 4)  # Philox counts in fours.
    return None, hash((generator.initial_seed(), offset)) & 0xFFFFFFFF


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
