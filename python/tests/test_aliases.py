"""The thin distributions, which provide `tinycudann` and `nerfacc`."""

import os
import subprocess
import sys
from pathlib import Path


def run(program):
    folders = [*map(str, (Path(__file__).parents[1] / "compat").iterdir()), *sys.path]
    subprocess.run(
        [sys.executable, "-c", program], env={**os.environ, "PYTHONPATH": os.pathsep.join(folders)}, check=True
    )


def test_the_usual_names_are_the_same_modules():
    run("""
import hashfield.nerfacc, hashfield.tinycudann, importlib, nerfacc.cuda, nerfacc.ray_marching, nerfacc.version
from nerfacc.estimators.occ_grid import OccGridEstimator
from tinycudann.modules import Encoding, _C
assert nerfacc is hashfield.nerfacc and callable(nerfacc.ray_marching)
assert OccGridEstimator is nerfacc.OccGridEstimator and Encoding is hashfield.tinycudann.Encoding
assert all(importlib.import_module(f"tinycudann_bindings._{capability}_C") is _C for capability in (86, 120))
_C.rtc_set_include_dir("include"), _C.rtc_set_cache_dir("")
""")


def test_an_encoding_that_tinycudann_pickled():
    run(r"""
import pickle, torch, tinycudann
# As pybind11 writes `Precision.Fp32`.
precision = pickle.loads(b"\x80\x02ctinycudann_bindings._86_C\nPrecision\n)\x81K\x00b.")
assert precision == tinycudann.modules._C.Precision.Fp32
config, model = {"otype": "Identity", "scale": 2}, object.__new__(tinycudann.Encoding)
state = {"n_input_dims": 1, "encoding_config": config, "precision": precision, "dtype": torch.float32}
model.__setstate__({**vars(torch.nn.Module()), **state, "_parameters": {"params": torch.empty(0)}})
assert model(torch.ones(1, 1)).item() == 2 and not model.jit_fusion
""")
