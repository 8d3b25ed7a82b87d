"""Between `ray_indices`, `packed_info` and batches."""

from __future__ import annotations

import torch
from torch import Tensor

from ._packing import count_rays, expect, integers


def pack_info(ray_indices: Tensor, n_rays: int | None = None) -> Tensor:
    """Sorted `[N]` → `[R, 2]` of the same type: each ray's first sample, and how many it has."""
    expect("ray_indices", ray_indices, None)
    indices = integers("ray_indices", ray_indices, torch.int64).contiguous()
    bounds = torch.searchsorted(indices, torch.arange(count_rays(indices, n_rays) + 1, device=indices.device))
    return torch.stack([bounds[:-1], bounds.diff()], dim=1).to(ray_indices.dtype)


def info_of_counts(counts: Tensor) -> Tensor:
    """The `packed_info` of rays with so many samples each."""
    return torch.stack([counts.cumsum(0, dtype=counts.dtype) - counts, counts], dim=1)


def unpack_info(packed_info: Tensor, n_samples: int) -> Tensor:
    """`[R, 2]` → int64 `[n_samples]`: each sample's ray. One that is past them all gets the last."""
    expect("packed_info", packed_info, None, 2)
    ends = packed_info.sum(1).cummax(0).values
    samples = torch.arange(int(n_samples), device=ends.device)
    return torch.searchsorted(ends, samples, right=True).clamp(max=len(ends) - 1)


def pack_data(data: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The `[N, D]` rows of `data` (`[R, S, D]`) where `mask` (`[R, S]`) holds, and their int32 `packed_info`."""
    expect("data", data, None, None, None)
    expect("mask", mask, *data.shape[:2])
    return data[mask], info_of_counts(mask.sum(1, dtype=torch.int32))


def unpack_data(packed_info: Tensor, data: Tensor, n_samples: int | None = None) -> Tensor:
    """Packed `[N, D]` → `[R, n_samples, D]`, padded with zeros. By default there is room for the longest ray."""
    expect("packed_info", packed_info, None, 2)
    expect("data", data, None, None)
    starts, counts = packed_info.long().split(1, dim=1)
    if n_samples is None:
        n_samples = int(counts.max()) if len(counts) else 0
    places = torch.arange(n_samples, device=data.device)
    rows = torch.where(places < counts, starts + places, len(data)).clamp(0, len(data))
    padded = torch.nn.functional.pad(data, (0, 0, 0, 1))
    return padded.index_select(0, rows.flatten()).unflatten(0, rows.shape)
