"""Nodes of the pending graph."""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from arrayx._base.devices import Device
from arrayx._base.dtypes import BY_NUMPY, DType
from arrayx._base.memory import LARGE, NDArray
from arrayx._base.primitive import Params, Record
from arrayx._base.shapes import Shape, Spec, check_rank

# What the interpreter spends on one node before its kernel does any work, in nanoseconds.
NODE_OVERHEAD = 2000.0
_ROW_OVERHEAD = 12.0


def _row_work(prim: Record, params: Params, operands: tuple[Spec, ...], result: Spec) -> float:
    """What NumPy spends on starting its inner loop, where it cannot treat its operands as one long row."""
    if prim.elementwise and len({operand.shape for operand in operands if operand.size > 1}) > 1:
        shape = result.shape
    elif "axes" in params and len(params["axes"]) < len(operands[0].shape):
        shape = operands[0].shape
    else:
        return 0.0
    return _ROW_OVERHEAD * math.prod(shape[:-1])


class Op:
    """A primitive with its static parameters and operand types: the unit of a program's structure.

    Ops are interned, so the shape rule runs once for each, and structural keys hash by identity.
    """

    __slots__ = (
        "prim",
        "params",
        "operand_specs",
        "spec",
        "nbytes",
        "cost",
        "prefers_numpy",
        "is_view",
        "rewrite",
        "stays_pending",
        "light",
    )

    def __init__(self, prim: Record, params: Params, operand_specs: tuple[Spec, ...]) -> None:
        self.prim, self.params, self.operand_specs = prim, params, operand_specs
        self.spec: Any = prim.spec(*operand_specs, **params)
        results = [self.spec] if isinstance(self.spec, Spec) else self.spec
        for result in results:
            check_rank(len(result.shape), prim.name)
        self.nbytes: int = sum(result.nbytes for result in results)
        self.is_view = prim.view is not None
        touched = max([self.nbytes, *(spec.nbytes for spec in operand_specs if isinstance(spec, Spec))])
        elements = max(touched / 4, results[0].size / 2)  # narrow dtypes are not faster in proportion
        work = prim.cost * elements + _row_work(prim, params, operand_specs, results[0])
        self.cost = NODE_OVERHEAD + (0 if self.is_view else work)
        large_operand = any(isinstance(spec, Spec) and spec.nbytes >= LARGE for spec in operand_specs)
        self.rewrite = prim.rewrite if large_operand else None
        # A program reads a large view through its source, where it would have to copy NumPy's strided array.
        self.stays_pending = prim.view is not None and prim.view.strided and self.nbytes >= LARGE
        self.light = touched < LARGE and isinstance(self.spec, Spec)
        prefers = prim.prefers_numpy
        self.prefers_numpy = prefers if isinstance(prefers, bool) else prefers(*operand_specs, **params)

    def __repr__(self) -> str:
        return f"{self.prim.name}{self.params}"


@lru_cache(maxsize=8192)
def intern_op(prim: Record, params: tuple[tuple[str, Any], ...], *operand_specs: Spec) -> Op:
    return Op(prim, dict(params), operand_specs)


# Takes one result from a primitive that has several.
PICK = Record(
    "pick",
    spec=lambda specs, index: specs[index],
    numpy=lambda values, index: values[index],
    xla=lambda j, values, index: values[index],
    cost=0.0,
)


class Abstract:
    """A payload that is not an ndarray. On its own, it is the payload of the meta device."""

    __slots__ = ("spec", "shape", "dtype", "device")

    spec: Spec
    shape: Shape
    dtype: DType
    device: Device


def abstract(spec: Spec, device: Device) -> Abstract:
    payload = Abstract()
    payload.spec, payload.device = spec, device
    payload.shape, payload.dtype = spec
    return payload


class Node(Abstract):
    """An immutable value on an XLA device. It is pending while it has an `op`.

    A finished node has its data as an ndarray (`value`), on the device (`buffer`), or both; or it has the
    `error` that computing it raised.
    """

    __slots__ = ("op", "params", "starts", "args", "value", "buffer", "error", "load", "picks", "__weakref__")

    op: Op | None
    params: Params
    starts: tuple[int, ...]
    args: tuple[Node, ...]
    value: Any
    buffer: Any
    error: BaseException | None
    load: int  # an estimate of what the pending graph below this node holds; see `recording`
    picks: list[weakref.ref[Node]]  # set only on the node of a primitive with several results


class Symbol(Node):
    """A value inside `compile`, which has a structure but never any data."""

    __slots__ = ("trace",)

    trace: object


def leaf(spec: Spec, device: Device, kind: type[Node] = Node) -> Node:
    """A finished node that still has to be given its data."""
    node = kind()
    node.spec, node.device = spec, device
    node.shape, node.dtype = spec
    node.op = node.value = node.buffer = node.error = None
    node.args = ()
    node.load = 0
    return node


@lru_cache(maxsize=2048)
def spec_for(shape: Shape, dtype: Any) -> Spec:
    """The spec of an ndarray with this shape and NumPy dtype."""
    return Spec(shape, BY_NUMPY[dtype])


def holding(value: NDArray, device: Device, kind: type[Node] = Node) -> Node:
    """A finished node that takes over `value`, which nobody may write to afterwards."""
    node = kind()
    node.spec = spec = spec_for(value.shape, value.dtype)
    node.shape, node.dtype = spec
    node.op = node.buffer = node.error = None
    node.value, node.device, node.args, node.load = value, device, (), 0
    return node


def topological(targets: Iterable[Node]) -> list[Node]:
    """The pending nodes that `targets` need, operands first. All live results of one primitive come together."""
    order: list[Node] = []
    seen: set[Node] = set()
    for target in targets:
        if target.op is None or target in seen:
            continue
        stack = [(target, iter(target.args))]
        while stack:
            node, remaining = stack[-1]
            for arg in remaining:
                if arg.op is not None and arg not in seen:
                    stack.append((arg, iter(arg.args)))
                    break
            else:
                stack.pop()
                if node in seen:
                    continue
                seen.add(node)
                order.append(node)
                if type(node.spec) is not Spec:
                    for reference in node.picks:
                        if (pick := reference()) is not None and pick.op is not None:
                            seen.add(pick)
                            order.append(pick)
    return order


def _references(nodes: list[Any]) -> list[int]:
    return list(map(sys.getrefcount, nodes))


_LISTED = _references([object()])[0]


def holders(nodes: list[Node]) -> list[int]:
    """How many references there are to each node, besides the one in `nodes`."""
    return [count - _LISTED for count in _references(nodes)]
