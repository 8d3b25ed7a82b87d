"""Losses on the weights of a ray's samples."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .pack import pack_info, unpack_info
from .scan import exclusive_sum
from .volrend import accumulate_along_rays


def distortion(*args: Any, **kwargs: Any) -> Tensor:
    """Each ray's `ΣΣ wᵢ wⱼ |mᵢ − mⱼ| + ⅓ Σ wᵢ² δᵢ`, for middles `m` and lengths `δ` (Barron et al. 2022).

    `(weights, t_starts, t_ends, ray_indices, n_rays)` gives `[R, 1]`. Version 0.3's
    `(packed_info, weights, t_starts, t_ends)` gives `[R]`.
    """
    if "packed_info" in kwargs or (args and not args[0].is_floating_point()):
        return _by_info(*args, **kwargs)
    return _by_indices(*args, **kwargs)


def _by_info(packed_info: Tensor, weights: Tensor, t_starts: Tensor, t_ends: Tensor) -> Tensor:
    indices = unpack_info(packed_info, len(weights))
    return _by_indices(weights.flatten(), t_starts.flatten(), t_ends.flatten(), indices, len(packed_info))[:, 0]


def _by_indices(weights: Tensor, t_starts: Tensor, t_ends: Tensor, ray_indices: Tensor, n_rays: int) -> Tensor:
    info, middles = pack_info(ray_indices, n_rays), (t_starts + t_ends) / 2
    spread = middles * exclusive_sum(weights, info) - exclusive_sum(weights * middles, info)
    terms = weights * (2 * spread + weights * (t_ends - t_starts) / 3)
    return accumulate_along_rays(terms, None, ray_indices, n_rays)
