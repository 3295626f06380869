"""What a recorded call left in Python objects: taken back after the recording, and put there by each call."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from arrayx._base.spans import is_symbolic
from arrayx._core.array import Array
from arrayx._transforms.compiled import places
from arrayx._transforms.compiled.state import VALUES, State


class Scene:
    """The state of one call, with the lists and dicts among its arguments."""

    def __init__(self, state: State, containers: Sequence[Any]) -> None:
        self.objects = [*state.objects, *containers]
        self.places = [*state.places, *map(places.contents, containers)]
        self.logs = state.logs


class Effects:
    """Made before the function runs. A result that is no array counts too, since it may hold some."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._before = [place.read() for place in scene.places]
        self._lengths = list(map(len, scene.logs))

    def take_back(
        self, results: list[Any], is_inside: Callable[[Array], bool], is_rehearsal: bool = False
    ) -> list[Array]:
        """Undo the effects, and note them. Returns the arrays of the recording that they need."""
        scene = self._scene
        known = {id(value): k for k, value in enumerate(scene.objects)}

        def walk(roots: list[Any]) -> State:
            return State(None, (), roots, known)

        def arrays_in(found: State) -> list[Array]:
            return [x for x in found.objects if isinstance(x, Array) and is_inside(x)]

        self._writes = {}
        for k, (place, before) in enumerate(zip(scene.places, self._before)):
            if not places.same(now := place.read(), before):
                self._writes[k] = now
        for k in self._writes:
            scene.places[k].write(self._before[k])
        # What is appended without an array is taken for a log of the recordings.
        self._tails = {}
        for k, (log, length) in enumerate(zip(scene.logs, self._lengths)):
            if is_rehearsal or arrays_in(walk(log[length:])):
                self._tails[k] = log[length:]
                del log[length:]
        self._results = results
        found = walk([*self._writes.values(), *self._tails.values(), *results])
        self._arrays = arrays_in(found)
        self.may_hold_sizes = is_rehearsal and (bool(found.opaque) or is_symbolic(tuple(found.tokens)))
        self._known = {id(value): known[id(value)] for value in found.objects if id(value) in known}
        outside = [x for x in found.objects if isinstance(x, Array)]
        self._fixed = {id(value): value for value in (*found.opaque, *outside)}
        self.needs_scene = bool(self._writes or self._tails or self._known or self._arrays)
        del self._scene, self._before
        return self._arrays

    def repeat(self, scene: Scene, arrays: Sequence[Array]) -> list[Any]:
        """Bring the effects about, with these arrays in the place of the recording's. Returns the results."""
        memo = self._fixed | {key: scene.objects[k] for key, k in self._known.items()}
        memo.update(zip(map(id, self._arrays), arrays))

        def remade(items: list[Any]) -> list[Any]:
            return [item if isinstance(item, VALUES) else copy.deepcopy(item, memo) for item in items]

        for k, items in self._writes.items():
            scene.places[k].write(remade(items))
        for k, items in self._tails.items():
            scene.logs[k].extend(remade(items))
        return remade(self._results)
