"""Forward mode. Every rule is derived from the primitive's record, as its `forward` field says."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from arrayx._api.aliasing.views import unshared
from arrayx._api.standard.creation import zeros_like
from arrayx._base import trees
from arrayx._base.call_sites import call_for_user
from arrayx._base.dtypes import INEXACT
from arrayx._base.primitive import Forward, Params
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive, bind, live
from arrayx._core.modes import setting
from arrayx._core.tracers import Dual, Level, protected, tangent_at
from arrayx._prims.structure.layout import broadcast, zeros_for
from arrayx._transforms import arguments
from arrayx._transforms.reverse import Linearization
from arrayx.autograd._engine import apply_rules
from arrayx.autograd._totals import densified


def _push(
    prim: Primitive, primals: list[Array], tangents: dict[int, Array], out: Any, params: Params
) -> list[Array]:
    """The tangent of each floating result."""
    context = primals, out, [x.shape for x in primals], params
    if prim.forward is Forward.LINEAR:
        operands = [
            tangents[i] if i in tangents else zeros_for(x) if prim.vjp_rule(i) else x
            for i, x in enumerate(primals)
        ]
        return [bind(prim, operands, params)]
    if prim.forward is Forward.TRANSPOSE:
        return _transposed(prim, tangents, context)
    terms = []
    for i, t in tangents.items():
        if prim.forward is Forward.MULTILINEAR:
            terms.append(bind(prim, [*primals[:i], t, *primals[i + 1 :]], params))
        else:
            (term,) = apply_rules(prim, prim.vjp_rules, t.conj() if t.dtype.kind == "c" else t, [i], *context)
            terms.append(term.conj() if t.dtype.kind == "c" else term)
    total = sum(terms[1:], terms[0])
    return [total if total.shape == out.shape else broadcast(total, shape=out.shape)]


def _transposed(prim: Primitive, tangents: dict[int, Array], context: Any) -> list[Array]:
    primals, out = context[:2]
    results = out if type(out) is tuple else (out,)

    def reverse_rule(*cotangents: Array) -> list[Array]:
        remaining = iter(cotangents)
        g: Any = tuple(next(remaining) if y.dtype in INEXACT else None for y in results)
        g = g if type(out) is tuple else g[0]
        terms = apply_rules(prim, prim.vjp_rules, g, list(tangents), *context)
        return [
            zeros_for(primals[i]) if term is None else densified(term, g, primals[i].shape)
            for i, term in zip(tangents, terms)
        ]

    linear = Linearization(reverse_rule, [zeros_for(y) for y in results if y.dtype in INEXACT], False, "jvp")
    return linear.pull_back(dict(enumerate(tangents.values())), retain=False)


class _Pushing(Level):
    differentiates = True

    def dual(self, primal: Array, tangent: Array | None) -> Array:
        if tangent is None:
            return primal
        tracer = Dual(self, primal)
        tracer.tangent = protected(tangent)
        return tracer.boxed()

    def process(self, prim: Primitive, args: Sequence[Array], params: Params) -> Any:
        primals, given = [self.lowered(x) for x in args], [tangent_at(self, x) for x in args]
        if callable(prim.forward):
            out, pushed = prim.forward(primals, given, **params)
            return tuple(map(self.dual, out, pushed)) if prim.multiple else self.dual(out, pushed)
        out = bind(prim, primals, params)
        results = out if type(out) is tuple else (out,)
        tangents = {i: t for i, t in enumerate(given) if t is not None and prim.vjp_rule(i)}
        if not tangents or not any(y.dtype in INEXACT for y in results):
            return out
        with setting("autocast", ()):
            pushed = iter(_push(prim, primals, tangents, out, params))
        duals = tuple(self.dual(y, next(pushed)) if y.dtype in INEXACT else y for y in results)
        return duals if type(out) is tuple else duals[0]


def pushed_forward(
    function: Callable[[list[Array]], Sequence[Array]],
    operands: Sequence[Array],
    tangents: Sequence[Array | None],
) -> tuple[list[Array], list[Array | None]]:
    """The forward rule of a function of arrays: its results, and their tangents where they have any."""
    level = _Pushing("jvp")
    with level:
        results = function(
            [level.dual(live(x), None if t is None else live(t)) for x, t in zip(operands, tangents)]
        )
    return list(map(level.lowered, results)), [tangent_at(level, y) for y in results]


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)`, and its derivative in the direction `tangents`.

    With `has_aux`, `fun` returns `(output, aux)`, and `aux` comes third.
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: primals and tangents must be tuples, with one entry for each argument")
    leaves, structure = trees.flatten(tuple(primals))
    inputs = [arguments.differentiable(leaf, "jvp") for leaf in leaves]
    given = trees.matching(structure, tangents, "jvp: the tangents")
    level = _Pushing("jvp")
    with level:
        duals = [level.dual(x, arguments.like(t, x, "jvp", "tangent")) for x, t in zip(inputs, given)]
        result, aux = arguments.split_aux(
            call_for_user(fun, *trees.unflatten(structure, duals)), has_aux, "jvp"
        )
        leaves, structure = trees.flatten(result)
        outputs = [arguments.entering(leaf, "jvp") for leaf in leaves]
        aux = arguments.leaving(level, aux)
    for tangent, message in level.escapes:
        if len(outputs) != 1 or tangent is not tangent_at(level, outputs[0]):
            raise RuntimeError(message)
    values = trees.unflatten(structure, [unshared(level.lowered(y)) for y in outputs])
    pushed = trees.unflatten(
        structure, [zeros_like(y) if (t := tangent_at(level, y)) is None else unshared(t) for y in outputs]
    )
    return (values, pushed, aux) if has_aux else (values, pushed)
