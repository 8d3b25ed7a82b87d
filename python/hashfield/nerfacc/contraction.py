"""Maps from space to a grid's unit cube, as in version 0.3."""

from __future__ import annotations

import enum

import torch
from torch import Tensor

from .. import _native
from .._torch import kernel, opaque, runners
from ._packing import corners, expect


class ContractionType(enum.Enum):
    """What happens to a point `x`, in the frame where the region of interest is the unit cube."""

    AABB = 0
    """Nothing."""
    UN_BOUNDED_TANH = 1
    """`tanh(x − ½) / 2 + ½`."""
    UN_BOUNDED_SPHERE = 2
    """The inscribed ball shrinks to half its size, and the rest of space fills the remainder (Barron et al. 2022)."""

    def to_cpp_version(self) -> ContractionType:
        """What `cuda.ray_marching` takes: itself."""
        return self


def contract(x: Tensor, roi: Tensor, type: ContractionType = ContractionType.AABB) -> Tensor:
    """Points `[N, 3]` in the unit cube, for the box `roi` (`[6]` or `[2, 3]`). It has no gradient."""
    return _map(x, roi, type, inverse=False)


def contract_inv(x: Tensor, roi: Tensor, type: ContractionType = ContractionType.AABB) -> Tensor:
    """The inverse of `contract`."""
    return _map(x, roi, type, inverse=True)


@opaque
def _map(x: Tensor, roi: Tensor, type: ContractionType, inverse: bool) -> Tensor:
    expect("x", x, None, 3)
    roi = corners("roi", roi)
    results = torch.empty(x.shape, dtype=torch.float32, device=x.device)
    convert = kernel(_native.contraction, type.value, inverse)
    runners[x.device].run(convert, len(x), points=x.float(), boxes=roi.to(results), results=results)
    return results
