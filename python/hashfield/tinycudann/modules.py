"""The modules."""

from __future__ import annotations

import gc
import warnings
from typing import Any

import torch
from torch import Tensor

from .._torch import f32
from . import _C
from ._autograd import evaluate, field_operator, gradients
from ._C import Config, Precision, rtc_set_cache_dir, supports_jit_fusion

__all__ = [
    "Encoding",
    "Module",
    "Network",
    "NetworkWithInputEncoding",
    "free_temporary_memory",
    "rtc_set_cache_dir",
    "supports_jit_fusion",
]


def free_temporary_memory() -> None:
    """Collects garbage. Temporary memory is PyTorch's, and `torch.cuda.empty_cache` frees it."""
    gc.collect()


class Module(torch.nn.Module):
    """A field, differentiable twice. A subclass describes it in `_native_tcnn_module`.

    Attributes:
        params: The flat f32 parameters, in tiny-cuda-nn's order. They start on the current CUDA device, if any.
        loss_scale: Has no effect, since each backward pass finds the scale that suits its gradients.
        jit_fusion: Has no effect, since fields are always fused.
    """

    jit_fusion = False

    def __init__(self, seed: int = 1337) -> None:
        super().__init__()
        self.seed = seed
        self.native_tcnn_module = self._native_tcnn_module()
        self.params = torch.nn.Parameter(self.native_tcnn_module.initial_params(seed))
        self.loss_scale = _C.default_loss_scale(self.native_tcnn_module.param_precision())

    def _native_tcnn_module(self) -> _C.Module:
        raise NotImplementedError

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "native_tcnn_module" not in state:  # It was pickled by tinycudann itself.
            self._asked = Precision.Fp32 if state.get("dtype") == torch.float32 else None
            self.native_tcnn_module = self._native_tcnn_module()

    @property
    def dtype(self) -> torch.dtype:
        """That of the outputs: the one asked for, or else float16 on CUDA and float32 elsewhere."""
        return self.native_tcnn_module.key(self.params.device)[2]

    def forward(self, x: Tensor) -> Tensor:
        """`[N, n_input_dims]` of any type → `[N, n_output_dims]`. A row that is not finite gives NaN."""
        native, params = self.native_tcnn_module, self.params
        device = params.device
        if x.ndim != 2 or x.shape[1] != native.n_input_dims():
            raise RuntimeError(f"the inputs must have the shape [N, {native.n_input_dims()}], not {list(x.shape)}")
        if params.shape != (native.n_params(),):
            raise RuntimeError(f"`params` must have the shape [{native.n_params()}], not {list(params.shape)}")
        if x.device != device:
            if x.device.type != "cpu":
                raise RuntimeError(f"the inputs are on {x.device}, and the model is on {device}")
            warnings.warn(f"the inputs are on the CPU, and are copied to {device} for each call", stacklevel=4)
            x = x.to(device)
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return field_operator(x.float(), params.float(), *native.key(device))
        return evaluate(native.on(device), f32(x), f32(params))

    def extra_repr(self) -> str:
        native = self.native_tcnn_module
        sizes = f"n_input_dims={native.n_input_dims()}, n_output_dims={native.n_output_dims()}"
        return f"{sizes}, seed={self.seed}, dtype={self.dtype}, hyperparams={native.hyperparams()}"


class Encoding(Module):
    """A lone encoding, whose `n_output_dims` follows from its config.

    Args:
        n_input_dims: The width of the inputs. Grids expect them in [0, 1].
        encoding_config: As the `encoding` of a config file.
        seed: Decides the initial parameters.
        dtype: `torch.float16` or `torch.float32`. By default the former on CUDA, and the latter elsewhere.
    """

    def __init__(
        self, n_input_dims: int, encoding_config: Config, seed: int = 1337, dtype: torch.dtype | None = None
    ) -> None:
        self.n_input_dims, self.encoding_config, self._asked = n_input_dims, encoding_config, _precision(dtype)
        super().__init__(seed)
        self.n_output_dims = self.native_tcnn_module.n_output_dims()
        self.precision = self.native_tcnn_module.output_precision()

    def _native_tcnn_module(self) -> _C.Module:
        return _C.create_encoding(self.n_input_dims, self.encoding_config, self._asked)


class Network(Module):
    """A multilayer perceptron. `network_config` is as the `network` of a config file; see `Encoding` for the rest."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        network_config: Config,
        seed: int = 1337,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.n_input_dims, self.n_output_dims = n_input_dims, n_output_dims
        self.network_config, self._asked = network_config, _precision(dtype)
        super().__init__(seed)

    def _native_tcnn_module(self) -> _C.Module:
        return _C.create_network(self.n_input_dims, self.n_output_dims, self.network_config, self._asked)


class NetworkWithInputEncoding(Module):
    """An `Encoding` and then a `Network`, in one kernel."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        encoding_config: Config,
        network_config: Config,
        seed: int = 1337,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.n_input_dims, self.n_output_dims, self._asked = n_input_dims, n_output_dims, _precision(dtype)
        self.encoding_config, self.network_config = encoding_config, network_config
        super().__init__(seed)

    def _native_tcnn_module(self) -> _C.Module:
        return _C.create_network_with_input_encoding(
            self.n_input_dims, self.n_output_dims, self.encoding_config, self.network_config, self._asked
        )


def _precision(dtype: torch.dtype | None) -> Precision | None:
    precisions = {None: None, torch.float16: Precision.Fp16, torch.float32: Precision.Fp32}
    if dtype not in precisions:
        raise ValueError(f"`dtype` is {dtype}, but must be torch.float16 or torch.float32")
    return precisions[dtype]


# The private names of tinycudann that programs are known to import.


def _torch_precision(precision: Precision) -> torch.dtype:
    return torch.float16 if precision == Precision.Fp16 else torch.float32


class _module_function:
    @staticmethod
    def apply(native: _C.Module, x: Tensor, params: Tensor, loss_scale: float) -> Tensor:
        return evaluate(native.on(x.device), x.float(), params.float())


class _module_function_backward:
    @staticmethod
    def apply(ctx: Any, dy: Tensor, x: Tensor, params: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return gradients(ctx.native_tcnn_module.on(x.device), x.float(), params.float(), dy)
