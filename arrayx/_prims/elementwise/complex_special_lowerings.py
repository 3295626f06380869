"""XLA lowerings of the special functions that SciPy also has for complex numbers, on complex128 operands."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from arrayx._prims.elementwise import complex_lowerings as cx
from arrayx._prims.elementwise.special_lowerings import (
    BERNOULLI,
    LOG_ROOT_TAU,
    ROOT_HALF,
    polynomial,
    stirling_rest,
)

_TERMS = 40
_CENTRE = math.sqrt(_TERMS * ROOT_HALF)
_SHIFT = 10  # the real part from which Stirling's series has double precision


@cache
def _faddeeva_coefficients() -> list[float]:
    t = _CENTRE * np.tan(np.fft.fftfreq(4 * _TERMS) * math.pi)
    spectrum = np.fft.fft(np.exp(-t * t) * (_CENTRE**2 + t * t)).real / (4 * _TERMS)
    return list(map(float, spectrum[1 : _TERMS + 1]))


def _scaled_erfc(j: Any, z: Any) -> Any:
    """exp(z * z) * erfc(z) in the right half-plane, by Weideman's rational series. JAX 0.10.0 has no `wofz`."""
    inverse = j.hidden(1 / (_CENTRE + z))
    series = polynomial((_CENTRE - z) * inverse, _faddeeva_coefficients())
    return (2 * series * inverse + 1 / math.sqrt(math.pi)) * inverse


def _to_the_right(j: Any, z: Any) -> tuple[Any, Any]:
    left = z.real < 0
    return left, j.np.where(left, -z, z)


def _times(j: Any, z: Any, factor: Any) -> Any:
    """By a real factor. A complex product would turn an infinite part into NaN."""
    return j.lax.complex(z.real * factor, z.imag * factor)


def _minus_square(j: Any, z: Any) -> Any:
    return j.lax.complex((z.imag - z.real) * (z.imag + z.real), -2 * z.real * z.imag)


def _right_erfc(j: Any, z: Any) -> Any:
    value = j.np.where(z.real == np.inf, 0, cx.exp(j, _minus_square(j, z)) * _scaled_erfc(j, z))
    return j.lax.complex(j.np.where(z.real == 0, 1, value.real), value.imag)


def erfc(j: Any, z: Any) -> Any:
    left, z = _to_the_right(j, z)
    tail = _right_erfc(j, z)
    return j.np.where(left, 2 - tail, tail)


def erf(j: Any, z: Any) -> Any:
    terms = [(-1) ** n * 2 / math.sqrt(math.pi) / (math.factorial(n) * (2 * n + 1)) for n in range(18)]
    left, right = _to_the_right(j, z)
    far = 1 - _right_erfc(j, right)
    return j.np.where(abs(z) < 1, z * polynomial(z * z, terms), j.np.where(left, -far, far))


def ndtr(j: Any, z: Any) -> Any:
    return _times(j, erfc(j, _times(j, z, -ROOT_HALF)), 0.5)


def log_ndtr(j: Any, z: Any) -> Any:
    left, right = _to_the_right(j, _times(j, z, ROOT_HALF))
    tail = _minus_square(j, right) + j.lax.log(_scaled_erfc(j, right) * 0.5)  # of ndtr(-right)
    rest = j.np.where(tail.real > 40, tail + math.pi * 1j, j.lax.log1p(-cx.exp(j, tail)))
    result = j.np.where(left, tail, j.np.where(z.real == np.inf, 0, rest))
    return j.lax.complex(result.real, result.imag - math.tau * j.np.round(result.imag / math.tau))


def _reflected(j: Any, z: Any) -> tuple[Any, Any, Any]:
    """Whether `z` is left of 1/2; there 1 - z, and else z; and π times z less the nearest integer."""
    left = z.real < 0.5
    return left, j.np.where(left, 1 - z, z), math.pi * (z - j.np.round(z.real))


def _nan_at_poles(j: Any, z: Any, value: Any) -> Any:
    return j.np.where((z.real <= 0) & (z == j.np.floor(z.real)), complex(np.nan, np.nan), value)


def gamma(j: Any, z: Any) -> Any:
    left, right, angle = _reflected(j, z)
    far = right + _SHIFT
    steps = math.prod([(right + k) / far for k in range(_SHIFT)])
    logarithm = (right - 0.5) * j.lax.log(far) - far + LOG_ROOT_TAU + stirling_rest(far) - j.lax.log(steps)
    # The sine's growth is kept in the exponent, where it cancels against the other factor's decay.
    growth = abs(angle.imag)
    cosh, sinh = 1 + j.np.exp(-2 * growth), -j.np.expm1(-2 * growth) * j.np.sign(angle.imag)
    sine = j.lax.complex(j.np.sin(angle.real) * cosh, j.np.cos(angle.real) * sinh)
    factor = j.np.where(j.lax.rem(j.np.round(z.real), 2.0) == 0, math.tau, -math.tau) / sine
    value = cx.exp(j, j.np.where(left, -logarithm - growth, logarithm))
    return _nan_at_poles(j, z, j.np.where(left, factor * value, value))


def psi(j: Any, z: Any) -> Any:
    left, right, angle = _reflected(j, z)
    inverse = j.hidden(1 / (right + _SHIFT))
    series = polynomial(inverse * inverse, [b / (2 * n + 2) for n, b in enumerate(BERNOULLI[:7])])
    value = j.lax.log(right + _SHIFT) - inverse * (0.5 + inverse * series)
    value -= sum(1 / (right + k) for k in reversed(range(_SHIFT)))
    turn = j.np.where(angle.imag > 0, -1j, 1j)  # into the right half-plane
    return _nan_at_poles(j, z, j.np.where(left, value - math.pi * turn / cx.tanh(j, turn * angle), value))
