"""The nodes of the backward graph."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from arrayx._base.primitive import Params, PrimitiveDef, Wants
from arrayx._base.shapes import Shape
from arrayx._core.array import Array

# A node, and which of its results.
Edge: TypeAlias = "tuple[TapeNode, int]"

# A node is numbered after all that it depends on, so descending numbers are an order for the backward pass.
next_number = itertools.count().__next__


class Listeners:
    """What users have attached to one result of a node."""

    __slots__ = ("hooks", "retained")

    def __init__(self) -> None:
        self.hooks: dict[int, Callable[[Array], Array | None]] = {}
        self.retained: weakref.ref[Array] | None = None


class TapeNode:
    """A step of the backward pass: what `Array.grad_fn` returns."""

    __slots__ = ("_edges", "_number", "_listeners", "_wants_mask", "_escape", "__weakref__")

    _edges: Sequence[Edge | None]
    _number: int
    _listeners: dict[int, Listeners] | None
    _wants_mask: Wants  # for the rules here and further down, which could turn a zero cotangent into NaN
    _escape: Any  # None at first; see `escapes`

    def name(self) -> str:
        """The name of the step, such as `MultiplyBackward`."""
        raise NotImplementedError

    @property
    def next_functions(self) -> tuple[tuple[TapeNode | None, int], ...]:
        """For each operand, the node that takes its gradient and which of that node's results it was."""
        return tuple(edge or (None, 0) for edge in self._edges)

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class Leaf(TapeNode):
    """Where the gradient of a leaf array ends."""

    __slots__ = ("_array",)

    def __init__(self, array: Array | None, wants: Wants = Wants.NONE) -> None:
        self._array = None if array is None else weakref.ref(array)  # strong, it would close a cycle
        self._edges, self._number, self._listeners, self._wants_mask = (), next_number(), None, wants
        self._escape = None

    @property
    def variable(self) -> Array | None:
        """The leaf, while it is alive."""
        return None if self._array is None else self._array()

    def name(self) -> str:
        return "AccumulateGrad"


class PrimitiveNode(TapeNode):
    """One primitive on the tape, with the values that its rules name."""

    __slots__ = (
        "_prim",
        "_params",
        "_shapes",
        "_operands",
        "_out",
        "_level",
        "_origin",
        "_made_nan",
        "_restore",
        "_count",
    )

    _prim: PrimitiveDef
    _params: Params
    _shapes: list[Shape]
    _operands: list[Array | None] | None  # None where no rule needs it; the whole is None once freed
    _out: Any
    _level: Any  # the transform that this tape belongs to; None for the imperative tape
    _origin: str | None  # the user's line, under detect_anomaly
    _made_nan: bool  # under detect_anomaly, whether the result had a NaN that no operand had
    # Given the node and its cotangent, refills the saved values that were dropped to save memory.
    _restore: Callable[[Any, Array], None] | None
    _count: int  # of the results, if there are several

    def name(self) -> str:
        label = self._params.get("label") or self._prim.name.title().replace("_", "")
        return f"{label}Backward"


def listeners_of(edge: Edge) -> Listeners:
    node, index = edge
    if node._listeners is None:
        node._listeners = {}
    return node._listeners.setdefault(index, Listeners())


def move_edge(x: Array, edge: Edge | None) -> None:
    """Give an array a new history. `retain_grad` follows the array; hooks stay with the value they were put on."""
    old, x._edge = x._edge, edge
    if old is not None and old[0]._listeners and old != edge:
        listeners = old[0]._listeners.get(old[1])
        if listeners is not None and listeners.retained is not None and listeners.retained() is x:
            retained, listeners.retained = listeners.retained, None
            if edge is not None:
                listeners_of(edge).retained = retained


def reachable(roots: Iterable[TapeNode], oldest: int = 0) -> list[TapeNode]:
    """`roots` and the nodes that they depend on, leaving out those numbered below `oldest`."""
    found = {node._number: node for node in roots}
    stack = list(found.values())
    while stack:
        for edge in stack.pop()._edges:
            if edge is not None and edge[0]._number >= oldest and edge[0]._number not in found:
                found[edge[0]._number] = edge[0]
                stack.append(edge[0])
    return list(found.values())
