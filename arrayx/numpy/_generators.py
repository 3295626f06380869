"""NumPy's random numbers, drawn on the host and handed over as Arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.interop.direct_calls import ANY_SIZE, directly
from arrayx._api.interop.elements import handed_out, wants_dialect
from arrayx._api.interop.host_calls import arrays_in, as_written, is_tracked, on_host, targets_of
from arrayx._core.outside_draws import refuse_if_reused
from arrayx._transforms.compiled.following import unrepeatable
from arrayx.numpy._calls import as_array

# The positional parameters of the methods that can write.
_PARAMETERS = {
    "shuffle": ("x",),
    "random": ("size", "dtype", "out"),
    "standard_normal": ("size", "dtype", "out"),
    "standard_exponential": ("size", "dtype", "method", "out"),
    "standard_gamma": ("shape", "size", "dtype", "out"),
}
_SOURCES = {"shuffle": "x", "permutation": "x", "choice": "a"}  # the array that these rearrange
# Draws that NumPy computes from a standard one, so that tracked parameters get a gradient and the same numbers:
# the standard draw, each parameter's default, and the formula.
_DERIVED: dict[str, tuple[str, dict[str, float], Callable[..., Any]]] = {
    "normal": ("standard_normal", {"loc": 0.0, "scale": 1.0}, lambda z, loc, scale: loc + scale * z),
    "lognormal": ("standard_normal", {"mean": 0.0, "sigma": 1.0}, lambda z, m, sigma: ax.exp(m + sigma * z)),
    "uniform": ("random", {"low": 0.0, "high": 1.0}, lambda u, low, high: low + (high - low) * u),
    "exponential": ("standard_exponential", {"scale": 1.0}, lambda e, scale: scale * e),
}


def _derived(source: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    standard, defaults, formula = _DERIVED[name]
    given = {**defaults, "size": None, **dict(zip([*defaults, "size"], args)), **kwargs}
    parameters = [as_array(given[key]) for key in defaults]
    if name != "uniform":
        parameters[-1] = ax.require(parameters[-1], parameters[-1] >= 0, f"{name}: the scale is negative")
    shape = ax.broadcast_shapes(*[x.shape for x in parameters]) if given["size"] is None else given["size"]
    with ax.default_device("cpu"):
        draws = ax.asarray(np.asarray(getattr(source, standard)(shape)))
    return formula(draws, *[ax.broadcast_to(x, draws.shape) for x in parameters])


def _rearranged(source: Any, name: str, x: Array, args: Any, kwargs: dict[str, Any]) -> Any:
    """`shuffle`, `permutation` or `choice` of an Array: NumPy draws the positions."""
    axis = args[0] if args and name != "choice" else kwargs.pop("axis", 0)
    if name == "choice":
        if len(args) > 3:  # after size, replace and p
            axis, args = args[3], (*args[:3], 0, *args[4:])
        return ax.take(
            x, as_array(on_host(source.choice, "numpy.random.choice", (x.shape[axis], *args), kwargs)), axis
        )
    result = ax.take(x, as_array(source.permutation(x.shape[axis])), axis)
    if name == "permutation":
        return result
    x[...] = result
    return None


def _method(kind: type, name: str) -> Callable[..., Any]:
    names = _PARAMETERS.get(name, ())

    @as_written
    def drawn(source: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if name in _DERIVED and any(map(is_tracked, arrays_in((args, kwargs)))):
            return _derived(source, name, args, kwargs)
        if name in _SOURCES and args and isinstance(args[0], Array) and args[0].ndim:
            return _rearranged(source, name, args[0], args[1:], kwargs)
        return on_host(getattr(source, name), f"numpy.random.{name}", args, kwargs, names=names)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        original = getattr(self._source, name)
        if kwargs and not args and _SOURCES.get(name) in kwargs:
            args = (kwargs.pop(_SOURCES[name]),)
        unrepeatable()
        if name == "get_state" or (name == "shuffle" and not (args and isinstance(args[0], Array))):
            return original(*args, **kwargs)  # a state stays NumPy's, and a list is shuffled where it is
        if name not in ("seed", "set_state"):
            refuse_if_reused(f"numpy.random.{name}")
        if not wants_dialect():
            return drawn(self._source, args, kwargs)
        targets = targets_of(original, names, args, kwargs) if names or kwargs else ()
        if (result := directly(original, args, kwargs, ANY_SIZE, targets)) is not NotImplemented:
            return result
        result = drawn(self._source, args, kwargs)
        return result if any(result is x for x in targets) else handed_out(result, (args, kwargs))

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`numpy.random.{kind.__name__}.{name}`, with Arrays in the place of ndarrays."
    return method


def _with_methods(cls: Any) -> Any:
    """NumPy's methods call each other and expect ndarrays, so each goes to a plain proxy with the same state."""
    (kind,) = cls.__bases__
    for name in dir(kind):
        if not name.startswith("_") and callable(getattr(kind, name)) and name not in vars(cls):
            setattr(cls, name, _method(kind, name))
    cls.__module__ = "arrayx.numpy.random"
    return cls


@_with_methods
class Generator(np.random.Generator):
    """NumPy's generator, with its numbers for its seeds, as Arrays."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        super().__init__(bit_generator)
        self._source = np.random.Generator(bit_generator)

    def spawn(self, n_children: int) -> list[Any]:
        """Independent generators."""
        return [Generator(child) for child in self.bit_generator.spawn(n_children)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.bit_generator,)


@_with_methods
class RandomState(np.random.RandomState):
    """NumPy's legacy generator, with its numbers for its seeds, as Arrays."""

    def __init__(self, seed: Any = None) -> None:
        is_state = isinstance(seed, np.random.RandomState)
        self._source = (
            seed if is_state else on_host(np.random.RandomState, "numpy.random.RandomState", (seed,), {})
        )
        super().__init__(self._source._bit_generator)

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, (self._source,)


def default_rng(seed: Any = None) -> Generator:
    """A `Generator` that draws what `numpy.random.default_rng(seed)` would."""
    if isinstance(seed, Generator):
        return seed
    return Generator(on_host(np.random.default_rng, "numpy.random.default_rng", (seed,), {}).bit_generator)


shared = RandomState(np.random.rand.__self__)  # type: ignore[attr-defined]
