"""Volume rendering: how much each sample shows, and the sums along rays.

Sample `i` has the alpha `αᵢ = 1 − exp(−σᵢ · (t_endᵢ − t_startᵢ))`, the transmittance `Tᵢ = Π_{j<i} (1 − αⱼ)` and the
weight `wᵢ = Tᵢ · αᵢ`. Densities below 0 and alphas outside [0, 1] are clamped; a NaN spoils its own ray alone. Results
are f32, and differentiable once in every float argument. `prefix_trans` multiplies each sample's transmittance.
"""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from .._torch import opaque
from ._packing import Packing, count_rays, expect, integers
from ._shading import Pixels, Weights, visibility


def render_weight_from_density(
    t_starts: Tensor,
    t_ends: Tensor,
    sigmas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> Any:
    """The weights, the transmittance and the alphas; for `[N, 1]`, the weights alone."""
    results = _weigh(sigmas, t_starts, t_ends, packed_info, ray_indices, n_rays, prefix_trans)
    return results[0] if _is_column(sigmas, packed_info, ray_indices) else results


def render_weight_from_alpha(
    alphas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> Any:
    """The weights and the transmittance; for `[N, 1]`, the weights alone.

    >>> render_weight_from_alpha(torch.tensor([0.5, 0.5, 0.25]), ray_indices=torch.tensor([0, 0, 1]))
    (tensor([0.5000, 0.2500, 0.2500]), tensor([1.0000, 0.5000, 1.0000]))
    """
    results = _weigh(alphas, None, None, packed_info, ray_indices, n_rays, prefix_trans)
    return results[0] if _is_column(alphas, packed_info, ray_indices) else results[:2]


def render_transmittance_from_density(
    t_starts: Tensor,
    t_ends: Tensor,
    sigmas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> Any:
    """The transmittance and the alphas; for `[N, 1]`, the transmittance alone."""
    results = _weigh(sigmas, t_starts, t_ends, packed_info, ray_indices, n_rays, prefix_trans)
    return results[1] if _is_column(sigmas, packed_info, ray_indices) else results[1:]


def render_transmittance_from_alpha(
    alphas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> Tensor:
    """The transmittance."""
    return _weigh(alphas, None, None, packed_info, ray_indices, n_rays, prefix_trans)[1]


@torch.no_grad()
def render_visibility_from_density(
    t_starts: Tensor,
    t_ends: Tensor,
    sigmas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    early_stop_eps: float = 1e-4,
    alpha_thre: float = 0.0,
    prefix_trans: Tensor | None = None,
) -> Tensor:
    """Which samples have a transmittance of at least `early_stop_eps` and an alpha of at least `alpha_thre`."""
    _, trans, alphas = _weigh(sigmas, t_starts, t_ends, packed_info, ray_indices, n_rays, prefix_trans)
    return (trans >= early_stop_eps) & (alphas >= alpha_thre)


@torch.no_grad()
def render_visibility_from_alpha(
    alphas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    early_stop_eps: float = 1e-4,
    alpha_thre: float = 0.0,
    prefix_trans: Tensor | None = None,
) -> Tensor:
    """As `render_visibility_from_density`."""
    _, trans, alphas = _weigh(alphas, None, None, packed_info, ray_indices, n_rays, prefix_trans)
    return (trans >= early_stop_eps) & (alphas >= alpha_thre)


@opaque
def render_visibility(
    alphas: Tensor,
    *,
    ray_indices: Tensor | None = None,
    packed_info: Tensor | None = None,
    n_rays: int | None = None,
    early_stop_eps: float = 1e-4,
    alpha_thre: float = 0.0,
) -> Tensor:
    """Version 0.3's `render_visibility_from_alpha`: `[N, 1]` → `[N]`."""
    alphas = alphas.flatten().float()
    packing = Packing(alphas, packed_info, ray_indices, n_rays)
    return visibility(alphas, None, None, packing, early_stop_eps, alpha_thre).bool()


def accumulate_along_rays(weights: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """`[R, D]`: each ray's sum of its samples' `values` (`[N, D]`, or else ones), each times its weight.

    The other arguments are `values=None, ray_indices=None, n_rays=None`. In version 0.3 the first two change places,
    and weights are `[N, 1]` or `[N, D]`. Any type and any order of the samples will do, and it is differentiable to
    any order.

    >>> accumulate_along_rays(torch.tensor([0.5, 0.25, 1.0]), None, torch.tensor([0, 0, 2]), 3).flatten()
    tensor([0.7500, 0.0000, 1.0000])
    """
    indices_first = bool(args) and isinstance(args[0], Tensor) and args[0].ndim == 1 and not args[0].is_floating_point()
    return (
        _accumulate_indices_first(weights, *args, **kwargs) if indices_first else _accumulate(weights, *args, **kwargs)
    )


def accumulate_along_rays_(
    weights: Tensor, values: Tensor | None = None, ray_indices: Tensor | None = None, outputs: Tensor | None = None
) -> None:
    """Adds `accumulate_along_rays` to `outputs`."""
    if outputs is None:
        raise ValueError("`outputs` is needed")
    outputs.add_(_accumulate(weights, values, ray_indices, len(outputs)))


def _accumulate_indices_first(
    weights: Tensor, ray_indices: Tensor, values: Tensor | None = None, n_rays: int | None = None
) -> Tensor:
    return _accumulate(weights, values, ray_indices, n_rays)


def _accumulate(
    weights: Tensor, values: Tensor | None = None, ray_indices: Tensor | None = None, n_rays: int | None = None
) -> Tensor:
    terms = weights if weights.ndim == 2 and ray_indices is not None else weights[..., None]
    if values is not None:
        expect("values", values, *terms.shape[:-1], None)
        terms = terms * values
    if ray_indices is None:
        return terms.sum(-2)
    expect("the packed terms", terms, None, None)
    expect("ray_indices", ray_indices, len(terms))
    n_rays = count_rays(ray_indices, n_rays)
    # An index that is out of range would poison the CUDA context, so it goes to a row that is dropped.
    rows = integers("ray_indices", ray_indices, torch.int64).clamp(-1, n_rays).remainder_(n_rays + 1)
    return terms.new_zeros((n_rays + 1, terms.shape[1])).index_add_(0, rows, terms)[:-1]


def rendering(
    t_starts: Tensor,
    t_ends: Tensor,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    rgb_sigma_fn: Callable[..., tuple[Tensor, Tensor]] | None = None,
    rgb_alpha_fn: Callable[..., tuple[Tensor, Tensor]] | None = None,
    render_bkgd: Tensor | None = None,
    expected_depths: bool = True,
) -> Any:
    """Evaluates a field on the samples, and blends them into pixels.

    Args:
        t_starts, t_ends: `[N]` with `ray_indices`, or `[R, S]` without.
        rgb_sigma_fn: From `(t_starts, t_ends, ray_indices)` to colours, with a last dimension of C channels, and
            densities. If there are no samples, it is called only for `[N, 1]`.
        rgb_alpha_fn: The same with alphas, in its place.
        render_bkgd: `[C]` or `[R, C]`.
        expected_depths: Whether depths are divided by the opacity.

    Returns:
        Colours `[R, C]`, opacities `[R, 1]`, depths `[R, 1]`, and a dict of the samples' `weights`, `alphas`, `trans`,
        `rgbs` and `sigmas`. For `[N, 1]`, there is no dict and depths are not divided.
    """
    shade = rgb_sigma_fn or rgb_alpha_fn
    if shade is None:
        raise ValueError("`rendering` needs `rgb_sigma_fn` or `rgb_alpha_fn`")
    expect("t_ends", t_ends, *t_starts.shape)
    if t_starts.shape[0] or _is_column(t_starts, None, ray_indices):
        rgbs, values = shade(t_starts, t_ends, ray_indices)
    else:
        samples = t_starts.shape[:1] if ray_indices is not None else t_starts.shape
        channels = 3 if render_bkgd is None or render_bkgd.numel() == 1 else render_bkgd.shape[-1]
        # They require gradients, so that a batch in which every ray misses has a backward pass like any other.
        rgbs = t_starts.new_empty((*samples, channels), requires_grad=torch.is_grad_enabled())
        values = t_starts.new_empty(t_starts.shape, requires_grad=torch.is_grad_enabled())
    is_density = rgb_sigma_fn is not None
    return _render(t_starts, t_ends, ray_indices, n_rays, rgbs, values, is_density, render_bkgd, expected_depths)


@opaque
def _render(
    t_starts: Tensor,
    t_ends: Tensor,
    ray_indices: Tensor | None,
    n_rays: int | None,
    rgbs: Tensor,
    values: Tensor,
    is_density: bool,
    render_bkgd: Tensor | None,
    expected_depths: bool,
) -> Any:
    expect("the field's densities or alphas", values, *t_starts.shape)
    is_column = _is_column(t_starts, None, ray_indices)
    opacity, starts, ends = (x[:, 0].float() if is_column else x.float() for x in (values, t_starts, t_ends))
    expect("the field's colours", rgbs, *starts.shape, None)

    packing = Packing(starts, None, ray_indices, n_rays)
    weights, trans, alphas = Weights.apply(opacity, *((starts, ends) if is_density else (None, None)), packing)
    batch, channels = (len(packing.spans),) if ray_indices is not None else starts.shape[:-1], rgbs.shape[-1]
    background = (
        None if render_bkgd is None else torch.as_tensor(render_bkgd, dtype=torch.float32, device=starts.device)
    )
    if background is not None and background.shape != (channels,):
        background = background.expand(*batch, channels).reshape(-1, channels)
    pixels = Pixels.apply(weights, rgbs.float(), starts, ends, background, packing, expected_depths and not is_column)
    if len(batch) != 1:
        pixels = [part.reshape(*batch, part.shape[1]) for part in pixels]
    extras = {"weights": weights, "alphas": alphas, "trans": trans, "rgbs": rgbs}
    return tuple(pixels) if is_column else (*pixels, {**extras, "sigmas": values} if is_density else extras)


def _is_column(samples: Tensor, packed_info: Tensor | None, ray_indices: Tensor | None) -> bool:
    """Whether the samples are packed as in version 0.3."""
    return samples.ndim == 2 and samples.shape[1] == 1 and (packed_info is not None or ray_indices is not None)


@opaque
def _weigh(
    values: Tensor,
    starts: Tensor | None,
    ends: Tensor | None,
    packed_info: Tensor | None,
    ray_indices: Tensor | None,
    n_rays: int | None,
    prefix_trans: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    if starts is not None and ends is not None:
        if not values.shape == starts.shape == ends.shape:
            if packed_info is not None or ray_indices is not None:
                shapes = ", ".join(str(list(x.shape)) for x in (starts, ends, values))
                raise ValueError(f"`t_starts`, `t_ends` and `sigmas` must have one shape, not {shapes}")
            values, starts, ends = torch.broadcast_tensors(values, starts, ends)
        starts, ends = starts.float(), ends.float()
    samples = values[:, 0] if _is_column(values, packed_info, ray_indices) else values
    packing = Packing(samples, packed_info, ray_indices, n_rays)
    weights, trans, alphas = Weights.apply(values.float(), starts, ends, packing)
    return (weights, trans, alphas) if prefix_trans is None else (weights * prefix_trans, trans * prefix_trans, alphas)
