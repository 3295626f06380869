"""A module's backward hooks, by identity operations on its inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from arrayx import Array
from arrayx.autograd import Function

Gradients = tuple[Array | None, ...]


class _Tap(Function):
    """Passes arrays through, and their gradients through a function."""

    @staticmethod
    def forward(ctx: Any, listener: Callable[[Gradients], Gradients], *arrays: Array) -> Any:
        ctx.listener = listener
        return arrays

    @staticmethod
    def backward(ctx: Any, *gradients: Array) -> Any:
        return None, *ctx.listener(gradients)


def _tapped(values: tuple[Any, ...], listener: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """`values`, whose gradients go through `listener` as one tuple, with None for those that have none."""
    count = len(values)
    places = [k for k, x in enumerate(values) if isinstance(x, Array) and x.requires_grad]
    if not places:
        return values

    def spread(gradients: Gradients) -> Gradients:
        changed = listener(tuple(map(dict(zip(places, gradients)).get, range(count))))
        return tuple(changed[k] for k in places)

    new = dict(zip(places, _Tap.apply(spread, *(values[k] for k in places))))
    return tuple(new.get(k, x) for k, x in enumerate(values))


class BackwardHooks:
    """The hooks of one call of a module."""

    def __init__(self, module: object, hooks: Sequence[Callable[..., Any]]) -> None:
        self._module, self._hooks = module, hooks
        self._grad_output: Gradients | None = None

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        watched = _tapped(args, self._at_inputs)
        self._count, self._tracks_inputs = len(args), watched is not args
        return watched

    def watch_output(self, output: Any) -> Any:
        if not isinstance(output, tuple):
            return _tapped((output,), self._at_outputs)[0]
        return getattr(type(output), "_make", tuple)(_tapped(output, self._at_outputs))

    def _at_outputs(self, gradients: Gradients) -> Gradients:
        self._grad_output = tuple(None if g is None else g.clone() for g in gradients)
        if not self._tracks_inputs:
            self._at_inputs((None,) * self._count)
        return gradients

    def _at_inputs(self, gradients: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, None
        for hook in self._hooks if grad_output is not None else ():
            changed = hook(self._module, gradients, grad_output)
            if changed is not None:
                if not isinstance(changed, tuple | list) or len(changed) != self._count:
                    raise RuntimeError(
                        f"backward hook: it must return None or a tuple of {self._count} gradient(s), one for "
                        "each positional argument"
                    )
                gradients = tuple(changed)
        return gradients
