"""The primitive that runs a function of JAX's. Its rules are itself, around what JAX derives."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

from arrayx._base.caches import memo
from arrayx._base.dtypes import INEXACT, NDArray
from arrayx._base.flags import placed
from arrayx._base.primitive import Wants
from arrayx._base.shapes import Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._core.lazy import calling
from arrayx._core.payloads import spec_of
from arrayx._ir.function import Builder, Function
from arrayx._xla.foreign_functions import ForeignFunction


@memo
def alone(foreign: ForeignFunction, specs: tuple[Spec, ...]) -> Function:
    """The function that only runs a foreign function."""
    builder = Builder()
    return builder.finish(builder.apply(jax_call, list(map(builder.input, specs)), {"foreign": foreign}))


def _kernel(*values: NDArray, foreign: ForeignFunction) -> list[NDArray]:
    return calling.compiled_on_host(alone(foreign, tuple(map(spec_of, values))), values)


def _vjp(
    g: Any, operands: Sequence[Array], wants: Sequence[Wants | None], foreign: ForeignFunction
) -> list[Array | None]:
    wanted, given = tuple([want is not None for want in wants]), tuple([part is not None for part in g])
    found = jax_call.results_of(*operands, *compress(g, given), foreign=foreign.pulled(wanted, given))
    return placed(found, wanted)


def _forward(operands: Sequence[Array], tangents: Sequence[Any], foreign: ForeignFunction) -> Any:
    moving = tuple([t is not None for t in tangents])
    specs = foreign.results(tuple([Spec(x.shape, x.dtype) for x in operands]))
    inexact = tuple([y.dtype in INEXACT for y in specs])
    found = jax_call.results_of(
        *operands, *compress(tangents, moving), foreign=foreign.pushed(moving, inexact)
    )
    return found[sum(inexact) :], placed(found, inexact)


jax_call: Primitive = Primitive(
    "jax_call",
    operands=("*operands",),
    multiple=True,
    spec=lambda *specs, foreign: foreign.results(specs),
    numpy=_kernel,
    failures=lambda *specs, foreign: ["{}"],  # an exported program has checks of any kind
    xla=lambda j, *values, foreign: foreign.lower(j, values),
    vjp=(_vjp,),
    joint=True,
    forward=_forward,
    batch=lambda args, batched, foreign: jax_call.results_of(*args, foreign=foreign.mapped(tuple(batched))),
    cost=0.0,  # its kernel is compiled too, so its neighbours decide whether one program for all pays
)
