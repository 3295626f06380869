"""The primitive that gives computed values a derivative of the caller's choosing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from arrayx._core.array import Array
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


def _vjp(g: Any, operands: Sequence[Array], out: Any, count: int, backward: Backward) -> list[Array | None]:
    cotangents = [uniform(0, y.shape, y.dtype, y) if given is None else given for given, y in zip(g, out)]
    return [*(None,) * count, *backward(cotangents, operands[count:], out)]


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


# Returns its first `count` operands. It always returns a tuple, which `results` stands for here.
_attach: Primitive = Primitive(
    "attach",
    operands=("*operands",),
    results=2,
    spec=_unused,
    numpy=_unused,
    xla=_unused,
    relabel=_first,
    vjp=(_vjp,),
    joint=True,
    batch=_batch,
)


def attach(
    outputs: Sequence[Array], values: Sequence[Array], backward: Backward, label: str
) -> tuple[Array, ...]:
    """`outputs`, which carry no derivative, as functions of `values` with the reverse rule `backward`."""
    params = {"count": len(outputs), "backward": backward, "label": label}
    return bind(_attach, [*outputs, *values], params)  # type: ignore[no-any-return]
