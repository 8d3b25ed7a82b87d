"""Neural fields on CUDA, wgpu and the CPU.

`hashfield.tinycudann`, `hashfield.nerfacc` and `hashfield.optim` need PyTorch. The rest needs only NumPy.
"""

from ._native import __version__

__all__ = ["__version__"]
