"""Giving a model its first values."""

import numpy as np
import pytest
from scipy import stats

import arrayx as ax
from arrayx import nn
from tests.helpers import close


def tied():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3))
    model[2].weight = model[0].weight
    model[0].bias.requires_grad_(False)
    return model.eval()


def test_a_model_on_meta_takes_the_arrays_that_are_assigned(device):
    source, x = tied().to(device, ax.float64), ax.ones(2, 3, device=device)
    with ax.default_device("meta"):
        model = tied()
    with pytest.raises(RuntimeError, match="assign=True"):
        model.load_state_dict(source.state_dict())
    assert model.load_state_dict(source.state_dict(), assign=True) == ([], [])
    assert all(a.device == device for a in model.state_dict().values())
    assert model[2].weight is model[0].weight and type(model[0].weight) is nn.Parameter
    assert model[0].weight.dtype is ax.float64 and not model[0].bias.requires_grad
    nn.init.constant_(source[2].bias, 7)  # the memory is shared, and the history is not
    close(ax.compile(model, pure=True)(x), source(x).tolist())
    model(x).sum().backward()
    assert source[2].bias.grad is None and model[2].bias.grad.tolist() == [2, 2, 2]


def test_assigning_takes_ndarrays_on_cpu_and_changes_nothing_if_one_does_not_fit():
    with ax.default_device("meta"):
        layer, state = nn.Linear(1, 2), {"weight": np.ones((2, 1), np.float16), "bias": np.ones(3)}
        with pytest.raises(RuntimeError, match="'bias' has shape"):
            layer.load_state_dict(state, assign=True)
        assert layer.weight.device == "meta"
        assert layer.load_state_dict({"weight": state["weight"]}, False, True).missing_keys == ["bias"]
    assert (layer.weight.device, layer.weight.dtype, layer.bias.device) == ("cpu", ax.float16, "meta")


def test_truncated_normal_numbers_have_their_distribution_even_in_a_tail(kernel_device):
    generator = ax.Generator().manual_seed(0)
    for mean, std, a, b in [(0, 0.02, -2, 2), (1, 2, 0, 1.5), (0, 1, 9, np.inf), (0, 1, -np.inf, -9)]:
        x = nn.Parameter(ax.empty(2000, dtype=ax.float32, device=kernel_device))
        assert nn.init.trunc_normal_(x, mean, std, a, b, generator) is x
        values, law = x.tolist(), stats.truncnorm((a - mean) / std, (b - mean) / std, mean, std)
        assert a <= min(values) and max(values) <= b and stats.kstest(values, law.cdf).pvalue > 0.01
    with pytest.raises(ValueError, match="a <= b"):
        nn.init.trunc_normal_(x, a=1, b=0)


def test_every_convolution_has_a_gain():
    names = [name for name in nn.functional.__all__ if name.startswith("conv")]
    assert list(map(nn.init.calculate_gain, names)) == [1] * 6
