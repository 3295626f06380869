"""`ModuleDict`, `ParameterList` and `ParameterDict` as containers."""

import copy
import pickle

import pytest

import arrayx as ax
from arrayx import nn


def test_a_module_dict_registers_and_drops_its_modules():
    layers = nn.ModuleDict([("b", nn.Linear(1, 1, bias=False)), ("a", nn.ReLU())])
    layers["c"] = nn.LayerNorm(1, bias=False)
    layers.update(nn.ModuleDict({"a": nn.Tanh()}))
    assert list(layers) == ["b", "a", "c"] and layers.a is layers["a"] and isinstance(layers.a, nn.Tanh)
    assert isinstance(layers.pop("b"), nn.Linear) and "b" not in layers and not hasattr(layers, "b")
    assert list(layers.state_dict()) == ["c.weight"]
    del layers["c"]
    assert list(layers.items()) == [("a", layers.a)]
    layers.clear()
    assert len(layers) == 0


def test_a_parameter_list_keeps_parameters_and_wraps_arrays():
    shared = nn.Parameter(ax.ones(1))
    values = nn.ParameterList([shared]).append(ax.ones(2))
    values += [ax.ones(3)]
    values[-1] = ax.ones(4)
    assert values[0] is shared and values[:1][0] is shared and [len(x) for x in values] == [1, 2, 4]
    assert all(type(x) is nn.Parameter and x.requires_grad for x in values)
    assert "(1): float64 of shape (2,) on cpu" in repr(values)


def test_a_parameter_dict_has_the_methods_of_a_dict():
    values = nn.ParameterDict({"b": ax.ones(1), "a": ax.ones(2)})
    more = values | {"c": ax.ones(3)}
    assert (list(values), list(reversed(more))) == (["a", "b"], ["c", "b", "a"]) and more["a"] is values["a"]
    assert values.setdefault("a", ax.ones(9)).shape == (2,) and values.get("z", 7) == 7
    assert more.popitem()[0] == "c" and list(values.fromkeys("xy")) == ["x", "y"]
    for twin in copy.deepcopy(values), pickle.loads(pickle.dumps(values)):
        assert twin["a"] is twin.a is not values.a and list(twin.state_dict()) == ["a", "b"]


def test_transforms_reach_the_parameters_of_a_container():
    class Polynomial(nn.Module):
        def __init__(self):
            super().__init__()
            self.terms = nn.ParameterList([ax.tensor(1.0), ax.tensor(2.0)])

        def forward(self, x):
            return sum(term * x**k for k, term in enumerate(self.terms))

    model, x = Polynomial(), ax.tensor(3.0)
    assert ax.grad(lambda w: nn.functional_call(model, {"terms.1": w}, x))(ax.tensor(5.0)) == 3
    compiled = ax.compile(model, pure=True)
    assert compiled(x) == 7
    model.terms.append(ax.tensor(1.0))
    assert compiled(x) == 16


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.ModuleDict({"keys": nn.ReLU()}), KeyError, "names an attribute"),
        (lambda: nn.ModuleDict({1: nn.ReLU()}), TypeError, "must be a string"),
        (lambda: nn.ModuleDict({"a": ax.relu}), TypeError, "must be Module"),
        (lambda: nn.ModuleDict(nn.ReLU()), TypeError, "a mapping or pairs"),
        (lambda: nn.ParameterDict({"a.b": ax.ones(1)}), KeyError, "has a dot"),
        (lambda: nn.ParameterDict().popitem(), KeyError, "empty"),
        (lambda: nn.ParameterList(ax.ones(2, 2)), TypeError, "not one"),
        (lambda: nn.ParameterList([1.0]), TypeError, "must be Parameter"),
        (lambda: nn.ParameterList()[0], IndexError, "out of range"),
    ],
)
def test_bad_input_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()
