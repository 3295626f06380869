"""Making symbolic sizes."""

from __future__ import annotations

from collections.abc import Sequence

from arrayx._base.shapes import Shape, check_rank
from arrayx._base.sizes import at_most
from arrayx._xla.dimensions import parsed


def symbolic_shape(shape: str, /, constraints: Sequence[str] = ()) -> Shape:
    """A shape for `meta` arrays in which sizes may be names, such as "batch, 8" or "2 * n, n + 1".

    A name stands for any integer of at least 1, and for the same one wherever it appears. `constraints` such as
    "n >= 2", "n <= 512" or "mod(n, 4) == 0" decide the comparisons that would otherwise raise.
    """
    if not isinstance(shape, str):
        raise TypeError(f"symbolic_shape: expected a string such as 'batch, 8', not {shape!r}")
    given = [constraints] if isinstance(constraints, str) else list(constraints)
    if not all(isinstance(constraint, str) for constraint in given):
        raise TypeError(f"symbolic_shape: constraints must be strings such as 'n >= 2', not {constraints!r}")
    try:
        sizes = parsed(shape, tuple(given))
    except (ValueError, NotImplementedError, ZeroDivisionError) as error:
        assumed = f" with the constraints {given}" if given else ""
        raise ValueError(f"symbolic_shape: cannot read {shape!r}{assumed}: {error}") from None
    if any(at_most(size, -1) for size in sizes):
        raise ValueError(f"symbolic_shape: shape {sizes} has a negative size")
    check_rank(len(sizes), "symbolic_shape")
    return sizes
