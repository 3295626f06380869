"""Recurrent layers, which scan over the steps, and their cells, which take one."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import arrayx as ax
from arrayx import Array
from arrayx.nn import _sequences as sequences, init
from arrayx.nn._activations import dropout
from arrayx.nn._linear import linear
from arrayx.nn._module import Module, Parameter, new_parameter
from arrayx.nn._precision import in_dtype_of, narrowed, widened
from arrayx.nn._sequences import PackedSequence

State = tuple[Array, ...]  # the hidden state, which is also the output, and for an LSTM the cell's
_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


class _Weights(NamedTuple):
    """The parameters of one direction of one layer, in the order of the `state_dict`."""

    weight_ih: Array
    weight_hh: Array
    bias_ih: Array | None
    bias_hh: Array | None
    weight_hr: Array | None


def _step(mode: str, w: _Weights, state: State, given: Array) -> State:
    """The next state, from an input that has been projected."""
    h = state[0]
    fed_back = linear(h, w.weight_hh, w.bias_hh)
    if mode == "GRU":
        end = 2 * h.shape[-1]
        reset, keep = ax.sigmoid(given[:, :end] + fed_back[:, :end]).chunk(2, 1)
        fresh = ax.tanh(given[:, end:] + reset * fed_back[:, end:])
        return (fresh + keep * (h - fresh),)
    if mode == "LSTM":
        enter, keep, fresh, leave = (given + fed_back).chunk(4, 1)
        cell = ax.sigmoid(keep) * state[1] + ax.sigmoid(enter) * ax.tanh(fresh)
        h = ax.sigmoid(leave) * ax.tanh(cell)
        return h if w.weight_hr is None else linear(h, w.weight_hr), cell
    return (ax.tanh(given + fed_back) if mode == "RNN_TANH" else ax.relu(given + fed_back),)


def _sweep(
    mode: str, w: _Weights, state: State, x: Array, present: Any, reverse: bool
) -> tuple[State, Array]:
    """The last state and the outputs. `x` is (steps, batch, features), or with `present` packed data."""
    given, live = linear(x.flatten(0, -2), w.weight_ih, w.bias_ih), []
    if present is None:
        given = given.reshape(*x.shape[:2], given.shape[-1])
    else:
        given, live = sequences.spread_out(given, present), [x.new_tensor(present[..., None], dtype=ax.bool)]

    def iteration(state: State, row: Sequence[Array]) -> tuple[State, Array]:
        after = _step(mode, w, state, row[0])
        if live:
            after = tuple(ax.where(row[1], new, old) for new, old in zip(after, state))
        return after, after[0]

    # Recording a body costs more than the one step of a decoder, and `summary`, on meta, would count it only once.
    if given.shape[0] == 1 or (x.device == "meta" and type(given.shape[0]) is int):
        outputs = {}
        for k in range(given.shape[0])[:: -1 if reverse else 1]:
            state, outputs[k] = iteration(state, [rows[k] for rows in (given, *live)])
        out = ax.stack([outputs[k] for k in range(given.shape[0])])
    else:
        state, out = ax.scan(iteration, state, [given, *live], reverse=reverse)
    return state, out if present is None else sequences.packed_rows(out, present)


def _mode_of(op: str, nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"{op}: nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    """What layers and cells share. Their parameters are `_Weights`, under names with a suffix."""

    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if min(input_size, hidden_size) < 1:
            raise ValueError(
                f"{type(self).__name__}: input_size, {input_size}, and hidden_size, {hidden_size}, must be positive"
            )
        self.mode, self.input_size, self.hidden_size, self.bias = mode, input_size, hidden_size, bias

    def _add_weights(self, suffix: str, inputs: int, projected: int, device: Any, dtype: Any) -> None:
        rows, size = _GATES[self.mode] * self.hidden_size, self.hidden_size
        offsets, projection = (rows,) if self.bias else None, (projected, size) if projected else None
        shapes = (rows, inputs), (rows, projected or size), offsets, offsets, projection
        for name, shape in zip(_Weights._fields, shapes):
            if shape is not None:
                self.register_parameter(name + suffix, new_parameter(shape, device, dtype))

    def _own(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix, None) for name in _Weights._fields]

    def _weights(self, suffix: str) -> _Weights:
        # Half precision is widened once, so that neither the state nor the gradients are rounded at each step.
        return _Weights(*map(widened, self._own(suffix)))

    def reset_parameters(self) -> None:
        """Draw the parameters again, uniformly within one over the root of `hidden_size`."""
        bound = self.hidden_size**-0.5
        for parameter in self.parameters(recurse=False):
            init.uniform_(parameter, -bound, bound)

    def _check_input(self, x: Array, *layouts: str) -> None:
        if x.ndim not in [layout.count(",") + 1 for layout in layouts] or x.shape[-1] != self.input_size:
            raise ValueError(
                f"{type(self).__name__}: the input must have shape {' or '.join(f'({a})' for a in layouts)} with "
                f"{self.input_size} features, not {x.shape}"
            )

    def _state(self, hx: Any, like: Array, leading: tuple[int, ...], outputs: int) -> State:
        """The first state, widened from the dtype of `like`. Without one, it is zeros."""
        op, is_pair = type(self).__name__, self.mode == "LSTM"
        shapes = [(*leading, size) for size in (outputs, self.hidden_size)[: 1 + is_pair]]
        if hx is None:
            return tuple(widened(like.new_zeros(shape)) for shape in shapes)
        parts = hx if is_pair and isinstance(hx, tuple | list) else [hx]
        if len(parts) != len(shapes) or not all(isinstance(part, Array) for part in parts):
            raise TypeError(f"{op}: hx must be {'a pair of arrays, (h, c)' if is_pair else 'one array'}")
        for name, part, shape in zip("hc", parts, shapes):
            if part.shape != shape:
                raise ValueError(
                    f"{op}: for this input, the state {name} must have shape {shape}, not {part.shape}"
                )
        return tuple(widened(in_dtype_of(part, like)) for part in parts)

    def _returned(self, state: Sequence[Array], like: Array) -> Any:
        parts = tuple(narrowed(part, like) for part in state)
        return parts if self.mode == "LSTM" else parts[0]


class _Layers(_Recurrent):
    _shown: tuple[str, ...] = (
        "input_size",
        "hidden_size",
        "num_layers",
        "bias",
        "batch_first",
        "dropout",
        "bidirectional",
    )
    weight_ih_l0: Parameter

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        bias: bool,
        batch_first: bool,
        dropout: float,
        bidirectional: bool,
        proj_size: int,
        device: Any,
        dtype: Any,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        op = type(self).__name__
        if num_layers < 1:
            raise ValueError(f"{op}: num_layers must be positive, not {num_layers}")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"{op}: dropout must be a number between 0 and 1, not {dropout}")
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"{op}: proj_size must be at least 0 and below hidden_size, not {proj_size}")
        if dropout and num_layers == 1:
            warnings.warn(f"{op}: dropout acts between layers, and there is only one", stacklevel=5)
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            inputs = len(suffixes) * (proj_size or hidden_size) if layer else input_size
            for suffix in suffixes:
                self._add_weights(suffix, inputs, proj_size, device, dtype)
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + bool(self.bidirectional)]

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters of each direction of each layer."""
        suffixes = [suffix for layer in range(self.num_layers) for suffix in self._suffixes(layer)]
        return [[x for x in self._own(suffix) if x is not None] for suffix in suffixes]

    def flatten_parameters(self) -> None:
        """Do nothing. PyTorch's models call this to lay their parameters out for cuDNN."""

    def _first_state(self, hx: Any, like: Array, *batch: int) -> State:
        leading = self.num_layers * len(self._suffixes(0)), *batch
        return self._state(hx, like, leading, self.proj_size or self.hidden_size)

    def _run(self, x: Array, first: State, present: Any = None) -> tuple[Array, list[Array]]:
        x = widened(x)
        last: list[State] = []
        for layer in range(self.num_layers):
            x, outputs = dropout(x, self.dropout, self.training and layer > 0), []
            for reverse, suffix in enumerate(self._suffixes(layer)):
                start = tuple(part[len(last)] for part in first)
                state, out = _sweep(self.mode, self._weights(suffix), start, x, present, bool(reverse))
                last.append(state)
                outputs.append(out)
            x = ax.concat(outputs, -1) if self.bidirectional else outputs[0]
        return x, list(map(ax.stack, zip(*last)))

    def _run_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        x = in_dtype_of(input.data, self.weight_ih_l0)
        self._check_input(x, "rows, features")
        present = sequences.presence(type(self).__name__, input)
        first = self._first_state(hx, x, present.shape[1])
        if hx is not None:
            first = tuple(sequences.reordered(part, input.sorted_indices, 1) for part in first)
        out, last = self._run(x, first, present)
        last = [sequences.reordered(part, input.unsorted_indices, 1) for part in last]
        return sequences.with_data(input, narrowed(out, x)), self._returned(last, x)

    def forward(self, input: Array | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at each step, and the last state.

        The input is (steps, [batch,] features), or has the batch first, or is packed. The state, which starts at zero
        or at `hx`, is (layers * directions, [batch,] size), and for an LSTM a pair of those.
        """
        if isinstance(input, PackedSequence):
            return self._run_packed(input, hx)
        x = in_dtype_of(input, self.weight_ih_l0)
        self._check_input(
            x, "batch, steps, features" if self.batch_first else "steps, batch, features", "steps, features"
        )
        swapped = self.batch_first and x.ndim == 3
        x = x.swapaxes(0, 1) if swapped else x
        if not x.shape[0]:
            raise ValueError(f"{type(self).__name__}: an input of shape {input.shape} has no steps")
        first = self._first_state(hx, x, *x.shape[1:-1])
        if x.ndim == 3:
            out, last = self._run(x, first)
        else:
            out, last = self._run(x[:, None], tuple(part[:, None] for part in first))
            out, last = out.squeeze(1), [part.squeeze(1) for part in last]
        return narrowed(out.swapaxes(0, 1) if swapped else out, x), self._returned(last, x)


class RNN(_Layers):
    """Layers of `RNNCell`, with `dropout` between them. If `bidirectional`, each also runs backward in time."""

    _shown = (*_Layers._shown, "nonlinearity")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(_mode_of("RNN", nonlinearity), input_size, hidden_size, *options, 0, device, dtype)
        self.nonlinearity = nonlinearity


class GRU(_Layers):
    """Layers of `GRUCell`, with `dropout` between them. If `bidirectional`, each also runs backward in time."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__("GRU", input_size, hidden_size, *options, 0, device, dtype)


class LSTM(_Layers):
    """Layers of `LSTMCell`, with `dropout` between them. If `bidirectional`, each also runs backward in time.

    With `proj_size`, the hidden state is projected to that size at each step.
    """

    _shown = (*_Layers._shown, "proj_size")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__("LSTM", input_size, hidden_size, *options, proj_size, device, dtype)


class _Cell(_Recurrent):
    _shown: tuple[str, ...] = ("input_size", "hidden_size", "bias")
    weight_ih: Parameter
    weight_hh: Parameter
    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self, mode: str, input_size: int, hidden_size: int, bias: bool, device: Any, dtype: Any
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        self._add_weights("", input_size, 0, device, dtype)
        if not bias:
            self.register_parameter("bias_ih", None)
            self.register_parameter("bias_hh", None)
        self.reset_parameters()

    def forward(self, input: Array, hx: Any = None) -> Any:
        """The state after an input of shape ([batch,] features), from `hx` or from zero. An LSTM's is a pair."""
        x, w = in_dtype_of(input, self.weight_ih), self._weights("")
        self._check_input(x, "batch, features", "features")
        state = self._state(hx, x, x.shape[:-1], self.hidden_size)
        given = linear(widened(x), w.weight_ih, w.bias_ih)
        if x.ndim == 2:
            return self._returned(_step(self.mode, w, state, given), x)
        state = _step(self.mode, w, tuple(part[None] for part in state), given[None])
        return self._returned([part.squeeze(0) for part in state], x)


class RNNCell(_Cell):
    """`tanh`, or `relu`, of the sum of two linear maps: of the input, and of the state."""

    _shown = (*_Cell._shown, "nonlinearity")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(_mode_of("RNNCell", nonlinearity), input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity


class GRUCell(_Cell):
    """A gated recurrent unit. The rows of its weights are the reset gate's, the update gate's and the candidate's."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__("GRU", input_size, hidden_size, bias, device, dtype)


class LSTMCell(_Cell):
    """A long short-term memory. The rows of its weights go: input gate, forget gate, candidate, output gate."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__("LSTM", input_size, hidden_size, bias, device, dtype)
