"""JAX's functions as parts of arrayx's programs, and the functions that JAX derives from them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import compress
from typing import Any

from arrayx._base.caches import Cache
from arrayx._base.dtypes import BY_NUMPY
from arrayx._base.flags import Flags, merged
from arrayx._base.shapes import Spec
from arrayx._base.sizes import Constraints, constraints_of
from arrayx._base.spans import numbers_in
from arrayx._xla.checking import Check
from arrayx._xla.dimensions import from_jax, scope_for
from arrayx._xla.lowering import Lowering
from arrayx._xla.options import Configuration
from arrayx._xla.runtime import load_jax
from arrayx._xla.signature import abstract_value


def spec_from(value: Any, op: str, constraints: Constraints = ()) -> Spec:
    """The spec of one of JAX's arrays, tracers or abstract values."""
    if value.dtype not in BY_NUMPY:
        advice = "; pass jax.random.key_data() of a key" if str(value.dtype).startswith("key") else ""
        raise TypeError(f"{op}: arrayx has no dtype {value.dtype}{advice}")
    return Spec(tuple([from_jax(n, constraints) for n in value.shape]), BY_NUMPY[value.dtype])


def _conjugated(values: Iterable[Any]) -> list[Any]:
    return [x.conj() if x.dtype.kind == "c" else x for x in values]


class ForeignFunction:
    """A function from a platform's name and JAX's arrays to a list of them, for any shapes that it accepts.

    If it has `checks`, its last result says which has failed, as `Lowering.inside` does.
    """

    is_foreign = True  # whether any of it was written with JAX

    def __init__(
        self,
        name: str,
        function: Callable[..., Sequence[Any]],
        configuration: Configuration,
        checks: Sequence[Check] = (),
    ) -> None:
        self.name, self.function, self.configuration, self.checks = name, function, configuration, checks
        self._results: Cache[tuple[Spec, ...], tuple[Spec, ...]] = Cache(64)
        self._derived: dict[Hashable, ForeignFunction] = {}

    def __repr__(self) -> str:
        return self.name  # the same in every process, since it is a part of the disk cache's key

    def results(self, specs: tuple[Spec, ...]) -> tuple[Spec, ...]:
        if (found := self._results.get(specs)) is not None:
            return found
        symbolic, scope = numbers_in(specs), scope_for(specs)
        with self.configuration.applied():
            values = [abstract_value(spec, scope=scope) for spec in specs]
            shapes = load_jax().eval_shape(partial(self.function, None), *values)
        shapes, constraints = shapes[:-1] if self.checks else shapes, constraints_of(symbolic)
        return self._results.put(specs, tuple([spec_from(y, self.name, constraints) for y in shapes]))

    def lower(self, j: Lowering, values: Sequence[Any]) -> list[Any]:
        j.has_foreign_code |= self.is_foreign
        with self.configuration.applied():
            results = list(self.function(j.platform, *values))
        if self.checks and (failures := results.pop().reshape(-1, 2)).size != 0:  # a row for each of a vmap's
            j.pass_on(failures[j.np.argmax(failures[:, 0] != 0)], self.checks)
        # A weak type would change how the operations that follow promote.
        return [j.lax.convert_element_type(y, y.dtype) for y in results]

    def pulled(self, wanted: Flags, given: Flags) -> ForeignFunction:
        """From the operands and the `given` cotangents to the `wanted` ones, in PyTorch's convention."""

        def function(platform: str | None, *values: Any) -> list[Any]:
            operands, cotangents = values[: len(wanted)], values[len(wanted) :]

            def chosen(*moving: Any) -> list[Any]:
                return list(compress(self.function(platform, *merged(operands, wanted, moving)), given))

            pull_back = load_jax().vjp(chosen, *compress(operands, wanted))[1]
            return _conjugated(pull_back(_conjugated(cotangents)))

        return self._known(("vjp", wanted, given), function, ())

    def pushed(self, moving: Flags, inexact: Flags) -> ForeignFunction:
        """From the operands and the `moving` ones' tangents to the `inexact` results' tangents, and all results."""

        def function(platform: str | None, *values: Any) -> list[Any]:
            operands, tangents = values[: len(moving)], values[len(moving) :]

            def chosen(*primals: Any) -> tuple[list[Any], Sequence[Any]]:
                results = self.function(platform, *merged(operands, moving, primals))
                return list(compress(results, inexact)), results

            pushed, results = self._jvp(chosen, tuple(compress(operands, moving)), tangents)
            return [*pushed, *results]

        return self._known(("jvp", moving, inexact), function, self.checks)

    def mapped(self, batched: Flags) -> ForeignFunction:
        """The function of each row of the `batched` operands."""

        def function(platform: str | None, *values: Any) -> Any:
            def of_row(row: Sequence[Any]) -> Sequence[Any]:
                return self.function(platform, *merged(values, batched, row))

            return self._vmap(of_row, list(compress(values, batched)))

        return self._known(("vmap", batched), function, self.checks)

    def _jvp(self, function: Callable[..., Any], primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
        return load_jax().jvp(function, primals, tangents, has_aux=True)[1:]

    def _vmap(self, function: Callable[..., Any], rows: list[Any]) -> Any:
        return load_jax().vmap(function)(rows)

    def _known(
        self, key: tuple[Any, ...], function: Callable[..., Any], checks: Sequence[Check]
    ) -> ForeignFunction:
        if key not in self._derived:
            self._derived[key] = self._derive(key[0], function, checks)
        return self._derived[key]

    def _derive(
        self, transform: str, function: Callable[..., Any], checks: Sequence[Check]
    ) -> ForeignFunction:
        return ForeignFunction(f"{transform}({self.name})", function, self.configuration, checks)
