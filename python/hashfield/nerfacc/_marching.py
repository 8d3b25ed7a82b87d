"""Finding the samples of rays in grids, for both versions. Their number is read back, to size the results."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Callable, NamedTuple

import torch
from torch import Tensor

from .. import _native
from .._torch import either, kernel, opaque, runners
from ._packing import Packing, allocate, expect, search_steps
from ._shading import visibility
from .contraction import ContractionType

# The words of a block and of a planned ray, and which of the latter holds the distance at which marching ends.
_BLOCK_WORDS, _RAY_WORDS, _LAST_EDGE = 3, 12, 9


class Samples(NamedTuple):
    """Packed intervals: three `[N]`."""

    indices: Tensor
    starts: Tensor
    ends: Tensor

    @staticmethod
    def empty(count: int, device: torch.device) -> Samples:
        indices = torch.empty(count, dtype=torch.int64, device=device)
        return Samples(indices, *(torch.empty(count, dtype=torch.float32, device=device) for _ in range(2)))


@dataclass
class Grids:
    """Bools `[M, x, y, z]` over boxes `[M, 6]`. A point belongs to the first grid whose box holds it."""

    binaries: Tensor
    boxes: Tensor
    contraction: ContractionType = ContractionType.AABB

    def __post_init__(self) -> None:
        expect("binaries", self.binaries, None, None, None, None)
        expect("aabbs", self.boxes, self.binaries.shape[0], 6)
        if not 0 < self.binaries.numel() < 2**32:
            raise ValueError(f"the grids have {self.binaries.numel()} cells, and must have from 1 to 2^32 − 1")

    @opaque
    def find(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """For each of `points` (`[N, 3]`): an index into the flattened grids, and whether that cell holds it."""
        expect("samples", points, None, 3)
        count, device = len(points), points.device
        cells = torch.empty(count, dtype=torch.int64, device=device)
        inside = torch.empty(count, dtype=torch.int32, device=device)
        runners[device].run(
            kernel(_native.query_grid, len(self.boxes), self.contraction.value),
            count,
            points=points.float(),
            boxes=self.boxes.to(device, torch.float32),
            settings=self.binaries.shape[1:],
            cells=cells,
            inside=inside,
        )
        return cells, inside.bool()

    @opaque
    def march(
        self,
        origins: Tensor,
        directions: Tensor,
        nears: Tensor | float,
        fars: Tensor | float,
        step: float,
        cone: float,
        limit: int | None = None,
        walk: bool = False,
    ) -> tuple[Samples, Tensor]:
        """The intervals whose middles are occupied and before `fars`, `limit` at most to a ray; and where rays end.

        With `walk`, steps do not grow within an empty cell, as in version 0.5.
        """
        expect("rays_o", origins, None, 3)
        expect("rays_d", directions, origins.shape[0], 3)
        step, cone = float(step), float(cone)
        if not (0 < step < math.inf and 0 <= cone < math.inf):
            raise ValueError(f"the step must be positive and the cone angle at least 0, not {step} and {cone}")
        device, n_rays, has_cone = origins.device, origins.shape[0], cone > 0
        run, boxes = runners[device].run, self.boxes.to(device, torch.float32)
        structure = boxes.shape[0], self.contraction.value, has_cone
        near_planes, near = _planes("near", nears, n_rays, device)
        far_planes, far = _planes("far", fars, n_rays, device)
        numbers = *self.binaries.shape[1:], step, cone, math.log1p(cone), near, far

        rays = torch.empty((n_rays, _RAY_WORDS), dtype=torch.float32, device=device)
        counts = torch.empty(n_rays, dtype=torch.int32, device=device)
        run(
            kernel(_native.plan_rays, *structure, (near_planes is not None, far_planes is not None)),
            n_rays,
            origins=origins.float(),
            directions=directions.float(),
            nears=near_planes,
            fars=far_planes,
            boxes=boxes,
            settings=numbers,
            rays=rays,
            counts=counts,
        )
        ray_spans, n_blocks = allocate(counts, "steps")
        planned = {"rays": rays, "ray_spans": ray_spans, "boxes": boxes, "settings": numbers}

        walked_levels = boxes.shape[0] if walk and has_cone and n_blocks else None
        if walked_levels is None:
            mark, rows, rounds = kernel(_native.mark_blocks, *structure, search_steps(n_rays)), n_blocks, 1
        else:
            mark, rows, rounds = kernel(_native.walk_blocks, walked_levels), n_rays, int(counts.max())
        blocks, counts, occupied = (
            counts.new_empty((n_blocks, _BLOCK_WORDS)),
            counts.new_empty(n_blocks),
            self._words(device),
        )
        for _ in range(rounds):
            run(mark, rows, **planned, occupied=occupied, blocks=blocks, counts=counts)
        spans, total = allocate(counts, "samples")
        if limit is not None:
            cut, most = kernel(_native.limit_blocks), (int(min(limit, total)),)
            run(cut, n_blocks, settings=most, blocks=blocks, ray_spans=ray_spans, block_spans=spans, counts=counts)
            spans, total = allocate(counts, "samples")

        samples = Samples.empty(total, device)
        emit = kernel(_native.emit_samples, has_cone, walked_levels)
        run(emit, n_blocks if total else 0, **planned, blocks=blocks, block_spans=spans, **samples._asdict())
        return samples, rays[:, _LAST_EDGE]

    def cross(
        self, origins: Tensor, directions: Tensor, nears: Tensor | float, fars: Tensor | float
    ) -> tuple[Samples, Tensor]:
        """As `march`, with one interval for each occupied cell that a ray crosses."""
        expect("rays_o", origins, None, 3)
        expect("rays_d", directions, origins.shape[0], 3)
        origins, directions = origins.detach().float(), directions.detach().float()
        boxes, crossings = self.boxes.to(origins), []
        for axis, side in enumerate(self.binaries.shape[1:]):
            shares = torch.linspace(0, 1, side + 1, dtype=torch.float32, device=origins.device)
            walls = torch.lerp(boxes[:, axis, None], boxes[:, 3 + axis, None], shares).flatten().unique()
            crossings.append((walls - origins[:, axis, None]) / directions[:, axis, None])
        nears, fars = (
            torch.as_tensor(t, dtype=torch.float32, device=origins.device).reshape(-1, 1) for t in (nears, fars)
        )
        edges = torch.cat(crossings, dim=1).nan_to_num(-math.inf, -math.inf, -math.inf).clamp(nears, fars).sort().values
        starts, ends = edges[:, :-1], edges[:, 1:]
        cells, inside = self.find(
            (origins[:, None] + directions[:, None] * (starts + ends)[..., None] / 2).flatten(0, 1)
        )
        kept = (self.binaries.flatten()[cells].bool() & inside).view(starts.shape) & (ends > starts)
        # The walls of one grid also cut the cells of the others, whose pieces are joined again.
        joined = torch.nn.functional.pad(kept[:, 1:] & kept[:, :-1] & (cells.view(starts.shape).diff() == 0), (1, 1))
        first, last = kept & ~joined[:, :-1], kept & ~joined[:, 1:]
        return Samples(first.nonzero()[:, 0], starts[first], ends[last]), edges[:, -1]

    def _words(self, device: torch.device) -> Tensor:
        """The bools, in whole words."""
        cells = self.binaries.to(device, torch.bool)
        return cells if cells.numel() % 4 == 0 else torch.cat([cells.flatten(), cells.new_zeros(3)])


def _planes(name: str, planes: Tensor | float, n_rays: int, device: torch.device) -> tuple[Tensor | None, float]:
    if isinstance(planes, Tensor) and planes.numel() not in (1, n_rays):
        raise ValueError(f"there must be one {name} plane or one for each of {n_rays} rays, not {planes.numel()}")
    return either(planes, device)


def jitter(nears: Tensor | float, step: float, origins: Tensor) -> Tensor:
    """`nears`, each moved on by up to a step."""
    shifts, step = torch.empty(origins.shape[0], dtype=torch.float32, device=origins.device), float(step)
    return shifts.uniform_(0, step).add_(nears) if isinstance(nears, Tensor) else shifts.uniform_(nears, nears + step)


@opaque
def cull(
    samples: Samples,
    n_rays: int,
    field: Callable[[Tensor, Tensor, Tensor], Tensor],
    is_density: bool,
    early_stop_eps: float,
    alpha_thre: float | Tensor,
) -> Samples:
    """Those of `samples` that are visible by the densities or alphas of `field`."""
    indices, starts, ends = samples
    count, device = indices.shape[0], indices.device
    if count == 0:
        return samples
    values = field(starts, ends, indices)
    expect("the field's densities or alphas", values, count)
    packing = Packing(starts, None, indices, n_rays)
    near, far = (starts, ends) if is_density else (None, None)
    places, total = allocate(visibility(values.float(), near, far, packing, early_stop_eps, alpha_thre), "samples")
    kept = Samples.empty(total, device)
    runners[device].run(
        kernel(_native.compact_samples),
        count if total else 0,
        places=places,
        **samples._asdict(),
        kept_indices=kept.indices,
        kept_starts=kept.starts,
        kept_ends=kept.ends,
    )
    return kept
