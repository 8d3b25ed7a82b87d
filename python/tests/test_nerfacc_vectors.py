"""What nerfacc 0.5 and 0.3 returned for seeded inputs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytest
import torch
from safetensors import safe_open

import hashfield.nerfacc as nerfacc

Calls = Iterator[tuple[str, Callable[[], Any]]]


@pytest.mark.parametrize("version", ["0.5", "0.3"])
def test_recorded(data, device, version):
    with safe_open(data / "nerfacc-vectors" / f"nerfacc-{version}.safetensors", "pt") as file:
        recorded, seed = {key: file.get_tensor(key) for key in file.keys()}, int(file.metadata()["seed"])  # noqa: SIM118
    for name, call in calls(version, np.random.RandomState(seed), device):
        result = call()
        for index, tensor in enumerate([result] if torch.is_tensor(result) else result):
            ours, theirs = tensor.detach().cpu(), recorded.pop(f"{name}.{index}")
            # The two versions of `pack_info` return different integers for the same call.
            ours = ours.int() if (name, version) == ("pack_info", "0.3") else ours
            torch.testing.assert_close(
                ours, theirs, rtol=2e-4, atol=2e-5, msg=lambda text, name=name: f"{name}: {text}"
            )
    assert not recorded


# Each call is made before the next is drawn.
# ruff: noqa: B023
def calls(version: str, random: np.random.RandomState, device: torch.device) -> Calls:
    """The calls that were recorded. The order of the draws must stay as it is."""

    def uniform(*shape: int, low: float = 0, high: float = 1) -> torch.Tensor:
        return torch.tensor(random.uniform(low, high, shape), dtype=torch.float32, device=device)

    def with_gradients(call: Callable[..., Any], *inputs: torch.Tensor) -> Callable[[], list[torch.Tensor]]:
        """The call's tensors, and then the inputs' gradients for a fixed weighting of them."""

        def both() -> list[torch.Tensor]:
            leaves = [x.clone().requires_grad_() for x in inputs]
            result = call(*leaves)
            outputs = [y for y in (result if isinstance(result, tuple) else [result]) if torch.is_tensor(y)]
            loss = sum((y.flatten() * torch.arange(y.numel(), device=device).cos()).sum() for y in outputs)
            return [*outputs, *torch.autograd.grad(loss, leaves)]

        return both

    n_rays = 48
    counts = random.randint(0, 70, n_rays)
    counts[[0, 7, n_rays - 1]] = 0
    indices = torch.tensor(np.repeat(np.arange(n_rays), counts), device=device)
    starts = torch.tensor(
        np.concatenate([0.5 + 0.05 * np.arange(n) for n in counts]), dtype=torch.float32, device=device
    )
    ends = starts + uniform(len(starts), low=0.01, high=0.05)
    sigmas, alphas, colors = 20 * uniform(len(starts)) ** 3, uniform(len(starts), high=0.4), uniform(len(starts), 3)
    background = uniform(3)
    # Origins lie inside and outside the box; one ray runs along an axis and one points away.
    origins = uniform(n_rays, 3, low=-2.5, high=2.5)
    directions = uniform(n_rays, 3, low=-0.8, high=0.8) - origins
    directions[1], directions[2] = torch.tensor([0.0, 0.0, 1.0]), origins[2]
    directions = torch.nn.functional.normalize(directions)
    box = torch.tensor([-1.0, -0.8, -1.2, 1.0, 0.9, 1.1], device=device)
    occupied = uniform(3, 16, 16, 16) < 0.25
    edges = uniform(n_rays, 33).sort().values
    cdfs = torch.nn.functional.pad(uniform(n_rays, 32, high=6).softmax(1).cumsum(1), (1, 0))

    def density(starts: torch.Tensor, ends: torch.Tensor, rays: torch.Tensor) -> torch.Tensor:
        points = origins[rays] + directions[rays] * (starts + ends).reshape(-1, 1) / 2
        return (40 * torch.exp(-3 * points.square().sum(1))).reshape(starts.shape)

    def version_5() -> Calls:
        n, rays = nerfacc, {"ray_indices": indices, "n_rays": n_rays}
        yield "pack_info", lambda: n.pack_info(indices, n_rays)
        for name in ("inclusive_sum", "exclusive_sum", "inclusive_prod", "exclusive_prod"):
            yield name, with_gradients(lambda x: getattr(n, name)(x, n.pack_info(indices, n_rays)), 1 - alphas)
        for name in ("weight", "transmittance"):
            yield (
                f"{name}_density",
                with_gradients(lambda s: getattr(n, f"render_{name}_from_density")(starts, ends, s, **rays), sigmas),
            )
            yield f"{name}_alpha", with_gradients(lambda a: getattr(n, f"render_{name}_from_alpha")(a, **rays), alphas)
        yield "visibility", lambda: n.render_visibility_from_alpha(alphas, **rays, early_stop_eps=1e-2, alpha_thre=0.05)
        yield "accumulate", with_gradients(lambda w, v: n.accumulate_along_rays(w, v, **rays), alphas, colors)
        yield (
            "rendering",
            with_gradients(
                lambda c, s: n.rendering(starts, ends, **rays, rgb_sigma_fn=lambda *_: (c, s), render_bkgd=background),
                colors,
                sigmas,
            ),
        )
        yield "distortion", with_gradients(lambda w: n.distortion(w, starts, ends, indices, n_rays), alphas)
        yield "ray_aabb_intersect", lambda: n.ray_aabb_intersect(origins, directions, torch.stack([box, box / 3]))

        def sampling(levels: int, **options: Any) -> Any:
            grid = n.OccGridEstimator(box, resolution=16, levels=levels).to(device)
            grid.binaries, grid.occs = occupied[:levels].clone(), torch.ones_like(grid.occs)
            return grid.sampling(origins, directions, render_step_size=0.031, **options)

        yield "sampling", lambda: sampling(1)
        yield "sampling_cone", lambda: sampling(3, near_plane=0.2, far_plane=7.0, cone_angle=0.017)
        yield "sampling_visible", lambda: sampling(2, sigma_fn=density, early_stop_eps=1e-2, alpha_thre=1e-2)
        yield (
            "importance_sampling",
            lambda: [part.vals for part in n.importance_sampling(n.RayIntervals(edges), cdfs, 12)],
        )
        yield "searchsorted", lambda: n.searchsorted(n.RayIntervals(edges), n.RayIntervals(cdfs[:, 1:-1].contiguous()))
        yield (
            "proposals",
            lambda: (
                n.PropNetEstimator()
                .to(device)
                .sampling(
                    [lambda a, b: 9 * torch.exp(-4 * ((a + b) / 2 - edges[:, 16:17] * 4) ** 2)],
                    [32],
                    12,
                    n_rays,
                    0.2,
                    9.0,
                )
            ),
        )

    def version_3() -> Calls:
        n, rays = nerfacc, {"ray_indices": indices, "n_rays": n_rays}
        t0, t1, sigma, alpha = starts[:, None], ends[:, None], sigmas[:, None], alphas[:, None]
        yield "pack_info", lambda: n.pack_info(indices, n_rays)
        yield "unpack_info", lambda: n.unpack_info(n.pack_info(indices, n_rays), len(indices))
        for name in ("weight", "transmittance"):
            yield (
                f"{name}_density",
                with_gradients(lambda s: getattr(n, f"render_{name}_from_density")(t0, t1, s, **rays), sigma),
            )
            yield f"{name}_alpha", with_gradients(lambda a: getattr(n, f"render_{name}_from_alpha")(a, **rays), alpha)
        yield "visibility", lambda: n.render_visibility(alpha, **rays, early_stop_eps=1e-2, alpha_thre=0.05)
        yield "accumulate", with_gradients(lambda w, v: n.accumulate_along_rays(w, indices, v, n_rays), alpha, colors)
        yield (
            "rendering",
            with_gradients(
                lambda c, s: n.rendering(
                    t0, t1, indices, n_rays, rgb_sigma_fn=lambda *_: (c, s), render_bkgd=background
                ),
                colors,
                sigma,
            ),
        )
        yield "ray_aabb_intersect", lambda: n.ray_aabb_intersect(origins, directions, box)
        yield "ray_resampling", lambda: n.ray_resampling(n.pack_info(indices, n_rays), t0, t1, alphas, 8)

        def marching(kind: Any, **options: Any) -> Any:
            grid = n.OccupancyGrid(box, 16, kind).to(device)
            grid._binary, grid.occs = occupied[0].clone(), torch.ones_like(grid.occs)
            return n.ray_marching(origins, directions, grid=grid, render_step_size=0.031, **options)

        kinds = n.ContractionType
        yield "marching", lambda: marching(kinds.AABB, scene_aabb=box)
        yield (
            "marching_visible",
            lambda: marching(kinds.AABB, scene_aabb=box, sigma_fn=density, early_stop_eps=1e-2, alpha_thre=1e-2),
        )
        for kind in (kinds.UN_BOUNDED_SPHERE, kinds.UN_BOUNDED_TANH):
            yield f"marching_{kind.name}", lambda: marching(kind, near_plane=0.2, far_plane=7.0, cone_angle=0.017)
            yield (
                f"contract_{kind.name}",
                lambda: [n.contract(origins, box, kind), n.contract_inv(0.3 + 0.4 * colors[:n_rays], box, kind)],
            )

    return version_3() if version == "0.3" else version_5()
