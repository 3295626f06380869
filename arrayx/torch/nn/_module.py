"""`Module` with the rest of PyTorch's interface, and arrayx's layers as such modules."""

from __future__ import annotations

import functools
import inspect
import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import arrayx as ax
from arrayx import Array
from arrayx._kinds.tensor.dialect import default_dtype, made_torch
from arrayx._kinds.tensor.memory import as_place
from arrayx.autograd import RemovableHandle
from arrayx.nn._module import _stored

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_UNCALLED = ("_load_from_state_dict", "_save_to_state_dict", "get_extra_state", "set_extra_state")
_IN_A_BUFFER = "keep such state in a buffer, or edit the dict before it is loaded"
PROXY_CLASSES: dict[type, type] = {}  # for each of arrayx's layers, the class here


class _Registry(dict[str, Any]):
    """Members by name. PyTorch's programs write to these dicts, so a write reaches the module's attribute too."""

    __slots__ = ("_owner",)
    _unread_in_compile = frozenset(__slots__)

    def __init__(self, owner: Module, members: Mapping[str, Any]) -> None:
        super().__init__()
        self._owner = weakref.ref(owner)
        self.update(members)

    def _attributes(self) -> dict[str, Any]:
        return getattr(self._owner(), "__dict__", {})

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self._attributes()[name] = value

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._attributes().pop(name, None)

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._attributes().pop(name, None)
        return super().pop(name, *default)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


def _first(hooks: dict[int, Any], handle: RemovableHandle, prepend: bool) -> RemovableHandle:
    for key in list(hooks)[:-1] if prepend else ():
        hooks[key] = hooks.pop(key)
    return handle


def _refuse(modules: Iterable[ax.nn.Module], methods: Iterable[str], op: str, way: str) -> None:
    """Raise for a method that PyTorch would call here."""
    for kind, name in itertools.product(set(map(type, modules)), methods):
        if hasattr(kind, name):
            raise NotImplementedError(
                f"{op}: {kind.__name__} defines {name}, which arrayx does not call; {way}"
            )


class Module(ax.nn.Module):
    """The base of layers and models: assign parameters and modules as attributes, and define `forward`."""

    __module__ = "arrayx.torch.nn"

    def __init__(self) -> None:
        super().__init__()
        self.__setstate__({})

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        own = vars(self)
        own.update(state)
        if "_non_persistent_buffers_set" in own:  # PyTorch has pickled it
            own.update(_transient=own.pop("_non_persistent_buffers_set"), _training=own.pop("training"))
        for name in _REGISTRIES:
            own[name] = _Registry(self, own[name])

    def register_module(self, name: str, module: ax.nn.Module | None) -> None:
        """`add_module`."""
        self.add_module(name, module)

    def _member(self, target: str, kind: Any) -> Any:
        found = functools.reduce(getattr, filter(None, target.split(".")), self)
        if not isinstance(found, kind):
            raise AttributeError(f"{type(self).__name__}: {target!r} is no {kind.__name__}")
        return found

    def get_submodule(self, target: str) -> Any:
        """The module with a dotted name."""
        return self._member(target, ax.nn.Module)

    def get_parameter(self, target: str) -> Any:
        """The parameter with a dotted name."""
        return self._member(target, ax.nn.Parameter)

    def get_buffer(self, target: str) -> Any:
        """The buffer with a dotted name."""
        return self._member(target, Array)

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, ax.nn.Module]]:
        """This module and all below it, with their dotted names."""
        return super().named_modules(prefix=prefix) if remove_duplicate else self._walk(prefix)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Array]]:
        """The parameters, with their dotted names."""
        return (
            super().named_parameters(prefix, recurse)
            if remove_duplicate
            else self._members("_parameters", prefix, recurse)
        )

    def apply(self, fn: Callable[[Any], object]) -> Self:
        """Call `fn` on every module, children before their parent. Returns this module."""
        return super().apply(fn)

    def to(
        self,
        *targets: Any,
        device: Any = None,
        dtype: Any = None,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> Self:
        """Move the parameters and buffers to a device, and cast the floating ones, in place. Returns this module."""
        _refuse(self.modules(), ["_apply"], "to", "register the arrays that it moves as buffers")
        given = [as_place(target) for target in targets if target is not None]
        return super().to(*given, device=as_place(device), dtype=dtype)

    def to_empty(self, *, device: Any) -> Self:
        """Give every parameter and buffer new memory on a device, as a module made on "meta" needs."""
        for x in (*self.parameters(), *self.buffers()):
            x.data = ax.zeros_like(x, device=as_place(device))
        return self

    def compile(self, **options: Any) -> None:
        """Accepted: the module runs as it is."""

    def share_memory(self) -> Self:
        """Refused: processes do not share arrays."""
        raise NotImplementedError(
            "share_memory: processes do not share arrays; to train in several, use arrayx.sharding"
        )

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Array]:
        """The parameters and persistent buffers by dotted name. They share the module's data, not its history."""
        _refuse([self], _UNCALLED, "state_dict", _IN_A_BUFFER)
        state = OrderedDict() if destination is None else destination
        state.update(
            {prefix + name: x if keep_vars else x.detach() for name, x in _stored([("", self)]).items()}
        )
        for name, child in self._modules.items():  # each may have its own `state_dict`
            if isinstance(child, Module):
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
            elif child is not None:
                state.update(child.state_dict(prefix=f"{prefix}{name}.", keep_vars=keep_vars))
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """As `arrayx.nn.Module`'s. The count of a batch norm may be missing, as it is in PyTorch's older files."""
        _refuse(self.modules(), _UNCALLED, "load_state_dict", _IN_A_BUFFER)
        if isinstance(state_dict, Mapping):
            own = _stored(self._walk(""))
            counts = {name: x for name, x in own.items() if name.endswith("num_batches_tracked")}
            state_dict = {**counts, **state_dict}
        keys = super().load_state_dict(state_dict, strict, assign)
        for x in (*self.parameters(), *self.buffers()) if assign else ():
            made_torch(x)
        return keys

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. What it returns replaces the positional arguments."""
        return _first(self._forward_pre_hooks, super().register_forward_pre_hook(hook), prepend)

    def register_forward_hook(self, hook: Callable[..., Any], *, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. What it returns replaces the output."""
        return _first(self._forward_hooks, super().register_forward_hook(hook), prepend)

    def type(self, dst_type: Any) -> Self:
        """`to` a dtype, or that of `FloatTensor` and its kin."""
        return self.to(ax.zeros(0, device="cpu").type(dst_type).dtype)


def _adopt(module: Any, given: set[int]) -> None:
    """Take over what one of arrayx's layers has made for itself, but not the modules and arrays that it was given."""
    if type(module) in PROXY_CLASSES:
        module.__class__ = PROXY_CLASSES[type(module)]
        module.__setstate__({})
    for x in (*module._parameters.values(), *module._buffers.values()):
        if id(x) not in given:
            made_torch(x)
    for child in module.children():
        if id(child) not in given:
            _adopt(child, given)


def proxy_class(
    base: Any, prepare: Callable[[dict[str, Any]], dict[str, Any]] = dict, **members: Any
) -> type:
    """One of arrayx's layers as a `Module` of this package. `prepare` translates its keyword arguments."""
    names = list(inspect.signature(base).parameters)

    @functools.wraps(base.__init__)
    def construct(self: Any, /, *args: Any, **kwargs: Any) -> None:
        kwargs = prepare(kwargs)
        if "dtype" in names[len(args) :] and kwargs.get("dtype") is None:
            kwargs["dtype"] = default_dtype()
        base.__init__(self, *args, **kwargs)
        if not hasattr(base, "__getitem__"):  # a container makes nothing
            _adopt(self, set(map(id, (*args, *kwargs.values()))))

    def part(self: Any, index: Any) -> Any:
        found = base.__getitem__(self, index)
        if isinstance(index, slice):
            _adopt(found, {id(x) for x in (*found.children(), *found.parameters())})
        return found

    body = {"__module__": "arrayx.torch.nn", "__doc__": base.__doc__, "__init__": construct, **members}
    PROXY_CLASSES[base] = type(
        base.__name__, (base, Module), body | ({"__getitem__": part} if hasattr(base, "__getitem__") else {})
    )
    return PROXY_CLASSES[base]
