"""A field's passes on tensors. Nothing is kept between them: a backward pass runs the field again."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterator
from typing import Optional

import torch
from torch import Tensor

from .. import _native
from .._torch import kernel, runners

# Whether gradients are wanted for the inputs, the parameters, and the gradient of the outputs.
Wanted = tuple[bool, bool, bool]
Gradients = tuple[Optional[Tensor], Optional[Tensor], Optional[Tensor]]


class Field:
    """The kernels of one config. `half` has them compute in f16, and read grids from `tables`, an f16 copy."""

    def __init__(self, config: str, half: bool, dtype: torch.dtype) -> None:
        self.native = native = structure(config)
        self.half, self.dtype = half, dtype
        self.inputs, self.outputs, self.words = native.inputs, native.outputs, native.words
        self._has_tables = half and native.has_grid
        self._is_aligned = native.words == native.parameters
        # Kernels address words, so only an even number of halves is read and written as such.
        self._packed = dtype == torch.float16 and self.outputs % 2 == 0
        self._stored = torch.float16 if self._packed else torch.float32
        self._constants = functools.cache(lambda device: floats(native.constants(), device))
        self._forward = functools.cache(native.forward)
        self._measure = functools.cache(native.measure)
        self._backward = functools.cache(native.backward)
        self._third_backward = functools.cache(native.third_backward)

    def aligned(self, params: Tensor) -> Tensor:
        """The flat vector as kernels read it: itself, unless odd widths leave a tensor off a multiple of 8."""
        if self._is_aligned:
            return params
        return torch.cat([torch.nn.functional.pad(params[a:b], (0, d - c - (b - a))) for a, b, c, d in self._pieces()])

    def flat(self, aligned: Tensor) -> Tensor:
        """The inverse of `aligned`."""
        return aligned if self._is_aligned else torch.cat([aligned[c : c + b - a] for a, b, c, _ in self._pieces()])

    def _pieces(self) -> Iterator[tuple[int, int, int, int]]:
        """Where each tensor starts and the next does: in the flat vector, and then in the aligned one."""
        starts, offsets = zip(*self.native.offsets, (self.native.parameters, self.words))
        return zip(starts, starts[1:], offsets, offsets[1:])

    def tables(self, params: Tensor) -> Tensor | None:
        """Made anew for each forward pass, since a write through `.data` leaves no trace."""
        return params.detach().half() if self._has_tables else None

    def forward(self, x: Tensor, params: Tensor, tables: Tensor | None) -> Tensor:
        rows, device = x.shape[0], x.device
        y = x.new_empty(rows, self.outputs, dtype=self._stored)
        forward, constants = self._forward(self.half, self._packed), self._constants(device)
        runners[device].run(forward, rows, inputs=x, outputs=y, parameters=params, tables=tables, constants=constants)
        return y if self._stored == self.dtype else y.to(self.dtype)

    def backward(
        self, x: Tensor, params: Tensor, tables: Tensor | None, dy: Tensor, ddx: Tensor | None, wanted: Wanted
    ) -> Gradients:
        """The gradients of `Σ dy · y` or, with `ddx`, of `Σ ddx · dx`, where `dx` is that of the former for `x`."""
        rows, device, twice = x.shape[0], x.device, ddx is not None
        run = runners[device].run
        inputs = x if ddx is None else torch.cat([x.detach(), ddx.detach()], dim=1)
        dy = (dy if dy.dtype == self._stored else dy.detach().to(self._stored)).contiguous()
        state = torch.zeros(2, dtype=torch.int32, device=device)
        run(self._measure(self._packed, twice), rows, inputs=inputs, d_outputs=dy, state=state)

        dx = x.new_empty(x.shape) if wanted[0] else None
        dparams = params.new_zeros(self.words) if wanted[1] else None
        ddy = dy.new_empty(dy.shape) if wanted[2] else None
        run(
            self._backward(self.half, self._packed, twice, wanted),
            rows,
            inputs=inputs,
            d_outputs=dy,
            state=state,
            parameters=params,
            tables=tables,
            constants=self._constants(device),
            d_inputs=dx,
            gradients=dparams,
            d_d_outputs=ddy,
        )
        if dparams is not None:
            run(kernel(_native.spread_fault), self.words // 8, state=state, gradients=dparams)
        return dx, dparams, None if ddy is None else ddy.to(self.dtype)

    def third_backward(
        self, x: Tensor, params: Tensor, dy: Tensor, ddx: Tensor, seeds: tuple[Tensor, Tensor], to_params: bool
    ) -> tuple[Tensor, Tensor | None, Tensor, Tensor]:
        """The gradients of the first four arguments, from those of what `backward` gave with `ddx` for `x` and `dy`."""
        inputs = torch.cat([part.detach().float() for part in (x, ddx, dy, *seeds)], dim=1)
        widths, device = [self.inputs, self.inputs, self.outputs], x.device
        results, dparams = x.new_empty((len(x), sum(widths))), params.new_zeros(self.words) if to_params else None
        state = torch.arange(1, -1, -1, dtype=torch.float32, device=device)  # A factor of 1, and no fault.
        run, tensors = runners[device].run, {"state": state, "gradients": dparams}
        third, constants = self._third_backward(to_params), self._constants(device)
        run(third, len(x), inputs=inputs, parameters=params, constants=constants, d_inputs=results, **tensors)
        if to_params:
            run(kernel(_native.spread_fault), self.words // 8, **tensors)
        for_x, for_ddx, for_dy = results.split(widths, dim=1)
        return for_x, dparams, for_dy.to(dy.dtype), for_ddx


def floats(words: bytearray, device: torch.device | str) -> Tensor:
    """The f32s in `words`, on `device`."""
    values = torch.frombuffer(words, dtype=torch.float32) if words else torch.empty(0, dtype=torch.float32)
    return values.to(device, copy=True)


@functools.lru_cache(maxsize=256)
def structure(config: str) -> _native.Field:
    """The parsed JSON `config`. Keys that it ignores are logged."""
    native = _native.Field(config)
    for warning in native.warnings:
        logging.getLogger("hashfield").warning(warning)
    return native


# Models of one config share their kernels.
field = functools.lru_cache(maxsize=256)(Field)
