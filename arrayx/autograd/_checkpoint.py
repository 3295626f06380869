"""Trading memory for time: dropping what a function saved, and running it again when backward needs it."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from arrayx._core.array import Array, Storage, alias_of
from arrayx._core.modes import current_device, modes, setting, switch
from arrayx._core.snapshots import tracked_snapshot
from arrayx._core.tape import PrimitiveNode
from arrayx._prims import layout

R = TypeVar("R")


class _Seen(NamedTuple):
    """An array as the function first found it."""

    array: weakref.ref[Array]
    value: Array
    storage: Storage
    writes: int


def _run(call: Callable[[], R], substitute: Callable[[Array], Array], note: Callable[[Any], None]) -> R:
    observers = (*modes.observers, lambda node, operands, out: note(node))
    with switch.diverted(), setting("substitute", substitute), setting("observers", observers):
        return call()


class _Region:
    """One checkpointed call.

    The second run works on copies of the outside arrays as the first found them. So it draws the same random
    numbers, is not misled by later writes, and does not repeat its own.
    """

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call, self._device = call, current_device()
        self._seen: dict[int, _Seen] = {}
        self._nodes: list[weakref.ref[PrimitiveNode]] = []
        self._written: set[int] = set()

    def _note(self, x: Array) -> Array:
        seen, key = self._seen, id(x)
        if key not in seen:
            storage = alias_of(x).storage
            reference = weakref.ref(x, lambda _: seen.pop(key, None))  # intermediates drop out as they die
            seen[key] = _Seen(reference, tracked_snapshot(x), storage, storage.writes)
        return x

    def first_run(self) -> Any:
        result = _run(self._call, self._note, lambda node: self._nodes.append(weakref.ref(node)))
        seen = list(self._seen.items())
        self._written = {key for key, entry in seen if entry.storage.writes != entry.writes}
        sharers = Counter(id(entry.storage) for _, entry in seen)
        if any(sharers[id(entry.storage)] > 1 for key, entry in seen if key in self._written):
            return result  # separate copies would not see each other's writes, so the saved values stay
        for reference in self._nodes:
            node = reference()
            if node is not None and node._operands is not None:
                if node._out is not None or any(saved is not None for saved in node._operands):
                    node._operands, node._out, node._restore = None, None, self._restore
        return result

    def _restore(self) -> None:
        twins = {}
        with setting("grad", False):
            for key, entry in list(self._seen.items()):
                twin = layout.copy(entry.value) if key in self._written else tracked_snapshot(entry.value)
                twin._edge = entry.value._edge
                twins[key] = entry.array(), twin
        again: list[PrimitiveNode] = []
        with setting("grad", True), setting("device", self._device):
            _run(self._call, lambda x: twins.get(id(x), (x, x))[1], again.append)
        pairs = [(node, twin) for ref, twin in zip(self._nodes, again) if (node := ref()) is not None]
        start = again[0]._number if again else 0
        if len(again) != len(self._nodes) or not all(_same(node, twin, start) for node, twin in pairs):
            raise RuntimeError(
                "checkpoint: the function did something else when it ran again; it must not depend on "
                "Python state that has changed, such as a loop variable or a module's mode"
            )
        for node, repeat in pairs:
            if node._restore is not None:
                node._operands, node._out, node._restore = repeat._operands, repeat._out, None


def _same(node: PrimitiveNode, again: PrimitiveNode, start: int) -> bool:
    return (node._prim, node._shapes) == (again._prim, again._shapes) and all(
        old == new or (old is not None and new is not None and new[0]._number >= start)
        for old, new in zip(node._edges, again._edges)
    )


def checkpoint(function: Callable[..., R], /, *args: Any, use_reentrant: bool = False, **kwargs: Any) -> R:
    """`function(*args, **kwargs)`, keeping none of its intermediates: `backward` runs it again.

    The gradient is the same, with random numbers and writes inside. It saves memory on the tape of `backward`;
    inside a transform, `compile` or another checkpoint, it is a plain call. `use_reentrant` has no effect.
    """
    call = partial(function, *args, **kwargs)
    if not modes.grad or modes.transforms or modes.trace is not None or modes.substitute is not None:
        return call()
    return _Region(call).first_run()  # type: ignore[no-any-return]
