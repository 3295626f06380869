"""Mixed precision: `autocast`, and the scaling of a loss that keeps float16's gradients from vanishing."""

from collections.abc import Mapping as _Mapping
from typing import Any as _Any

import arrayx as _ax
from arrayx import autocast
from arrayx._transforms.compiled.following import Followed as _Followed

__all__ = ["GradScaler", "autocast"]


class GradScaler(_Followed):
    """Multiplies the loss by a scale, divides the gradients by it, and skips a step whose gradients are not finite.

    The scale then shrinks, and after `growth_interval` good steps it grows. For "cuda" without a GPU it is off.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and not growth_factor > 1 > backoff_factor:
            raise ValueError(
                f"GradScaler: the factors must be above and below 1, not {growth_factor} and {backoff_factor}"
            )
        self._enabled = enabled and (not str(device).startswith("cuda") or _ax.cuda.is_available())
        self._state: dict[str, _Any] = {
            "scale": float(init_scale),
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }
        self._finite: dict[int, bool] = {}  # for each optimiser that has been unscaled since the last update
        self._stepped: set[int] = set()

    def is_enabled(self) -> bool:
        """Whether it scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale."""
        return float(self._state["scale"]) if self._enabled else 1.0

    def scale(self, outputs: _Any) -> _Any:
        """A loss, or each of several, times the scale."""
        if not self._enabled:
            return outputs
        if not isinstance(outputs, _ax.Array):
            return type(outputs)(map(self.scale, outputs))
        return (outputs.float() if outputs.dtype.itemsize == 2 else outputs) * self.get_scale()

    def unscale_(self, optimizer: _ax.optim.Optimizer) -> None:
        """Divide an optimiser's gradients by the scale, so that they can be clipped before its step."""
        if not self._enabled:
            return
        if id(optimizer) in self._finite:
            raise RuntimeError("unscale_: these gradients have been unscaled already; call update() first")
        grads = [x.grad for group in optimizer.param_groups for x in group["params"] if x.grad is not None]
        if any(g.dtype is _ax.float16 for g in grads):
            raise ValueError("unscale_: gradients of float16 would vanish; keep the parameters in float32")
        with _ax.no_grad():
            checks = [g.div_(self.get_scale()).isfinite().all() for g in grads]
        _ax.sync(*checks, wait=False)
        self._finite[id(optimizer)] = all(checks)

    def step(self, optimizer: _ax.optim.Optimizer, *args: _Any, **kwargs: _Any) -> _Any:
        """Unscale the gradients unless that is done, and take the optimiser's step if all are finite."""
        if self._enabled:
            if id(optimizer) in self._stepped or "closure" in kwargs:
                raise RuntimeError("step: a scaler takes one step, without a closure, for each update()")
            if id(optimizer) not in self._finite:
                self.unscale_(optimizer)
            self._stepped.add(id(optimizer))
        return optimizer.step(*args, **kwargs) if self._finite.get(id(optimizer), True) else None

    def update(self, new_scale: _Any = None) -> None:
        """Adjust the scale after the steps of an iteration, or set it."""
        state = self._state
        if new_scale is not None:
            state["scale"] = float(new_scale)
        elif not all(self._finite.values()):
            state.update(scale=state["scale"] * state["backoff_factor"], _growth_tracker=0)
        elif self._enabled:
            state["_growth_tracker"] = (state["_growth_tracker"] + 1) % state["growth_interval"]
            if not state["_growth_tracker"] and state["scale"] * state["growth_factor"] < 2.0**128:
                state["scale"] *= state["growth_factor"]
        self._finite, self._stepped = {}, set()

    def state_dict(self) -> dict[str, _Any]:
        """The scale and the settings, or nothing if it is off."""
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: _Mapping[str, _Any]) -> None:
        """Go on from what `state_dict` returned, here or in PyTorch."""
        if self._enabled:
            if missing := self._state.keys() - state_dict.keys():
                raise RuntimeError(
                    f"load_state_dict: the state lacks {sorted(missing)}, as that of a scaler that was off does"
                )
            self._state.update(state_dict)
