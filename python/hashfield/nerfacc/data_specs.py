"""Points and intervals along rays."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class RaySamples:
    """Distances along rays: batched as `[R, S]`, or packed as `[N]` with `packed_info` or `ray_indices`.

    Attributes:
        is_valid: Which of them are samples, where there may be more room than samples.
    """

    vals: Tensor
    packed_info: Tensor | None = None
    ray_indices: Tensor | None = None
    is_valid: Tensor | None = None

    @property
    def device(self) -> torch.device:
        return self.vals.device


@dataclass
class RayIntervals:
    """The edges of intervals, batched or packed as `RaySamples` are. Neighbours share an edge.

    Attributes:
        is_left: Which packed edges start an interval.
        is_right: Which end one.
    """

    vals: Tensor
    packed_info: Tensor | None = None
    ray_indices: Tensor | None = None
    is_left: Tensor | None = None
    is_right: Tensor | None = None

    @property
    def device(self) -> torch.device:
        return self.vals.device
