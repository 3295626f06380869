"""Turning a function's instructions into JAX's operations."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from arrayx._base.counters import counters
from arrayx._base.dtypes import real_of
from arrayx._base.errors import quiet
from arrayx._base.primitive import Params
from arrayx._base.settings import Options
from arrayx._base.shapes import Spec
from arrayx._ir.costs import costly_to_repeat
from arrayx._ir.function import Function
from arrayx._ir.ops import Op, starts_of
from arrayx._ir.passes import executable
from arrayx._xla.checking import Check
from arrayx._xla.dimensions import for_jax, scope_of
from arrayx._xla.expressions import Expression
from arrayx._xla.layouts import Layouts
from arrayx._xla.options import can_keep_subnormals
from arrayx._xla.runtime import load_jax
from arrayx._xla.transfers import split_over

_RECOMPUTED_COST, _RECOMPUTED_OPERATIONS = 4.0, 24
_SHIFT = 64  # in an exponent, enough to make any subnormal number normal


def hidden_zero(platform: str) -> Any:
    """The -0.0 of `Lowering.hidden`, for a program that has no argument to bring it."""
    lax = load_jax().lax
    zero = lax.optimization_barrier(np.int32(0))
    if (
        platform == "cpu"
    ):  # there, a barrier may be gone before the last rewrites; what a loop leaves stays unknown
        zero = lax.while_loop(lambda bits: bits != 0, lambda bits: bits >> 1, zero)
    return -zero.astype(np.float32)


class Lowering:
    """What a primitive's `xla` rule is given as `j`: JAX's namespaces, and services of the program."""

    def __init__(self, platform: str, mesh: Any, zero: Any) -> None:
        self.jax = load_jax()
        self.lax, self.np, self.scipy = self.jax.lax, self.jax.numpy, self.jax.scipy
        self.platform = platform
        self.host = platform == "cpu"
        self.mesh = mesh  # JAX's, if the program is split over devices
        # The host has one precision, and naming it keeps XLA from its fast loops.
        self.precision = None if self.host else Options.matmul_precision
        self.checks: list[Check] = []
        self.reports: list[Any] = []
        self.layouts = Layouts()
        self.position = 0
        self.operands: Sequence[Expression] = ()  # of the operation being lowered
        self.has_foreign_code = False  # whether a part was written with JAX, and not lowered by arrayx
        self._callbacks = 0
        self._zero = zero
        self._scope: Any = None  # of the symbolic sizes, if the program's inputs have any

    def hidden(self, value: Any) -> Any:
        """`value`, in a form that the compiler cannot merge with the operation that uses it.

        XLA would rewrite `log(exp(x))`, `sqrt(x * x)` and `a / b / c`, and contract a product into the next sum.
        Adding a -0.0 that is known only at run time changes no value, and matches none of its patterns.
        """
        if value.dtype.kind == "c":
            zero = self._zero.astype(value.real.dtype)
            return value + self.lax.complex(zero, zero)
        return value if value.dtype.kind in "biu" else value + self._zero.astype(value.dtype)

    def divide(self, x: Any, y: Any) -> Any:
        """The quotient of floating values, correctly rounded if they are real."""
        x, y = self.np.broadcast_arrays(x, self.np.asarray(y, x.dtype))
        # A divisor that is a broadcast or a constant would become a product with its reciprocal.
        return self._exactly(operator.truediv, x, self.np.where(x != x, x, y))

    def sqrt(self, x: Any) -> Any:
        """The correctly rounded root of a real value."""
        return self._exactly(self.lax.sqrt, x)

    def exp(self, x: Any) -> Any:
        """On the host, XLA's own gives zero for a subnormal result."""
        if not self._loses_subnormals(x):
            return self.np.exp(x)
        is_low = x < math.log(np.finfo(x.dtype).tiny) + 1
        shifted = self.np.exp(self.np.where(is_low, x + _SHIFT, x))
        return self.np.where(is_low, shifted * math.exp(-_SHIFT), shifted)

    def log(self, x: Any) -> Any:
        """On the host, XLA's own misreads a subnormal operand."""
        if not self._loses_subnormals(x):
            return self.np.log(x)
        is_low = x < np.finfo(x.dtype).tiny
        scaled = self.np.log(self.np.where(is_low, x * 2.0**_SHIFT, x))
        return self.np.where(is_low, scaled - _SHIFT * math.log(2), scaled)

    def _loses_subnormals(self, x: Any) -> bool:
        return self.host and x.dtype in (np.float32, np.float64) and can_keep_subnormals()

    def _exactly(self, function: Callable[..., Any], *operands: Any) -> Any:
        """A GPU approximates quotients and roots of float32. Those of float64 round to the exact ones."""
        if self.platform in ("cpu", "tpu") or operands[0].dtype != np.float32:
            return self.hidden(function(*operands))
        return self.hidden(function(*[x.astype(np.float64) for x in operands])).astype(np.float32)

    def stored(self, value: Any) -> Any:
        """`value`, computed in full and kept in memory before anything uses it."""
        if not self.host or self.jax.__version_info__ >= (0, 11):
            return self.lax.optimization_barrier(value)
        # JAX 0.10 drops a barrier before it fuses for the host, but does not fuse across a branch.
        return self.lax.cond(
            self._zero == 0, lambda kept: kept, partial(self.jax.tree.map, self.np.zeros_like), value
        )

    def after(self, value: Any, signal: Any) -> Any:
        """`value`, in a form that cannot be used before `signal` has been computed."""
        if not self.host:
            return self.lax.optimization_barrier((value, signal))[0]
        # For the host, XLA drops barriers before it merges equal computations and orders the rest.
        first = self.np.real(signal).ravel()[:1]
        return self.np.where(((first != first) & (self._zero != 0)).any(), self.np.zeros_like(value), value)

    def fori_loop(self, lower: Any, upper: Any, step: Callable[[Any, Any], Any], start: Any) -> Any:
        """`lax.fori_loop`. A rule runs with `jit` disabled, where JAX's own would be unrolled."""
        with self.jax.disable_jit(False):
            return self.lax.fori_loop(lower, upper, self.jax.disable_jit()(step), start)

    def while_loop(self, going: Callable[[Any], Any], step: Callable[[Any], Any], start: Any) -> Any:
        """Likewise `lax.while_loop`."""
        with self.jax.disable_jit(False):
            return self.lax.while_loop(self.jax.disable_jit()(going), self.jax.disable_jit()(step), start)

    def split(self, value: Any, names: tuple[str | tuple[str, ...] | None, ...]) -> Any:
        """`value` with each axis split over the named axes of the mesh, if there is one."""
        if self.mesh is None:
            return value
        return self.lax.with_sharding_constraint(value, split_over(self.mesh, names))

    def check(
        self, bad: Any, error: type[Exception], message: str, values: Any = None, size: Any = 1
    ) -> None:
        """Make everything that depends on this result raise `error` if any of `bad` is true.

        `values`, integers of the same shape, supply the first offender for `{}` in the message. A `size` that
        only the run knows, and is not zero, stands for `{1}`.
        """
        if bad.size != 0:
            if values is None:
                offender = 0
            elif self.mesh is None:
                offender = values.ravel()[self.np.argmax(bad.ravel())]
            else:  # any offender will do, and finding the first would gather them all
                offender = self.np.max(values, where=bad, initial=np.iinfo(values.dtype).min)
            self.checks.append(Check(self.position, error, message))
            self.reports.append(
                self.np.stack([self.np.any(bad) * size, self.np.asarray(offender)], dtype=np.int64)
            )

    def evaluate(
        self, function: Function, inputs: Sequence[Any], starts: Iterator[Any] | None = None
    ) -> list[Any]:
        """The outputs of an executable function. The program's own is given the `starts` of its slices."""
        self._scope = self._scope or scope_of(inputs)
        uses: dict[int, float] = dict(
            Counter(n for _, numbers, _ in function.instructions for n in set(numbers))
        )
        uses.update(dict.fromkeys(function.outputs, math.inf))  # stored in any case
        values = {~k: Expression.input(value) for k, value in enumerate(inputs)}
        worth_storing = costly_to_repeat(function) if self.host else set()
        for k, (op, numbers, _) in enumerate(function.instructions):
            op, known = starts_of(op)
            given = list(map(np.int64, known)) if starts is None else list(islice(starts, len(known)))
            self.position = self.position if starts is None else k
            values[k] = self._lower(op, [values[n] for n in numbers], given, uses.get(k, 0))
            if k in worth_storing:
                values[k] = Expression(self.stored(values[k].value))
        return [values[n].value for n in function.outputs]

    def inside(self, function: Function, inputs: Sequence[Any], failure: Any, found: list[Check]) -> Any:
        """The outputs of a loop's body or a branch, and the first failure so far. Its checks join `found`.

        A failure is two integers: the place of a check in `found`, from 1, and its offender. Zeros are none.
        """
        outer, self.checks, self.reports = (self.checks, self.reports), [], []
        outputs = self.evaluate(executable(function), inputs)
        for place, report in enumerate(self.reports, len(found) + 1):
            failure = self.np.where((failure[0] == 0) & (report[0] != 0), report.at[0].set(place), failure)
        found += self.checks
        self.checks, self.reports = outer
        return outputs, failure

    def no_failure(self) -> Any:
        return self.np.zeros(2, np.int64)

    def pass_on(self, failure: Any, found: Sequence[Check]) -> None:
        """Make a failure from `inside` one of the operation being lowered."""
        for place, check in enumerate(found, 1):
            self.check(failure[0] == place, check.error, check.message, failure[1])

    def _lower(
        self, op: Op, operands: Sequence[Expression], starts: Sequence[Any], uses: float
    ) -> Expression:
        """One operation. If computing it again costs less than storing it, the result knows how."""
        self.operands = operands
        effects = len(self.checks), self._callbacks
        value = self._apply(op, [operand.value for operand in operands], starts)
        prim = op.prim
        if not prim.elementwise or effects != (len(self.checks), self._callbacks):
            result = Expression(value)
            result.origin = op, operands
            return result
        if "shape" in op.params:
            return Expression.spread(value, operands[0])
        assert prim.xla is not None
        expression = Expression(value, partial(prim.xla, self, **self._params(op)), operands)
        cheap = uses == 1 or uses * prim.cost <= _RECOMPUTED_COST
        return expression if cheap and expression.size <= _RECOMPUTED_OPERATIONS else Expression(value)

    def _apply(self, op: Op, operands: Sequence[Any], starts: Sequence[Any]) -> Any:
        if op.prim.xla is None:
            return self.call_back(op, operands)
        extra = {} if op.prim.runtime is None else {"starts": starts}
        due = op.spec if self._scope is None else for_jax(op.spec, self._scope)
        turns = op.prim.ufunc and any(self.layouts.is_turned(x) and x.shape == due.shape for x in operands)
        given = [self.layouts.turned(x, len(op.spec.shape)) for x in operands] if turns else operands
        if turns:
            self.operands = list(map(Expression, given))
        # `jax.numpy` has its functions under `jit`, which keeps a trace of each for every shape, without a limit.
        # A primitive with several results may hold loops or the user's JAX code, which need `jit` as it is.
        with self.jax.disable_jit(not op.prim.multiple or "axes" in op.params):
            result = op.prim.xla(self, *given, **self._params(op), **extra)
        if result is NotImplemented:
            return self.call_back(op, operands)
        if isinstance(op.spec, Spec):
            return _conforming(self.layouts.restored(result) if turns else result, due, op)
        return tuple(_conforming(part, spec, op) for part, spec in zip(result, due, strict=True))

    def _params(self, op: Op) -> Params:
        if self._scope is None:
            return op.params
        return {name: for_jax(value, self._scope) for name, value in op.params.items()}

    def call_back(self, op: Op, operands: Sequence[Any]) -> Any:
        if op.is_symbolic:
            raise NotImplementedError(f"{op.prim.name}: this runs on the host, and so needs concrete shapes")
        self._callbacks += 1
        # XLA may call from a thread of its own, where JAX would narrow 64-bit values. So bytes travel.
        specs = (op.spec,) if isinstance(op.spec, Spec) else op.spec
        types = [self.jax.ShapeDtypeStruct((spec.nbytes,), np.uint8) for spec in specs]
        raw = self.jax.pure_callback(partial(_on_host, op), types, *map(self.to_bytes, operands))
        results = tuple(map(self.from_bytes, raw, specs))
        return results[0] if isinstance(op.spec, Spec) else results

    def to_bytes(self, x: Any) -> Any:
        return (self.np.stack([x.real, x.imag], axis=-1) if x.dtype.kind == "c" else x).ravel().view(np.uint8)

    def from_bytes(self, raw: Any, spec: Spec) -> Any:
        parts = raw.view(real_of(spec.dtype))
        return (self.lax.complex(parts[::2], parts[1::2]) if spec.dtype.kind == "c" else parts).reshape(
            spec.shape
        )


def _on_host(op: Op, *raw: Any) -> list[Any]:
    counters["host_fallbacks"] += 1
    operands = [np.array(x).view(spec.dtype).reshape(spec.shape) for x, spec in zip(raw, op.operand_specs)]
    result = quiet().run(op.prim.numpy, *operands, **op.params)
    return [np.ravel(part).view(np.uint8) for part in ((result,) if isinstance(op.spec, Spec) else result)]


def _conforming(result: Any, spec: Spec, op: Op) -> Any:
    if result.shape != spec.shape or result.dtype != spec.dtype:
        raise RuntimeError(
            f"{op.prim.name}: lowered to {result.dtype}{result.shape}, but its rule says {spec}"
        )
    return result
