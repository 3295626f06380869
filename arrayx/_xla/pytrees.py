"""Arguments and results as JAX has them: its trees, and its arrays among other leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from arrayx._base.flags import Flags, merged
from arrayx._base.shapes import Spec
from arrayx._xla.foreign_functions import ForeignFunction
from arrayx._xla.options import Configuration
from arrayx._xla.runtime import load_jax


class Skeleton(NamedTuple):
    """One of JAX's trees without its arrays."""

    structure: Any
    is_array: Flags
    leaves: tuple[Any, ...]  # None in the place of each array

    def filled(self, arrays: Iterable[Any]) -> Any:
        return self.structure.unflatten(merged(self.leaves, self.is_array, arrays))

    def paths(self, name: str) -> list[str]:
        """How Python would spell each array."""
        util, numbered = load_jax().tree_util, self.structure.unflatten(range(len(self.leaves)))
        found = [name + util.keystr(path) for path, _ in util.tree_leaves_with_path(numbered)]
        return list(compress(found, self.is_array))


def split(tree: Any, is_array: Callable[[Any], bool]) -> tuple[list[Any], Skeleton]:
    leaves, structure = load_jax().tree.flatten(tree)
    flags = tuple(map(is_array, leaves))
    others = tuple([None if flag else leaf for leaf, flag in zip(leaves, flags)])
    return list(compress(leaves, flags)), Skeleton(structure, flags, others)


def is_value(leaf: Any) -> bool:
    """Whether a leaf is an array or a tracer of JAX's, or NumPy's."""
    return isinstance(leaf, load_jax().Array | np.ndarray | np.generic)


def type_of(value: Any) -> Any:
    """The abstract value that JAX takes something for, with `shape`, `dtype` and `weak_type`."""
    return load_jax().typeof(value)


def untraced() -> AbstractContextManager[None]:
    """Inside, JAX computes at once, even while the caller's function is being traced."""
    return load_jax().core.eval_context()  # type: ignore[no-any-return]


def foreign_for(
    name: str,
    function: Callable[..., Any],
    arguments: Skeleton,
    specs: Sequence[Spec],
    configuration: Configuration,
) -> tuple[ForeignFunction, Skeleton]:
    """A user's function of `(args, kwargs)` as one of their arrays, and what it returns for these specs."""
    jax, returned = load_jax(), list[Skeleton]()

    @jax.jit  # type: ignore[untyped-decorator]
    def from_jax(*values: Any) -> list[Any]:
        args, kwargs = arguments.filled(values)
        arrays, skeleton = split(function(*args, **kwargs), is_value)
        returned[:] = [skeleton]
        return arrays

    foreign = ForeignFunction(name, lambda platform, *values: from_jax(*values), configuration)
    foreign.results(tuple(specs))
    return foreign, returned[0]
