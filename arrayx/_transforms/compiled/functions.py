"""Compiled functions, and their recordings."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
import sys
import warnings
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from arrayx._api.arguments.default_dtype import Default
from arrayx._api.arguments.operands import as_array
from arrayx._base import trees
from arrayx._base.caches import Cache
from arrayx._base.call_sites import user_frame, user_line
from arrayx._base.settings import LOG_RECORDINGS
from arrayx._base.spans import is_symbolic
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.modes import current_device, modes, setting
from arrayx._core.tracing import kind_of
from arrayx._transforms.arguments import check_callable
from arrayx._transforms.compiled.families import Family
from arrayx._transforms.compiled.state import VALUES, Key, State, token
from arrayx._transforms.compiled.variants import Variant

F = TypeVar("F", bound=Callable[..., Any])

MAX_SIGNATURES = 64
MAX_VARIANTS = 8  # of one signature, told apart by their guards
WARN_AT = 10  # recordings


class _Signature(NamedTuple):
    structure: trees.Structure
    arguments: tuple[object, ...]
    modes: tuple[object, ...]
    state: Key


def _why(old: _Signature, new: _Signature, leaves: list[Any], state: State) -> str:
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
    if old.state != new.state:
        return f"{state.paths[new.state.first_difference(old.state)]} has changed"
    return "its recording was not kept"


class Compiled:
    """What `compile` returns for a function."""

    __slots__ = ("__dict__", "__weakref__", "_recordings")
    _unread_in_compile = frozenset({"_recordings", "_plain"})
    __wrapped__: Callable[..., Any]

    def __init__(self, fun: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fun, updated=())
        self._recordings = _Recordings(fun)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._recordings.call(args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        named: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            named = getattr(named, part, None)
        if named is not self:
            return Compiled, (self.__wrapped__,)
        # A worker of joblib's has another `__main__`, so cloudpickle must find a function to send whole.
        is_in_script = self.__module__ == "__main__" and type(self.__wrapped__) is FunctionType
        return (_around, (self._plain,)) if is_in_script else name

    @functools.cached_property
    def _plain(self) -> Any:
        """The function, under a name by which pickle finds it."""
        fun: Any = self.__wrapped__
        plain = FunctionType(fun.__code__, fun.__globals__, fun.__name__, fun.__defaults__, fun.__closure__)
        plain.__kwdefaults__, plain.__qualname__ = fun.__kwdefaults__, f"{fun.__qualname__}._plain"
        vars(plain).update(vars(fun))
        return plain

    def __deepcopy__(self, memo: dict[int, Any]) -> Compiled:
        fun = copy.deepcopy(self.__wrapped__, memo)
        return self if fun is self.__wrapped__ else memo.get(id(self)) or Compiled(fun)

    def __repr__(self) -> str:
        return f"compile({self.__wrapped__!r})"


def _around(plain: Any) -> Compiled:
    """The compiled function of this process that a `_plain` one belongs to, or else a new one."""
    with contextlib.suppress(AttributeError):
        owner = operator.attrgetter(plain.__qualname__.removesuffix("._plain"))(sys.modules["__main__"])
        if isinstance(owner, Compiled) and vars(owner).get("_plain") is plain:
            return owner
    return Compiled(plain)


class _Recordings:
    def __init__(self, fun: Callable[..., Any]) -> None:
        self._fun = fun
        self._variants: Cache[_Signature, list[Variant]] = Cache(MAX_SIGNATURES)
        self._states: Cache[Hashable, State] = Cache(4)
        self._families: Cache[_Signature, Family] = Cache(MAX_VARIANTS)
        self._last: _Signature | None = None
        self._count = 0

    def _state(self, args: tuple[Any, ...], objects: list[Any]) -> State:
        """The state that the function and the objects among its arguments lead to."""
        direct = [x if any(x is y for y in objects) else None for x in args] if objects else []
        key = (*map(id, direct), *map(id, objects))
        state = self._states.get(key)
        if state is None or not state.is_current():
            nested = [y for y in objects if not any(x is y for x in direct)]
            state = self._states.put(key, State(self._fun, direct, nested))
        return state

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if modes.hooks or modes.anomaly:
            return self._unrecorded(args, kwargs)
        leaves, structure = trees.flatten((args, kwargs, modes.row))
        objects: list[Any] = []
        kinds: list[object] = []
        arrays, converted = [], False
        for k, leaf in enumerate(leaves):
            if isinstance(leaf, np.ndarray):
                leaf = leaves[k] = as_array(leaf, "compile")
                converted = True
            if isinstance(leaf, Array):
                arrays.append(leaf)
                kinds.append(kind_of(live(leaf)))
            elif isinstance(leaf, VALUES):
                kinds.append(token(leaf))
            else:
                kinds.append(next((j for j, other in enumerate(objects) if other is leaf), len(objects)))
                objects.append(leaf)
        state = self._state(args, objects)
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
        signature = _Signature(structure, tuple(kinds), around, state.key)
        variants = self._variants.get(signature) or []
        found: list[Any] | str = ""
        for variant in variants:
            found = variant.gather(arrays, state)
            if not isinstance(found, str):
                break
        else:
            variant, found = self._new_variant(signature, leaves, state, found)
            if state.bits_hold():  # else it has drawn from a generator, or written to an ndarray
                self._variants.put(signature, [variant, *variants[: MAX_VARIANTS - 1]])
        self._last = signature
        if isinstance(found, str) or not variant.can_run(found):
            return self._unrecorded(
                *(trees.unflatten(structure, leaves)[:2] if converted else (args, kwargs))
            )
        if modes.trace is not None:
            for owner, attribute, _ in variant.guards:
                compile_guard(owner, attribute)
        return variant.run(found, state, (args, kwargs))

    def _new_variant(
        self, signature: _Signature, leaves: list[Any], state: State, reason: object
    ) -> tuple[Variant, list[Any] | str]:
        """One for other sizes made to fit, or else a new recording; and what it gathers."""
        arrays = [x for x in leaves if isinstance(x, Array)]
        shapes = [x.shape for x in arrays]
        is_concrete = not is_symbolic(tuple(shapes))
        family = self._family(signature, leaves) if is_concrete else Family()
        for variant in family.variants(shapes):
            if not isinstance(found := variant.gather(arrays, state), str):
                return variant, found
        if self._last is not None and is_concrete:
            self._report(reason or _why(self._last, signature, leaves, state))
        record = functools.partial(Variant, self._fun, leaves, signature.structure, state)
        variant = record()
        if is_concrete and modes.trace is None and state.bits_hold() and state.is_current():
            if not state.may_look_up_numbers():  # a miss compares nothing, so it would leave no condition
                family.learn(shapes, variant, record)
        return variant, variant.gather(arrays, state, guarded=False)

    def _family(self, signature: _Signature, leaves: list[Any]) -> Family:
        kinds: Any = signature.arguments
        ranks = [(x.ndim, *kind[1:]) if isinstance(x, Array) else kind for x, kind in zip(leaves, kinds)]
        outline = signature._replace(arguments=tuple(ranks))
        return self._families.get(outline) or self._families.put(outline, Family())

    def _unrecorded(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with setting("unrecorded", True):
            return self._fun(*args, **kwargs)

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


def compile(fun: F) -> F:
    """A function that does what `fun` does as one XLA program, and runs its Python only to record it.

    It is recorded again when the shapes, dtypes or devices of the arrays change, or the other arguments, grad mode,
    autocast, the default dtype, or the Python state that `fun` can reach. Its writes and assignments are repeated.
    Where only sizes keep changing, one recording serves for them all if it can. Values cannot be read inside.
    Of a module, it returns a module with the same members.
    """
    check_callable("compile", fun)
    compiled: Any = Compiled(fun)
    return fun._called_as(compiled) if hasattr(type(fun), "_called_as") else compiled  # type: ignore[attr-defined, no-any-return]


def compile_guard(owner: object, attribute: str, /) -> None:
    """Record the running `compile` again whenever an attribute has another value than now.

    It is for state that `compile` cannot find by itself. Outside a recording, this does nothing.
    """
    trace, key = modes.trace, (id(owner), attribute)
    while trace is not None and key not in trace.guards:
        trace.guards[key] = owner, attribute, None  # the attribute may be a property that calls this
        trace.guards[key] = owner, attribute, getattr(owner, attribute)
        trace = trace.parent
