"""Every method, attribute and operator of NumPy's ndarray against ours: values, dtypes, writes, views and errors."""

import ast
import copy
import functools
import itertools
import operator
import pickle
import re
import tempfile
import warnings
from fractions import Fraction
from pathlib import Path

import numpy
import pytest

import arrayx as ax
import arrayx.numpy as anp

TEXT = Path(__file__).with_name("ndarray_calls.txt").read_text()
SECTIONS = {
    section.partition("\n")[0][2:]: [call for line in section.splitlines()[1:] for call in line.split(" ; ")]
    for section in TEXT.split("\n\n")[1:]
}
_X, _Y = numpy.random.default_rng(0).uniform(0.2, 0.9, (2, 3, 4))
_I = numpy.array([[3, -1, 0, 2], [1, 1, -2, 0], [2, 4, 0, 1]])
DATA = {
    "x": _X,
    "f": numpy.asfortranarray(_X),
    "g": numpy.hstack([_X, _Y]),
    "c": _Y[:2, None, :3].copy(),
    "v": numpy.sort(_Y[0]),
    "o": numpy.array(1.25),
    "e": numpy.zeros((0, 3)),
    "h": _Y.astype("f4"),
    "z": _X + 1j * _Y,
    "i": _I,
    "u": (_I * _I).astype("u1"),
    "b": _X > 0.5,
}
ERRORS = (numpy.exceptions.AxisError, IndexError, OverflowError, TypeError, ValueError, AttributeError)
# These would lose a gradient, so with tracked arrays they are refused.
UNTRACKED_ONLY = {"x + None", 'x + "a"', "x < None", "z < z.conj()"}


def written(write):
    with tempfile.TemporaryDirectory() as folder:
        write(path := f"{folder}/file")
        return len(Path(path).read_bytes()) > 0 and Path(path).read_bytes()[-8:]


def leaves(value):
    if isinstance(value, list | tuple):
        return [len(value), *[leaf for item in value for leaf in leaves(item)]]
    return [value]


def described(value, arrays):
    """A result as NumPy's would show. An element that has to be a 0-d array counts as a scalar."""
    if not isinstance(value, ax.Array | numpy.ndarray | numpy.generic):
        return {"value": value}
    is_array = isinstance(value, anp.ndarray) and not anp.isscalar(value)
    facts = {"dtype": value.dtype, "shape": value.shape, "value": value.tolist(), "is an array": is_array}
    if is_array:
        facts["is"] = [name for name, x in arrays.items() if x is value]
        facts["writable"] = value.flags.writeable
        facts["order"] = value.flags.c_contiguous, value.flags.f_contiguous
    return facts


def outcome(call, np, make):
    """All that a call does: its results or error, its operands afterwards, and which results follow a write to them."""
    wholes = {name: make(data) for name, data in DATA.items() if re.search(rf"\b{name}\b", call)}
    arrays = {name: x[:, ::2] if name == "g" else x for name, x in wholes.items()}
    names = {"np": np, "numpy": numpy, "copy": copy, "operator": operator, "pickle": pickle, **arrays}
    names |= {"Fraction": Fraction, "written": written, "do": lambda statement: exec(statement, names)}
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            results = leaves(eval(call, names))
            facts = [
                described(value, arrays) for value in (*results, *wholes.values())
            ]  # a lazy error comes here
        except ERRORS as error:
            return [{"error": next(kind for kind in ERRORS if isinstance(error, kind))}]
    facts.append({"drops imaginary parts": numpy.exceptions.ComplexWarning in [w.category for w in warned]})
    for x in wholes.values():
        x[...] = 0
    return facts + [{"value": y.tolist()} for y in results if isinstance(y, anp.ndarray) and y.ndim]


def agree(ours, theirs):
    if isinstance(theirs, list):
        return isinstance(ours, list) and len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if isinstance(theirs, float | complex) and type(ours) is type(theirs):
        return bool(numpy.isclose(ours, theirs, rtol=1e-6, atol=0, equal_nan=True))
    return type(ours) is type(theirs) and ours == theirs


@functools.cache
def expected(call):
    return outcome(call, numpy, lambda data: data.copy("K"))


@pytest.mark.parametrize("is_tracked", [False, True], ids=["untracked", "tracked"])
@pytest.mark.parametrize("maker", [anp, ax], ids=["arrayx.numpy", "arrayx"])
@pytest.mark.parametrize("section", SECTIONS)
def test_a_call_does_what_numpy_s_does(section, maker, is_tracked, device):
    def make(data):
        x = maker.asarray(data.copy())
        x = x.requires_grad_() if is_tracked and data.dtype.kind in "fc" else x
        return x.copy("F" if data.flags.fnc else "C")

    # The operators of an array from `arrayx.asarray` are the standard's functions, which give C order.
    exempt = {"order"} if maker is ax and section == "Operators" else set()
    wrong = []
    for call in SECTIONS[section]:
        with ax.default_device(device):
            try:
                got = outcome(call, anp, make)
            except RuntimeError as error:
                if not (is_tracked and call in UNTRACKED_ONLY and "gradient would be lost" in str(error)):
                    wrong.append(f"{call}: {error}")
                continue
        for ours, theirs in itertools.zip_longest(got, expected(call), fillvalue={}):
            if keys := [k for k in (ours | theirs).keys() - exempt if not agree(ours.get(k), theirs.get(k))]:
                key = "error" if "error" in keys else keys[0]
                wrong.append(f"{call}: {key} is {ours.get(key)!r}, and in NumPy {theirs.get(key)!r}")
                break
    assert not wrong, "\n".join(wrong)


def test_every_method_and_attribute_is_in_the_table():
    public = [name for name in dir(numpy.ndarray) if name[0] != "_" and hasattr(numpy.ones((2, 2)), name)]
    # `data` is also PyTorch's, and NumPy 2.2 still has `tostring`.
    assert {name for name in public if not re.search(rf"\.{name}\b", TEXT)} <= {"data", "tostring"}


def test_every_operator_is_in_the_table():
    sources = [re.sub(r'^do\("(.*)"\)$', r"\1", call) for calls in SECTIONS.values() for call in calls]
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    binary, unary = set(ast.operator.__subclasses__()), set(ast.unaryop.__subclasses__()) - {ast.Not}
    for kind, wanted in [(ast.BinOp, binary), (ast.AugAssign, binary), (ast.UnaryOp, unary)]:
        assert wanted <= {type(node.op) for node in nodes if type(node) is kind}
    compared = {type(op) for node in nodes if type(node) is ast.Compare for op in node.ops}
    assert compared >= {ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In}
