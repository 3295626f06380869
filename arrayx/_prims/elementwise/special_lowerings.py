"""XLA lowerings of the special functions, for real float64 operands of one shape, with SciPy's edge values."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import inf, nan

LOG_ROOT_TAU = 0.5 * math.log(math.tau)
ROOT_HALF = math.sqrt(0.5)
# B2, B4, ...
BERNOULLI = (
    *(1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510),
    *(43867 / 798, -174611 / 330),
)
_FACTORIALS = np.array([float(math.factorial(n)) for n in range(171)])


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Horner's rule, with the constant term first."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def first_of(j: Any, *cases: tuple[Any, Any], otherwise: Any) -> Any:
    """For each element, the value of the first (condition, value) pair whose condition holds."""
    for condition, value in reversed(cases):
        otherwise = j.np.where(condition, value, otherwise)
    return otherwise


def _is_pole(j: Any, x: Any) -> Any:
    return (x <= 0) & (x == j.np.floor(x))


def _odd(j: Any, n: Any) -> Any:
    return j.lax.rem(n, 2.0) != 0


def _sin_pi(j: Any, x: Any) -> Any:
    nearest = j.np.round(x)
    sine = j.np.sin(math.pi * (x - nearest))
    return j.np.where(_odd(j, nearest), -sine, sine)


def ndtr(j: Any, x: Any) -> Any:
    return 0.5 * j.lax.erfc(-x * ROOT_HALF)


def ndtri(j: Any, p: Any) -> Any:
    x = j.scipy.special.ndtri(p)
    if j.host:  # JAX's own misreads a subnormal number. There, these steps converge at once.
        far = -j.np.sqrt(-2 * j.log(p))
        for _ in range(5):
            far = -j.np.sqrt(
                2 * (j.np.log(polynomial(1 / (far * far), MILLS) / -far) - LOG_ROOT_TAU - j.log(p))
            )
        x = j.np.where((p > 0) & (p < sys.float_info.min), far, x)
    return j.np.where((p >= 0) & (p <= 1), x, nan)


def erfinv(j: Any, x: Any) -> Any:
    # XLA's own squares its argument, which loses digits near 1.
    size = abs(x)
    return j.np.where(size > 0.9, j.np.copysign(ndtri(j, (1 - size) / 2) * ROOT_HALF, x), j.lax.erf_inv(x))


# Mills's ratio times x, as a series in 1 / x**2: exact to double precision beyond 20.
MILLS = tuple((-1.0) ** n * math.prod(range(1, 2 * n, 2)) for n in range(10))


def log_ndtr(j: Any, x: Any) -> Any:
    tail = ndtr(j, -abs(x))
    far = -0.5 * x * x - j.log(-x) - LOG_ROOT_TAU + j.log(polynomial(1 / (x * x), MILLS))
    return first_of(j, (x > 0, j.np.log1p(-tail)), (x < -20, far), otherwise=j.log(tail))


def logit(j: Any, p: Any) -> Any:
    return j.np.where(abs(p - 0.5) < 0.2, 2 * j.np.atanh(2 * p - 1), j.log(p / (1 - p)))


def entr(j: Any, x: Any) -> Any:
    return first_of(j, (x == 0, 0), (x < 0, -inf), otherwise=-x * j.log(x))


def rel_entr(j: Any, x: Any, y: Any) -> Any:
    ratio = x / y
    logarithm = first_of(
        j,
        ((ratio > 0.5) & (ratio < 2), j.np.log1p((x - y) / y)),
        ((ratio > 1e-300) & (ratio < inf), j.log(ratio)),
        otherwise=j.log(x) - j.log(y),
    )
    return first_of(
        j,
        (j.np.isnan(x) | j.np.isnan(y), nan),
        ((x > 0) & (y > 0), x * logarithm),
        ((x == 0) & (y >= 0), 0),
        otherwise=inf,
    )


def boxcox(j: Any, x: Any, power: Any) -> Any:
    logarithm = j.log(x)
    exponent = power * logarithm
    huge = j.np.sign(power) * j.exp(exponent - j.log(abs(power))) - 1 / power
    return first_of(
        j, (abs(power) < 1e-19, logarithm), (exponent < 709.78, j.np.expm1(exponent) / power), otherwise=huge
    )


def sinc(j: Any, x: Any) -> Any:
    angle = math.pi * x
    return j.np.where(x == 0, 1, j.np.sin(angle) / angle)


def gammaln(j: Any, x: Any) -> Any:
    size = abs(x)
    positive = j.np.where(size < 1e-17, -j.log(size), j.lax.lgamma(size))
    reflected = math.log(math.pi) - j.log(abs(x * _sin_pi(j, x))) - positive
    return first_of(
        j, (j.np.isinf(x), x), ((x == 1) | (x == 2), 0), (x < -1e-17, reflected), otherwise=positive
    )


def gamma(j: Any, x: Any) -> Any:
    size = j.exp(gammaln(j, x))
    exact = j.np.asarray(_FACTORIALS)[j.np.clip(x - 1, 0, 170).astype(np.int32)]
    return first_of(
        j,
        (abs(x) < 1e-17, 1 / x),
        (_is_pole(j, x), nan),
        ((x == j.np.floor(x)) & (x <= 171), exact),
        ((x < 0) & _odd(j, j.np.floor(x)), -size),
        otherwise=size,
    )


def stirling_rest(x: Any) -> Any:
    """What `gammaln` has beyond Stirling's formula, for x of at least 10."""
    series = [b / ((2 * n + 1) * (2 * n + 2)) for n, b in enumerate(BERNOULLI[:7])]
    return polynomial(1 / (x * x), series) / x


def betaln(j: Any, x: Any, y: Any) -> Any:
    a, b = j.np.minimum(x, y), j.np.maximum(x, y)
    total = a + b
    # The quotient of the two large gamma functions is taken before they cancel.
    far = a - a * j.log(total) - (b - 0.5) * j.np.log1p(a / b) + (stirling_rest(b) - stirling_rest(total))
    # A pole of one factor is cancelled by that of the divisor, if the other argument is a small integer.
    cancelled = _is_pole(j, a) & (b == j.np.floor(b)) & (total < 1) & (a > -(2.0**31))
    first, second = j.np.where(cancelled, b, a), j.np.where(cancelled, 1 - total, b)
    large = (b >= 10) & (total >= 10)
    value = gammaln(j, first) + j.np.where(large, far, gammaln(j, second) - gammaln(j, first + second))
    return first_of(
        j,
        (((_is_pole(j, x) | _is_pole(j, y)) & ~cancelled) | _is_pole(j, b), inf),
        ((b == inf) & (a < inf), -j.np.sign(a) * inf),
        otherwise=value,
    )


def psi(j: Any, x: Any) -> Any:
    size = abs(x)
    shifted = size + 10
    series = [b / (2 * n + 2) for n, b in enumerate(BERNOULLI[:7])]
    inverse_square = 1 / (shifted * shifted)
    beyond = j.log(shifted) - 0.5 / shifted - inverse_square * polynomial(inverse_square, series)
    beyond -= sum(1 / (size + k) for k in range(9, 0, -1))  # now psi(size + 1)
    reflected = beyond - math.pi / j.np.tan(math.pi * (x - j.np.round(x)))
    return first_of(j, (x >= 0, beyond - 1 / x), (_is_pole(j, x), nan), otherwise=reflected)


def _hurwitz_sum(j: Any, s: Any, q: Any) -> Any:
    """The Euler-Maclaurin formula, for positive q and s above -1."""
    edge = q + 10
    last = edge**-s
    total = last / 2 + edge ** (1 - s) / (s - 1)
    term = last * s / edge / 2
    for n, bernoulli in enumerate(BERNOULLI):
        total += bernoulli * term
        term = term * ((s + (2 * n + 1)) / edge) * ((s + (2 * n + 2)) / edge) / ((2 * n + 3) * (2 * n + 4))
    total = j.np.where(j.np.isnan(total) & (last == 0), 0, total)
    return total + j.np.sum((q[..., None] + np.arange(10.0)) ** -s[..., None], axis=-1)


def hurwitz_zeta(j: Any, s: Any, q: Any) -> Any:
    def with_negative_terms() -> Any:
        # They are a run of the series from 1 - fraction, with the sign of (-1) ** s.
        fraction = q - j.np.floor(q)
        starts = j.np.stack([j.np.where(q > 0, q, fraction), j.np.ceil(q) - q, 1 - q])
        above, below, beyond = _hurwitz_sum(j, s, starts)
        return j.np.where(q > 0, above, above + j.np.where(_odd(j, s), beyond - below, below - beyond))

    value = j.lax.cond(j.np.any(q < 0), with_negative_terms, lambda: _hurwitz_sum(j, s, q))
    return first_of(
        j,
        (s == 1, inf),
        (s < 1, nan),
        (_is_pole(j, q), inf),
        ((q < 0) & (s != j.np.floor(s)), nan),
        otherwise=value,
    )


def riemann_zeta(j: Any, s: Any) -> Any:
    left = s < -0.01
    value = _hurwitz_sum(j, j.np.where(left, 1 - s, s), j.np.ones_like(s))
    sine = _sin_pi(j, s / 2)
    size = j.exp(j.lax.lgamma(1 - s) + s * math.log(math.tau) + j.log(abs(sine) * value / math.pi))
    return first_of(j, (left & (sine == 0), 0), (left, j.np.sign(sine) * size), otherwise=value)


def polygamma(j: Any, n: Any, x: Any) -> Any:
    sign = j.np.where(n == j.np.floor(n), j.np.where(_odd(j, n), 1.0, -1.0), nan)
    return j.np.where(n == 0, psi(j, x), sign * gamma(j, n + 1) * hurwitz_zeta(j, n + 1, x))


def _excess_over_log(j: Any, u: Any) -> Any:
    """u - log(1 + u), without the cancellation near zero."""
    v = u / (2 + u)
    near = u * v - 2 * v**3 * polynomial(v * v, [1 / (2 * n + 3) for n in range(12)])
    return j.np.where(abs(v) < 0.2, near, u - j.np.log1p(u))


# Taylor coefficients of c0, c1 and c2 in Temme's uniform expansion (DLMF 8.12).
_TEMME = (
    (
        -1 / 3,
        1 / 12,
        -2 / 135,
        1 / 864,
        1 / 2835,
        -139 / 777600,
        1 / 25515,
        -571 / 261273600,
        -281 / 151559100,
    ),
    (-1 / 540, -1 / 288, 1 / 378, -77 / 77760, 1 / 4860, -1 / 2488320, -2743 / 151559100),
    (25 / 6048, -139 / 51840, 1 / 1296),
)


def _upper_gamma_near_zero(j: Any, a: Any, x: Any) -> Any:
    """DLMF 8.7.3, for `a` below 0.01 and `x` below 2, where one minus the lower function loses digits."""
    zetas = (
        math.pi**2 / 6,
        1.2020569031595942,
        math.pi**4 / 90,
        1.03692775514337,
        math.pi**6 / 945,
        1.00834928,
    )
    log_factorial = -a * polynomial(-a, (np.euler_gamma, *(z / n for n, z in enumerate(zetas, 2))))
    exponent = a * j.log(x) - log_factorial
    series = -x * polynomial(-x, [1 / math.factorial(n) / (a + n) for n in range(1, 23)])
    return -j.np.expm1(exponent) - a * j.exp(exponent) * series


def incomplete_gamma(j: Any, a: Any, x: Any, upper: bool) -> Any:
    # For a large `a`, XLA's series loses digits and can take millions of steps.
    large = a > 1e4
    usual = ~large & (a > 0) & (x > 0) & (x < inf)
    series = (j.lax.igammac if upper else j.lax.igamma)(j.np.where(usual, a, 1), j.np.where(usual, x, 1))
    if upper:
        series = j.np.where((a < 0.01) & (x < 2), _upper_gamma_near_zero(j, a, x), series)
    excess = _excess_over_log(j, (x - a) / a)
    eta = j.np.sign(x - a) * j.np.sqrt(2 * excess)
    c0, c1, c2 = (polynomial(j.np.clip(eta, -1, 1), coefficients) for coefficients in _TEMME)
    rest = j.exp(-a * excess) / j.np.sqrt(math.tau * a) * (c0 + (c1 + c2 / a) / a)
    side = 1 if upper else -1
    uniform = 0.5 * j.lax.erfc(side * eta * j.np.sqrt(a / 2)) + side * rest
    return first_of(
        j,
        (~((a >= 0) & (x >= 0)) | ((a == x) & ((a == 0) | (a == inf))), nan),
        ((a == 0) | (x == inf), float(not upper)),
        ((x == 0) | (a == inf), float(upper)),
        (large, uniform),
        otherwise=series,
    )


def _beta_fraction(j: Any, a: Any, b: Any, x: Any) -> Any:
    """The continued fraction of DLMF 8.17.22, by Lentz's method. NaN where it does not settle."""

    def nonzero(value: Any) -> Any:
        return j.np.where(abs(value) < 1e-300, 1e-300, value)

    def two_steps(state: tuple[Any, ...]) -> tuple[Any, ...]:
        m, going, value, c, d = state
        even = m / (a + 2 * m - 1) * ((b - m) * x / (a + 2 * m))
        odd = -(a + m) / (a + 2 * m) * ((a + b + m) * x / (a + 2 * m + 1))
        factor = 1
        for numerator in (even, odd):
            c, d = nonzero(1 + numerator / c), 1 / nonzero(1 + numerator * d)
            factor *= c * d
        return m + 1, going & (abs(factor - 1) > 1e-15), j.np.where(going, value * factor, value), c, d

    d = 1 / nonzero(1 - (a + b) * x / (a + 1))
    start = (np.float64(1), j.np.ones(x.shape, bool), d, j.np.ones_like(x), d)
    _, going, value, _, _ = j.while_loop(lambda s: j.np.any(s[1]) & (s[0] < 1e6), two_steps, start)
    return j.np.where(going, nan, value)


def _log_beta_weight(j: Any, a: Any, b: Any, x: Any) -> Any:
    """log(x**a * (1 - x)**b / beta(a, b))."""
    total = a + b
    gap = x * b - (1 - x) * a
    # With both parameters large, the three terms cancel unless they are measured from the mode.
    central = (
        0.5 * j.log(a / total * b / math.tau)
        - (a * _excess_over_log(j, gap / a) + b * _excess_over_log(j, -gap / b))
        + (stirling_rest(total) - stirling_rest(a) - stirling_rest(b))
    )
    plain = a * j.log(x) + b * j.np.log1p(-x) - betaln(j, a, b)
    return j.np.where((a >= 10) & (b >= 10) & (gap > -0.9 * a) & (gap < 0.9 * b), central, plain)


def betainc(j: Any, a: Any, b: Any, x: Any) -> Any:
    usual = (a > 0) & (a < inf) & (b > 0) & (b < inf) & (x > 0) & (x < 1)
    mirrored = x > (a + 1) / (a + b + 2)
    p, q, t = (
        j.np.where(usual, j.np.where(mirrored, swapped, own), 0.5)
        for own, swapped in ((a, b), (b, a), (x, 1 - x))
    )
    tail = j.exp(_log_beta_weight(j, a, b, x) - j.log(p)) * _beta_fraction(j, p, q, t)
    return first_of(
        j,
        (~((a >= 0) & (b >= 0) & (x >= 0) & (x <= 1)) | ((a == b) & ((a == 0) | (a == inf))), nan),
        ((x == 0) | (x == 1), x),
        ((a == 0) | (b == inf), 1),
        ((b == 0) | (a == inf), 0),
        (mirrored, 1 - tail),
        otherwise=tail,
    )
