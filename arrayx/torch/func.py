"""Function transforms with PyTorch's arguments. They are arrayx's own, and compose with those."""

import functools as _functools
from collections.abc import Callable as _Callable, Sequence as _Sequence
from typing import Any as _Any

import arrayx as _ax
from arrayx import grad, hessian

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
]

_Function = _Callable[..., _Any]


def vmap(
    func: _Function,
    in_dims: _Any = 0,
    out_dims: _Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> _Function:
    """`arrayx.vmap`, in which keyword arguments are not mapped. All rows run at once, whatever `chunk_size` is."""

    @_functools.wraps(func, updated=())
    def mapped(*args: _Any, **kwargs: _Any) -> _Any:
        return _ax.vmap(_functools.partial(func, **kwargs), in_dims, out_dims, randomness=randomness)(*args)

    return mapped


def grad_and_value(func: _Function, argnums: _Any = 0, has_aux: bool = False) -> _Function:
    """`arrayx.value_and_grad`, with the gradient first."""
    both = _ax.value_and_grad(func, argnums, has_aux)
    return _functools.wraps(func, updated=())(lambda *args, **kwargs: both(*args, **kwargs)[::-1])


def vjp(func: _Function, *primals: _Any, has_aux: bool = False) -> _Any:
    """The result, and a function from its cotangent to those of the arguments."""
    return _ax.vjp(func, *primals, has_aux=has_aux)


def jvp(func: _Function, primals: _Any, tangents: _Any, *, has_aux: bool = False) -> _Any:
    """The result, and its derivative in the direction of `tangents`."""
    return _ax.jvp(func, primals, tangents, has_aux)


def jacrev(
    func: _Function, argnums: _Any = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """`arrayx.jacobian`."""
    return _ax.jacobian(func, argnums, has_aux)


def jacfwd(func: _Function, argnums: _Any = 0, has_aux: bool = False) -> _Function:
    """The same matrix as `jacrev`, and by the same means."""
    return _ax.jacobian(func, argnums, has_aux)


def functional_call(
    module: _ax.nn.Module,
    parameter_and_buffer_dicts: _Any,
    args: _Any = None,
    kwargs: _Any = None,
    *,
    strict: bool = False,
) -> _Any:
    """Call a module with the parameters and buffers of a dict, or of several, in the place of its own."""
    given = parameter_and_buffer_dicts
    arrays = {
        name: x for part in (given if isinstance(given, _Sequence) else [given]) for name, x in part.items()
    }
    if strict and (
        missing := dict([*module.named_parameters(), *module.named_buffers()]).keys() - arrays.keys()
    ):
        raise RuntimeError(f"functional_call: with strict=True, {sorted(missing)} must be given too")
    return _ax.nn.functional_call(module, arrays, () if args is None else args, kwargs)


def stack_module_state(models: _Sequence[_ax.nn.Module]) -> tuple[dict[str, _Any], dict[str, _Any]]:
    """The parameters and the buffers of several like modules, each stacked along a new first axis, as new leaves."""

    def stacked(states: list[dict[str, _ax.Array]]) -> dict[str, _Any]:
        return {
            name: _ax.stack([state[name].detach() for state in states]).requires_grad_(x.requires_grad)
            for name, x in states[0].items()
        }

    return stacked([dict(m.named_parameters()) for m in models]), stacked(
        [dict(m.named_buffers()) for m in models]
    )
