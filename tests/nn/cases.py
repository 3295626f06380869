"""Every layer and loss, written so that `nn` may be arrayx's or PyTorch's. Each has the shapes of its inputs."""

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    make: Callable  # (library, nn) -> a module or a function
    inputs: list  # shapes to draw, or ndarrays
    call: Callable = lambda nn, layer, *inputs: layer(*inputs)  # its result may be nested tuples


def new(name, *args, **options):
    return lambda xp, nn: getattr(nn, name)(*args, **options)


def function(name, *args, **options):
    return lambda xp, nn: lambda *inputs: getattr(nn.functional, name)(*inputs, *args, **options)


def evaluating(make):
    return lambda xp, nn: make(xp, nn).eval()


def passing(*names, **options):
    """The call that gives its last inputs under these names."""

    def call(nn, layer, *inputs):
        count = len(inputs) - len(names)
        return layer(*inputs[:count], **dict(zip(names, inputs[count:])), **options)

    return call


def with_pair(nn, layer, x, h, c):
    return layer(x, (h, c))


def packed(nn, layer, x, *state):
    sequence = nn.utils.rnn.pack_padded_sequence(x, [2, 4, 1], enforce_sorted=False)
    out, last = layer(sequence, state[0] if len(state) == 1 else state or None)
    return tuple(out), nn.utils.rnn.pad_packed_sequence(out, True, -1.0, 5), last


def repacked(nn, layer, *parts):
    rnn = nn.utils.rnn
    left = rnn.pad_sequence(list(parts), True, 7.0, "left")
    sequence = rnn.pack_sequence(list(parts), enforce_sorted=False)
    in_order = rnn.pack_padded_sequence(left, [3, 3, 1], batch_first=True)
    return (
        left,
        rnn.pad_sequence(list(parts)),
        tuple(sequence),
        tuple(in_order),
        rnn.unpack_sequence(sequence),
    )


def static_attention(nn, layer, q, k, static_k, static_v):
    weights = layer.in_proj_weight, layer.in_proj_bias, None, None, True, 0.5, layer.out_proj.weight, None
    forward = nn.functional.multi_head_attention_forward
    return forward(q, k, k, 4, 2, *weights, training=False, static_k=static_k, static_v=static_v)


def with_subsequent_mask(nn, layer, src, tgt, padding):
    mask = layer.generate_square_subsequent_mask(3, device=src.device, dtype=src.dtype)
    return layer(src, tgt, tgt_mask=mask, src_key_padding_mask=padding, memory_key_padding_mask=padding), mask


def each_in_turn(nn, layers, x):
    return [layer(x) for layer in (layers.values() if hasattr(layers, "values") else layers)]


def times_each(nn, parameters, x):
    return [x * p for p in (parameters.values() if hasattr(parameters, "values") else parameters)]


def resized(*calls):
    return lambda xp, nn: lambda x: [nn.functional.interpolate(x, **options) for options in calls]


def resizings(*modes, **options):
    """Up and down, by size and by factors that leave a remainder, and to one element."""
    ways = [
        {"size": 9},
        {"size": 3},
        {"size": 1},
        {"scale_factor": 2},
        {"scale_factor": 1.7},
        {"scale_factor": 0.6},
    ]
    ways.append({"scale_factor": 1.7, "recompute_scale_factor": True})
    return resized(*[{"mode": mode, **way, **options} for mode in modes for way in ways])


def divergence(nn, layer, x, y):
    return layer(x.log_softmax(1), y.log_softmax(1) if layer.log_target else y.softmax(1))


IMAGES, ROWS = [(2, 4, 7, 6)], [(5, 4)]
LABELS, WEIGHTS = np.array([1, 3, -100, 0, 3]), np.array([0.5, 1, 2, 3])
VISIBLE = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], bool)
HEADS = [(2, 3, 5), (2, 4, 5), (2, 4, 2)]
SIGNALS, VOLUMES, STEPS = [(2, 4, 7)], [(2, 2, 4, 5, 3)], (4, 3, 2)
QUERIES, KEYS = (3, 2, 4), (5, 2, 4)
PADDING, HIDDEN = np.arange(5) >= np.array([[5], [3]]), np.eye(3, 5, 1, dtype=bool)
LATER = np.triu(np.ones((3, 3), bool), 1)
BOTH_MASKS = "key_padding_mask", "attn_mask"

# These run on every device. A dropout of 1 is not random, and so shows where it acts.
CASES = {
    "Linear": (new("Linear", 4, 3), [(2, 5, 4)]),
    "Linear of a vector": (new("Linear", 4, 3, bias=False), [(4,)]),
    "Conv1d": (new("Conv1d", 4, 2, 3, 2, 1), [(4, 9)]),
    "Conv2d": (new("Conv2d", 4, 6, (3, 2), (2, 1), (1, 2), (1, 2), groups=2), IMAGES),
    "Conv2d same": (new("Conv2d", 4, 2, (2, 3), padding="same"), IMAGES),
    "Conv2d reflect": (new("Conv2d", 4, 2, 3, padding=(1, 2), padding_mode="reflect"), IMAGES),
    "MaxPool1d": (new("MaxPool1d", 2), [(2, 3, 7)]),
    "MaxPool2d": (new("MaxPool2d", 3, 2, 1, (1, 2), ceil_mode=True), IMAGES),
    "AvgPool1d": (new("AvgPool1d", 3, 2, 1, count_include_pad=False), [(2, 3, 7)]),
    "AvgPool2d": (new("AvgPool2d", (2, 3), 2, 1, ceil_mode=True), IMAGES),
    "AdaptiveAvgPool2d": (new("AdaptiveAvgPool2d", 3), IMAGES),
    "BatchNorm1d": (new("BatchNorm1d", 4, momentum=None), ROWS),
    "BatchNorm2d": (new("BatchNorm2d", 4), IMAGES),
    "BatchNorm2d eval": (evaluating(new("BatchNorm2d", 4)), IMAGES),
    "LayerNorm": (new("LayerNorm", (7, 6)), IMAGES),
    "Embedding": (new("Embedding", 5, 3), [np.array([[1, 4], [1, 0]])]),
    "Sequential": (lambda xp, nn: nn.Sequential(nn.Flatten(), nn.Linear(6, 3), nn.ReLU(True)), [(4, 2, 3)]),
    **{
        name: (new(name, *args), ROWS)
        for name, *args in [
            *(["ReLU"], ["LeakyReLU", 0.2], ["ELU", 0.7], ["SiLU"], ["GELU"], ["Sigmoid"], ["LogSigmoid"]),
            *(["Tanh"], ["Softplus", 2.0], ["Softmax", 0], ["LogSoftmax", -1]),
        ]
    },
    "GELU tanh": (new("GELU", "tanh"), ROWS),
    "normalize": (lambda xp, nn: nn.functional.normalize, ROWS),
    "attention": (lambda xp, nn: nn.functional.scaled_dot_product_attention, [*HEADS, (3, 4)]),
    "attention masked": (lambda xp, nn: nn.functional.scaled_dot_product_attention, [*HEADS, VISIBLE]),
    "attention causal": (function("scaled_dot_product_attention", is_causal=True, scale=0.3), HEADS),
    "MSELoss": (new("MSELoss"), ROWS * 2),
    "L1Loss": (new("L1Loss", reduction="sum"), ROWS * 2),
    "NLLLoss": (new("NLLLoss", reduction="none"), [(1, 4, 5), LABELS[None]]),
    "CrossEntropyLoss": (new("CrossEntropyLoss"), [*ROWS, LABELS]),
    "CrossEntropyLoss weighted": (
        lambda xp, nn: nn.CrossEntropyLoss(xp.tensor(WEIGHTS), label_smoothing=0.2),
        [*ROWS, LABELS],
    ),
    "CrossEntropyLoss soft": (
        lambda xp, nn: nn.CrossEntropyLoss(xp.tensor(WEIGHTS), label_smoothing=0.1),
        ROWS * 2,
    ),
    "BCELoss": (
        lambda xp, nn: nn.BCELoss(xp.tensor(WEIGHTS)),
        ROWS * 2,
        lambda nn, layer, x, y: layer(x.sigmoid(), y.sigmoid()),
    ),
    "BCEWithLogitsLoss": (lambda xp, nn: nn.BCEWithLogitsLoss(pos_weight=xp.tensor(WEIGHTS)), ROWS * 2),
    "HuberLoss": (new("HuberLoss", "sum", 0.7), ROWS * 2),
    "SmoothL1Loss": (new("SmoothL1Loss", beta=0.6), ROWS * 2),
    "KLDivLoss": (new("KLDivLoss", reduction="batchmean"), ROWS * 2, divergence),
    "Conv3d": (new("Conv3d", 2, 4, (2, 3, 2), (1, 2, 1), 1, (2, 1, 1), groups=2), VOLUMES),
    "ConvTranspose1d": (new("ConvTranspose1d", 4, 3, 2, 1, 2, 2, dilation=3), [(4, 7)]),
    "ConvTranspose2d": (
        new("ConvTranspose2d", 4, 6, (3, 2), (2, 3), (1, 0), (1, 2), 2, True, (1, 2)),
        IMAGES,
    ),
    "ConvTranspose3d": (
        new("ConvTranspose3d", 2, 3, 2, 2, 1, bias=False),
        VOLUMES,
        passing(output_size=(7, 8, 5)),
    ),
    "MaxPool3d": (new("MaxPool3d", 2, (1, 2, 2), 1, (2, 1, 1), True, True), VOLUMES),
    "AvgPool3d": (new("AvgPool3d", (2, 3, 2), 2, 1, True, False), VOLUMES),
    "AdaptiveAvgPool3d": (new("AdaptiveAvgPool3d", (2, 3, None)), VOLUMES),
    "AdaptiveMaxPool2d": (new("AdaptiveMaxPool2d", (4, 2), True), IMAGES),
    "RMSNorm": (new("RMSNorm", (7, 6)), IMAGES),
    "GroupNorm": (new("GroupNorm", 2, 4), IMAGES),
    "InstanceNorm2d": (new("InstanceNorm2d", 4, affine=True, track_running_stats=True), IMAGES),
    "Upsample": (new("Upsample", scale_factor=(2, 1.5)), IMAGES),
    "Upsample bilinear": (new("Upsample", (9, 4), mode="bilinear", align_corners=True), IMAGES),
    "interpolate antialias": (function("interpolate", (3, 8), mode="bicubic", antialias=True), IMAGES),
    "attention of groups": (
        function("scaled_dot_product_attention", is_causal=True, enable_gqa=True),
        [(2, 6, 3, 2), (2, 2, 4, 2), (2, 3, 4, 5)],
    ),
    "MultiheadAttention": (
        new("MultiheadAttention", 4, 2, add_bias_kv=True, add_zero_attn=True, kdim=3, vdim=5),
        [QUERIES, (5, 2, 3), (5, 2, 5), PADDING, HIDDEN],
        passing(*BOTH_MASKS, average_attn_weights=False),
    ),
    "Transformer": (
        new("Transformer", 4, 2, 1, 1, 6, 0.0, "gelu"),
        [KEYS, QUERIES, PADDING],
        with_subsequent_mask,
    ),
    "RNN": (new("RNN", 2, 3, 1, "relu", False, True), [STEPS]),
    "LSTM": (new("LSTM", 2, 3, bidirectional=True, proj_size=2), [STEPS, (2, 3, 2), (2, 3, 3)], with_pair),
    "GRU packed": (new("GRU", 2, 3, bidirectional=True), [STEPS, (2, 3, 3)], packed),
    "LSTMCell": (new("LSTMCell", 2, 3), [(4, 2), (4, 3), (4, 3)], with_pair),
}
COMPILED = list(CASES)

# These are the same operations with other options, so compiling them would only cost time.
CASES |= {
    "Identity": (new("Identity", 3), ROWS),
    "Flatten": (new("Flatten", 1, 2), IMAGES),
    "Dropout": (new("Dropout", 1.0), ROWS),
    "Dropout2d": (evaluating(new("Dropout2d")), IMAGES),
    "ModuleList": (lambda xp, nn: nn.ModuleList([nn.Linear(4, 2), nn.Tanh()]), ROWS, each_in_turn),
    "ModuleDict": (
        lambda xp, nn: nn.ModuleDict({"z": nn.Linear(4, 2), "a": nn.LayerNorm(4)}),
        ROWS,
        each_in_turn,
    ),
    "ParameterList": (lambda xp, nn: nn.ParameterList([xp.ones(4), xp.ones(5, 1)]), ROWS, times_each),
    "ParameterDict": (
        lambda xp, nn: nn.ParameterDict({"z": xp.ones(4), "a": xp.ones(5, 1)}),
        ROWS,
        times_each,
    ),
    "ParameterDict ordered": (
        lambda xp, nn: nn.ParameterDict(OrderedDict(z=xp.ones(4), a=xp.ones(5, 1))),
        ROWS,
        times_each,
    ),
    "HuberLoss none": (new("HuberLoss", "none"), ROWS * 2),
    "huber_loss weighted": (lambda xp, nn: nn.functional.huber_loss, ROWS * 3, passing("weight")),
    "SmoothL1Loss sharp": (new("SmoothL1Loss", beta=0.0, reduction="none"), ROWS * 2),
    "KLDivLoss of logarithms": (
        new("KLDivLoss", reduction="sum", log_target=True),
        [(5, 4), (1, 4)],
        divergence,
    ),
    "Conv3d circular": (new("Conv3d", 2, 2, 2, padding=1, padding_mode="circular"), VOLUMES),
    "ConvTranspose2d sized": (
        new("ConvTranspose2d", 4, 2, 3, 2),
        IMAGES,
        passing(output_size=(2, 2, 16, 13)),
    ),
    "MaxPool1d indices": (new("MaxPool1d", 3, 2, 1, return_indices=True), [(3, 7)]),
    "MaxPool2d ties": (
        new("MaxPool2d", 3, 2, 1, return_indices=True),
        [np.arange(84.0).reshape(2, 7, 6) % 5 // 3],
    ),
    "MaxPool2d of -inf": (new("MaxPool2d", 2, 1, 1, return_indices=True), [np.full((1, 2, 2), -np.inf)]),
    "AvgPool2d divided": (new("AvgPool2d", 3, 2, 1, divisor_override=5), IMAGES),
    "AdaptiveAvgPool1d": (new("AdaptiveAvgPool1d", 9), SIGNALS),
    "AdaptiveMaxPool1d": (new("AdaptiveMaxPool1d", 3), [(4, 7)]),
    "AdaptiveMaxPool3d": (new("AdaptiveMaxPool3d", (3, None, 1), True), VOLUMES),
    "BatchNorm3d": (new("BatchNorm3d", 2), VOLUMES),
    "RMSNorm plain": (new("RMSNorm", 4, 0.1, False), ROWS),
    "GroupNorm plain": (new("GroupNorm", 1, 4, affine=False), ROWS),
    "InstanceNorm1d": (new("InstanceNorm1d", 4), [(4, 7)]),
    "InstanceNorm3d eval": (evaluating(new("InstanceNorm3d", 2, track_running_stats=True)), VOLUMES),
    "interpolate signals": (resizings("nearest", "nearest-exact", "linear", "area"), SIGNALS),
    "interpolate images": (resizings("nearest", "nearest-exact", "bilinear", "bicubic", "area"), IMAGES),
    "interpolate volumes": (resizings("nearest", "nearest-exact", "trilinear", "area"), VOLUMES),
    "interpolate corners": (resizings("bilinear", "bicubic", align_corners=True), IMAGES),
    "interpolate smoothed": (resizings("bilinear", "bicubic", antialias=True), IMAGES),
    "MultiheadAttention offsets": (
        new("MultiheadAttention", 4, 2, bias=False, batch_first=True),
        [(2, 3, 4), (2, 5, 4), (2, 5, 4), (2, 5), (4, 3, 5)],
        passing(*BOTH_MASKS),
    ),
    "MultiheadAttention mixed": (
        new("MultiheadAttention", 4, 1),
        [QUERIES, KEYS, KEYS, PADDING, (3, 5)],
        passing(*BOTH_MASKS, need_weights=False),
    ),
    "MultiheadAttention unbatched": (
        new("MultiheadAttention", 4, 2, batch_first=True),
        [(3, 4), (5, 4), (5, 4), PADDING[1], np.stack([HIDDEN, HIDDEN[::-1]])],
        passing(*BOTH_MASKS, average_attn_weights=False),
    ),
    "MultiheadAttention causal": (
        evaluating(new("MultiheadAttention", 4, 2, 0.5)),
        [*[QUERIES] * 3, LATER],
        passing("attn_mask", is_causal=True, need_weights=False),
    ),
    "MultiheadAttention dropped": (new("MultiheadAttention", 4, 2, 1.0), [QUERIES, KEYS, KEYS]),
    "MultiheadAttention static": (
        new("MultiheadAttention", 4, 2),
        [QUERIES, KEYS, (4, 6, 2), (4, 6, 2)],
        static_attention,
    ),
    "TransformerEncoderLayer": (
        lambda xp, nn: nn.TransformerEncoderLayer(4, 2, 6, 0.0, nn.SiLU(), 0.1, True, True, False),
        [(2, 5, 4), (5, 5), PADDING * -3.0],
    ),
    "TransformerDecoderLayer": (
        new("TransformerDecoderLayer", 4, 2, 6, 0.0, norm_first=True),
        [QUERIES, KEYS, LATER, HIDDEN, PADDING[:, 1:4], PADDING],
    ),
    "TransformerDecoderLayer dropped": (new("TransformerDecoderLayer", 4, 2, 6, 1.0), [(3, 4), (5, 4)]),
    "TransformerEncoder": (
        lambda xp, nn: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6), 2, nn.RMSNorm(4)).eval(),
        [QUERIES, LATER],
        passing(is_causal=True),
    ),
    "TransformerDecoder": (
        lambda xp, nn: nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 6, 0.0), 2),
        [QUERIES, KEYS, LATER, HIDDEN, PADDING[:, 1:4], PADDING],
    ),
    "RNN stacked": (new("RNN", 2, 3, 2, bidirectional=True), [STEPS, (4, 3, 3)]),
    "GRU unbatched": (new("GRU", 2, 3, 2, batch_first=True), [(4, 2), (2, 3)]),
    "GRU of one step": (new("GRU", 2, 3, 2, False, True, bidirectional=True), [(3, 1, 2)]),
    "LSTM dropped": (new("LSTM", 2, 3, 2, dropout=1.0), [STEPS]),
    "LSTM eval": (evaluating(new("LSTM", 2, 3, 2, dropout=0.5)), [(4, 2)]),
    "LSTM packed": (new("LSTM", 2, 3, 2, bidirectional=True), [STEPS, (4, 3, 3), (4, 3, 3)], packed),
    "RNN packed": (new("RNN", 2, 3, batch_first=True), [STEPS], packed),
    "RNNCell": (new("RNNCell", 2, 3, False, "relu"), [(4, 2), (4, 3)]),
    "GRUCell": (new("GRUCell", 2, 3), [(2,), (3,)]),
    "LSTMCell unbatched": (new("LSTMCell", 2, 3), [(2,)]),
    "padding and packing": (lambda xp, nn: None, [(2, 3), (3, 3), (2, 3)], repacked),
}
CASES = {name: Case(*case) for name, case in CASES.items()}


def inputs_of(name):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) if isinstance(shape, tuple) else shape for shape in CASES[name].inputs]


def built(name, device, xp):
    """The layer in double precision, with state that is neither zero nor one."""
    layer, rng = CASES[name].make(xp, xp.nn), np.random.default_rng(1)
    if isinstance(layer, xp.nn.Module):
        state = layer.double().to(device).state_dict()
        # Weights of one sign would saturate every gate, and keep every `relu` open.
        drawn = {
            key: xp.tensor(
                rng.uniform(0.2, 1, x.shape)
                * rng.choice([1] if "var" in key or "Loss" in name else [-1, 1], x.shape)
            )
            for key, x in state.items()
            if x.ndim
        }
        layer.load_state_dict({**state, **drawn})
    return layer


def leaves(results):
    if isinstance(results, tuple | list):
        return [x for part in results for x in leaves(part)]
    return [] if results is None else [results]


def run(name, device, xp, layer=None):
    """The outputs, every gradient of a weighted sum of them, and the state afterwards."""
    layer, rng = built(name, device, xp) if layer is None else layer, np.random.default_rng(2)
    inputs = [xp.tensor(x, device=device, requires_grad=x.dtype == float) for x in inputs_of(name)]
    outputs = leaves(CASES[name].call(xp.nn, layer, *inputs))
    terms = [y * xp.tensor(rng.normal(size=y.shape), device=device) for y in outputs if y.requires_grad]
    sum(term.sum() for term in terms).backward()
    results = {f"out {k}": y for k, y in enumerate(outputs)}
    moving = {f"input {k}": x for k, x in enumerate(inputs) if x.requires_grad}
    if isinstance(layer, xp.nn.Module):
        results, moving = results | layer.state_dict(), moving | dict(layer.named_parameters())
    return results | {
        f"grad {key}": xp.zeros_like(x) if x.grad is None else x.grad for key, x in moving.items()
    }


def assert_same(results, expected):
    assert list(results) == list(expected)
    for key, x in results.items():
        due = expected[key]
        assert (x.shape, str(x.dtype).split(".")[-1]) == (due.shape, str(due.dtype).split(".")[-1]), key
        np.testing.assert_allclose(
            x.tolist(), due.tolist(), rtol=1e-9, atol=1e-11, equal_nan=False, err_msg=str(key)
        )
