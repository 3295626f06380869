"""Every layer and loss, written so that `nn` may be arrayx's or PyTorch's. Each has the shapes of its inputs."""

import numpy as np

IMAGES, ROWS = [(2, 4, 7, 6)], [(5, 4)]
LABELS, WEIGHTS = np.array([1, 3, -100, 0, 3]), np.array([0.5, 1, 2, 3])
VISIBLE = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], bool)
HEADS = [(2, 3, 5), (2, 4, 5), (2, 4, 2)]

# name: ((library, nn) -> callable, shapes)
CASES = {
    "Linear": (lambda xp, nn: nn.Linear(4, 3), [(2, 5, 4)]),
    "Linear of a vector": (lambda xp, nn: nn.Linear(4, 3, bias=False), [(4,)]),
    "Conv1d": (lambda xp, nn: nn.Conv1d(4, 2, 3, 2, 1), [(4, 9)]),
    "Conv2d": (lambda xp, nn: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), groups=2), IMAGES),
    "Conv2d same": (lambda xp, nn: nn.Conv2d(4, 2, (2, 3), padding="same"), IMAGES),
    "Conv2d reflect": (lambda xp, nn: nn.Conv2d(4, 2, 3, padding=(1, 2), padding_mode="reflect"), IMAGES),
    "MaxPool1d": (lambda xp, nn: nn.MaxPool1d(2), [(2, 3, 7)]),
    "MaxPool2d": (lambda xp, nn: nn.MaxPool2d(3, 2, 1, (1, 2), ceil_mode=True), IMAGES),
    "AvgPool1d": (lambda xp, nn: nn.AvgPool1d(3, 2, 1, count_include_pad=False), [(2, 3, 7)]),
    "AvgPool2d": (lambda xp, nn: nn.AvgPool2d((2, 3), 2, 1, ceil_mode=True), IMAGES),
    "AdaptiveAvgPool2d": (lambda xp, nn: nn.AdaptiveAvgPool2d(3), IMAGES),
    "BatchNorm1d": (lambda xp, nn: nn.BatchNorm1d(4, momentum=None), ROWS),
    "BatchNorm2d": (lambda xp, nn: nn.BatchNorm2d(4), IMAGES),
    "BatchNorm2d eval": (lambda xp, nn: nn.BatchNorm2d(4).eval(), IMAGES),
    "LayerNorm": (lambda xp, nn: nn.LayerNorm((7, 6)), IMAGES),
    "Embedding": (lambda xp, nn: nn.Embedding(5, 3), [np.array([[1, 4], [1, 0]])]),
    "Sequential": (lambda xp, nn: nn.Sequential(nn.Flatten(), nn.Linear(6, 3), nn.ReLU(True)), [(4, 2, 3)]),
    **{
        name: (lambda xp, nn, name=name, args=args: getattr(nn, name)(*args), ROWS)
        for name, *args in [
            *(["ReLU"], ["LeakyReLU", 0.2], ["ELU", 0.7], ["SiLU"], ["GELU"], ["Sigmoid"], ["LogSigmoid"]),
            *(["Tanh"], ["Softplus", 2.0], ["Softmax", 0], ["LogSoftmax", -1]),
        ]
    },
    "GELU tanh": (lambda xp, nn: nn.GELU("tanh"), ROWS),
    "normalize": (lambda xp, nn: nn.functional.normalize, ROWS),
    "attention": (lambda xp, nn: nn.functional.scaled_dot_product_attention, [*HEADS, (3, 4)]),
    "attention masked": (lambda xp, nn: nn.functional.scaled_dot_product_attention, [*HEADS, VISIBLE]),
    "attention causal": (
        lambda xp, nn: (
            lambda *qkv: nn.functional.scaled_dot_product_attention(*qkv, is_causal=True, scale=0.3)
        ),
        HEADS,
    ),
    "MSELoss": (lambda xp, nn: nn.MSELoss(), ROWS * 2),
    "L1Loss": (lambda xp, nn: nn.L1Loss(reduction="sum"), ROWS * 2),
    "NLLLoss": (lambda xp, nn: nn.NLLLoss(reduction="none"), [(1, 4, 5), LABELS[None]]),
    "CrossEntropyLoss": (lambda xp, nn: nn.CrossEntropyLoss(), [*ROWS, LABELS]),
    "CrossEntropyLoss weighted": (
        lambda xp, nn: nn.CrossEntropyLoss(xp.tensor(WEIGHTS), label_smoothing=0.2),
        [*ROWS, LABELS],
    ),
    "CrossEntropyLoss soft": (
        lambda xp, nn: nn.CrossEntropyLoss(xp.tensor(WEIGHTS), label_smoothing=0.1),
        ROWS * 2,
    ),
    "BCELoss": (
        lambda xp, nn: lambda x, y: nn.BCELoss(xp.tensor(WEIGHTS))(x.sigmoid(), y.sigmoid()),
        ROWS * 2,
    ),
    "BCEWithLogitsLoss": (lambda xp, nn: nn.BCEWithLogitsLoss(pos_weight=xp.tensor(WEIGHTS)), ROWS * 2),
}


def inputs_of(name):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) if isinstance(shape, tuple) else shape for shape in CASES[name][1]]
