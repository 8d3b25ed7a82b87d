"""What tiny-cuda-nn 2.0 computed, through the modules. The tolerances are those of the Rust suite."""

import json
import os
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from support import error

import hashfield.tinycudann as tcnn

FOLDER = Path(os.environ.get("HASHFIELD_TEST_DATA", ""), "tcnn-vectors")


def names(prefix):
    return sorted(path.stem for path in FOLDER.glob(f"{prefix}-*.safetensors")) or [None]


def load(data, name, device):
    with safe_open(data / "tcnn-vectors" / f"{name}.safetensors", "pt") as file:
        return json.loads(file.metadata()["config"]), {key: file.get_tensor(key).to(device) for key in file.keys()}  # noqa: SIM118


def first_order(model, recorded, device):
    model.to(device).load_state_dict({"params": recorded.get("params", torch.empty(0)).flatten()})
    x, dy = recorded["input"].requires_grad_(), recorded["d_output"].requires_grad_()
    y = model(x)
    dx, dparams = torch.autograd.grad(y, (x, model.params), dy.to(y.dtype), create_graph=True)
    return {"output": y, "d_input": dx, "d_params": dparams}


@pytest.mark.parametrize("name", names("enc"))
def test_encoding(data, name, device):
    config, recorded = load(data, name, device)
    model = tcnn.Encoding(config["n_input_dims"], config["encoding"], dtype=torch.float32)
    ours = first_order(model, recorded, device)
    if "v" in recorded:
        leaves = {"dd_params": model.params, "dd_d_output": recorded["d_output"], "dd_input": recorded["input"]}
        ours.update(zip(leaves, torch.autograd.grad(ours["d_input"], list(leaves.values()), recorded["v"])))
    for key in recorded.keys() - {"input", "params", "d_output", "v"}:
        assert error(ours[key].flatten(), recorded[key].flatten()) <= (1e-4 if "params" in recorded else 1e-5), key


@pytest.mark.parametrize("name", names("net"))
def test_network(data, name, device):
    config, recorded = load(data, name, device)
    sizes = config["n_input_dims"], config["n_output_dims"]
    ours = first_order(tcnn.NetworkWithInputEncoding(*sizes, config["encoding"], config["network"]), recorded, device)
    assert error(ours["output"], recorded["output"]) <= (5e-4 if name == "net-grid-32x3-sigmoid" else 3e-3)
    # In f16, a few units near zero fall on the other side of a ReLU's kink. The median row has none.
    has_kinks = "relu" in config["network"].get("activation", "ReLU").lower()
    for key in ("d_input", "d_params"):
        assert error(ours[key].flatten(), recorded[key].flatten()) <= (8e-2 if has_kinks else 5e-3), key
    misses, rows = (ours["d_input"] - recorded["d_input"]).norm(dim=1), recorded["d_input"].norm(dim=1)
    assert misses.median() <= 2e-3 * rows.square().mean().sqrt()
