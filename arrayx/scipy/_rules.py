"""The table of rules, and the forms in which they stand for SciPy's functions, classes and objects."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from arrayx import Array
from arrayx._implicit.attached import beside, is_tracked
from arrayx._implicit.formulas import Holder, derived, hosted, needs_formula, no_gradient, sources_in
from arrayx._interop.scipy_calls import routed

F = TypeVar("F", bound=Callable[..., Any])

# By path below `scipy`. A rule is called with SciPy's function or class, and then the user's arguments. For any other
# object it is called once, and gives what stands for that.
WITH_RULES = (
    "integrate",
    "interpolate",
    "linalg",
    "ndimage",
    "optimize",
    "signal",
    "sparse",
    "spatial",
    "special",
    "stats",
)
RULES: dict[str, Callable[..., Any]] = {}


def rule(module: str, names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        RULES.update({f"{module}.{name}": function for name in names.split()})
        return function

    return register


def plainly(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """SciPy's own function or method, given arrays as dispatch gives them."""
    if sources_in([*args, kwargs]):
        return routed(original)(*map(_own, args), **{key: _own(value) for key, value in kwargs.items()})
    return original(*map(_own, args), **{key: _own(value) for key, value in kwargs.items()})


def _own(value: Any) -> Any:
    if not isinstance(value, Holder):
        return value
    if any(map(is_tracked, value._sources)):
        raise no_gradient("This function of SciPy's", f"a {type(value._own).__name__}")
    return value._own


def _by_formula(formula: Callable[..., Any], rtol: float, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if needs_formula(sources_in([*args, kwargs])):
        return derived(original.__name__, original, formula, args, kwargs, rtol=rtol)
    return plainly(original, *args, **kwargs)


def formula(module: str, names: str = "", rtol: float = 1e-6) -> Callable[[F], F]:
    """Make a function the source of derivatives for those of SciPy's with its name, or with `names`."""

    def register(function: F) -> F:
        rule(module, names or function.__name__)(functools.partial(_by_formula, function, rtol))
        return function

    return register


def _class_for(original: type, make: Callable[..., Any]) -> type:
    """A class that makes what the rule does, and otherwise passes for SciPy's: in `isinstance`, and as a base."""

    class Meta(type(original)):  # type: ignore[misc]
        def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
            return make(original, *args, **kwargs) if cls is made else super().__call__(*args, **kwargs)

        def __instancecheck__(cls, other: Any) -> bool:
            return isinstance(other, original) if cls is made else bool(super().__instancecheck__(other))

        def __subclasscheck__(cls, other: Any) -> bool:
            return original in other.__mro__ if cls is made else bool(super().__subclasscheck__(other))

    made: type = Meta(original.__name__, (original,), {"__doc__": original.__doc__})
    return made


def replacement(path: str, original: Any, found: Callable[..., Any] | None) -> Any:
    if isinstance(original, type):
        return original if found is None else _class_for(original, found)
    if not (callable(original) and hasattr(original, "__name__")):
        return original if found is None else found(original)

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (found or plainly)(original, *args, **kwargs)

    call.__name__ = call.__qualname__ = path.rpartition(".")[2]
    if isinstance(original, np.ufunc):
        vars(call).update(
            {name: getattr(original, name) for name in dir(np.ufunc) if not name.startswith("_")}
        )
    return call


_FOLLOWED: dict[str, type[Followed]] = {}


def rebuilt(kind: str, state: dict[str, Any]) -> Followed:
    """Stored pickles name this function, and hold the name of a subclass of `Followed`."""
    for package in WITH_RULES:
        if kind not in _FOLLOWED:
            importlib.import_module(f"arrayx.scipy._{package}")
    made = object.__new__(_FOLLOWED[kind])
    vars(made).update(state)
    return made


class Followed(Holder):
    """One of SciPy's objects, with rules for some methods. If it holds tracked values, the others are refused."""

    _constants: tuple[str, ...] = ()  # attributes that do not depend on those values

    def __init_subclass__(cls) -> None:
        _FOLLOWED[cls.__name__] = cls

    def __init__(self, own: Any, sources: Sequence[Array] = (), **state: Any) -> None:
        vars(self).update(_own=own, _sources=list(sources), **state)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._own)

    def _derived(
        self, name: str, formula: Callable[..., Any], args: Any, kwargs: Any, rtol: float = 1e-6
    ) -> Any:
        method = getattr(self._own, name)
        if needs_formula([*sources_in([*args, kwargs]), *self._sources]):
            return derived(
                f"{type(self._own).__name__}.{name}", method, formula, args, kwargs, self._sources, rtol
            )
        return self._plainly(method, *args, **kwargs)

    def _plainly(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = plainly(method, *args, **kwargs)
        return beside(result, *self._sources) if self._sources and type(result) is np.ndarray else result

    def __getattr__(self, name: str) -> Any:
        if name in ("_own", "_sources"):
            raise AttributeError(name)
        value = getattr(self._own, name)
        if name not in self._constants and not name.startswith("__") and any(map(is_tracked, self._sources)):
            raise no_gradient(type(self._own).__name__, name)
        return functools.partial(self._plainly, value) if hasattr(value, "__self__") else value

    def __setattr__(self, name: str, value: Any) -> None:
        if any(map(is_tracked, [*sources_in(value), *self._sources])) and name not in self._constants:
            raise no_gradient(type(self._own).__name__, f"an assignment to {name}")
        setattr(self._own, name, hosted(value))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return rebuilt, (type(self).__name__, vars(self))

    def __dir__(self) -> list[str]:
        return dir(self._own)

    def __repr__(self) -> str:
        return repr(self._own)
