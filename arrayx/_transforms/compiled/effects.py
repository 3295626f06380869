"""What a recorded call left in Python objects: taken back after the recording, and put there by each call."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from arrayx._core.array import Array
from arrayx._transforms.compiled import places
from arrayx._transforms.compiled.scenes import VALUES, Scene, Stage


class Effects:
    """Made before the function runs, with the lists and dicts among its arguments.

    A result that is no array counts too, since it may hold some.
    """

    def __init__(self, containers: Sequence[Any]) -> None:
        self._containers = containers
        self._before = [places.contents(container).read() for container in containers]

    def take_back(self, stage: Stage, results: list[Any], is_inside: Callable[[Array], bool]) -> list[Array]:
        """Undo the effects, and note them. Returns the arrays of the recording that they need."""
        known = {id(value): k for k, value in enumerate([*stage.objects, *self._containers])}
        all_places = [*stage.places, *map(places.contents, self._containers)]
        before, self._writes = [*stage.contents, *self._before], {}
        for k, place in enumerate(all_places):
            if not places.same(now := place.read(), before[k]):
                self._writes[k] = now
        for k in self._writes:
            all_places[k].write(before[k])
        self._results = results
        found = Scene([*self._writes.values(), *results], known, stage.made)
        arrays = [x for x in found.objects if isinstance(x, Array)]
        self._arrays = list(filter(is_inside, arrays))
        self._known = {id(value): known[id(value)] for value in found.objects if id(value) in known}
        self._fixed = {id(value): value for value in (*found.opaque, *arrays)}
        self.assigns = bool(self._writes)
        self.needs_scene = bool(self._writes or self._known or self._arrays)
        del self._containers, self._before
        return self._arrays

    def repeat(self, scene: Scene, containers: Sequence[Any], arrays: Sequence[Array]) -> list[Any]:
        """Bring the effects about, with these arrays in the place of the recording's. Returns the results."""
        objects, all_places = (
            [*scene.objects, *containers],
            [*scene.places, *map(places.contents, containers)],
        )
        memo = self._fixed | {key: objects[k] for key, k in self._known.items()}
        memo.update(zip(map(id, self._arrays), arrays))

        def remade(items: list[Any]) -> list[Any]:
            return [item if isinstance(item, VALUES) else copy.deepcopy(item, memo) for item in items]

        for k, items in self._writes.items():
            all_places[k].write(remade(items))
        return remade(self._results)
