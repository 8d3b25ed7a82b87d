"""Neural fields on CUDA, wgpu and the CPU.

>>> import hashfield
>>> scene = hashfield.Scene.demo(size=16)
>>> nerf = hashfield.train(scene, steps=5, device="cpu", progress=False)
>>> nerf.render(scene.test[0].camera).color.shape
(16, 16, 4)

This needs only NumPy. `hashfield.tinycudann`, `hashfield.nerfacc` and `hashfield.optim` are for PyTorch.
"""

from ._native import (
    Camera,
    Device,
    Frame,
    Image,
    ImageFit,
    Mesh,
    Nerf,
    Rendering,
    Scene,
    Sdf,
    Volume,
    VolumeFit,
    __version__,
    load,
)
from ._training import Trainer, train

__all__ = [
    "Camera",
    "Device",
    "Frame",
    "Image",
    "ImageFit",
    "Mesh",
    "Nerf",
    "Rendering",
    "Scene",
    "Sdf",
    "Trainer",
    "Volume",
    "VolumeFit",
    "__version__",
    "load",
    "train",
]
