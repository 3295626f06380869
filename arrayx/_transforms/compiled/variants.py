"""One recording of a compiled function: when it holds, and how a call repeats it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from arrayx._alias import writes
from arrayx._base import trees
from arrayx._base.devices import CPU, META
from arrayx._base.settings import COMPILE
from arrayx._base.shapes import Shape
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import live
from arrayx._core.modes import setting
from arrayx._core.tracing import External, Trace, is_whole, kind_of
from arrayx._transforms.calls import Routine
from arrayx._transforms.compiled.effects import Effects, Scene
from arrayx._transforms.compiled.state import State
from arrayx._transforms.recording import Effect, Output, Recording, device_for, write_back
from arrayx._transforms.rolling.passes import rolled
from arrayx.autograd import backward

_WRITES = (Effect.WRITE, Effect.UNSEEN_WRITE)


def _captured_kind(x: Array) -> object:
    kind, alias = kind_of(live(x)), x._alias or alias_of(x)
    return kind, alias.steps, alias.base is None, alias.frozen, alias.detached and is_whole(x)


def _by_value_kind(x: Array | None) -> object:
    return None if x is None else kind_of(live(x))


class Variant:
    """The arguments are the leaves of `(args, kwargs, the rows of a vmap)`."""

    def __init__(
        self,
        fun: Callable[..., Any],
        leaves: list[Any],
        structure: trees.Structure,
        state: State,
        shapes: Sequence[Shape] = (),
    ) -> None:
        """With symbolic `shapes` for the arrays it is a rehearsal, which is never run."""

        def run(trace: Trace) -> list[Array]:
            given = iter(shapes)
            twins = [
                trace.by_value(x, shape=next(given, None)) if isinstance(x, Array) else x for x in leaves
            ]
            args, kwargs, row = trees.unflatten(structure, twins)
            self._effects = Effects(Scene(state, trees.containers((args, kwargs))))
            results: list[Any] = []
            try:
                with setting("row", row):
                    results, self._structure = trees.flatten(fun(*args, **kwargs))
            finally:
                self._others = [y for y in results if not isinstance(y, Array)]
                held = self._effects.take_back(self._others, trace.is_inside, bool(shapes))
            self._is_array = [isinstance(y, Array) for y in results]
            return [y for y in results if isinstance(y, Array)] + held

        recording = Recording("compile", run)
        self._learn_externals(recording.trace, sum(isinstance(x, Array) for x in leaves), state)
        device = device_for([recording])
        self._routine: Routine | None = None
        if device is not None and device is not META and not recording.obstacles:
            can_replay = (device is CPU or device._host) and COMPILE.get() == "auto"
            outputs = self._learn_outputs(recording)
            self._routine = Routine(recording, outputs, device, lambda body: rolled(body, can_replay))

    def _learn_externals(self, trace: Trace, count: int, state: State) -> None:
        externals, positions = trace.externals, {id(value): k for k, value in enumerate(state.objects)}
        number = {external: k for k, external in enumerate(externals)}
        self.guards = list(trace.guards.values())

        def source(external: External) -> tuple[Any, int | None]:
            """How it follows from an earlier one; its place in the state; or the array itself."""
            if external.origin is not None:
                return external.origin[0], number[external.origin[1]]
            position = positions.get(id(external.array))
            return (external.array, None) if position is None else (None, position)

        self._sources = []
        for external in externals[count:]:
            kind: Any = _by_value_kind if external.by_value else _captured_kind
            self._sources.append((*source(external), kind, kind(external.array)))
        first: dict[Any, int] = {}
        present = [(k, e) for k, e in enumerate(externals) if e.array is not None]
        self._shared = [(k, j) for k, e in present if (j := first.setdefault(e.alias.storage, k)) != k]
        self._distinct = list(first.values())

    def _learn_outputs(self, recording: Recording) -> list[Output]:
        externals = recording.trace.externals
        number = {external: k for k, external in enumerate(externals)}
        places = {id(e.twin): ~k for k, e in enumerate(externals) if e.array is not None}
        outputs: list[Output] = []

        def place(y: Array | None, output: Output | None, fresh: bool = False) -> int | None:
            """Where a call finds an array: `k` among the outputs, or `~k` among the externals."""
            if output is None or (id(y) in places and not fresh):
                return places.get(id(y))
            outputs.append(output)
            places.setdefault(id(y), len(outputs) - 1)
            return len(outputs) - 1

        self._results: list[Any] = list(map(place, recording.results, recording.outputs))
        self._changes: list[tuple[Effect, int, Any, bool]] = [
            (effect, number[external], place(y, output, effect in _WRITES), external.alias.storage.tally)
            for (effect, external, y), output in zip(recording.changes, recording.changed)
        ]
        self._written = [k for effect, k, _, _ in self._changes if effect in _WRITES]
        self._arguments_written = [
            (k, effect is Effect.WRITE)
            for effect, k, _, _ in self._changes
            if effect in _WRITES and externals[k].by_value
        ]
        self._changed = {k for effect, k, _, _ in self._changes if effect is not Effect.SENT}
        return outputs

    @property
    def has_program(self) -> bool:
        return self._routine is not None

    def is_instance_of(self, rehearsal: Variant, values: Mapping[str, int]) -> bool:
        """Whether it is what the rehearsal becomes for these values, and only its program depends on them."""
        if self._routine is None or rehearsal._routine is None or rehearsal._effects.may_hold_sizes:
            return False
        ours, theirs = ((v._structure, v._results, v._changes) for v in (self, rehearsal))
        return ours == theirs and self._routine.is_instance_of(rehearsal._routine, values)

    def resized(self, rehearsal: Variant, values: Mapping[str, int]) -> Variant:
        """A copy for other values of the sizes, if it `is_instance_of` the rehearsal."""
        assert self._routine is not None and rehearsal._routine is not None
        variant = copy.copy(self)
        variant._routine = self._routine.resized(rehearsal._routine, values)
        return variant

    def gather(self, arguments: list[Array], state: State, guarded: bool = True) -> list[Any] | str:
        """The array for each external; or, if the recording does not hold, what has changed."""
        for owner, attribute, value in self.guards if guarded else ():
            now = getattr(owner, attribute)
            if now is not value and now != value:
                return f"{type(owner).__name__}.{attribute} was {value!r}, and is {now!r}"
        arrays, objects = list(arguments), state.objects
        for given, position, kind, expected in self._sources:
            x = given if position is None else objects[position] if given is None else given(arrays[position])
            if kind(x) != expected:
                return "an outside array or its .grad has another shape, dtype, device or history, or is another view"
            arrays.append(x)
        if any(alias_of(arrays[k]).storage is not alias_of(arrays[j]).storage for k, j in self._shared):
            return "outside arrays that shared their data no longer do"
        return arrays

    def can_run(self, arrays: Sequence[Array]) -> bool:
        """Whether the program does what the function would. It takes its inputs to be independent."""
        if self._routine is None:
            return False
        if not self._changed:
            return True
        chosen = {k: live(arrays[k]) for k in self._distinct}
        return writes.are_independent(chosen, self._changed, self._written)

    def run(self, arrays: list[Any], state: State, tree: Any) -> Any:
        assert self._routine is not None
        for k, seen in self._arguments_written:
            with setting("grad", seen):
                writes.check_writable(live(arrays[k]), "compile")
        made = self._routine(arrays)
        made += reversed(arrays)
        sent = []
        for effect, k, place, tally in self._changes:
            if effect is Effect.GRAD:
                live(arrays[k])._grad = None if place is None else made[place]
            elif effect is Effect.SENT:
                sent.append((arrays[k], made[place]))
            else:
                write_back(live(arrays[k]), made[place], effect, tally, "compile")
        if sent:
            backward(*zip(*sent), retain_graph=True)  # type: ignore[misc, arg-type]
        results, others = [made[place] for place in self._results], self._others
        if self._effects.needs_scene:
            others = self._effects.repeat(
                Scene(state, trees.containers(tree)), results[sum(self._is_array) :]
            )
        found = iter(others), iter(results)
        return trees.unflatten(self._structure, [next(found[is_array]) for is_array in self._is_array])
