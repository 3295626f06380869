"""One call into scikit-learn or SciPy: choosing its route before it starts, and running it there."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from types import FunctionType, GeneratorType, TracebackType
from typing import Any, NamedTuple

import numpy as np

from arrayx._api.interop.to_numpy import loses_gradient
from arrayx._base.call_sites import uncounted
from arrayx._base.counters import count_routes, counters
from arrayx._base.devices import Device
from arrayx._base.dtypes import HALVES
from arrayx._core.array import Array
from arrayx._core.dispatch import common_device
from arrayx._core.escapes import LOST
from arrayx._core.modes import setting
from arrayx._interop.borders import Border, is_bound_to_arrayx
from arrayx._interop.contents import PLAIN, SCALARS, arrays_in, converted, is_numeric

NOT_PORTED = "not written for the array API"
LARGE_ENOUGH = 1 << 20  # bytes; a smaller ndarray cannot earn its way to a device and back
_WHERE = f"where a tracked array's {LOST}"
_WRITTEN_TO = ("out", "output")


class Offload(NamedTuple):
    """Where calls on ndarrays are taken if they can use it, and from how many bytes on."""

    device: Device
    least: int = LARGE_ENOUGH


class Scope(NamedTuple):
    """What a call has to know of the calls around it."""

    call: Call | None = None
    is_native: bool = False  # whether the library is computing with Arrays
    offload: Offload | None = None
    is_declined: bool = False  # whether the user has switched scikit-learn's own dispatch off


class Process:
    scope: Scope | None = None  # around the outermost calls of every thread, under `python -m arrayx run`


current: ContextVar[Scope | None] = ContextVar("the scope of dispatch", default=None)


@contextmanager
def inside(scope: Scope | None) -> Iterator[None]:
    token = current.set(scope)
    try:
        yield
    finally:
        current.reset(token)


def obstacle_in(value: Any) -> str | None:
    """Why a library cannot take an argument beside Arrays, as far as its type tells."""
    if type(value) in SCALARS or isinstance(value, np.dtype | np.random.Generator | np.random.RandomState):
        return None
    if isinstance(value, Array) or is_numeric(value):
        return "half precision" if value.dtype in HALVES else None if value.size else "an empty array"
    if type(value) in (list, tuple):
        return next(filter(None, map(obstacle_in, value[:32])), None)
    if type(value) is np.ndarray:
        return f"an ndarray of {'strings' if value.dtype.kind in 'UST' else value.dtype}"
    return f"a {type(value).__name__}" if hasattr(value, "shape") else None


def arrays_win(original: FunctionType) -> Callable[..., Any]:
    """A library's `array_namespace`, in which Arrays win over ndarrays, whatever its switch says."""

    def array_namespace(*arrays: Any, **options: Any) -> Any:
        for array in arrays:
            if isinstance(array, Array):
                return sys.modules["arrayx"]
        return original(*arrays, **options)

    return array_namespace


class Entry:
    """A function or method of a library. It is called in the place of the original."""

    def __init__(self, kind: type[Call], name: str, owner: type | None, original: Callable[..., Any]) -> None:
        """`owner` is the class that defines it, if its first argument is an instance."""
        self.kind, self.name, self.owner, self.original = kind, name, owner, original

    @functools.cached_property
    def positional(self) -> list[str]:
        try:
            parameters = inspect.signature(self.original).parameters
        except ValueError:  # it is written in C
            return []
        return [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]

    @uncounted
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        scope = current.get() or Process.scope
        given = (*args, *kwargs.values()) if kwargs else args
        has_arrays = not PLAIN.issuperset(map(type, given)) and arrays_in(given)
        if not (has_arrays or (scope is not None and self.kind.is_concerned(scope, given))):
            return self.original(*args, **kwargs)
        call = self.kind(self, args, kwargs, scope or Scope())
        with call:
            return call.returned(call.function(*call.args, **call.kwargs))

    def __reduce__(self) -> tuple[Any, ...]:
        """A class that is pickled with its code must load where arrayx is absent."""
        return operator.getitem, ((self.original,), 0)


class Call:
    """A call while dispatch is on. A subclass says what one library can do with Arrays.

    - *Native*: the library computes with Arrays, on their device.
    - *NumPy*: it gets ndarrays, and the results go to the device of the data.
    - *Offloaded*: it was given ndarrays, computes with Arrays, and the results go back to NumPy.
    """

    # What a subclass decides.

    has_steps = False  # whether it passes its arguments on to calls that choose their own routes
    has_estimators = False  # whether it calls other estimators
    advice = "call .detach() first"

    @staticmethod
    def is_concerned(scope: Scope, given: tuple[Any, ...]) -> bool:
        """Whether a call without Arrays may have anything to do in a scope."""
        if scope.offload is None:
            return False
        return any(getattr(x, "nbytes", 0) >= scope.offload.least for x in given if type(x) is np.ndarray)

    def is_transparent(self) -> bool:
        """Whether it is a part of the call around it."""
        return False

    def obstacle(self) -> str | None:
        """Why it is not known to give the same answer with Arrays."""
        raise NotImplementedError

    def may_keep_gradients(self) -> bool:
        """Whether to try Arrays despite an obstacle, when NumPy cannot stand in for them."""
        return True

    def may_be_offloaded(self) -> bool:
        return True

    def is_decided_by_state(self) -> bool:
        """Whether the arrays of the instance, rather than of the arguments, say where the results belong."""
        raise NotImplementedError

    def state(self) -> list[Array]:
        """The arrays of the instance that the call can read."""
        return arrays_in([self.subject])

    def for_numpy(self, name: str, value: Any) -> Any:
        return converted(value, self.border.to_numpy, self.border.constants_to_numpy)

    def for_device(self, name: str, value: Any) -> Any:
        return converted(value, self.border.to_device)

    def stand_in(self) -> Any:
        """The instance, or an object like it whose arrays suit the route."""
        raise NotImplementedError

    def switched(self, is_native: bool) -> AbstractContextManager[Any]:
        """The library's own switch, set for the route."""
        return nullcontext()

    def brings_results_back(self) -> bool:
        return True

    # The route.

    def __init__(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any], outer: Scope) -> None:
        self.entry, self.function, self.args, self.kwargs, self.outer = (
            entry,
            entry.original,
            args,
            kwargs,
            outer,
        )
        self.first = int(
            entry.owner is not None and bool(args)
        )  # the place of the first argument after `self`
        self.subject = args[0] if self.first else None
        self.used = self.subject  # or its stand-in
        self.is_native = self.is_offloaded = False
        self.reason: str | None = None
        self.refusal: BaseException | None = None  # of a step, which a search would only score as NaN
        self.border = Border(None)
        self.exits = ExitStack()

    @property
    def title(self) -> str:
        name = self.entry.name
        if self.subject is None:
            return name
        return type(self.subject).__name__ + ("" if name in ("__init__", "__call__") else f".{name}")

    @property
    def computes_itself(self) -> bool:
        """Whether the calls inside it are the library's own way with Arrays."""
        return self.is_native and not self.has_steps and not self.has_estimators

    @functools.cached_property
    def named(self) -> dict[str, Any]:
        """The arguments that were given, apart from the instance."""
        names = self.entry.positional
        given = {
            names[k] if k < len(names) else str(k): self.args[k] for k in range(self.first, len(self.args))
        }
        return given | self.kwargs

    def __enter__(self) -> None:
        if self.is_transparent():
            return
        with ExitStack() as self.exits:
            self._start()
            self.exits = self.exits.pop_all()

    def _start(self) -> None:
        own, state = arrays_in(self.named.values(), objects=False), self.state()
        deciding = own or (state if state and self.is_decided_by_state() else [])
        is_bound = any(map(is_bound_to_arrayx, own + state))
        offload = self.outer.offload
        if deciding or is_bound:
            arrays = deciding or state
            committed = [x for x in arrays if x._committed]
            traits = functools.reduce(operator.or_, [x._traits for x in arrays])
            self.border = Border(common_device(self.title, committed[:1] or arrays), traits)
            self.reason = "array_api_dispatch is off" if self.outer.is_declined else self.obstacle()
            if is_bound and self.reason and not self.may_keep_gradients():
                raise self._refused()
            self.is_native = is_bound or not self.reason
            offload = (
                None if self.is_native or self.outer.is_declined else offload or Offload(arrays[0].device)
            )
        elif offload is not None and not self.has_steps:
            self._consider(offload)
        has_arrays = self.is_native or own or state or arrays_in([*self.args, *self.kwargs.values()])
        if has_arrays or self.reason:
            self._count(calls=1)
            self.exits.callback(
                lambda: self._count(0, self.border.bytes_to_numpy, self.border.bytes_to_device)
            )
        if has_arrays:
            self._convert()
        scope = Scope(self, self.is_native, offload if self.has_estimators and not self.is_native else None)
        self.exits.enter_context(inside(scope._replace(is_declined=self.outer.is_declined)))
        if has_arrays or self.outer.is_native:
            self.exits.enter_context(self.switched(self.is_native))
        if self.is_native:
            self.exits.enter_context(setting("device", self.border.device))
            self.exits.enter_context(setting("as_written", True))
            self.exits.enter_context(setting("neutral", True))

    def _consider(self, offload: Offload) -> None:
        """Take a call on ndarrays to the device, if its caller cannot tell."""
        if not any(is_numeric(value) and value.nbytes >= offload.least for value in self.named.values()):
            return
        if self.named.get("copy") is False or any(self.named.get(name) is not None for name in _WRITTEN_TO):
            self.reason = "it writes to its arguments"
        else:
            self.reason = self.obstacle() or (
                None if self.may_be_offloaded() else "it needs the caller's ndarrays"
            )
            if self.reason is None:
                self.is_native = self.is_offloaded = True
                self.border = Border(offload.device)

    def _convert(self) -> None:
        self.exits.callback(self.border.write_back)
        convert = self.for_device if self.is_native else self.for_numpy
        values = [convert(name, value) for name, value in self.named.items()]
        if self.is_native:
            values = [converted(value, self.border.as_ndarray) for value in values]
        if self.subject is not None and self.entry.name != "__init__":
            self.used = self.stand_in()
        count = len(self.args) - self.first
        self.args = (*[self.used] * self.first, *values[:count])
        self.kwargs = dict(zip(self.kwargs, values[count:]))

    def returned(self, result: Any) -> Any:
        if self.refusal is not None:
            raise self.refusal
        if result is self.used and self.subject is not None:
            return self.subject
        if self.is_offloaded:
            convert = functools.partial(converted, convert=self.border.result_to_numpy)
        elif (
            self.border.device is None or self.outer.is_declined or (self.is_native and self.outer.is_native)
        ):
            return result
        elif self.is_native:
            convert = functools.partial(converted, convert=self.border.in_its_kind)
        elif self.brings_results_back():
            convert = functools.partial(converted, convert=self.border.to_device)
        else:
            return result
        return (convert(item) for item in result) if isinstance(result, GeneratorType) else convert(result)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.exits.close()
        if not isinstance(error, Exception) or error is self.refusal:
            return
        if self.refusal is not None:
            raise self.refusal from None
        if self.border.device is None or (_WHERE in str(error) and not self.computes_itself):
            return
        if LOST in str(error) or (self.is_native and self.reason and not self.has_steps):
            raise self._refused() from error

    def _refused(self) -> Exception:
        why = (
            f"{self.title} runs on NumPy ({self.reason})"
            if self.reason
            else f"{self.title} has a step on NumPy"
        )
        bound = list(filter(is_bound_to_arrayx, arrays_in(self.named.values(), objects=False) + self.state()))
        if bound and not any(map(loses_gradient, bound)):
            return TypeError(f"{why}, which needs values, and inside vmap or compile there are none")
        refusal = RuntimeError(f"{why}, {_WHERE}; {self.advice}")
        self.tell_outer_calls(refusal)
        return refusal

    def tell_outer_calls(self, refusal: Exception) -> None:
        outer = self.outer.call
        while outer is not None and (outer.has_steps or outer.has_estimators):
            outer.refusal, outer = refusal, outer.outer.call

    def _count(self, calls: int, to_numpy: int = 0, to_device: int = 0) -> None:
        outer = self.outer.call
        if self.is_native and outer is not None and outer.computes_itself:
            return
        if self.is_native:
            route, reason = (
                "steps" if self.has_steps else str(self.border.device),
                "tracked" * bool(self.reason),
            )
        else:
            route, reason = "NumPy", self.reason or "the data are NumPy's"
        is_from_accelerator = self.border.device is not None and self.border.device._is_accelerator
        counters["host_fallbacks"] += calls * (is_from_accelerator and not self.is_native)
        count_routes([(self.title, route, reason, calls, to_numpy, to_device)])
