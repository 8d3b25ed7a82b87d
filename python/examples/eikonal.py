"""Learns a torus's signed distance from points on it, by differentiating a fused network twice."""

import torch

import hashfield.tinycudann as tcnn
from hashfield.optim import Adam

grid = {"otype": "HashGrid", "n_levels": 4, "base_resolution": 4, "interpolation": "Smoothstep"}
model = tcnn.NetworkWithInputEncoding(3, 1, grid, {"n_neurons": 64, "n_hidden_layers": 1, "activation": "Softplus"})
optimizer, device = Adam(model.parameters(), lr=1e-2, eps=1e-15), model.params.device


def torus(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Points on it, and their normals."""
    around, through = 2 * torch.pi * torch.rand(2, count, device=device)
    outward = torch.stack([around.cos(), around.sin(), torch.zeros_like(around)], dim=1)
    normals = torch.cat([outward[:, :2] * through.cos()[:, None], through.sin()[:, None]], dim=1)
    return 0.5 + 0.3 * outward + 0.1 * normals, normals


for step in range(501):
    surface, normals = torus(1024)
    points = torch.cat([surface, torch.rand_like(surface)]).requires_grad_()
    distances = model(points).float()
    (gradients,) = torch.autograd.grad(distances.sum(), points, create_graph=True)
    fit = distances[:1024].abs().mean() + (gradients[:1024] - normals).square().mean()
    eikonal = (gradients.norm(dim=1) - 1).square().mean()
    optimizer.zero_grad()
    (fit + 0.1 * eikonal).backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step}: fit {fit.item():.4f}, eikonal {eikonal.item():.4f}")
