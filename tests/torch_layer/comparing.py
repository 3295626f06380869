"""Running one piece of code on PyTorch and on `arrayx.torch`, and comparing all that can be seen of it."""

import ast
import functools
import warnings

import numpy as np

import arrayx as ax

_RNG = np.random.default_rng(5)
_X, _Y = _RNG.normal(size=(2, 3, 4))
_P = _RNG.uniform(0.2, 2, (3, 4))
_I = np.array([[3, -1, 0, 5], [-4, 2, 2, 1], [7, 0, -3, -6]])
_N = np.array([[1, 2, 2, 4], [3, 3, 1, 3], [2, 4, 1, 1]])
OPERANDS = {
    "x": (_X, "float32"),
    "y": (_Y, "float32"),
    "p": (_P, "float32"),  # positive
    "q": (_P / 2.2, "float32"),  # between 0 and 1
    "odd": ([[1.5, np.nan, -2.5, 0], [np.inf, 0.5, -0.0, 3], [2, -np.inf, np.nan, 1]], "float32"),
    "v": (_RNG.normal(size=4), "float32"),
    "t": (_RNG.normal(size=(2, 3, 4)), "float32"),
    "image": (_RNG.normal(size=(2, 4, 4, 6)), "float32"),
    "m": (_X @ _X.T / 4 + np.eye(3), "float32"),  # positive definite
    "s": (0.7, "float32"),
    "d": (_Y, "float64"),
    "ds": (0.3, "float64"),
    "h": (_X, "float16"),
    "ph": (_P, "float16"),
    "bf": (_Y, "bfloat16"),
    "z": (_X + 1j * _Y, "complex64"),
    "i": (_I, "int64"),
    "n": (_N, "int64"),  # positive
    "j": ([2, 0, 1], "int64"),
    "k": (2, "int64"),
    "order": (np.argsort(_X), "int64"),
    "u8": (abs(_I) * 5, "uint8"),
    "b": (_X > 0, "bool"),
    "c": (_Y > 0, "bool"),
}
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "complex64": 2e-5}
_TRACKED = ("x", "y", "p", "q", "v", "t", "image", "s")


@functools.cache
def _compiled(code):
    *statements, expression = (part.strip() for part in code.split(";;"))
    source = "\n".join([*statements, f"result = {expression}"])
    names = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    return compile(source, code, "exec"), [name for name in OPERANDS if name in names]


def _run(torch, code, tracked):
    program, names = _compiled(code)
    leaves = {}
    for name in names:
        values, dtype = OPERANDS[name]
        leaves[name] = torch.tensor(np.array(values)).to(getattr(torch, dtype))
        leaves[name].requires_grad_(tracked and name in _TRACKED)
    inputs = {name: x.clone() for name, x in leaves.items()}
    modules = {
        "nn": torch.nn,
        "F": torch.nn.functional,
        "L": torch.linalg,
        "S": torch.special,
        "D": torch.distributions,
    }
    scope = {"torch": torch, "np": np, "A": torch.autograd.functional, **modules, **inputs}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(program, scope)
    return scope["result"], inputs, leaves


def _flat(value):
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _flat(item)]
    return [value]


def _name(dtype):
    return str(dtype).removeprefix("torch.")


def _seen(torch, value):
    """An array as its dtype and values."""
    if isinstance(value, torch.Tensor):
        wide = value.detach().to(torch.complex128 if value.is_complex() else torch.float64)
        return _name(value.dtype), np.array(wide.numpy(force=True))
    return "", _name(value) if isinstance(value, torch.dtype) else value


def _is_writable(x):
    return all(step or size < 2 for step, size in zip(x.stride(), x.shape))


def observed(torch, code):
    """The results, the inputs afterwards, and for each result which inputs a write to it reaches."""
    result, inputs, _ = _run(torch, code, False)
    results = _flat(result)
    seen = {f"result {k}": _seen(torch, y) for k, y in enumerate(results)}
    seen |= {name: _seen(torch, x) for name, x in inputs.items()}
    for k, y in enumerate(results[:24]):
        # Neither library lets all of a broadcast array be written to, and PyTorch's lazy conjugate is a view.
        if isinstance(y, torch.Tensor) and y.numel() and _is_writable(y) and not y.is_complex():
            before = {name: _seen(torch, x)[1] for name, x in inputs.items()}
            y.detach().copy_(y.detach() == 0)
            reached = [
                name
                for name, x in inputs.items()
                if not np.array_equal(_seen(torch, x)[1], before[name], True)
            ]
            seen[f"a write to result {k}"] = "", reached
    if torch is ax.torch:
        assert all(
            (y.new_ones(1, dtype=ax.int64) / 2).dtype == ax.float32 for y in results if torch.is_tensor(y)
        ), code
    return seen


def gradients(torch, code):
    """Those of a weighted sum of the results."""
    result, _, leaves = _run(torch, code, True)
    parts = [y for y in _flat(result) if isinstance(y, torch.Tensor) and y.requires_grad]
    total = sum(
        ((y.real + 2 * y.imag if y.is_complex() else y).reshape(-1) * torch.arange(y.numel()).cos()).sum()
        for y in parts
    )
    if parts:
        total.backward()
    narrowest = min((y.dtype for y in parts), key=lambda dtype: dtype.itemsize, default=torch.float32)
    return {"the narrowest result": _seen(torch, torch.zeros((), dtype=narrowest))} | {
        f"the gradient of {name}": _seen(torch, torch.zeros_like(x) if x.grad is None else x.grad)
        for name, x in leaves.items()
        if x.requires_grad
    }


def assert_same(ours, theirs, code):
    assert ours.keys() == theirs.keys(), f"{ours.keys() ^ theirs.keys()} of {code}"
    # What has passed through a narrow dtype has only its digits.
    coarsest = max(TOLERANCES.get(dtype, 1e-12) for dtype, _ in theirs.values())
    for what, (dtype, expected) in theirs.items():
        place = f"{what} of {code}"
        assert ours[what][0] == dtype, place
        if dtype:
            assert ours[what][1].shape == expected.shape, place
            tolerance = coarsest if "gradient" in what else TOLERANCES.get(dtype, min(coarsest, 2e-5))
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(ours[what][1], expected, 0, tolerance * scale, err_msg=place)
        elif isinstance(expected, float):
            np.testing.assert_allclose(ours[what][1], expected, 1e-6, err_msg=place)
        else:
            assert ours[what][1] == expected, place
