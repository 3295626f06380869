"""What schedules have in common: stepping, and resuming at any epoch."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import Any

from arrayx._transforms.compiled.following import Followed
from arrayx.optim._groups import as_group
from arrayx.optim._optimizer import Optimizer


def unshared(state: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: copy.copy(value) if isinstance(value, list | dict) else value for key, value in state.items()
    }


class LRScheduler(Followed):
    """The base of schedules. A subclass defines `get_lr`, from `last_epoch`, `base_lrs` and the present rates.

    A new schedule goes to epoch `last_epoch + 1`, whether its optimiser is new or was loaded.
    """

    __module__ = "arrayx.optim.lr_scheduler"

    # Whether its turn in a sequence begins at `base_lrs`, or at the present rates.
    _restarts_from_bases = False
    _builds_on_rates = True  # whether `get_lr` may read the present rates, so that no epoch can be skipped

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        self.last_epoch = last_epoch
        self.base_lrs: list[float] = []
        found = optimizer._epoch_found
        if not any("initial_lr" in group for group in optimizer.param_groups):
            found = -1
        self._adopt_groups()
        if last_epoch == -1 or self._has_own_step:
            self.step()
        else:
            self._go(self._guess_epoch(last_epoch + 1) if found is None else found, last_epoch + 1)
        optimizer._epoch, optimizer._epoch_found = self.last_epoch, found

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(self).__name__}: expected an Optimizer, not {type(optimizer).__name__}")
        self.optimizer = optimizer

    def _per_group(self, name: str, value: Any) -> list[float]:
        """One number for each group, from one for all or from a list."""
        count = len(self.optimizer.param_groups)
        if not isinstance(value, list | tuple):
            return [value] * count
        if len(value) != count:
            raise ValueError(f"{type(self).__name__}: {name} has {len(value)} values, for {count} groups")
        return list(value)

    def _restart(self) -> None:
        """Go to epoch 0, to take over from another schedule."""
        self._adopt_groups()
        if self._restarts_from_bases:
            self._set(self.base_lrs)
        self.last_epoch = -1
        self.step()

    @property
    def _has_own_step(self) -> bool:
        return not type(self).step.__module__.startswith("arrayx.")

    def _adopt_groups(self) -> None:
        """Take the rate of each group that is new to the schedule as its base."""
        for group in self.optimizer.param_groups[len(self.base_lrs) :]:
            self.base_lrs = [*self.base_lrs, group.setdefault("initial_lr", group["lr"])]

    def _set(self, rates: list[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate

    def _go(self, start: int, epoch: int) -> None:
        """Turn the rates of epoch `start` into those of `epoch`."""
        self.last_epoch = epoch
        if not self._builds_on_rates:
            self._set(self.get_lr())
        elif start < epoch:
            for passed in range(start + 1, epoch + 1):
                self.last_epoch = passed
                self._set(self.get_lr())
        else:
            # A rule that gives the same when it is applied twice does no harm, and its settings may be new.
            rates, once = self.get_last_lr(), list(self.get_lr())
            self._set(once)
            if list(self.get_lr()) != once:
                self._set(rates)

    def _guess_epoch(self, epoch: int) -> int:
        """Which epoch the rates are for, if the optimiser's state did not say, as PyTorch's does not."""
        rates = self.get_last_lr()
        if rates == self.base_lrs:
            return -1
        self._set(self.base_lrs)
        self._go(-1, epoch)
        there = math.isclose(rates[0], self.get_last_lr()[0])
        self._set(rates)
        return epoch if there else epoch - 1

    def get_lr(self) -> list[float]:
        """The rate of each group for epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__}: a schedule must define get_lr()")

    def get_last_lr(self) -> list[float]:
        """The present rate of each group."""
        try:
            return [float(as_group(group, {}).rate) for group in self.optimizer.param_groups]
        except TypeError:
            raise RuntimeError(
                f"{type(self).__name__}: a schedule is Python state, which a recording would freeze; use it outside"
            ) from None

    def step(self) -> None:
        """Go on to the next epoch."""
        self.get_last_lr()  # refuses to be compiled
        self._adopt_groups()
        self.last_epoch += 1
        self._set(self.get_lr())
        self.optimizer._epoch = self.optimizer._epoch_found = self.last_epoch

    def state_dict(self) -> dict[str, Any]:
        """A copy of the schedule's settings and position, and of the present rates."""
        self._adopt_groups()
        own = {key: value for key, value in vars(self).items() if key != "optimizer" and not callable(value)}
        # PyTorch's "_last_lr" is not always the present rates, so those have a key of their own.
        return {**unshared(own), "_last_lr": self.get_last_lr(), "_present_lrs": self.get_last_lr()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned, here or in PyTorch. It sets the optimiser's rates too."""
        state, optimizer = unshared(state_dict), self.optimizer
        rates = state.pop("_present_lrs", None)
        untouched = all(
            group["lr"] == group.get("initial_lr", group["lr"]) for group in optimizer.param_groups
        )
        vars(self).update(state)
        for group, base in zip(optimizer.param_groups, self.base_lrs):
            group["initial_lr"] = base
        self._adopt_groups()
        epoch = self.last_epoch
        if epoch > 0 and optimizer._epoch == optimizer._epoch_found == epoch and not untouched:
            return  # the optimiser has been loaded, and any change to its rates since then was meant
        if rates is not None:
            self._set(rates)
        elif not self._has_own_step:
            if untouched:
                self._set(self.base_lrs)
            self._go(-1 if untouched else epoch, epoch)
        optimizer._epoch = optimizer._epoch_found = epoch
