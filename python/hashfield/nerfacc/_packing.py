"""Which samples belong to which ray, in the form that kernels take, and the checks of arguments."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import _native
from .._torch import kernel, runners


def expect(name: str, tensor: Tensor, *shape: int | None) -> None:
    """Raises unless `tensor` has this shape, in which None is any length."""
    if tensor.ndim != len(shape) or any(side not in (None, actual) for side, actual in zip(shape, tensor.shape)):
        wanted = ", ".join("*" if side is None else str(side) for side in shape)
        raise ValueError(f"`{name}` must have the shape [{wanted}], not {list(tensor.shape)}")


def corners(name: str, box: Tensor) -> Tensor:
    """A box as `[6]`. Programs also give it as `[2, 3]`."""
    flat = box.flatten() if box.numel() == 6 else box
    expect(name, flat, 6)
    return flat


def integers(name: str, tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if tensor.is_floating_point():
        raise ValueError(f"`{name}` must hold integers, not {tensor.dtype}")
    return tensor.to(dtype)


def search_steps(count: int) -> int:
    """Enough to bisect `count` items. There are two answers, since each is a kernel of its own."""
    return 24 if count < 1 << 24 else 31


def allocate(counts: Tensor, what: str) -> tuple[Tensor, int]:
    """The int32 spans of the int32 `counts` of `what`, laid end to end, and their total. Waits for the device."""
    spans, totals = counts.new_empty((counts.shape[0], 2)), counts.new_empty(3)
    runners[counts.device].allocate(counts, spans, totals)
    total, _, wanted = totals.tolist()
    if total != wanted:
        raise ValueError(f"there are too many {what}: use longer steps, a nearer far plane or fewer rays")
    return spans, total


def count_rays(ray_indices: Tensor, n_rays: int | None) -> int:
    """`n_rays`, or else the fewest that the indices allow, which waits for the device."""
    if n_rays is None:
        return int(ray_indices.max()) + 1 if len(ray_indices) else 0
    # On a GPU the check would have to wait. There, a sample of no ray adds to none.
    if ray_indices.is_cpu and len(ray_indices) and not 0 <= ray_indices.min() <= ray_indices.max() < n_rays:
        raise ValueError(f"`ray_indices` must be from 0 to {n_rays - 1}")
    return int(n_rays)


class Packing:
    """How a tensor of samples is divided among rays.

    Attributes:
        spans: int32 `[R, 2]`: each ray's first sample, and how many it has.
    """

    def __init__(
        self, samples: Tensor, packed_info: Tensor | None, ray_indices: Tensor | None, n_rays: int | None
    ) -> None:
        self._indices = None
        self._shape, device = samples.shape, samples.device
        if packed_info is not None:
            expect("the packed samples", samples, None)
            expect("packed_info", packed_info, None, 2)
            self.spans = integers("packed_info", packed_info, torch.int32)
        elif ray_indices is not None:
            expect("the packed samples", samples, None)
            expect("ray_indices", ray_indices, samples.shape[0])
            self._indices = indices = integers("ray_indices", ray_indices, torch.int64)
            if indices.is_cpu and (indices[1:] < indices[:-1]).any():
                raise ValueError("`ray_indices` must be sorted")
            n_rays, count = count_rays(indices, n_rays), indices.shape[0]
            self.spans = (torch.empty if count else torch.zeros)((n_rays, 2), dtype=torch.int32, device=device)
            find = kernel(_native.spans_of_indices, search_steps(count))
            runners[device].run(find, n_rays if count else 0, indices=indices, spans=self.spans)
        else:
            if samples.ndim == 0:
                raise ValueError("batched samples must have a dimension along their rays")
            n_rays, each = samples.shape[:-1].numel(), samples.shape[-1]
            self.spans = torch.empty((n_rays, 2), dtype=torch.int32, device=device)
            runners[device].run(kernel(_native.regular_spans), n_rays, settings=(each,), spans=self.spans)

    def indices(self) -> Tensor:
        """Each sample's ray, unless they came with `packed_info`."""
        if self._indices is not None:
            return self._indices
        return torch.arange(len(self.spans), device=self.spans.device)[:, None].expand(-1, self._shape[-1])

    def scan(self, values: Tensor, partials: Tensor, *, affine: bool, start: float = 0, reverse: bool = False) -> None:
        """Fills `partials` with `y` before each sample's step: to `term + y`, or if `affine` `term + factor · y`."""
        totals = values.new_empty(self.spans.shape[0])
        runners[values.device].scan(self.spans, values, totals, partials, affine=affine, start=start, reverse=reverse)
