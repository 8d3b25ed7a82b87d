"""Small models, and comparing tensors."""

import torch
from torch import Tensor

import hashfield.tinycudann as tcnn

GRID = {
    "otype": "HashGrid",
    "n_levels": 4,
    "log2_hashmap_size": 10,
    "base_resolution": 4,
    "interpolation": "Smoothstep",
}
NETWORK = {"otype": "FullyFusedMLP", "n_neurons": 32, "n_hidden_layers": 1, "activation": "Softplus"}


def small_model(device: torch.device, outputs: int = 4, **options) -> tcnn.NetworkWithInputEncoding:
    """A smooth field, with features large enough to matter."""
    model = tcnn.NetworkWithInputEncoding(3, outputs, GRID, NETWORK, **options).to(device)
    generator = torch.Generator().manual_seed(1)
    model.params.data.copy_(torch.rand(len(model.params), generator=generator) - 0.5)
    return model


def error(ours: Tensor, theirs: Tensor) -> float:
    """The relative L2 error, or the absolute one against zeros. NaN passes no bound."""
    ours, theirs = ours.detach().cpu().double(), theirs.detach().cpu().double()
    assert ours.shape == theirs.shape
    return float((ours - theirs).norm() / (theirs.norm() or 1))
