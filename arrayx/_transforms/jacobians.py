"""Full matrices of first and second derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from arrayx._api.standard.creation import eye
from arrayx._base import dtypes, trees
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.payloads import raise_known
from arrayx._core.tracers import set_traits
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.structure.layout import reshape
from arrayx._transforms import arguments
from arrayx._transforms.arguments import Argnums
from arrayx._transforms.batching import vmap
from arrayx._transforms.reverse import Linearization


def _blocks(linear: Linearization, k: int) -> list[Array]:
    """The derivatives of output leaf `k` with respect to each input leaf."""
    y = linear.outputs[k]
    if y.dtype not in dtypes.FLOATING:
        raise TypeError(f"jacobian: the results must be real floating, not {y.dtype.name}; use jvp or vjp")
    basis = reshape(eye(y.size, dtype=dtypes.bool, device=y.device), shape=(y.size, *y.shape))
    # As a mask, each basis vector keeps one output's infinite derivative out of the other rows.
    rows = vmap(
        lambda unit: linear.pull_back({k: cast(unit, y.dtype)}, retain=True, masks={k: unit}),
        randomness="same",
    )(basis)
    blocks = [reshape(row, shape=(*y.shape, *x.shape)) for row, x in zip(rows, linear.inputs)]
    for block, x in zip(blocks, linear.inputs):
        set_traits(block, x._traits)
        raise_known(live(block))
    return blocks


def jacobian(fun: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The derivative of each result of `fun` with respect to the arguments at `argnums`, in reverse mode.

    Each block has the shape of the result followed by that of the argument.
    """

    @functools.wraps(fun, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        linear = Linearization(
            *arguments.of_some(fun, argnums, args, kwargs, "jacobian"), has_aux, "jacobian"
        )
        rows = [trees.unflatten(linear.in_structure, _blocks(linear, k)) for k in range(len(linear.outputs))]
        result = trees.unflatten(
            linear.out_structure, [row[0] if isinstance(argnums, int) else row for row in rows]
        )
        return (result, linear.aux) if has_aux else result

    return transformed


def hessian(fun: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The second derivatives of `fun`: the `jacobian` of its `jacobian`."""
    return jacobian(jacobian(fun, argnums, has_aux), argnums, has_aux)
