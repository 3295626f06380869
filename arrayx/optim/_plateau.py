"""The schedule that follows a measurement instead of the epoch."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, SupportsFloat

from arrayx import Array
from arrayx.optim._optimizer import Optimizer
from arrayx.optim._schedule import LRScheduler, unshared


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a measurement has not improved for more than `patience` epochs.

    An improvement beats the best so far by `threshold`, as a share of it ("rel") or as it is ("abs"). The `cooldown`
    epochs after a reduction are not counted. No rate goes below `min_lr`, or changes by `eps` or less.
    """

    __module__ = "arrayx.optim.lr_scheduler"

    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        if not 0 <= factor < 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be in [0, 1), not {factor}")
        if mode not in ("min", "max"):
            raise ValueError(f"ReduceLROnPlateau: mode must be 'min' or 'max', not {mode!r}")
        if threshold_mode not in ("rel", "abs"):
            raise ValueError(
                f"ReduceLROnPlateau: threshold_mode must be 'rel' or 'abs', not {threshold_mode!r}"
            )
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.min_lrs = self._per_group("min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self.get_last_lr()

    def _adopt_groups(self) -> None:
        if added := len(self.optimizer.param_groups) - len(self.min_lrs):
            if self.default_min_lr is None:
                raise ValueError("ReduceLROnPlateau: a group was added; append its least rate to min_lrs")
            self.min_lrs = self.min_lrs + [self.default_min_lr] * added

    def _improves(self, value: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def get_lr(self) -> list[float]:
        return self.get_last_lr()

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Take this epoch's measurement, such as the loss on a validation set."""
        rates = self.get_last_lr()
        self._adopt_groups()
        value = float(metrics.detach() if isinstance(metrics, Array) else metrics)
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = [max(rate * self.factor, least) for rate, least in zip(rates, self.min_lrs)]
            self._set([new if old - new > self.eps else old for old, new in zip(rates, lower)])
        self._last_lr = self.get_last_lr()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        state = unshared(state_dict)
        rates = state.pop("_present_lrs", None)
        if rates is None and self.optimizer._epoch is None and self._last_lr == self.get_last_lr():
            rates = state["_last_lr"]  # PyTorch's, and neither a load nor another schedule has set any since
        vars(self).update(state)
        self._set(rates or [])
