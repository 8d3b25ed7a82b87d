"""The interface of tinycudann's extension, for programs that reach below its modules. Nothing is padded here."""

from __future__ import annotations

import enum
import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any, Callable

import torch
from torch import Tensor

from .._torch import is_cuda
from ._field import Field, field, floats, structure

Config = Mapping[str, Any]


class Precision(enum.Enum):
    Fp32 = 0
    Fp16 = 1


class Module:
    """A field's structure, from a whole config. The parameters are an argument of each call.

    Without a `precision`, it gives f16 for CUDA tensors and f32 for others.
    """

    def __init__(self, config: Config, precision: Precision | None) -> None:
        self._config, self._precision = json.dumps(config, default=_plain), precision
        native = structure(self._config)
        self._sizes = native.inputs, native.outputs, native.parameters
        # A CUDA graph that has captured their kernels needs them for as long as the model lives.
        self._fields: dict[torch.device, Field] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_fields": {}}

    def key(self, device: torch.device) -> tuple[str, bool, torch.dtype]:
        """The config, whether the device computes in f16, and the type of the outputs."""
        is_half = self._precision is Precision.Fp16 or (self._precision is None and device.type == "cuda")
        return self._config, is_half and is_cuda(device), torch.float16 if is_half else torch.float32

    def on(self, device: torch.device) -> Field:
        return self._fields.get(device) or self._fields.setdefault(device, field(*self.key(device)))

    def n_input_dims(self) -> int:
        return self._sizes[0]

    def n_output_dims(self) -> int:
        return self._sizes[1]

    def n_params(self) -> int:
        return self._sizes[2]

    def param_precision(self) -> Precision:
        return self._precision or preferred_precision()

    output_precision = param_precision

    def hyperparams(self) -> dict[str, Any]:
        """The config, with every default filled in."""
        config = json.loads(structure(self._config).canonical)
        if "n_output_dims" not in config:
            return config["encoding"]
        return {"otype": "NetworkWithInputEncoding", "encoding": config["encoding"], "network": config["network"]}

    def name(self) -> str:
        return self.hyperparams()["otype"]

    def initial_params(self, seed: int) -> Tensor:
        """The flat f32 vector to start from, on the current CUDA device if there is one."""
        words = structure(self._config).initial(int(seed) % 2**32)
        return floats(words, "cuda" if torch.cuda.is_available() else "cpu")

    def fwd(self, x: Tensor, params: Tensor) -> tuple[Any, Tensor]:
        """A context for `bwd` and `bwd_bwd_input`, and the outputs."""
        kernels = self.on(x.device)
        aligned = kernels.aligned(params.detach().float())
        tables = kernels.tables(aligned)
        context = aligned, tables, x.requires_grad, params.requires_grad and kernels.words > 0
        return context, kernels.forward(x.float(), aligned, tables)

    def bwd(self, ctx: Any, x: Tensor, params: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """The gradients of the inputs and of the parameters, if they required one in `fwd`."""
        return self._backward(ctx, x, params, dy, None)[:2]

    def bwd_bwd_input(self, ctx: Any, x: Tensor, params: Tensor, ddx: Tensor, dy: Tensor) -> tuple[Tensor | None, ...]:
        """The gradients of `Σ ddx · dx` for `dy`, the parameters and the inputs."""
        return self._backward(ctx, x, params, dy, ddx.float())[::-1]

    def _backward(
        self, ctx: Any, x: Tensor, params: Tensor, dy: Tensor, ddx: Tensor | None
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        aligned, tables, to_inputs, to_params = ctx
        kernels, wanted = self.on(x.device), (to_inputs, to_params, ddx is not None)
        dx, dparams, ddy = kernels.backward(x.float(), aligned, tables, dy, ddx, wanted)
        return dx, None if dparams is None else kernels.flat(dparams).to(params.dtype), ddy


def _plain(value: Any) -> Any:
    """NumPy's and PyTorch's numbers, and other libraries' containers, as JSON takes them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a config cannot hold {value!r}")


def create_encoding(n_input_dims: int, encoding: Config, precision: Precision | None = None) -> Module:
    return Module({"n_input_dims": n_input_dims, "encoding": encoding, "network": {"otype": "None"}}, precision)


def create_network(
    n_input_dims: int, n_output_dims: int, network: Config, precision: Precision | None = None
) -> Module:
    return create_network_with_input_encoding(n_input_dims, n_output_dims, {"otype": "Identity"}, network, precision)


def create_network_with_input_encoding(
    n_input_dims: int, n_output_dims: int, encoding: Config, network: Config, precision: Precision | None = None
) -> Module:
    sizes = {"n_input_dims": n_input_dims, "n_output_dims": n_output_dims}
    return Module({**sizes, "encoding": encoding, "network": network}, precision)


def preferred_precision() -> Precision:
    return Precision.Fp16 if torch.cuda.is_available() else Precision.Fp32


def default_loss_scale(precision: Precision) -> float:
    return 128.0 if precision is Precision.Fp16 else 1.0


def batch_size_granularity() -> int:
    return 1


def has_networks() -> bool:
    return True


def supports_jit_fusion() -> bool:
    """True. Fields are always fused, whatever `jit_fusion` says."""
    return True


def free_temporary_memory() -> None:
    """Does nothing: temporary memory is PyTorch's, and `torch.cuda.empty_cache` frees it."""


def set_log_callback(callback: Callable[[int, str], None]) -> None:
    """Has `callback` called with the level and the text of each message of the logger `hashfield`."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            callback(record.levelno, record.getMessage())

    logging.getLogger("hashfield").addHandler(Handler())
