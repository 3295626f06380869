"""The error for a newcomer's mistake names the call that was written, the cause and the way out."""

import contextlib
import traceback

import numpy
import pytest
from numpy.exceptions import AxisError
from numpy.linalg import LinAlgError

import arrayx as ax
import arrayx.numpy as np
from arrayx import nn, optim
from arrayx._core.modes import switch
from arrayx.nn import functional as F

# The code, the type of its error, how the message starts, the cause, and the way out.
STANDARD = [
    ("x + y", ValueError, "add:", "(3, 4) and (5, 2)", "equal or 1"),
    ("x @ y", ValueError, "matmul:", "4 != 5", "transpose"),
    ("ax.add(x, [1, 2])", TypeError, "add:", "not list", "asarray()"),
    ("ax.clip(x, y, 1)", ValueError, "clip:", "(3, 4) and (5, 2)", "reshape"),
    ("ax.isclose(x, y)", ValueError, "isclose:", "(3, 4) and (5, 2)", "reshape"),
    ("close = ax.isclose; close(x, y)", ValueError, "isclose:", "(3, 4) and (5, 2)", "reshape"),
    ("ax.vmap(ax.isclose)(x, x.T[:3])", ValueError, "isclose:", "(4,) and (3,)", "reshape"),
    ("ax.sum(x, axis=2)", AxisError, "sum:", "axis 2", "from -2 to 1"),
    ("ax.sum(v[0], axis=1)", AxisError, "sum:", "axis 1", "leave the axis out"),
    ("ax.mean(x, axes=0)", TypeError, "mean()", "'axes'", "write axis="),
    ("ax.reshape(x, (5, 5))", ValueError, "reshape:", "12 elements", "-1 stands for"),
    ("ax.concat([x, y])", ValueError, "concat:", "(3, 4) and (5, 2)", "another axis"),
    ("ax.concat(x, y)", TypeError, "concat:", "axis must be an integer", "one list"),
    ("ax.stack([x, y])", ValueError, "stack:", "differ", "concat()"),
    ("ax.zeros(6 / 2)", TypeError, "zeros:", "not 3.0", "//"),
    ("ax.zeros(3, dtype='float33')", TypeError, "zeros:", "not a dtype", "arrayx.float32"),
    ("ax.permute_dims(x, (0,))", ValueError, "permute_dims:", "every axis", "swapaxes()"),
    ("ax.squeeze(x, axis=0)", ValueError, "squeeze:", "size 1", "reduce them"),
    ("ax.cumulative_sum(x)", ValueError, "cumulative_sum:", "needs an axis", "axis="),
    ("ax.take(v, v)", TypeError, "take:", "not float64", "astype"),
    ("ax.einsum('ij,jk', x, y)", ValueError, "einsum:", "'j'", "different letters"),
    ("ax.linalg.inv(x)", LinAlgError, "inv:", "square", "pinv()"),
    ("x[v]", IndexError, "index:", "not float64", "astype()"),
    ("x[y > 0]", IndexError, "index:", "mask of shape (5, 2)", "from this array"),
    ("x[0] = v", ValueError, "assignment:", "(3,)", "reshape"),
    ("bool(x)", ValueError, "bool:", "ambiguous", "any()"),
    ("float(x)", TypeError, "float:", "(3, 4)", "tolist()"),
    ("ax.isclose(ax.ones(4, device='cpu'), x.to('meta'))", ValueError, "isclose:", "cpu and meta", ".to()"),
    ("ax.grad(ax.sin)(v)", TypeError, "grad:", "real scalar", "jacobian"),
    ("ax.compile(lambda a: a.sum().item(), pure=True)(x)", TypeError, "item:", "not known yet", "return it"),
    ("ax.array([1])", AttributeError, "module 'arrayx'", "'array'", "asarray()"),
    ("ax.vstack([x])", AttributeError, "module 'arrayx'", "'vstack'", "arrayx.numpy.vstack"),
    ("ax.inv(x)", AttributeError, "module 'arrayx'", "'inv'", "arrayx.linalg.inv"),
    ("ax.new_ones(x, 2)", AttributeError, "module 'arrayx'", "'new_ones'", "x.new_ones"),
]
NUMPY = [
    ("np.dot(x, y)", ValueError, "dot:", "4 != 5", "transpose"),
    ("x.dot(y)", ValueError, "dot:", "4 != 5", "transpose"),
    ("np.inner(x, y)", ValueError, "inner:", "(3, 4) and (5, 2)", "equal sizes"),
    ("np.concatenate([x, y])", ValueError, "concatenate:", "axis 0", "reshape"),
    ("np.concatenate(x, y)", TypeError, "concatenate:", "axis must be an integer", "one list"),
    ("np.vstack([x, y])", ValueError, "vstack:", "axis 0", "reshape"),
    ("np.hstack([x, y])", ValueError, "hstack:", "axis 1", "reshape"),
    ("np.append(x, y, axis=0)", ValueError, "append:", "axis 0", "reshape"),
    ("np.allclose(x, y)", ValueError, "allclose:", "(3, 4) and (5, 2)", "equal or 1"),
    ("np.arctan2(x, y)", ValueError, "arctan2:", "(3, 4) and (5, 2)", "equal or 1"),
    ("np.power(labels, -1)", ValueError, "power:", "negative integer powers", "floating dtype"),
    ("np.sum(x, dim=0)", TypeError, "sum()", "'dim'", "write axis="),
    ("np.mean(x, keepdim=True)", TypeError, "mean()", "'keepdim'", "write keepdims="),
    ("np.zeros(3, requires_grad=True)", TypeError, "zeros()", "'requires_grad'", "shape, dtype"),
    ("np.array(1, 2, 3)", TypeError, "array()", "3 were given", "object, dtype"),
    ("np.zeros(3, 4)", TypeError, "zeros:", "data type", "one tuple"),
    ("np.ones((5 / 2, 3))", TypeError, "ones:", "'float'", "//"),
    ("np.linspace(0, 1, 2.5)", TypeError, "linspace:", "'float'", "int()"),
    ("np.cumsum(x, axis=3)", AxisError, "cumsum:", "axis 3", "from -2 to 1"),
    ("x.cumsum(axis=3)", AxisError, "cumsum:", "axis 3", "from -2 to 1"),
    ("np.transpose(x, (0, 1, 2))", AxisError, "transpose:", "axis 2", "from -2 to 1"),
    ("np.add.reduce(x, axis=4)", AxisError, "reduce:", "axis 4", "from -2 to 1"),
    ("np.percentile(x, 150)", ValueError, "percentile:", "q must", "[0, 100]"),
    ("np.split(x, 2)", ValueError, "split:", "equal sections", "array_split()"),
    ("np.where(x > 0, 1)", ValueError, "where:", "x and y", "give both"),
    ("np.linalg.solve(x, v)", LinAlgError, "solve:", "square", "lstsq()"),
    ("x.reshape(5, 5)", ValueError, "reshape:", "12 elements", "-1 stands for"),
    ("x.clip(a_min=0)", TypeError, "clip()", "'a_min'", "min, max"),
    ("numpy.asarray(w)", RuntimeError, "conversion to NumPy:", "requires grad", ".detach()"),
    ("np.cat([x])", AttributeError, "module 'numpy'", "'cat'", "arrayx.cat"),
]
PYTORCH = [
    ("x.mm(y)", ValueError, "mm:", "4 != 5", "transpose"),
    ("(x\n.reshape(12)\n.mul(y))", ValueError, "mul:", "(12,) and (5, 2)", "equal or 1"),
    ("x.add_(y)", ValueError, "add_:", "(3, 4) and (5, 2)", "equal or 1"),
    ("x.expand(3, 5)", ValueError, "expand:", "(3, 5)", "equal or 1"),
    ("x.masked_fill(y > 0, 0)", ValueError, "masked_fill:", "(5, 2) and (3, 4)", "equal or 1"),
    ("x.permute(0)", ValueError, "permute:", "every axis", "swapaxes()"),
    ("x.unsqueeze(5)", AxisError, "unsqueeze:", "axis 5", "from -3 to 2"),
    ("x.T.view(12)", ValueError, "view:", "without a copy", "reshape()"),
    ("x.sum(0, True)", TypeError, "sum:", "'True'", "keepdims="),
    ("ax.cat([x, y], dim=0)", ValueError, "cat:", "axis 0", "another axis"),
    ("(w * 2).backward()", RuntimeError, "backward:", "not a real scalar", ".sum()"),
    ("s = w @ w; s.backward(); s.backward()", RuntimeError, "backward:", "freed", "retain_graph=True"),
    ("w += 1", RuntimeError, "add in place:", "leaf", "no_grad()"),
    ("nn.Linear(5, 2)(x)", ValueError, "Linear:", "(3, 4)", "as many in_features"),
    ("nn.Linear(4, 2)([1.0])", TypeError, "Linear:", "not list", "asarray()"),
    ("nn.Linear(8 / 2, 2)", TypeError, "Linear:", "not 4.0", "//"),
    ("nn.Conv2d(3, 4, 3, strides=2)", TypeError, "Conv2d.", "'strides'", "kernel_size, stride,"),
    ("nn.Conv2d(1, 4, 3)(images)", ValueError, "Conv2d:", "3 input channels", "make in_channels"),
    ("nn.BatchNorm1d(4)(x[:1])", ValueError, "BatchNorm1d:", "more than one value", "eval()"),
    ("nn.Embedding(5, 2)(labels)", IndexError, "Embedding:", "index 7", "less than 5"),
    ("nn.TransformerEncoderLayer(6, 2)(x)", ValueError, "TransformerEncoderLayer:", "(3, 4)", "project it"),
    ("nn.Sequential([nn.ReLU()])", TypeError, "Sequential:", "not list", "unpack"),
    ("nn.Sequential(nn.ReLU)", TypeError, "Sequential:", "not type", "ReLU()"),
    ("nn.Sequential(nn.GRU(4, 2), nn.Linear(2, 2))(x)", TypeError, "Linear:", "not tuple", "first item"),
    ("nn.ModuleList([nn.ReLU()])(x)", NotImplementedError, "ModuleList:", "forward()", "Sequential"),
    ("nn.MSELoss(x, x)", TypeError, "MSELoss.", "3 were given", "make the layer first"),
    ("nn.MSELoss()(v[:, None], v)", ValueError, "MSELoss:", "(3, 1)", "reshape one"),
    ("nn.CrossEntropyLoss()(x, labels)", IndexError, "CrossEntropyLoss:", "index 7", "number of classes"),
    ("nn.CrossEntropyLoss()(x, v)", ValueError, "CrossEntropyLoss:", "float64", ".long()"),
    ("F.cross_entropy(x, numpy.arange(3))", AttributeError, "cross_entropy:", "not ndarray", "asarray()"),
    ("F.mse_loss(v, [1, 2, 3])", AttributeError, "mse_loss:", "not list", "asarray()"),
    ("F.nll_loss(x, labels)", IndexError, "nll_loss:", "index 7", "less than 4"),
    ("F.one_hot(labels, 3)", IndexError, "one_hot:", "index 7", "less than 3"),
    ("optim.SGD(nn.Linear(2, 2), lr=0.1)", TypeError, "SGD:", "not iterable", "parameters()"),
    ("optim.SGD([], lr=0.1)", ValueError, "SGD:", "no parameters", "ModuleList"),
    ("optim.Adam([w], learning_rate=0.1)", TypeError, "Adam()", "'learning_rate'", "write lr="),
]
# An expression that fails for its values, and how its message starts.
DEFERRED = [
    ("x[labels]", IndexError, "index: index 7"),
    ("np.take(x, labels, axis=0)", IndexError, "take: index 7"),
    ("np.power(labels, -labels)", ValueError, "power: integers"),
    ("F.cross_entropy(x, labels)", IndexError, "cross_entropy: index 7"),
    ("F.nll_loss(x, labels)", IndexError, "nll_loss: index 7"),
    ("nn.BCELoss()(x * 3, x)", ValueError, "binary_cross_entropy: every input"),
    ("ax.require(x, x < 0, 'mine: too large')", ValueError, "mine: too large"),
]


def raised(code, kind, device=None):
    names = {"ax": ax, "np": np, "numpy": numpy, "nn": nn, "F": F, "optim": optim}
    names |= {"x": ax.ones((3, 4), device=device), "labels": ax.asarray([0, 1, 7], device=device)}
    names |= {"y": ax.ones((5, 2)), "v": ax.ones(3), "w": ax.ones(3, requires_grad=True)}
    with pytest.raises(kind) as caught:
        exec(compile(code, "script.py", "exec"), names | {"images": ax.ones((2, 3, 8, 8))})
    assert caught.type is kind
    return caught.value


def shown(error):
    return "".join(traceback.format_exception_only(error))


@pytest.mark.parametrize(("code", "kind", "call", "cause", "way"), [*STANDARD, *NUMPY, *PYTORCH])
def test_a_message_has_the_call_the_cause_and_the_way_out(code, kind, call, cause, way):
    with switch.diverted() if code.startswith("np.") else contextlib.nullcontext():  # or NumPy would word it
        error = raised(code, kind)
    assert str(error).startswith(call)
    assert cause in str(error)
    assert shown(error).count(way) == 1


@pytest.mark.parametrize(
    ("code", "way"),
    [("np.dot(x, y)", "transpose"), ("np.zeros(3, 4)", "one tuple"), ("np.split(x, 2)", "array_split()")],
)
def test_an_error_in_numpy_s_own_words_gets_the_way_out_as_a_note(code, way):
    with pytest.raises((TypeError, ValueError)) as theirs:
        eval(code, {"np": numpy, "x": numpy.ones((3, 4)), "y": numpy.ones((5, 2))})
    error = raised(code, theirs.type)
    assert str(error) == str(theirs.value) and way in error.__notes__[0]


@pytest.mark.parametrize("mode", ["record", "always"])
@pytest.mark.parametrize(("expression", "kind", "start"), DEFERRED)
def test_a_deferred_error_points_to_the_line_that_recorded_it(expression, kind, start, mode, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", mode)
    code = f"fine = x[labels % 3]\nr = {expression}\nnp.sum(r + fine.sum()).item()"
    with switch.diverted() if expression.startswith("np.") else contextlib.nullcontext():
        message = str(raised(code, kind, "xla"))
    assert message.startswith(start) and message.endswith("(deferred from script.py:2)")


def test_an_error_that_is_read_on_its_own_line_is_as_on_cpu(device):
    assert str(raised("x[labels].tolist()", IndexError, device)) == str(raised("x[labels]", IndexError))


@pytest.mark.parametrize(
    "transform",
    ["ax.compile(f, pure=True)", "ax.grad(ax.compile(f, pure=True))", "ax.compile(ax.grad(f), pure=True)"],
)
def test_an_error_of_a_compiled_function_points_inside_it(transform, device):
    code = f"def f(a, k):\n b = a.T[k % 4]\n c = a[k]\n return b.sum() + c.sum()\n{transform}(x, labels)"
    assert str(raised(code, IndexError, device)).endswith("(deferred from script.py:3)")


def test_a_layer_is_named_whatever_expression_gave_it():
    error = raised("r = nn.Embedding(5, 2).to('xla')(labels)\nr.tolist()", IndexError, "xla")
    assert str(error).startswith("Embedding: index 7")


def test_a_note_says_where_in_the_model_the_layer_is():
    error = raised("nn.Sequential(nn.Linear(4, 8), nn.Sequential(nn.Linear(7, 2)))(x)", ValueError)
    assert error.__notes__ == [
        "In the layer Sequential.1.0, a Linear(in_features=7, out_features=2, bias=True), "
        "which was given float32 of shape (3, 8) on cpu."
    ]


@pytest.mark.parametrize(
    ("body", "kind", "way"),
    [("a.size(0)", TypeError, "x.shape[0]"), ("a.max(dim=1).indices", TypeError, "as_tensor(x).max(dim)")],
)
def test_a_habit_from_pytorch_in_forward_gets_advice(body, kind, way):
    assert way in shown(raised(f"class Net(nn.Module):\n def forward(self, a): {body}\nNet()(x)", kind))


def test_a_model_that_is_badly_made_raises_its_own_error():
    code = "class Net(nn.Module):\n def __init__(self): pass\nnn.Sequential(nn.Linear(5, 2), Net())(x)"
    assert str(raised(code, ValueError)).startswith("Linear:")


@pytest.mark.parametrize(
    "call", ["np.apply_along_axis(fail, 0, x)", "nn.Sequential(Net())(x)", "ax.require(x, x < 0, 'mine: no')"]
)
def test_the_users_own_message_is_left_alone(call):
    code = "def fail(*args): raise ValueError('mine: no')\nclass Net(nn.Module): forward = fail\n"
    assert str(raised(code + call, ValueError)) == "mine: no"
