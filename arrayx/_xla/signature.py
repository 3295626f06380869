"""A function as JAX compiles it: how its arguments arrive, and what it returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from arrayx._base.devices import Device
from arrayx._base.dtypes import NDArray, real_of
from arrayx._base.shapes import Spec
from arrayx._base.spans import is_symbolic
from arrayx._ir.function import Function
from arrayx._ir.ops import starts_of
from arrayx._xla.checking import Check
from arrayx._xla.dimensions import for_jax, scope_for
from arrayx._xla.lowering import Lowering
from arrayx._xla.runtime import load_jax


class ProgramKey(NamedTuple):
    """All that a compiled program depends on, besides its device and options."""

    function: Function  # with each operation `generalised`
    # Inputs that are single numbers, or few, on the host. They travel together, one array for each dtype.
    scalars: tuple[int, ...] = ()
    dead: tuple[int, ...] = ()  # large inputs that nothing needs after the run
    layouts: tuple[Any, ...] = ()  # on a mesh, how each input is split
    is_joined: bool = False  # whether those arrays are one, with the bits of a real number in each word
    restored: tuple[
        tuple[int, int], ...
    ] = ()  # inputs, and the outputs that are to be those if a check fails


def _depending_on(value: Any, unused: Sequence[Any]) -> Any:
    """`value`, in a way that keeps JAX from dropping the `unused` arguments and adds nothing on the host.

    `jit(keep_unused=True)` would do, but with it JAX 0.12 does not free a program when the last reference goes.
    """
    lax = load_jax().lax
    return lax.platform_dependent(
        value,
        *unused,
        cpu=lambda *values: values[0],
        default=lambda *values: lax.optimization_barrier(values)[0],
    )


def abstract_value(spec: Spec, sharding: Any = None, scope: Any = None) -> Any:
    """With symbolic sizes, all arguments of one function need the same `scope`; see `scope_for`."""
    shape = for_jax(spec.shape, scope or scope_for([spec])) if is_symbolic(spec.shape) else spec.shape
    return load_jax().ShapeDtypeStruct(shape, spec.dtype, sharding=sharding)


def _words(pack: Spec) -> int:
    return pack.size * (2 if pack.dtype.kind == "c" else 1)


def joined(packs: Sequence[NDArray]) -> NDArray:
    """The packs as a program that `is_joined` takes them. Each upload costs more than many numbers do."""
    return np.concatenate([x.view(f"u{real_of(x.dtype).itemsize}") for x in packs], dtype=np.uint64)


class Signature:
    """How a function's inputs are passed: arrays one by one, then the packs of scalars.

    Every argument costs microseconds, so scalars go together. The first pack holds the run-time integers,
    after a zero from which `Lowering.hidden` makes its -0.0.
    """

    def __init__(self, program_key: ProgramKey) -> None:
        self.program_key, inputs = program_key, program_key.function.inputs
        self.arrays = sorted(set(range(len(inputs))) - set(program_key.scalars))
        self.packs: dict[np.dtype[Any], list[int]] = {}
        for k in program_key.scalars:
            self.packs.setdefault(inputs[k].dtype, []).append(k)
        self.checks: list[Check] = []
        self.has_foreign_code = False

    def abstract_arguments(self, sharding: Any = None) -> list[Any]:
        make = partial(load_jax().ShapeDtypeStruct, sharding=sharding)
        function, layouts = self.program_key.function, self.program_key.layouts
        packs = self._pack_specs()
        if self.program_key.is_joined:
            packs = [Spec((sum([_words(pack) for pack in packs]),), np.dtype(np.uint64))]
        scope = scope_for(function.inputs)
        return [
            *(
                abstract_value(function.inputs[k], (layouts and layouts[k]) or sharding, scope)
                for k in self.arrays
            ),
            *(make(*pack) for pack in packs),
        ]

    def _pack_specs(self) -> list[Spec]:
        function = self.program_key.function
        integers = 1 + sum(len(starts_of(op)[1]) for op, _, _ in function.instructions)
        sizes = {
            dtype: sum([function.inputs[k].size for k in members]) for dtype, members in self.packs.items()
        }
        return [Spec((integers,), np.dtype(np.int64)), *(Spec((n,), dtype) for dtype, n in sizes.items())]

    def _unjoined(self, words: Any) -> Iterator[Any]:
        lax, start = load_jax().lax, 0
        for pack in self._pack_specs():
            real = real_of(pack.dtype)
            bits = words[start : (start := start + _words(pack))].astype(f"u{real.itemsize}")
            values = bits != 0 if real.kind == "b" else lax.bitcast_convert_type(bits, real)
            yield lax.complex(values[::2], values[1::2]) if pack.dtype.kind == "c" else values

    def lowered(self, device: Device, donated: Sequence[int] = (), scratch: Sequence[Spec] = ()) -> Any:
        """The program before compilation. It takes `scratch` buffers for its outputs after the arguments."""
        jax, mesh = load_jax(), device._mesh
        sharding = (
            jax.sharding.make_single_device_sharding(device._target) if mesh is None else device._target
        )
        arguments = self.abstract_arguments(sharding)
        count = len(arguments)
        arguments += [abstract_value(spec, sharding) for spec in scratch]
        donate = [*map(self.arrays.index, donated), *range(count, len(arguments))]

        def fused(*values: Any) -> list[Any]:
            first, *rest = self.evaluate(
                device._platform, mesh if device._is_split else None, *values[:count]
            )
            return [_depending_on(first, values[count:]) if scratch else first, *rest]

        return jax.jit(fused, donate_argnums=donate).lower(*arguments)

    def evaluate(self, platform: str, mesh: Any, *arguments: Any) -> list[Any]:
        """The outputs, and after them one array that reports on the checks, if there are any."""
        given = arguments[len(self.arrays) :]
        integers, *packs = self._unjoined(*given) if self.program_key.is_joined else given
        inputs = dict(zip(self.arrays, arguments))
        for pack, members in zip(packs, self.packs.values()):
            slot = 0
            for k in members:
                spec = self.program_key.function.inputs[k]
                inputs[k] = pack[slot : slot + spec.size].reshape(spec.shape) if spec.shape else pack[slot]
                slot += spec.size
        j = Lowering(platform, mesh, -integers[0].astype(np.float32))
        starts = (integers[k] for k in range(1, len(integers)))
        outputs = j.evaluate(self.program_key.function, [inputs[k] for k in range(len(inputs))], starts)
        self.checks, self.has_foreign_code = j.checks, j.has_foreign_code
        for k, place in self.program_key.restored if j.checks else ():
            outputs[place] = j.np.where(j.np.stack(j.reports)[:, 0].any(), inputs[k], outputs[place])
        return [*outputs, j.split(j.np.stack(j.reports), ())] if j.checks else outputs
