"""Cases that are written once, and run on NumPy with SciPy for their differences, and on arrayx for their gradients."""

import contextlib
import functools
import importlib
import warnings
from typing import Any, NamedTuple

import numpy as np

import arrayx as ax


class _Run:
    device = None  # None in the run on NumPy


class _Twofold:
    def __init__(self, theirs, ours):
        self._names = theirs, ours

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(importlib.import_module(self._names[_Run.device is not None]), name)


xp = _Twofold("numpy", "arrayx")
(
    optimize,
    elementwise,
    integrate,
    linalg,
    sparse,
    solvers,
    interpolate,
    distance,
    signal,
    ndimage,
    stats,
    special,
) = (
    _Twofold(f"scipy.{name}", f"arrayx.scipy.{name}")
    for name in """optimize optimize.elementwise integrate linalg sparse sparse.linalg interpolate spatial.distance
    signal ndimage stats special""".split()  # noqa: SIM905
)


def put(values):
    return np.array(values) if _Run.device is None else ax.asarray(np.array(values), device=_Run.device)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


class Case(NamedTuple):
    function: Any
    point: Any
    step: float
    tolerance: float
    order: int  # to which derivatives are checked


class Table(dict):
    def add(self, name, point, function, step=1e-4, tolerance=2e-6, order=2):
        assert name not in self
        self[name] = Case(function, np.asarray(point, float), step, tolerance, order)

    def at(self, point, **options):
        return lambda function: self.add(function.__name__, point, function, **options)


def _total(result):
    """Unequal weights, so that no error cancels."""
    generator, total = np.random.default_rng(1), 0.0
    for part in result if isinstance(result, tuple | list) else [result]:
        weights = generator.uniform(0.5, 1.5, (2, *getattr(part, "shape", ())))
        total = total + (part.real * weights[0]).sum()
        if getattr(part, "dtype", np.dtype(float)).kind == "c":
            total = total + (part.imag * weights[1]).sum()
    return total


@contextlib.contextmanager
def on(device):
    _Run.device = device
    try:
        yield
    finally:
        _Run.device = None


def _direction(case):
    return np.random.default_rng(2).uniform(0.3, 1, case.point.shape) * np.sign(
        normal(*case.point.shape, seed=3)
    )


def _slope(f, case):
    """Central differences, of fourth order."""
    move = case.step * _direction(case)
    near, far = (f(case.point + k * move) - f(case.point - k * move) for k in (1, 2))
    return (8 * near - far) / (12 * case.step)


def _plain(case, x):
    with warnings.catch_warnings(action="ignore"):
        return _total(case.function(np.array(x) if case.point.ndim else float(x)))


def _objective(case):
    return lambda x: _total(case.function(x))


def _compare(found, expected, case, scale=0.0):
    assert np.abs(expected).max() > 1e-6 or scale, "the case does not depend on its point"
    allowed = case.tolerance * max(np.abs(expected).max(), scale)
    np.testing.assert_allclose(found, expected, rtol=0, atol=allowed, equal_nan=False)


def check_gradient(case, device):
    value, expected = _plain(case, case.point), _slope(functools.partial(_plain, case), case)
    with on(device):
        found, gradient = ax.value_and_grad(_objective(case))(put(case.point))
        untracked = _objective(case)(put(case.point))
    assert gradient.device == ax.device(device) and found.device == gradient.device
    for each in (found, untracked):
        np.testing.assert_allclose(float(each), value, rtol=case.tolerance, atol=1e-9, equal_nan=False)
    _compare((gradient.numpy() * _direction(case)).sum(), expected, case)


def check_other_modes(case, device):
    """Forward mode, the tape, and second derivatives on it, all against `grad`."""
    f, direction = _objective(case), _direction(case)
    with on(device):
        gradient = ax.grad(f)(put(case.point)).numpy()
        _compare(
            ax.jvp(f, (put(case.point),), (put(direction),))[1].item(), (gradient * direction).sum(), case
        )
        x = put(case.point).requires_grad_()
        (taped,) = ax.autograd.grad(f(x), x, create_graph=case.order > 1)
        _compare(taped.detach().numpy(), gradient, case)
        if case.order > 1:
            ((taped * direction).sum() + 0 * x.sum()).backward()
            ahead, behind = (ax.grad(f)(put(case.point + k * case.step * direction)).numpy() for k in (1, -1))
            loose = case._replace(tolerance=max(10 * case.tolerance, 100 * case.step**2))
            _compare(x.grad.numpy(), (ahead - behind) / (2 * case.step), loose, np.abs(gradient).max())
