"""B-splines and piecewise polynomials as formulas. Knots and points are ndarrays unless they are tracked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.interpolate

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import host, is_tracked
from arrayx._implicit.formulas import NoRule, floating
from arrayx.scipy._entries import Entries, solved


def light(value: Any) -> Any:
    x = floating(value)
    return x.clone() if is_tracked(x) else np.asarray(host(x))


def column(x: Any, like: Any) -> Any:
    """A vector that broadcasts along the first axis of `like`."""
    return x.reshape(-1, *[1] * (like.ndim - 1))


def basis(t: Any, k: int, x: Any, nu: int = 0) -> tuple[Any, Array]:
    """For each point, the numbers of the B-splines that are not zero there, and their values or derivatives."""
    knots = host(t)
    spans = k + np.flatnonzero(np.diff(knots[k : len(knots) - k]) > 0)
    i = spans[np.searchsorted(knots[spans[1:]], host(x), side="right")]
    values = [np.full(len(i), float(nu <= k))]
    for d in range(1, k + 1):
        grown: list[Any] = [0.0] * (d + 1)
        for j, value in enumerate(values):
            left, right = t[i + j + 1 - d], t[i + j + 1]
            share = value / (right - left)
            down, up = (-d, d) if d > k - nu else (right - x, x - left)
            grown[j], grown[j + 1] = grown[j] + down * share, up * share
        values = grown
    return i[:, None] + np.arange(-k, 1), ax.stack([floating(value) for value in values], axis=1)


def design(t: Any, k: int, x: Any, nu: int = 0) -> Entries:
    columns, values = basis(t, k, x, nu)
    return Entries(
        values.reshape(-1), np.repeat(np.arange(len(x)), k + 1), columns.ravel(), (len(x), len(t) - k - 1)
    )


def knots_from(t: Any, x: Any) -> Any:
    """Knots that SciPy has put on the points or halfway between two, as functions of those points."""
    if not is_tracked(x):
        return t
    places = ax.concat([x, (x[1:] + x[:-1]) / 2])
    order = np.argsort(host(places))
    nearest = order[np.interp(t, host(places)[order], np.arange(len(order))).round().astype(np.intp)]
    if not np.allclose(host(places)[nearest], t, rtol=1e-12, atol=1e-12 * np.ptp(t)):
        raise NoRule("tracked points with these knots")
    return places[nearest]


def default_knots(x: Any, k: int) -> Any:
    return knots_from(scipy.interpolate.make_interp_spline(host(x), np.zeros(len(x)), k).t, x)


def interpolating(
    t: Any, k: int, x: Any, y: Array, ends: Sequence[tuple[Any, ...]] = (), is_periodic: bool = False
) -> Array:
    """The coefficients of the spline through some points. `ends` has a side, an order and a value for a derivative."""
    if not k or (k == 1 and len(t) == len(x) + 2 and np.array_equal(host(t)[1:-1], host(x))):
        return y
    sides = x[:1], x[-1:]
    rows = [design(t, k, x), *(design(t, k, sides[side], nu) for side, nu, _ in ends)]
    rows += [design(t, k, sides[0], nu) - design(t, k, sides[1], nu) for nu in range(1, k * is_periodic)]
    values = [value for *_, value in ends] + [0.0] * (len(rows) - 1 - len(ends))
    right = ax.concat([y, *(floating(value, y).broadcast_to(y.shape[1:])[None] for value in values)])
    places = np.concatenate([row._rows + (j and len(x) + j - 1) for j, row in enumerate(rows)])
    columns, entries = (
        np.concatenate([row._columns for row in rows]),
        ax.concat([row._values for row in rows]),
    )
    matrix = Entries(entries, places, columns, (len(right), len(right)))
    return solved("spline", matrix, right.reshape(len(right), -1)).reshape(right.shape)


def on_grid(axes: Sequence[tuple[Any, int]], c: Array, points: Sequence[Any], nu: Sequence[int]) -> Array:
    """A product of splines, given the knots and the degree along each axis."""
    places, weights = [], []
    for axis, ((t, k), x, order) in enumerate(zip(axes, points, nu)):
        shape = (-1, *[k + 1 if other == axis else 1 for other in range(len(axes))])
        columns, values = basis(t, k, x, order)
        places.append(columns.reshape(shape))
        weights.append(values.reshape(*shape, *[1] * (c.ndim - len(axes))))
    return (c[tuple(places)] * math.prod(weights)).sum(tuple(range(1, len(axes) + 1)))


class Pieces(NamedTuple):
    """Polynomials between breakpoints: for each power, lowest first, its coefficient in each piece."""

    x: Any
    c: list[Array]

    @staticmethod
    def of_spline(t: Any, k: int, c: Array, x: Any = None) -> Pieces:
        if x is None:
            spans = k + np.flatnonzero(np.diff(host(t)[k : len(t) - k]) > 0)
            x = t[np.r_[spans, spans[-1] + 1]]
        return Pieces(x, [on_grid([(t, k)], c, [x[:-1]], [nu]) / math.factorial(nu) for nu in range(k + 1)])

    @staticmethod
    def of_slopes(x: Any, y: Array, s: Array) -> Pieces:
        h = column(x[1:] - x[:-1], y)
        rise = (y[1:] - y[:-1]) / h
        return Pieces(
            x, [y[:-1], s[:-1], (3 * rise - 2 * s[:-1] - s[1:]) / h, (s[:-1] + s[1:] - 2 * rise) / h**2]
        )

    def derivative(self, nu: int) -> Pieces:
        """An antiderivative, if `nu` is negative."""
        c = self.c
        for _ in range(nu):
            c = [k * part for k, part in enumerate(c)][1:] or [0 * c[0]]
        for _ in range(-nu):
            c, h = [part / (k + 1) for k, part in enumerate(c)], column(self.x[1:] - self.x[:-1], c[0])
            areas = sum(part * h ** (k + 1) for k, part in enumerate(c))
            c = [ax.cumulative_sum(areas, axis=0, include_initial=True)[:-1], *c]  # type: ignore[arg-type]
        return Pieces(self.x, c)

    def periods(self, x: Array) -> Any:
        """How many whole periods some points lie beyond the first, and where in one they are."""
        period = self.x[-1] - self.x[0]
        count = ax.floor((x - self.x[0]) / period).detach()
        return count, x - count * period

    def at(self, x: Array, extrapolate: Any = True) -> Array:
        x, breaks = x.reshape(-1), floating(host(self.x), x)
        x = self.periods(x)[1] if extrapolate == "periodic" else x
        sign = 1 if breaks[-1] > breaks[0] else -1
        i = ax.searchsorted(sign * breaks[1:-1], sign * x.detach(), side="right")
        total, offset = self.c[-1][i], column(x - floating(self.x, x)[i], self.c[0])
        for part in self.c[-2::-1]:
            total = total * offset + part[i]
        return (
            total
            if extrapolate
            else ax.where(column((x - breaks[0]) * (x - breaks[-1]) > 0, total), np.nan, total)
        )
