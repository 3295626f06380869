"""What users get from NumPy's functions and methods: results in NumPy's dialect, with 0-d ones as values."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from arrayx._api.aliasing.memory_order import base_of, laid_out_as, order_in, order_of
from arrayx._api.aliasing.views import in_dialect
from arrayx._api.interop.direct_calls import ANY_SIZE, FUSES, VIEWS, directly, in_front_of
from arrayx._api.interop.host_calls import WRITING, arrays_in, is_writer, mapped, positional_names, targets_of
from arrayx._api.interop.to_python import values
from arrayx._base.devices import META
from arrayx._base.dtypes import KIND
from arrayx._base.errors import is_strict, quiet
from arrayx._base.traits import DIALECT, NDARRAY, NUMPY as NUMPY
from arrayx._base.wording import MISTAKES
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import live
from arrayx._core.modes import setting, wants_dialect as wants_dialect
from arrayx._core.payloads import is_on_the_host, memory_of, read, shadow_of
from arrayx._core.tracers import set_dialect

F = TypeVar("F", bound=Callable[..., Any])

# The classes of 0-d values, by the kind of their dtype if they are plain numbers, and under None otherwise.
VALUE_CLASSES: dict[str | None, Any] = {}
# A formula may have a keyword that the installed NumPy lacks, and otherwise says what to write in its place.
_UNKNOWN = "unexpected keyword"


def element(x: Array) -> Any:
    """A fresh 0-d result as a value, if it is an ndarray: NumPy's scalar where its dialect allows."""
    dialect = x._traits & DIALECT
    if dialect not in (NDARRAY, NUMPY):
        return x
    is_number = is_on_the_host(current := live(x))
    if is_number and dialect == NUMPY:
        return read(current, "item")[()]
    x.__class__ = VALUE_CLASSES.get(KIND[x.dtype] if is_number else None, VALUE_CLASSES[None])
    return x


def handed_out(result: Any, given: Any = (), gives_scalars: bool = True, dialect: int = NUMPY) -> Any:
    """A formula's results as a user gets them. Only those among the `given` arguments are not fresh.

    With a `dialect` of 0, they keep their own.
    """
    if isinstance(result, Array) and result.ndim and (not dialect or result._traits & DIALECT == dialect):
        return result
    known = set(map(id, arrays_in(given)))

    def one(y: Any) -> Any:
        if not isinstance(y, Array):
            return y
        if id(y) in known:
            return y if not dialect or y._traits & DIALECT == NDARRAY else in_dialect(y, dialect)
        y = set_dialect(y, dialect) if dialect else y
        return element(y) if gives_scalars and not y.ndim else y

    return mapped(result, one)


def check_as_numpy(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    """Let NumPy's own function meet the floating-point errors of a call, and report them as `errstate` asks."""

    def copied(value: Any) -> Any:
        host = values(value, "errstate") if isinstance(value, Array) else value
        return host.copy() if isinstance(host, np.ndarray) else host

    if any(True for _ in arrays_in((args, kwargs))):
        function(*mapped(args, copied), **mapped(kwargs, copied))


def check_cast_as_numpy(value: Any, dtype: Any) -> None:
    """`check_as_numpy` for a conversion to a dtype, which may be none."""
    if dtype is not None and getattr(value, "dtype", None) != dtype:
        np.array(mapped(value, lambda x: values(x, "errstate") if isinstance(x, Array) else x), dtype)


def _compact(y: Any, args: tuple[Any, ...]) -> Any:
    """A fresh result in memory of its own order, where a formula has ended in a view of a temporary."""
    if not isinstance(y, Array) or base_of(y) is None or y.is_contiguous():
        return y
    if any(alias_of(x).storage is alias_of(y).storage for x in arrays_in(args)):
        return y
    memory = memory_of(y)
    is_shared = memory is not None and any(
        isinstance(x, np.ndarray) and np.may_share_memory(x, memory) for x in args
    )
    return y if is_shared else y.contiguous()


def _miniature(value: Any) -> Any:
    """An ndarray that lies as an array does, with at most three elements along each axis."""
    if not isinstance(value, Array):
        return value
    order = order_of(value) or range(value.ndim)
    return np.ones([min(value.shape[k], 3) for k in order], value.dtype).transpose(np.argsort(order))


def _in_numpy_s_order(result: Any, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """A formula's fresh results, in the memory order that NumPy's function gives for operands that lie alike."""
    if function is np.polyfit or not any(
        y.ndim > 1 for y in arrays_in(result)
    ):  # a fit to so little would warn
        return result
    try:
        model = quiet().run(function, *mapped(args, _miniature), **mapped(kwargs, _miniature))
    except Exception:  # another argument goes with the true sizes
        return result
    given = {alias_of(x).storage for x in arrays_in((args, kwargs))}

    def arranged(y: Any, like: Any) -> Any:
        if not isinstance(y, Array) or y.ndim != np.ndim(like) or alias_of(y).storage in given:
            return y
        order = order_in(np.asarray(like))
        return (
            y if order in (None, order_of(y)) else laid_out_as(y.permute(order).clone().contiguous(), order)
        )

    return tuple(map(arranged, result, model)) if type(result) is tuple else arranged(result, model)


def _words(error: Exception) -> str:
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def _bytes_of(shape: Any) -> float:
    if type(shape) is int:
        return 8 * shape
    sizes = shape if type(shape) in (tuple, list) else (shape,)
    return 8 * math.prod([int(size) for size in sizes if type(size) in (int, np.int64)])


class Counterpart:
    """A function or method of NumPy's, its formula on arrays, and the decision between the two for a user's call."""

    __slots__ = (
        "original",
        "formula",
        "limit",
        "gives_scalars",
        "is_method",
        "names",
        "_harmless",
        "_makes",
        "_casts",
    )

    def __init__(
        self,
        original: Callable[..., Any],
        formula: Callable[..., Any],
        limit: float,
        gives_scalars: bool = True,
        is_method: bool = False,
        names: Sequence[str] | None = None,
    ) -> None:
        """`limit` is as in `direct_calls`. `names` are the positional parameters, if the formula hides them."""
        self.original, self.formula, self.limit = original, formula, limit
        self.gives_scalars, self.is_method = gives_scalars, is_method
        self.names = names = positional_names(formula) if names is None else names
        risky = [k for k, name in enumerate(names) if name in WRITING]
        self._harmless = (
            -1 if is_writer(original) else min(risky, default=1 << 30)
        )  # so many arguments write nothing
        self._casts = tuple(names[1:2]) == ("dtype",)
        self._makes = tuple(names[:1]) == ("shape",)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        original, limit, first = self.original, self.limit, args[0] if args else None
        may_write = len(args) > self._harmless or (kwargs and not WRITING.isdisjoint(kwargs))
        targets = targets_of(original, self.names, args, kwargs) if may_write else ()
        if limit is VIEWS:
            tries = not isinstance(first, Array)
            if not tries and self._casts and is_strict():
                check_cast_as_numpy(first, args[1] if args[1:] else kwargs.get("dtype"))
        elif is_strict():
            limit, tries = ANY_SIZE, True
        else:
            tries = not self._makes or _bytes_of(first) < limit
        is_reordered = False
        try:
            result = (
                directly(original, args, kwargs, limit, targets, self.is_method) if tries else NotImplemented
            )
            if result is NotImplemented and not (limit is VIEWS or targets or type(original) is np.ufunc):
                is_reordered = any(x.ndim > 1 and order_of(x) for x in arrays_in(args))
                if (
                    is_reordered and limit is FUSES
                ):  # the formula would have to copy its result into that order
                    result = directly(original, args, kwargs, ANY_SIZE, (), self.is_method)
            if result is not NotImplemented:
                return result
        except MISTAKES as error:
            if _UNKNOWN not in str(error):
                self._advise(error, args, kwargs)
                raise
        if limit is not VIEWS and is_strict():
            check_as_numpy(original, args, kwargs)
        return self._by_formula(args, kwargs, targets, is_reordered)

    def described(self, risky: frozenset[str] = frozenset()) -> tuple[Any, ...]:
        """For `in_front_of`. With the limit `VIEWS`, NumPy gets only calls without arrays."""
        return self.original, self.limit, self._harmless, risky | WRITING, self._makes, self.is_method

    def _advise(self, error: Exception, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Add the way out to an error of NumPy's, if the formula meets it too on shapes alone."""

        def outline(value: Any) -> Any:
            return shadow_of(value) if isinstance(value, Array) else value

        if not targets_of(self.original, self.names, args, kwargs):
            try:
                with setting("device", META), setting("grad", False):
                    self.formula(*mapped(args, outline), **mapped(kwargs, outline))
            except Exception as ours:
                if type(ours) is type(error) and str(ours) != str(error) and "meta" not in str(ours):
                    error.add_note(_words(ours))

    def _by_formula(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], targets: Sequence[Any], is_reordered: bool
    ) -> Any:
        try:
            result = self.formula(*args, **kwargs)
        except (*MISTAKES, OverflowError) as error:
            if _UNKNOWN in str(error):
                raise
            try:  # NumPy has the last word on what a formula refuses
                result = directly(self.original, args, kwargs, ANY_SIZE, targets, self.is_method)
            except Exception as theirs:
                theirs.add_note(_words(error))
                raise theirs from None
            if result is NotImplemented:
                raise
            return result
        if targets and any(result is x for x in targets):
            return result
        if self.limit is not VIEWS:
            result = mapped(result, lambda y: _compact(y, (*args, *kwargs.values())))
        if is_reordered:
            result = _in_numpy_s_order(result, self.original, args, kwargs)
        return handed_out(result, (args, kwargs), self.gives_scalars, 0 if self.is_method else NUMPY)


def in_numpy_s_dialect(function: F, counterpart: Counterpart | None = None, viewer: F | None = None) -> F:
    """A function of `arrayx.numpy` as its users call it. For other callers, results have their operands' kind."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not wants_dialect():
            return function(*args, **kwargs)
        if counterpart is None:
            return handed_out(function(*args, **kwargs), (args, kwargs))
        return counterpart(args, kwargs)

    call._counterpart = counterpart  # type: ignore[attr-defined]
    return cast(F, call if counterpart is None else in_front_of(call, counterpart.described, viewer))
