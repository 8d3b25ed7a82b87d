"""The built-in tasks and the command, on NumPy arrays."""

import json
import subprocess
import sys

import numpy as np
import pytest

import hashfield

QUIET = {"device": "cpu", "progress": False}


def test_a_scene_from_memory_is_learnt_saved_and_meshed(tmp_path):
    def copy(frame):
        camera = hashfield.Camera(frame.camera.size, frame.camera.focal, frame.camera.pose, lens=frame.camera.lens)
        return hashfield.Frame(frame.name, camera, frame.load())

    demo = hashfield.Scene.demo(size=32)
    scene = hashfield.Scene([copy(frame) for frame in demo.train], [copy(frame) for frame in demo.test])
    photo, view = demo.test[0].load(), scene.test[0]
    assert np.array_equal(view.load()[photo[..., 3] > 0], photo[photo[..., 3] > 0])

    nerf = hashfield.train(scene, steps=150, batch=4096, **QUIET)
    assert nerf.evaluate(scene.test)["psnr"] > 20
    rendering = nerf.render(view.camera)
    assert np.abs(rendering.opacity - photo[..., 3] / 255).mean() < 0.1
    assert rendering.depth.shape == (32, 32)
    mesh = nerf.mesh(32)
    assert len(mesh.triangles) > 100
    inside, outside = (nerf.query(mesh.positions + side * mesh.normals, -mesh.normals)[0] for side in (-0.05, 0.05))
    assert np.median(inside) > np.median(outside)

    nerf.save(tmp_path / "scene.safetensors")
    loaded = hashfield.load(tmp_path / "scene.safetensors", "cpu")
    assert loaded.summary()["steps"] == 150
    assert np.array_equal(loaded.render(view.camera).color, rendering.color)
    assert loaded.render(loaded.orbit(2)[1].resized((8, 4))).color.shape == (4, 8, 4)


def test_bright_frames_with_depth_are_added_while_training():
    def wall(x, light):
        pose = np.eye(4)
        pose[0, 3] = x
        camera = hashfield.Camera((16, 16), 32.0, pose)
        return hashfield.Frame(f"{x}", camera, np.full((16, 16, 3), light), depth=np.full((8, 8), 2.0), hdr=True)

    first, later = [wall(x, 5.0) for x in (0.0, 0.1, 0.2)], [wall(x, 20.0) for x in (1.4, 1.5)]
    trainer = hashfield.Trainer(hashfield.Scene(first), steps=300, batch=2048, device="cpu")
    next(iter(trainer))
    trainer.add_frames(later)
    trainer.run(progress=False)
    nerf = trainer.finish()
    for frame, light in [(first[1], 5.0), (later[0], 20.0)]:
        assert np.median(nerf.render(frame.camera).color[..., :3]) == pytest.approx(light, rel=0.1)
        assert nerf.evaluate([frame])["depth_error"] < 0.1
    with pytest.raises(ValueError, match="posed photos"):
        hashfield.Trainer(hashfield.Image(np.eye(8)), device="cpu").add_frames(later)


def test_a_signed_distance_is_in_the_units_of_its_mesh():
    corners = 10.0 * np.concatenate([np.eye(3), -np.eye(3)])
    faces = [[x, y, z] if (x + y + z) % 2 else [z, y, x] for x in (0, 3) for y in (1, 4) for z in (2, 5)]
    sdf = hashfield.train(hashfield.Mesh(corners, faces), steps=200, batch=2048, **QUIET)
    distances, normals = sdf.query([[3, 3, 3], [4, 4, 4]])
    assert distances == pytest.approx(np.array([-1, 2]) / 3**0.5, abs=0.2)
    assert normals @ np.full(3, 3**-0.5) == pytest.approx(1, abs=0.1)
    assert np.abs(sdf.mesh(32).positions).sum(1).mean() == pytest.approx(10, abs=0.2)


def test_images_and_volumes_keep_their_axes(tmp_path):
    z, y, x = np.mgrid[:4, :12, :20]
    voxels = 100.0 * z + 10 * y + x
    volume = hashfield.train(hashfield.Volume(voxels), steps=300, batch=1024, **QUIET)
    assert np.abs(volume.render().array[..., 0] - voxels).mean() < 5
    assert volume.render((5, 3, 2)).array.shape == (2, 3, 5, 1)

    pixels = np.stack([12 * x[0], 20 * y[0], 0 * x[0], 255 - x[0]], axis=-1).astype(np.uint8)
    hashfield.Image(pixels).save(tmp_path / "ramp.png")
    image = hashfield.Image.open(tmp_path / "ramp.png")
    assert np.array_equal((image.array * 255).round(), pixels)
    assert hashfield.train(image, steps=300, batch=1024, **QUIET).evaluate(image)["psnr"] > 30


def test_a_run_can_be_left_saved_and_resumed(tmp_path, capsys, caplog):
    image, path = hashfield.Image(np.eye(8)), tmp_path / "run.safetensors"
    trainer = hashfield.Trainer(image, steps=500, device=hashfield.Device("cpu"), batch=256, config={"colour": 1})
    assert "colour" in caplog.text
    assert 0 < next(iter(trainer))["fraction"] < 1
    trainer.save(path)
    trainer.run()
    assert "100%" in capsys.readouterr().err
    assert np.array_equal(trainer.finish().render().array, hashfield.train(image, resume=path, **QUIET).render().array)
    with pytest.raises(ValueError, match="given up its model"):
        trainer.run(progress=False)


def test_bad_arguments_name_their_cause(tmp_path):
    camera, pixels = hashfield.Camera((4, 2), 3.0, np.eye(4)), np.zeros((2, 4, 3))
    for error, cause, call in [
        (OSError, "absent", lambda: hashfield.Scene.open(tmp_path / "absent")),
        (ValueError, "from 0 to 1", lambda: hashfield.Frame("a", camera, pixels + 255)),
        (ValueError, "not int64", lambda: hashfield.Image(pixels.astype(np.int64))),
        (ValueError, "`mask` must", lambda: hashfield.Frame("a", camera, pixels, np.ones((4, 2), bool))),
        (ValueError, "`pose` must", lambda: hashfield.Camera((4, 2), 3.0, np.eye(3))),
        (ValueError, "vertex", lambda: hashfield.Mesh(np.eye(3), [[0, 1, -1]])),
        (ValueError, "not both", lambda: hashfield.Trainer(hashfield.Image(pixels), steps=1, seconds=1)),
        (ValueError, "not a backend", lambda: hashfield.Device("metal")),
        (TypeError, "not ndarray", lambda: hashfield.train(pixels)),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_the_command_runs_without_torch(tmp_path):
    hashfield.Image(np.eye(8)).save(tmp_path / "eye.png")
    program = "import sys; sys.modules['torch'] = None; from hashfield.__main__ import main; main()"
    arguments = ["train", "eye.png", "-o", "eye.safetensors", "--steps", "3", "--backend", "cpu", "--json"]
    result = subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(result.stdout)["steps"] == 3
    assert subprocess.run([sys.executable, "-m", "hashfield", "mesh", "absent"], capture_output=True).returncode == 1
