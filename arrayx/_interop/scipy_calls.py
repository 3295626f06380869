"""What SciPy can do with Arrays, and which of its functions are diverted."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from arrayx._api.extensions.sparse import from_scipy
from arrayx._api.interop.to_numpy import to_ndarray
from arrayx._base.call_sites import uncounted
from arrayx._base.dtypes import float32, float64, int64
from arrayx._core.array import Array
from arrayx._interop.contents import arrays_in, converted
from arrayx._interop.diverting import divert, methods_of
from arrayx._interop.routing import NOT_PORTED, Call, Entry, arrays_win, obstacle_in

# SciPy's own table says which functions take other arrays. In these packages, they also compute with them.
_PACKAGES = (
    "constants",
    "differentiate",
    "fft",
    "integrate",
    "linalg",
    "optimize",
    "spatial",
    "special",
    "stats",
)
# Elsewhere, most convert to NumPy inside, or work on a handful of coefficients.
_BESIDES = frozenset(
    """whiten RBFInterpolator fftconvolve oaconvolve hilbert hilbert2 resample envelope gauss_spline freqz freqs
    vectorstrength""".split()  # noqa: SIM905
)
_UNLISTED = ("Rotation", "RigidTransform", "Slerp")  # in the table of SciPy 1.17
_CONVERT_INSIDE = frozenset("dct idct dst idst dctn idctn dstn idstn".split())  # noqa: SIM905
# Options that SciPy has only for NumPy, with the values that are harmless.
_OPTIONS: dict[str, tuple[Any, ...]] = {
    "nan_policy": (),
    "cdf": (),
    "workers": (None,),
    "plan": (None,),
    "overwrite_x": (False,),
    "neighbors": (None,),
    "out": (None,),
}
_SOLVERS = ("optimize", "integrate")
_PRODUCTS = ("__mul__", "__matmul__", "__rmatmul__", "dot")
_OPERATORS = ("__init__", "__call__", "__pow__", "__getitem__", "__setitem__")
_ASK_FOR_TYPES = ("issparse", "isspmatrix", "get_blas_funcs", "get_lapack_funcs", "find_best_blas_type")
# The public functions of `scipy.fft` are objects written in C, which call these.
_FFT_BACK_ENDS = ("scipy.fft._basic_backend", "scipy.fft._realtransforms_backend")
_LEFT_ALONE = frozenset(("tests", "conftest", "datasets"))


def _is_theirs(thing: Any) -> bool:
    return (getattr(thing, "__module__", None) or "").startswith("scipy.")


class _Known:
    seam = False  # whether `array_namespace` is diverted


def _copied(value: Any) -> Any:
    return to_ndarray(value, copy=True)[()] if isinstance(value, Array) else value


class _Callback:
    """A user's function that a solver calls on NumPy, and that may compute with Arrays all the same."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self.__wrapped__(*args, **kwargs)
        return converted(result, _copied) if arrays_in([result]) else result

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)


class ScipyEntry(Entry):
    def __init__(
        self, package: str, public: Any, name: str, owner: type | None, original: Callable[..., Any]
    ) -> None:
        """`public` is the function or class under which SciPy's table lists it."""
        super().__init__(ScipyCall, name, owner, original)
        self.package, self.public = package, public


class ScipyCall(Call):
    entry: ScipyEntry
    advice = "call .detach() first, or see which calls have gradients in arrayx.scipy"

    def _is_ported(self) -> bool:
        return _Known.seam and self._is_listed()

    def _is_listed(self) -> bool:
        public = self.entry.public if self.subject is None else type(self.subject)
        if getattr(public, "__module__", None) in _FFT_BACK_ENDS:
            public = getattr(sys.modules.get("scipy.fft"), self.entry.name, None)
        table = getattr(sys.modules.get("scipy._lib._array_api"), "xp_capabilities_table", {})
        is_listed = not table.get(public, {}).get("np_only", True)
        return is_listed or getattr(public, "__name__", None) in _UNLISTED

    def _special(self) -> Callable[..., Any] | None:
        """arrayx's own form of a function for which SciPy has only a kernel."""
        if self.entry.package != "special" or self.entry.name in ("logsumexp", "softmax", "log_softmax"):
            return None
        return getattr(sys.modules["arrayx.special"], self.entry.name, None)

    def _formula(self) -> Callable[..., Any] | None:
        """SciPy's own way to write such a function with others. It is less accurate than the kernel."""
        table = getattr(sys.modules.get("scipy.special._support_alternative_backends"), "_special_funcs", ())
        for info in table if self.entry.package == "special" else ():
            if getattr(info, "name", None) == self.entry.name and getattr(info, "generic_impl", None):
                return info.generic_impl(sys.modules["arrayx"], None)  # type: ignore[no-any-return]
        return None

    def is_transparent(self) -> bool:
        outer = self.outer.call
        if outer is None or (self.subject is not None and self.subject is outer.used):
            return outer is not None
        # scikit-learn expects ndarrays from the functions that SciPy has only for them.
        is_for_numpy = not self._is_ported() and self.entry.package != "special"
        return is_for_numpy and outer.computes_itself and not isinstance(outer, ScipyCall)

    def is_decided_by_state(self) -> bool:
        return True

    def state(self) -> list[Array]:
        return [] if self.entry.name == "__init__" else super().state()

    def obstacle(self) -> str | None:
        entry, values = self.entry, self.named.values()
        if entry.package == "special" and entry.name not in ("logsumexp", "softmax", "log_softmax"):
            if self._special() is None or self.kwargs or len(self.args) > getattr(entry.original, "nin", 2):
                return NOT_PORTED
            if any(getattr(value, "dtype", float64) not in (float32, float64, int64) for value in values):
                return "its dtype"
            if any(isinstance(value, list | tuple | range) for value in values):
                return "a list"
        elif not self._is_ported() or entry.name in _CONVERT_INSIDE:
            is_waiting = self._is_listed() and not _Known.seam
            return "until arrayx.enable_dispatch() is called" if is_waiting else NOT_PORTED
        elif entry.package not in _PACKAGES and entry.public.__name__ not in _BESIDES:
            return "SciPy computes it in NumPy"
        elif self.subject is not None and entry.name != "__init__":
            return None if self.state() else "the object holds ndarrays"
        for name, value in self.named.items():
            if name in _OPTIONS and not (isinstance(value, str | int | None) and value in _OPTIONS[name]):
                return f"the option {name}"
            if name == "method" and not isinstance(value, str | None):
                return f"a {type(value).__name__}"
            if callable(value) and (entry.package == "stats" or entry.name in ("qmc_quad", "fixed_quad")):
                return "it calls a function of yours"
        return next(filter(None, map(obstacle_in, values)), None)

    def _is_sparse_product(self) -> bool:
        is_product = hasattr(self.subject, "tocoo") and self.entry.name in _PRODUCTS[1:]
        return is_product and self.args[0].ndim == 2 and getattr(self.args[-1], "ndim", 0) in (1, 2)

    def may_keep_gradients(self) -> bool:
        is_result = self.subject is not None and (bool(self.state()) or self._is_sparse_product())
        return (
            is_result or self.outer.is_native or bool(self._is_ported() or self._special() or self._formula())
        )

    def may_be_offloaded(self) -> bool:
        is_function = self.subject is None and not isinstance(self.entry.public, type)
        return is_function and not any(map(callable, self.named.values()))

    def for_numpy(self, name: str, value: Any) -> Any:
        if (
            self.entry.package in _SOLVERS
            and self.subject is None
            and any(map(callable, self.named.values()))
        ):
            if name == "args":  # they are for the user's function
                return value
            if inspect.isroutine(value) or isinstance(value, functools.partial):
                return _Callback(value)
        return super().for_numpy(name, value)

    def for_device(self, name: str, value: Any) -> Any:
        self.function = self._special() or self._formula() or self.function
        if self._is_sparse_product():
            product = "__rmatmul__" if self.entry.name == "__rmatmul__" else "__matmul__"
            self.function = lambda matrix, x: getattr(from_scipy(matrix, device=x.device), product)(x)
        if self.entry.name in ("find_root", "find_minimum"):
            from arrayx._interop.roots import with_implicit_gradient

            self.function = with_implicit_gradient(self.entry.original, self.entry.name)
        value = super().for_device(name, value)
        # For any array but NumPy's, SciPy makes a rotation's matrix orthogonal where the caller has it.
        is_overwritten = self.entry.package == "spatial" and name == "matrix" and isinstance(value, Array)
        return value.clone() if is_overwritten else value

    def stand_in(self) -> Any:
        if self.state():
            return self.subject if self.is_native else converted(self.subject, self.border.to_numpy)
        is_lifted = self.is_native and self.entry.name != "__setitem__"
        return converted(self.subject, self.border.to_device) if is_lifted else self.subject


class _Factors:
    """A `SuperLU`, whose `solve` is written in C, and so can be neither diverted nor given an Array."""

    def __init__(self, factors: Any) -> None:
        self._factors = factors
        self.solve = ScipyEntry("sparse", None, "SuperLU.solve", None, factors.solve)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._factors)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_factors"), name)


def _factorising(name: str, original: FunctionType) -> Callable[..., Any]:
    entry = ScipyEntry("sparse", None, name, None, original)
    return uncounted(lambda *args, **kwargs: _Factors(entry(*args, **kwargs)))


def _vector_norm(original: FunctionType) -> Callable[..., Any]:
    """SciPy's `xp_vector_norm`, which reads SciPy's switch for itself."""

    def vector_norm(x: Any, /, *, xp: Any = None, **options: Any) -> Any:
        if isinstance(x, Array):
            return sys.modules["arrayx.linalg"].vector_norm(x, **options)
        return original(x, xp=xp, **options)

    return vector_norm


@functools.cache
def _ufunc_entry(ufunc: Any) -> ScipyEntry:
    return ScipyEntry("special", ufunc, ufunc.__name__, None, ufunc)


def ufunc_call(ufunc: Any) -> Callable[..., Any] | None:
    """What to call in the place of a ufunc or of `numpy.sinc`, if it is one of `scipy.special`'s."""
    public = getattr(sys.modules.get("scipy.special"), ufunc.__name__, None)
    return _ufunc_entry(ufunc) if public is not None and ufunc in (public, inspect.unwrap(public)) else None


def routed(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function or bound method of SciPy's that takes Arrays as under dispatch, whether that is on or not."""
    if _Known.seam:
        return function
    home = getattr(function, "__module__", None) or ""
    package = home.split(".")[1] if home.startswith("scipy.") else "special" * hasattr(function, "nin")
    return ScipyEntry(package, function, function.__name__, None, function)


def forget() -> None:
    _Known.seam = False


def _divert_class(package: str, public: type) -> None:
    is_sparse = hasattr(
        public, "tocoo"
    )  # these convert what they are given, and call their own methods all the time
    for cls in filter(_is_theirs, public.__mro__):
        for name, function, takes_instance in methods_of(cls):
            if name in _PRODUCTS or (not is_sparse and (name in _OPERATORS or not name.startswith("_"))):
                title, owner = (name, cls) if takes_instance else (f"{cls.__name__}.{name}", None)
                divert(function, functools.partial(ScipyEntry, package, public, title, owner))


def loaded(module: ModuleType) -> None:
    """Divert what a module of SciPy's makes public."""
    name, members = module.__name__, vars(module)
    if (
        name == "scipy._lib._array_api_override"
        and type(seam := members.get("array_namespace")) is FunctionType
    ):
        divert(seam, arrays_win)
        _Known.seam = True
    if name == "scipy._lib._array_api" and type(norm := members.get("xp_vector_norm")) is FunctionType:
        divert(norm, _vector_norm)
    if name in _FFT_BACK_ENDS:
        for key, value in members.items():
            if type(value) is FunctionType and value.__module__ == name and not key.startswith("_"):
                divert(value, functools.partial(ScipyEntry, "fft", value, key, None))
    parts = name.split(".")
    if len(parts) < 2 or "._" in name or not _LEFT_ALONE.isdisjoint(parts):
        return
    for key in members.get("__all__", ()):
        value = members.get(key)
        if key in ("splu", "spilu") and type(value) is FunctionType:
            divert(value, functools.partial(_factorising, key))
        elif isinstance(value, FunctionType):
            if _is_theirs(value) and not key.startswith(_ASK_FOR_TYPES):
                home = value.__module__.split(".")[1]
                divert(value, functools.partial(ScipyEntry, home, value, key, None))
        elif _is_theirs(kind := value if isinstance(value, type) else type(value)):
            _divert_class(parts[1], kind)
    if (
        name == "scipy.stats"
    ):  # the classes of frozen distributions, and other objects that its functions return
        for other in [module for key, module in sys.modules.items() if key.startswith("scipy.stats._")]:
            for key, value in list(vars(other).items()):
                if isinstance(value, type) and key.endswith(("_frozen", "Distribution", "Result")):
                    _divert_class("stats", value)
