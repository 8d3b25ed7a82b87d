"""The modules among PyTorch's own features."""

import copy
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import need
from support import GRID, error, small_model

import hashfield.nerfacc as nerfacc
import hashfield.tinycudann as tcnn
from hashfield import _torch


@pytest.mark.parametrize("dtype", [None, torch.float16, torch.float32])
def test_copies_compute_the_same_and_share_nothing(device, dtype):
    model, x, file = small_model(device, dtype=dtype), torch.rand(8, 3, device=device), io.BytesIO()
    expected = model(x)
    torch.save(model, file)
    for other in (copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert torch.equal(other(x), expected)
        other.params.data.zero_()
    assert torch.equal(model(x), expected)
    assert model.half()(x).dtype == expected.dtype


def test_grad_scaler_skips_a_step_that_overflows(device):
    model, x = small_model(device, dtype=torch.float16), torch.rand(64, 3, device=device)
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler(device.type, 2.0**26)
    start, moved = model.params.detach().clone(), []
    for _ in range(8):
        optimizer.zero_grad()
        with torch.autocast(device.type):
            loss = model(x).float().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        moved.append(not torch.equal(model.params, start))
    # Each output's gradient is the scale over 256, and f16 ends below 2^16.
    assert moved == [False] * 3 + [True] * 5
    assert model.params.isfinite().all()


def test_hooks_see_the_gradients(device):
    model, seen = small_model(device), []
    model.params.register_hook(seen.append)
    model.register_full_backward_hook(lambda _, d_inputs, d_outputs: seen.append(d_inputs[0]))
    x = torch.rand(8, 3, device=device, requires_grad=True)
    model(x).sum().backward()
    assert sorted(float(d.sum()) for d in seen) == sorted(float(leaf.grad.sum()) for leaf in (x, model.params))


def render(model, x):
    """Eight rays of samples through a field."""
    starts = torch.arange(len(x), device=x.device) / 8.0
    indices = torch.arange(len(x), device=x.device) * 8 // len(x)
    values = model(x).float().sigmoid()
    shade = lambda *_: (values[:, 1:], values[:, 0])  # noqa: E731
    return nerfacc.rendering(starts, starts + 0.125, indices, 8, shade)[0]


@pytest.mark.parametrize("dtype", [None, torch.float32])
def test_compile(device, dtype):
    model, x = small_model(device, dtype=dtype), torch.rand(64, 3, device=device, requires_grad=True)
    for function, whole in [(lambda x: model(x.sin()).float().cos(), True), (lambda x: render(model, x), False)]:
        compiled = torch.compile(function, fullgraph=whole, backend="aot_eager" if device.type == "cpu" else "inductor")
        results = [(y, *torch.autograd.grad(y.sum(), (x, model.params))) for y in (compiled(x), function(x))]
        for ours, expected in zip(*results):
            assert error(ours, expected) <= 1e-3


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("with_gradients", [False, True])
def test_a_trace_follows_its_inputs(device, with_gradients):
    model, x = small_model(device), torch.rand(9, 3, device=device)
    with torch.set_grad_enabled(with_gradients):
        traced = torch.jit.trace(model, torch.rand(4, 3, device=device))
    results = [(y, *torch.autograd.grad(y.sum(), model.params)) for y in (traced(x), model(x))]
    for ours, expected in zip(*results):
        assert error(ours, expected) <= 1e-4


def test_new_grids_are_on_the_default_device():
    with torch.device("meta"):
        grids = nerfacc.OccGridEstimator([0, 0, 0, 1, 1, 1], 4), nerfacc.OccupancyGrid([0, 0, 0, 1, 1, 1], 4)
    assert all(buffer.is_meta for grid in grids for buffer in grid.buffers())


@pytest.mark.parametrize("step", [0, 0.25])
def test_the_default_type_changes_nothing(device, step):
    model, x = small_model(device), torch.rand(64, 3, device=device)

    def results():
        grid = nerfacc.OccGridEstimator([0, 0, 0, 1, 1, 1], 4).to(device)
        grid.update_every_n_steps(0, lambda points: (points @ x.new_tensor([1, 0, 0])) < 0.5)
        return model(x), *grid.sampling(x, x - 0.5, render_step_size=step)

    expected = results()
    torch.set_default_dtype(torch.float64)
    try:
        assert all(map(torch.equal, results(), expected))
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_operator_is_registered_soundly(device):
    model, x = small_model(device, dtype=torch.float32), torch.rand(8, 3, device=device, requires_grad=True)
    torch.library.opcheck(torch.ops.hashfield.field, (x, model.params, *model.native_tcnn_module.key(device)))


@pytest.mark.parametrize("rows", [64, 1 << 17])
def test_a_captured_step_follows_its_tensors(cuda, rows):
    model, x, stream, graph = (
        small_model(cuda),
        torch.rand(rows, 3, device=cuda),
        torch.Stream(),
        torch.cuda.CUDAGraph(),
    )

    def step():
        colors = render(model, x)
        return colors.detach(), torch.autograd.grad(colors.sum(), model.params)[0]

    stream.wait_stream(torch.accelerator.current_stream())
    with stream:
        step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        captured = step()
    x.uniform_()
    model.params.data.mul_(0.5)
    graph.replay()
    for ours, expected in zip(captured, step()):
        assert error(ours, expected) <= 1e-4


def test_work_is_ordered_on_the_current_stream(cuda):
    model, x, stream = small_model(cuda), torch.rand(1 << 17, 3, device=cuda), torch.cuda.Stream()
    expected = torch.autograd.grad(model(x).sum(), model.params)[0]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        late = torch.zeros_like(x)
        torch.cuda._sleep(100_000_000)
        late.copy_(x)
        ours = torch.autograd.grad(model(late).sum(), model.params)[0].clone()
    stream.synchronize()
    assert error(ours, expected) <= 1e-4


def test_cpu_tensors_can_run_on_wgpu(monkeypatch):
    cpu = torch.device("cpu")
    model, x = small_model(cpu), torch.rand(64, 3)
    results = []
    for backend in ("cpu", "wgpu"):
        monkeypatch.setenv("HASHFIELD_CPU_TENSORS", backend)
        try:
            monkeypatch.setitem(_torch.runners, cpu, _torch._open(cpu))
        except RuntimeError:
            need("wgpu", False)
        grid = nerfacc.OccGridEstimator([0, 0, 0, 1, 1, 1], 4)
        grid.binaries[0, :2] = True
        colors = render(model, x)
        starts = grid.sampling(x, x - 0.5, render_step_size=0.1)[1]
        results.append((colors, torch.autograd.grad(colors.sum(), model.params)[0], starts))
    for ours, expected in zip(*results):
        assert error(ours, expected) <= 1e-4


def evaluate_into(model, x, y):
    y.copy_(model(x).detach())


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", torch.multiprocessing.get_all_start_methods()[:2])
def test_a_child_process_computes_the_same(method):
    # Enough rows for the parent to start its threads, and the child to need them.
    model, x = small_model(torch.device("cpu")).share_memory(), torch.rand(8000, 3)
    expected = model(x)
    y = torch.zeros_like(expected).share_memory_()
    child = torch.multiprocessing.get_context(method).Process(target=evaluate_into, args=(model, x, y), daemon=True)
    child.start()
    child.join(100)
    assert child.exitcode == 0
    assert torch.equal(y, expected)


def test_ctrl_c_interrupts_a_long_call():
    # Left alone, it takes minutes.
    program = """
import signal, threading, torch, hashfield.tinycudann as tcnn
model, x = tcnn.Network(1, 1, {"n_neurons": 128, "n_hidden_layers": 4}).cpu(), torch.zeros(1 << 27, 1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts out ignoring it.
threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
model(x)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert result.stderr.rstrip().endswith("KeyboardInterrupt")


def train_rank(rank, folder):
    torch.distributed.init_process_group("gloo", Path(folder, "store").as_uri(), rank=rank, world_size=2)
    harmonics = tcnn.Encoding(3, {"otype": "SphericalHarmonics", "degree": 2})
    model = torch.nn.Sequential(small_model(torch.device("cpu"), 3), harmonics, tcnn.Encoding(4, GRID)).cpu()
    parallel, x = torch.nn.parallel.DistributedDataParallel(model), torch.linspace(0, 1, 30).view(10, 3)
    expected = torch.autograd.grad(model(x).sum() / 2, model[0].params)[0]
    for _ in range(2):
        model.zero_grad()
        parallel(x[: 10 * rank]).sum().backward()  # One rank's batch is empty.
    assert expected.any()
    assert error(model[0].params.grad, expected) <= 1e-6
    torch.distributed.destroy_process_group()
    # gloo's threads outlive that, and may abort the interpreter as it shuts down, with any model.
    os._exit(0)


def test_distributed_data_parallel(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if os.path.exists("/sys/class/net/lo") else "lo0")
    torch.multiprocessing.spawn(train_rank, (str(tmp_path),), nprocs=2)
