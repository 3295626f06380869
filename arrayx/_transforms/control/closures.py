"""Recording bodies so that all they reach from outside becomes operands, and all they change there results."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from arrayx._api.standard.creation import zeros_like
from arrayx._base import dtypes
from arrayx._base.devices import META, Device
from arrayx._base.primitive import Routine
from arrayx._base.shapes import Spec
from arrayx._core.array import Array, alias_of
from arrayx._core.constants import scalar
from arrayx._core.dispatch import live, on_device
from arrayx._core.modes import modes, setting
from arrayx._core.payloads import from_host
from arrayx._core.tracers import set_traits
from arrayx._core.tracing import External, Trace, grad_of, history_of
from arrayx._ir.function import Builder, Function
from arrayx._ir.ops import Op
from arrayx._ir.passes import opened
from arrayx._prims.structure.layout import fill
from arrayx._transforms.recording import Effect, Output, Recording, device_for, write_back
from arrayx.autograd._backward import updating

Body = Callable[[list[Array]], Sequence[Array]]


def split(items: Sequence[Any], *sizes: int) -> list[list[Any]]:
    """Consecutive parts of these sizes, and the rest."""
    starts = [sum(sizes[:k]) for k in range(len(sizes) + 1)]
    return [list(items[start:end]) for start, end in zip(starts, [*starts[1:], None])]


def _key(external: External) -> Hashable:
    """What an input stands for, in whichever recording."""
    if external.by_value:
        assert external.origin is not None
        return "grad", id(external.origin[1].array)
    return alias_of(external.array).storage if external.owns_storage else id(external.array)


class _Changed(NamedTuple):
    """An outside array, or its `.grad`, that a body changes."""

    array: Array
    effect: Effect
    output: Output | None  # None for a `.grad` that ends up as None
    tally: bool


class Closure:
    """Bodies as `functions` from (constants, state, arguments) to (state, results).

    The state is what they change outside. In a loop, the first `carried` arguments come from the results.
    """

    def __init__(
        self, op: str, bodies: Sequence[Body], arguments: Sequence[Array], carried: int | None = None
    ) -> None:
        self._op, self._arguments, self._carried = op, list(arguments), carried
        tracked: list[Array] = []
        while True:
            recordings = [Recording(op, partial(self._run, body), tracked) for body in bodies]
            if carried is None or not self._foresee(recordings[0], tracked):
                break
        device = device_for(recordings)
        if device is None:
            raise ValueError(f"{op}: a body can use only one device besides cpu")
        self._device: Device = device
        self._differentiable = any(recording.differentiable for recording in recordings)
        self._outputs = [
            max(found, key=lambda y: y.device is device) for found in zip(*[r.outputs for r in recordings])
        ]
        changes = [self._changes(recording) for recording in recordings]
        self._state: dict[Hashable, _Changed] = {}
        for key, change in [item for found in changes for item in found.items()]:
            if key not in self._state or change.effect is Effect.WRITE or self._state[key].output is None:
                self._state[key] = change
        self._close(recordings, changes)

    def _run(self, body: Body, trace: Trace) -> Sequence[Array]:
        rows = len(self._arguments) if self._carried is None else self._carried
        return body([trace.by_value(x, row=k >= rows) for k, x in enumerate(self._arguments)])

    def _foresee(self, recording: Recording, tracked: list[Array]) -> bool:
        """Prepare for what the second iteration finds otherwise than the first. Returns whether there is any."""
        count, externals, again = len(tracked), recording.trace.externals, False
        pairs = list(zip(externals[: self._carried], recording.results))
        for effect, external, value in recording.changes:
            if effect is Effect.WRITE and value is not None and not external.by_value:
                pairs.append((external, value))
            if effect is Effect.GRAD and value is not None and external.grad and external.grad.array is None:
                if external not in externals[: len(self._arguments)]:
                    external.array.grad, again = zeros_like(external.array), True
        if recording.trace.saw_no_grad:  # else it makes no difference which arrays have a history
            tracked += [
                e.array for e, y in pairs if e.edge is None and history_of(y) and recording.differentiable
            ]
        return again or len(tracked) > count

    def _changes(self, recording: Recording) -> dict[Hashable, _Changed]:
        own = recording.trace.externals[: len(self._arguments)]
        for external, obstacle in recording.obstacles.items():
            if external not in own:
                raise RuntimeError(
                    f"{self._op}: the body {obstacle}, which only a plain Python loop or branch can do"
                )
        found: dict[Hashable, _Changed] = {}
        for (effect, external, _), output in zip(recording.changes, recording.changed):
            if effect is Effect.SENT:
                raise RuntimeError(
                    f"{self._op}: backward() in the body reaches an array that was computed before; detach that "
                    "array, or use arrayx.grad"
                )
            owner = external.origin[1] if external.by_value and external.origin else external
            if owner not in own:
                key = ("grad", id(external.array)) if effect is Effect.GRAD else _key(external)
                if effect is Effect.GRAD or key not in found:
                    found[key] = _Changed(external.array, effect, output, external.alias.storage.tally)
        return found

    def _close(self, recordings: Sequence[Recording], changes: Sequence[dict[Hashable, _Changed]]) -> None:
        fixed: dict[Hashable, Array] = {}
        parts = []
        for recording, changed in zip(recordings, changes):
            trace, count = recording.trace, len(self._arguments)
            written = {key: c.output.number for key, c in changed.items() if c.output is not None}
            numbers = [*written.values(), *(output.number for output in recording.outputs)]
            inputs = trace.builder.needs(numbers)
            function, literals = opened(trace.builder.finish(numbers, inputs), sizes=True)
            arrays = trace.constants_on(self._device)
            keys: dict[int, Hashable] = {n: id(x) for n, x in arrays.items()}
            for k, external in enumerate(trace.externals):
                if external.number is not None:
                    is_state = k >= count and _key(external) in self._state
                    keys[external.number] = (
                        ("argument", k) if k < count else _key(external) if is_state else id(external.array)
                    )
                    arrays.update({} if k < count or is_state else {external.number: external.array})
            fixed.update({keys[n]: arrays[n] for n in inputs if n in arrays})
            values = [
                scalar(value.params["number"], value.spec.dtype, self._device)
                if type(value) is Op
                else from_host(value, self._device)
                for value in literals
            ]
            fixed.update({id(x): x for x in values})
            parts.append((function, [*map(keys.__getitem__, inputs), *map(id, values)], changed, written))
        self.constants = list(fixed.values()) or [
            scalar(0, dtypes.bool, self._device)
        ]  # one says which device
        self.state = [
            c.array
            if c.effect is not Effect.GRAD
            else zeros_like(c.array)
            if (g := grad_of(c.array)) is None
            else g
            for c in self._state.values()
        ]
        order = [*(fixed or [None]), *self._state, *[("argument", k) for k in range(len(self._arguments))]]
        specs = [Spec(x.shape, x.dtype) for x in (*self.constants, *self.state)]
        specs += recordings[0].trace.builder.inputs[: len(self._arguments)]
        self.functions = [self._arranged(dict(zip(order, specs)), *part) for part in parts]

    def _arranged(
        self,
        specs: dict[Any, Spec],
        function: Function,
        keys: list[Any],
        changed: dict[Any, Any],
        written: Any,
    ) -> Function:
        builder = Builder()
        values = {key: builder.input(spec) for key, spec in specs.items()}
        outputs = builder.inline(function, [values[key] for key in keys])
        values.update(zip(written, outputs))
        for key in changed.keys() - written.keys():  # a `.grad` that is None adds nothing to the next
            zero = builder.literal(np.zeros((), specs[key].dtype))
            values[key] = builder.apply(fill, (zero,), {"shape": specs[key].shape})
        return builder.finish([*map(values.__getitem__, self._state), *outputs[len(written) :]])

    def operands(self, arguments: Sequence[Array]) -> list[Array]:
        return [*self.constants, *self.state, *arguments]

    def _mode(self) -> setting:
        return setting("grad", modes.grad or self._differentiable)

    def run(self, apply: Routine, operands: Sequence[Array], **params: Any) -> list[Array]:
        """The results. The state goes back to where it came from."""
        with updating if self._state else nullcontext():
            return self._results(apply, operands, params)

    def _results(self, apply: Routine, operands: Sequence[Array], params: dict[str, Any]) -> list[Array]:
        if not self._state and not self._outputs:
            return []
        outputs = [change.output for change in self._state.values()] + self._outputs
        with self._mode():
            results = list(apply(*[on_device(x, self._device) for x in operands], **params))
            if self._device is not META:
                results = [on_device(y, out.device) if out else y for y, out in zip(results, outputs)]
        for y, output in zip(results, outputs):
            set_traits(y, 0 if output is None else output.traits)
        for (array, effect, output, tally), y in zip(self._state.values(), results):
            if effect is Effect.GRAD:
                array.grad = None if output is None else y
            else:
                write_back(live(array), y, effect, tally, self._op)
        return results[len(self._state) :]
