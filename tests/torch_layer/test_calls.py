"""Every method of `Tensor` and function of `arrayx.torch` against PyTorch's: values, dtypes, views and gradients."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import arrayx as ax
import arrayx.torch as ours
from tests.torch_layer.comparing import assert_same, gradients, observed

torch = pytest.importorskip("torch")

TEXT = Path(__file__).with_name("calls.txt").read_text()
LINES = [line for line in TEXT.splitlines() if line and not line.startswith("#")]


def forms(name, arguments):
    first, *rest = [
        ast.unparse(part)
        for call in [ast.parse(f"f({arguments})").body[0].value]
        for part in (*call.args, *call.keywords)
    ]
    if hasattr(torch, name):
        yield f"torch.{name}({arguments})"
    for method in (name, f"{name}_"):
        if callable(getattr(torch.Tensor, method, None)) and (method == name or hasattr(ax.Tensor, method)):
            yield f"({first}).{method}({', '.join(rest)})"


def calls(line):
    """For each name of a line, its pieces of code."""
    if not re.match(r"[\w ]+ \| ", line):
        return {"": [line]}
    names, _, listed = line.partition(" | ")
    return {
        name: [code for arguments in listed.split("; ") for code in forms(name, arguments)]
        for name in names.split()
    }


def in_pytorch(look, code):
    try:
        return look(torch, code)
    except (RuntimeError, TypeError, AttributeError, IndexError, ValueError):
        return None


@pytest.mark.parametrize("line", LINES, ids=[f"{k}-{line[:30]}" for k, line in enumerate(LINES)])
def test_a_call_does_what_it_does_in_pytorch(line):
    for name, codes in calls(line).items():
        taken = {
            code: seen
            for code in codes
            if (seen := in_pytorch(observed, code) if name else observed(torch, code))
        }
        assert taken, f"PyTorch takes no call of {name}"
        for code, expected in taken.items():
            assert_same(observed(ours, code), expected, code)
        for code in list(taken)[::-1][:3] + list(taken)[:1]:
            with ax.default_device("xla"):
                assert_same(observed(ours, code), taken[code], f"{code}, on xla")
        for code in taken:
            if expected := in_pytorch(gradients, code):
                assert_same(gradients(ours, code), expected, code)


# What has no result to compare, or has tests of its own.
OF_AUTOGRAD = "backward detach_ grad grad_fn is_leaf register_hook requires_grad requires_grad_ retain_grad"
ELSEWHERE = f"""{OF_AUTOGRAD} cuda device pin_memory share_memory_ compile load save manual_seed seed initial_seed
    get_rng_state set_rng_state get_default_device set_default_device set_default_dtype set_default_tensor_type"""


def test_every_method_and_function_is_compared():
    words = {*re.findall(r"\w+", TEXT), *ELSEWHERE.split()}
    methods = [name for name in dir(ax.Tensor) if not name.startswith("_") and hasattr(torch.Tensor, name)]
    functions = [
        name
        for module, shared in [
            (ours, ax),
            (ours.nn.functional, ax.nn.functional),
            (ours.linalg, None),
            (ours.fft, None),
            (ours.special, None),
        ]
        for name in module.__all__
        if inspect.isfunction(value := getattr(module, name)) and value is not getattr(shared, name, None)
        if not (shared is ax.nn.functional and hasattr(shared, name))
        and not value.__doc__.startswith("Accepted")
    ]
    assert not [
        name for name in methods + functions if name not in words and name.removesuffix("_") not in words
    ]


def test_no_name_is_there_that_pytorch_lacks():
    for path in (
        "",
        "nn",
        "nn.functional",
        "nn.init",
        "nn.utils",
        "linalg",
        "fft",
        "special",
        "func",
        "distributions",
        "optim",
    ):
        own, theirs = (
            __import__(f"{top}.{path}".strip("."), fromlist="_") for top in ("arrayx.torch", "torch")
        )
        absent = [
            name
            for name in own.__all__
            if not hasattr(theirs, name) and not inspect.ismodule(getattr(own, name))
        ]
        assert not absent, path
