"""The kernels of volume rendering under autograd: from densities to weights, and from weights to pixels."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._torch import either, final, kernel, runners
from ._packing import Packing


def _transmit(values: Tensor, starts: Tensor | None, ends: Tensor | None, packing: Packing) -> tuple[Tensor, Tensor]:
    """What later kernels need of the samples, and their transmittance. Without `starts`, the values are alphas."""
    count = values.numel()
    saved, steps, trans = values.new_empty((count, 2)), values.new_empty((count, 2)), values.new_empty(values.shape)
    runners[values.device].run(
        kernel(_native.light_steps, starts is not None),
        count,
        values=values,
        starts=starts,
        ends=ends,
        saved=saved,
        steps=steps,
        transmittance=trans,
    )
    packing.scan(steps, trans, affine=True, start=1)
    return saved, trans


def visibility(
    values: Tensor,
    starts: Tensor | None,
    ends: Tensor | None,
    packing: Packing,
    least_transmittance: float,
    least_alpha: float | Tensor,
) -> Tensor:
    """An int32 for each sample: 1 if it has at least this transmittance and this alpha."""
    device = values.device
    saved, trans = _transmit(values, starts, ends, packing)
    visible = torch.empty(values.shape, dtype=torch.int32, device=device)
    alpha_tensor, alpha_number = either(least_alpha, device)
    runners[device].run(
        kernel(_native.visibility, starts is not None, alpha_tensor is not None),
        values.numel(),
        saved=saved,
        transmittance=trans,
        settings=(float(least_transmittance), alpha_number),
        least_alpha=alpha_tensor,
        visible=visible,
    )
    return visible


class Weights(torch.autograd.Function):
    """Densities and the ends of their samples, or alphas alone → weights, transmittance, alphas."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, starts: Tensor | None, ends: Tensor | None, packing: Packing
    ) -> tuple[Tensor, Tensor, Tensor]:
        ctx.packing, ctx.is_density = packing, starts is not None
        saved, trans = _transmit(values, starts, ends, packing)
        weights, alphas = torch.empty_like(trans), torch.empty_like(trans)
        weigh = kernel(_native.weights, ctx.is_density)
        runners[trans.device].run(
            weigh, trans.numel(), saved=saved, transmittance=trans, weights=weights, alphas=alphas
        )
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(saved, trans)
        return weights, trans, alphas

    @staticmethod
    def backward(
        ctx: Any, d_weights: Tensor | None, d_trans: Tensor | None, d_alphas: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        saved, trans = ctx.saved_tensors
        run, count, to_lengths = runners[trans.device].run, trans.numel(), any(ctx.needs_input_grad[1:3])
        steps, behind, d_values = torch.empty_like(saved), torch.empty_like(trans), torch.empty_like(trans)
        d_lengths = torch.empty_like(trans) if to_lengths else None
        run(
            kernel(_native.light_steps_backward, ctx.is_density, d_weights is not None, d_trans is not None),
            count,
            saved=saved,
            d_weights=d_weights,
            d_transmittance=d_trans,
            steps=steps,
            behind=behind,
        )
        ctx.packing.scan(steps, behind, affine=True, reverse=True)
        run(
            kernel(_native.weights_backward, ctx.is_density, d_weights is not None, d_alphas is not None, to_lengths),
            count,
            saved=saved,
            transmittance=trans,
            behind=behind,
            d_weights=d_weights,
            d_alphas=d_alphas,
            d_values=d_values,
            d_lengths=d_lengths,
        )
        gradients = d_values, None if d_lengths is None else -d_lengths, d_lengths, None
        return final("second derivative of the samples' weights", gradients, trans, d_weights, d_trans, d_alphas)


class Pixels(torch.autograd.Function):
    """Weighted samples, and a background of one row or of one for each ray → `[R, C]`, opacities and depths."""

    @staticmethod
    def forward(
        ctx: Any,
        weights: Tensor,
        colors: Tensor,
        starts: Tensor,
        ends: Tensor,
        background: Tensor | None,
        packing: Packing,
        mean_depth: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        runner, count, rays, channels = runners[weights.device], weights.numel(), len(packing.spans), colors.shape[-1]
        ctx.packing, ctx.structure = packing, (channels, background is not None, mean_depth)
        new = weights.new_empty
        terms, middles, sums = new((count, channels + 2)), new(weights.shape), new((rays, channels + 2))
        runner.run(
            kernel(_native.blend_terms, channels),
            count,
            colors=colors,
            weights=weights,
            starts=starts,
            ends=ends,
            terms=terms,
            middles=middles,
        )
        runner.scan(packing.spans, terms, sums, channels=channels + 2)
        pixels, opacities, depths = new((rays, channels)), new((rays, 1)), new((rays, 1))
        finish = kernel(_native.pixels, *ctx.structure)
        runner.run(finish, rays, sums=sums, background=background, colors=pixels, opacities=opacities, depths=depths)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(weights, colors, middles, sums, background)
        return pixels, opacities, depths

    @staticmethod
    def backward(ctx: Any, *d_results: Tensor | None) -> tuple[Tensor | None, ...]:
        weights, colors, middles, sums, background = ctx.saved_tensors
        run, rays, to_middles = runners[weights.device].run, len(sums), any(ctx.needs_input_grad[2:4])
        d_pixels, d_opacities, d_depths = d_results
        d_sums = torch.empty_like(sums) if rays else sums.new_zeros((1, sums.shape[1]))
        run(
            kernel(_native.pixels_backward, *ctx.structure, tuple(d is not None for d in d_results)),
            rays,
            sums=sums,
            background=background,
            d_colors=d_pixels,
            d_opacities=d_opacities,
            d_depths=d_depths,
            d_sums=d_sums,
        )
        d_weights, d_colors = torch.empty_like(middles), colors.new_empty(colors.shape)
        d_middles = torch.empty_like(middles) if to_middles else None
        run(
            kernel(_native.blend_backward, ctx.structure[0], to_middles),
            weights.numel(),
            colors=colors,
            weights=weights,
            middles=middles,
            indices=ctx.packing.indices(),
            d_sums=d_sums,
            d_colors=d_colors,
            d_weights=d_weights,
            d_middles=d_middles,
        )
        d_ends = None if d_middles is None else d_middles / 2
        d_background = None
        if ctx.needs_input_grad[4] and d_pixels is not None:
            d_background = (d_pixels * (1 - sums[:, -2:-1])).sum_to_size(background.shape)
        gradients = d_weights, d_colors, d_ends, d_ends, d_background, None, None
        return final("second derivative of `rendering`", gradients, weights, colors, background, *d_results)
