"""Symbolic sizes in JAX's algebra of dimensions."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from arrayx._base import sizes
from arrayx._base.caches import memo
from arrayx._base.shapes import Shape, Spec
from arrayx._base.sizes import Constraints, Formula, Operation, Size
from arrayx._base.spans import substituted
from arrayx._xla.runtime import load_jax, load_jax_extensions


@memo
def scope_with(constraints: Constraints) -> Any:
    return load_jax().export.SymbolicScope(constraints)


@memo
def _dimensions(text: str, scope: Any) -> tuple[Any, ...]:
    return tuple(load_jax().export.symbolic_shape(text, scope=scope))


def _written(dimension: Any) -> Any:
    return str(dimension) if load_jax().export.is_symbolic_dim(dimension) else dimension


@memo
def algebra(operation: Operation, texts: tuple[str, ...], constraints: Constraints) -> Any:
    """See `sizes.Algebra`."""
    jax, scope = load_jax(), scope_with(constraints)
    operands = [_dimensions(text, scope)[0] if text.strip("-0123456789") else int(text) for text in texts]
    if operation in (operator.floordiv, operator.mod) and operands[1] == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    if operation is min or operation is max:
        operation = jax.core.min_dim if operation is min else jax.core.max_dim
    try:
        return _written(operation(*operands))
    except load_jax_extensions().extend.core.InconclusiveDimensionOperation:  # 0.10.0 has it only here
        return None


def parsed(text: str, constraints: Constraints) -> Shape:
    """The sizes in a shape as JAX writes it."""
    constraints = tuple(sorted(set(constraints)))
    return tuple(
        [sizes.size(_written(n), constraints, algebra) for n in _dimensions(text, scope_with(constraints))]
    )


def scope_for(specs: Iterable[Spec]) -> Any:
    """JAX's scope with all that has been assumed of the sizes of these values."""
    return scope_with(sizes.constraints_of(n for spec in specs for n in spec.shape))


def scope_of(values: Iterable[Any]) -> Any:
    """The scope of JAX's values, or None if their shapes are concrete."""
    return next((n.scope for x in values for n in x.shape if not isinstance(n, int)), None)


def for_jax(value: Any, scope: Any) -> Any:
    """A shape or a parameter with JAX's dimensions for its sizes, and JAX's values for its symbolic floats."""

    def converted(number: Any) -> Any:
        if type(number) is Size:
            return _dimensions(number.text, scope)[0]
        if type(number) is not Formula:
            return number
        xp = load_jax().numpy
        return number.operation(*[xp.asarray(converted(x)).astype(xp.float64) for x in number.operands])

    return substituted(value, converted)


def from_jax(dimension: Any, constraints: Constraints = ()) -> Any:
    """The size for an integer or for one of JAX's dimensions."""
    return sizes.size(_written(dimension), constraints, algebra)
