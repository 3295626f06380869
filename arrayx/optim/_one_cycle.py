"""The schedule that takes the rate up and down once, and the momentum the other way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from arrayx.optim._groups import Group
from arrayx.optim._optimizer import Optimizer
from arrayx.optim._schedule import LRScheduler

_PHASE_KEYS = ("end_step", "start_lr", "end_lr", "start_momentum", "end_momentum")


class OneCycleLR(LRScheduler):
    """Raises the rate from `max_lr / div_factor` to `max_lr`, then lowers it to `final_div_factor` below its start.

    Step it after each batch, `total_steps` times or `epochs * steps_per_epoch`. The rise takes the share `pct_start`
    of them, and with `three_phase` so does a fall back to the start. With `cycle_momentum`, the momentum, or Adam's
    first beta, falls from `max_momentum` to `base_momentum` as the rate rises, and returns.
    """

    __module__ = "arrayx.optim.lr_scheduler"

    _builds_on_rates = False

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        counts = [total_steps] if total_steps is not None else [epochs, steps_per_epoch]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError(
                f"OneCycleLR: total_steps, or epochs and steps_per_epoch, must be positive integers, not {counts}"
            )
        if not 0 <= pct_start <= 1:
            raise ValueError(f"OneCycleLR: pct_start must be in [0, 1], not {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                f"OneCycleLR: anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}"
            )
        if cycle_momentum and not optimizer.defaults.keys() & {"momentum", "betas"}:
            raise ValueError(
                f"OneCycleLR: {type(optimizer).__name__} has no momentum; pass cycle_momentum=False"
            )
        self.total_steps = total_steps or (epochs or 1) * (steps_per_epoch or 1)
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        self.use_beta1 = "betas" in optimizer.defaults

        rise, last = float(pct_start * self.total_steps), self.total_steps - 1
        phases = [(rise - 1, "initial_lr", "max_lr", "max_momentum", "base_momentum")]
        if three_phase:
            phases += [(2 * rise - 2, "max_lr", "initial_lr", "base_momentum", "max_momentum")]
            phases += [(last, "initial_lr", "min_lr", "max_momentum", "max_momentum")]
        else:
            phases += [(last, "max_lr", "min_lr", "base_momentum", "max_momentum")]
        self._schedule_phases = [dict[str, float | str](zip(_PHASE_KEYS, phase)) for phase in phases]

        given = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
        columns = [self._per_group(name, value) for name, value in given.items()]
        for group, peak, low, high in zip(optimizer.param_groups, *columns):
            start = peak / div_factor
            if last_epoch == -1 or "max_lr" not in group:
                group.update(initial_lr=start, max_lr=peak, min_lr=start / final_div_factor)
                if cycle_momentum:
                    group.update(max_momentum=high, base_momentum=low)
            if cycle_momentum and isinstance(group, Group):
                group.cycle_momentum()
        super().__init__(optimizer, last_epoch)

    def _values(self, quantity: str) -> list[float]:
        """The "lr" or the "momentum" of each group at this step."""
        step, start = self.last_epoch, 0.0
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR: this is step {step}, and the cycle has {self.total_steps}")
        if not all("max_lr" in group for group in self.optimizer.param_groups):
            raise ValueError("OneCycleLR: a group was added that has no max_lr; make the schedule again")
        for phase in self._schedule_phases:
            end = float(phase["end_step"])
            if step <= end or phase is self._schedule_phases[-1]:
                break
            start = end
        passed = (step - start) / (end - start) if end != start else 1.0
        left = (1 + math.cos(math.pi * passed)) / 2 if self._anneal_func_type == "cos" else 1 - passed
        first, last = str(phase[f"start_{quantity}"]), str(phase[f"end_{quantity}"])
        return [group[last] + (group[first] - group[last]) * left for group in self.optimizer.param_groups]

    def get_lr(self) -> list[float]:
        return self._values("lr")

    def _set(self, rates: list[float]) -> None:
        super()._set(rates)
        if self.cycle_momentum and self.last_epoch >= 0:
            for group, momentum in zip(self.optimizer.param_groups, self._values("momentum")):
                if self.use_beta1:
                    group["betas"] = (momentum, *group["betas"][1:])
                else:
                    group["momentum"] = momentum
