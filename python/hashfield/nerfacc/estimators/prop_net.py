"""Sampling where small networks propose that there is something (Barron et al. 2022)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from .._packing import expect
from ..data_specs import RayIntervals
from ..pdf import importance_sampling, searchsorted
from ..volrend import render_transmittance_from_density
from .base import AbstractEstimator

# Keeps the loss finite where a weight is zero.
_EPSILON = 1e-7


class PropNetEstimator(AbstractEstimator):
    """Resamples rays by one proposal network after another.

    Args:
        optimizer: Trains the networks, in `update_every_n_steps`.
        scheduler: Is stepped there too.
    """

    def __init__(self, optimizer: torch.optim.Optimizer | None = None, scheduler: Any = None) -> None:
        super().__init__()
        self.optimizer, self.scheduler = optimizer, scheduler
        # Each level's edges and distribution, and last the final edges, for the loss.
        self.prop_cache: list[tuple[RayIntervals, Any]] = []

    @torch.no_grad()
    def sampling(
        self,
        prop_sigma_fns: Sequence[Callable[[Tensor, Tensor], Tensor]],
        prop_samples: Sequence[int],
        num_samples: int,
        n_rays: int,
        near_plane: float,
        far_plane: float,
        sampling_type: str = "lindisp",
        stratified: bool = False,
        requires_grad: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """The starts and ends of the final samples, each `[n_rays, num_samples]`.

        Args:
            prop_sigma_fns: Each gives densities `[R, S]` for starts and ends of that shape.
            prop_samples: S, for each of them.
            sampling_type: Whether the first samples are even in distance ("uniform") or in its inverse ("lindisp").
            requires_grad: Whether to keep what `compute_loss` needs.
        """
        if len(prop_sigma_fns) != len(prop_samples):
            raise ValueError(f"there are {len(prop_sigma_fns)} networks and {len(prop_samples)} numbers of samples")
        cdfs = torch.arange(2.0, device=self.device).repeat(n_rays, 1)
        intervals, levels = RayIntervals(cdfs), []
        for density, count in zip(prop_sigma_fns, prop_samples):
            intervals, _ = importance_sampling(intervals, cdfs, count, stratified)
            edges = _transform_stot(sampling_type, intervals.vals, near_plane, far_plane)
            starts, ends = edges[:, :-1], edges[:, 1:]
            with torch.set_grad_enabled(requires_grad):
                sigmas = density(starts, ends)
                expect("a proposal's densities", sigmas, n_rays, count)
                cdfs = _distribution(render_transmittance_from_density(starts, ends, sigmas)[0])
            levels.append((intervals, cdfs))
        intervals, _ = importance_sampling(intervals, cdfs, num_samples, stratified)
        if requires_grad:
            self.prop_cache = [*levels, (intervals, None)]
        edges = _transform_stot(sampling_type, intervals.vals, near_plane, far_plane)
        return edges[:, :-1], edges[:, 1:]

    @torch.enable_grad()
    def compute_loss(self, trans: Tensor, loss_scaler: float = 1.0) -> Tensor:
        """How far the last `sampling` with `requires_grad` fell short of the final samples' transmittance `[R, S]`."""
        levels, self.prop_cache = self.prop_cache, []
        loss = torch.zeros((), device=self.device)
        for intervals, cdfs in levels[:-1]:
            loss = loss + _pdf_loss(levels[-1][0], _distribution(trans.detach()), intervals, cdfs).mean()
        return loss * loss_scaler

    @torch.enable_grad()
    def update_every_n_steps(self, trans: Tensor, requires_grad: bool = False, loss_scaler: float = 1.0) -> float:
        """Takes a step on `compute_loss`, if `requires_grad`, and returns the loss or else 0. Steps the scheduler."""
        loss = 0.0
        if requires_grad:
            if self.optimizer is None or not self.prop_cache:
                raise RuntimeError("an update needs an optimizer, and a `sampling` with `requires_grad` before it")
            total = self.compute_loss(trans, loss_scaler)
            self.optimizer.zero_grad()
            total.backward()
            self.optimizer.step()
            loss = total.item()
        if self.scheduler is not None:
            self.scheduler.step()
        return loss


def get_proposal_requires_grad_fn(target: float = 5.0, num_steps: int = 1000) -> Callable[[int], bool]:
    """Says whether a step trains the proposals: often at first, and with gaps of `target` from `num_steps` on."""
    idle = 0

    def is_due(step: int) -> bool:
        nonlocal idle
        due = idle > target * min(step / num_steps, 1.0)
        idle = 1 if due else idle + 1
        return due

    return is_due


def _distribution(trans: Tensor) -> Tensor:
    """The cumulative distribution at the edges, which ends at 1."""
    return 1 - torch.nn.functional.pad(trans, (0, 1))


def _transform_stot(transform_type: str, s_vals: Tensor, t_min: float, t_max: float) -> Tensor:
    """Distances, from shares of the way between the planes."""
    if transform_type == "uniform":
        return s_vals * t_max + (1 - s_vals) * t_min
    if transform_type == "lindisp":
        return 1 / (s_vals / t_max + (1 - s_vals) / t_min)
    raise ValueError(f"`sampling_type` is {transform_type!r}, but must be 'uniform' or 'lindisp'")


def _pdf_loss(final: RayIntervals, final_cdfs: Tensor, proposed: RayIntervals, proposed_cdfs: Tensor) -> Tensor:
    """`max(0, w − ŵ)² / (w + ε)` for each final sample, where `ŵ` is the weight of the proposals that overlap it."""
    left, right = searchsorted(proposed, final)
    bounds = proposed_cdfs.gather(-1, right[..., 1:]) - proposed_cdfs.gather(-1, left[..., :-1])
    weights = final_cdfs.diff()
    return (weights - bounds).clamp(min=0).square() / (weights + _EPSILON)
