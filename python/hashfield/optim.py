"""A fused optimizer for PyTorch."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Callable

import torch
from torch import Tensor

from . import _native
from ._torch import either, kernel, opaque, runners


class Adam(torch.optim.Optimizer):
    """`torch.optim.Adam` for f32 parameters, in one pass over each. Either loads the other's `state_dict`.

    It never waits for the device: not under `GradScaler`, nor in a CUDA graph, where a changing `lr` must be a tensor.

    Args:
        sparse: Leaves a value and its moments alone wherever its gradient is exactly zero, as tiny-cuda-nn does for
            grids. A step then costs little for the entries that a batch did not touch.

    >>> weights = torch.nn.Parameter(torch.ones(2))
    >>> optimizer = Adam([weights], lr=0.25)
    >>> weights.sum().backward()
    >>> optimizer.step()
    >>> weights.detach()
    tensor([0.7500, 0.7500])
    """

    # `GradScaler` then sets `grad_scale` and `found_inf` around each step, instead of reading them back.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        params: Iterable[Tensor] | Iterable[dict[str, Any]],
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        sparse: bool = False,
    ) -> None:
        for name, value in {"lr": lr, "eps": eps, "weight_decay": weight_decay}.items():
            if not value >= 0:
                raise ValueError(f"`{name}` is {value}, but must be at least 0")
        if not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"`betas` is {betas}, but each must be at least 0 and below 1")
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "sparse": sparse})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            if lacking := [key for key in ("amsgrad", "maximize", "decoupled_weight_decay") if group.get(key)]:
                raise NotImplementedError(f"hashfield's Adam has no {lacking[0]}")
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group)
        return loss

    @opaque
    def _update(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        if parameter.dtype != torch.float32 or not parameter.is_contiguous() or gradient.is_sparse:
            raise ValueError("hashfield's Adam takes contiguous float32 parameters with dense gradients")
        state, device = self.state[parameter], parameter.device
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(parameter), exp_avg_sq=torch.zeros_like(parameter))
        state["step"] = torch.as_tensor(state["step"], dtype=torch.float32, device=device)

        def of_scaler(name: str, default: float) -> tuple[Tensor | None, float]:
            value = getattr(self, name, None)
            return either(default if value is None else value, device)

        rate_tensor, rate = either(group["lr"], device)
        scale_tensor, scale = of_scaler("grad_scale", 1.0)
        found_tensor, found = of_scaler("found_inf", 0.0)
        run, factors, betas = runners[device].run, parameter.new_empty(8), [float(beta) for beta in group["betas"]]
        rule = *(1 - beta for beta in betas), float(group["eps"]), float(group["weight_decay"])
        run(
            kernel(_native.adam_factors, (rate_tensor is not None, scale_tensor is not None, found_tensor is not None)),
            1,
            settings=(*rule, *(math.log(max(beta, 1e-30)) for beta in betas), rate, scale, found),
            rate=rate_tensor,
            grad_scale=scale_tensor,
            found_inf=found_tensor,
            step=state["step"],
            factors=factors,
        )
        lanes = 4 if parameter.numel() % 4 == parameter.data_ptr() % 16 == 0 else 1
        run(
            kernel(_native.adam, lanes, bool(group.get("sparse"))),
            parameter.numel() // lanes,
            factors=factors,
            gradients=gradient.float(),
            parameters=parameter,
            first=state["exp_avg"],
            second=state["exp_avg_sq"],
        )
        torch.autograd.graph.increment_version(parameter)
