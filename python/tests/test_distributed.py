"""`torchrun -m hashfield train`, on loopback."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import hashfield

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's loopback interface and signals")


def start(folder, ranks, *arguments):
    launcher = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", "-m"]
    command = [sys.executable, "-m", *(launcher if ranks else []), "hashfield", "train", *map(str, arguments), "--json"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "RAYON_NUM_THREADS": "1"}
    return subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process):
    output, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors
    return json.loads(output)


@pytest.fixture
def photos(tmp_path):
    """The demo's scene, on disk."""
    scene, frames = hashfield.Scene.demo(32), []
    for index, frame in enumerate(scene.train):
        hashfield.Image(frame.load()).save(tmp_path / f"{index:03}.png")
        frames.append({"file_path": f"{index:03}.png", "transform_matrix": [*frame.camera.pose.tolist(), [0, 0, 0, 1]]})
    (tmp_path / "transforms.json").write_text(json.dumps({"fl_x": scene.train[0].camera.focal[0], "frames": frames}))
    return tmp_path


def test_two_ranks_learn_as_one_with_twice_the_batch(photos, device):
    def psnr(ranks, batch):
        options = "--steps", 200, "--batch", batch, "--backend", device.type, "--eval"
        report = finish(start(photos, ranks, ".", "-o", f"{ranks}-{batch}.safetensors", *options))
        assert report["steps"] == 200
        return report["psnr"]

    half, whole, together = psnr(0, 1024), psnr(0, 2048), psnr(2, 1024)
    # Ranks that drew the same rays, or kept their gradients to themselves, would be no better than one.
    assert abs(together - whole) < (whole - half) / 2


def test_a_budget_in_seconds_ends_all_ranks_at_one_step(tmp_path):
    hashfield.Image(np.eye(32)).save(tmp_path / "eye.png")
    report = finish(start(tmp_path, 2, "eye.png", "-o", "eye.safetensors", "--seconds", 1, "--backend", "cpu"))
    assert not report["interrupted"]
    assert hashfield.load(tmp_path / "eye.safetensors", "cpu").summary()["steps"] == report["steps"] > 0


@pytest.mark.parametrize("victim", ["0", "1", "launcher"])
def test_a_run_that_is_cut_short_leaves_a_whole_model(photos, victim):
    options = "--steps", 10**6, "--batch", 1024, "--save-every", 0.2, "--backend", "cpu"
    run, model = start(photos, 2, ".", "-o", "model.safetensors", *options), photos / "model.safetensors"
    while not model.exists() and run.poll() is None:
        time.sleep(0.05)
    ranks = {child.environ()["RANK"]: child for child in psutil.Process(run.pid).children()}
    if victim == "launcher":
        run.send_signal(signal.SIGTERM)
    else:
        ranks[victim].kill()
    output, _ = run.communicate(timeout=25)
    assert run.returncode != 0
    assert not any(rank.is_running() for rank in ranks.values())
    saved = hashfield.load(model, "cpu").summary()["steps"]
    resumed = hashfield.train(hashfield.Scene.open(photos), resume=model, steps=1, device="cpu", progress=False)
    assert resumed.summary()["steps"] == saved + 1 > 1
    if victim == "launcher":
        assert json.loads(output)["steps"] == saved
