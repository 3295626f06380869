"""The limited-memory BFGS method, on all parameters as one real vector."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import arrayx as ax
from arrayx import Array
from arrayx.optim._groups import Group, as_group
from arrayx.optim._line_search import StrongWolfe, Trial
from arrayx.optim._optimizer import Optimizer, can_read_values, widened

_LEAST_CURVATURE = 1e-10  # a pair with less would spoil the estimate of the Hessian


def _real_size(x: Array) -> int:
    return x.size * (1 + x.is_complex())


def _flat(parts: Iterable[Array]) -> Array:
    """A new vector of the elements, in at least float32. A complex one takes two places."""
    reals = [ax.stack([x.real, x.imag], axis=-1) if x.dtype.kind == "c" else x for x in parts]
    return ax.concat([widened(x).reshape(-1) for x in reals])


def _read(*numbers: Any) -> list[float]:
    """Several values for the price of one program."""
    ax.sync(*[x for x in numbers if isinstance(x, Array)], wait=False)
    return [float(x) for x in numbers]


def _copied(value: Any, copy: Callable[[Any], Array]) -> Any:
    if isinstance(value, list):
        return [_copied(item, copy) for item in value]
    return value if value is None or isinstance(value, int | float) else copy(value)


class LBFGS(Optimizer):
    """A quasi-Newton method, for a loss without noise. It takes one group, on one device.

    A `step` makes up to `max_iter` iterations and about `max_eval` calls of its closure. It stops early once no
    element of the gradient is above `tolerance_grad`, or the loss or the parameters change by less than
    `tolerance_change`. Each iteration has the length `lr`, or with "strong_wolfe" searches from there.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: Literal["strong_wolfe"] | None = None,
    ) -> None:
        settings = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, settings)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__(state)
        if "_memory" in state:  # as the first release kept it
            self.state = defaultdict(dict, {self._params[0]: vars(self).pop("_memory")})

    def check(self, settings: Mapping[str, Any]) -> None:
        super().check(settings)
        if settings["line_search_fn"] not in (None, "strong_wolfe"):
            raise ValueError(
                f"LBFGS: line_search_fn must be None or 'strong_wolfe', not {settings['line_search_fn']!r}"
            )
        if settings["history_size"] < 1:
            raise ValueError(f"LBFGS: history_size must be positive, not {settings['history_size']}")

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Take the only group."""
        if self.param_groups:
            raise ValueError("LBFGS: all parameters make one vector, so there can be only one group")
        super().add_param_group(param_group)

    @property
    def _params(self) -> list[Array]:
        return self.param_groups[0]["params"]  # type: ignore[no-any-return]

    @property
    def _memory(self) -> dict[str, Any]:
        """The counts and the history, which are the state of the first parameter.

        Under PyTorch's keys: "d" and "t" are the last direction and its length, "old_stps" the steps, "old_dirs" the
        changes of the gradient, "ro" the inverses of their products, and "H_diag" the scale to start from.
        """
        return self._state.setdefault(self._params[0], {})

    def _store(self, vector: Array) -> None:
        for x, part in zip(self._params, vector.split(list(map(_real_size, self._params)))):
            x.copy_((part[::2] + 1j * part[1::2] if x.dtype.kind == "c" else part).reshape(x.shape))

    def _measure(self, closure: Callable[[], Any]) -> tuple[Any, float, Array]:
        """What the closure returns, that as a number, and the gradient."""
        with ax.enable_grad():
            result = closure()
        if result is None:
            raise TypeError("LBFGS: the closure must return the loss")
        self._memory["func_evals"] = self._memory.get("func_evals", 0) + 1
        gradient = _flat(ax.zeros_like(x) if x.grad is None else x.grad for x in self._params)
        loss = result.detach() if isinstance(result, Array) else result
        ax.sync(gradient, *[loss] * isinstance(loss, Array), wait=False)
        return result, float(loss), gradient

    def _remember(self, gradient: Array, history_size: int) -> None:
        memory = self._memory
        step, change = memory["d"] * memory["t"], gradient - memory["prev_flat_grad"]
        curvature, square = _read(change.dot(step), change.dot(change))
        if curvature > _LEAST_CURVATURE:
            for key, new in (("old_stps", step), ("old_dirs", change), ("ro", 1 / curvature)):
                memory[key] = [*memory[key], new][-history_size:]
            memory["H_diag"] = curvature / square

    def _direction(self, gradient: Array) -> Array:
        """The inverse Hessian's estimate times the negative gradient, by the recursion in two loops."""
        memory = self._memory
        pairs: list[tuple[Array, Array, float]] = list(
            zip(memory["old_stps"], memory["old_dirs"], memory["ro"])
        )
        direction, shares = -gradient, []
        for step, change, inverse in reversed(pairs):
            shares.append(step.dot(direction) * inverse)
            direction = direction - shares[-1] * change
        direction = direction * float(memory["H_diag"])
        for step, change, inverse in pairs:
            direction = direction + (shares.pop() - change.dot(direction) * inverse) * step
        return direction

    def _search(self, closure: Callable[[], Any], start: Trial, reach: float, budget: int) -> Trial:
        origin, direction = _flat(self._params), self._memory["d"]

        def at(length: float) -> Trial:
            self._store(origin + length * direction)
            _, loss, gradient = self._measure(closure)
            return Trial(length, loss, float(gradient.dot(direction)), gradient)

        found = start
        try:
            found = StrongWolfe(at, start, reach, budget).search(self._memory["t"])
        finally:
            self._store(origin + found.length * direction)
        return found

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Iterate. `closure` clears the gradients, computes them and returns the loss; its first result is returned.

        The values decide how often it is called, so compile the closure, and not this.
        """
        if closure is None:
            raise TypeError("LBFGS: step() needs a closure, which computes the loss and its gradients")
        if not can_read_values():
            raise RuntimeError(
                "LBFGS: a step reads values, so it cannot be compiled; compile its closure instead"
            )
        return self._iterate(closure, as_group(self.param_groups[0], self.defaults))

    @ax.no_grad()
    def _iterate(self, closure: Callable[[], Any], group: Group) -> Any:
        memory, tolerance = self._memory, group["tolerance_change"]
        allowed = memory.get("func_evals", 0) + group["max_eval"]
        result, loss, gradient = self._measure(closure)
        memory.setdefault("n_iter", 0)
        for left in reversed(range(group["max_iter"])):
            if not gradient.size or float(abs(gradient).max()) <= group["tolerance_grad"]:
                break
            length = group["lr"]
            if memory["n_iter"]:
                self._remember(gradient, group["history_size"])
            else:
                memory.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
                length *= min(1.0, 1 / (float(abs(gradient).sum()) or math.inf))
            direction = self._direction(gradient)
            slope, reach = _read(gradient.dot(direction), abs(direction).max())
            memory.update(n_iter=memory["n_iter"] + 1, d=direction, t=length)
            memory.update(prev_flat_grad=gradient, prev_loss=loss)
            if slope > -tolerance:
                break
            if group["line_search_fn"]:
                start = Trial(0.0, loss, slope, gradient)
                memory["t"], loss, _, gradient = self._search(
                    closure, start, reach, allowed - memory["func_evals"]
                )
            else:
                self._store(_flat(self._params) + length * direction)
                if left:
                    _, loss, gradient = self._measure(closure)
            stalled = reach * memory["t"] <= tolerance or abs(loss - memory["prev_loss"]) < tolerance
            if stalled or memory["func_evals"] >= allowed:
                break
        return result

    def state_dict(self) -> dict[str, Any]:
        """A copy of the history and the settings, in PyTorch's form."""
        memory = {key: _copied(value, Array.clone) for key, value in self._memory.items()}
        return {"state": {0: memory} if memory else {}, "param_groups": self._saved_groups()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned, here or in PyTorch. If it does not fit, nothing changes."""
        like = _flat(x.detach() for x in self._params)

        def read(saved: Any) -> Any:
            value = ax.tensor(saved, dtype=like.dtype, device=like.device)
            if value.ndim and value.shape != like.shape:
                raise ValueError(
                    f"load_state_dict: the history has shape {value.shape}, and the parameters {like.size} numbers"
                )
            return value if value.ndim else float(value)

        # The base class words the error for another optimiser's state, and "al" is PyTorch's scratch space.
        saved = state_dict["state"].get(0, {}) if "max_iter" in state_dict["param_groups"][0] else {}
        memory = {key: _copied(value, read) for key, value in saved.items() if key != "al"}
        super().load_state_dict({**state_dict, "state": {}})
        self._memory.update(memory)
