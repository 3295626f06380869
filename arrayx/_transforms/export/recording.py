"""`export`: recording a function or a module as a program that needs neither."""

from __future__ import annotations

import json
import pickle
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arrayx._api.interop.saving import Encoder
from arrayx._base import trees
from arrayx._base.call_sites import call_for_user
from arrayx._base.devices import META
from arrayx._base.flags import merged
from arrayx._base.optional import optional
from arrayx._base.shapes import Spec, as_int
from arrayx._base.sizes import constraints_of
from arrayx._core.array import Array
from arrayx._core.dispatch import common_device
from arrayx._core.payloads import read
from arrayx._host.values import copied
from arrayx._ir.function import Function
from arrayx._transforms.export.archive import Contents
from arrayx._transforms.export.functions import encoded
from arrayx._transforms.export.programs import Exported, lowered
from arrayx._transforms.staging import recorded
from arrayx._xla.serialising import PLATFORMS


class _Outline(Encoder):
    """Numbers the arrays of a tree in order, and notes their types."""

    def __init__(self, tree: Any, name: str) -> None:
        super().__init__()
        self.arrays: list[Array] = []
        for leaf in trees.flatten(tree)[0]:
            if not isinstance(leaf, Array | np.ndarray | np.generic | int | float | str):
                raise TypeError(
                    f"export: the {name} may hold arrays, real numbers and strings in tuples, lists and dicts, but "
                    f"not a {type(leaf).__name__}"
                )
        self.node = self.encode(tree)

    def array(self, x: Array, path: tuple[str, ...]) -> dict[str, Any]:
        self.arrays.append(x)
        shape = [size if type(size) is int else str(size) for size in x.shape]
        return {"array": len(self.arrays) - 1, "dtype": x.dtype.name, "shape": shape}


def _names(fun: Any) -> dict[int, str]:
    """What a module calls its arrays."""
    if not hasattr(fun, "named_buffers"):
        return {}
    return {id(x): name for name, x in (*fun.named_parameters(), *fun.named_buffers())}


def _generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(legacy=False)))


def _settled(record: Callable[[], tuple[Function, list[Array]]]) -> tuple[Function, list[Array]]:
    """A recording, if another gives the same. No other way sees a draw from any generator, or a clock."""
    before = _generators()
    function, outside = record()
    after = _generators()
    try:
        again, others = record()
    except RuntimeError:  # it has kept one of the first recording's arrays, as a cache of masks does
        again, others = function, outside
    is_same = encoded(function, []) == encoded(again, []) and all(
        x is y or read(x, "export").tobytes() == read(y, "export").tobytes() for x, y in zip(outside, others)
    )
    # A generator that the function seeds itself ends in the same state each time.
    if not is_same or before != after != _generators():
        raise RuntimeError(
            "export: the function draws random numbers, or for another reason computes something else each time that "
            "it runs, and the program would keep one outcome; pass what changes as an argument"
        )
    return function, outside


def _as_json(function: Function) -> bytes | None:
    code: list[Any] = []
    text = json.dumps(encoded(function, code), separators=(",", ":"))
    return None if code else text.encode()


def export(
    fun: Callable[..., Any], /, *, platforms: Sequence[str] = ("cpu", "cuda"), vjp_order: int = 1
) -> Callable[..., Exported]:
    """A function that takes examples of `fun`'s arguments, and gives a program that runs without `fun`.

    Only the shapes and dtypes of the examples matter, so they may be on `meta`, with symbolic sizes. Other
    arguments are fixed. The arrays that `fun` closes over, such as a module's parameters, are copied as weights.
    The program can be differentiated `vjp_order` times in reverse mode; forward mode counts as two.
    """
    if not callable(fun):
        raise TypeError(f"export: expected a function or a module, not {type(fun).__name__}")
    chosen = list(dict.fromkeys([platforms] if isinstance(platforms, str) else platforms))
    if not chosen or not set(chosen) <= set(PLATFORMS):
        raise ValueError(f'export: platforms must be "cpu", "cuda" or both, not {platforms!r}')
    if (order := as_int(vjp_order, "export", "vjp_order")) < 0:
        raise ValueError(f"export: vjp_order must be at least 0, not {order}")

    def with_examples(*args: Any, **kwargs: Any) -> Exported:
        optional("flatbuffers", "export", "export")
        arguments, returned = _Outline((args, kwargs), "arguments"), list[_Outline]()
        leaves, structure = trees.flatten((args, kwargs))
        is_array = tuple([isinstance(leaf, Array | np.ndarray) for leaf in leaves])

        def body(proxies: list[Array]) -> list[Array]:
            args, kwargs = trees.unflatten(structure, merged(leaves, is_array, proxies))
            returned[:] = [_Outline(call_for_user(fun, *args, **kwargs), "results")]
            return returned[0].arrays

        placed = [x for x in arguments.arrays if x.device is not META]
        specs = [Spec(x.shape, x.dtype) for x in arguments.arrays]
        device = common_device("export", placed) if placed else None
        function, outside = _settled(lambda: recorded("export", body, specs, device))
        if not function.outputs:
            raise ValueError("export: the function returns no array")
        weights, names = [copied(read(x, "export")) for x in outside], _names(fun)
        contents = Contents(
            arguments=arguments.node,
            results=returned[0].node,
            constraints=list(constraints_of([size for x in specs for size in x.shape])),
            weights=weights,
            names=[names.get(id(x)) for x in outside],
            vjp_order=order,
            function=_as_json(function),
        )
        return Exported(lowered(contents, function, chosen))

    return with_examples
