"""What optimisers have in common. All their state is in arrays that change in place, so a step can be compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

import arrayx as ax
from arrayx import Array
from arrayx._core.storages import all_or_nothing


def _state_dtype(x: Array) -> ax.DType:
    """In 16 bits, the squares of small gradients would vanish, and small changes to a mean be lost."""
    dtype = x.dtype
    return ax.float32 if dtype.itemsize == 2 else dtype


def widened(x: Array) -> Array:
    return x.float() if x.dtype.itemsize == 2 else x


def _zeros(x: Array) -> Array:
    return ax.zeros_like(x, dtype=_state_dtype(x))


class Hints(TypedDict, total=False):
    """PyTorch's choices among its implementations of a step. There is one here, so they change nothing."""

    foreach: bool | None
    fused: bool | None
    capturable: bool
    differentiable: bool


def check_hints(owner: object, hints: Hints) -> None:
    name = type(owner).__name__
    for key in hints.keys() - Hints.__optional_keys__:
        way = "write lr= here" if key == "learning_rate" else f"help({name}) lists its parameters"
        raise TypeError(f"{name}() got an unexpected keyword argument {key!r}; {way}")
    if hints.get("differentiable"):
        raise ValueError(f"{name}: a step cannot be differentiated; write the update with arrayx.grad")


class Group(dict[str, Any]):
    """Parameters and their settings. Assigning to "lr" also stores it in `rate`, which is what a step reads."""

    _unread_in_compile = frozenset({"lr", "initial_lr"})

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings, lr=float(settings["lr"]))
        self.rate = ax.tensor(self["lr"], dtype=ax.float64, device="cpu")
        self.steps = ax.zeros(len(self["params"]), dtype=ax.float64, device="cpu")  # for each parameter
        self.together = True  # whether all of `steps` are equal

    def __getitem__(self, key: str) -> Any:
        if key == "lr":
            ax.compile_guard(self, "_lr")
        return super().__getitem__(key)

    @property
    def _lr(self) -> Any:
        return self.get("lr")

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr":
            value = float(value)
            self.rate.fill_(value)
        super().__setitem__(key, value)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def __ior__(self, other: Any) -> Group:  # type: ignore[override, misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),), vars(self)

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
        return self.get("momentum"), self.get("betas")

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


class Optimizer:
    """The base of optimisers. `params` are arrays, or dicts of "params" and the settings that differ for them.

    A subclass names each parameter's state in `buffers`, and changes parameters and state in place in `update`.
    """

    # Kept by schedules, and None if unknown: the epoch that the rates are for, and what that was after the last
    # step or load. They differ once a schedule has been made, so that a second one can catch up as the first did.
    _epoch: int | None = None
    _epoch_found: int | None = None
    _unread_in_compile = frozenset({"_epoch", "_epoch_found"})

    def __init__(self, params: Iterable[Any], defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self._buffers: dict[Array, dict[str, Array]] = {}
        if isinstance(params, Array | Mapping | set):
            raise TypeError(
                f"{self._name}: expected a list of arrays or of dicts, not {type(params).__name__}; "
                "put them in a list, or pass model.parameters()"
            )
        try:
            given = list(params)
        except TypeError as error:
            if isinstance(params, Iterable):
                raise
            raise TypeError(f"{self._name}: {error}; pass model.parameters(), or a list of arrays") from None
        if not given:
            raise ValueError(
                f"{self._name}: there are no parameters to optimise; keep layers as attributes or in a "
                "ModuleList, and call parameters() anew for each optimiser"
            )
        for group in given if isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)

    @property
    def _name(self) -> str:
        return type(self).__name__

    def check(self, settings: Mapping[str, Any]) -> None:
        """Raise ValueError for settings that make no sense."""
        self._check_not_negative(settings, "lr", "eps", "momentum", "weight_decay")

    def _check_not_negative(self, settings: Mapping[str, Any], *keys: str) -> None:
        for key in keys:
            if not settings.get(key, 0) >= 0:
                raise ValueError(f"{self._name}: {key} must be zero or more, not {settings[key]}")

    def buffers(self, group: Group) -> tuple[str, ...]:
        """The names of the arrays, zero at first, that each parameter of the group needs."""
        return ()

    def update(self, group: Group, params: list[Array], states: list[dict[str, Array]], step: Array) -> None:
        """Take step number `step`, counted from 1, for parameters of one device and dtype that have gradients."""
        raise NotImplementedError(f"{self._name}: an optimiser must define update()")

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Optimise more parameters, with settings of their own."""
        given = param_group["params"]
        params = [
            x[1] if isinstance(x, tuple) else x for x in ([given] if isinstance(given, Array) else given)
        ]
        for x in params:
            if not isinstance(x, Array):
                raise TypeError(
                    f"{self._name}: only arrays can be optimised, not {type(x).__name__}; pass model.parameters()"
                )
            if not x.is_leaf:
                raise ValueError(
                    f"{self._name}: only a leaf can be optimised; use x.detach().requires_grad_()"
                )
        if len(set(params) - self._buffers.keys()) != len(params):
            raise ValueError(f"{self._name}: a parameter is given more than once")
        group = Group({**self.defaults, **param_group, "params": params})
        self.check(group)
        self.param_groups.append(group)
        for x in params:
            self._buffers[x] = {name: self._initial(x, group) for name in self.buffers(group)}

    def _initial(self, x: Array, group: Group) -> Array:
        return _zeros(x)

    @property
    def state(self) -> dict[Array, dict[str, Array]]:
        """For each parameter, its count of steps and its buffers."""
        return {
            x: {"step": step, **self._buffers[x]}
            for group in self.param_groups
            for x, step in zip(group["params"], group.steps)
        }

    def _state_of(self, x: Array, names: tuple[str, ...]) -> dict[str, Array]:
        """The buffers of `x`, after following it to another device or dtype, or a change of settings."""
        state = self._buffers[x]
        for name in names:
            old = state.get(name)
            if old is None or old.device is not x.device or old.dtype is not _state_dtype(x):
                state[name] = _zeros(x) if old is None else old.to(x.device, _state_dtype(x))
        return state

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or fill it with zeros."""
        for x in self._buffers:
            if set_to_none:
                x.grad = None
            elif x.grad is not None:
                x.grad.detach().zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. `closure` is called first, and its result returned."""
        loss = None
        if closure is not None:
            with ax.enable_grad():
                loss = closure()
        changed: list[Array] = []
        params = [x for group in self.param_groups for x in group["params"] if x.grad is not None]
        held = (y for x in params for y in (x, *self._buffers[x].values()))
        with ax.no_grad(), all_or_nothing(held, (x.grad for x in params)):
            for group in self.param_groups:
                self._step_group(group, changed)
        if changed:
            ax.sync(*changed, wait=False)
        return loss

    def _step_group(self, group: Group, changed: list[Array]) -> None:
        names, params = self.buffers(group), group["params"]
        active = [k for k, x in enumerate(params) if x.grad is not None]
        states = {k: self._state_of(params[k], names) for k in active}
        if len(active) == len(params):
            group.steps += 1
        elif active:
            group.together = False
            group.steps += ax.tensor([k in states for k in range(len(params))], device="cpu")
        alike: dict[Any, list[int]] = {}
        for k in active:
            alike.setdefault((params[k].device, params[k].dtype, group.together or k), []).append(k)
        for members in alike.values():
            self.update(
                group, [params[k] for k in members], [states[k] for k in members], group.steps[members[0]]
            )
        for k, state in states.items():
            changed += params[k], *state.values()

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state and the settings, in PyTorch's form: parameters are numbered in order."""
        numbers = {x: k for k, x in enumerate(self._buffers)}
        return {
            "state": {
                numbers[x]: {name: v.clone() for name, v in state.items()} for x, state in self.state.items()
            },
            "param_groups": self._saved_groups(),
        }

    def _saved_groups(self) -> list[dict[str, Any]]:
        numbers = {x: k for k, x in enumerate(self._buffers)}
        epoch = {} if self._epoch is None else {"lr_epoch": self._epoch}
        return [
            {**group, **epoch, "params": [numbers[x] for x in group["params"]]} for group in self.param_groups
        ]

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned, here or in PyTorch. If it does not fit, nothing changes."""
        saved_groups = state_dict["param_groups"]
        sizes, own = (
            [len(group["params"]) for group in groups] for groups in (saved_groups, self.param_groups)
        )
        if sizes != own:
            raise ValueError(
                f"load_state_dict: the saved groups have {sizes} parameters, and these have {own}"
            )
        loaded = []
        for group, saved in zip(self.param_groups, saved_groups):
            if missing := [key for key in self.defaults if key not in saved]:
                raise ValueError(
                    f"load_state_dict: this is not the state of {self._name}: it lacks {missing}"
                )
            settings = Group({**saved, "params": group["params"]})
            settings.pop("lr_epoch", None)
            self.check(settings)
            states = [state_dict["state"].get(number, {}) for number in saved["params"]]
            buffers = [self._read(x, state, settings) for x, state in zip(group["params"], states)]
            loaded.append((settings, [float(state.get("step", bool(state))) for state in states], buffers))
        self._epoch = self._epoch_found = saved_groups[0].get("lr_epoch")
        for group, (settings, steps, buffers) in zip(self.param_groups, loaded):
            group.update(settings)
            group.steps.copy_(ax.tensor(steps, dtype=ax.float64, device="cpu"))
            group.together = len(set(steps)) < 2
            for x, values in zip(group["params"], buffers):
                state = self._state_of(x, tuple(values))
                for name, value in values.items():
                    state[name].copy_(value)

    def _read(self, x: Array, state: Mapping[str, Any], group: Group) -> dict[str, Array]:
        values = {}
        for name in self.buffers(group):
            if (saved := state.get(name)) is None:
                value = self._initial(x, group)
            else:
                value = ax.tensor(saved, dtype=_state_dtype(x), device=x.device)
            if value.shape != x.shape:
                raise ValueError(
                    f"load_state_dict: {name} has shape {value.shape}, and its parameter {x.shape}"
                )
            values[name] = value
        return values

    def __repr__(self) -> str:
        groups = [{**group, "params": len(group["params"])} for group in self.param_groups]
        return f"{self._name}({', '.join(map(repr, groups))})"
