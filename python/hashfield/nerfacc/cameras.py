"""Undoing the distortion of OpenCV's lenses. There is no gradient, and `eps` and `iters` are not needed."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import _native
from .._torch import kernel, opaque, runners


def opencv_lens_undistortion(uv: Tensor, params: Tensor, eps: float = 1e-6, iters: int = 10) -> Tensor:
    """The points that the lens takes to `uv` (`[..., 2]`).

    Args:
        params: `[..., N]`: the first 0, 1, 2, 4 or 8 of k₁, k₂, p₁, p₂, k₃, k₄, k₅ and k₆.
    """
    if params.shape[-1] not in (0, 1, 2, 4, 8):
        raise ValueError(f"a lens has 0, 1, 2, 4 or 8 coefficients, not {params.shape[-1]}")
    return _undistort(uv, torch.nn.functional.pad(params, (0, 8 - params.shape[-1])), fisheye=False)


def opencv_lens_undistortion_fisheye(uv: Tensor, params: Tensor, eps: float = 1e-6, iters: int = 10) -> Tensor:
    """The points that a fisheye with k₁ to k₄ (`[..., 4]`) takes to `uv` (`[..., 2]`)."""
    if params.shape[-1] != 4:
        raise ValueError(f"a fisheye has 4 coefficients, not {params.shape[-1]}")
    return _undistort(uv, params, fisheye=True)


@opaque
def _undistort(uv: Tensor, params: Tensor, fisheye: bool) -> Tensor:
    if uv.shape[-1:] != (2,):
        raise ValueError(f"`uv` must have the shape [..., 2], not {list(uv.shape)}")
    results = torch.empty(uv.shape, dtype=torch.float32, device=uv.device)
    rows = (params if params.ndim == 1 else params.expand(*uv.shape[:-1], -1)).float()
    undistort = kernel(_native.undistort, fisheye)
    runners[uv.device].run(undistort, uv.numel() // 2, points=uv.float(), coefficients=rows, results=results)
    return results.to(uv.dtype)
