"""Functions as `jax.export` stores them, and stored ones as foreign functions."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any, NoReturn

import numpy as np

from arrayx._base.dtypes import INEXACT
from arrayx._base.flags import placed
from arrayx._ir.ops import Op
from arrayx._xla.checking import Check
from arrayx._xla.dimensions import scope_for, scope_with
from arrayx._xla.envelopes import Envelope
from arrayx._xla.foreign_functions import ForeignFunction, spec_from
from arrayx._xla.hosting import Derivable, evaluated
from arrayx._xla.lowering import Lowering, hidden_zero
from arrayx._xla.options import Configuration
from arrayx._xla.runtime import load_jax
from arrayx._xla.signature import abstract_value

# The platforms as `jax.export` names them, and as lowerings do.
PLATFORMS = {"cpu": "cpu", "cuda": "gpu"}


def jax_version() -> str:
    return str(load_jax().__version__)


class _WithoutHost(Lowering):
    def call_back(self, op: Op, operands: Sequence[Any]) -> NoReturn:
        kinds = " and ".join(dict.fromkeys([spec.dtype.name for spec in op.operand_specs]))
        raise NotImplementedError(
            f"export: {op.prim.name} of {kinds} runs in Python on the host, which an exported program cannot do"
        )


class Findings:
    """What the lowerings of one function, for all platforms, have met."""

    def __init__(self) -> None:
        self.checks: list[Check] = []
        self.has_foreign_code = False

    def evaluated(
        self, staged: Derivable, platform: str, values: Sequence[Any]
    ) -> tuple[list[Any], Any, list[Check]]:
        j = _WithoutHost(platform, None, hidden_zero(platform))
        found = evaluated(j, staged, values)
        self.has_foreign_code |= j.has_foreign_code
        return found


def _differentiable(staged: Derivable, platform: str, run: Callable[..., Any], findings: Findings) -> Any:
    """`run`, which gives the results of `staged` and a failure, with arrayx's reverse rule to every order."""
    jax = load_jax()
    wanted = tuple([x.dtype in INEXACT for x in staged.inputs])
    given = tuple([y.dtype in INEXACT for y in staged.results])

    def backward(values: Sequence[Any], cotangents: Any) -> tuple[Any, ...]:
        rule = staged.pulled(wanted, given)

        def gradients(*operands: Any) -> tuple[list[Any], None]:
            found, failure, checks = findings.evaluated(rule, platform, operands)
            # JAX's gradients have no room for a report.
            return [jax.numpy.where(failure[0] != 0, np.nan, g) for g in found] if checks else found, None

        found, _ = _differentiable(rule, platform, gradients, findings)(
            *values, *compress(cotangents[0], given)
        )
        return tuple(placed(found, wanted))

    function = jax.custom_vjp(run)
    function.defvjp(lambda *values: (function(*values), values), backward)
    return function


_locations_lock = threading.Lock()


@contextmanager
def _without_locations() -> Iterator[None]:
    """Keep this machine's paths out of the program. JAX has no public way to set that for one thread."""
    config = load_jax().config
    with _locations_lock:
        before = config.jax_traceback_in_locations_limit
        config.update("jax_traceback_in_locations_limit", 0)
        try:
            yield
        finally:
            config.update("jax_traceback_in_locations_limit", before)


def serialised(staged: Derivable, weights: int, platform: str, order: int, findings: Findings) -> bytes:
    """The program from `(weights, arguments)` to `(results, failure)`. JAX has to be `configured`."""
    jax, kind, checks = load_jax(), PLATFORMS[platform], findings.checks

    def run(*values: Any) -> tuple[list[Any], Any]:
        results, failure, found = findings.evaluated(staged, kind, values)
        found = [check._replace(position=0) for check in found]
        checks.extend([check for check in dict.fromkeys(found) if check not in checks])
        places = jax.numpy.array([0, *[checks.index(check) + 1 for check in found]], np.int64)
        return results, jax.numpy.stack([places[failure[0]], failure[1]]) if found else failure

    def program(weights: list[Any], arguments: list[Any]) -> Any:
        return _differentiable(staged, kind, run, findings)(*weights, *arguments)

    scope = scope_for(staged.inputs)
    inputs = [abstract_value(spec, scope=scope) for spec in staged.inputs]
    with Configuration().applied(), _without_locations():
        try:
            exported = jax.export.export(jax.jit(program), platforms=[platform])(
                inputs[:weights], inputs[weights:]
            )
        except (ValueError, NotImplementedError) as error:
            raise _worded(error, platform) from None
        try:
            return bytes(exported.serialize(order))
        except (RuntimeError, TypeError, ValueError) as error:
            cause = str(_worded(error, platform)).removeprefix("export: ")
            raise RuntimeError(
                f"export: the derivatives cannot be exported; pass vjp_order={order - 1} to do without. {cause}"
            ) from error


def _worded(error: Exception, platform: str) -> Exception:
    """JAX's refusal of a program in terms of what the user can do about it."""
    if "host_callbacks" in str(error):
        return NotImplementedError(
            "export: a function of from_jax calls Python, which an exported program cannot do"
        )
    if "no compatibility guarantees" not in str(error):
        return error
    names = ", ".join(sorted(set(re.findall(r"custom_call @\"?([\w.$]+)", str(error)))))
    advice = '; pass platforms=["cpu"] for a program that runs only on the host' if platform != "cpu" else ""
    return NotImplementedError(
        f"export: on {platform} the program needs {names}, which JAX does not export{advice}"
    )


class _Stored(ForeignFunction):
    """JAX can only pull back through a stored program, and only so many times."""

    order: int  # that was stored
    taken = 0

    def _jvp(self, function: Callable[..., Any], primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
        jax = load_jax()
        moving, pull_back, results = jax.vjp(function, *primals, has_aux=True)
        return jax.vjp(pull_back, list(map(jax.numpy.zeros_like, moving)))[1](tangents)[0], results

    def _vmap(self, function: Callable[..., Any], rows: list[Any]) -> Any:
        return load_jax().lax.map(function, rows)

    def _derive(
        self, transform: str, function: Callable[..., Any], checks: Sequence[Check]
    ) -> ForeignFunction:
        derived = _Stored(f"{transform}({self.name})", function, self.configuration, checks)
        derived.order, derived.taken = (
            self.order,
            self.taken + {"vmap": 0, "vjp": 1, "jvp": 2}[transform],
        )
        derived.is_foreign = self.is_foreign
        if derived.taken > self.order:
            raise RuntimeError(
                f"Exported: this derivative needs a program that was exported with vjp_order={derived.taken}, and "
                f"this one has {self.order}"
            )
        return derived


class Deserialised:
    """The programs of one function, by platform. `foreign` takes the weights, and then the arguments."""

    def __init__(
        self,
        programs: Mapping[str, bytes],
        checks: Sequence[Check],
        order: int,
        constraints: Sequence[str],
        is_foreign: bool,
        weights: int,
    ) -> None:
        scope = scope_with(tuple(constraints))
        self._programs = {name: Envelope.opened(data, scope) for name, data in programs.items()}
        self._first = first = next(iter(self._programs.values()))
        first.program.mlir_module()  # raises if this JAX cannot read it
        inputs = [spec_from(x, "Exported", tuple(constraints)) for x in first.program.in_avals]
        self.weights, self.arguments, self._count = inputs[:weights], inputs[weights:], len(inputs)
        self.result_count = len(first.program.out_avals) - 1
        self.foreign = _Stored("Exported", self._call, Configuration(), checks)
        self.foreign.order, self.foreign.is_foreign = order, is_foreign

    def _call(self, platform: str | None, *values: Any) -> list[Any]:
        name = next((name for name, kind in PLATFORMS.items() if kind == platform), platform)
        *results, failure = (self._first if name is None else self._for(name)).call(*values[: self._count])
        return [*results, failure] if self.foreign.checks else results

    def _for(self, platform: str) -> Envelope:
        if platform not in self._programs:
            raise ValueError(
                f"Exported: the program is for {' and '.join(self._programs)}, and not for {platform}"
            )
        return self._programs[platform]

    def text(self, platform: str | None) -> str:
        return str((self._first if platform is None else self._for(platform)).program.mlir_module())
