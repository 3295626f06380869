"""The recordings of a pure function, and which of them serves a call."""

from __future__ import annotations

import os
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from arrayx._api.arguments.default_dtype import Default
from arrayx._api.arguments.operands import as_array
from arrayx._base import trees
from arrayx._base.caches import Cache
from arrayx._base.call_sites import call_for_user, user_frame, user_line
from arrayx._base.settings import LOG_RECORDINGS
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.modes import current_device, modes, setting
from arrayx._core.tracing import kind_of
from arrayx._transforms.compiled.following import Followed
from arrayx._transforms.compiled.scenes import VALUES, token
from arrayx._transforms.compiled.variants import Variant
from arrayx.autograd import backward
from arrayx.autograd._backward import updating

MAX_SIGNATURES = 64
MAX_VARIANTS = 8  # of one signature, told apart by Python state
WARN_AT = 10  # recordings
# A recording costs many plain calls, so once shapes keep changing, a new set of them has to come back first.
_SHAPES_AT_ONCE, _PLAIN_CALLS = 2, 2
# Arguments whose use changes them, and leaves nothing to compare.
_STREAMS = (np.random.Generator, np.random.RandomState, random.Random, Iterator)
_UNSERVED = object()
_UNLOCKED = nullcontext()


class _Signature(NamedTuple):
    structure: trees.Structure
    arguments: tuple[object, ...]
    modes: tuple[object, ...]


def _why(old: _Signature, new: _Signature, leaves: list[Any]) -> str:
    if old.structure != new.structure:
        return "the arguments are nested differently"
    _, _, (args, kwargs, row) = new.structure
    names = [*trees.paths(args, "args"), *trees.paths(kwargs, "kwargs"), *trees.paths(row, "the row of vmap")]
    for name, leaf, before, now in zip(names, leaves, old.arguments, new.arguments):
        if before != now and isinstance(leaf, Array):
            kind = f"{leaf.dtype.name} of shape {leaf.shape} on {leaf.device}"
            return f"{name} is another kind of array: {kind}, with requires_grad={leaf.requires_grad}"
        if before != now:
            return f"{name} has another value, {leaf!r:.60}; pass a number that changes as a 0-d array"
    if old.modes != new.modes:
        return "grad mode, the default device or dtype, autocast or the randomness of vmap has changed"
    return "its recording was not kept"


class _Call:
    """The arguments of one call."""

    __slots__ = ("tree", "leaves", "arrays", "roots", "signature", "reason")

    def __init__(self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        leaves, structure = trees.flatten((args, kwargs, modes.row))
        self.tree, self.leaves, self.reason = (args, kwargs), leaves, ""
        self.arrays: list[Array] = []
        self.roots: list[Any] = [fun]
        kinds: list[object] = []
        for k, leaf in enumerate(leaves):
            if isinstance(leaf, np.ndarray):
                leaf = leaves[k] = as_array(leaf, "compile")
            if isinstance(leaf, Array):
                self.arrays.append(leaf)
                kinds.append(kind_of(live(leaf)))
            else:
                kinds.append(token(leaf) if isinstance(leaf, (*VALUES, Followed)) else type(leaf))
                self.roots += [] if isinstance(leaf, VALUES) else [leaf]
        around = (
            modes.grad,
            current_device(),
            modes.draws_refused,
            Default.dtype,
            modes.as_written,
            modes.neutral,
            modes.autocast,
            modes.inference,
        )
        self.signature = _Signature(structure, tuple(kinds), around)

    def outline(self) -> _Signature:
        """The signature without its shapes."""
        kinds: Any = self.signature.arguments
        rest = [kind[1:] if isinstance(x, Array) else kind for x, kind in zip(self.leaves, kinds)]
        return self.signature._replace(arguments=tuple(rest))


class Recordings:
    def __init__(self, fun: Callable[..., Any]) -> None:
        self._fun = fun
        self._variants: Cache[_Signature, list[Variant]] = Cache(MAX_SIGNATURES)
        # For each outline, the signatures that have come, and how often before they were recorded.
        self._shapes: Cache[_Signature, Cache[_Signature, int]] = Cache(MAX_SIGNATURES)
        self._locks: dict[int, Any] = {}  # by process, since a fork may come while another thread records
        self._last: _Signature | None = None
        self._count = self._misses = 0

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if modes.trace is not None or modes.hooks or modes.anomaly:
            return self._plainly(args, kwargs)
        call = _Call(self._fun, args, kwargs)
        result = self._served(call, self._variants.get(call.signature) or [])
        if result is _UNSERVED:
            result = self._recorded(call)
        else:
            self._misses = 0
        self._last = call.signature
        if result is None:
            return self._plainly(args, kwargs)
        if result[1]:
            backward(*zip(*result[1]), retain_graph=True)  # type: ignore[misc, arg-type]
        return result[0]

    def _plainly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The function itself, given what a recording would give it."""
        if any(isinstance(leaf, np.ndarray) for leaf in trees.flatten((args, kwargs))[0]):
            args, kwargs = trees.mapped(
                lambda x: as_array(x, "compile") if isinstance(x, np.ndarray) else x, (args, kwargs)
            )
        with setting("unrecorded", True):
            return call_for_user(self._fun, *args, **kwargs)

    def _served(self, call: _Call, variants: list[Variant]) -> Any:
        """What a variant's `run` gives; None if one holds and cannot run; `_UNSERVED` if none holds."""
        for must_catch_up in (False, True):
            for variant in variants:
                with updating if variant.changes_state else _UNLOCKED:
                    scene: Any = variant.scene
                    if not scene.is_current(call.roots):
                        if not must_catch_up:
                            continue
                        scene = variant.caught_up(call.roots)
                    found = scene if isinstance(scene, str) else variant.gather(call.arrays, scene)
                    if not isinstance(found, str):
                        return variant.run(found, scene, call.tree) if variant.can_run(found) else None
                call.reason = call.reason or found
        return _UNSERVED

    def _is_postponed(self, call: _Call) -> bool:
        if any(isinstance(root, _STREAMS) for root in call.roots):
            return True
        if not call.reason:
            seen = self._shapes.get(outline := call.outline()) or self._shapes.put(
                outline, Cache(4 * MAX_SIGNATURES)
            )
            calls = seen.put(call.signature, (seen.get(call.signature) or 0) + 1)
            if len(seen) > _SHAPES_AT_ONCE:
                return calls <= _PLAIN_CALLS
        self._misses += 1  # where something changes at every call, each further attempt waits twice as long
        return self._misses > WARN_AT and self._misses & (self._misses - 1) != 0

    def _recorded(self, call: _Call) -> Any:
        if self._is_postponed(call):
            return None
        # Until a recording has been taken back, attributes may hold its symbols.
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            variants = self._variants.get(call.signature) or []
            if (result := self._served(call, variants)) is not _UNSERVED:
                return result  # another thread has made it meanwhile
            if self._last is not None:
                self._report(call.reason or _why(self._last, call.signature, call.leaves))
            variant = Variant(self._fun, call.leaves, call.signature.structure, call.roots)
            others = [old for old in variants if not variant.succeeds(old)]
            result = self._served(call, [variant])
            variant.end_first_call()
            self._variants.put(call.signature, [variant, *others[: MAX_VARIANTS - 1]])
        return None if result is _UNSERVED else result

    def _report(self, reason: object) -> None:
        name = getattr(self._fun, "__qualname__", type(self._fun).__name__)
        self._count += 1
        if LOG_RECORDINGS.get() == "1":
            print(f"compile: {name} is recorded again at {user_line()}, because {reason}", file=sys.stderr)
        if self._count + 1 == WARN_AT:
            frame = user_frame()
            warnings.warn_explicit(
                f"compile: {name} has been recorded {WARN_AT} times, the last time because {reason}. Each recording "
                "costs more than a plain call; set ARRAYX_LOG_RECORDINGS=1 to see every reason",
                RuntimeWarning,
                frame.f_code.co_filename,
                frame.f_lineno,
            )
