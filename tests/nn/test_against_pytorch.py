"""Every layer against PyTorch's: values, gradients, state, arguments and initial distributions."""

import inspect

import numpy as np
import pytest

import arrayx as ax
from arrayx import nn
from arrayx.nn import functional as F
from tests.nn.cases import CASES, assert_same, built, new, run

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODULES = [name for name, case in CASES.items() if isinstance(case.make(ax, nn), nn.Module)]


@pytest.mark.parametrize("name", CASES)
def test_values_gradients_and_state_match(name):
    assert_same(run(name, "cpu", ax), run(name, "cpu", torch))


@pytest.mark.parametrize("name", MODULES)
def test_state_loads_either_way(name):
    make = CASES[name].make
    ours, theirs = make(ax, nn).double(), make(torch, torch.nn).double()
    assert [key for key, _ in ours.named_modules()] == [key for key, _ in theirs.named_modules()]
    ours.load_state_dict(built(name, "cpu", torch).state_dict())
    theirs.load_state_dict({k: torch.from_dlpack(x) for k, x in built(name, "cpu", ax).state_dict().items()})
    assert_same(ours.state_dict(), theirs.state_dict())


# Settings of PyTorch's own kernels, and options that arrayx does not have.
NOT_HERE = {
    "activation_relu_or_gelu",
    "use_nested_tensor",
    "name",
    "max_norm",
    "norm_type",
    "scale_grad_by_freq",
    "sparse",
}
NOT_HERE |= {"size_average", "reduce", "_weight", "_freeze", "_stacklevel", "out"}


def settings(layer):
    plain = int | float | str | tuple | None
    found = {key: x for key, x in vars(layer).items() if key[0] != "_" and isinstance(x, plain)}
    return {key: x for key, x in found.items() if key not in NOT_HERE}


@pytest.mark.parametrize("name", MODULES)
def test_attributes_match(name):
    make = CASES[name].make
    for ours, theirs in zip(make(ax, nn).modules(), make(torch, torch.nn).modules()):
        due = settings(theirs)
        if isinstance(ours, nn.AvgPool1d):  # which keeps its sizes as they are given, like the other pools
            due = {key: x[0] if isinstance(x, tuple) else x for key, x in due.items()}
        assert {key: getattr(ours, key) for key in due} == due


def arguments(function):
    """Names and defaults, and how many can be given by position before one that arrayx lacks."""
    found, by_position = {}, []
    for p in inspect.signature(function).parameters.values():
        by_position.append(p.kind is p.POSITIONAL_OR_KEYWORD and p.name not in NOT_HERE)
        if p.name not in NOT_HERE:
            found[p.name] = getattr(p.default, "__name__", p.default)
    return list(found.items()), [*by_position, False].index(False)


def is_spelled_out(function):
    if not inspect.isfunction(function):
        return False
    return all(p.kind is not p.VAR_POSITIONAL for p in inspect.signature(function).parameters.values())


def test_arguments_and_defaults_match():
    pairs = {}
    for ours, theirs in [(nn, torch.nn), (F, torch.nn.functional), (nn.utils.rnn, torch.nn.utils.rnn)]:
        for name in set(ours.__all__) & set(dir(theirs)) - {
            "Parameter",
            "PackedSequence",
            "pad",
            "tanh",
            "sigmoid",
        }:
            a, b = getattr(ours, name), getattr(theirs, name)
            pairs[name] = a, b
            for method in ("__init__", "forward"):
                if isinstance(a, type) and hasattr(a, method):
                    pairs[f"{name}.{method}"] = getattr(a, method), getattr(b, method)
    compared = {name: pair for name, pair in pairs.items() if all(map(is_spelled_out, pair))}
    del compared["mse_loss"], compared["l1_loss"]  # which have no `weight` here
    assert len(compared) > 100
    assert {name: arguments(a) for name, (a, _) in compared.items()} == {
        name: arguments(b) for name, (_, b) in compared.items()
    }


@pytest.mark.parametrize(
    "make",
    [
        new("Linear", 8, 600),
        new("Embedding", 30, 30),
        new("Conv3d", 4, 600, 2, groups=2),
        new("ConvTranspose2d", 4, 600, 2, groups=2),
        new("MultiheadAttention", 600, 2, add_bias_kv=True),
        new("MultiheadAttention", 32, 2, kdim=100, bias=False),
        new("Transformer", 32, 2, 1, 1, 600, bias=False),
        new("LSTM", 4, 150, proj_size=8),
        new("GRUCell", 4, 200),
        new("RMSNorm", 3),
        new("GroupNorm", 1, 3),
        new("InstanceNorm1d", 3, affine=True, track_running_stats=True),
    ],
)
def test_initial_distributions_match(make):
    ax.manual_seed(0)
    torch.manual_seed(0)
    theirs, levels = make(torch, torch.nn).state_dict(), [0.02, 0.25, 0.75, 0.98]
    for key, x in make(ax, nn).state_dict().items():
        due = theirs[key].numpy()
        assert x.numpy().dtype == due.dtype
        np.testing.assert_allclose(
            np.quantile(x.numpy(), levels), np.quantile(due, levels), atol=0.3 * due.std(), err_msg=key
        )
