"""Nodes of the pending graph."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Iterable
from operator import attrgetter, call
from typing import Any

from arrayx._base.call_sites import CallSite
from arrayx._base.devices import Device
from arrayx._base.dtypes import DType, NDArray
from arrayx._base.primitive import Params
from arrayx._base.shapes import Shape, Spec
from arrayx._ir.ops import Op, spec_for


class Abstract:
    """A payload that is not an ndarray. On its own, it is the payload of the meta device."""

    __slots__ = ("spec", "shape", "dtype", "device")

    spec: Spec
    shape: Shape
    dtype: DType
    device: Device

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def abstract(spec: Spec, device: Device) -> Abstract:
    payload = Abstract()
    payload.spec, payload.device = spec, device
    payload.shape, payload.dtype = spec
    return payload


NO_RISKS: frozenset[Any] = frozenset()


class Node(Abstract):
    """An immutable value on an XLA device. It is pending while it has an `op`.

    A finished node has its data as an ndarray (`value`), on the device (`buffer`), or both; or it has the
    `error` that computing it raised.
    """

    # A loop over elements makes one for each operation, so a new node sets only what differs from these.
    op: Op | None = None
    args: tuple[Node, ...] = ()
    value: Any = None
    buffer: Any = None
    formula: Any = None  # see `known`
    error: BaseException | None = None
    site: CallSite | None = None  # the call that recorded it, if its values may make it fail
    risks = NO_RISKS  # what may fail below it; see `risks`
    load = 0  # an estimate of what the pending graph below this node holds; see `recording`
    params: Params
    starts: tuple[int, ...]
    serial: int  # set only on a node that has been pending
    picks: list[weakref.ref[Node]]  # set only on the node of a primitive with several results


def leaf(spec: Spec, device: Device) -> Node:
    """A finished node that still has to be given its data."""
    node = Node()
    node.spec, node.device = spec, device
    node.shape, node.dtype = spec
    return node


def holding(value: NDArray, device: Device) -> Node:
    """A finished node that takes over `value`, which nobody may write to afterwards."""
    node = Node()
    node.value, node.device = value, device
    node.spec = spec = spec_for(value.shape, value.dtype)
    node.shape, node.dtype = spec
    return node


def risks_of(node: Node) -> frozenset[Any]:
    """A node's risks, less those that finishing it has settled."""
    if node.risks and node.op is None and node.error is None:
        pending_checks = () if node.buffer is None else node.buffer.pending_checks
        node.risks = frozenset(
            [pending_check for pending_check in pending_checks if not pending_check.is_unfounded()]
        )
    return node.risks


next_serial = itertools.count().__next__
_serial = attrgetter("serial")


def topological(targets: Iterable[Node]) -> list[Node]:
    """The pending nodes that `targets` need. All live results of one primitive come together.

    They are in the order of the user's program, in which no more is alive at a time than NumPy would hold.
    """
    found = {node for node in targets if node.op is not None}
    stack = list(found)
    while stack:
        node = stack.pop()
        for other in node.args if type(node.spec) is Spec else (*node.args, *map(call, node.picks)):
            if other is not None and other.op is not None and other not in found:
                found.add(other)
                stack.append(other)
    return sorted(found, key=_serial)
