"""The update rules, as PyTorch defines them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import arrayx as ax
from arrayx import Array
from arrayx.optim._groups import Group
from arrayx.optim._optimizer import Hints, Optimizer, check_hints, widened


def _beside(number: Any, x: Array) -> Any:
    """A real 0-d array on the device of `x`, with its precision but at least that of float32. A float stays one."""
    if not isinstance(number, Array):
        return number
    return number.to(ax.float64 if x.dtype in (ax.float64, ax.complex128) else ax.float32).to(x.device)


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


def _blend_square(mean: Array, x: Array, share: Any) -> Array:
    """`mean.lerp_(x * x, share)`. The square is weighted first, so it need not fit itself."""
    return mean.copy_(mean * (1 - share) + share * x * x)


def _rows(
    optimizer: Optimizer, group: Group, params: list[Array], states: list[dict[str, Array]]
) -> list[list[Array]]:
    """For each real parameter or part of one: itself, its gradient and its buffers."""
    names, decay = (
        optimizer.buffers(group),
        0 if group.get("decoupled_weight_decay") else group["weight_decay"],
    )
    return _real_rows(
        [[x, _gradient(x, group, decay), *map(state.__getitem__, names)] for x, state in zip(params, states)]
    )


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

    def _start(self, name: str, x: Array, state: dict[str, Any], group: Group) -> None:
        super()._start(name, x, state, group)
        state["step"] = 0  # the first step with a momentum is not dampened

    def update(self, group: Group, params: list[Array], states: list[dict[str, Array]], step: Array) -> None:
        momentum, dampening = _beside(group.momentum, params[0]), group["dampening"]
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
        _blend_square(square, grad, 1 - second)
        if largest:
            square = largest[0].clip_(min=square)
        x.addcdiv_(mean, square.sqrt() + floor, value=size)


class _WithBetas(Optimizer):
    def check(self, settings: Mapping[str, Any]) -> None:
        super().check(settings)
        if len(settings["betas"]) != 2 or not all(0 <= beta < 1 for beta in settings["betas"]):
            raise ValueError(f"{self._name}: betas must be two numbers in [0, 1), not {settings['betas']}")


class Adam(_WithBetas):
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
        rate, momentum = _beside(group.rate, params[0]), _beside(group.momentum, params[0])
        share = 1 - group["alpha"]
        for x, grad, square, *others in _rows(self, group, params, states):
            spread = _blend_square(square, grad, share)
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

    def _initial(self, name: str, x: Array, group: Group) -> Array:
        start = group["initial_accumulator_value"]
        return super()._initial(name, x, group).fill_(complex(start, start) if x.dtype.kind == "c" else start)

    def update(self, group: Group, params: list[Array], states: list[dict[str, Array]], step: Array) -> None:
        rate = _beside(group.rate / (1 + (step - 1) * group["lr_decay"]), params[0])
        for x, grad, total in _rows(self, group, params, states):
            total += grad * grad
            x -= rate * (grad / (total.sqrt() + group["eps"]))


class Adadelta(Optimizer):
    """Steps scaled by the ratio of the running root mean squares of earlier steps and of the gradient."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **hints: Unpack[Hints],
    ) -> None:
        check_hints(self, hints)
        super().__init__(
            params, {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay, "maximize": maximize}
        )

    def check(self, settings: Mapping[str, Any]) -> None:
        super().check(settings)
        if not 0 <= settings["rho"] <= 1:
            raise ValueError(f"Adadelta: rho must be in [0, 1], not {settings['rho']}")

    def buffers(self, group: Group) -> tuple[str, ...]:
        return "square_avg", "acc_delta"

    def update(self, group: Group, params: list[Array], states: list[dict[str, Array]], step: Array) -> None:
        rate, share, eps = _beside(group.rate, params[0]), 1 - group["rho"], group["eps"]
        for x, grad, square, moved in _rows(self, group, params, states):
            direction = (moved + eps).sqrt() / (_blend_square(square, grad, share) + eps).sqrt() * grad
            _blend_square(moved, direction, share)
            x -= rate * direction


class Adamax(_WithBetas):
    """Adam with a decaying maximum of the gradient's size in the place of its root mean square."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **hints: Unpack[Hints],
    ) -> None:
        check_hints(self, hints)
        settings = {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, {**settings, "maximize": maximize})

    def buffers(self, group: Group) -> tuple[str, ...]:
        return "exp_avg", "exp_inf"

    def update(self, group: Group, params: list[Array], states: list[dict[str, Array]], step: Array) -> None:
        first, second = group.betas
        rate, share = _beside(group.rate / (1 - first**step), params[0]), _beside(1 - first, params[0])
        for x, grad, mean, peak in _rows(self, group, params, states):
            peak.copy_(ax.maximum(peak * second, abs(grad) + group["eps"]))
            x -= rate * (mean.lerp_(grad, share) / peak)


class RAdam(_WithBetas):
    """Adam that trusts its estimate of the variance only as far as the steps so far allow."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        maximize: bool = False,
        **hints: Unpack[Hints],
    ) -> None:
        check_hints(self, hints)
        settings = {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        super().__init__(
            params, {**settings, "decoupled_weight_decay": decoupled_weight_decay, "maximize": maximize}
        )

    def buffers(self, group: Group) -> tuple[str, ...]:
        return "exp_avg", "exp_avg_sq"

    def update(self, group: Group, params: list[Array], states: list[dict[str, Array]], step: Array) -> None:
        first, second = group.betas
        longest, correction = 2 / (1 - second) - 1, 1 - second**step
        length = (
            longest - 2 * step * second**step / correction
        )  # of the simple average that the squares' is like
        trust = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
        rate = group.rate / (1 - first**step)
        numbers = ax.where(length > 5, rate * (trust * correction).sqrt(), 0), rate * (length <= 5), 1 - first
        adaptive, plain, share = (_beside(number, params[0]) for number in numbers)
        decay = group["weight_decay"] * group["decoupled_weight_decay"]
        shrink = _beside(1 - group.rate * decay, params[0])
        for x, grad, mean, square in _rows(self, group, params, states):
            size = plain + adaptive / (_blend_square(square, grad, 1 - second).sqrt() + group["eps"])
            x.copy_(widened(x) * shrink - size * mean.lerp_(grad, share))
