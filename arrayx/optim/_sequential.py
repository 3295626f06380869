"""Schedules that take turns."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

from arrayx.optim._optimizer import Optimizer
from arrayx.optim._plateau import ReduceLROnPlateau
from arrayx.optim._schedule import LRScheduler


class SequentialLR(LRScheduler):
    """Follows the first of `schedulers`, and at each of the epochs `milestones` starts the next from its epoch 0."""

    __module__ = "arrayx.optim.lr_scheduler"

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        for part in schedulers:
            if not isinstance(part, LRScheduler) or isinstance(part, ReduceLROnPlateau):
                raise ValueError(
                    f"SequentialLR: {type(part).__name__} is not a schedule that goes by the epoch"
                )
            if part.optimizer is not optimizer:
                raise ValueError(f"SequentialLR: its {type(part).__name__} belongs to another optimiser")
        if len(milestones) != len(schedulers) - 1 or list(milestones) != sorted(milestones):
            raise ValueError(
                f"SequentialLR: {len(schedulers)} schedules need a milestone between each two, in order, "
                f"not {list(milestones)}"
            )
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        self.base_lrs = []
        self._restart()
        for _ in range(last_epoch + 1):
            self.step()

    def _restart(self) -> None:
        self._adopt_groups()
        self._set(self.base_lrs)  # making the parts has changed the rates
        for part in self._schedulers:
            part.last_epoch = -1
        self._schedulers[0]._restart()
        self.optimizer._epoch = self.optimizer._epoch_found = self.last_epoch = 0

    def get_lr(self) -> list[float]:
        return self.get_last_lr()

    def step(self) -> None:
        """Go on to the next epoch."""
        self.get_last_lr()  # refuses to be compiled
        self._adopt_groups()
        epoch = self.last_epoch + 1
        part = self._schedulers[bisect.bisect_right(self._milestones, epoch)]
        if epoch in self._milestones or part.last_epoch < 0:
            part._restart()
        else:
            part.step()
        self.optimizer._epoch = self.optimizer._epoch_found = self.last_epoch = epoch

    def state_dict(self) -> dict[str, Any]:
        """As for any schedule, with the state of each part."""
        return {**super().state_dict(), "_schedulers": [part.state_dict() for part in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        optimizer, state = self.optimizer, dict(state_dict)
        parts = state.pop("_schedulers")
        if len(parts) != len(self._schedulers):
            raise ValueError(
                f"load_state_dict: the saved sequence has {len(parts)} schedules, and this has {len(self._schedulers)}"
            )
        rates, epochs = self.get_last_lr(), (optimizer._epoch, optimizer._epoch_found)
        saved = state.setdefault("_present_lrs", rates if optimizer._epoch is None else state["_last_lr"])
        # The part whose turn it is goes last, since it may set more than the rates.
        turn = bisect.bisect_right(state["_milestones"], state["last_epoch"])
        for k in sorted(range(len(parts)), key=turn.__eq__):
            self._schedulers[k].load_state_dict({**parts[k], "_present_lrs": saved})
        self._set(rates)
        optimizer._epoch, optimizer._epoch_found = epochs
        super().load_state_dict({"base_lrs": parts[0].get("base_lrs", self.base_lrs), **state})
