"""Searching along rays, and importance sampling. Neither has a gradient."""

from __future__ import annotations

from math import prod

import torch
from torch import Tensor

from .. import _native
from .._torch import draw_seed, f32, kernel, opaque, runners
from ._packing import Packing, expect, search_steps
from .data_specs import RayIntervals, RaySamples
from .pack import info_of_counts, unpack_info


@opaque
def searchsorted(
    sorted_sequence: RayIntervals | RaySamples, values: RayIntervals | RaySamples
) -> tuple[Tensor, Tensor]:
    """For each of `values`, the indices of its neighbours in its ray's `sorted_sequence`.

    The right one is the first above the value, and the left one that before it; both are clamped to the ray. They are
    int64, and count from the ray's start if `values` is batched, and from the whole sequence's if it is packed.
    """
    keys, spans, batch, keys_each, steps = _sorted(sorted_sequence)
    queries, indices, each = values.vals, values.ray_indices, 0
    if values.packed_info is None and indices is None:
        each = queries.shape[-1]
        if queries.shape[:-1].numel() != prod(batch):
            raise ValueError(f"`values` has {queries.shape[:-1].numel()} rays, and `sorted_sequence` {prod(batch)}")
    elif values.packed_info is not None and indices is None:
        indices = unpack_info(values.packed_info, len(queries))
    left, right = (torch.zeros(queries.shape, dtype=torch.int64, device=queries.device) for _ in range(2))
    runners[queries.device].run(
        kernel(_native.search_sorted, steps, spans is not None, indices is not None),
        queries.numel() if keys.numel() else 0,
        keys=keys,
        spans=spans,
        queries=queries.float(),
        indices=None if indices is None else indices.long(),
        settings=(keys_each, each),
        left=left,
        right=right,
    )
    return left, right


@opaque
def importance_sampling(
    intervals: RayIntervals, cdfs: Tensor, n_intervals_per_ray: Tensor | int, stratified: bool = False
) -> tuple[RayIntervals, RaySamples]:
    """New intervals, crowded where a distribution rises fastest.

    Sample `i` of `n` is at the quantile `(i + ½) / n`, and edges lie halfway between samples. A ray whose distribution
    is not finite is sampled evenly.

    Args:
        intervals: The edges at which the distribution is known, batched or packed.
        cdfs: The cumulative distribution at each edge.
        n_intervals_per_ray: One number, for the results `[R, n + 1]` and `[R, n]`; or `[R]`, for packed ones.
        stratified: Replaces the half by a random number for each ray.

    >>> edges = RayIntervals(torch.tensor([[0.0, 1.0, 2.0]]))
    >>> importance_sampling(edges, torch.tensor([[0.0, 0.0, 1.0]]), 2)[1].vals
    tensor([[1.2500, 1.7500]])
    """
    # Up to some 10,000 rays, the host's work here takes longer than the kernel does.
    old, spans, batch, old_each, steps = _sorted(intervals)
    if cdfs.shape != old.shape:
        raise ValueError(f"`cdfs` must have the shape of the edges, {list(old.shape)}, not {list(cdfs.shape)}")
    device = cdfs.device
    if not isinstance(n_intervals_per_ray, Tensor) or not n_intervals_per_ray.ndim:
        each, places = int(n_intervals_per_ray), None
        if each < 1:
            raise ValueError(f"`n_intervals_per_ray` is {each}, but must be positive")
        edges, samples = RayIntervals(old.new_empty(*batch, each + 1)), RaySamples(old.new_empty(*batch, each))
    else:
        expect("n_intervals_per_ray", n_intervals_per_ray, prod(batch))
        edges, samples, places = _unfilled(n_intervals_per_ray.to(device, torch.int64).clamp(min=0), old)
        each = 0
    seeds, seed = draw_seed(device) if stratified else (None, 0)
    runners[device].run(
        kernel(_native.invert_cdf, steps, spans is not None, places is not None, bool(stratified), seeds is not None),
        samples.vals.numel(),
        edges=old,
        cdfs=f32(cdfs),
        spans=spans,
        indices=samples.ray_indices,
        places=places,
        seed=seeds,
        settings=(old_each, each, seed),
        samples=samples.vals,
        new_edges=edges.vals,
    )
    return edges, samples


def _sorted(sequence: RayIntervals | RaySamples) -> tuple[Tensor, Tensor | None, list[int], int, int]:
    """Values along rays for a kernel; any spans; the rays' shape; else the values on each; and a search's steps."""
    vals = f32(sequence.vals)
    if sequence.packed_info is None and sequence.ray_indices is None:
        *batch, each = vals.shape
        return vals, None, batch, each, each.bit_length()
    spans = Packing(vals, sequence.packed_info, sequence.ray_indices, None).spans.clone()
    spans[:, 1].clamp_(max=len(vals) - spans[:, 0])
    return vals, spans, [len(spans)], 0, search_steps(len(vals))


def _unfilled(counts: Tensor, like: Tensor) -> tuple[RayIntervals, RaySamples, Tensor]:
    """Room for packed edges and samples; and each ray's first sample, count and first edge."""
    sample_info, edge_info = info_of_counts(counts), info_of_counts(counts + (counts > 0))
    sample_rays, edge_rays = torch.repeat_interleave(counts), torch.repeat_interleave(edge_info[:, 1])
    ranks = torch.arange(len(edge_rays), device=counts.device) - edge_info[edge_rays, 0]
    edges = RayIntervals(like.new_empty(len(edge_rays)), edge_info, edge_rays, ranks < counts[edge_rays], ranks > 0)
    samples = RaySamples(like.new_empty(len(sample_rays)), sample_info, sample_rays)
    return edges, samples, torch.cat([sample_info, edge_info[:, :1]], dim=1).int()
