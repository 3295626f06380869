"""Sequences of unequal lengths, padded into one array or packed without padding."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

import arrayx as ax
from arrayx import Array

Lengths = Array | Sequence[int]


class _Fields(NamedTuple):
    data: Array
    batch_sizes: Array
    sorted_indices: Array | None
    unsorted_indices: Array | None


class PackedSequence(_Fields):
    """The elements of several sequences in `data`: every first one, then every second one, and so on.

    The longest sequence comes first, and `batch_sizes`, on cpu, counts those that reach each step. `sorted_indices`
    lead from the caller's order to that one, and `unsorted_indices` back.
    """

    __module__ = "arrayx.nn.utils.rnn"
    # In the caller's order, where they are known. Inside `compile`, they cannot be read from the fields.
    _lengths: list[int] | None = None

    def __new__(
        cls,
        data: Array,
        batch_sizes: Array,
        sorted_indices: Array | None = None,
        unsorted_indices: Array | None = None,
    ) -> Self:
        if unsorted_indices is None and isinstance(sorted_indices, Array):
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences, with `data.to(...)` as data."""
        data = self.data.to(*args, **kwargs)
        orders = [None if x is None else x.to(data.device) for x in self[2:]]
        return _remembering(PackedSequence(data, self.batch_sizes, *orders), self._lengths)

    def cpu(self) -> PackedSequence:
        """`to("cpu")`."""
        return self.to("cpu")

    def cuda(self, device: Any = None) -> PackedSequence:
        """The same sequences on a GPU, by default the first."""
        return self.to(self.data.cuda(device).device)

    def float(self) -> PackedSequence:
        """`to(float32)`."""
        return self.to(ax.float32)

    def double(self) -> PackedSequence:
        """`to(float64)`."""
        return self.to(ax.float64)

    def half(self) -> PackedSequence:
        """`to(float16)`."""
        return self.to(ax.float16)

    def long(self) -> PackedSequence:
        """`to(int64)`."""
        return self.to(ax.int64)


def _remembering(sequence: PackedSequence, lengths: list[int] | None) -> PackedSequence:
    sequence._lengths = lengths
    return sequence


def with_data(sequence: PackedSequence, data: Array) -> PackedSequence:
    return _remembering(PackedSequence(data, *sequence[1:]), sequence._lengths)


def presence(op: str, sequence: PackedSequence) -> Any:
    """Whether each sorted sequence reaches each step, as an ndarray of shape (steps, batch)."""
    if known := sequence._lengths:
        return np.arange(max(known))[:, None] < np.array(sorted(known, reverse=True))
    counts = np.array(sequence.batch_sizes.tolist())
    if not counts.size or counts.sum() != len(sequence.data) or (np.diff(counts) > 0).any():
        raise ValueError(
            f"{op}: batch_sizes {counts.tolist()} must not rise, and add up to the data's {len(sequence.data)} rows"
        )
    return np.arange(counts[0]) < counts[:, None]


def _lengths_of(op: str, sequence: PackedSequence) -> list[int]:
    if sequence._lengths:
        return sequence._lengths
    order = sequence.unsorted_indices
    return list(map(int, presence(op, sequence).sum(0)[slice(None) if order is None else order.tolist()]))


def _rows(x: Array, places: Any) -> Array:
    return x.index_select(0, x.new_tensor(places, dtype=ax.int64))


def spread_out(data: Array, present: Any, filler: Any = 0) -> Array:
    """Packed data as (steps, batch, ...)."""
    places = np.where(present, present.cumsum().reshape(present.shape) - 1, len(data))
    return _rows(ax.concat([data, data.new_full((1, *data.shape[1:]), filler)]), places)


def packed_rows(padded: Array, present: Any) -> Array:
    """The inverse of `spread_out`."""
    return _rows(padded.flatten(0, 1), np.flatnonzero(present))


def reordered(x: Array, order: Array | None, axis: int) -> Array:
    return x if order is None else x.index_select(axis, order.to(x.device))


def _checked_lengths(op: str, lengths: Lengths, padded: Array, least: int) -> list[int]:
    steps, batch = padded.shape[:2]
    if isinstance(lengths, Array) and lengths.ndim != 1:
        raise ValueError(f"{op}: lengths must have one axis, and have shape {lengths.shape}")
    sizes = list(map(operator.index, lengths.tolist() if isinstance(lengths, Array) else lengths))
    if len(sizes) != batch or not all(least <= size <= steps for size in sizes):
        raise ValueError(f"{op}: expected {batch} lengths from {least} to {steps}, not {sizes}")
    return sizes


def _steps_first(op: str, padded: Array, batch_first: bool) -> Array:
    if padded.ndim < 2:
        raise ValueError(
            f"{op}: the input needs an axis of steps and one of sequences, not shape {padded.shape}"
        )
    return padded.swapaxes(0, 1) if batch_first else padded


def pack_padded_sequence(
    input: Array, lengths: Lengths, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack an array of shape (steps, batch, ...). With `enforce_sorted`, the lengths must not rise."""
    op = "pack_padded_sequence"
    x = _steps_first(op, input, batch_first)
    sizes = np.array(_checked_lengths(op, lengths, x, least=1))
    if not sizes.size:
        raise ValueError(f"{op}: there is no sequence in shape {input.shape}")
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise ValueError(f"{op}: the lengths {sizes.tolist()} rise; sort them, or pass enforce_sorted=False")
    order = np.argsort(-sizes, stable=True)
    present = np.arange(sizes.max())[:, None] < sizes[order]
    steps, ranks = np.nonzero(present)
    data, counts = _rows(x.flatten(0, 1), steps * len(sizes) + order[ranks]), present.sum(1).tolist()
    orders = [] if enforce_sorted else [x.new_tensor(k, dtype=ax.int64) for k in (order, np.argsort(order))]
    return _remembering(PackedSequence(data, ax.tensor(counts, device="cpu"), *orders), sizes.tolist())


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Array, Array]:
    """The inverse of `pack_padded_sequence`: the array, of `total_length` steps if given, and the lengths on cpu."""
    op = "pad_packed_sequence"
    present = presence(op, sequence)
    if total_length is not None:
        if total_length < len(present):
            raise ValueError(f"{op}: total_length is {total_length}, and a sequence has {len(present)} steps")
        present = np.pad(present, [(0, total_length - len(present)), (0, 0)])
    padded = reordered(spread_out(sequence.data, present, padding_value), sequence.unsorted_indices, 1)
    lengths = ax.tensor(_lengths_of(op, sequence), device="cpu")
    return padded.swapaxes(0, 1) if batch_first else padded, lengths


def pad_sequence(
    sequences: Sequence[Array] | Array,
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Array:
    """Stack arrays of shape (length, ...) into one of shape (longest, batch, ...), or with the batch first."""
    op, parts = "pad_sequence", list(sequences)
    if padding_side not in ("left", "right"):
        raise ValueError(f"{op}: padding_side must be 'left' or 'right', not {padding_side!r}")
    if not parts or any(not x.ndim or x.shape[1:] != parts[0].shape[1:] for x in parts):
        raise ValueError(
            f"{op}: expected arrays that differ only along their first axis, not shapes {[x.shape for x in parts]}"
        )
    sizes = np.array([len(x) for x in parts])[:, None]
    steps = np.arange(sizes.max())
    present = (steps if padding_side == "right" else steps[::-1]) < sizes
    padded = spread_out(ax.concat(parts), present, padding_value)
    return padded if batch_first else padded.swapaxes(0, 1).contiguous()


def unpad_sequence(padded_sequences: Array, lengths: Lengths, batch_first: bool = False) -> list[Array]:
    """The inverse of `pad_sequence`, for padding on the right."""
    x = _steps_first("unpad_sequence", padded_sequences, batch_first)
    sizes = _checked_lengths("unpad_sequence", lengths, x, least=0)
    return [x[:size, k].clone() for k, size in enumerate(sizes)]


def pack_sequence(sequences: Sequence[Array], enforce_sorted: bool = True) -> PackedSequence:
    """Pack arrays of shape (length, ...)."""
    return pack_padded_sequence(pad_sequence(sequences), list(map(len, sequences)), False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Array]:
    """The inverse of `pack_sequence`."""
    lengths = _lengths_of("unpack_sequence", packed_sequences)
    return unpad_sequence(pad_packed_sequence(packed_sequences)[0], lengths)
