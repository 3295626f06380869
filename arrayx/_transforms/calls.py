"""The primitive that runs a `Function` as one program. Its rules are recorded, and run as such programs too."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from arrayx._api.aliasing.views import unshared
from arrayx._base import dtypes, trees
from arrayx._base.caches import Cache
from arrayx._base.collector import uncollected
from arrayx._base.devices import CPU, Device
from arrayx._base.primitive import Nested, Wants
from arrayx._base.shapes import Spec
from arrayx._base.wording import deferred, suspects
from arrayx._core.array import Array
from arrayx._core.checkpoints import checkpointed
from arrayx._core.constants import scalar
from arrayx._core.dispatch import Primitive, bind, live, on_device
from arrayx._core.lazy import calling
from arrayx._core.modes import modes, setting
from arrayx._core.replay import replay
from arrayx._core.storages import called_in_place
from arrayx._core.tracers import set_traits
from arrayx._core.tracing import Trace, kind_of
from arrayx._ir.flow import reach
from arrayx._ir.function import Function, needed_by
from arrayx._ir.ops import OVERHEAD
from arrayx._prims.batching import marked, on_rows
from arrayx._transforms.forward import pushed_forward
from arrayx._transforms.recording import Output, Recording, device_for
from arrayx._transforms.reverse import pulled_back, with_masks

_BOOKKEEPING = 64 * OVERHEAD


def replayed(body: Function) -> Callable[[Sequence[Array]], list[Array]]:
    """A `Function` as a Python function of arrays."""
    return lambda operands: replay(body, operands, checkpointed)


class Routine:
    """Some outputs of a recording, ready to compute from the arrays of each call."""

    def __init__(
        self,
        recording: Recording,
        outputs: Sequence[Output],
        device: Device,
        improved: Callable[[Function], Function] = lambda function: function,
    ) -> None:
        trace, builder = recording.trace, recording.trace.builder
        self._outputs, self._device, self._differentiable = outputs, device, recording.differentiable
        self._constants, self._failures = trace.constants_on(device), trace.failures
        self._places = {e.number: k for k, e in enumerate(trace.externals) if e.number is not None}
        numbers = [output.number for output in outputs]

        # What cpu makes of its own data, such as counts of steps and draws, need not come back from the device.
        on_cpu = {n for n, k in self._places.items() if trace.externals[k].array.device is CPU}
        self._local = []
        self._overwritten: calling.Pairs = ()
        for k, output in enumerate(outputs if device is not CPU else ()):
            needed = needed_by(builder.instructions, [output.number]) if output.device is CPU else None
            if needed and all(n >= 0 or n in on_cpu for n in needed):
                if sum(builder.instructions[n][0].cost for n in needed if n >= 0) < _BOOKKEEPING:
                    self._local.append(k)
        self._elsewhere = [(k, y.device) for k, y in enumerate(outputs) if y.device is not device]
        rest = [n for k, n in enumerate(numbers) if k not in self._local]
        with uncollected():
            inputs = builder.needs(rest)
            self._parts = [(improved(builder.finish(rest or builder.kept[:1], inputs)), inputs)]
        if self._local:
            local = [numbers[k] for k in self._local]
            builder.kept = []
            self._parts.append((builder.finish(local, builder.needs(local)), builder.needs(local)))

    def overwrites(self, external: int, output: int) -> None:
        """Learn that the caller stores an output in an external, whose memory an accelerator may then use for it."""
        found = [k for k, n in enumerate(self._parts[0][1]) if self._places.get(n) == external]
        if found and not self._differentiable and output not in self._local:
            self._overwritten += ((found[0], output - sum([k < output for k in self._local])),)

    @property
    def body(self) -> Function:
        return self._parts[0][0]

    def _operands(self, inputs: Sequence[int], arrays: Sequence[Any], device: Device) -> list[Array]:
        places, constants = self._places, self._constants
        found = [arrays[places[n]] if n in places else constants[n] for n in inputs]
        return [x if x.device is device else on_device(x, device) for x in found]

    def __call__(self, arrays: Sequence[Any], as_one: bool = True) -> list[Array]:
        """The outputs, in memory of their own, for an up-to-date array in the place of each external."""
        body, inputs = self._parts[0]
        with setting("grad", self._differentiable or (modes.grad and modes.trace is not None)):
            operands = self._operands(inputs, arrays, self._device)
            if modes.trace is not None or not (as_one and body.outputs):
                results = list(map(unshared, replay(body, operands, checkpointed, self._device)))
            else:
                operands = operands or [scalar(0, dtypes.bool, self._device)]  # to say which device
                try:
                    found = self._overwritten and called_in_place(body, operands, self._overwritten)
                    results = found or list(bind(call, operands, {"body": body if inputs else _padded(body)}))
                except (ValueError, IndexError) as error:
                    deferred(error, *suspects(error, self._failures))
                    raise
            if self._local:
                body, inputs = self._parts[1]
                for k, y in zip(self._local, replay(body, self._operands(inputs, arrays, CPU), device=CPU)):
                    results.insert(k, unshared(y))
            for k, device in self._elsewhere:
                results[k] = on_device(results[k], device)
        for y, output in zip(results, self._outputs):
            set_traits(y, output.traits)
        return results


def _padded(body: Function) -> Function:
    return Function((Spec((), dtypes.bool),), body.instructions, body.outputs, body.kept)


class _Staged:
    """A rule, recorded for one kind of arguments."""

    def __init__(self, rule: Callable[..., Any], leaves: list[Any], structure: trees.Structure) -> None:
        def run(trace: Trace) -> list[Array]:
            proxies = [trace.by_value(x) if isinstance(x, Array) else x for x in leaves]
            self._count = len(trace.externals)
            results, self._structure = trees.flatten(rule(*trees.unflatten(structure, proxies)))
            self._fixed = [_ARRAY if isinstance(y, Array) else y for y in results]
            return [y for y in results if isinstance(y, Array)]

        recording = Recording("compile", run)
        recording.trace.failures = []  # the recording of the body itself knows the lines
        device, externals = device_for([recording]), recording.trace.externals
        # A user's `backward` may reach for arrays of its own, and those may change.
        self.closed = device is not None and len(externals) == self._count and not recording.changes
        self._routine = Routine(recording, recording.outputs, device or CPU)

    def __call__(self, arrays: list[Array], as_one: bool) -> Any:
        results = iter(self._routine(arrays, as_one))
        return trees.unflatten(self._structure, [next(results) if y is _ARRAY else y for y in self._fixed])


_ARRAY = object()
_rules: Cache[Hashable, _Staged] = Cache(256)


def staged(rule: Callable[..., Any], *args: Any, as_one: bool = True) -> Any:
    """`rule(*args)`, which is recorded once for each kind of arguments, and runs as one program or step by step."""
    if modes.anomaly:
        return rule(*args)
    leaves, structure = trees.flatten(args)
    leaves = [live(x) if isinstance(x, Array) else x for x in leaves]
    key = rule, modes.grad, structure, *[kind_of(x) if isinstance(x, Array) else x for x in leaves]
    found = _rules.get(key) or _rules.put(key, _Staged(rule, leaves, structure))
    return found([x for x in leaves if isinstance(x, Array)], as_one) if found.closed else rule(*args)


def _with_body(rule: Callable[..., Any], body: Function, *args: Any) -> Any:
    return rule(replayed(body), *args)


_staged = partial(staged, _with_body)


def _vjp(g: Any, operands: Sequence[Array], used: Any, wants: Sequence[Wants | None], body: Function) -> Any:
    return _staged(pulled_back, body, operands, wants, with_masks(g, used))


# It is never recorded in turn: inside a recording, the body's instructions take its place.
call = Primitive(
    "call",
    operands=("*operands",),
    multiple=True,
    spec=lambda *specs, body: body.results,
    numpy=calling.call,
    xla=None,
    at_once=calling.call,
    nested=Nested(reach=lambda given, body: reach(body, given), work=lambda body: body.cost),
    vjp=(_vjp,),
    joint=True,
    uses=Wants.ALL,
    forward=lambda operands, tangents, body: _staged(pushed_forward, body, operands, tangents),
    batch=lambda args, batched, body: marked(*_staged(on_rows, body, args, batched)),
)
