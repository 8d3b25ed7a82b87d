"""Encodings and fused networks, with the interface, the configs and the checkpoints of tinycudann 2.0.

>>> import torch, hashfield.tinycudann as tcnn
>>> grid = {"otype": "HashGrid", "n_levels": 8, "log2_hashmap_size": 14}
>>> model = tcnn.NetworkWithInputEncoding(3, 4, grid, {"n_neurons": 64, "n_hidden_layers": 2})
>>> model(torch.rand(1000, 3, device=model.params.device)).shape
torch.Size([1000, 4])
"""

from .modules import Encoding, Network, NetworkWithInputEncoding, free_temporary_memory, supports_jit_fusion

__all__ = ["Encoding", "Network", "NetworkWithInputEncoding", "free_temporary_memory", "supports_jit_fusion"]
