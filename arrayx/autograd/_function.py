"""Operations whose derivative the user writes."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayx._api.aliasing import views, writes
from arrayx._api.arguments.operands import as_array, converted
from arrayx._api.interop.conversion import placed
from arrayx._base import trees
from arrayx._base.dtypes import INEXACT
from arrayx._base.traits import DIALECT, NUMPY
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import live, without_derivatives
from arrayx._core.modes import modes, setting
from arrayx._core.snapshots import snapshot, tracked_snapshot
from arrayx._core.tracers import carries_derivative, set_dialect
from arrayx._prims.custom import Refusal, attach


class FunctionCtx:
    """What `forward` leaves for `backward`: saved arrays, and any attribute that it sets."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._constant: tuple[Array, ...] = ()
        self._dirty: tuple[Array, ...] = ()

    def save_for_backward(self, *arrays: Array | None) -> None:
        """Keep arrays for `backward`, which finds them in `saved_tensors` as they were, whatever is written later."""
        self.saved_tensors = arrays

    def mark_non_differentiable(self, *outputs: Array) -> None:
        """Declare outputs that have no gradient."""
        self._constant = outputs

    def mark_dirty(self, *inputs: Array) -> None:
        """Declare inputs that `forward` has written to and returns."""
        self._dirty = inputs

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"ctx has no attribute {name!r}; forward has to set it")

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


class _Slot:
    """Where an array that `ctx` held is found again, as a place among the values and then the outputs."""

    def __init__(self, place: int) -> None:
        self.place = place


class _Rule:
    """A `Function`'s `backward` as a function of arrays alone."""

    def __init__(
        self,
        function: type[Function],
        ctx: FunctionCtx,
        places: list[int],
        results: list[int | None],
        count: int,
    ) -> None:
        self._function, self._ctx = function, ctx
        self._places = places  # which arguments are arrays
        self._results = results  # for each result, its place among the attached outputs
        self._count = count  # of all arguments

    def __call__(
        self, cotangents: Sequence[Array], values: Sequence[Array], outputs: Sequence[Array], /
    ) -> Sequence[Array | None]:
        name = self._function.__name__
        inputs, extras = list(values[: len(self._places)]), list(values[len(self._places) :])
        if extras and any(map(carries_derivative, map(live, inputs))):
            refusal = Refusal(
                f"{name}: its backward uses an intermediate array of forward, which has no derivative, so a "
                "higher derivative would be wrong; save inputs or outputs, and compute from those"
            )
            extras = list(attach(extras, inputs, refusal, name))
        arrays = [*inputs, *extras, *outputs]
        ctx = copy.copy(self._ctx)
        for key, value in vars(self._ctx).items():
            setattr(ctx, key, _replaced(value, _Slot, lambda slot: views.unshared(arrays[slot.place])))
        dialect = max((x._traits & DIALECT for x in arrays), default=0)
        given = [
            None if k is None else set_dialect(views.unshared(cotangents[k]), dialect) for k in self._results
        ]
        returned = self._function.backward(ctx, *given)
        gradients = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(gradients) < self._count or any(g is not None for g in gradients[self._count :]):
            raise RuntimeError(
                f"{name}: backward returned {len(gradients)} gradients for {self._count} arguments; "
                "return one for each, with None for those that have none"
            )
        return [
            *(_fitted(gradients[k], x, name, k) for k, x in zip(self._places, inputs)),
            *[None] * len(extras),
        ]


def _replaced(value: Any, kind: type, change: Any) -> Any:
    leaves, structure = trees.flatten(value)
    if not any(isinstance(leaf, kind) for leaf in leaves):
        return value
    return trees.unflatten(structure, [change(leaf) if isinstance(leaf, kind) else leaf for leaf in leaves])


def _fitted(gradient: Any, x: Array, name: str, position: int) -> Array | None:
    if gradient is None or x.dtype not in INEXACT:
        return None
    if isinstance(gradient, np.generic):
        gradient = as_array(gradient, name)
    if not isinstance(gradient, Array):
        raise TypeError(f"{name}: backward must return Arrays or None, not {type(gradient).__name__}")
    if gradient.shape != x.shape:
        raise RuntimeError(
            f"{name}: backward returned shape {gradient.shape} for argument {position}, which has shape "
            f"{x.shape}; sum over the axes that forward broadcast"
        )
    return tracked_snapshot(live(placed(converted(gradient, x.dtype, name), x.device)))


class Function:
    """Subclass this with static `forward` and `backward` methods, and call `apply`.

    It works on the tape and under every transform; forward mode and batching follow from the two methods.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """`forward(ctx, *args)` computes an array or a tuple. With `setup_context`, it takes no `ctx`."""
        raise NotImplementedError("Function: define a static method forward(ctx, *args)")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Optionally, fill in `ctx` here and not in `forward`."""

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        """Given the gradient of each output, return one for each argument, or None where there is none."""
        raise NotImplementedError("Function: define a static method backward(ctx, *gradients)")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run `forward`, with `backward` as its derivative."""
        places = [k for k, x in enumerate(args) if isinstance(x, Array)]
        values = [tracked_snapshot(live(args[k])) for k in places]
        needs = tuple(isinstance(x, Array) and carries_derivative(live(x)) for x in args)
        ctx = FunctionCtx(needs)
        inputs = tuple(views.detached(x) if isinstance(x, Array) else x for x in args)
        versions = [alias_of(inputs[k]).storage.writes for k in places]
        with setting("grad", False):
            if cls.setup_context is Function.setup_context:
                output = cls.forward(ctx, *inputs)
            else:
                output = cls.forward(*inputs)
                cls.setup_context(ctx, inputs, output)
        results = list(output) if isinstance(output, tuple) else [output]
        for k, y in enumerate(results):
            if isinstance(y, np.inexact):  # a reduction of an ndarray
                results[k] = set_dialect(as_array(y, cls.__name__), NUMPY)
        constant, dirty = set(map(id, ctx._constant)), set(map(id, ctx._dirty))
        ctx._constant = ctx._dirty = ()
        positions = [k for k, y in enumerate(results) if isinstance(y, Array)]
        if not positions:
            if any(needs) and modes.grad:
                raise TypeError(f"{cls.__name__}: forward must return Arrays, not {type(output).__name__}")
            return output

        # Arrays in `ctx` become operands, so that they are saved, batched and differentiated as any others.
        known = {
            id(inputs[k]): n
            for n, (k, version) in enumerate(zip(places, versions))
            if alias_of(inputs[k]).storage.writes == version
        }
        for n, k in enumerate(positions):
            known.setdefault(id(results[k]), n - len(positions))

        def slot_for(x: Array) -> _Slot:
            if id(x) not in known:
                values.append(snapshot(without_derivatives(live(x))))
            return _Slot(known.get(id(x), len(values) - 1))

        for key, value in list(vars(ctx).items()):
            setattr(ctx, key, _replaced(value, Array, slot_for))
        order = [positions.index(k) if k in positions else None for k in range(len(results))]
        outputs = [without_derivatives(live(results[k])) for k in positions]
        attached = attach(outputs, values, _Rule(cls, ctx, places, order, len(args)), cls.__name__)
        originals = {id(inputs[k]): args[k] for k in places}
        for k, y in zip(positions, attached):
            if id(results[k]) in dirty and id(results[k]) in originals:
                results[k] = originals[id(results[k])]
                writes.assign(results[k], y, cls.__name__)
            else:
                results[k] = without_derivatives(y) if id(results[k]) in constant else y
        return tuple(results) if isinstance(output, tuple) else results[0]
