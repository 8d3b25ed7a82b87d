"""A field under autograd, to the third order, and as operators that PyTorch's tracers can put in a graph."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._torch import final
from ._field import Field, field


def evaluate(field: Field, x: Tensor, params: Tensor) -> Tensor:
    """The outputs for the f32 `x`, differentiable three times."""
    params = field.aligned(params)
    if torch.is_grad_enabled() and (x.requires_grad or params.requires_grad):
        return _Forward.apply(x, params, field)
    return field.forward(x, params, field.tables(params))


def gradients(field: Field, x: Tensor, params: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """Those of `Σ dy · y` for `x`, which is differentiable twice, and for `params`."""
    aligned = field.aligned(params)
    dx, dparams = _Backward.apply(x, aligned, dy, field.tables(aligned), field, (True, field.words > 0, False))
    return dx, params.new_zeros(0) if dparams is None else field.flat(dparams)


def _is_wanted(ctx: Any, argument: int) -> bool:
    """Whether this backward pass uses the argument's gradient. One that asks for normals has no use for a grid's."""
    if not ctx.needs_input_grad[argument]:
        return False
    try:
        return torch._C._will_engine_execute_node(ctx.next_functions[argument][0])
    except RuntimeError:  # It refuses to answer for a leaf that `torch.autograd.grad` was asked about.
        return True


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, params: Tensor, field: Field) -> Tensor:
        tables = field.tables(params)
        ctx.field = field
        ctx.save_for_backward(x, params, tables)
        return field.forward(x, params, tables)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, params, tables = ctx.saved_tensors
        wanted = (_is_wanted(ctx, 0), _is_wanted(ctx, 1) and ctx.field.words > 0, False)
        if torch.is_grad_enabled():
            dx, dparams = _Backward.apply(x, params, dy, tables, ctx.field, wanted)
        else:
            dx, dparams, _ = ctx.field.backward(x, params, tables, dy, None, wanted)
        # DistributedDataParallel waits for every parameter's gradient, even an empty one.
        return dx, params.new_zeros(0) if ctx.needs_input_grad[1] and not ctx.field.words else dparams, None


class _Backward(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, params: Tensor, dy: Tensor, tables: Tensor | None, field: Field, wanted: Any
    ) -> tuple[Tensor | None, ...]:
        ctx.field = field
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, params, dy, tables)
        return field.backward(x, params, tables, dy, None, wanted)[:2]

    @staticmethod
    def backward(ctx: Any, ddx: Tensor | None, ddparams: Tensor | None) -> tuple[Tensor | None, ...]:
        _refuse(ddparams)
        if ddx is None:
            return (None,) * 6
        x, params, dy, tables = ctx.saved_tensors
        wanted = (_is_wanted(ctx, 0), _is_wanted(ctx, 1) and ctx.field.words > 0, _is_wanted(ctx, 2))
        if torch.is_grad_enabled():
            return *_DoubleBackward.apply(x, params, dy, ddx, tables, ctx.field, wanted), None, None, None
        return *ctx.field.backward(x, params, tables, dy, ddx, wanted), None, None, None


class _DoubleBackward(torch.autograd.Function):
    """Losses on curvature differentiate this."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, params: Tensor, dy: Tensor, ddx: Tensor, tables: Tensor | None, field: Field, wanted: Any
    ) -> tuple[Tensor | None, ...]:
        ctx.field = field
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, params, dy, ddx)
        return field.backward(x, params, tables, dy, ddx, wanted)

    @staticmethod
    def backward(
        ctx: Any, of_x: Tensor | None, of_params: Tensor | None, of_dy: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        _refuse(of_params)
        x, params, dy, ddx = saved = ctx.saved_tensors
        seeds = (torch.zeros_like(x) if of_x is None else of_x, torch.zeros_like(dy) if of_dy is None else of_dy)
        results = ctx.field.third_backward(x, params, dy, ddx, seeds, _is_wanted(ctx, 1) and ctx.field.words > 0)
        return *final("fourth derivative of a field", results, *saved, *seeds), None, None, None


def _refuse(of_dparams: Tensor | None) -> None:
    if of_dparams is not None:
        raise NotImplementedError("hashfield has no derivative of the gradient of a field's parameters")


_SIGNATURE = "Tensor x, Tensor params, str config, bool half, ScalarType dtype"


@torch.library.custom_op("hashfield::field", mutates_args=(), schema=f"({_SIGNATURE}) -> Tensor")
def field_operator(x: Tensor, params: Tensor, *key: Any) -> Tensor:
    """As `evaluate`, for the field of this key. Compiled graphs are differentiable once."""
    with torch.no_grad():
        return evaluate(field(*key), x, params)


@torch.library.custom_op(
    "hashfield::field_backward", mutates_args=(), schema=f"(Tensor dy, bool[] wanted, {_SIGNATURE}) -> (Tensor, Tensor)"
)
def _backward_operator(dy: Tensor, wanted: list[bool], x: Tensor, params: Tensor, *key: Any) -> tuple[Tensor, Tensor]:
    kernels = field(*key)
    aligned = kernels.aligned(params)
    asked = (wanted[0], wanted[1] and kernels.words > 0, False)
    dx, dparams, _ = kernels.backward(x, aligned, kernels.tables(aligned), dy, None, asked)
    return x.new_empty(0) if dx is None else dx, x.new_empty(0) if dparams is None else kernels.flat(dparams)


@field_operator.register_fake
def _(x: Tensor, params: Tensor, *key: Any) -> Tensor:
    return x.new_empty((x.shape[0], field(*key).outputs), dtype=field(*key).dtype)


@_backward_operator.register_fake
def _(dy: Tensor, wanted: list[bool], x: Tensor, params: Tensor, *key: Any) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape if wanted[0] else 0), x.new_empty(params.shape if wanted[1] else 0)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.key = inputs[2:]


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    wanted = list(ctx.needs_input_grad[:2])
    results = _backward_operator(dy, wanted, *ctx.saved_tensors, *ctx.key)
    return *(d if is_wanted else None for d, is_wanted in zip(results, wanted)), None, None, None


field_operator.register_autograd(_differentiate, setup_context=_save)
