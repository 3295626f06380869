"""Reading what `jax.export` serialised, in whichever version.

JAX refuses its own envelope, a flatbuffer, after six months. The StableHLO inside stays readable for years. So the few
fields that matter are read here, and put into a program that the JAX at hand has just made.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._base.optional import optional
from arrayx._xla.options import configured
from arrayx._xla.runtime import load_jax

# The places of fields in the tables of a program and of a value's type. A flatbuffer's schema never moves them.
_PLATFORMS, _MODULE, _CONVENTION, _KEPT, _HAS_CONSTANTS, _VJP = 22, 30, 32, 34, 36, 38
_TYPES, _INPUTS, _OUTPUTS = 42, 48, 50
_SHAPE, _DTYPE = 6, 8
_DTYPES = (
    "bool",
    *[f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)],
    *("float16", "float32", "float64", "complex64", "complex128", "bfloat16"),
)
_NO_COTANGENT = 22


class _Table:
    def __init__(self, data: bytes, offset: int) -> None:
        """The four bytes at `offset` say how much further on the table is."""
        library = optional("flatbuffers", "load_exported", "export")
        self._types = library.number_types
        self._table = library.table.Table(data, offset + int.from_bytes(data[offset : offset + 4], "little"))

    def number(self, field: int, kind: str) -> Any:
        return self._table.GetSlot(field, 0, getattr(self._types, f"{kind}Flags"))

    def numbers(self, field: int, kind: str) -> Any:
        found = self._table.Offset(field)
        return (
            self._table.GetVectorAsNumpy(getattr(self._types, f"{kind}Flags"), found)
            if found
            else np.zeros(0, int)
        )

    def _items(self, field: int) -> range:
        found = self._table.Offset(field)
        return range(self._table.Vector(found), len(self._table.Bytes), 4)[: self._table.VectorLen(found)]

    def texts(self, field: int) -> list[str]:
        return [self._table.String(place).decode() for place in self._items(field)]

    def tables(self, field: int) -> list[_Table]:
        return [_Table(self._table.Bytes, place) for place in self._items(field)]

    def table(self, field: int) -> _Table | None:
        found = self._table.Offset(field)
        return _Table(self._table.Bytes, self._table.Pos + found) if found else None


def _abstract_value(table: _Table, scope: Any) -> Any:
    jax, code = load_jax(), table.number(_DTYPE, "Int8")
    dtype = jax.dtypes.float0 if code == _NO_COTANGENT else np.dtype(_DTYPES[code])
    return jax.core.ShapedArray(jax.export.symbolic_shape(",".join(table.texts(_SHAPE)), scope=scope), dtype)


def _program(table: _Table, scope: Any) -> Any:
    jax, types = load_jax(), [_abstract_value(entry, scope) for entry in table.tables(_TYPES)]
    inputs, outputs = ([types[k] for k in table.numbers(field, "Uint32")] for field in (_INPUTS, _OUTPUTS))

    def stored(*values: Any) -> list[Any]:
        return [np.False_] * len(outputs)

    export = jax.export.export(jax.jit(stored), platforms=table.texts(_PLATFORMS))
    blank = configured(lambda: export(*[False] * len(inputs)))
    return dataclasses.replace(
        blank,
        in_avals=tuple(inputs),
        out_avals=tuple(outputs),
        mlir_module_serialized=table.numbers(_MODULE, "Uint8").tobytes(),
        calling_convention_version=table.number(_CONVENTION, "Uint16"),
        module_kept_var_idx=tuple(table.numbers(_KEPT, "Uint16").tolist()),
        uses_global_constants=bool(table.number(_HAS_CONSTANTS, "Bool")),
    )


class Envelope:
    """A stored program from a flat list of arrays to another, and its reverse rules."""

    def __init__(self, table: _Table, scope: Any) -> None:
        self.program = _program(table, scope)
        self.call: Callable[..., list[Any]] = self.program.call
        if (stored := table.table(_VJP)) is not None:
            function, rule = load_jax().custom_vjp(self.program.call), Envelope(stored, scope)
            function.defvjp(
                lambda *values: (function(*values), values),
                lambda values, cotangents: tuple(rule.call(*values, *cotangents)),
            )
            self.call = function

    @staticmethod
    def opened(data: bytes, scope: Any) -> Envelope:
        return Envelope(_Table(data, 0), scope)
