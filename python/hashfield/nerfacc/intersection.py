"""Where rays meet boxes."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .. import _native
from .._torch import kernel, opaque, runners
from ._packing import expect

# Version 0.3's distance for a miss, and for no far plane.
FAR_AWAY = 1e10


def ray_aabb_intersect(
    rays_o: Tensor,
    rays_d: Tensor,
    aabbs: Tensor | None = None,
    near_plane: float = -math.inf,
    far_plane: float = math.inf,
    miss_value: float = math.inf,
    *,
    aabb: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Where each ray (`[R, 3]`) enters and leaves each box (`[M, 6]`: its lowest corner, then its highest).

    Returns:
        Two `[R, M]` of distances, clamped between the planes, and the bools of the hits. For one box `[6]`,
        as in version 0.3: two `[R]`, the first at least 0, and 1e10 for a miss.
    """
    boxes = aabb if aabbs is None else aabbs
    if boxes is None:
        raise ValueError("`aabbs` is needed")
    enters, leaves = _distances(rays_o, rays_d, boxes[None] if boxes.ndim == 1 else boxes)
    hits = enters <= leaves
    if boxes.ndim == 1:
        return enters.clamp(min=0).where(hits, FAR_AWAY)[:, 0], leaves.where(hits, FAR_AWAY)[:, 0]
    hits &= leaves > 0
    return *(t.clamp(near_plane, far_plane).where(hits, miss_value) for t in (enters, leaves)), hits


@opaque
def _distances(rays_o: Tensor, rays_d: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    expect("rays_o", rays_o, None, 3)
    expect("rays_d", rays_d, len(rays_o), 3)
    expect("aabbs", boxes, None, 6)
    device = rays_o.device
    enters, leaves = (torch.empty((len(rays_o), len(boxes)), dtype=torch.float32, device=device) for _ in range(2))
    runners[device].run(
        kernel(_native.box_distances),
        enters.numel(),
        origins=rays_o.float(),
        directions=rays_d.float(),
        boxes=boxes.to(device, torch.float32),
        settings=(len(boxes),),
        enters=enters,
        leaves=leaves,
    )
    return enters, leaves
