"""The modules of `hashfield.tinycudann`: their values, derivatives and refusals."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import GRID, NETWORK, error, small_model

import hashfield.tinycudann as tcnn
from hashfield.tinycudann import _C, _autograd, _field, modules

# Between f16 and f32, for smooth networks.
HALF = 1e-2


def in_torch(x, params, outputs):
    """`small_model`, with a lone f32 grid and the network in PyTorch."""
    first, last, table = params.split([32 * 16, 16 * 32, len(params) - 1024])
    grid = tcnn.Encoding(3, GRID, dtype=torch.float32).to(x.device)
    features = torch.nn.functional.pad(torch.func.functional_call(grid, {"params": table}, x), (0, 8))
    hidden = torch.nn.functional.softplus(features @ first.view(32, 16).T, beta=10)
    return hidden @ last.view(16, 32)[:outputs].T


def derivatives(field, params, x, scale=1.0):
    """The outputs, their gradients, and the gradients of a loss on the input gradient."""
    x = x.detach().requires_grad_()
    y = field(x).float()
    dy = torch.linspace(-1, 2, y.numel(), device=x.device).view(y.shape).requires_grad_()
    dx, dparams = torch.autograd.grad(y, (x, params), dy, create_graph=True)
    return y, dx, dparams, *torch.autograd.grad(dx.square().mean() * scale, (x, params, dy))


@pytest.mark.parametrize("outputs", [3, 4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_fused_network_has_the_derivatives_of_its_parts(device, dtype, outputs):
    model, x = small_model(device, outputs, dtype=dtype), torch.rand(257, 3, device=device)
    assert model(x).dtype == model.dtype == dtype
    theirs = derivatives(lambda x: in_torch(x, model.params, outputs), model.params, x)
    for ours, expected in zip(derivatives(model, model.params, x), theirs):
        assert error(ours, expected) <= (1e-4 if dtype == torch.float32 else HALF)


def test_a_network_with_hundreds_of_outputs(device):
    network = {"otype": "CutlassMLP", "n_neurons": 256, "n_hidden_layers": 2, "activation": "Tanh"}
    model, x = tcnn.Network(192, 768, network).to(device), torch.rand(257, 192, device=device)

    def in_layers(x):
        first, second, last = model.params.split([256 * 192, 256 * 256, 768 * 256])
        return ((x @ first.view(256, 192).T).tanh() @ second.view(256, 256).T).tanh() @ last.view(768, 256).T

    for ours, expected in zip(derivatives(model, model.params, x), derivatives(in_layers, model.params, x)):
        assert error(ours, expected) <= HALF


def test_the_half_kernels_read_the_half_tables(device):
    model, x = small_model(device, dtype=torch.float32), torch.rand(100, 3, device=device)
    half = _field.field(model.native_tcnn_module.key(device)[0], True, torch.float16)
    ours = derivatives(lambda x: _autograd.evaluate(half, x, model.params), model.params, x)
    for actual, expected in zip(ours, derivatives(model, model.params, x)):
        assert error(actual, expected) <= HALF


@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
def test_gradients_are_linear_in_the_loss(device, scale):
    model, x = small_model(device, dtype=torch.float32), torch.rand(100, 3, device=device)
    plain, scaled = derivatives(model, model.params, x), derivatives(model, model.params, x, scale)
    assert error(scaled[4] / scale, plain[4]) <= 1e-5


def test_widths_that_leave_the_flat_vector_unaligned(device):
    network = {"otype": "CutlassMLP", "n_neurons": 5, "n_hidden_layers": 2, "activation": "Tanh"}
    model, x = tcnn.Network(3, 2, network, dtype=torch.float32).to(device), torch.rand(9, 3, device=device)
    first, second, last = model.params.split([5 * 16, 5 * 5, 16 * 5])
    hidden = (torch.nn.functional.pad(x, (0, 13), value=1) @ first.view(5, 16).T).tanh()
    expected = (hidden @ second.view(5, 5).T).tanh() @ last.view(16, 5)[:2].T
    assert error(model(x), expected) <= 1e-5
    assert error(*(torch.autograd.grad(y.sum(), model.params)[0] for y in (model(x), expected))) <= 1e-5


@pytest.mark.parametrize(
    "encoding", [{"otype": "Octree", "max_depth": 3}, {"otype": "Permutohedral", "log2_hashmap_size": 8}]
)
def test_encodings_that_tinycudann_lacks(device, encoding):
    model = tcnn.Encoding(3, {**encoding, "n_levels": 2}, dtype=torch.float32).to(device)
    model.params.data.uniform_(1, 2)
    y = model(torch.rand(50, 3, device=device))
    assert ((y >= 1) & (y <= 2)).all()
    # They are linear in their parameters.
    y.sum().backward()
    assert error(model.params.grad @ model.params, y.sum()) <= 1e-5


def test_a_write_through_data_takes_effect(device):
    model, x = small_model(device), torch.rand(8, 3, device=device)
    before = model(x)
    model.params.data[1024:] = 0
    after = model(x)
    assert error(after, before) > 0.1
    assert (after == after[0]).all()


def test_any_strides_types_and_sizes(device):
    model, wide = small_model(device), torch.rand(301, 7, device=device)
    x = wide[:, 2:5]
    expected = model(x.contiguous())
    assert torch.equal(model(x), expected)
    assert torch.equal(model(x.double()), expected)
    assert torch.equal(model(x.contiguous()[1:]), expected[1:])
    empty = model(x[:0].requires_grad_())
    empty.sum().backward()
    assert empty.shape == (0, 4)
    assert not model.params.grad.any()


def test_a_batch_of_several_launches_is_the_sum_of_its_parts(device):
    model = small_model(device, dtype=torch.float32)
    x = torch.rand((1 << (22 if device.type == "cuda" else 18)) + 5, 3, device=device)
    whole, parts = model(x), torch.cat([model(part) for part in x.chunk(3)])
    assert error(whole, parts) <= 1e-6
    assert error(*(torch.autograd.grad(y.square().mean(), model.params)[0] for y in (whole, parts))) <= 1e-4


def test_forwards_stay_alive_in_any_order(device):
    model, (a, b) = small_model(device), torch.rand(2, 64, 3, device=device)
    alone = [torch.autograd.grad(model(x).sum(), model.params)[0] for x in (a, b)]
    outputs = model(a), model(b)
    for y, expected in [*zip(outputs, alone)] * 2:
        assert error(torch.autograd.grad(y.sum(), model.params, retain_graph=True)[0], expected) <= 1e-4
    a.add_(0.1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        outputs[0].sum().backward()


def test_a_bad_row_spoils_only_itself_and_the_gradient(device):
    model, x = small_model(device), torch.rand(8, 3, device=device)
    expected = model(x.clone())
    x[3, 1] = torch.nan
    y = model(x)
    assert y[3].isnan().all()
    assert torch.equal(y[4:], expected[4:])
    y.sum().backward()
    assert model.params.grad.isnan().all()


def test_missing_derivatives_raise(device):
    model, x = small_model(device), torch.rand(8, 3, device=device, requires_grad=True)
    dx, dparams = torch.autograd.grad(model(x).sum(), (x, model.params), create_graph=True)
    with pytest.raises(NotImplementedError, match="gradient of a field's parameters"):
        dparams.sum().backward(retain_graph=True)
    (curvature,) = torch.autograd.grad(dx.sum(), x, create_graph=True)
    (third,) = torch.autograd.grad(curvature.sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="fourth derivative"):
        third.sum().backward()


def curvature_gradients(field, params, x):
    """Those of a loss on the second derivatives, behind a head that makes each pass depend on the last."""
    x = x.detach().requires_grad_()
    (dx,) = torch.autograd.grad(field(x).sin().sum(), x, create_graph=True)
    (curvature,) = torch.autograd.grad(dx.square().sum(), x, create_graph=True)
    return torch.autograd.grad(curvature.square().mean(), (x, params))


@pytest.mark.parametrize("interpolation", ["Linear", "Smoothstep"])
def test_a_loss_on_curvature_has_the_gradients_of_a_grid_in_pytorch(device, interpolation):
    config = {"otype": "DenseGrid", "n_levels": 1, "base_resolution": 4, "interpolation": interpolation}
    grid = tcnn.Encoding(3, config, dtype=torch.float32).to(device)
    grid.params.data.uniform_(-1, 1)

    def interpolate(x):
        cell, fraction = (3 * x + 0.5).floor().long(), (3 * x + 0.5).frac()
        upper = fraction if interpolation == "Linear" else fraction.square() * (3 - 2 * fraction)
        corners = torch.cartesian_prod(*[torch.arange(2, device=device)] * 3)[:, None]
        entries = ((cell + corners) * cell.new_tensor([1, 4, 16])).sum(-1)
        u, v, w = torch.where(corners == 1, upper, 1 - upper).unbind(-1)
        return ((u * v * w)[..., None] * grid.params.view(64, 2)[entries]).sum(0)

    x = 0.8 * torch.rand(50, 3, device=device)
    for ours, expected in zip(*(curvature_gradients(field, grid.params, x) for field in (grid, interpolate))):
        assert error(ours, expected) <= 1e-4


def test_so_has_one_through_a_fused_network(device):
    model, x = small_model(device, 3, dtype=torch.float32), torch.rand(50, 3, device=device)
    theirs = curvature_gradients(lambda x: in_torch(x, model.params, 3), model.params, x)
    for ours, expected in zip(curvature_gradients(model, model.params, x), theirs):
        assert error(ours, expected) <= 1e-4


def test_bad_arguments_name_their_cause(device):
    with pytest.raises(RuntimeError, match="encoding.n_levels"):
        tcnn.Encoding(3, {**GRID, "n_levels": 0})
    with pytest.raises(ValueError, match="dtype"):
        tcnn.Encoding(3, GRID, dtype=torch.float64)
    model = small_model(device)
    with pytest.raises(RuntimeError, match=r"\[N, 3\], not \[5, 2\]"):
        model(torch.rand(5, 2, device=device))
    model.params.data = model.params.data[:-8]
    with pytest.raises(RuntimeError, match="`params` must have"):
        model(torch.rand(5, 3, device=device))


def test_configs_as_programs_write_them(caplog):
    config = {**GRID, "n_levels": np.int64(2), "per_level_scale": np.float32(1.5), "include_xyz": True}
    with caplog.at_level(logging.WARNING, "hashfield"):
        model = tcnn.Encoding(np.int64(3), {"otype": "Composite", "nested": (config,)})
    assert model.n_output_dims == 4
    assert "include_xyz" in caplog.text
    assert "'n_levels': 2" in repr(model)
    assert tcnn.Encoding(3, {"otype": "Frequency"}).state_dict()["params"].shape == (0,)


def test_counts_lose_their_fractions():
    def model(resolution, layers):
        grid = {**GRID, "base_resolution": resolution, "per_level_scale": 1.5}
        network = {**NETWORK, "n_hidden_layers": layers}
        return tcnn.NetworkWithInputEncoding(3, 1, {"otype": "Composite", "nested": [grid]}, network)

    assert repr(model(np.float32(5.9), 2.5)) == repr(model(5, 2))
    assert "'per_level_scale': 1.5" in repr(model(5.9, True))
    with pytest.raises(RuntimeError, match="base_resolution"):
        model(float("inf"), 1)


def test_the_seed_alone_decides_the_parameters():
    first, again, other = (tcnn.Network(3, 1, NETWORK, seed).params for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_native_interface_agrees_with_autograd(device):
    model, x = small_model(device, dtype=torch.float32), torch.rand(16, 3, device=device, requires_grad=True)
    native, params = model.native_tcnn_module, model.params
    y, dx, dparams, *second = derivatives(lambda x: modules._module_function.apply(native, x, params, 1.0), params, x)
    ctx, output = native.fwd(x, params)
    dy = torch.linspace(-1, 2, y.numel(), device=device).view(y.shape)
    ours = output, *native.bwd(ctx, x, params, y, dy), *native.bwd_bwd_input(ctx, x, params, dx / 24, dy)[::-1]
    for actual, expected in zip(ours, (y, dx, dparams, *second)):
        assert error(actual, expected) <= 1e-5


def test_the_private_backward_function_agrees_with_autograd(device):
    model, x = small_model(device, dtype=torch.float32), torch.rand(16, 3, device=device, requires_grad=True)
    y, dx, dparams, ddx, *_ = derivatives(model, model.params, x)
    dy = torch.linspace(-1, 2, y.numel(), device=device).view(y.shape)
    ctx = SimpleNamespace(native_tcnn_module=model.native_tcnn_module)
    ours = modules._module_function_backward.apply(ctx, dy, x, model.params, y)
    for actual, expected in zip((*ours, *torch.autograd.grad(ours[0].square().mean(), x)), (dx, dparams, ddx)):
        assert error(actual, expected) <= 1e-5


def test_the_latest_log_callback_gets_the_warnings(monkeypatch):
    monkeypatch.setattr(logging.getLogger("hashfield"), "handlers", [])
    earlier, latest = [], []
    _C.set_log_callback(lambda *message: earlier.append(message))
    _C.set_log_callback(lambda *message: latest.append(message))
    tcnn.Encoding(3, {"otype": "Identity", "for_the_callback": 1})
    assert not earlier
    assert [(severity, "for_the_callback" in text) for severity, text in latest] == [(_C.LogSeverity.Warning, True)]
