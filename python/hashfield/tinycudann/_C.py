"""The interface of tinycudann's extension, for programs that reach below its modules. Nothing is padded here."""

from __future__ import annotations

import enum
import json
import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Callable, ClassVar

import torch
from torch import Tensor

from .._torch import is_cuda
from ._field import Field, field, floats, structure

Config = Mapping[str, Any]

# The keys that tinycudann reads as integers.
_COUNTS = {
    *("n_levels", "n_features", "n_grid_features", "n_features_per_level", "log2_hashmap_size", "base_resolution"),
    *("n_frequencies", "n_bins", "degree", "n_dims_to_encode", "dims_to_encode_begin", "n_neurons", "n_hidden_layers"),
}


@dataclass(unsafe_hash=True)
class Precision:
    """Not an `Enum`, which could not be read from tinycudann's pickles: they make a blank one, and give it a number."""

    Fp32: ClassVar[Precision]
    Fp16: ClassVar[Precision]
    value: int

    def __reduce__(self) -> tuple[Any, ...]:
        return Precision, (self.value,)

    def __setstate__(self, value: int) -> None:
        self.value = value


Precision.Fp32, Precision.Fp16 = Precision(0), Precision(1)


class LogSeverity(enum.Enum):
    Info = 0
    Debug = 1
    Warning = 2
    Error = 3
    Success = 4


class Module:
    """A field's structure, from a whole config. The parameters are an argument of each call.

    Without a `precision`, it gives f16 for CUDA tensors and f32 for others.
    """

    jit_fusion = False

    def __init__(self, config: Config, precision: Precision | None) -> None:
        self._config = json.dumps(json.loads(json.dumps(config, default=_plain), object_hook=_whole_counts))
        self._precision = precision
        native = structure(self._config)
        self._sizes = native.inputs, native.outputs, native.parameters
        # A CUDA graph that has captured their kernels needs them for as long as the model lives.
        self._fields: dict[torch.device, Field] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_fields": {}}

    def key(self, device: torch.device) -> tuple[str, bool, torch.dtype]:
        """The config, whether the device computes in f16, and the type of the outputs."""
        is_half = device.type == "cuda" if self._precision is None else self._precision == Precision.Fp16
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


def _whole_counts(config: dict[str, Any]) -> dict[str, Any]:
    """Drops the fractions of counts, as tinycudann does. Programs compute such as a resolution in floating point."""
    counts = {key: config[key] for key in _COUNTS & config.keys() if isinstance(config[key], (bool, float))}
    return config | {key: int(count) for key, count in counts.items() if math.isfinite(count)}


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
    return 128.0 if precision == Precision.Fp16 else 1.0


def batch_size_granularity() -> int:
    return 1


def has_networks() -> bool:
    return True


def supports_jit_fusion(device: int = -1) -> bool:
    """True. Fields are always fused, whatever `jit_fusion` says."""
    return True


def free_temporary_memory() -> None:
    """Does nothing: temporary memory is PyTorch's, and `torch.cuda.empty_cache` frees it."""


def rtc_set_cache_dir(dir: object) -> None:
    """Does nothing: compiled kernels are kept in hashfield's own folder."""


def rtc_set_include_dir(dir: object) -> None:
    """Does nothing: kernels include no files."""


class _Forwarder(logging.Handler):
    callback: Callable[[LogSeverity, str], None]

    def emit(self, record: logging.LogRecord) -> None:
        severities = {severity.name.upper(): severity for severity in LogSeverity}
        self.callback(severities.get(record.levelname, LogSeverity.Error), record.getMessage())


_forwarder = _Forwarder()


def set_log_callback(callback: Callable[[LogSeverity, str], None]) -> None:
    """Has `callback`, in place of any earlier one, called with each message of the logger `hashfield`."""
    _forwarder.callback = callback
    logging.getLogger("hashfield").addHandler(_forwarder)
