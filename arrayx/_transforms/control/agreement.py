"""Making a loop's carries, or the results of branches, agree with each other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from arrayx._api.arguments.operands import OPERAND_TYPES, as_array
from arrayx._base import dtypes, trees
from arrayx._base.dtypes import DType
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import live
from arrayx._core.tracing import is_weak, weakened
from arrayx._prims.elementwise.casts import cast

T = TypeVar("T")


class Again(BaseException):
    """Ends a recording that has found out something that it should have known from the start."""

    def __init__(self, finder: object) -> None:
        self.finder = finder


def until_settled(finder: object, attempt: Callable[[], T]) -> T:
    while True:
        try:
            return attempt()
        except Again as again:
            if again.finder is not finder:
                raise


class Flags(list[bool]):
    """Which values have something, such as a tangent or a batch axis. Recordings can add to it."""

    def cover(self, found: Sequence[bool]) -> None:
        """Add these. Unless they are the first, anything new starts the recording again."""
        before, self[:] = list(self), [a or b for a, b in zip(self or found, found)]
        if before and self != before:
            raise Again(self)


def operand(leaf: Any, op: str, path: str) -> Array:
    if not isinstance(leaf, OPERAND_TYPES):
        raise TypeError(f"{op}: {path} must be an array or a number, not {type(leaf).__name__}")
    return as_array(leaf, op)


def _is_number(leaf: Any) -> bool:
    return is_weak(live(leaf)) if isinstance(leaf, Array) else dtypes.scalar_dtype(leaf) is not None


class Agreement:
    """The structure, shapes and dtypes that trees must have. A Python number takes the dtype of its counterpart."""

    def __init__(
        self,
        op: str,
        names: str | Sequence[str],
        tree: Any,
        when: str = "before an iteration",
        finder: object = None,
    ) -> None:
        """For errors, `names` has that of the tree or those of its parts, and `when` says which tree this is."""
        self._op, self._names, self._when = op, names, when
        self._finder = self if finder is None else finder
        leaves, self.structure = trees.flatten(tree)
        self._paths = self._spelt(tree)
        arrays = [operand(leaf, op, path) for leaf, path in zip(leaves, self._paths)]
        self._shapes, self._dtypes = [x.shape for x in arrays], [x.dtype for x in arrays]
        self._weak = list(map(_is_number, leaves))

    def _spelt(self, tree: Any) -> list[str]:
        parts = [(self._names, tree)] if isinstance(self._names, str) else zip(self._names, tree)
        return [path for name, part in parts for path in trees.paths(trees.flatten(part)[1], name)]

    def tree(self, proxies: Sequence[Array]) -> Any:
        """The tree for a body to take."""
        return trees.unflatten(self.structure, [weakened(x) if w else x for x, w in zip(proxies, self._weak)])

    def arrays(self, tree: Any, when: str = "after it") -> list[Array]:
        """The leaves of a tree that has to agree."""
        try:
            leaves = trees.matching(self.structure, tree, "")
        except ValueError:
            found = ", ".join(self._spelt(tree)) or "nothing"
            raise TypeError(
                f"{self._op}: the structure must stay the same, but there is {', '.join(self._paths) or 'nothing'} "
                f"{self._when} and {found} {when}"
            ) from None
        before = list(self._dtypes)
        arrays = [self._fitted(k, leaf, when) for k, leaf in enumerate(leaves)]
        if self._dtypes != before:
            raise Again(self._finder)
        return arrays

    def _fitted(self, k: int, leaf: Any, when: str) -> Array:
        x, dtype = operand(leaf, self._op, self._paths[k]), self._dtypes[k]
        if x.shape == self._shapes[k]:
            if x.dtype is dtype:
                return x
            if _is_number(leaf) and _holds(dtype, x.dtype):
                return cast(x, dtype) if x is leaf else scalar(leaf, dtype, op=self._op)
            if self._weak[k] and _holds(x.dtype, dtype):
                self._dtypes[k], self._weak[k] = x.dtype, _is_number(leaf)
                return x
        raise TypeError(
            f"{self._op}: {self._paths[k]} is {dtype.name} of shape {self._shapes[k]} {self._when}, but {x.dtype.name} "
            f"of shape {x.shape} {when}; its shape and dtype must stay the same"
        )


def _holds(dtype: DType, number: DType) -> bool:
    return dtypes.promote_scalar(dtype, number) is dtype
