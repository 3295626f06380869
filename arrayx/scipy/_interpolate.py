"""`scipy.interpolate`: splines and grids, by their values, their points and the points asked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.interpolate
import scipy.sparse

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import beside, host, is_tracked, with_value
from arrayx._implicit.formulas import NoRule, floating, hosted, no_gradient, signature_of, sources_in
from arrayx.scipy._entries import Entries, solved
from arrayx.scipy._rules import Followed, formula, plainly, rule
from arrayx.scipy._splines import (
    Pieces,
    column,
    default_knots,
    design,
    interpolating,
    knots_from,
    light,
    on_grid,
)

_ENDS = {"natural": 2, "clamped": 1}  # the derivative that is zero
_ITERATED = 1e-3  # SciPy fits the splines of a grid by an iteration, which stops early
_DEGREES = {"zero": 0, "linear": 1, "slinear": 1, "quadratic": 2, "cubic": 3, "quintic": 5}


def _maker(names: str, kind: type[Followed]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A rule for what makes an interpolator. It gives the formula's `_form` from the arguments and SciPy's object."""

    def register(form: Callable[..., Any]) -> Callable[..., Any]:
        @rule("interpolate", names)
        def make(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            sources = sources_in([*args, kwargs])
            own = original(*hosted(args), **hosted(kwargs)) if sources else original(*args, **kwargs)
            if not any(map(is_tracked, sources)):
                return kind(own, [x.detach() for x in sources[:1]], _form=None)
            bound = signature_of(original).bind(*args, **kwargs)
            bound.apply_defaults()
            wanted = signature_of(form).parameters
            try:
                made = form(own, **{key: value for key, value in bound.arguments.items() if key in wanted})
            except NoRule as lacking:
                raise no_gradient(original.__name__, lacking) from None
            return kind(own, sources, **(made if isinstance(made, dict) else {"_form": made}))

        return form

    return register


def _first(y: Any, axis: int) -> Array:
    return ax.moveaxis(floating(y), axis, 0).clone()


def _placed(values: Array, shape: Any, axis: int) -> Array:
    """Values for some points, with the points' own axes at `axis`."""
    axis, values = axis % values.ndim, values.reshape((*shape, *values.shape[1:]))
    return ax.moveaxis(values, tuple(range(len(shape))), tuple(range(axis, axis + len(shape))))


# Curves


class _Curve(Followed):
    """A `PPoly` or a `BSpline`."""

    _constants = ("k", "axis", "extrapolate")

    def _pieces(self) -> Pieces:
        own = self._own
        if self._form is not None:
            return self._form  # type: ignore[no-any-return]
        return (  # type: ignore[no-any-return]
            _of_b_spline(own, own.t, own.c, 0)["_form"]
            if hasattr(own, "t")
            else _of_ppoly(own, own.c, own.x, 0)
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("c", "x") and self._form is not None and not hasattr(self._own, "t"):
            return with_value(
                getattr(self._own, name),
                ax.stack(self._form.c[::-1]) if name == "c" else floating(self._form.x),
            )
        return super().__getattr__(name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        def values(x: Array, nu: int, extrapolate: Any) -> Array:
            found = (
                self._pieces().derivative(nu).at(x, self.extrapolate if extrapolate is None else extrapolate)
            )
            return _placed(found, x.shape, self.axis)

        return self._derived("__call__", values, args, kwargs)

    def derivative(self, nu: int = 1) -> _Curve:
        own = self._own.derivative(nu) if nu >= 0 else self._own.antiderivative(-nu)
        return _Curve(own, self._sources, _form=self._form and self._form.derivative(nu))

    def antiderivative(self, nu: int = 1) -> _Curve:
        return self.derivative(-nu)

    def integrate(self, /, *args: Any, **kwargs: Any) -> Any:
        def area(a: Array, b: Array, extrapolate: Any) -> Array:
            extrapolate, whole = (
                self.extrapolate if extrapolate is None else extrapolate,
                self._pieces().derivative(-1),
            )
            limits, turns, ends = ax.stack([a, b]), 0, floating(whole.x)[np.array([0, -1])]
            if extrapolate == "periodic":
                count, limits = whole.periods(limits)
                turns = (count[1] - count[0]) * whole.at(ends[1])[0]
            elif not extrapolate and hasattr(self._own, "t"):
                limits, extrapolate = ax.clip(limits, *ends), True
            found = whole.at(limits, bool(extrapolate))
            return found[1] - found[0] + turns

        return self._derived("integrate", area, args, kwargs)


@_maker("PPoly", _Curve)
def _of_ppoly(own: Any, c: Any, x: Any, axis: int) -> Pieces:
    return Pieces(light(x), list(ax.moveaxis(floating(c), (axis, axis + 1), (0, 1)).clone())[::-1])


@_maker("BSpline", _Curve)
def _of_b_spline(own: Any, t: Any, c: Any, axis: int) -> dict[str, Any]:
    t, c = light(t), _first(c, axis)
    return {"_form": Pieces.of_spline(t, own.k, c), "t": floating(t), "c": c}


@_maker("CubicHermiteSpline", _Curve)
def _hermite(own: Any, x: Any, y: Any, dydx: Any, axis: int) -> Pieces:
    return Pieces.of_slopes(light(x), _first(y, axis), _first(dydx, axis))


@_maker("PchipInterpolator", _Curve)
def _pchip(own: Any, x: Any, y: Any, axis: int) -> Pieces:
    x, y = light(x), _first(y, axis)
    h = column(x[1:] - x[:-1], y)
    m = (y[1:] - y[:-1]) / h
    if len(x) == 2:
        return Pieces.of_slopes(x, y, ax.concat([m, m]))
    before, after = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
    inner = ax.where(m[1:] * m[:-1] > 0, (before + after) / (before / m[:-1] + after / m[1:]), 0)

    def end(i: int, j: int) -> Array:
        d = ((2 * h[i] + h[j]) * m[i] - h[i] * m[j]) / (h[i] + h[j])
        is_steep = (ax.sign(m[i]) != ax.sign(m[j])) & (abs(d) > 3 * abs(m[i]))
        return ax.where(ax.sign(d) != ax.sign(m[i]), 0, ax.where(is_steep, 3 * m[i], d))[None]

    return Pieces.of_slopes(x, y, ax.concat([end(0, 1), inner, end(-1, -2)]))


@_maker("Akima1DInterpolator", _Curve)
def _akima(own: Any, x: Any, y: Any, axis: int, method: str) -> Pieces:
    x, y = light(x), _first(y, axis)
    m = (y[1:] - y[:-1]) / column(x[1:] - x[:-1], y)
    if len(x) == 2:
        return Pieces.of_slopes(x, y, ax.concat([m, m]))
    for _ in range(2):
        m = ax.concat([2 * m[:1] - m[1:2], m, 2 * m[-1:] - m[-2:-1]])
    w = abs(m[1:] - m[:-1]) + (method == "makima") * abs(m[1:] + m[:-1]) / 2
    total = w[2:] + w[:-2]
    slopes = ax.where(
        total > 1e-9 * total.amax(), (w[2:] * m[1:-2] + w[:-2] * m[2:-1]) / total, (m[3:] + m[:-3]) / 2
    )
    return Pieces.of_slopes(x, y, slopes)


def _clamped(inner: Any, x: Any, k: int) -> Any:
    return knots_from(np.r_[[host(x)[0]] * (k + 1), inner, [host(x)[-1]] * (k + 1)], x)


@_maker("CubicSpline", _Curve)
def _cubic(own: Any, x: Any, y: Any, axis: int, bc_type: Any) -> Pieces:
    x, y, sides = light(x), _first(y, axis), [bc_type] * 2 if isinstance(bc_type, str) else list(bc_type)
    is_free = [isinstance(side, str) and side == "not-a-knot" for side in sides]
    given = [(k, side) for k, side in enumerate(sides) if not isinstance(side, str) or side in _ENDS]
    ends = [(k, *((_ENDS[side], 0.0) if isinstance(side, str) else side)) for k, side in given]
    if len(x) == 2:
        ends += [(k, 1, (y[1] - y[0]) / (x[1] - x[0])) for k in (0, 1) if is_free[k]]
    elif len(x) == 3 and all(is_free):
        ends.append((0, 3, 0.0))
    t = _clamped(host(x)[1 + is_free[0] : len(x) - 1 - is_free[1]], x, 3)
    return Pieces.of_spline(t, 3, interpolating(t, 3, x, y, ends, not given and not any(is_free)), x)


@_maker("make_interp_spline", _Curve)
def _interpolating_spline(own: Any, x: Any, y: Any, t: Any, bc_type: Any, axis: int) -> Any:
    x, y, k = light(x), _first(y, axis), own.k
    if isinstance(bc_type, str) and bc_type == "periodic":
        t = _clamped(own.t[k + 1 : -k - 1], x, k)
        return Pieces.of_spline(t, k, interpolating(t, k, x, y, is_periodic=True))
    sides = [bc_type] * 2 if bc_type is None or isinstance(bc_type, str) else bc_type
    sides = [[(_ENDS[side], 0.0)] if isinstance(side, str) and side in _ENDS else side for side in sides]
    ends = [(j, *pair) for j, side in enumerate(sides) if not isinstance(side, str | None) for pair in side]
    t = knots_from(own.t, x) if t is None else light(t)
    return _of_b_spline(own, t, interpolating(t, k, x, y, ends), 0)


def _diagonal(values: Array) -> Entries:
    return Entries(values, np.arange(len(values)), np.arange(len(values)), (len(values),) * 2)


@_maker("make_lsq_spline", _Curve)
def _least_squares(own: Any, x: Any, y: Any, t: Any, w: Any, axis: int) -> Any:
    B, y = design(light(t), own.k, light(x)), _first(y, axis)
    left = B.T if w is None else B.T @ _diagonal(floating(w) ** 2)
    c = solved("make_lsq_spline", left @ B, left @ y.reshape(len(y), -1))
    return _of_b_spline(own, t, c.reshape(-1, *y.shape[1:]), 0)


@_maker("make_smoothing_spline", _Curve)
def _smoothing(own: Any, x: Any, y: Any, w: Any, lam: Any, axis: int) -> Any:
    """At each point, the third derivative of a natural spline jumps by the weighted error over `lam`."""
    if lam is None:
        raise NoRule("a `lam` that it chooses itself")
    x, y = light(x), _first(y, axis)
    t, n = knots_from(own.t, x), len(x)
    weights = floating(np.ones(n) if w is None else w, y)
    jumps = Entries.of(scipy.sparse.eye_array(n, n - 1) - scipy.sparse.eye_array(n, n - 1, k=-1))
    rows = _diagonal(weights) @ design(t, 3, x) + jumps @ design(t, 3, (x[1:] + x[:-1]) / 2, 3) * lam
    first, rest = (
        Entries.of(scipy.sparse.eye_array(n + 2, n)),
        Entries.of(scipy.sparse.eye_array(n + 2, 2, k=-n)),
    )
    matrix = first @ rows + rest @ design(t, 3, x[np.array([0, -1])], 2)
    c = solved("make_smoothing_spline", matrix, first @ (weights[:, None] * y.reshape(n, -1)))
    return _of_b_spline(own, t, c.reshape(-1, *y.shape[1:]), 0)


def _through(x: Any, y: Array, k: int) -> Pieces:
    t = default_knots(x, k)
    return Pieces.of_spline(t, k, interpolating(t, k, x, y))


def _extended(pieces: Pieces, x: Array, nu: int, ext: Any) -> Array:
    """FITPACK's ways beyond the ends."""
    low, high = floating(pieces.x)[np.array([0, -1])]
    values = pieces.derivative(nu).at(ax.clip(x, low, high) if ext in (3, "const") else x)
    return ax.where(((x < low) | (x > high)).reshape(-1), 0, values) if ext in (1, "zeros") else values


class _Univariate(Followed):
    def _pieces(self) -> Pieces:
        t, c, k = self._own._eval_args
        return self._form or Pieces.of_spline(t, k, floating(c))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        def values(x: Array, nu: int, ext: Any) -> Array:
            return _extended(self._pieces(), x, nu, self._own.ext if ext is None else ext)

        return self._derived("__call__", values, args, kwargs)

    def derivative(self, n: int = 1) -> _Univariate:
        own = self._own.derivative(n) if n >= 0 else self._own.antiderivative(-n)
        return _Univariate(own, self._sources, _form=self._form and self._form.derivative(n))

    def antiderivative(self, n: int = 1) -> _Univariate:
        return self.derivative(-n)

    def integral(self, /, *args: Any, **kwargs: Any) -> Any:
        def area(a: Array, b: Array) -> Array:
            return ax.diff(_extended(self._pieces(), ax.stack([a, b]), -1, "const"))

        return self._derived("integral", area, args, kwargs)


@_maker("UnivariateSpline InterpolatedUnivariateSpline", _Univariate)
def _univariate(own: Any, x: Any, y: Any, k: int, s: Any = 0) -> Pieces:
    if s is None or is_tracked(s) or s:
        raise NoRule("smoothing, which chooses its own knots; make_smoothing_spline has one")
    return _through(light(x), _first(y, 0), k)


@rule("interpolate", "splrep")
def _splrep(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not any(map(is_tracked, sources_in([*args, kwargs]))):
        return plainly(original, *args, **kwargs)
    named = signature_of(original).bind(*args, **kwargs).arguments
    if extra := [
        key for key, value in named.items() if key not in ("x", "y", "k") and not (key == "s" and value == 0)
    ]:
        raise no_gradient("splrep", f"the option {extra[0]}")
    (t, c, k), x = original(**hosted(dict(named))), light(named["x"])
    t = knots_from(t, x)
    found = interpolating(t, k, x, floating(named["y"]))
    return floating(t, found), with_value(c, ax.concat([found, beside(c[len(found) :], found)])), k


@formula("interpolate")
def splev(x: Array, tck: Any, der: int, ext: int) -> Array:
    if isinstance(tck, scipy.interpolate.BSpline):
        pieces = (tck if type(tck) is _Curve else _Curve(tck, _form=None))._pieces()
    elif isinstance(tck[1], list):
        raise NoRule("a parametric curve")
    else:
        pieces = Pieces.of_spline(light(tck[0]), tck[2], floating(tck[1], x))
    return _extended(pieces, x, der, ext)


@formula("interpolate")
def pchip_interpolate(xi: Any, yi: Any, x: Array, der: int, axis: int) -> Array:
    if not isinstance(der, int):
        raise NoRule("several derivatives")
    return _placed(_pchip(None, xi, yi, axis).derivative(der).at(x), x.shape, axis)


class _Table(Followed):
    """An `interp1d`."""

    _constants = ("axis", "bounds_error")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        def values(x: Array) -> Array:
            own, at = self._own, x.reshape(-1)
            kind = own._spline.k if hasattr(own, "_spline") else own._kind
            points, y, fill = self._form or _table(own, own.x, own.y, own.axis, own.fill_value)
            if kind in ("nearest", "nearest-up", "previous", "next", 0):
                numbers = scipy.interpolate.interp1d(
                    host(points), np.arange(len(y)), kind, fill_value="extrapolate"
                )
                found = y[np.nan_to_num(numbers(host(at))).astype(np.intp)]
            else:
                found = _through(points, y, _DEGREES.get(kind, kind)).at(at)
            if not isinstance(fill, str):
                below, above = map(
                    floating, fill if isinstance(fill, tuple) and len(fill) == 2 else (fill, fill)
                )
                found = ax.where(
                    column(at < points[0], y), below, ax.where(column(at > points[-1], y), above, found)
                )
            return _placed(found, x.shape, own.axis)

        return self._derived("__call__", values, args, kwargs)


@_maker("interp1d", _Table)
def _table(own: Any, x: Any, y: Any, axis: int, fill_value: Any) -> Any:
    order = np.argsort(host(x := light(x)), kind="stable")
    return x[order], _first(y, axis)[order], fill_value


# Grids


def _fitted(points: Any, values: Array, degrees: Any) -> tuple[list[tuple[Any, int]], Array]:
    axes = []
    for axis, (x, k) in enumerate(zip(points, degrees)):
        axes.append((t := default_knots(x, k), k))
        values = ax.moveaxis(interpolating(t, k, x, ax.moveaxis(values, axis, 0)), 0, axis)
    return axes, values


def _on_grid(form: Any, xi: Any, method: str, nu: Any = None) -> Array:
    points, values, fill_value = form
    found: Array
    if isinstance(xi, tuple) and len(xi) > 1:
        xi = ax.stack(ax.broadcast_arrays(*map(floating, xi)), axis=-1)
    at = list(floating(xi, values).reshape(-1, len(points)).mT)
    if method == "nearest":
        middles = [(host(x)[1:] + host(x)[:-1]) / 2 for x in points]
        found = values[tuple(np.searchsorted(edges, host(x)) for edges, x in zip(middles, at))]
    elif (k := _DEGREES.get(method.removesuffix("_legacy"), 3 * (method == "splinef2d"))) > 0:
        found = on_grid(*_fitted(points, values, [k] * len(points)), at, [0] * len(at) if nu is None else nu)
    else:
        raise NoRule(f"method={method!r}")
    if fill_value is None:
        return found
    is_outside = np.any(
        [(host(x) < host(p)[0]) | (host(x) > host(p)[-1]) for x, p in zip(at, points)], axis=0
    )
    return ax.where(column(is_outside, found), fill_value, found)


class _Grid(Followed):
    """A `RegularGridInterpolator`."""

    _constants = ("method", "bounds_error")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        def values(xi: Any, method: str | None, nu: Any) -> Array:
            own = self._own
            return _on_grid(
                self._form or _grid(own, own.grid, own.values, own.fill_value), xi, method or own.method, nu
            )

        return self._derived("__call__", values, args, kwargs, _ITERATED)


@_maker("RegularGridInterpolator", _Grid)
def _grid(own: Any, points: Any, values: Any, fill_value: Any) -> Any:
    points, values = list(map(light, points)), floating(values).clone()
    for axis, x in enumerate(points):
        if x[0] > x[-1]:
            points[axis], values = x[::-1], ax.flip(values, axis=axis)
    return points, values, fill_value


@formula("interpolate", rtol=_ITERATED)
def interpn(points: Any, values: Any, xi: Any, method: str, bounds_error: bool, fill_value: Any) -> Array:
    return _on_grid(_grid(None, points, values, fill_value), xi, method)


class _Surface(Followed):
    """A `RectBivariateSpline`."""

    _constants = ("degrees",)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        def values(x: Array, y: Array, dx: int, dy: int, grid: bool) -> Array:
            (*knots, c), degrees = self._own.tck, self._own.degrees
            axes, c = self._form or (
                list(zip(knots, degrees)),
                floating(c).reshape(len(knots[0]) - degrees[0] - 1, -1),
            )
            at = ax.broadcast_arrays(x.reshape(-1, 1), y.reshape(-1)) if grid else ax.broadcast_arrays(x, y)
            inside = [
                ax.where(v < t[0], t[0], ax.where(v > t[-1], t[-1], v)).reshape(-1)
                for v, (t, _) in zip(at, axes)
            ]
            return on_grid(axes, c, inside, (dx, dy))

        return self._derived("__call__", values, args, kwargs)

    def ev(self, xi: Any, yi: Any, dx: int = 0, dy: int = 0) -> Any:
        return self(xi, yi, dx, dy, grid=False)


@_maker("RectBivariateSpline", _Surface)
def _surface(own: Any, x: Any, y: Any, z: Any, s: Any) -> Any:
    if is_tracked(s) or s:
        raise NoRule("smoothing, which chooses its own knots")
    return _fitted([light(x), light(y)], floating(z).clone(), own.degrees)
