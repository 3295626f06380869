"""Recording a function that is to run outside arrayx, and its derivatives when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import compress
from typing import Any

from arrayx._base.devices import CPU, META, Device
from arrayx._base.dtypes import INEXACT, NDArray
from arrayx._base.flags import Flags, placed
from arrayx._base.primitive import Wants
from arrayx._base.shapes import Spec
from arrayx._core.array import Array, wrap
from arrayx._core.checkpoints import checkpointed
from arrayx._core.dispatch import live
from arrayx._core.lazy.graph import abstract
from arrayx._core.modes import current_device, setting
from arrayx._core.payloads import read
from arrayx._core.replay import replay
from arrayx._core.tracers import is_traced
from arrayx._core.tracing import Trace
from arrayx._ir.function import Function
from arrayx._prims.batching import on_rows, spread
from arrayx._prims.elementwise.casts import conjugate
from arrayx._prims.structure.layout import zero_if_none
from arrayx._transforms.forward import pushed_forward
from arrayx._transforms.recording import Recording
from arrayx._transforms.reverse import pulled_back
from arrayx._transforms.rolling.passes import rolled

Body = Callable[[list[Array]], Sequence[Array]]


@contextmanager
def apart(grad: bool = False) -> Iterator[None]:
    """Outside whatever recording or transform is running."""
    fresh = {
        "trace": None,
        "scope": None,
        "row": None,
        "batching": False,
        "inference": False,
        "anomaly": False,
    }
    with ExitStack() as stack:
        for name, value in {**fresh, "hooks": (), "observers": (), "grad": grad}.items():
            stack.enter_context(setting(name, value))
        yield


def _recording(op: str, body: Body, specs: Sequence[Spec], device: Device, differentiable: bool) -> Recording:
    """Arguments that have no device of their own take that of the arrays which the body turns out to use."""
    traces: list[Trace] = []

    def attempt(place: Device) -> Recording:
        def run(trace: Trace) -> Sequence[Array]:
            traces.append(trace)
            return body([trace.by_value(x) for x in arguments])

        arguments = [wrap(abstract(spec, place), 0, place) for spec in specs]
        return Recording(op, run, [x for x in arguments if differentiable and x.dtype in INEXACT])

    try:
        return attempt(device)
    except ValueError:
        others = {e.array.device for e in traces[0].externals if e.array is not None} - {device, CPU, META}
        if len(others) != 1:
            raise
    return attempt(others.pop())


def _refuse_effects(op: str, recording: Recording, count: int) -> None:
    own = recording.trace.externals[:count]
    for external, obstacle in recording.obstacles.items():
        if external not in own:
            raise RuntimeError(f"{op}: the function {obstacle}, which cannot be repeated outside arrayx")
    changed = [external for _, external, _ in recording.changes if external not in own]
    if any(external.alias.storage.tally for external in changed):
        raise RuntimeError(
            f"{op}: the function draws random numbers, and their generator stays behind; pass the numbers as an "
            "argument, or call eval() on a module with dropout"
        )
    if changed:
        x = changed[0].array
        raise RuntimeError(
            f"{op}: the function changes an outside array, {x.dtype.name} of shape {x.shape}, or its .grad; return "
            "the new value, or call eval() on a module with running statistics"
        )


def recorded(
    op: str, body: Body, specs: Sequence[Spec], device: Device | None = None, differentiable: bool = True
) -> tuple[Function, list[Array]]:
    """A function of the outside arrays that `body` uses and then of its arguments; and those arrays.

    A write to an argument stays inside.
    """
    device = device or current_device()
    with apart(grad=differentiable):
        recording = _recording(op, body, specs, CPU if device is META else device, differentiable)
        _refuse_effects(op, recording, len(specs))
        trace, own = recording.trace, [~k for k in range(len(specs))]
        arrays = trace.constants_on(CPU)
        arrays |= {e.number: e.array for e in trace.externals[len(specs) :] if e.number is not None}
        numbers = [output.number for output in recording.outputs]
        used = [n for n in trace.builder.needs(numbers) if n in arrays]
        outside = [live(arrays[n]) for n in used]
    if any(map(is_traced, outside)):
        raise RuntimeError(
            f"{op}: the function closes over an array of a transform or of compile, whose derivatives and values "
            "cannot follow it; pass that array as an argument"
        )
    return rolled(trace.builder.finish(numbers, [*used, *own]), can_replay=False), outside


def _dense(parts: Sequence[Any], likes: Sequence[Array]) -> list[Array]:
    return list(map(zero_if_none, parts, likes))


class Staged:
    """A function of arrays with fixed specs. It is recorded when it has to run: most tangents are only transposed."""

    def __init__(self, op: str, body: Body, inputs: Sequence[Spec], results: Sequence[Spec]) -> None:
        self._op, self._body, self.inputs, self.results = op, body, tuple(inputs), tuple(results)
        self.tangent_of: tuple[Any, Flags] | None = (
            None  # the function and the flags that it was `pushed` from
        )
        self._program: tuple[Function, list[NDArray]] | None = None
        self._derived: dict[Hashable, Staged] = {}

    @staticmethod
    def of(op: str, function: Function) -> Staged:
        staged = Staged(
            op, lambda xs: replay(function, xs, checkpointed, CPU), function.inputs, function.results
        )
        staged._program = function, []
        return staged

    def __repr__(self) -> str:
        return self._op

    def program(self) -> tuple[Function, list[NDArray]]:
        """A function of some constants and then of the inputs; and those constants."""
        if self._program is None:
            function, outside = recorded(self._op, self._body, self.inputs, CPU, differentiable=False)
            self._program = function, [read(x, self._op).copy() for x in outside]
        return self._program

    def _known(self, key: Hashable, body: Body, inputs: Sequence[Spec], results: Sequence[Spec]) -> Staged:
        return self._derived.setdefault(key, Staged(self._op, body, inputs, results))

    def pushed(self, moving: Flags) -> Staged:
        """From the inputs and the `moving` ones' tangents to the tangents of the floating results."""
        count, inexact = len(moving), [y.dtype in INEXACT for y in self.results]

        def body(xs: list[Array]) -> list[Array]:
            results, tangents = pushed_forward(self._body, xs[:count], placed(xs[count:], moving))
            return list(compress(_dense(tangents, results), inexact))

        inputs = [*self.inputs, *compress(self.inputs, moving)]
        staged = self._known(("jvp", moving), body, inputs, list(compress(self.results, inexact)))
        staged.tangent_of = self, moving
        return staged

    def pulled(self, wanted: Flags, given: Flags) -> Staged:
        """From the inputs and the `given` cotangents to the `wanted` ones, in JAX's convention."""
        count, wants = len(wanted), [Wants.NONE if flag else None for flag in wanted]

        def body(xs: list[Array]) -> list[Array]:
            cotangents = placed(map(conjugate, xs[count:]), given)
            found = pulled_back(self._body, xs[:count], wants, cotangents)
            return list(map(conjugate, _dense(list(compress(found, wanted)), list(compress(xs, wanted)))))

        inputs = [*self.inputs, *compress(self.results, given)]
        return self._known(("vjp", wanted, given), body, inputs, list(compress(self.inputs, wanted)))

    def mapped(self, batched: Flags, size: int) -> Staged:
        """The function of each of `size` rows of the `batched` inputs."""

        def body(xs: list[Array]) -> list[Array]:
            return spread(*on_rows(self._body, xs, batched), [True] * len(self.results), size)

        def rows(spec: Spec) -> Spec:
            return Spec((size, *spec.shape), spec.dtype)

        inputs = [rows(x) if has else x for x, has in zip(self.inputs, batched)]
        return self._known(("vmap", batched, size), body, inputs, list(map(rows, self.results)))
