"""Five reports from users of other libraries, each of a crash."""

import gc

import pytest
import torch
from support import error, small_model

import hashfield.nerfacc as nerfacc
import hashfield.tinycudann as tcnn
from hashfield import _torch


@pytest.mark.parametrize("points", [64, 128, 256])
def test_a_colour_loss_with_an_eikonal_loss(device, points):
    """tiny-cuda-nn#301: the inputs start to require gradients between two forward passes."""
    config = {"otype": "HashGrid", "n_levels": 4, "log2_hashmap_size": 12, "per_level_scale": 1.5}
    grid = tcnn.Encoding(3, config, dtype=torch.float32).to(device)
    optimizer, scaler, losses = torch.optim.Adam(grid.parameters(), 1e-3), torch.amp.GradScaler(device.type), []
    for _ in range(1000):
        x = torch.rand(points, 3, device=device)
        with torch.autocast(device.type):
            colour = (grid(x)[:, :3] - x).abs().mean()
            x.requires_grad_()
            (normals,) = torch.autograd.grad(grid(x)[:, 3].sum(), x, create_graph=True)
            loss = colour + (normals.norm(dim=1) - 1).square().mean()
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    assert torch.tensor(losses).isfinite().all()
    assert losses[0] == pytest.approx(1.5, abs=0.1)
    assert sum(losses[-50:]) / 50 < losses[0] / 2


def test_a_grid_inside_a_composite():
    """tiny-cuda-nn#98: on the device where the model starts, with inputs outside the unit cube."""
    grid = {"n_dims_to_encode": 3, "otype": "HashGrid", "log2_hashmap_size": 15, "per_level_scale": 2.0}
    blob = {"n_dims_to_encode": 5, "otype": "OneBlob", "n_bins": 4}
    encoding = {"otype": "Composite", "nested": [grid, blob, {"n_dims_to_encode": 6, "otype": "Identity"}]}
    model = tcnn.NetworkWithInputEncoding(14, 4, encoding, {"n_neurons": 64, "n_hidden_layers": 2})
    x = torch.randn(32, 14, device=model.params.device)
    y = model(x)
    assert model.params.shape == (1_000_448,)
    assert (y.shape, y.dtype) == ((32, 4), torch.float16 if torch.cuda.is_available() else torch.float32)
    assert y.isfinite().all()

    parts = torch.cat([tcnn.Encoding(3, grid)(x[:, :3]), tcnn.Encoding(5, blob)(x[:, 3:8]), x[:, 8:]], dim=1)
    assert error(tcnn.Encoding(14, encoding)(x), parts) <= 1e-3
    y.sum().backward()
    assert model.params.grad[-983_040:].any()


@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_resampling_weights_that_are_not_finite(device, poison):
    """nerfacc#125."""
    indices = torch.arange(3, device=device).repeat_interleave(16)
    starts = torch.arange(16.0, device=device).repeat(3)[:, None] / 16
    info, sigmas = nerfacc.pack_info(indices, 3), 3 * torch.rand_like(starts)

    def resample(sigmas, spoil):
        weights = nerfacc.render_weight_from_density(starts, starts + 1 / 16, sigmas, packed_info=info)[:, 0]
        new_info, *ends = nerfacc.ray_resampling(info, starts, starts + 1 / 16, weights + spoil, 8)
        assert nerfacc.unpack_info(packed_info=new_info, n_samples=24).tolist() == sorted([0, 1, 2] * 8)
        return torch.cat(ends, dim=1).view(3, 8, 2)

    clean, spoil = resample(sigmas, 0), torch.zeros(48, device=device)
    sigmas[20], spoil[17] = poison, poison
    with pytest.warns(RuntimeWarning, match="ray_resampling: .* not finite, the first on ray 1"):
        spoilt = resample(sigmas, spoil)
    assert torch.equal(spoilt[::2], clean[::2])
    assert ((spoilt >= 0) & (spoilt <= 1)).all()
    assert (spoilt[..., 0] <= spoilt[..., 1]).all()


def test_changing_sizes_and_bounds_compile_nothing(device):
    """drjit#210: a value that changes at each step must be no part of a kernel."""
    model, grid = small_model(device), nerfacc.OccGridEstimator([0, 0, 0, 1, 1, 1], 4).to(device)
    grid.binaries.fill_(True)

    def train(step):
        grid.aabbs[:, 3:] = 1 + step * 1e-5
        origins, directions = torch.rand(2, 1 + step % 37, 3, device=device) / 2 + 0.1

        def shade(starts, ends, rays):
            values = model(origins[rays] + directions[rays] * starts[:, None]).float().sigmoid()
            return values[:, 1:], values[:, 0]

        options = {"far_plane": 1 + step * 1e-4, "render_step_size": 0.1 + step * 1e-6}
        rays, starts, ends = grid.sampling(origins, directions, lambda *samples: shade(*samples)[1], **options)
        model.zero_grad()
        nerfacc.rendering(starts, ends, rays, len(origins), shade)[0].sum().backward()

    def resources_after(steps):
        for step in steps:
            train(step)
        gc.collect()
        return _torch.runners[device].counters(), torch.cuda.memory_allocated() if device.type == "cuda" else 0

    steps = 10_000 if device.type == "cuda" else 1000
    assert resources_after(range(300)) == resources_after(range(300, steps))


def test_rays_that_all_miss(device):
    """kaolin-wisp#192."""
    model, grid = small_model(device), nerfacc.OccGridEstimator([-1, -1, -1, 1, 1, 1], 8).to(device)
    grid.binaries.fill_(True)
    origins, directions = torch.full((5, 3), 6.0, device=device), torch.rand(5, 3, device=device)
    background = torch.tensor([0.1, 0.2, 0.3], device=device)
    rays, starts, ends = grid.sampling(origins, directions, sigma_fn=lambda starts, *_: starts)
    assert len(rays) == len(starts) == len(ends) == 0

    values = model(origins[rays] + directions[rays] * starts[:, None]).float()
    weights, _, _ = nerfacc.render_weight_from_density(starts, ends, values[:, 0], ray_indices=rays, n_rays=5)
    sums = nerfacc.accumulate_along_rays(weights, values[:, 1:], rays, 5)
    shade = lambda *_: (values[:, 1:], values[:, 0])  # noqa: E731
    colors, opacities, depths, _ = nerfacc.rendering(starts, ends, rays, 5, shade, render_bkgd=background)
    colors.sum().backward()
    (sums.sum() + nerfacc.distortion(weights, starts, ends, rays, 5).sum()).backward()
    assert torch.equal(colors, background.expand(5, 3))
    assert not any(x.any() for x in (sums, opacities, depths, model.params.grad))
