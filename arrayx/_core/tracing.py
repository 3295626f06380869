"""The level that records a `Function`, on symbolic proxies of the arrays that it reaches from outside."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import repeat
from typing import Any, NamedTuple

from arrayx._base.call_sites import CallSite, call_site
from arrayx._base.devices import CPU, META, Device
from arrayx._base.dtypes import INEXACT, DType, NDArray
from arrayx._base.primitive import Params, Wants
from arrayx._base.shapes import Spec
from arrayx._base.sizes import Symbolic
from arrayx._core.array import Alias, Array, Storage, alias_of, is_in_memory, wrap
from arrayx._core.dispatch import Primitive, live, transfer
from arrayx._core.lazy.graph import Node
from arrayx._core.modes import modes, setting, switch
from arrayx._core.payloads import from_host, unreadable
from arrayx._core.tape import Edge, Leaf
from arrayx._core.tracers import Level, Symbol, Tracer, carries_derivative
from arrayx._ir.function import Builder
from arrayx._ir.ops import SIZE


class Markers(NamedTuple):
    """The primitives with which a function says where its derivatives go."""

    copy: Callable[[Array], Array]
    detached: Primitive
    untaped: Primitive
    rejoined: Primitive


def history_of(x: Array) -> Hashable:
    """What a recording assumes of the derivatives of an up-to-date array: none, some, or a leaf's with its hooks."""
    edge = x._edge
    if edge is None:
        return isinstance(x._held, Tracer) and carries_derivative(x)
    if type(edge[0]) is not Leaf:
        return True
    listeners = edge[0]._listeners
    return (Leaf, *listeners[0].hooks) if listeners else Leaf


def kind_of(x: Array) -> Hashable:
    """All that a recording assumes of an up-to-date array that it takes by value."""
    if x._edge is None and (is_in_memory(x) or type(x._held) is Node):
        return x.shape, x.dtype, x.device, x._traits, False, False
    return x.shape, x.dtype, x.device, x._traits, history_of(x), is_weak(x)


def is_weak(x: Array) -> bool:
    return type(x._held) is Symbol and x._held.weak


def weakened(x: Array) -> Array:
    """`x`, which if it is a symbol is from now on promoted as a Python number is."""
    if type(x._held) is Symbol:
        x._payload = copy.copy(x._payload)
        x._payload.weak = True
    return x


def is_whole(x: Array) -> bool:
    """Whether an up-to-date array is its storage's value, with that value's derivatives."""
    alias = alias_of(x)
    traced = alias.detached and isinstance(alias.storage.data, Tracer | Symbol)
    return not alias.steps and alias.base is None and not traced


def whole_of(x: Array) -> Array:
    """An alias of the whole storage of `x`, off the imperative tape."""
    storage = alias_of(x).storage
    whole = wrap(storage.data, x._traits, x.device)
    whole._alias = Alias(storage, (), None, ())
    return whole


def base_of(x: Array) -> Array | None:
    return alias_of(x).base


def grad_of(x: Array) -> Array | None:
    """`x.grad`."""
    if not switch.fast and modes.trace is not None:
        return modes.trace.grad_of(x)
    return getattr(x, "_grad", None)


class External:
    """Something that a recording takes from outside."""

    __slots__ = (
        "array",
        "origin",
        "by_value",
        "owns_storage",
        "proxy",
        "number",
        "alias",
        "edge",
        "root",
        "grad",
    )

    proxy: Array
    alias: Alias  # the proxy's on entry
    edge: Edge | None  # the proxy's on entry

    def __init__(self, array: Any, origin: Origin | None, by_value: bool) -> None:
        self.array = array  # None for a `.grad` that there is not
        self.origin = origin
        self.by_value = by_value  # whether it has a storage to itself inside, whatever it shares outside
        self.owns_storage = by_value  # whether its input is the value of its proxy's storage
        self.number: int | None = None  # of its input; a view is derived, and has none
        self.root: Array | None = None  # the leaf that collects what would flow to the outside array
        self.grad: External | None = None  # its `.grad` on entry, if that was read


# How an array follows from another external one: as its base, its whole storage or its `.grad`.
Origin = tuple[Callable[[Array], "Array | None"], External]


class Trace(Level):
    """One recording. Outside arrays are only read: every write and new history goes to a proxy.

    Inside, the imperative tape runs as usual, and says where derivatives go. Each of its edges has a carrier, the
    value that was made with it. An operand that is not the carrier of its edge is recorded through a marker.
    """

    def __init__(self, name: str, markers: Markers, tracked: Sequence[Array] = ()) -> None:
        """The outside arrays in `tracked` are taken to have a history, whether they do or not."""
        super().__init__(name)
        self.parent, self.builder = modes.trace, Builder()
        self.externals: list[External] = []
        self.constants: dict[int, NDArray] = {}
        self.devices: set[Device] = set()
        self.carriers: dict[Edge, int] = {}
        self.saw_no_grad = False
        self.failures: list[tuple[str, CallSite]] = []  # messages, and the calls that may raise them
        self._markers, self._tracked = markers, set(map(id, tracked))
        self._carrying: set[int] = set()
        self._captured: dict[int, External] = {}
        self._by_proxy: dict[int, External] = {}
        self._storages: dict[Storage, Storage] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        with self, switch.diverted(), ExitStack() as stack:
            for name, value in {"trace": self, "scope": None, "hooks": (), "observers": ()}.items():
                stack.enter_context(setting(name, value))
            yield

    def process(self, prim: Primitive, args: Sequence[Array], params: Params) -> Any:
        """The payloads of the results."""
        if prim.recorded_as is not None:
            prim, args, params = prim.recorded_as(*args, **params)
        self.saw_no_grad = self.saw_no_grad or not modes.grad
        numbers, device = [self.number_of(x, modes.grad) for x in args], args[0].device
        if prim is transfer:
            if device is META:
                raise unreadable(META, "to")
            return self._symbol(numbers[0], params["device"])
        made = self.builder.apply(prim, numbers, params)
        if prim.failures is not None:
            messages = prim.failures(*map(self.builder.spec, numbers), **params)
            self._may_raise(list(zip(messages, repeat(call_site()))))
        return [self._symbol(n, device) for n in made] if prim.multiple else self._symbol(made, device)

    def _may_raise(self, failures: list[tuple[str, CallSite]]) -> None:
        self.failures += failures
        if self.parent is not None:  # it runs as a part of that one's program
            self.parent._may_raise(failures)

    def number_of(self, x: Array, taped: bool) -> int:
        """The value for an up-to-date array: with its history if `taped`, else with none."""
        number: int = x._payload.number
        carrier = self.carriers.get(x._edge) if taped and x._edge is not None else None
        if carrier is not None and carrier != number:
            return self.builder.apply(self._markers.rejoined, (carrier, number), {})  # type: ignore[no-any-return]
        if carrier is None and number in self._carrying:
            return self.builder.apply(self._markers.untaped, (number,), {})  # type: ignore[no-any-return]
        return number

    def carry(self, x: Array, number: int | None = None) -> None:
        """Note the carrier of an array's new edge: its own value, unless another is given."""
        if x._edge is not None:
            self.carriers[x._edge] = number = x._payload.number if number is None else number
            self._carrying.add(number)

    def detached(self, symbol: Symbol) -> Symbol:
        if symbol.dtype not in INEXACT:
            return symbol
        return self._symbol(self.builder.apply(self._markers.detached, (symbol.number,), {}), symbol.device)

    def constant(self, value: NDArray, spec: Spec, device: Device) -> Symbol:
        if not value.ndim:
            return self._symbol(self.builder.literal(value), device)
        number = self.builder.input(spec)
        self.constants[number] = value
        return self._symbol(number, device)

    def size(self, number: Symbolic, dtype: DType, device: Device) -> Symbol:
        return self._symbol(self.builder.apply(SIZE, (), {"dtype": dtype, "number": number}), device)

    def constants_on(self, device: Device) -> dict[int, Array]:
        with setting("trace", None):
            return {n: from_host(value, device) for n, value in self.constants.items()}

    def _symbol(self, number: int, device: Device) -> Symbol:
        if device is not CPU:
            self.devices.add(device)
        return Symbol(self, number, device)

    def is_inside(self, x: Array) -> bool:
        data = x._held
        while isinstance(data, Tracer):
            data.level.check_alive(self.name)
            data = data.inner._held
        if type(data) is Symbol:
            data.trace.check_alive(self.name)
        return type(data) is Symbol and data.trace is self

    def _outside(self, x: Array) -> Array:
        with setting("trace", self.parent):
            return live(x)

    def by_value(self, x: Array, row: bool = False, origin: Origin | None = None) -> Array:
        """A proxy for an array that is another one at each call, or for one `row` of it."""
        outer, external = self._outside(x), External(x, origin, by_value=True)
        self.externals.append(external)
        external.number = self.builder.input(Spec(x.shape[row:], x.dtype))
        symbol = self._symbol(external.number, x.device)
        symbol.weak = is_weak(outer)
        return self._joined(external, wrap(symbol, x._traits, x.device), outer)

    def stand_in(self, x: Array, origin: Origin | None = None) -> Array:
        """`x` itself if it was made inside, else its proxy, which may have to be refreshed."""
        if self.is_inside(x):
            return x
        if id(x) in self._captured:
            return self._captured[id(x)].proxy
        outer = self._outside(x)
        alias, external = alias_of(x), External(x, origin, by_value=False)
        self.externals.append(external)
        self._captured[id(x)] = external
        base = None if alias.base is None else self.stand_in(alias.base, (base_of, external))
        is_source = external.owns_storage = alias.storage not in self._storages and is_whole(x)
        if base is None and (is_source or history_of(outer)):
            external.number = self.builder.input(Spec(x.shape, x.dtype))
        if is_source:
            self._storages[alias.storage] = Storage(self._symbol(external.number or 0, x.device))
        elif alias.storage not in self._storages:
            self.stand_in(whole_of(x), (whole_of, external))
        storage = self._storages[alias.storage]
        storage.replaced = True
        proxy = wrap(storage.data, x._traits, x.device)
        proxy._alias = Alias(storage, alias.steps, base, alias.path)
        if is_source:
            storage.data.weak = is_weak(outer)
        else:
            proxy._alias.detached, proxy._alias.epoch = alias.detached, -1
        proxy._alias.frozen = alias.frozen
        return self._joined(external, proxy, outer)

    def _joined(self, external: External, proxy: Array, outer: Array) -> Array:
        """Give a proxy its history. The outside one differs from call to call, so this one ends at a new leaf."""
        self._by_proxy[id(proxy)] = external
        history = history_of(outer) or id(external.array) in self._tracked
        if history and external.number is not None:
            root = wrap(self._symbol(external.number, outer.device), proxy._traits, outer.device)
            external.root = root = root if history is True else proxy
            leaf = Leaf(
                root, Wants.NONE if root is proxy else Wants.ALL
            )  # the outside history may want masks
            root._edge = leaf, 0
            self.carry(root, external.number)
            if root is proxy:
                leaf._listeners = outer._edge[0]._listeners  # type: ignore[index]
            else:
                with setting("grad", True), setting("scope", None), setting("observers", ()):
                    proxy._edge = self._markers.copy(root)._edge
                self.carry(proxy, external.number)
        external.proxy, external.alias, external.edge = proxy, alias_of(proxy), proxy._edge
        return proxy

    def grad_of(self, x: Array) -> Array | None:
        proxy = self.stand_in(x)
        external = self._by_proxy.get(id(proxy))
        if external is not None and not hasattr(proxy, "_grad"):
            with setting("trace", self.parent):
                outside = grad_of(external.array)
            if outside is None:
                self.externals.append(External(None, (grad_of, external), by_value=True))
            proxy._grad = None if outside is None else self.by_value(outside, origin=(grad_of, external))
            external.grad = self.externals[-1]
        return getattr(proxy, "_grad", None)

    def check_alive(self, op: str) -> None:
        if not self.alive:
            raise self.escaped(op)

    def escaped(self, op: str) -> RuntimeError:
        return RuntimeError(
            f"{op}: this array was made inside {self.name}, whose recording has finished; return it from the "
            "function, or write it into an array that was made outside"
        )
