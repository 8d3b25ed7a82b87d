"""Sampling and volume rendering, with the interfaces of nerfacc 0.5 and 0.3.

There are N samples on R rays. They are *packed*, as `[N]` with sorted `ray_indices` or with `packed_info` (`[R, 2]`:
each ray's first sample and its number), or *batched*, as `[R, S]` without either. Packed samples of the shape `[N, 1]`
get version 0.3's results.

>>> import torch, hashfield.nerfacc as nerfacc
>>> grid = nerfacc.OccGridEstimator([0, 0, 0, 1, 1, 1], resolution=16)
>>> _ = grid.binaries.fill_(True)
>>> origins, directions = torch.tensor([[0.5, 0.5, -1.0]]), torch.tensor([[0.0, 0.0, 1.0]])
>>> ray_indices, starts, ends = grid.sampling(origins, directions, render_step_size=0.125)
>>> fog = lambda starts, ends, ray_indices: (torch.ones(len(starts), 3), torch.full_like(starts, 2.0))
>>> colors, opacities, depths, _ = nerfacc.rendering(starts, ends, ray_indices, n_rays=1, rgb_sigma_fn=fog)
>>> opacities
tensor([[0.8647]])
"""

from . import cameras, cuda, intersection, vol_rendering
from .cdf import ray_resampling
from .contraction import ContractionType, contract, contract_inv
from .data_specs import RayIntervals, RaySamples
from .estimators.occ_grid import OccGridEstimator
from .estimators.prop_net import PropNetEstimator
from .grid import Grid, OccupancyGrid, query_grid, ray_aabb_intersect, traverse_grids
from .losses import distortion
from .pack import pack_data, pack_info, unpack_data, unpack_info
from .pdf import importance_sampling, searchsorted
from .ray_marching import ray_marching
from .scan import exclusive_prod, exclusive_sum, inclusive_prod, inclusive_sum
from .version import __version__
from .volrend import (
    accumulate_along_rays,
    render_transmittance_from_alpha,
    render_transmittance_from_density,
    render_visibility,
    render_visibility_from_alpha,
    render_visibility_from_density,
    render_weight_from_alpha,
    render_weight_from_density,
    rendering,
)

loss_distortion = distortion
unpack_to_ray_indices = unpack_info

__all__ = [
    "ContractionType",
    "Grid",
    "OccGridEstimator",
    "OccupancyGrid",
    "PropNetEstimator",
    "RayIntervals",
    "RaySamples",
    "__version__",
    "accumulate_along_rays",
    "cameras",
    "contract",
    "contract_inv",
    "cuda",
    "distortion",
    "exclusive_prod",
    "exclusive_sum",
    "importance_sampling",
    "inclusive_prod",
    "inclusive_sum",
    "intersection",
    "loss_distortion",
    "pack_data",
    "pack_info",
    "query_grid",
    "ray_aabb_intersect",
    "ray_marching",
    "ray_resampling",
    "render_transmittance_from_alpha",
    "render_transmittance_from_density",
    "render_visibility",
    "render_visibility_from_alpha",
    "render_visibility_from_density",
    "render_weight_from_alpha",
    "render_weight_from_density",
    "rendering",
    "searchsorted",
    "traverse_grids",
    "unpack_data",
    "unpack_info",
    "unpack_to_ray_indices",
    "vol_rendering",
]
