"""`scan`, `while_loop`, `fori_loop`, `cond` and `switch`: trees and checks around the three primitives."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from arrayx._api.aliasing.views import unshared
from arrayx._api.aliasing.windows import UnknownLength
from arrayx._api.arguments.operands import as_array
from arrayx._api.standard.manipulation import stack
from arrayx._base import dtypes, trees
from arrayx._base.call_sites import call_for_user
from arrayx._base.shapes import as_int
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.modes import modes
from arrayx._core.payloads import has_values
from arrayx._prims.elementwise.casts import cast
from arrayx._transforms.arguments import check_callable
from arrayx._transforms.control import whiles
from arrayx._transforms.control.agreement import Agreement, operand, until_settled
from arrayx._transforms.control.branches import switched
from arrayx._transforms.control.scans import scanned

_NOT_GIVEN: Any = object()


class _Counting(threading.local):
    in_python = False  # so are the loops inside, whose slices would otherwise make each another program


_counting = _Counting()


def _arrays(tree: Any, op: str, name: str) -> tuple[list[Array], trees.Structure]:
    leaves, structure = trees.flatten(tree)
    return [operand(leaf, op, path) for leaf, path in zip(leaves, trees.paths(structure, name))], structure


def _single(value: Any, op: str, name: str, kinds: str, noun: str) -> Array:
    x = operand(value, op, name)
    if x.shape or x.dtype.kind not in kinds:
        raise TypeError(f"{op}: {name} must be one {noun}, not {x.dtype.name} of shape {x.shape}")
    return x


def _length(xs: Sequence[Array], names: Sequence[str], length: int | None) -> int:
    sizes = {} if length is None else {"length": as_int(length, "scan", "length")}
    for x, name in zip(xs, names):
        if not x.shape:
            raise ValueError(f"scan: {name} has no axis to scan over")
        sizes[name] = x.shape[0]
    if len(set(sizes.values())) != 1 or min(sizes.values()) < 0:
        found = (
            ", ".join(f"{name} gives {size}" for name, size in sizes.items())
            or "neither xs nor length is given"
        )
        raise ValueError(f"scan: there must be one number of iterations, zero or more, but {found}")
    return min(sizes.values())


def _own(tree: Any) -> Any:
    """A tree whose arrays a body may write to."""
    return trees.mapped(lambda x: unshared(as_array(x, "")) if isinstance(x, Array | np.ndarray) else x, tree)


def _as_carry(last: Any, init: Any, op: str) -> Any:
    """What a Python loop has ended with, as a recorded one would give it."""
    carry = Agreement(op, "carry", init)
    return _own(trees.unflatten(carry.structure, until_settled(carry, lambda: carry.arrays(last))))


def _scan(
    op: str, f: Callable[[Any, Any], Any], init: Any, xs: Any, length: int | None, reverse: bool
) -> tuple[Any, Any]:
    carry = Agreement(op, "carry", init)
    rows, structure = _arrays(xs, op, "xs")
    iterations, count = _length(rows, trees.paths(structure, "xs"), length), len(trees.flatten(init)[0])
    structures = []

    def step(inputs: list[Array]) -> list[Array]:
        result = f(carry.tree(inputs[:count]), trees.unflatten(structure, inputs[count:]))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"{op}: the function must return a pair, (carry, y); y may be None")
        ys, found = _arrays(result[1], op, "y")
        structures.append(found)
        return [*carry.arrays(result[0]), *ys]

    results = until_settled(carry, lambda: scanned(step, carry.arrays(init), rows, iterations, reverse, op))
    return trees.unflatten(carry.structure, results), trees.unflatten(structures[-1], results[count:])


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`. Returns the last carry, and every `y` stacked.

    All three may be nested tuples, lists and dicts. Without `xs`, there are `length` iterations. With `reverse`, the
    rows go from last to first, and each `y` keeps the place of its `x`. `unroll` has no effect.
    """
    check_callable("scan", f)
    try:
        return _scan("scan", f, init, xs, length, bool(reverse))
    except UnknownLength:
        if modes.trace is not None:
            raise
    rows, structure = _arrays(xs, "scan", "xs")
    order = range(_length(rows, trees.paths(structure, "xs"), length))[:: -1 if reverse else 1]
    if not order:
        raise ValueError(
            "scan: without an iteration, the shapes of slices that change their length are unknown"
        )
    carry, ys = _own(init), []
    for k in order:
        carry, y = f(carry, _own(trees.unflatten(structure, [x[k] for x in rows])))
        ys.append(_arrays(_own(y), "scan", "y")[0])
    stacked = [stack(parts[:: order.step]) for parts in zip(*ys)]
    return _as_carry(carry, init, "scan"), trees.unflatten(trees.flatten(y)[1], stacked)


def _while(
    op: str, going: Callable[[Any], Any], body: Callable[[Any], Any], init: Any, carry: Agreement
) -> Any:
    def test(arrays: Sequence[Array]) -> Array:
        return _single(
            call_for_user(going, carry.tree(list(map(unshared, arrays)))), op, "the condition", "b", "boolean"
        )

    def step(inputs: list[Array]) -> list[Array]:
        arrays = carry.arrays(call_for_user(body, carry.tree(inputs[:-1])))
        return [*arrays, test(arrays)]

    closure = until_settled(
        carry, lambda: whiles.close(step, [*carry.arrays(init), operand(True, op, "")], op)
    )
    start = carry.arrays(init)
    return trees.unflatten(carry.structure, whiles.repeat(closure, [*start, test(start)]))


def while_loop(cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any) -> Any:
    """Run `carry = body_fun(carry)` for as long as `cond_fun(carry)` is true. Returns the last carry."""
    check_callable("while_loop", cond_fun, body_fun)
    return _while("while_loop", cond_fun, body_fun, init_val, Agreement("while_loop", "carry", init_val))


def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Any], Any],
    init_val: Any,
    *,
    unroll: int | bool | None = None,
) -> Any:
    """Run `carry = body_fun(i, carry)` for each `i` in `range(lower, upper)`. Returns the last carry.

    `i` is a 0-d array that is promoted as a Python integer is. With integers as bounds this is a `scan`, and with
    arrays a `while_loop`. If `i` decides the length of a slice, it is a Python loop over integers, which
    `compile(pure=True)` rolls. `unroll` has no effect.
    """
    op = "fori_loop"
    check_callable(op, body_fun)
    bounds = [_single(x, op, "a bound", "iu", "integer") for x in (lower, upper)]
    is_known = not any(isinstance(x, Array) and not has_values(live(x)) for x in (lower, upper))
    if not (is_known and _counting.in_python):
        try:
            return _recorded_fori(op, lower, upper, bounds, body_fun, init_val)
        except UnknownLength:
            if not is_known:
                raise
    carry, before = _own(init_val), _counting.in_python
    try:
        _counting.in_python = True
        for i in range(int(lower), int(upper)):
            carry = call_for_user(body_fun, i, carry)
    finally:
        _counting.in_python = before
    return _as_carry(carry, init_val, op)


def _recorded_fori(
    op: str, lower: Any, upper: Any, bounds: list[Array], body_fun: Callable[[Any, Any], Any], init_val: Any
) -> Any:
    first, last = (cast(x, dtypes.int64) for x in bounds)
    carry = Agreement(op, ["carry", "i"], (init_val, 0))

    def iteration(state: tuple[Any, Array]) -> tuple[Any, Array]:
        following = state[1] + 1  # the body may write to `i`
        return call_for_user(body_fun, state[1], state[0]), following

    if isinstance(lower, Array) or isinstance(upper, Array):
        last = unshared(last)
        return _while(op, lambda state: state[1] < last, iteration, (init_val, first), carry)[0]

    def step(inputs: list[Array]) -> list[Array]:
        return carry.arrays(iteration(carry.tree(inputs)))

    iterations = max(int(upper) - int(lower), 0)
    results = until_settled(
        carry, lambda: scanned(step, carry.arrays((init_val, first)), [], iterations, op=op)
    )
    return trees.unflatten(carry.structure, results)[0]


def _switch(op: str, index: Array, branches: dict[str, Callable[..., Any]], operands: tuple[Any, ...]) -> Any:
    check_callable(op, *branches.values())
    given = Agreement(op, "operands", operands)
    results: list[Agreement] = []

    def run(name: str, inputs: list[Array]) -> list[Array]:
        result = call_for_user(branches[name], *given.tree(inputs))
        if not results:
            results.append(Agreement(op, "result", result, f"in {name}", results))
        return results[0].arrays(result, f"in {name}")

    bodies = [partial(run, name) for name in branches]
    found = until_settled(results, lambda: switched(index, bodies, given.arrays(operands), op))
    return trees.unflatten(results[0].structure, found)


def cond(
    pred: Any,
    true_fun: Callable[..., Any],
    false_fun: Callable[..., Any],
    *operands: Any,
    operand: Any = _NOT_GIVEN,
) -> Any:
    """`true_fun(*operands)` if `pred` is true, else `false_fun(*operands)`. Only that one is computed.

    Both are recorded, and their results must have the same structure, shapes and dtypes.
    """
    if operand is not _NOT_GIVEN and operands:
        raise TypeError("cond: give the operands by position or as operand=, not both")
    index = _single(pred, "cond", "pred", "biuf", "boolean or number") == 0
    branches = {"true_fun": true_fun, "false_fun": false_fun}
    return _switch("cond", index, branches, operands if operand is _NOT_GIVEN else (operand,))


def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """`branches[index](*operands)`, where an index out of range takes the nearest branch. Only that is computed.

    All are recorded, and their results must have the same structure, shapes and dtypes.
    """
    named = {f"branch {k}": branch for k, branch in enumerate(branches)}
    if not named:
        raise ValueError("switch: there must be at least one branch")
    position = _single(index, "switch", "the index", "iu", "integer").clip(0, len(named) - 1)
    return _switch("switch", position, named, operands)
