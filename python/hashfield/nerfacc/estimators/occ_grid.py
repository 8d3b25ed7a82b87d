"""Sampling where an occupancy grid says that there is something (Müller et al. 2022)."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch import Tensor

from .. import _occupancy
from .._marching import Grids, cull, jitter
from .._packing import expect
from ..grid import _enlarge_aabb
from .base import AbstractEstimator

_meshgrid3d = _occupancy.coordinates


class OccGridEstimator(AbstractEstimator):
    """Nested grids of the cells that hold anything. They start empty.

    Args:
        roi_aabb: The innermost box: its lowest corner, then its highest.
        resolution: The cells along each side, or along all.
        levels: How many grids there are, each twice as wide as the last.

    Attributes:
        aabbs: `[levels, 6]`.
        occs: Each cell's occupancy, flat; −1 if no camera sees it.
        binaries: Bools `[levels, x, y, z]`.
    """

    DIM = 3
    resolution: Tensor
    aabbs: Tensor
    occs: Tensor
    binaries: Tensor
    grid_coords: Tensor
    grid_indices: Tensor

    def __init__(
        self, roi_aabb: _occupancy.Box, resolution: _occupancy.Resolution = 128, levels: int = 1, **kwargs: Any
    ) -> None:
        super().__init__()
        if "contraction_type" in kwargs:
            raise ValueError(
                "`OccGridEstimator` has `levels` in place of `contraction_type`, which `OccupancyGrid` has"
            )
        if levels < 1:
            raise ValueError(f"`levels` is {levels}, but must be positive")
        box, sides = _occupancy.box(roi_aabb), _occupancy.sides(resolution)
        self.levels, self.cells_per_lvl = levels, math.prod(sides)
        self.register_buffer("resolution", torch.tensor(sides, dtype=torch.int32))
        self.register_buffer("aabbs", torch.stack([_enlarge_aabb(box, 2**level) for level in range(levels)]))
        self.register_buffer("occs", torch.zeros(levels * self.cells_per_lvl))
        self.register_buffer("binaries", torch.zeros([levels, *sides], dtype=torch.bool))
        self.register_buffer("grid_coords", _occupancy.coordinates(sides).view(-1, 3), persistent=False)
        self.register_buffer("grid_indices", torch.arange(self.cells_per_lvl), persistent=False)

    @torch.no_grad()
    def sampling(
        self,
        rays_o: Tensor,
        rays_d: Tensor,
        sigma_fn: Callable[..., Tensor] | None = None,
        alpha_fn: Callable[..., Tensor] | None = None,
        near_plane: float = 0.0,
        far_plane: float = 1e10,
        t_min: Tensor | float | None = None,
        t_max: Tensor | float | None = None,
        render_step_size: float = 1e-3,
        early_stop_eps: float = 1e-4,
        alpha_thre: float = 0.0,
        stratified: bool = False,
        cone_angle: float = 0.0,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Steps along rays, and keeps the intervals that are occupied and visible. It has no gradient.

        Args:
            rays_o, rays_d: `[R, 3]`.
            sigma_fn: From `(t_starts, t_ends, ray_indices)` to densities `[N]`. Without it or `alpha_fn`, which gives
                alphas, every occupied sample counts as visible.
            t_min, t_max: Numbers or `[R]`: further limits, within the planes.
            render_step_size: A step at `t` is the larger of this and `t · cone_angle`.
            early_stop_eps: The least transmittance of a visible sample.
            alpha_thre: Its least alpha, or the mean of `occs` if that is less.
            stratified: Shifts each ray's samples by a random part of a step.

        Returns:
            The samples' int64 `ray_indices`, `t_starts` and `t_ends`, each `[N]`.
        """
        nears = (
            near_plane
            if t_min is None
            else torch.as_tensor(t_min, device=rays_o.device).flatten().clamp(min=near_plane)
        )
        fars = (
            far_plane if t_max is None else torch.as_tensor(t_max, device=rays_o.device).flatten().clamp(max=far_plane)
        )
        grids = Grids(self.binaries, self.aabbs)
        if render_step_size <= 0:
            samples, _ = grids.cross(rays_o, rays_d, nears, fars)
        else:
            nears = jitter(nears, render_step_size, rays_o) if stratified else nears
            samples, _ = grids.march(rays_o, rays_d, nears, fars, render_step_size, cone_angle, walk=True)
        field = sigma_fn or alpha_fn
        if field is not None and (early_stop_eps > 0 or alpha_thre > 0):
            least_alpha = self.occs.mean().clamp(max=alpha_thre).to(rays_o.device) if alpha_thre > 0 else 0.0
            samples = cull(samples, rays_o.shape[0], field, sigma_fn is not None, early_stop_eps, least_alpha)
        return samples.indices, samples.starts, samples.ends

    @torch.no_grad()
    def update_every_n_steps(
        self,
        step: int,
        occ_eval_fn: Callable[[Tensor], Tensor],
        occ_thre: float = 1e-2,
        ema_decay: float = 0.95,
        warmup_steps: int = 256,
        n: int = 16,
    ) -> None:
        """Probes cells, if `n` divides `step`: all of them before `warmup_steps`, and some from then on.

        A probed cell takes the larger of its decayed occupancy and what `occ_eval_fn` gives for a point in it: for
        `[N, 3]`, usually the density times the step. It is occupied above `occ_thre`, or the mean if that is less.
        """
        _occupancy.require_training(self)
        if step % n == 0:
            self._update(
                step=step, occ_eval_fn=occ_eval_fn, occ_thre=occ_thre, ema_decay=ema_decay, warmup_steps=warmup_steps
            )

    @torch.no_grad()
    def _update(
        self,
        step: int,
        occ_eval_fn: Callable[[Tensor], Tensor],
        occ_thre: float = 1e-2,
        ema_decay: float = 0.95,
        warmup_steps: int = 256,
    ) -> None:
        quarter = max(self.cells_per_lvl // 4, 1)
        chosen = self._get_all_cells() if step < warmup_steps else self._sample_uniform_and_occupied_cells(quarter)
        for occs, cells, box in zip(self.occs.view(self.levels, -1), chosen, self.aabbs):
            points = box[:3] + _occupancy.scatter_points(self.grid_coords, self.resolution, cells) * (box[3:] - box[:3])
            _occupancy.probe(occs, cells, points, occ_eval_fn, ema_decay)
        self.binaries = _occupancy.threshold(self.occs, occ_thre).view(self.binaries.shape)

    # Programs that update a grid in their own way call or override these two, which give each level's cells.

    def _get_all_cells(self) -> list[Tensor]:
        return [_occupancy.visible_cells(occs) for occs in self.occs.view(self.levels, -1)]

    def _sample_uniform_and_occupied_cells(self, n: int) -> list[Tensor]:
        return [_occupancy.draw_cells(*level, n) for level in zip(self.occs.view(self.levels, -1), self.binaries)]

    @torch.no_grad()
    def mark_invisible_cells(
        self, K: Tensor, c2w: Tensor, width: int, height: int, near_plane: float = 0.0, chunk: int = 32**3
    ) -> None:
        """Sets `occs` to −1, for good, where no camera sees a cell or one is nearer than `near_plane`; else to 0.

        Args:
            K: The intrinsics, `[C, 3, 3]` or `[1, 3, 3]`.
            c2w: The poses, `[C, 3, 4]` or `[C, 4, 4]`, of cameras that look along +z.
            chunk: How many cells are projected at a time.
        """
        expect("K", K, None, 3, 3)
        expect("c2w", c2w, None, None, 4)
        to_camera = c2w[:, :3, :3].mT
        shift = -to_camera @ c2w[:, :3, 3:]
        for occs, box in zip(self.occs.view(self.levels, -1), self.aabbs):
            for cells, coordinates in zip(occs.split(chunk), self.grid_coords.split(chunk)):
                points = box[:3] + coordinates / (self.resolution - 1) * (box[3:] - box[:3])
                u, v, depth = (K @ (to_camera @ points.T + shift)).unbind(1)
                u, v = u / depth, v / depth
                in_view = (depth >= 0) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
                is_visible = in_view.any(0) & ~(in_view & (depth < near_plane)).any(0)
                cells.copy_(torch.where(is_visible, 0.0, -1.0))
