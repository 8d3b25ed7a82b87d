"""Keeping an occupancy grid up to date, for both versions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable, Union

import torch
from torch import Tensor

from ._packing import corners, expect

Box = Union[Sequence[float], Tensor]
Resolution = Union[int, Sequence[int], Tensor]


def box(roi_aabb: Box) -> Tensor:
    return corners("roi_aabb", torch.as_tensor(roi_aabb, dtype=torch.float32)).detach().clone()


def sides(resolution: Resolution) -> list[int]:
    counts = torch.as_tensor(resolution, device="cpu").to(torch.int32)
    if counts.shape not in ((), (3,)) or (counts < 1).any():
        raise ValueError(f"`resolution` must be a positive integer or three, not {resolution}")
    return counts.expand(3).tolist()


def coordinates(resolution: Resolution, device: torch.device | str | None = None) -> Tensor:
    """int64 `[x, y, z, 3]`: where each cell is."""
    axes = (torch.arange(side, device=device) for side in sides(resolution))
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)


def require_training(grid: torch.nn.Module) -> None:
    if not grid.training:
        raise RuntimeError("an occupancy grid is updated only in training mode; `_update` does it in any")


def visible_cells(occs: Tensor) -> Tensor:
    return (occs >= 0).nonzero()[:, 0]


def draw_cells(occs: Tensor, binary: Tensor, count: int) -> Tensor:
    """The visible ones among `count` random cells and as many occupied ones."""
    occupied = binary.flatten().nonzero()[:, 0]
    if len(occupied) > count:
        occupied = occupied[torch.randint(len(occupied), (count,), device=occs.device)]
    cells = torch.cat([torch.randint(len(occs), (count,), device=occs.device), occupied])
    return cells[occs[cells] >= 0]


def scatter_points(grid_coords: Tensor, resolution: Tensor, cells: Tensor) -> Tensor:
    """A random point of the unit cube in each of `cells`."""
    return (grid_coords[cells] + torch.rand(len(cells), 3, dtype=torch.float32, device=cells.device)) / resolution


def probe(occs: Tensor, cells: Tensor, points: Tensor, evaluate: Callable[[Tensor], Tensor], decay: float) -> None:
    """Lets `cells` decay, and raises them to the values at their `points`. NaN changes nothing more."""
    values = evaluate(points).to(occs.dtype).flatten()
    expect("the result of occ_eval_fn", values, len(cells))
    occs[cells] *= decay
    occs.scatter_reduce_(0, cells, values.nan_to_num(0), "amax")


def threshold(occs: Tensor, occ_thre: float) -> Tensor:
    """Which cells are above `occ_thre`, or above the mean of the visible ones if that is less."""
    mean = occs.clamp(min=0).sum() / (occs >= 0).sum().clamp(min=1)
    return occs > mean.clamp(max=occ_thre)
