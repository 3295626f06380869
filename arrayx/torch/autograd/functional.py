"""Derivatives of a function at a point. Only with `create_graph` do the results have a history."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

import arrayx as _ax
from arrayx._api.interop.host_calls import mapped as _mapped

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Function = _Callable[..., _Any]


def _of_one(func: _Function, inputs: _Any) -> _Function:
    """A function of one argument, which is an array or a tuple of them."""
    return (lambda xs: func(*xs)) if isinstance(inputs, tuple) else func


def _of_a_number(func: _Function, inputs: _Any) -> _Function:
    return lambda xs: _of_one(func, inputs)(xs).reshape(())


def _results(results: _Any, create_graph: bool) -> _Any:
    return results if create_graph else _mapped(results, _ax.Array.detach)


def _direction(v: _Any, like: _Any) -> _Any:
    if v is None and not (isinstance(like, _ax.Array) and like.size == 1):
        raise RuntimeError("autograd.functional: v can be left out only for one array of one element")
    return _ax.ones_like(like) if v is None else v


def jacobian(func: _Function, inputs: _Any, create_graph: bool = False, *, vectorize: bool = False) -> _Any:
    """The derivative of each result with respect to each input."""
    return _results(_ax.jacobian(_of_one(func, inputs))(inputs), create_graph)


def hessian(func: _Function, inputs: _Any, create_graph: bool = False, *, vectorize: bool = False) -> _Any:
    """The second derivatives of a function that gives one number."""
    return _results(_ax.hessian(_of_a_number(func, inputs))(inputs), create_graph)


def vjp(func: _Function, inputs: _Any, v: _Any = None, create_graph: bool = False) -> _Any:
    """The result, and the product of `v` with the Jacobian."""
    out, pull_back = _ax.vjp(_of_one(func, inputs), inputs)
    return _results((out, pull_back(_direction(v, out))[0]), create_graph)


def jvp(func: _Function, inputs: _Any, v: _Any = None, create_graph: bool = False) -> _Any:
    """The result, and the product of the Jacobian with `v`."""
    return _results(_ax.jvp(_of_one(func, inputs), (inputs,), (_direction(v, inputs),)), create_graph)


def hvp(func: _Function, inputs: _Any, v: _Any = None, create_graph: bool = False) -> _Any:
    """The result, which is one number, and the product of the Hessian with `v`."""
    (out, _), (_, product) = _ax.jvp(
        _ax.value_and_grad(_of_a_number(func, inputs)), (inputs,), (_direction(v, inputs),)
    )
    return _results((out, product), create_graph)


vhp = hvp
