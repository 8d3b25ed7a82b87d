"""The thin distributions, which provide `tinycudann` and `nerfacc`."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_usual_names_are_the_same_modules():
    program = """
import hashfield.nerfacc, hashfield.tinycudann, nerfacc.cuda, nerfacc.ray_marching
from nerfacc.estimators.occ_grid import OccGridEstimator
from tinycudann.modules import Encoding, _C
assert nerfacc is hashfield.nerfacc and callable(nerfacc.ray_marching)
assert OccGridEstimator is nerfacc.OccGridEstimator and Encoding is hashfield.tinycudann.Encoding
"""
    folders = [*map(str, (Path(__file__).parents[1] / "compat").iterdir()), *sys.path]
    subprocess.run(
        [sys.executable, "-c", program], env={**os.environ, "PYTHONPATH": os.pathsep.join(folders)}, check=True
    )
