"""Schedules of the learning rate. Call `step()` after the optimiser's, and outside a compiled function."""

import math as _math
from collections.abc import Callable as _Callable, Mapping as _Mapping
from typing import Any as _Any

from arrayx.optim._optimizer import Optimizer as _Optimizer

__all__ = ["CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "StepLR"]


class LRScheduler:
    """The base of schedules. A subclass defines `get_lr`, from `last_epoch`, `base_lrs` and the present rates."""

    def __init__(self, optimizer: _Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, _Optimizer):
            raise TypeError(f"{type(self).__name__}: expected an Optimizer, not {type(optimizer).__name__}")
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs: list[float] = [
            group.setdefault("initial_lr", group["lr"]) for group in optimizer.param_groups
        ]
        self.step()

    def get_lr(self) -> list[float]:
        """The rate of each group for epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__}: a schedule must define get_lr()")

    def get_last_lr(self) -> list[float]:
        """The present rate of each group."""
        try:
            return [float(group.rate) for group in self.optimizer.param_groups]
        except TypeError:
            raise RuntimeError(
                f"{type(self).__name__}: a schedule is Python state, which compile would freeze; use it outside"
            ) from None

    def step(self) -> None:
        """Go on to the next epoch."""
        self.get_last_lr()  # refuses to be compiled
        self.last_epoch += 1
        for group, rate in zip(self.optimizer.param_groups, self.get_lr()):
            group["lr"] = rate

    def state_dict(self) -> dict[str, _Any]:
        """The schedule's settings and position. The rates themselves are in the optimiser's state."""
        return {key: value for key, value in vars(self).items() if key != "optimizer" and not callable(value)}

    def load_state_dict(self, state_dict: _Mapping[str, _Any]) -> None:
        """Go on from what `state_dict` returned."""
        vars(self).update(state_dict)


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: _Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if step_size < 1:
            raise ValueError(f"StepLR: step_size must be positive, not {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return [rate * self.gamma if due else rate for rate in self.get_last_lr()]


class ExponentialLR(StepLR):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: _Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave of `T_max` epochs."""

    def __init__(self, optimizer: _Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        if T_max < 1:
            raise ValueError(f"CosineAnnealingLR: T_max must be positive, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = (1 + _math.cos(_math.pi * self.last_epoch / self.T_max)) / 2
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]


class LambdaLR(LRScheduler):
    """Sets the rate to the first one times `lr_lambda(epoch)`."""

    def __init__(
        self, optimizer: _Optimizer, lr_lambda: _Callable[[int], float], last_epoch: int = -1
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * self.lr_lambda(self.last_epoch) for base in self.base_lrs]
