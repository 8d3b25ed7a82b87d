"""The ranks of a `torchrun`, as the peers of a data-parallel run."""

from __future__ import annotations

import os
from types import SimpleNamespace

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray


class Peers:
    """Joins the other ranks. It must be made before CUDA is used, since it leaves this rank one GPU to see."""

    def __init__(self) -> None:
        gpus = torch.cuda.device_count() if torch.version.hip is None else 0
        if gpus:
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            names = visible.split(",") if visible else [str(index) for index in range(gpus)]
            os.environ["CUDA_VISIBLE_DEVICES"] = names[int(os.environ["LOCAL_RANK"]) % gpus]
        # NCCL refuses ranks that share a GPU.
        has_nccl = dist.is_nccl_available() and int(os.environ["LOCAL_WORLD_SIZE"]) <= gpus
        dist.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
        self.rank, self.count = dist.get_rank(), dist.get_world_size()

    def gather(self, words: list[int]) -> list[int]:
        rows = torch.zeros((self.count, len(words)), dtype=torch.int64)
        rows[self.rank] = torch.tensor(words)
        dist.all_reduce(rows)
        return rows.flatten().tolist()

    def average(self, values: NDArray[np.float32]) -> None:
        self._average(torch.from_numpy(values))

    def average_on_gpu(self, address: int, length: int) -> None:
        """The same in place, for so many f32s in this rank's GPU."""
        layout = {"data": (address, False), "shape": (length,), "typestr": "<f4", "version": 2}
        self._average(torch.as_tensor(SimpleNamespace(__cuda_array_interface__=layout), device="cuda"))
        torch.cuda.current_stream().synchronize()

    def _average(self, values: torch.Tensor) -> None:
        dist.all_reduce(values)
        values.div_(self.count)

    def leave(self) -> None:
        dist.destroy_process_group()
