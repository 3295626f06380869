"""arrayx's functions as parts of JAX's programs: one primitive of JAX's, whose rules are arrayx's own.

`jax.custom_vjp` would rule out forward mode, and would leave the lowerings to be batched and compiled under the
caller's configuration, in which float64 may not exist.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, partial
from itertools import compress
from typing import Any, Protocol

import numpy as np

from arrayx._base.caches import Cache
from arrayx._base.dtypes import INEXACT, NDArray
from arrayx._base.flags import Flags, merged, placed
from arrayx._base.shapes import Spec
from arrayx._ir.function import Function
from arrayx._xla.checking import Check
from arrayx._xla.dimensions import for_jax, from_jax, scope_of
from arrayx._xla.lowering import Lowering, hidden_zero
from arrayx._xla.options import scoped_configuration
from arrayx._xla.runtime import load_jax, load_jax_extensions


class Derivable(Hashable, Protocol):
    """A function that can give its derivatives. `_transforms/staging.py` says what each is."""

    inputs: tuple[Spec, ...]
    results: tuple[Spec, ...]
    tangent_of: tuple[Derivable, Flags] | None

    def program(self) -> tuple[Function, list[NDArray]]: ...
    def pushed(self, moving: Flags) -> Derivable: ...
    def pulled(self, wanted: Flags, given: Flags) -> Derivable: ...
    def mapped(self, batched: Flags, size: int) -> Derivable: ...


def evaluated(j: Lowering, staged: Derivable, values: Sequence[Any]) -> tuple[list[Any], Any, list[Check]]:
    """The results, the first failure as `Lowering.inside` gives it, and the checks."""
    (function, constants), checks = staged.program(), list[Check]()
    results, failure = j.inside(function, [*map(j.np.asarray, constants), *values], j.no_failure(), checks)
    return results, failure, checks


def _raise(checks: Sequence[Check], raw: Any) -> None:
    place, offender = np.array(raw).view(np.int64)
    raise checks[place - 1].error(checks[place - 1].message.format(offender))


def _lower(platform: str, staged: Derivable, *values: Any) -> list[Any]:
    j = Lowering(platform, None, hidden_zero(platform))
    given = [x if x.dtype == spec.dtype else j.from_bytes(x, spec) for x, spec in zip(values, staged.inputs)]
    results, failure, checks = evaluated(j, staged, given)
    if not checks:
        return results
    report = partial(j.jax.pure_callback, partial(_raise, checks), j.jax.ShapeDtypeStruct((), np.bool_))
    failed = j.lax.cond(failure[0] != 0, report, lambda _: np.False_, j.to_bytes(failure))
    # The compiler would drop a callback that no result needs.
    return [j.np.where(failed, j.np.zeros_like(y), y) for y in results]


def _lowering_rule(platform: str, context: Any, *values: Any, staged: Derivable) -> Any:
    lower_fun = load_jax().interpreters.mlir.lower_fun
    with scoped_configuration():
        return lower_fun(partial(_lower, platform, staged), multiple_results=True)(context, *values)


def _types(*operands: Any, staged: Derivable) -> list[Any]:
    jax, scope = load_jax(), scope_of(operands)
    shaped = jax.core.ShapedArray
    if operands and (axes := operands[0].manual_axis_type).varying:
        whole = jax.NamedSharding(operands[0].sharding.mesh, jax.P())
        shaped = partial(shaped, sharding=whole, manual_axis_type=axes)
    return [shaped(for_jax(y.shape, scope), y.dtype) for y in staged.results]


def _zero_tangent(value: Any) -> Any:
    jax = load_jax()
    return jax.interpreters.ad.Zero(jax.typeof(value).to_tangent_aval())


def _are_nonzero(values: Sequence[Any], specs: Sequence[Spec]) -> Flags:
    zero = load_jax().interpreters.ad.Zero
    return tuple([type(x) is not zero and spec.dtype in INEXACT for x, spec in zip(values, specs)])


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], staged: Derivable) -> tuple[list[Any], list[Any]]:
    results, moving = hosted(staged, primals), _are_nonzero(tangents, staged.inputs)
    inexact = tuple([any(moving) and y.dtype in INEXACT for y in staged.results])
    pushed = hosted(staged.pushed(moving), [*primals, *compress(tangents, moving)]) if any(inexact) else []
    return results, merged(map(_zero_tangent, results), inexact, pushed)


def _transpose(cotangents: Sequence[Any], *operands: Any, staged: Derivable) -> list[Any]:
    jax = load_jax()
    linear = tuple(map(jax.interpreters.ad.is_undefined_primal, operands))
    given = _are_nonzero(cotangents, staged.results)
    if not any(given):
        return [None] * len(operands)
    primal, moving = staged.tangent_of or (None, ())
    if primal is not None and all(linear[len(moving) :]):
        # Its reverse rule knows which elements are used, and the transpose of its forward rule does not.
        inexact = tuple([y.dtype in INEXACT for y in primal.results])
        rule = primal.pulled(moving, tuple(merged(inexact, inexact, given)))
        point = list(operands[: len(moving)])
    else:
        rule = staged.pulled(linear, given)
        zeros = [jax.numpy.zeros(x.aval.shape, x.aval.dtype) for x in compress(operands, linear)]
        point = merged(operands, linear, zeros)
    return placed(hosted(rule, [*point, *compress(cotangents, given)]), linear)


def _batch(
    values: Sequence[Any], axes: Sequence[int | None], staged: Derivable
) -> tuple[list[Any], list[int]]:
    batched = tuple([axis is not None for axis in axes])
    rows = [load_jax().numpy.moveaxis(x, axis, 0) for x, axis in compress(zip(values, axes), batched)]
    results = hosted(staged.mapped(batched, from_jax(rows[0].shape[0])), merged(values, batched, rows))
    return results, [0] * len(results)


_jitted: Cache[Derivable, Any] = Cache(64)


def _run(*values: Any, staged: Derivable) -> Any:
    jax = load_jax()
    jitted = _jitted.get(staged) or _jitted.put(staged, jax.jit(partial(hosted, staged)))
    with jax.disable_jit(False):
        return jitted(values)


@cache
def _primitive() -> Any:
    jax = load_jax_extensions()
    rules, primitive = jax.interpreters, jax.extend.core.Primitive("arrayx")
    primitive.multiple_results = True
    primitive.def_impl(_run)
    primitive.def_abstract_eval(_types)
    rules.mlir.register_lowering(primitive, partial(_lowering_rule, "gpu"))
    for platform in ("cpu", "tpu"):
        rules.mlir.register_lowering(primitive, partial(_lowering_rule, platform), platform)
    rules.ad.primitive_jvps[primitive] = _jvp
    rules.ad.primitive_transposes[primitive] = _transpose
    rules.batching.primitive_batchers[primitive] = _batch
    return primitive


def _varying_alike(values: Sequence[Any]) -> list[Any]:
    """Under `shard_map`, operands that differ along the same axes. The transpose of this sums their gradients."""
    jax = load_jax()
    axes = [jax.typeof(x).manual_axis_type.varying for x in values]
    missing = [tuple(frozenset().union(*axes) - own) for own in axes] if any(axes) else [()] * len(axes)
    return [jax.lax.pcast(x, names, to="varying") if names else x for x, names in zip(values, missing)]


def hosted(staged: Derivable, values: Sequence[Any]) -> list[Any]:
    """The results for JAX's arrays or tracers. A constant of a dtype that JAX lacks comes as its bytes."""
    return list(_primitive().bind(*_varying_alike(values), staged=staged))
