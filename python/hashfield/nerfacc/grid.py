"""Grids of occupied cells: version 0.5's traversal, and version 0.3's modules."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch import Tensor

from . import _occupancy
from ._marching import Grids, Samples
from ._packing import corners, expect
from .contraction import ContractionType, contract_inv
from .data_specs import RayIntervals, RaySamples
from .estimators.base import AbstractEstimator
from .intersection import ray_aabb_intersect
from .pack import pack_info

__all__ = ["Grid", "OccupancyGrid", "query_grid", "ray_aabb_intersect", "traverse_grids"]

_meshgrid3d = _occupancy.coordinates


@torch.no_grad()
def traverse_grids(
    rays_o: Tensor,
    rays_d: Tensor,
    binaries: Tensor,
    aabbs: Tensor,
    near_planes: Tensor | None = None,
    far_planes: Tensor | None = None,
    step_size: float = 1e-3,
    cone_angle: float = 0.0,
    traverse_steps_limit: int | None = None,
    over_allocate: bool = False,
    rays_mask: Tensor | None = None,
    t_sorted: Tensor | None = None,
    t_indices: Tensor | None = None,
    hits: Tensor | None = None,
) -> tuple[RayIntervals, RaySamples, Tensor]:
    """Steps along rays, and keeps each interval whose middle is in an occupied cell.

    Args:
        rays_o, rays_d: `[R, 3]`. Distances are in units of the directions' lengths.
        binaries: Bools `[M, x, y, z]`. A point belongs to the first grid whose box holds it.
        aabbs: `[M, 6]`.
        near_planes, far_planes: `[R]`; by default 0 and infinity.
        step_size: A step at `t` is the larger of this and `t · cone_angle`. With 0, each cell is one step.
        traverse_steps_limit: The most samples on one ray.
        rays_mask: Bools `[R]`: the rays to step along.
        over_allocate, t_sorted, t_indices, hits: Not needed. The results always have their exact lengths.

    Returns:
        The packed intervals, their middles, and `[R]` distances from which another call can go on.
    """
    grids, n_rays = Grids(binaries, aabbs), len(rays_o)
    nears = 0.0 if near_planes is None else near_planes
    fars = math.inf if far_planes is None else far_planes
    if rays_mask is not None:
        expect("rays_mask", rays_mask, n_rays)
        fars = torch.where(rays_mask, fars, -math.inf)
    limit = int(traverse_steps_limit) if traverse_steps_limit is not None and traverse_steps_limit > 0 else None
    if step_size > 0:
        samples, stops = grids.march(rays_o, rays_d, nears, fars, step_size, cone_angle, limit, walk=True)
    else:
        samples, stops = grids.cross(rays_o, rays_d, nears, fars)
        if limit is not None:
            ranks = torch.arange(len(samples.indices), device=stops.device) - torch.searchsorted(
                samples.indices, samples.indices
            )
            samples = Samples(*(part[ranks < limit] for part in samples))

    indices, starts, ends = samples
    info = pack_info(indices, n_rays)
    if limit is not None and len(ends):
        stops = torch.where(info[:, 1] == limit, ends[(info.sum(1) - 1).clamp(min=0)], stops)
    middles = RaySamples((starts + ends) / 2, info, indices, torch.ones_like(indices, dtype=torch.bool))
    return _share_edges(samples, n_rays), middles, stops.contiguous()


def _share_edges(samples: Samples, n_rays: int) -> RayIntervals:
    indices, starts, ends = samples
    ends_run = torch.ones_like(indices, dtype=torch.bool)
    ends_run[:-1] = (indices[1:] != indices[:-1]) | (starts[1:] != ends[:-1])
    # Each sample has an edge for its start, and another if no sample goes on from its end.
    always = torch.ones_like(ends_run)
    kept = torch.stack([always, ends_run], dim=1).flatten().nonzero()[:, 0]
    vals, rays = torch.stack([starts, ends], dim=1).flatten()[kept], indices[kept // 2]
    is_left = kept % 2 == 0
    return RayIntervals(vals, pack_info(rays, n_rays), rays, is_left, is_left.roll(1))


@torch.no_grad()
def query_grid(samples: Tensor, grid_roi: Tensor, grid_values: Tensor, grid_type: ContractionType) -> Tensor:
    """`[N]`: the values (`[x, y, z]`) of the cells that hold `samples` (`[N, 3]`), and zero outside the grid."""
    cells, inside = Grids(grid_values[None], corners("grid_roi", grid_roi)[None], grid_type).find(samples)
    return grid_values.flatten()[cells].masked_fill(~inside, 0)


class Grid(AbstractEstimator):
    """What `ray_marching` needs of a grid. A subclass has these attributes, or the same with a leading underscore.

    Attributes:
        roi_aabb: `[6]`.
        binary: Bools `[x, y, z]`.
        contraction_type: How space is mapped to the grid.
    """

    _roi_aabb: Tensor
    _binary: Tensor
    _contraction_type: ContractionType

    @property
    def roi_aabb(self) -> Tensor:
        return self._roi_aabb

    @property
    def binary(self) -> Tensor:
        return self._binary

    @property
    def contraction_type(self) -> ContractionType:
        return self._contraction_type


class OccupancyGrid(Grid):
    """Version 0.3's `OccGridEstimator`: one grid, over a box or over all of space."""

    NUM_DIM = 3
    resolution: Tensor
    occs: Tensor
    grid_coords: Tensor
    grid_indices: Tensor

    def __init__(
        self,
        roi_aabb: _occupancy.Box,
        resolution: _occupancy.Resolution = 128,
        contraction_type: ContractionType = ContractionType.AABB,
    ) -> None:
        super().__init__()
        sides = _occupancy.sides(resolution)
        self.num_cells, self._contraction_type = math.prod(sides), contraction_type
        self.register_buffer("_roi_aabb", _occupancy.box(roi_aabb))
        self.register_buffer("_binary", torch.zeros(sides, dtype=torch.bool))
        self.register_buffer("resolution", torch.tensor(sides, dtype=torch.int32))
        self.register_buffer("occs", torch.zeros(self.num_cells))
        self.register_buffer("grid_coords", _occupancy.coordinates(sides).view(-1, 3), persistent=False)
        self.register_buffer("grid_indices", torch.arange(self.num_cells), persistent=False)

    @torch.no_grad()
    def every_n_step(
        self,
        step: int,
        occ_eval_fn: Callable[[Tensor], Tensor],
        occ_thre: float = 1e-2,
        ema_decay: float = 0.95,
        warmup_steps: int = 256,
        n: int = 16,
    ) -> None:
        """As `OccGridEstimator.update_every_n_steps`."""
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
        quarter = max(self.num_cells // 4, 1)
        cells = self._get_all_cells() if step < warmup_steps else self._sample_uniform_and_occupied_cells(quarter)
        points = _occupancy.scatter_points(self.grid_coords, self.resolution, cells)
        if self._contraction_type is ContractionType.UN_BOUNDED_SPHERE:
            in_space = (points - 0.5).norm(dim=1) < 0.5
            cells, points = cells[in_space], points[in_space]
        points = contract_inv(points, self._roi_aabb, self._contraction_type)
        _occupancy.probe(self.occs, cells, points, occ_eval_fn, ema_decay)
        self._binary = _occupancy.threshold(self.occs, occ_thre).view(self._binary.shape)

    def _get_all_cells(self) -> Tensor:
        return _occupancy.visible_cells(self.occs)

    def _sample_uniform_and_occupied_cells(self, n: int) -> Tensor:
        return _occupancy.draw_cells(self.occs, self._binary, n)

    def query_occ(self, samples: Tensor) -> Tensor:
        """Bools `[N]`: whether `samples` (`[N, 3]`) are in occupied cells."""
        return query_grid(samples, self._roi_aabb, self.binary, self.contraction_type)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        for name in ("grid_coords", "grid_indices"):  # Versions before 0.3.2 saved them.
            state_dict.pop(prefix + name, None)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def _enlarge_aabb(aabb: Tensor, factor: float) -> Tensor:
    """The box `factor` times as wide, about the same centre."""
    centre, reach = (aabb[3:] + aabb[:3]) / 2, (aabb[3:] - aabb[:3]) * (factor / 2)
    return torch.cat([centre - reach, centre + reach])
