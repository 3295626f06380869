"""An optimiser's groups of parameters: dicts that keep in arrays the settings that schedules change."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx._transforms.compiled.following import Followed


class Group(Followed, dict[str, Any]):
    """Parameters and their settings. Assigning to "lr" also stores it in `rate`, which is what a step reads.

    If it is an array, later writes to that count too, until another rate is assigned.
    """

    _unread_in_compile = frozenset({"lr", "initial_lr", "_original"})
    _original: tuple[Mapping[str, Any], dict[str, Any]] = {}, {}  # the user's dict, and its settings at first
    _followed: Array | None = None

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self.rate = ax.zeros((), dtype=ax.float64, device="cpu")
        if "lr" in self:
            self["lr"] = settings["lr"]

    def __getitem__(self, key: str) -> Any:
        followed = self._followed  # for any key, since reading an attribute is what a recording notices
        if key == "lr":
            ax.compile_guard(self, "_lr")
            if followed is not None:
                return self._lr
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    # With these, the other ways to read or copy the settings go through `__getitem__`.
    def __iter__(self) -> Iterator[str]:
        return super().__iter__()

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def __repr__(self) -> str:
        return repr(dict(self))

    def __copy__(self) -> dict[str, Any]:
        """A plain dict. Another group would share the array that a step reads."""
        return dict(self)

    @property
    def _lr(self) -> Any:
        return super().get("lr") if self._followed is None else self._followed.item()

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr" and hasattr(value, "__float__"):  # a user's optimiser may choose its own rate
            self._followed = value if isinstance(value, Array) else None
            value = float(value)
            self.rate.fill_(value)
        super().__setitem__(key, value)

    def watch(self, original: Mapping[str, Any]) -> None:
        """PyTorch would use the dict that this group is made from, so a later change to that must not get lost."""
        self._original = original, {key: value for key, value in original.items() if key != "params"}

    @property
    def _lost_edit(self) -> str | None:
        original, first = self._original
        changed = (key for key in original if key != "params" and original[key] is not first.get(key))
        return next(changed, None)

    def follow(self) -> None:
        """Take notice of changes to what the group was made from."""
        if self._original[0]:
            ax.compile_guard(self, "_lost_edit")
            if (key := self._lost_edit) is not None:
                raise RuntimeError(
                    f"step: {key!r} has changed in a dict that the optimiser has copied; change it in param_groups"
                )
        if self._followed is not None:
            self.rate.copy_(self._followed.detach().reshape(()))

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def __ior__(self, other: Any) -> Group:  # type: ignore[override, misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),), {k: v for k, v in vars(self).items() if k != "_original"}

    @property
    def has_momentum(self) -> bool:
        return bool(self["momentum"])

    @property
    def momentum(self) -> float | Array:
        return self["momentum"]  # type: ignore[no-any-return]

    @property
    def betas(self) -> tuple[float | Array, float]:
        return self["betas"]  # type: ignore[no-any-return]

    def cycle_momentum(self) -> None:
        """Prepare for a momentum, or a first beta, that changes at every step."""
        self.__class__ = CyclingGroup
        self._first = ax.zeros((), dtype=ax.float64, device="cpu")
        key = "betas" if "betas" in self else "momentum"
        self[key] = self[key]


class CyclingGroup(Group):
    """A group that keeps its momentum in an array too, so that a compiled step follows it as it does the rate."""

    _unread_in_compile = Group._unread_in_compile | {"momentum", "betas"}

    def __getitem__(self, key: str) -> Any:
        if key in ("momentum", "betas"):
            ax.compile_guard(self, "_cycled")
        return super().__getitem__(key)

    @property
    def _cycled(self) -> Any:
        return dict.get(self, "momentum"), dict.get(self, "betas")

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "betas":
            self._first.fill_(value[0])
            self._second: float = value[1]
        elif key == "momentum" and "betas" not in self:
            self._first.fill_(value)
        super().__setitem__(key, value)

    @property
    def has_momentum(self) -> bool:
        return True

    @property
    def momentum(self) -> Array:
        return self._first

    @property
    def betas(self) -> tuple[Array, float]:
        return self._first, self._second


def as_group(settings: dict[str, Any], defaults: Mapping[str, Any]) -> Group:
    """An item of `param_groups` as a step reads it. A user may have put a plain dict there."""
    group = settings if isinstance(settings, Group) else Group({**defaults, **settings})
    group.follow()
    return group
