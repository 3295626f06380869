"""Attention and recurrent layers under transforms, where they go beyond PyTorch, and what they refuse."""

import copy
import math
import pickle

import pytest

import arrayx as ax
from arrayx import nn
from arrayx.nn import functional as F
from arrayx.nn.utils import rnn
from tests.helpers import close


@pytest.fixture
def x():
    ax.manual_seed(0)
    return ax.randn(5, 3, 4)


def test_a_causal_layer_needs_no_mask(x):
    for layer in nn.MultiheadAttention(4, 2), nn.MultiheadAttention(4, 2, add_bias_kv=True):
        mask = nn.Transformer.generate_square_subsequent_mask(5)
        for found, due in zip(layer(x, x, x, is_causal=True), layer(x, x, x, attn_mask=mask)):
            close(found, due, 1e-6, 1e-6)


def test_a_sequence_that_is_all_padding_gets_zeros_and_spoils_no_gradient(x):
    layer = nn.MultiheadAttention(4, 2, bias=False)
    out, weights = layer(x, x, x, key_padding_mask=ax.arange(5) >= ax.tensor([[5], [0], [2]]))
    out.sum().backward()
    assert not out[:, 1].any() and not weights[1].any() and out[:, 2].all()
    assert layer.in_proj_weight.grad.isfinite().all()


def test_copies_in_a_stack_start_equal_and_train_apart():
    first, second = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2).layers
    for a, b in zip(first.parameters(), second.parameters(), strict=True):
        assert a.tolist() == b.tolist() and a.data_ptr() != b.data_ptr() and b.requires_grad


@pytest.mark.parametrize(
    ("make", "count"),
    [(lambda: nn.GRU(4, 3, 2, dropout=1.0), 1), (lambda: nn.MultiheadAttention(4, 2, 1.0), 3)],
)
def test_a_compiled_layer_follows_its_mode_its_dropout_and_new_parameters(make, count, x):
    layer, inputs = make(), [x] * count
    compiled, seen = ax.compile(layer, pure=True), []
    name, last = list(layer.named_parameters(recurse=False))[-1]
    for change in (
        layer.train,
        layer.eval,
        layer.train,
        lambda: setattr(layer, "dropout", 0.0),
        lambda: setattr(layer, name, nn.Parameter(last + 1)),
    ):
        change()
        seen.append(layer(*inputs)[0].tolist())
        close(compiled(*inputs)[0], seen[-1], 1e-5, 1e-6, dtype=ax.float32)
    assert seen[0] == seen[2] != seen[1] == seen[3] != seen[4]


def test_a_recurrent_layer_records_one_step_however_long_the_sequence():
    def calls(steps):
        names = []
        with ax.dispatch_hook(lambda call: names.append(call.name)):
            layer(ax.ones(steps, 2, 4))[0].sum().backward()
        layer.zero_grad()
        return names

    layer = nn.LSTM(4, 3)
    assert calls(3) == calls(50) and "scan" in calls(3)


def test_gradients_of_each_sample_and_second_derivatives_of_a_recurrent_layer(x):
    layer = nn.LSTM(4, 3, bidirectional=True).double()

    def loss(w, sample):
        return nn.functional_call(layer, {"weight_hh_l0": w}, sample)[0].square().sum()

    w, gradient = layer.weight_hh_l0.detach(), ax.grad(loss)
    close(ax.vmap(gradient, (None, 1))(w, x), [gradient(w, x[:, k]).tolist() for k in range(3)])
    v = ax.randn_like(w)
    estimate = (gradient(w + 1e-6 * v, x) - gradient(w - 1e-6 * v, x)) / 2e-6
    close(ax.jvp(lambda w: gradient(w, x), (w,), (v,))[1], estimate.tolist(), 1e-5, 1e-7)


def test_a_recurrence_in_half_precision_is_rounded_once(x):
    layer = nn.GRU(4, 3, 2).half()
    out, last = layer(x)
    exact = copy.deepcopy(layer).double()(x.half())[0]
    assert out.dtype is last.dtype is ax.float16
    close(out, exact.tolist(), 0.51 * ax.finfo(ax.float16).eps, 1e-6, dtype=ax.float16)


def test_packing_ignores_what_the_padding_holds_and_survives_being_rebuilt(x):
    layer, lengths = nn.LSTM(4, 3, bidirectional=True).double(), [2, 5, 3]
    padded = rnn.pad_sequence([x[:n, k] for k, n in enumerate(lengths)], padding_value=math.nan)
    packed = rnn.pack_padded_sequence(padded, ax.tensor(lengths), enforce_sorted=False)
    for given in packed, rnn.PackedSequence(*packed[:3]), pickle.loads(pickle.dumps(packed.to("cpu"))):
        out, (h, _) = layer(given)
        h.sum().backward()
        for k, part in enumerate(rnn.unpack_sequence(out)):
            close(part, layer(x[: lengths[k], k])[0].tolist())
    assert all(p.grad.isfinite().all() for p in layer.parameters())


def test_summary_counts_every_step():
    flops = [nn.summary(nn.RNN(4, 3, bias=False), (steps, 1, 4)).flops for steps in (1, 7)]
    assert flops == [2 * 3 * (4 + 3) + 2 * 3, 7 * 48]


def test_dropout_without_a_second_layer_warns():
    with pytest.warns(UserWarning, match="between layers"):
        nn.LSTM(2, 2, dropout=0.5)


def attending(*inputs, **masks):
    return nn.MultiheadAttention(4, 2)(*inputs, **masks)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: nn.MultiheadAttention(4, 3), ValueError, "multiple of num_heads"),
        (lambda x: attending(x[..., :3], x, x), ValueError, "end in embed_dim"),
        (lambda x: attending(x, x, x[..., :3]), ValueError, "the value's shape"),
        (lambda x: attending(x, x[:2], x), ValueError, "begin alike"),
        (lambda x: attending(x[:, :1], x, x), ValueError, "see batch_first"),
        (lambda x: attending(x[0], x, x), ValueError, "all have 3 axes"),
        (lambda x: attending(x, x, x, attn_mask=ax.ones(3, 5, 5)), ValueError, r"\(6, 5, 5\)"),
        (lambda x: attending(x, x, x, key_padding_mask=ax.ones(5, 3)), ValueError, r"shape \(3, 5\)"),
        (lambda x: attending(x, x, x, attn_mask=ax.ones(5, 5).long()), TypeError, "boolean or floating"),
        (
            lambda x: F.scaled_dot_product_attention(x, x[:2], x[:2], enable_gqa=True),
            ValueError,
            "must divide",
        ),
        (lambda x: nn.TransformerEncoderLayer(4, 2, activation="tanh"), ValueError, "'relu', 'gelu' or"),
        (lambda x: nn.Transformer(2, 1, 1, 1, 2)(x, x), ValueError, "end in d_model"),
        (lambda x: nn.RNN(4, 2, nonlinearity="gelu"), ValueError, "'tanh' or 'relu'"),
        (lambda x: nn.LSTM(4, 2, proj_size=2), ValueError, "below hidden_size"),
        (lambda x: nn.GRU(3, 2)(x), ValueError, "with 3 features"),
        (lambda x: nn.GRU(4, 2)(x[:0]), ValueError, "no steps"),
        (lambda x: nn.GRU(4, 2)(x, ax.ones(3, 2)), ValueError, r"shape \(1, 3, 2\)"),
        (lambda x: nn.LSTM(4, 2)(x, ax.ones(2, 1, 3, 2)), TypeError, "a pair"),
        (lambda x: nn.LSTMCell(4, 2)(x), ValueError, r"\(batch, features\)"),
        (lambda x: rnn.pack_padded_sequence(x, [1, 2, 3]), ValueError, "enforce_sorted=False"),
        (lambda x: rnn.pack_padded_sequence(x, [6, 2, 0]), ValueError, "3 lengths from 1 to 5"),
        (lambda x: rnn.pad_packed_sequence(rnn.pack_sequence([x]), total_length=4), ValueError, "5 steps"),
        (lambda x: rnn.pad_packed_sequence(rnn.PackedSequence(x, ax.tensor([2, 2]))), ValueError, "5 rows"),
        (lambda x: rnn.pad_sequence([x, x[0]]), ValueError, "only along their first axis"),
    ],
)
def test_bad_input_is_refused(call, error, words, x):
    with pytest.raises(error, match=words):
        call(x)
