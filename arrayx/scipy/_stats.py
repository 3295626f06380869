"""`scipy.stats`: the common distributions, frozen or not. Their densities are those of `arrayx.stats`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import beside, host, is_readable, is_tracked
from arrayx._implicit.formulas import (
    checked,
    floating,
    hosted,
    needs_formula,
    no_gradient,
    signature_of,
    sources_in,
)
from arrayx._implicit.rule import follow, solution_of, tolerance_after
from arrayx.scipy._families import FAMILIES
from arrayx.scipy._rules import Followed, plainly, rule

_AT_POINTS = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf", "interval")
_OF_THE_WHOLE = ("mean", "var", "std", "median", "entropy", "stats", "rvs", "support")


class _Law:
    """A distribution with its parameters as arrays. The methods are the formulas."""

    def __init__(self, own: Any, shapes: list[Array], loc: Array, scale: Array) -> None:
        self.own, self.family, self.ours = own, FAMILIES[own.name], getattr(ax.stats, own.name, None)
        self.shapes, self.loc, self.scale, self.is_discrete = shapes, loc, scale, hasattr(own, "pmf")

    def _z(self, x: Array) -> Array:
        return ax.floor(x - self.loc).detach() if self.is_discrete else (x - self.loc) / self.scale

    def _ends(self) -> Any:
        return self.family.support(*self.shapes) if self.family.support else (self.own.a, self.own.b)

    def _spread(self, value: Any) -> Array:
        return ax.broadcast_arrays(floating(value), self.loc, self.scale, *self.shapes)[0]

    def logpdf(self, x: Array) -> Any:
        if self.ours is not None:
            return self.ours.logpdf(x, *self.shapes, self.loc, self.scale)
        z, (low, high) = self._z(x), self._ends()
        return ax.where(
            (z < low) | (z > high), -np.inf, self.family.logpdf(z, *self.shapes) - ax.log(self.scale)
        )

    def logpmf(self, x: Array) -> Any:
        return self.ours.logpmf(x, *self.shapes, self.loc)  # type: ignore[union-attr]

    def pdf(self, x: Array) -> Array:
        return ax.exp(self.logpdf(x))

    def pmf(self, x: Array) -> Array:
        return ax.exp(self.logpmf(x))

    def _tail(self, x: Array, upper: bool) -> Array:
        z, (low, high) = self._z(x), self._ends()
        is_below, is_above = z < low if self.is_discrete else z <= low, z >= high
        inside = (self.family.sf if upper else self.family.cdf)(z, *self.shapes)
        return ax.where(is_below, float(upper), ax.where(is_above, float(not upper), inside))

    cdf, sf = functools.partialmethod(_tail, upper=False), functools.partialmethod(_tail, upper=True)

    def _log_tail(self, x: Array, upper: bool) -> Any:
        if exact := getattr(self.ours, "logsf" if upper else "logcdf", None):
            return exact(x, *self.shapes, self.loc, self.scale)
        tail = self._tail(x, upper)
        return ax.where(tail == 0, -np.inf, ax.log(tail))

    logcdf, logsf = (
        functools.partialmethod(_log_tail, upper=False),
        functools.partialmethod(_log_tail, upper=True),
    )

    def quantile(self, q: Any, value: Any, upper: bool = False) -> Array:
        """The point `value`, which keeps a tail at `q`. Without a `q`, at what it is."""
        x = beside(value, self.loc)
        if self.is_discrete:
            return x + (self.loc - self.loc.detach())
        with ax.no_grad():
            slope = self.pdf(x).detach() * (-1 if upper else 1)
        is_inside = True if q is None else (q > 0) & (q < 1)
        found = follow(
            "ppf", lambda x: self._tail(x, upper) - (0 if q is None else q), x, lambda g: g / slope
        )
        if np.all(host(is_inside)):
            return found
        low, high = self.support()
        slope = ax.where(is_inside, slope, 1)
        return ax.where(is_inside, found, ax.where((q > 0) != upper, high, low))

    def support(self) -> Any:
        return tuple(
            self._spread(ax.where(ax.isinf(end), end, self.loc + self.scale * end))
            for end in map(floating, self._ends())
        )

    def mean(self) -> Array:
        return self._spread(self.loc + self.scale * self.family.mean(*self.shapes))

    def var(self) -> Array:
        return self._spread(self.scale**2 * self.family.var(*self.shapes))

    def std(self) -> Array:
        return ax.sqrt(self.var())

    def entropy(self) -> Array | None:
        return self.family.entropy and self._spread(self.family.entropy(*self.shapes) + ax.log(self.scale))

    def formula(self, method: str, x: Any, result: Any, options: dict[str, Any]) -> Any:
        if method in ("ppf", "isf", "median", "rvs"):
            return self.quantile(x, result, upper=method == "isf")
        if method == "interval":
            return self.quantile((1 - x) / 2, result[0]), self.quantile((1 + x) / 2, result[1])
        if method == "stats":
            moments = {"m": self.mean(), "v": self.var(), "s": None, "k": None}
            parts = tuple(moments[key] for key in moments if key in options.get("moments", "mv"))
            return parts if isinstance(result, tuple) else parts[0]
        return getattr(self, method)(*([] if x is None else [x]))


def _shape_names(own: Any) -> list[str]:
    return (own.shapes or "").replace(",", " ").split()


def _law(own: Any, args: Any, kwargs: dict[str, Any], sources: list[Array]) -> tuple[_Law, dict[str, Any]]:
    """The distribution that some arguments mean, and those that are left."""
    names = [*_shape_names(own), "loc", *([] if hasattr(own, "pmf") else ["scale"])]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip([*names, "moments"], args)) | kwargs
    *shapes, loc, scale = (
        floating(given.pop(name), *sources) for name in [*_shape_names(own), "loc", "scale"]
    )
    return _Law(own, shapes, loc, scale), given


def _evaluated(own: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    function, sources = getattr(own, method), sources_in([*args, kwargs])
    if not needs_formula(sources):
        return plainly(function, *args, **kwargs)
    name, is_known = f"{own.name}.{method}", all(map(is_readable, sources))
    if not is_known and method in ("ppf", "isf", "median", "rvs", "interval", "stats", "entropy"):
        raise TypeError(f"{name} needs values, and inside vmap or compile there are none")
    result, x = function(*hosted(args), **hosted(kwargs)) if is_known else None, None
    if method in _AT_POINTS:
        x, *args = args or [kwargs.pop(next(iter(signature_of(function).parameters)))]  # type: ignore[assignment]
        x = floating(x, *sources)
    law, options = _law(own, args, kwargs, sources)
    found = law.formula(method, x, result, options)
    return checked(name, result, found, sources) if is_known else found


def _fitted(own: Any, data: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The parameters of the highest likelihood, where its slope by the free ones is zero."""
    if not any(map(is_tracked, sources := sources_in([data, *args, kwargs]))):
        return plainly(own.fit, data, *args, **kwargs)
    if kwargs.get("method", "mle").lower() != "mle":
        raise no_gradient(f"{own.name}.fit", "the method of moments")
    found, x = (
        np.array(own.fit(hosted(data), *hosted(args), **hosted(kwargs)), float),
        floating(data).reshape(-1),
    )
    keys = [(f"f{k}", f"f{name}", f"fix_{name}") for k, name in enumerate(_shape_names(own))]
    fixed = [
        next((kwargs[key] for key in each if kwargs.get(key) is not None), None)
        for each in [*keys, ["floc"], ["fscale"]]
    ]
    free = [k for k, value in enumerate(fixed) if value is None]

    def parameters(p: Array) -> list[Array]:
        return [p[free.index(k)] if value is None else floating(value, p) for k, value in enumerate(fixed)]

    slope = ax.grad(lambda p: _law(own, parameters(p), {}, sources)[0].logpdf(x).sum())
    if own.name in ("laplace", "uniform", "expon", "pareto", "halfnorm") and fixed[-2] is None:
        raise no_gradient(f"{own.name}.fit", "a free loc, which lies on a kink or an edge of the likelihood")
    return tuple(
        parameters(solution_of(f"{own.name}.fit", slope, beside(found[free], x), tolerance_after(True)))
    )


class _Distribution(Followed):
    def __getattr__(self, name: str) -> Any:
        value = super().__getattr__(name)
        if name == "fit":
            return functools.partial(_fitted, self._own)
        return functools.partial(_evaluated, self._own, name) if name in _AT_POINTS + _OF_THE_WHOLE else value

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = _kept(args), _kept(kwargs)
        own = self._own(*hosted(args), **hosted(kwargs))
        return _Frozen(own, sources_in([*args, kwargs]), _family=self, args=args, kwds=kwargs)

    freeze = __call__

    def nnlf(self, theta: Any, x: Any) -> Any:
        if not needs_formula(sources_in([theta, x])):
            return plainly(self._own.nnlf, theta, x)
        return -(self.logpmf if hasattr(self._own, "pmf") else self.logpdf)(x, *theta).sum()


def _kept(given: Any) -> Any:
    """Arguments that later writes do not reach."""
    if isinstance(given, dict):
        return dict(zip(given, _kept(given.values())))
    return tuple(a.clone() if isinstance(a, Array) else a for a in given)


class _Frozen(Followed):
    _constants = ("dist", "random_state", "dim")

    def __getattr__(self, name: str) -> Any:
        if name not in _AT_POINTS + _OF_THE_WHOLE or not callable(getattr(self._own, name)):
            return super().__getattr__(name)

        def method(*args: Any, **kwargs: Any) -> Any:
            if not needs_formula([*sources_in([*args, kwargs]), *self._sources]):
                return self._plainly(getattr(self._own, name), *args, **kwargs)
            named = dict(signature_of(getattr(self._own, name)).bind(*args, **kwargs).arguments)
            first = [named.pop(next(iter(named)))] if name in _AT_POINTS else []
            if name == "rvs" and named.get("random_state") is None:
                named["random_state"] = self._own.random_state
            given = {key: value for key, value in self.kwds.items() if key != "seed"}
            return getattr(self._family, name)(*first, *self.args, **given, **named)

        return method


rule("stats", " ".join(FAMILIES))(_Distribution)


class _Joint(_Distribution):
    """A distribution of vectors."""

    def __getattr__(self, name: str) -> Any:
        value = Followed.__getattr__(self, name)
        if name not in ("logpdf", "pdf", "logpmf", "pmf"):
            return value
        density = _JOINT[type(self._own).__name__.removesuffix("_gen")]
        plain = functools.wraps(density)(lambda **named: ax.exp(density(**named)))
        return lambda *args, **kwargs: self._derived(name, density if "log" in name else plain, args, kwargs)


def _normal(x: Array, mean: Array | None, cov: Array, allow_singular: bool) -> Array:
    size = mean.size if mean is not None else len(cov) if cov.ndim else 1
    x = x[..., None] if size == 1 and x.shape[-1:] != (1,) else x
    return ax.stats.multivariate_normal.logpdf(x, None if mean is None else mean.reshape(-1), cov)


def _dirichlet(x: Array, alpha: Array) -> Array:
    return ax.stats.dirichlet.logpdf(x if len(x) == len(alpha) else ax.concat([x, 1 - x.sum(0)[None]]), alpha)


def _multinomial(x: Array, n: Array, p: Array) -> Array:
    return ax.stats.multinomial.logpmf(x, n, p)


_JOINT: dict[str, Any] = {
    "multivariate_normal": _normal,
    "dirichlet": _dirichlet,
    "multinomial": _multinomial,
}
rule("stats", " ".join(_JOINT))(_Joint)
