"""Running sums and products along rays.

Each takes `[N]` with `packed_info` or sorted ray `indices`, or else scans the last dimension. Packed products are
differentiable once, at zeros too; the rest to any order.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._torch import final, opaque
from ._packing import Packing


def inclusive_sum(inputs: Tensor, packed_info: Tensor | None = None, indices: Tensor | None = None) -> Tensor:
    """Each sample's sum of the values on its ray up to its own.

    >>> inclusive_sum(torch.tensor([1.0, 2.0, 3.0]), indices=torch.tensor([0, 0, 1]))
    tensor([1., 3., 3.])
    """
    if packed_info is None and indices is None:
        return inputs.cumsum(-1)
    return exclusive_sum(inputs, packed_info, indices) + inputs


@opaque
def exclusive_sum(inputs: Tensor, packed_info: Tensor | None = None, indices: Tensor | None = None) -> Tensor:
    """Each sample's sum of the values before it on its ray."""
    if packed_info is None and indices is None:
        return _shifted(inputs, 0).cumsum(-1)
    return _Sum.apply(inputs.float(), Packing(inputs, packed_info, indices, None), False)


def inclusive_prod(inputs: Tensor, packed_info: Tensor | None = None, indices: Tensor | None = None) -> Tensor:
    """Each sample's product of the values on its ray up to its own."""
    if packed_info is None and indices is None:
        return inputs.cumprod(-1)
    return exclusive_prod(inputs, packed_info, indices) * inputs


@opaque
def exclusive_prod(inputs: Tensor, packed_info: Tensor | None = None, indices: Tensor | None = None) -> Tensor:
    """Each sample's product of the values before it on its ray."""
    if packed_info is None and indices is None:
        return _shifted(inputs, 1).cumprod(-1)
    return _Product.apply(inputs.float(), Packing(inputs, packed_info, indices, None))


def _shifted(inputs: Tensor, first: float) -> Tensor:
    return torch.nn.functional.pad(inputs, (1, 0), value=first)[..., :-1]


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, packing: Packing, reverse: bool) -> Tensor:
        ctx.packing, ctx.reverse = packing, reverse
        sums = values.new_zeros(values.shape)
        packing.scan(values, sums, affine=False, reverse=reverse)
        return sums

    @staticmethod
    def backward(ctx: Any, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        return _Sum.apply(d_sums, ctx.packing, not ctx.reverse), None, None


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, packing: Packing) -> Tensor:
        products = values.new_zeros(values.shape)
        packing.scan(torch.stack([products, values], dim=1), products, affine=True, start=1)
        ctx.packing = packing
        ctx.save_for_backward(values, products)
        return products

    @staticmethod
    def backward(ctx: Any, d_products: Tensor) -> tuple[Tensor | None, ...]:
        values, products = ctx.saved_tensors
        behind = values.new_zeros(values.shape)
        ctx.packing.scan(torch.stack([d_products, values], dim=1), behind, affine=True, reverse=True)
        return final("second derivative of a packed product", (products * behind, None), values, d_products)
