"""What optimisers have in common. All their state is in arrays that change in place, so a step can be compiled."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

import arrayx as ax
from arrayx import Array
from arrayx._core.storages import all_or_nothing
from arrayx._transforms.compiled.following import Followed
from arrayx.optim._groups import CyclingGroup as CyclingGroup, Group as Group, as_group  # as old pickles do


def _state_dtype(x: Array) -> ax.DType:
    """In 16 bits, the squares of small gradients would vanish, and small changes to a mean be lost."""
    dtype = x.dtype
    return ax.float32 if dtype.itemsize == 2 else dtype


def widened(x: Array) -> Array:
    return x.float() if x.dtype.itemsize == 2 else x


def _zeros(x: Array) -> Array:
    return ax.zeros_like(x, dtype=_state_dtype(x))


def _count(steps: Any) -> Array:
    return ax.tensor(steps, dtype=ax.float64, device="cpu")


def can_read_values() -> bool:
    return bool(ax.__array_namespace_info__().capabilities()["data-dependent shapes"])


def _copied(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, Array) else copy.deepcopy(value)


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


class Optimizer(Followed):
    """The base of optimisers. `params` are arrays, or dicts of "params" and the settings that differ for them.

    A subclass names each parameter's state in `buffers`, and changes parameters and state in place in `update`.
    Or, as in PyTorch, it defines `step` and fills in `state` itself. `state` and `param_groups` may be edited.
    """

    # Kept by schedules, and None if unknown: the epoch that the rates are for, and what that was after the last
    # step or load. They differ once a schedule has been made, so that a second one can catch up as the first did.
    _epoch: int | None = None
    _epoch_found: int | None = None
    _unread_in_compile = frozenset({"_epoch", "_epoch_found"})
    # Parameters share one count of steps, which lets a compiled step take them together, until `state` is handed out.
    _shares_counts = False

    def __init__(self, params: Iterable[Any], defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self._state: dict[Any, dict[str, Any]] = defaultdict(dict)
        self._shares_counts = True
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

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        own = vars(self)
        own.update(state)
        if "_state" not in own:  # the first release kept the counts in the groups
            self._state = defaultdict(dict)
            for group in self.param_groups:
                for x, step in zip(group["params"], vars(group).pop("steps").tolist()):
                    self._state[x] = {"step": _count(step), **own["_buffers"][x]}
            del own["_buffers"]

    @property
    def _name(self) -> str:
        return type(self).__name__

    def check(self, settings: Mapping[str, Any]) -> None:
        """Raise ValueError for settings that make no sense."""
        self._check_not_negative(settings, "lr", "eps", "momentum", "weight_decay")

    def _check_not_negative(self, settings: Mapping[str, Any], *keys: str) -> None:
        for key in keys:
            if hasattr(value := settings.get(key, 0), "__float__") and not value >= 0:
                raise ValueError(f"{self._name}: {key} must be zero or more, not {value}")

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
        if len(set(params) - set(self._parameters())) != len(params):
            raise ValueError(f"{self._name}: a parameter is given more than once")
        settings = {**self.defaults, **param_group, "params": params}
        self.check(settings)
        if isinstance(group := param_group, Group):  # as in PyTorch, two optimisers may share it
            group.update({key: value for key, value in settings.items() if key not in group})
        else:
            group = Group(settings)
            group.watch(param_group)
        self.param_groups.append(group)
        if type(self).step is Optimizer.step:  # state that exists now can be carried through a recorded loop
            self._prepare(group, params)

    def _parameters(self) -> list[Array]:
        return [x for group in self.param_groups for x in group["params"]]

    @property
    def state(self) -> dict[Any, dict[str, Any]]:
        """For each parameter, its count of steps and its buffers. A step starts anew whatever is missing."""
        if self._shares_counts:
            self._shares_counts = False
            for state in self._state.values():
                if isinstance(state.get("step"), Array):
                    state["step"] = state["step"].clone()
        return self._state

    @state.setter
    def state(self, state: dict[Any, dict[str, Any]]) -> None:
        self._state, self._shares_counts = state, False

    def _initial(self, name: str, x: Array, group: Group) -> Array:
        return _zeros(x)

    def _start(self, name: str, x: Array, state: dict[str, Any], group: Group) -> None:
        state[name] = self._initial(name, x, group)

    def _prepare(self, group: Group, params: Iterable[Array]) -> list[dict[str, Array]]:
        """The state of each parameter, after following it to another device or dtype, or an edit."""
        names, states, zero = self.buffers(group), [], None
        for x in params:
            state, dtype = self._state.setdefault(x, {}), _state_dtype(x)
            if "step" not in state:
                state["step"] = bool(state)
            for name in names:
                if (old := state.get(name)) is None:
                    self._start(name, x, state, group)
                elif old.device is not x.device or old.dtype is not dtype:
                    state[name] = old.to(x.device, dtype)
            if not isinstance(step := state["step"], Array):
                zero = _count(0) if zero is None else zero
                state["step"] = zero if self._shares_counts and not step else _count(step)
            states.append(state)
        return states

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or fill it with zeros."""
        for x in self._parameters():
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
        if changed := self._step_groups([as_group(group, self.defaults) for group in self.param_groups]):
            ax.sync(*changed, wait=False)
        return loss

    @ax.no_grad()
    def _step_groups(self, groups: list[Group]) -> list[Array]:
        """Returns what has changed."""
        active = [[x for x in group["params"] if x.grad is not None] for group in groups]
        states = list(map(self._prepare, groups, active))
        self._advance([state for part in states for state in part])
        params = [x for part in active for x in part]
        held = (y for x in params for y in (x, *self._state[x].values()) if isinstance(y, Array))
        with all_or_nothing(held, (x.grad for x in params)):
            return [x for parts in zip(groups, active, states) for x in self._step_group(*parts)]

    def _advance(self, states: list[dict[str, Array]]) -> None:
        """Count a step for some parameters, and not for others that shared a count with them."""
        counts = {id(state["step"]): state["step"] for state in states}
        if self._shares_counts and len(states) < len(self._state):
            moving, left = set(map(id, states)), {}
            for state in self._state.values():
                if id(state) not in moving and (key := id(state.get("step"))) in counts:
                    if key not in left:
                        left[key] = counts[key].clone()
                    state["step"] = left[key]
        for count in counts.values():
            count += 1

    def _step_group(self, group: Group, params: list[Array], states: list[dict[str, Array]]) -> list[Array]:
        """Update the parameters, in batches of those that are alike. Returns what has changed."""
        by_value = not self._shares_counts and can_read_values()
        alike: dict[Any, list[int]] = {}
        for k, (x, state) in enumerate(zip(params, states)):
            count = state["step"].item() if by_value else id(state["step"])
            alike.setdefault((x.device, x.dtype, count), []).append(k)
        for members in alike.values():
            step = states[members[0]]["step"].double()
            self.update(group, [params[k] for k in members], [states[k] for k in members], step)
        names = self.buffers(group)
        return [*params, *[state[name] for state in states for name in names]]

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state and the settings, in PyTorch's form: parameters are numbered in order."""
        states = enumerate(self._state.get(x) for x in self._parameters())
        return {
            "state": {k: {name: _copied(v) for name, v in state.items()} for k, state in states if state},
            "param_groups": self._saved_groups(),
        }

    def _saved_groups(self) -> list[dict[str, Any]]:
        numbers = {x: k for k, x in enumerate(self._parameters())}
        epoch = {} if self._epoch is None else {"lr_epoch": self._epoch}
        return [
            {key: group[key] for key in group} | epoch | {"params": [numbers[x] for x in group["params"]]}
            for group in self.param_groups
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
            loaded.append(
                (settings, [self._read(x, state, settings) for x, state in zip(group["params"], states)])
            )
        self._epoch = self._epoch_found = saved_groups[0].get("lr_epoch")
        counts: dict[float, Array] = {}
        for group, (settings, states) in zip(self.param_groups, loaded):
            group.update(settings)
            for x, state in zip(group["params"], states):
                if self._shares_counts and isinstance(step := state.get("step"), Array):
                    state["step"] = counts.setdefault(step.item(), step)
                self._state[x] = state
            if type(self).step is Optimizer.step:
                self._prepare(settings, group["params"])

    def _read(self, x: Array, saved: Mapping[str, Any], group: Group) -> dict[str, Any]:
        """A copy of a parameter's state, with its arrays beside the parameter."""
        names, state = self.buffers(group), {}
        for name, value in saved.items():
            if name in names and value is not None:
                state[name] = x.new_tensor(value, dtype=_state_dtype(x))
                if state[name].shape != x.shape:
                    raise ValueError(
                        f"load_state_dict: {name} has shape {state[name].shape}, and its parameter {x.shape}"
                    )
            elif not hasattr(value, "__dlpack__"):
                state[name] = copy.deepcopy(value)
            elif name == "step":
                state[name] = _count(value)
            else:
                state[name] = ax.tensor(value, device=x.device if value.ndim else None)
        return state

    def __repr__(self) -> str:
        groups = [{**group, "params": len(group["params"])} for group in self.param_groups]
        return f"{self._name}({', '.join(map(repr, groups))})"
