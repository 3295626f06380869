"""The blocked executor: a run of operations on NumPy's kernels, one cache-sized block at a time, in threads.

What only the run itself uses never leaves the cache. Blocks and the order of their partial results follow from shapes
alone, so the number of threads changes no bit.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from arrayx._backends.numpy import threads
from arrayx._base.cuts import Cut
from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Params
from arrayx._base.settings import BLOCK_BYTES
from arrayx._base.shapes import with_size
from arrayx._ir.ops import Op
from arrayx._memory.host import LARGE, aligned_empty, keep_freed_blocks
from arrayx._memory.pool import recycled_empty

WORK_PER_THREAD = BLOCK_BYTES / 4  # nanoseconds; for less, waking a thread costs more than it saves
_MAX_STRIPES = 64  # runs of blocks, each of which one thread takes
MAX_WIDENING = 8  # how many times `BLOCK_BYTES` the block of an operand from outside may have
_NARROW = 8  # NumPy's loops are slow on rows shorter than this
_SHORTEST_RUN = BLOCK_BYTES // 256  # of adjacent bytes in a block, for a kernel that waits for memory
_FEWEST_TO_MERGE = 8  # rows in a block; with fewer, the partial results are nearly as large as the operand


class Step:
    """One operation of a run. An operand is an earlier step, or an ndarray."""

    __slots__ = ("op", "params", "cut", "operands", "out", "number", "_source", "last", "slot", "turned")

    def __init__(self, op: Op, params: Params, cut: Cut, operands: Sequence[Any]) -> None:
        self.op, self.params, self.cut, self.operands = op, params, cut, operands
        self.out: Any = None  # all of the result, if it is wanted
        self._source: Step | None = operands[0].root if op.is_view else None
        self.number = self.last = 0  # its place in the run, and that of the last step that reads its memory
        self.slot: int | None = None  # of scratch memory
        self.turned = False  # whether its last axis is outermost in the loop, and in scratch memory

    @property
    def root(self) -> Step:
        """The step whose memory it is in. As a field, it would make a cycle, and keep that memory from the pool."""
        return self._source or self


def length_of(op: Op, cut: Cut) -> int:
    """The size of the axis that is cut."""
    if cut.axis is None:
        return op.operand_specs[0].shape[cut.operands[0]]  # type: ignore[index]
    return op.spec.shape[cut.axis]  # type: ignore[no-any-return]


def row_bytes(op: Op, cut: Cut) -> int:
    """The most bytes that the result or an operand has for one place on that axis."""
    sizes = [x.nbytes for x, axis in zip(op.operand_specs, cut.operands) if axis is not None]
    return max(op.nbytes, *sizes, 1) // length_of(op, cut)


def suits(op: Op, cut: Cut, first: Any = None) -> bool:
    """Whether a cut gives blocks that are worth having. `first` is the first operand, if it is at hand."""
    rows, axis = max(BLOCK_BYTES // max(row_bytes(op, cut), 1), 1), cut.operands[0]
    if cut.axis is None and rows < _FEWEST_TO_MERGE:
        return False
    spec = op.operand_specs[0]
    if op.prim.elementwise or axis is None:
        spec, axis, first = op.spec, cut.axis or 0, None
    stride = (
        math.prod(spec.shape[axis + 1 :]) * spec.dtype.itemsize if first is None else abs(first.strides[axis])
    )
    return (
        op.is_view
        or rows >= spec.shape[axis]
        or rows * stride * max(op.prim.cost / 2, 1) ** 2 >= _SHORTEST_RUN
    )


def best_cut(op: Op, first: Any) -> Cut | None:
    """The outermost cut that gives small blocks, or else the finest."""
    cuts = [cut for cut in op.cuts if suits(op, cut, first)]
    if len(cuts) > 1 and not op.prim.elementwise and not first.flags.c_contiguous:
        cuts.sort(key=lambda cut: 0 if (axis := cut.operands[0]) is None else -abs(first.strides[axis]))
    return min(cuts, key=lambda cut: max(row_bytes(op, cut), BLOCK_BYTES), default=None)


def _is_narrow(step: Step) -> bool:
    """Whether NumPy would loop over short rows. It does not where all operands are laid out alike."""
    shape = step.op.spec.shape
    if len(shape) < 2 or not 1 < shape[-1] < _NARROW or step.cut.axis == len(shape) - 1:
        return False
    return any(
        x.turned or x.op.is_view or x.op.spec.shape != shape
        if type(x) is Step
        else x.size > 1 and (x.shape != shape or not x.flags.c_contiguous)
        for x in step.operands
    )


def _lay_out(steps: Sequence[Step]) -> int:
    """Give a slot of scratch memory to each step that can write into one. Returns how many there are."""
    for k, step in enumerate(steps):
        step.number = step.last = k
        for x in step.operands:
            if type(x) is Step:
                x.root.last = k
    free: list[int] = []
    count = 0
    for k, step in enumerate(steps):
        prim, earlier = step.op.prim, [x for x in step.operands if type(x) is Step]
        dying = {x.root for x in earlier if x.root.last == k and x.root.slot is not None}
        step.turned = prim.ufunc and _is_narrow(step)
        if step.out is None and (prim.ufunc or prim.takes_out) and step.cut.axis is not None:
            for x in earlier if prim.ufunc else ():
                alike = x in dying and x.op.spec == step.op.spec and x.turned == step.turned
                if alike and all(y is x or y.root is not x for y in earlier):
                    step.slot = x.slot
                    dying.remove(x)
                    break
            else:
                step.slot = free.pop() if free else count
                count = max(count, step.slot + 1)
        free += sorted([x.slot for x in dying])  # type: ignore[misc]
    return count


class _Scratch(threading.local):
    """Memory for the blocks in between, which a thread keeps from one run to the next."""

    def __init__(self) -> None:
        self.slots: list[NDArray] = []

    def borrow(self, count: int, nbytes: int) -> list[NDArray]:
        slots = [self.slots.pop() for _ in range(min(count, len(self.slots)) if nbytes <= BLOCK_BYTES else 0)]
        size = max(nbytes, BLOCK_BYTES)
        return slots + [aligned_empty((size,), np.dtype(np.uint8)) for _ in range(count - len(slots))]

    def give_back(self, slots: list[NDArray]) -> None:
        self.slots += [slot for slot in slots[:16] if slot.size == BLOCK_BYTES]


_scratch = _Scratch()


def _turned(kernel: Any, *operands: Any, out: NDArray) -> NDArray:
    order = (out.ndim - 1, *range(out.ndim - 1))
    turned = [x[(None,) * (out.ndim - x.ndim)].transpose(order) if x.ndim else x for x in operands]
    kernel(*turned, out=out.transpose(order), order="C")
    return out


class _Program:
    """The steps, for one thread and blocks of one length.

    A block's values are in one list: the results of the steps, and after them the operands from outside.
    """

    def __init__(self, steps: Sequence[Step], length: int, slots: list[NDArray]) -> None:
        self._values: list[Any] = [None] * len(steps)
        self._sliced: list[tuple[int, NDArray, tuple[slice, ...]]] = []
        self._calls: list[tuple[Any, list[int], int | None, bool]] = []
        for step in steps:
            (axis, axes, resized, merging), prim = step.cut, step.op.prim
            params = step.params if resized is None else resized(step.params, axis, length)  # type: ignore[arg-type]
            kernel = prim.numpy if merging is None else merging.start
            kernel = partial(kernel, **params) if params else kernel
            out = None
            if step.slot is not None:
                out = self._place(self._in_slot(step, length, slots[step.slot]), None)
            elif step.out is not None:
                out = self._place(step.out, axis)
            numbers = [
                x.number if type(x) is Step else self._place(x, k) for x, k in zip(step.operands, axes)
            ]
            takes_out = out is not None and (prim.ufunc or prim.takes_out)
            self._calls.append((partial(_turned, kernel) if step.turned else kernel, numbers, out, takes_out))

    def _place(self, array: NDArray, axis: int | None) -> int:
        if axis is not None:
            self._sliced.append((len(self._values), array, (slice(None),) * axis))
        self._values.append(array)
        return len(self._values) - 1

    @staticmethod
    def _in_slot(step: Step, length: int, slot: NDArray) -> NDArray:
        shape, dtype = with_size(step.op.spec.shape, step.cut.axis, length), step.op.spec.dtype  # type: ignore[arg-type]
        if not step.turned:
            return np.ndarray(shape, dtype, slot)
        return np.ndarray((shape[-1], *shape[:-1]), dtype, slot).transpose(*range(1, len(shape)), 0)

    def run(self, block: slice) -> list[Any]:
        values = self._values
        fetch = values.__getitem__
        for k, array, before in self._sliced:
            values[k] = array[(*before, block)]
        for k, (kernel, numbers, out, takes_out) in enumerate(self._calls):
            values[k] = None
            if out is None:
                values[k] = kernel(*map(fetch, numbers))
                continue
            values[k] = target = values[out]
            result = kernel(*map(fetch, numbers), out=target) if takes_out else kernel(*map(fetch, numbers))
            if result is not target:
                target[...] = result
        return values


def _kept_bytes(step: Step, steps: int) -> int:
    """`row_bytes`. In a long run, one wide operand that only passes through must not make every block short."""
    own = step.op.nbytes // length_of(step.op, step.cut)
    return max(own, row_bytes(step.op, step.cut) // min(steps // 4 + 1, MAX_WIDENING))


def _merged(step: Step, partials: Sequence[Any]) -> Any:
    assert step.cut.merging is not None
    return partials[0] if len(partials) == 1 else step.cut.merging.merge(np.array(partials), **step.params)


def run(steps: Sequence[Step]) -> None:
    """Fill each step's `out`, where it has one. A reduction across the blocks gets its own."""
    total = length_of(steps[0].op, steps[0].cut)
    widest = max([_kept_bytes(step, len(steps)) for step in steps if not step.op.is_view])
    count = math.ceil(total / max(BLOCK_BYTES // max(widest, 1), 1))
    cost = sum([step.op.cost for step in steps])
    if count < 8 and cost >= 4 * WORK_PER_THREAD:
        count += count % 2  # or one of two threads would wait for the other
    length = math.ceil(total / count)
    # Longer stripes keep two threads from waiting for the same fresh page.
    stripe = length * max(math.ceil(count / _MAX_STRIPES), min(count // 8, 2))
    slot_count = _lay_out(steps)
    keep_freed_blocks()
    across = [step for step in steps if step.cut.axis is None]
    partials: list[Any] = [None] * math.ceil(total / stripe)

    def work(stripes: Iterator[int]) -> None:
        np.setbufsize(
            1024
        )  # in this context only; with more, NumPy copies rows that are long enough as they are
        slots = _scratch.borrow(slot_count, widest * length)
        programs: dict[int, _Program] = {}
        for k in stripes:
            found = []
            for start in range(k * stripe, min((k + 1) * stripe, total), length):
                size = min(length, total - start)
                program = programs.get(size) or programs.setdefault(size, _Program(steps, size, slots))
                values = program.run(slice(start, start + size))
                if across:
                    found.append([values[step.number] for step in across])
            partials[k] = list(map(_merged, across, zip(*found)))
        _scratch.give_back(slots)

    threads.share(work, len(partials), int(cost // WORK_PER_THREAD))
    for step, parts in zip(across, zip(*partials)):
        assert step.cut.merging is not None
        result = step.cut.merging.finish(_merged(step, parts), step.op.operand_specs[0], **step.params)
        step.out = np.asarray(result, step.op.spec.dtype)


def run_alone(
    op: Op, params: Params, values: Sequence[NDArray], out: NDArray | None = None
) -> NDArray | None:
    """One operation in blocks, or None if it cannot be cut. Call it inside `quiet()`."""
    cut = best_cut(op, values[0])
    if cut is None:
        if not op.prim.takes_out:
            return None
        return np.asarray(op.prim.numpy(*values, out=recycled_empty(op.spec.shape, op.spec.dtype), **params))
    step = Step(op, params, cut, values)
    if cut.axis is not None:
        step.out = recycled_empty(op.spec.shape, op.spec.dtype) if out is None else out
    run([step])
    return step.out  # type: ignore[no-any-return]


def copy(target: NDArray, source: NDArray) -> NDArray:
    """`target[...] = source`, for memory that does not overlap. Returns `target`."""
    tasks = min(target.nbytes // (2 * BLOCK_BYTES), len(target) if target.ndim else 0, _MAX_STRIPES)
    if tasks < 2:
        target[...] = source
        return target
    whole = np.broadcast_to(source, target.shape)

    def work(parts: Iterator[int]) -> None:
        for k in parts:
            rows = slice(len(target) * k // tasks, len(target) * (k + 1) // tasks)
            target[rows] = whole[rows]

    threads.share(work, tasks, tasks)
    return target


def copied(source: NDArray) -> NDArray:
    """A C-ordered copy that XLA can read in place."""
    return (
        source.copy() if source.nbytes < LARGE else copy(recycled_empty(source.shape, source.dtype), source)
    )
