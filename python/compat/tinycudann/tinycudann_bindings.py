"""tinycudann's extension, for programs with a copy of its `modules.py`, and for its pickles."""

import sys

from hashfield.tinycudann import _C

# Its name holds a compute capability, such as `_86_C`.
sys.modules.update({f"{__name__}._{capability}_C": _C for capability in range(20, 200)})
