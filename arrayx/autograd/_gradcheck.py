"""Checking gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arrayx._api.interop.conversion import asarray
from arrayx._base import trees
from arrayx._base.dtypes import INEXACT, NDArray
from arrayx._core.array import Array
from arrayx._core.modes import setting
from arrayx.autograd._backward import grad


def _floating(results: Any) -> list[Array]:
    return [y for y in trees.flatten(results)[0] if isinstance(y, Array) and y.dtype in INEXACT]


def _reals(x: Array) -> NDArray:
    """The elements in a row, each complex one as two numbers."""
    flat = np.array(x.detach().cpu().numpy()).ravel()
    return flat.astype(np.complex128 if x.dtype.kind == "c" else np.float64).view(np.float64)


def _shaped(reals: NDArray, like: Array) -> Array:
    values = reals.view(np.complex128) if like.dtype.kind == "c" else reals
    return asarray(values.reshape(like.shape), dtype=like.dtype, device=like.device, copy=True)


def _analytic(y: Array, x: Array) -> NDArray:
    rows = np.zeros((len(_reals(y)), len(_reals(x))))
    for k in range(len(rows) if y.requires_grad else 0):
        unit = _shaped(np.eye(1, len(rows), k)[0], y)
        rows[k] = _reals(grad(y, x, unit, retain_graph=True, materialize_grads=True)[0])
    return rows


def gradcheck(
    func: Callable[..., Any],
    inputs: Array | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compare the gradients of `func(*inputs)` with central differences, for each input that requires grad.

    Use double precision. Returns True if they agree; otherwise raises RuntimeError, or with
    `raise_exception=False` returns False.
    """
    args = [inputs] if isinstance(inputs, Array) else list(inputs)
    checked = [k for k, x in enumerate(args) if isinstance(x, Array) and x.requires_grad]
    if not checked:
        raise ValueError("gradcheck: no input requires grad, so there is nothing to check")

    def moved(k: int, reals: NDArray) -> list[NDArray]:
        # In place, so that a function that reaches the input from outside, as a module does, sees it too.
        with setting("grad", False):
            args[k].copy_(_shaped(reals, args[k]))
        return list(map(_reals, _floating(func(*args))))

    with setting("grad", True):
        for k in checked:
            outputs = _floating(func(*args))
            analytic = [_analytic(y, args[k]) for y in outputs]
            numeric = [np.zeros_like(block) for block in analytic]
            centre = _reals(args[k])
            try:
                for column in range(len(centre)):
                    step = np.eye(1, len(centre), column)[0] * eps
                    for block, ahead, behind in zip(
                        numeric, moved(k, centre + step), moved(k, centre - step)
                    ):
                        block[:, column] = (ahead - behind) / (2 * eps)
            finally:
                with setting("grad", False):
                    args[k].copy_(_shaped(centre, args[k]))
            for n, (computed, estimated) in enumerate(zip(analytic, numeric)):
                wrong = np.argwhere(~np.isclose(computed, estimated, rtol=rtol, atol=atol))
                if len(wrong) and not raise_exception:
                    return False
                if len(wrong):
                    place = tuple(wrong[0].tolist())
                    raise RuntimeError(
                        f"gradcheck: the Jacobian of output {n} with respect to input {k} ({args[k].dtype.name}) "
                        f"is {computed[place]} at {place}, and finite differences give {estimated[place]}"
                    )
    return True
