"""Version 0.3's importance sampling."""

from __future__ import annotations

import warnings

import torch
from torch import Tensor

from ._packing import expect
from .data_specs import RayIntervals
from .pack import info_of_counts, unpack_info
from .pdf import importance_sampling
from .scan import exclusive_sum
from .volrend import accumulate_along_rays

# A ray with less weight than this gets the rest spread over its samples.
_LEAST_WEIGHT = 1e-5
# Weights are limited to this, so that their sum stays finite.
_MOST_WEIGHT = 1e30


@torch.no_grad()
def ray_resampling(
    packed_info: Tensor, t_starts: Tensor, t_ends: Tensor, weights: Tensor, n_samples: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`n_samples` new intervals on each ray that has any, crowded where `weights` (`[N]`) are large.

    Edge `k` is at the quantile `(k + ½) / (n_samples + 1)`. A weight that is negative or not finite counts as zero, and
    the latter gives a `RuntimeWarning`.

    Returns:
        The new int32 `packed_info`, and the starts and ends as `[N', 1]`.
    """
    weights = weights.flatten().float()
    expect("packed_info", packed_info, None, 2)
    expect("t_starts", t_starts, len(weights), 1)
    expect("t_ends", t_ends, len(weights), 1)
    counts = packed_info[:, 1]
    new_info = info_of_counts((counts > 0).int() * n_samples)
    if not len(weights):
        return torch.zeros_like(new_info), t_starts.float(), t_ends.float()
    rays, unsound = unpack_info(packed_info, len(weights)), ~weights.isfinite()
    if unsound.any():
        cause = f"{int(unsound.sum())} weights are not finite, the first on ray {int(rays[unsound][0])}"
        warnings.warn(f"ray_resampling: {cause}; they count as zero", RuntimeWarning, stacklevel=3)
    weights = weights.masked_fill(unsound, 0).clamp(0, _MOST_WEIGHT)
    lack = (_LEAST_WEIGHT - accumulate_along_rays(weights, None, rays, len(counts))[:, 0]).clamp(min=0)
    weights = weights + (lack / counts)[rays]

    # Each sample gives two edges, so that gaps between samples get no weight.
    before = exclusive_sum(weights, packed_info)
    cdfs = torch.stack([before, before + weights], dim=1).flatten()
    old = RayIntervals(torch.cat([t_starts, t_ends], dim=1).flatten(), 2 * packed_info[counts > 0])
    edges = importance_sampling(old, cdfs, n_samples + 1)[1].vals
    return new_info, edges[:, :-1].reshape(-1, 1), edges[:, 1:].reshape(-1, 1)
