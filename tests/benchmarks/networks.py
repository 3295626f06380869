"""Networks that are run and trained, each from its first call in a new process, with random weights."""

import importlib
import statistics
from functools import partial
from statistics import geometric_mean

import numpy as np

import arrayx as ax
from tests.benchmarks import network_models as models
from tests.benchmarks.measuring import in_new_process, peak_growth, table, timed

GPT2 = {"vocabulary": 50257, "width": 768, "heads": 12, "layers": 6}
SMALL = {"vocabulary": 256, "width": 128, "heads": 4, "layers": 2}
# name: the model, its sizes, the shape of its input, and that of its labels if it is trained
CASES = {
    "prefill": ("transformer", GPT2, (1, 128), None),
    "decode": ("transformer", GPT2, (1, 1), None),
    "resnet": ("resnet", {}, (4, 3, 224, 224), None),
    "transformer": ("transformer", SMALL, (16, 64), (16, 64)),
    "cnn": ("cnn", {}, (32, 3, 32, 32), (32,)),
    "lstm": ("lstm", {}, (16, 16), (16, 16)),
}
RATE, DECAY, CLIP = 1e-3, 0.01, 0.5


def _data(name):
    """The weights, and the arguments of a call."""
    kind, sizes, shape, labels = CASES[name]
    rng, weights = np.random.default_rng(0), {}
    with ax.default_device("meta"):
        state = getattr(models, kind)(ax, **sizes).state_dict()
    for key, x in state.items():
        values = rng.standard_normal(x.shape, "f") * (0.02 if x.ndim < 3 else x[0].size ** -0.5)
        weights[key] = np.asarray(values + (x.ndim == 1 and key.endswith(("weight", "var"))), x.dtype.name)
    arguments = [rng.standard_normal(shape, "f") if len(shape) == 4 else rng.integers(0, 256, shape)]
    if name == "decode":
        arguments += [np.array([20]), *rng.standard_normal((12, 1, 12, 64, 64), "f")]
    return weights, arguments if labels is None else [*arguments, rng.integers(0, 10, labels)]


def _step(name, lib, device, decorated):
    (kind, sizes, _, labels), (weights, arguments) = CASES[name], _data(name)
    model = getattr(models, kind)(lib, **sizes).to(device).train(labels is not None)
    model.load_state_dict({key: lib.from_numpy(x) for key, x in weights.items()})
    optimizer = lib.optim.AdamW(model.parameters(), RATE, weight_decay=DECAY)
    arguments = [lib.tensor(x, device=device) for x in arguments]

    def train(x, y):
        optimizer.zero_grad()
        loss = lib.nn.functional.cross_entropy(model(x).flatten(0, -2), y.flatten())
        loss.backward()
        lib.nn.utils.clip_grad_norm_(model.parameters(), CLIP)
        optimizer.step()
        return loss

    step = decorated(lib.no_grad()(model.forward) if labels is None else train)
    return lambda: step(*arguments).detach().cpu().numpy()


def _jax_step(name):
    jax, (kind, sizes, _, labels) = importlib.import_module("jax"), CASES[name]
    jax.config.update("jax_default_matmul_precision", "highest")
    (weights, arguments), xp, each = jax.device_put(_data(name)), jax.numpy, jax.tree.map

    def run(weights, *arguments):
        return getattr(models.InJax(weights), kind)(*arguments, **sizes)

    if labels is None:
        jitted = jax.jit(run)
        return lambda: np.asarray(jitted(weights, *arguments)[0])

    def loss(weights, x, y):
        return -xp.take_along_axis(jax.nn.log_softmax(run(weights, x)[0]), y[..., None], -1).mean()

    @jax.jit
    def train(weights, means, squares, count, x, y):
        value, grads = jax.value_and_grad(loss)(weights, x, y)
        factor = xp.minimum(CLIP / (sum(xp.sum(g * g) for g in grads.values()) ** 0.5 + 1e-6), 1)
        means = each(lambda m, g: 0.9 * m + 0.1 * factor * g, means, grads)
        squares = each(lambda s, g: 0.999 * s + 0.001 * (factor * g) ** 2, squares, grads)
        first, second = 1 - 0.9**count, 1 - 0.999**count
        steps = each(lambda m, s: m / first / (xp.sqrt(s / second) + 1e-8), means, squares)
        weights = each(lambda w, step: w * (1 - RATE * DECAY) - RATE * step, weights, steps)
        return value, weights, means, squares, count + 1

    weights = {key: x for key, x in weights.items() if key.endswith(("weight", "bias", "l0"))}
    state = [weights, *[each(xp.zeros_like, weights)] * 2, xp.ones((), "f")]

    def step():
        value, *state[:] = train(*state, *arguments)
        return np.asarray(value)

    return step


def calls_of(name, mode, device, calls):
    """The seconds of each call, the rise of resident memory over all, and a sample of the second result."""
    if mode == "jax.jit":
        step = _jax_step(name)
    elif mode in ("PyTorch", "torch.compile"):
        torch = importlib.import_module("torch")
        decorated = torch.compile if mode == "torch.compile" else lambda f: f
        step = _step(name, torch, device if "cuda" in device else "cpu", decorated)
    else:
        step = _step(
            name,
            ax,
            "cpu" if mode == "cpu" else device,
            ax.compile(pure=True) if mode == "compile" else lambda f: f,
        )
    times, samples = [], []

    def call():
        samples.append(step().ravel()[-50:].tolist())

    peak = peak_growth(lambda: times.extend(timed(call) for _ in range(calls)))
    return times, peak, samples[1]


def networks(options):
    """Networks in a new process: warm and first calls in milliseconds, and the rise of resident memory in MB"""
    modes = [mode for mode in ("PyTorch", "jax.jit") if mode in options.peers]
    modes += ["torch.compile"] * options.torch_compile
    modes += ["cpu"] * ("cuda" not in options.device) + ["no decorator", "compile"]
    calls, rows, warm, first = 6 * options.rounds, [], [], []
    for name in CASES:
        if options.only and name not in options.only:
            continue
        run = partial(in_new_process, calls_of, name)
        found = {mode: run(mode, options.device, calls) for mode in modes}
        expected = found[modes[0]][2]
        for mode, (_, _, sample) in found.items():
            np.testing.assert_allclose(sample, expected, atol=2e-3 * np.abs(expected).max(), err_msg=mode)
        warm.append({mode: statistics.median(found[mode][0][calls // 2 :]) for mode in modes})
        first.append({mode: found[mode][0][0] for mode in modes})
        cells = [
            f"{1e3 * warm[-1][m]:.1f} ({1e3 * first[-1][m]:.0f}; {found[m][1] / 1e6:.0f})" for m in modes
        ]
        rows.append([name, *cells])
    lines = []
    for mode in modes[1:]:
        ratios = [times[modes[0]] / times[mode] for times in warm] or [1]
        lines.append(
            f"- {mode}, warm: **{geometric_mean(ratios):.2f}× {modes[0]}**; the lowest is {min(ratios):.2f}×."
        )
    if ratios := [times["compile"] / times["jax.jit"] for times in first if "jax.jit" in times]:
        lines.append(
            f"- First calls, compiled: {geometric_mean(ratios):.2f}× jax.jit's time; at most {max(ratios):.2f}×."
        )
    return (
        table(["Network", *[f"{mode}: warm (first; MB)" for mode in modes]], rows) + "\n\n" + "\n".join(lines)
    )
