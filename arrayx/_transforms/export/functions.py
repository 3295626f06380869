"""A `Function` as JSON, from which any later JAX can make the programs again. docs/export.md has the format."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._base.dtypes import BY_NUMPY
from arrayx._base.primitive import DEFINITIONS
from arrayx._base.shapes import Spec
from arrayx._base.sizes import SIGNS, Constraints, Formula, Size
from arrayx._base.spans import Span
from arrayx._ir.function import Builder, Function
from arrayx._ir.ops import op_for
from arrayx._prims.signals.geometry import Geometry
from arrayx._xla.dimensions import parsed

ERRORS: dict[str, type[Exception]] = {
    error.__name__: error for error in (np.linalg.LinAlgError, IndexError, ValueError, RuntimeError)
}
DTYPES = {dtype.name: dtype for dtype in BY_NUMPY.values()}
_OPERATIONS = {sign: operation for operation, sign in SIGNS.items()}


def error_name(error: type[Exception]) -> str:
    return next((name for name, known in ERRORS.items() if issubclass(error, known)), "RuntimeError")


def _function(inputs: tuple[Spec, ...], instructions: Any, outputs: Any, kept: Any) -> Function:
    builder = Builder()
    builder.inputs = list(inputs)
    for name, params, operands, scopes in instructions:
        builder.scopes = scopes
        builder.add(op_for(DEFINITIONS[name], list(map(builder.spec, operands)), dict(params)), operands)
    return Function(inputs, tuple(builder.instructions), outputs, kept)


def _parts(function: Function) -> tuple[Any, ...]:
    steps = [(op.prim.name, tuple(op.params.items()), *rest) for op, *rest in function.instructions]
    return function.inputs, tuple(steps), function.outputs, function.kept


# For each type of parameter: its tag, what it is made of, and how it is made again.
_FORMS: dict[type, tuple[str, Callable[[Any], Any], Callable[..., Any]]] = {
    Function: ("function", _parts, _function),
    Spec: ("spec", tuple, Spec),
    Geometry: ("geometry", tuple, Geometry),
    range: ("range", lambda x: (x.start, x.stop, x.step), range),
    Span: ("span", lambda x: (x.start, x.length, x.step), Span),
    Formula: (
        "formula",
        lambda x: (SIGNS[x.operation], *x.operands),
        lambda sign, a, b: _OPERATIONS[sign](a, b),
    ),
    float: ("float", lambda x: (repr(x),), float),
    bytes: ("bytes", lambda x: (base64.b64encode(x).decode(),), base64.b64decode),
    type: ("error", lambda x: (error_name(x),), ERRORS.__getitem__),
}
_MAKERS = {tag: make for tag, _, make in _FORMS.values()} | {"dtype": DTYPES.__getitem__}


def encoded(value: Any, code: list[Any]) -> Any:
    """Parameters that are code, such as a function of JAX's or a derivative rule, go into `code` instead."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is tuple:
        return [encoded(item, code) for item in value]
    if kind is Size:
        return {"size": [value.text]}
    if isinstance(value, np.dtype):
        return {"dtype": [value.name]}
    if kind not in _FORMS or (kind is type and not issubclass(value, Exception)):
        code.append(value)
        return None
    tag, parts, _ = _FORMS[kind]
    return {tag: encoded(parts(value), code)}


def decoded(node: Any, constraints: Constraints) -> Any:
    if isinstance(node, list):
        return tuple([decoded(item, constraints) for item in node])
    if not isinstance(node, dict):
        return node
    ((tag, parts),) = node.items()
    return parsed(parts[0], constraints)[0] if tag == "size" else _MAKERS[tag](*decoded(parts, constraints))
