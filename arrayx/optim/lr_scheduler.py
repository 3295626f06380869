"""Schedules of the learning rate. Call `step()` after the optimiser's, and outside a compiled function."""

import inspect as _inspect
import math as _math
from collections import Counter as _Counter
from collections.abc import Callable as _Callable, Iterable as _Iterable, Mapping as _Mapping
from typing import Any as _Any

from arrayx.optim._one_cycle import OneCycleLR
from arrayx.optim._optimizer import Optimizer as _Optimizer
from arrayx.optim._plateau import ReduceLROnPlateau
from arrayx.optim._schedule import LRScheduler
from arrayx.optim._sequential import SequentialLR

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

_Factors = _Callable[[int], float] | list[_Callable[[int], float]]


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    _restarts_from_bases = True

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


class _Scaling(LRScheduler):
    """Multiplies the present rates, from epoch 0 on, so that it can be stepped along with other schedules."""

    _restarts_from_bases = True

    def _ratio(self) -> float:
        """The rate of this epoch over that of the one before."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [rate * self._ratio() for rate in self.get_last_lr()]

    def load_state_dict(self, state_dict: _Mapping[str, _Any]) -> None:
        # Making the schedule has scaled the rates. Unless the optimiser was loaded since, they are wrong.
        stale = self.optimizer._epoch is not None
        rates = {"_present_lrs": state_dict.get("_last_lr")} if stale else {}
        super().load_state_dict({**rates, **state_dict})


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each of the epochs `milestones`, as often as it is listed."""

    def __init__(
        self, optimizer: _Optimizer, milestones: _Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = _Counter(map(int, milestones)), gamma
        super().__init__(optimizer, last_epoch)

    def _ratio(self) -> float:
        return self.gamma ** self.milestones.get(self.last_epoch, 0)


class LinearLR(_Scaling):
    """Scales the rate by a factor that goes evenly from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: _Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                f"LinearLR: start_factor must be in (0, 1] and end_factor in [0, 1], "
                f"not {start_factor} and {end_factor}"
            )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        passed = epoch / self.total_iters
        return self.start_factor * (1 - passed) + self.end_factor * passed

    def _ratio(self) -> float:
        epoch = self.last_epoch
        if epoch == 0:
            return self.start_factor
        return self._factor(epoch) / self._factor(epoch - 1) if epoch <= self.total_iters else 1.0


class ConstantLR(_Scaling):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    def __init__(
        self, optimizer: _Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"ConstantLR: factor must be in [0, 1], not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _ratio(self) -> float:
        if self.last_epoch == 0:
            return self.factor
        return 1 / self.factor if self.last_epoch == self.total_iters and self.factor else 1.0

    def get_lr(self) -> list[float]:
        if self.last_epoch == self.total_iters > 0 and not self.factor:
            return list(self.base_lrs)  # zero cannot be scaled back
        return super().get_lr()


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave of `T_max` epochs, on top of any other change to it."""

    _restarts_from_bases = True
    _followed: int | None = None  # how many groups it has set so far

    def __init__(self, optimizer: _Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        if T_max < 1:
            raise ValueError(f"CosineAnnealingLR: T_max must be positive, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)
        if last_epoch >= 0:  # the settings may be new
            self._set([self._alone(base, self.last_epoch) for base in self.base_lrs])

    def _height(self, epoch: int) -> float:
        return (1 + _math.cos(_math.pi * epoch / self.T_max)) / 2

    def _alone(self, base: float, epoch: int) -> float:
        return self.eta_min + (base - self.eta_min) * self._height(epoch)

    def _next(self, base: float, rate: float) -> float:
        epoch = self.last_epoch
        if rate == self._alone(base, epoch - 1):  # so that rounding errors do not add up
            return self._alone(base, epoch)
        if not self._height(epoch - 1):
            return rate + (base - self.eta_min) * self._height(epoch)
        return self.eta_min + (rate - self.eta_min) * self._height(epoch) / self._height(epoch - 1)

    def get_lr(self) -> list[float]:
        if not self.last_epoch:
            return self.get_last_lr()
        rates = list(map(self._next, self.base_lrs[: self._followed], self.get_last_lr()))
        return rates + [self._alone(base, self.last_epoch) for base in self.base_lrs[len(rates) :]]

    def step(self) -> None:
        """Go on to the next epoch."""
        super().step()
        self._followed = len(self.base_lrs)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rate along half a cosine wave of `T_0` epochs, and starts again with `T_mult` times as many."""

    _builds_on_rates = False

    def __init__(
        self, optimizer: _Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if not all(isinstance(count, int) and count > 0 for count in (T_0, T_mult)):
            raise ValueError(
                f"CosineAnnealingWarmRestarts: T_0 and T_mult must be positive integers, not {T_0} and {T_mult}"
            )
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def _at(self, epoch: float) -> list[float]:
        self.T_i, self.T_cur = self.T_0, epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_i, self.T_cur = self.T_i * self.T_mult, self.T_cur - self.T_i
        height = (1 + _math.cos(_math.pi * self.T_cur / self.T_i)) / 2
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def get_lr(self) -> list[float]:
        return self._at(self.last_epoch)

    def step(self, epoch: float | None = None) -> None:
        """Go on to the next epoch, or to `epoch`, which may have a fraction."""
        if epoch is not None:
            self.last_epoch = _math.floor(epoch) - 1
        super().step()
        if epoch is not None:
            self._set(self._at(epoch))


class PolynomialLR(_Scaling):
    """Lowers the rate to zero in `total_iters` epochs, as the share that is left to a `power`."""

    def __init__(
        self, optimizer: _Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _ratio(self) -> float:
        left = self.total_iters - self.last_epoch
        return float((left / (left + 1)) ** self.power) if self.last_epoch and left >= 0 else 1.0


class _ByFunctions(LRScheduler):
    """Follows a function of the epoch: one for all groups, or a list with one for each."""

    def __init__(self, optimizer: _Optimizer, lr_lambda: _Factors, last_epoch: int = -1) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(optimizer, last_epoch)

    def _times(self, rates: list[float]) -> list[float]:
        functions: list[_Any] = self._per_group("lr_lambda", self.lr_lambda)
        return [rate * function(self.last_epoch) for rate, function in zip(rates, functions)]

    def _attributes(self) -> list[dict[str, _Any]]:
        functions = self._per_group("lr_lambda", self.lr_lambda)
        return [{} if _inspect.isroutine(f) else getattr(f, "__dict__", {}) for f in functions]

    def state_dict(self) -> dict[str, _Any]:
        """As for any schedule. If `lr_lambda` is an object, the numbers among its attributes are saved too."""
        numbers = [
            {k: v for k, v in own.items() if isinstance(v, int | float)} or None for own in self._attributes()
        ]
        state = {**super().state_dict(), "lr_lambdas": numbers}
        state.pop("lr_lambda", None)
        return state

    def load_state_dict(self, state_dict: _Mapping[str, _Any]) -> None:
        state = dict(state_dict)
        for own, saved in zip(self._attributes(), state.pop("lr_lambdas", ())):
            own.update(saved or {})
        super().load_state_dict(state)


class LambdaLR(_ByFunctions):
    """Sets the rate to the first one times `lr_lambda(epoch)`."""

    _builds_on_rates = False

    def get_lr(self) -> list[float]:
        return self._times(self.base_lrs)


class MultiplicativeLR(_ByFunctions):
    """Multiplies the rate by `lr_lambda(epoch)` at each epoch after the first."""

    def get_lr(self) -> list[float]:
        return self._times(self.get_last_lr()) if self.last_epoch > 0 else self.get_last_lr()
