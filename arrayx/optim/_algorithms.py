"""The update rules, as PyTorch defines them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import arrayx as ax
from arrayx import Array
from arrayx.optim._optimizer import Group, Hints, Optimizer, check_hints, widened


def _beside(number: Array, x: Array) -> Array:
    """A real 0-d array on the device of `x`, with its precision but at least that of float32."""
    return number.to(ax.float64 if x.dtype in (ax.float64, ax.complex128) else ax.float32).to(x.device)


def _momentum(group: Group, x: Array) -> float | Array:
    momentum = group.momentum
    return _beside(momentum, x) if isinstance(momentum, Array) else momentum


def _real_rows(rows: list[list[Array]]) -> list[list[Array]]:
    """Each row of complex arrays as two of views: the real and imaginary parts are optimised apart."""
    if rows[0][0].dtype.kind != "c":
        return rows
    return [list(map(part, row)) for row in rows for part in (ax.real, ax.imag)]


def _gradient(x: Array, group: Group, weight_decay: float) -> Array:
    grad = x.grad
    assert grad is not None
    grad = -widened(grad) if group["maximize"] else widened(grad)
    return grad + weight_decay * widened(x) if weight_decay else grad


class SGD(Optimizer):
    """Gradient descent, with optional momentum."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        **hints: Unpack[Hints],
    ) -> None:
        check_hints(self, hints)
        settings = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, {**settings, "nesterov": nesterov, "maximize": maximize})

    def check(self, settings: Mapping[str, Any]) -> None:
        super().check(settings)
        if settings["nesterov"] and (not settings["momentum"] or settings["dampening"]):
            raise ValueError("SGD: nesterov needs a momentum, and no dampening")

    def buffers(self, group: Group) -> tuple[str, ...]:
        return ("momentum_buffer",) if group.has_momentum else ()

    def update(self, group: Group, params: list[Array], states: list[dict[str, Array]], step: Array) -> None:
        momentum, dampening = _momentum(group, params[0]), group["dampening"]
        rate = _beside(group.rate, params[0])
        share = _beside(1 - dampening * (step > 1), params[0]) if dampening else None
        for x, state in zip(params, states):
            direction = _gradient(x, group, group["weight_decay"])
            if group.has_momentum:
                velocity = state["momentum_buffer"]
                velocity *= momentum
                velocity += direction if share is None else share * direction
                direction = direction + momentum * velocity if group["nesterov"] else velocity
            x -= rate * direction


def _cycling_adam(
    rows: list[list[Array]], step: Array, rate: Array, first: Array, second: float, eps: float
) -> None:
    """`fused.adam_` for a first beta that is an array."""
    root = (1 - second**step).sqrt()
    numbers = 1 - first, root * rate / (first**step - 1), root * eps
    share, size, floor = (_beside(number, rows[0][0]) for number in numbers)
    for x, grad, mean, square, *largest in rows:
        mean.lerp_(grad, share)
        square.lerp_(grad * grad, 1 - second)
        if largest:
            square = largest[0].clip_(min=square)
        x.addcdiv_(mean, square.sqrt() + floor, value=size)


class Adam(Optimizer):
    """Steps scaled by running means of the gradient and its square. `weight_decay` is added to the gradient."""

    _decoupled = False

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        **hints: Unpack[Hints],
    ) -> None:
        check_hints(self, hints)
        settings = {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        if decoupled_weight_decay:  # otherwise left out, since a saved state need not have it
            settings["decoupled_weight_decay"] = True
        super().__init__(params, {**settings, "amsgrad": amsgrad, "maximize": maximize})

    def check(self, settings: Mapping[str, Any]) -> None:
        super().check(settings)
        if len(settings["betas"]) != 2 or not all(0 <= beta < 1 for beta in settings["betas"]):
            raise ValueError(f"{self._name}: betas must be two numbers in [0, 1), not {settings['betas']}")

    def buffers(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 3 if group["amsgrad"] else 2]

    def update(self, group: Group, params: list[Array], states: list[dict[str, Array]], step: Array) -> None:
        decay, names = group["weight_decay"], self.buffers(group)
        decoupled = self._decoupled or group.get("decoupled_weight_decay")
        rows = [
            [x, _gradient(x, group, 0 if decoupled else decay), *[state[name] for name in names]]
            for x, state in zip(params, states)
        ]
        if decoupled and decay:
            shrink = _beside(1 - group.rate * decay, params[0])
            for row in rows:
                row[0] = widened(row[0])  # in 16 bits, the decay alone would be rounded away
                row[0] *= shrink
        first, second = group.betas
        if isinstance(first, Array):
            _cycling_adam(_real_rows(rows), step, group.rate, first, second, group["eps"])
        else:
            ax.fused.adam_(_real_rows(rows), step, group.rate, (first, second), group["eps"])
        if params[0].dtype.itemsize == 2 and decoupled and decay:
            for x, row in zip(params, rows):
                x.copy_(row[0])


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly."""

    _decoupled = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        **hints: Unpack[Hints],
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, **hints)


class RMSprop(Optimizer):
    """Steps divided by the root of the gradient's running mean square or, if `centered`, of its variance."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        **hints: Unpack[Hints],
    ) -> None:
        check_hints(self, hints)
        settings = {"lr": lr, "momentum": momentum, "alpha": alpha, "eps": eps, "centered": centered}
        super().__init__(params, {**settings, "weight_decay": weight_decay, "maximize": maximize})

    def check(self, settings: Mapping[str, Any]) -> None:
        super().check(settings)
        self._check_not_negative(settings, "alpha")

    def buffers(self, group: Group) -> tuple[str, ...]:
        return (
            "square_avg",
            *["momentum_buffer"] * group.has_momentum,
            *["grad_avg"] * bool(group["centered"]),
        )

    def update(self, group: Group, params: list[Array], states: list[dict[str, Array]], step: Array) -> None:
        rate, momentum = _beside(group.rate, params[0]), _momentum(group, params[0])
        names, share = self.buffers(group), 1 - group["alpha"]
        rows = [
            [x, _gradient(x, group, group["weight_decay"]), *[state[name] for name in names]]
            for x, state in zip(params, states)
        ]
        for x, grad, square, *others in _real_rows(rows):
            spread = square.lerp_(grad * grad, share)
            if group["centered"]:
                # Rounding can take the variance of a steady gradient below zero.
                spread = (square - others[-1].lerp_(grad, share).square()).clip(0)
            direction = grad / (spread.sqrt() + group["eps"])
            if group.has_momentum:
                others[0] *= momentum
                direction = others[0].add_(direction)
            x -= rate * direction


class Adagrad(Optimizer):
    """Steps divided by the root of the sum of all squared gradients so far."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        **hints: Unpack[Hints],
    ) -> None:
        check_hints(self, hints)
        settings = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay}
        settings |= {"initial_accumulator_value": initial_accumulator_value, "maximize": maximize}
        super().__init__(params, settings)

    def check(self, settings: Mapping[str, Any]) -> None:
        super().check(settings)
        self._check_not_negative(settings, "lr_decay", "initial_accumulator_value")

    def buffers(self, group: Group) -> tuple[str, ...]:
        return ("sum",)

    def _initial(self, x: Array, group: Group) -> Array:
        start = group["initial_accumulator_value"]
        return super()._initial(x, group).fill_(complex(start, start) if x.dtype.kind == "c" else start)

    def update(self, group: Group, params: list[Array], states: list[dict[str, Array]], step: Array) -> None:
        rate = _beside(group.rate / (1 + (step - 1) * group["lr_decay"]), params[0])
        rows = [
            [x, _gradient(x, group, group["weight_decay"]), state["sum"]] for x, state in zip(params, states)
        ]
        for x, grad, total in _real_rows(rows):
            total += grad * grad
            x -= rate * (grad / (total.sqrt() + group["eps"]))
