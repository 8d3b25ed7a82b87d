"""What programs call of version 0.3's extension. It takes tensors of any device."""

from __future__ import annotations

from torch import Tensor

from ._marching import Grids
from .contraction import ContractionType
from .pack import pack_info

ContractionTypeGetter = ContractionType


def ray_marching(
    rays_o: Tensor,
    rays_d: Tensor,
    t_min: Tensor,
    t_max: Tensor,
    roi: Tensor,
    grid_binary: Tensor,
    type: ContractionType,
    step_size: float,
    cone_angle: float,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The samples' int32 `packed_info`, their ray indices, and their starts and ends as `[N, 1]`."""
    samples, _ = Grids(grid_binary[None], roi[None], type).march(rays_o, rays_d, t_min, t_max, step_size, cone_angle)
    indices, starts, ends = samples
    return pack_info(indices, len(rays_o)).int(), indices, starts[:, None], ends[:, None]
