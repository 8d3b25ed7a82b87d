"""Version 0.3's sampler."""

from __future__ import annotations

from typing import Callable

import torch
from torch import Tensor

from ._marching import Grids, cull, jitter
from .grid import Grid
from .intersection import FAR_AWAY, ray_aabb_intersect


@torch.no_grad()
def ray_marching(
    rays_o: Tensor,
    rays_d: Tensor,
    t_min: Tensor | None = None,
    t_max: Tensor | None = None,
    scene_aabb: Tensor | None = None,
    grid: Grid | None = None,
    sigma_fn: Callable[..., Tensor] | None = None,
    alpha_fn: Callable[..., Tensor] | None = None,
    early_stop_eps: float = 1e-4,
    alpha_thre: float = 0.0,
    near_plane: float | None = None,
    far_plane: float | None = None,
    render_step_size: float = 1e-3,
    stratified: bool = False,
    cone_angle: float = 0.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """As `OccGridEstimator.sampling`, with distances, densities and alphas of the shape `[N, 1]`.

    Rays run from `t_min` to `t_max`, or else through `scene_aabb`, and in any case between the planes. Without a
    `grid`, all of space is occupied.
    """
    if sigma_fn is not None and alpha_fn is not None:
        raise ValueError("give `sigma_fn` or `alpha_fn`, not both")
    if t_min is None or t_max is None:
        if scene_aabb is not None:
            t_min, t_max = ray_aabb_intersect(rays_o, rays_d, scene_aabb)
        else:
            t_min, t_max = torch.zeros_like(rays_o[:, 0]), torch.full_like(rays_o[:, 0], FAR_AWAY)
    nears = t_min.flatten() if near_plane is None else t_min.flatten().clamp(min=near_plane)
    fars = t_max.flatten() if far_plane is None else t_max.flatten().clamp(max=far_plane)
    if stratified:
        nears = jitter(nears, render_step_size, rays_o)
    if grid is None:
        everywhere = rays_o.new_tensor([[-FAR_AWAY] * 3 + [FAR_AWAY] * 3], dtype=torch.float32)
        grids = Grids(rays_o.new_ones((1, 1, 1, 4), dtype=torch.bool), everywhere)
    else:
        grids = Grids(grid.binary[None], grid.roi_aabb[None], grid.contraction_type)
    samples, _ = grids.march(rays_o, rays_d, nears, fars, render_step_size, cone_angle)

    field = sigma_fn or alpha_fn
    if field is not None:

        def on_columns(starts: Tensor, ends: Tensor, indices: Tensor) -> Tensor:
            return field(starts[:, None], ends[:, None], indices).flatten()

        samples = cull(samples, len(rays_o), on_columns, sigma_fn is not None, early_stop_eps, alpha_thre)
    return samples.indices, samples.starts[:, None], samples.ends[:, None]
