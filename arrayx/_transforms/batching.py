"""`vmap`: running a function on all rows at once, through each primitive's batching rule."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._api.aliasing import writes
from arrayx._api.aliasing.views import unshared
from arrayx._api.arguments.operands import as_array
from arrayx._base import trees
from arrayx._base.call_sites import call_for_user
from arrayx._base.devices import CPU
from arrayx._base.shapes import as_axis
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.modes import modes, setting
from arrayx._core.payloads import from_host
from arrayx._prims.batching import Batching
from arrayx._prims.structure.layout import move_axis
from arrayx._transforms import arguments
from arrayx.autograd._state import version


def _unbatched(level: Batching, leaf: Any, axis: int | None, size: int) -> Any:
    if axis is None and not isinstance(leaf, Array):
        return leaf
    y = arguments.entering(leaf, "vmap")
    if axis is None:
        if level.owns(y):
            raise ValueError("vmap: out_axes is None for a result that differs from row to row")
        return unshared(y)
    rows = level.rows(y, size)
    return unshared(move_axis(rows, 0, as_axis(axis, rows.ndim, "vmap: out_axes")))


def _numbered(level: Batching, size: int) -> Array:
    """A number for each row, which also differs between the rows of the maps around it that have numbers."""
    own = level.batched(from_host(np.arange(size, dtype=np.uint64), CPU))
    return own if modes.row is None else modes.row * size + own


def _write_back(given: list[Any], axes: list[Any], written: dict[int, Array]) -> None:
    """Store the rows that have been written to in the arguments that they came from."""
    arrays = {k: live(as_array(x, "vmap")) for k, x in enumerate(given) if isinstance(x, Array | np.ndarray)}
    targets = {k: x for k, x in arrays.items() if k in written}
    for x in targets.values():
        writes.check_writable(x, "vmap")
    if not writes.are_independent(arrays, targets, targets):
        raise ValueError(
            "vmap: the function writes to an argument that shares memory with another; pass a .clone()"
        )
    for k, x in targets.items():
        writes.assign(x, move_axis(written[k], 0, axes[k] % x.ndim), "vmap")


def vmap(
    fun: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    axis_size: int | None = None,
    randomness: str = "error",
) -> Callable[..., Any]:
    """A function that applies `fun` to each row of its arguments, and stacks the results.

    `in_axes` says which axis holds the rows: one integer for all arguments, or a tuple or tree of integers,
    with None for what every row shares. Keyword arguments use axis 0. `out_axes` does the same for the
    results. A write to a mapped argument reaches it when `fun` returns. With `randomness`, the rows draw
    "different" random numbers or the "same" ones. By default a draw is an "error".
    """
    if randomness not in ("same", "different", "error"):
        raise ValueError(f'vmap: randomness must be "same", "different" or "error", not {randomness!r}')

    @functools.wraps(fun, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        given, structure = trees.flatten((args, kwargs))
        places = trees.matching(trees.flatten(args)[1], in_axes, "vmap: in_axes", prefix=True)
        places += [0] * (len(given) - len(places))
        rows = {}
        for k, (leaf, axis) in enumerate(zip(given, places)):
            if axis is not None:
                x = arguments.entering(leaf, "vmap")
                rows[k] = move_axis(x, as_axis(axis, x.ndim, "vmap: in_axes"), 0)
        sizes = {x.shape[0] for x in rows.values()} | ({axis_size} if axis_size is not None else set())
        if len(sizes) != 1:
            found = f"their sizes are {sorted(sizes)}" if sizes else "no argument is mapped"
            raise ValueError(f"vmap: the mapped axes must have one size, but {found}")
        (size,) = sizes

        level = Batching()
        row = _numbered(level, size) if randomness == "different" else modes.row
        refused = modes.draws_refused or randomness == "error"
        with level, setting("batching", True), setting("row", row), setting("draws_refused", refused):
            inputs = [level.batched(rows[k]) if k in rows else leaf for k, leaf in enumerate(given)]
            args, kwargs = trees.unflatten(structure, inputs)
            leaves, structure = trees.flatten(call_for_user(fun, *args, **kwargs))
            axes = trees.matching(structure, out_axes, "vmap: out_axes", prefix=True)
            results = [_unbatched(level, leaf, axis, size) for leaf, axis in zip(leaves, axes)]
            # In CPython 3.13, an interrupt at a comprehension's `if` would skip the end of the block.
            written = {
                k: level.rows(live(inputs[k]), size) for k in filter(lambda k: version(inputs[k]), rows)
            }
        if written:
            _write_back(given, places, written)
        return trees.unflatten(structure, results)

    return transformed
