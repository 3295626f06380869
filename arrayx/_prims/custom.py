"""The primitive that gives computed values a derivative of the caller's choosing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol, TypeAlias

import numpy as np

from arrayx._base import dtypes
from arrayx._base.dtypes import DType
from arrayx._base.primitive import Function, Wants
from arrayx._core.array import Array
from arrayx._core.cotangents import Masked
from arrayx._core.dispatch import Primitive, bind, live
from arrayx._core.modes import setting
from arrayx._prims.batching import Batching
from arrayx._prims.layout import all_batched, batch_size, uniform


class Backward(Protocol):
    """A reverse rule as a function of arrays alone, so that every transform can apply it."""

    def __call__(
        self, cotangents: Sequence[Array], values: Sequence[Array], outputs: Sequence[Array], /
    ) -> Sequence[Array | None]:
        """The cotangent of each of `values`, given those of `outputs`."""


class Refusal:
    """The rule for values whose derivative is not known."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __call__(self, *arrays: Sequence[Array]) -> NoReturn:
        raise RuntimeError(self._message)


# From the outputs' cotangents and their masks, if not all is used, to the values' cotangents.
MaskedBackward: TypeAlias = Callable[[list[Array], list[Array] | None], Sequence[Array | Masked | None]]


def _filled(given: Sequence[Array | None], out: Sequence[Array], dtype: DType | None = None) -> list[Array]:
    return [uniform(0, y.shape, dtype or y.dtype, y) if g is None else g for g, y in zip(given, out)]


def _vjp(g: Any, operands: Sequence[Array], out: Any, count: int, backward: Backward) -> list[Array | None]:
    return [*(None,) * count, *backward(_filled(g, out), operands[count:], out)]


def _masked_vjp(g: Any, out: Any, used: Any, count: int, backward: MaskedBackward) -> list[Any]:
    if used is None and any(given is None for given in g):
        used = [None if given is None else uniform(True, given.shape, dtypes.bool, given) for given in g]
    return [*(None,) * count, *backward(_filled(g, out), used and _filled(used, out, dtypes.bool))]


def _batch(args: Sequence[Array], batched: Sequence[bool], count: int, backward: Backward, label: str) -> Any:
    size = batch_size(args, batched)

    def for_all_rows(
        cotangents: Sequence[Array], values: Sequence[Array], outputs: Sequence[Array], /
    ) -> list[Array | None]:
        level = Batching()
        with level, setting("batching", True):
            gradients = backward(
                list(map(level.batched, cotangents)),
                [level.batched(x) if has else x for x, has in zip(values, batched[count:])],
                list(map(level.batched, outputs)),
            )
            return [None if g is None else level.rows(live(g), size) for g in gradients]

    params = {"count": count, "backward": for_all_rows, "label": label}
    return bind(_attach, [*all_batched(args, batched)[:count], *args[count:]], params)


def _first(*payloads: Any, count: int, **params: Any) -> list[Any]:
    return [data.copy() if type(data) is np.ndarray else data for data in payloads[:count]]


def _unused(*args: Any, **params: Any) -> Any:
    raise AssertionError("attach only relabels payloads")


def _attaching(vjp: Function, **fields: Any) -> Primitive:
    """It returns its first `count` operands. That is always a tuple, which `results` stands for here."""
    return Primitive(
        "attach",
        operands=("*operands",),
        results=2,
        spec=_unused,
        numpy=_unused,
        xla=_unused,
        relabel=_first,
        vjp=(vjp,),
        joint=True,
        **fields,
    )


_attach = _attaching(_vjp, batch=_batch)
_attach_masked = _attaching(_masked_vjp, uses=Wants.ALL)


def attach(
    outputs: Sequence[Array], values: Sequence[Array], backward: Backward, label: str
) -> tuple[Array, ...]:
    """`outputs`, which carry no derivative, as functions of `values` with the reverse rule `backward`."""
    params = {"count": len(outputs), "backward": backward, "label": label}
    return bind(_attach, [*outputs, *values], params)  # type: ignore[no-any-return]


def attach_masked(
    outputs: Sequence[Array], values: Sequence[Array], backward: MaskedBackward, label: str
) -> tuple[Array, ...]:
    """`attach` outside any transform, for a rule that follows which elements are used."""
    params = {"count": len(outputs), "backward": backward, "label": label}
    return bind(_attach_masked, [*outputs, *values], params)  # type: ignore[no-any-return]
