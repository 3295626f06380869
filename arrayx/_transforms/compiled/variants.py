"""One recording of a pure function: when it holds, and how a call repeats it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from arrayx._api.aliasing import writes
from arrayx._api.aliasing.windows import window
from arrayx._api.interop.elements import VALUE_CLASSES, element
from arrayx._base import trees
from arrayx._base.call_sites import call_for_user
from arrayx._base.devices import CPU, META
from arrayx._base.settings import COMPILE
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import live
from arrayx._core.lazy import policy
from arrayx._core.modes import setting
from arrayx._core.tracing import External, Trace, is_whole, kind_of
from arrayx._transforms.calls import Routine
from arrayx._transforms.compiled import sharing
from arrayx._transforms.compiled.effects import Effects
from arrayx._transforms.compiled.following import following
from arrayx._transforms.compiled.scenes import Scene, Stage
from arrayx._transforms.recording import Effect, Output, Recording, device_for, write_back
from arrayx._transforms.rolling.passes import rolled

_WRITES = (Effect.WRITE, Effect.UNSEEN_WRITE)


def _captured_kind(x: Array) -> object:
    kind, alias = kind_of(live(x)), x._alias or alias_of(x)
    return kind, alias.steps, alias.base is None, alias.frozen, alias.detached and is_whole(x)


def _by_value_kind(x: Array | None) -> object:
    return None if x is None else kind_of(live(x))


class Variant:
    """The `leaves` are those of `(args, kwargs, the rows of a vmap)`, and the `roots` the objects among them."""

    def __init__(
        self, fun: Callable[..., Any], leaves: list[Any], structure: trees.Structure, roots: Sequence[Any]
    ) -> None:
        stage = Stage(roots)

        def run(trace: Trace) -> list[Array]:
            proxies = [trace.by_value(x) if isinstance(x, Array) else x for x in leaves]
            args, kwargs, row = trees.unflatten(structure, proxies)
            self._effects = Effects(trees.containers((args, kwargs)))
            results: list[Any] = []
            try:
                with setting("row", row), following(stage):
                    results, self._structure = trees.flatten(call_for_user(fun, *args, **kwargs))
            finally:
                self._others = [y for y in results if not isinstance(y, Array)]
                held = self._effects.take_back(stage, self._others, trace.is_inside)
            self._is_array = [isinstance(y, Array) for y in results]
            arrays = [y for y in results if isinstance(y, Array)] + held
            self._elements = [k for k, y in enumerate(arrays) if type(y) in VALUE_CLASSES.values()]
            arrays, self._views = sharing.sources(arrays, trace)
            return arrays

        recording = Recording("compile", run)
        self.scene: Scene = stage
        self._guards, self._is_repeatable = list(stage.guards.values()), stage.is_repeatable
        self._learn_externals(recording.trace, sum(isinstance(x, Array) for x in leaves))
        self._routine: Routine | None = None
        self.changes_state = self._effects.assigns or bool(recording.changes)
        device = device_for([recording])
        # A call could not derive a view again whose place the program computes.
        has_windows = any(step.prim is window for view in self._views.values() for step in view.steps)
        if device is not None and device is not META and not (recording.obstacles or has_windows):
            can_replay = (device is CPU or device._host) and COMPILE.get() == "auto"
            outputs = self._learn_outputs(recording)
            routine = Routine(recording, outputs, device, lambda body: rolled(body, can_replay))
            for effect, k, place, _ in self._changes if not can_replay else ():
                if effect in _WRITES:
                    routine.overwrites(k, place)
            weights = sum(
                [c.external.array.nbytes for c in recording.changes if c.effect is Effect.UNSEEN_WRITE]
            )
            is_plain = weights > policy.MOST_WEIGHTS_COPIED or policy.is_faster_as_written(routine.body)
            if not (can_replay and self._is_repeatable and is_plain):
                self._routine = routine

    def _learn_externals(self, trace: Trace, count: int) -> None:
        externals, positions = trace.externals, {id(value): k for k, value in enumerate(self.scene.objects)}
        number = {external: k for k, external in enumerate(externals)}
        # The function may have reached an attribute's array by a variable too, which would not follow the attribute.
        self._pinned: dict[int, Array] = {}
        self._loose: set[int] = set()  # the positions where two recordings have shown that it has not

        def source(external: External) -> tuple[Any, int | None]:
            """How it follows from an earlier one; its place in the scene; or the array itself."""
            if external.origin is not None:
                return external.origin[0], number[external.origin[1]]
            if (position := positions.get(id(external.array))) is None:
                return external.array, None
            self._pinned[position] = external.array
            return None, position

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
        places = {id(e.proxy): ~k for k, e in enumerate(externals) if e.array is not None}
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

    def end_first_call(self) -> None:
        """Leave later calls to the plain function, if it has drawn numbers that are now constants."""
        if not self._is_repeatable:
            self._routine = None

    def succeeds(self, old: Variant) -> bool:
        """Whether it is `old`, recorded again for other arrays in some attributes. From now on it takes any there."""
        if self.scene.tokens != old.scene.tokens:
            return False
        used, used_before = self._outside(), old._outside()
        fresh = {k for k, x in self._pinned.items() if id(x) not in used_before}
        replaced = {k for k, x in old._pinned.items() if id(x) not in used} & fresh
        self._loose |= replaced | (old._loose & fresh)
        self._pinned = {k: x for k, x in self._pinned.items() if k not in self._loose}
        return bool(replaced)

    def _outside(self) -> set[int]:
        by_identity = [x for x, position, _, _ in self._sources if position is None]
        return set(map(id, (*by_identity, *self._pinned.values())))

    def caught_up(self, roots: Sequence[Any]) -> Scene | str:
        """The Python state as it is now; or, if the recording does not hold there, what has changed."""
        scene = self.scene.again(roots)
        if scene.tokens != self.scene.tokens:
            return f"{self.scene.difference(scene)} has changed"
        if any(scene.objects[k] is not x for k, x in self._pinned.items()):
            return "an attribute holds another array"
        self.scene = scene
        return scene

    def gather(self, arguments: list[Array], scene: Scene) -> list[Any] | str:
        """The array for each external; or, if the recording does not hold, what has changed."""
        for owner, attribute, value in self._guards:
            now = getattr(owner, attribute)
            if now is not value and now != value:
                return f"{type(owner).__name__}.{attribute} was {value!r}, and is {now!r}"
        arrays, objects = list(arguments), scene.objects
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

    def run(self, arrays: list[Any], scene: Scene, tree: Any) -> tuple[Any, list[tuple[Array, Array]]]:
        """The result, and the gradients that are yet to be sent into the histories of outside arrays."""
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
        results, others = [made[place] for place in self._results], self._others
        for k, view in self._views.items():
            results[k] = view.of(results[k])
        for k in self._elements:
            results[k] = element(results[k])
        if self._effects.needs_scene:
            others = self._effects.repeat(scene, trees.containers(tree), results[sum(self._is_array) :])
        found = iter(others), iter(results)
        return trees.unflatten(self._structure, [next(found[is_array]) for is_array in self._is_array]), sent
