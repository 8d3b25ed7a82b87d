"""`hashfield.optim.Adam` against PyTorch's."""

import copy

import pytest
import torch
from support import error

import hashfield.optim

KINDS = hashfield.optim.Adam, torch.optim.Adam


def test_it_follows_torch_under_a_scaler_and_a_schedule(device):
    start, moves = [torch.randn(shape, device=device) for shape in [(64, 4), (7,), (0,)]], []
    for first, second in (KINDS, KINDS[::-1], KINDS[1:] * 2):
        parameters = [x.clone().requires_grad_() for x in start]
        optimizer, scaler = first(parameters, 0.1, weight_decay=0.01), torch.amp.GradScaler(device.type)
        for step in range(20):
            if step == 10:
                saved, optimizer = copy.deepcopy(optimizer.state_dict()), second(parameters)
                optimizer.load_state_dict(saved)
            optimizer.param_groups[0]["lr"] *= 0.9
            optimizer.zero_grad()
            loss = sum((x * (step + 1)).sin().sum() for x in parameters)
            scaler.scale(loss * (torch.inf if step in (0, 5, 15) else 1)).backward()
            scaler.step(optimizer)
            scaler.update()
        moves.append(torch.cat([(x - before).flatten() for x, before in zip(parameters, start)]))
    assert error(moves[0], moves[2]) <= 1e-4
    assert error(moves[1], moves[2]) <= 1e-4


def test_sparse_leaves_untouched_values_alone(device):
    weights = torch.zeros(8, device=device, requires_grad=True)
    optimizer = hashfield.optim.Adam([weights], 0.5, sparse=True)
    for touched in (slice(0, 8), slice(1, 2)):
        optimizer.zero_grad()
        weights[touched].sum().backward()
        optimizer.step()
    assert weights.tolist() == pytest.approx([-0.5, -1] + [-0.5] * 6, rel=1e-5)
