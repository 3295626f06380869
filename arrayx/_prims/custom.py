"""The primitive that gives computed values a derivative of the caller's choosing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn, Protocol

from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive, bind, live
from arrayx._core.modes import setting
from arrayx._core.payloads import same_value
from arrayx._prims.batching import Batching
from arrayx._prims.structure.layout import all_batched, batch_size, zero_if_none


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
    return [*(None,) * count, *backward(list(map(zero_if_none, g, out)), operands[count:], out)]


def _batch(args: Sequence[Array], batched: Sequence[bool], count: int, backward: Backward, label: str) -> Any:
    size = batch_size(args, batched)

    def for_all_rows(
        cotangents: Sequence[Array], values: Sequence[Array], outputs: Sequence[Array], /
    ) -> list[Array | None]:
        level = Batching()
        with level, setting("batching", True):
            gradients = backward(
                [level.batched(g) for g in cotangents],
                [level.batched(x) if has else x for x, has in zip(values, batched[count:])],
                [level.batched(y) for y in outputs],
            )
            return [None if g is None else level.rows(live(g), size) for g in gradients]

    params = {"count": count, "backward": for_all_rows, "label": label}
    return bind(_attach, [*all_batched(args, batched)[:count], *args[count:]], params)


# Its first `count` operands.
_attach = Primitive(
    "attach",
    operands=("*operands",),
    multiple=True,
    spec=lambda *specs, count, **params: specs[:count],
    numpy=lambda *values, count, **params: [value.copy() for value in values[:count]],
    xla=None,
    at_once=lambda *payloads, count, **params: list(map(same_value, payloads[:count])),
    expand=lambda builder, *numbers, count, **params: numbers[:count],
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
