"""`Module`, which holds parameters, buffers and other modules, and `Parameter`."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import arrayx as ax
from arrayx import Array
from arrayx._api.interop.conversion import as_new_leaf
from arrayx._transforms.compiled.following import Followed
from arrayx.autograd import RemovableHandle
from arrayx.nn import _substitutions
from arrayx.nn._backward_hooks import BackwardHooks
from arrayx.nn._errors import MISTAKES, explain, explaining, way_to
from arrayx.nn._precision import parameter_dtype

T = TypeVar("T")


class Parameter(ax.Tensor):
    """An array that a `Module` counts among its parameters. It shares the data of the array it is made from."""

    __module__ = "arrayx.nn"
    _grad_is_copied = False  # as in PyTorch, a copy of a model starts without gradients

    def __new__(cls, data: Array, requires_grad: bool = True) -> Self:
        if not isinstance(data, Array):
            raise TypeError(f"Parameter: expected an Array, not {type(data).__name__}; use tensor()")
        parameter = as_new_leaf(data, "Parameter").as_subclass(cls)
        parameter.requires_grad_(requires_grad)
        return parameter

    def __init__(self, data: Array, requires_grad: bool = True) -> None:
        pass


def new_parameter(shape: Sequence[int], device: Any, dtype: Any) -> Parameter:
    return Parameter(ax.empty(shape, dtype=parameter_dtype(dtype), device=device))


class IncompatibleKeys(NamedTuple):
    """The keys that `load_state_dict` did not find, and those that it had no place for."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _unique(named: Iterable[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    seen = set()
    for name, value in named:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value


def _as_output(value: Any) -> Any:
    """What a module returns is a `Tensor`, also if it has no parameter to take the kind from."""
    return ax.as_tensor(value) if type(value) is not ax.Tensor and isinstance(value, Array) else value


def _untracked(value: Any) -> Any:
    """PyTorch hands out the values of a parameter only once it is detached."""
    return value.detach() if getattr(value, "requires_grad", False) else value


def _adopted(value: Any) -> Array:
    """An array that shares the memory of a value, whatever the default device is."""
    with ax.default_device("cpu"):
        return ax.asarray(_untracked(value)).detach()


def _places(module: Module, ids: Container[int]) -> list[tuple[dict[str, Any], dict[str, Any], str, Any]]:
    """Where some arrays are members: the attributes and the registry of a module, the name, and the array."""
    return [
        (vars(part), registry, name, x)
        for part in module.modules()
        for registry in (part._parameters, part._buffers)
        for name, x in registry.items()
        if id(x) in ids
    ]


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _stored(modules: Iterable[tuple[str, Module]]) -> dict[str, Array]:
    """The parameters and persistent buffers of some modules, given with their dotted names."""
    return {
        _joined(path, name): x
        for path, module in modules
        for name, x in (module._parameters | module._buffers).items()
        if x is not None and not (name in module._transient and name in module._buffers)
    }


class Module(Followed):
    """The base of layers and models: assign parameters and modules as attributes, and define `forward`."""

    __module__ = "arrayx.nn"

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("arrayx.") and "__init__" in vars(cls):
            cls.__init__ = explaining(cls.__init__)  # type: ignore[method-assign]

    @explaining
    def __init__(self) -> None:
        # Members are ordinary attributes too, so that reading one costs nothing extra.
        vars(self).update(_parameters={}, _buffers={}, _modules={}, _transient=set(), _training=True)
        vars(self).update(_forward_pre_hooks={}, _forward_hooks={}, _backward_hooks={})

    _parameters: dict[str, Array | None]
    _buffers: dict[str, Array | None]
    _modules: dict[str, Module | None]
    _transient: set[str]
    _forward_pre_hooks: dict[int, Callable[..., Any]]
    _forward_hooks: dict[int, Callable[..., Any]]
    _backward_hooks: dict[int, Callable[..., Any]]

    # Members.

    def _register(self, registry: str, name: str, value: object, kind: type) -> None:
        owner, own = type(self).__name__, vars(self)
        if registry not in own:
            raise AttributeError(f"{owner}: call super().__init__() before assigning {name!r}")
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"{owner}: {name!r} must be {kind.__name__} or None, not {type(value).__name__}; {way_to(kind, value)}"
            )
        if not isinstance(name, str) or not name or "." in name or hasattr(Module, name):
            raise KeyError(
                f"{owner}: {name!r} cannot name a member: it is empty, has a dot, or Module uses it"
            )
        for other in {"_parameters", "_buffers", "_modules"} - {registry}:
            own[other].pop(name, None)
        own[registry][name] = own[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, as assigning one to an attribute does."""
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Array | None, persistent: bool = True) -> None:
        """Add an array that moves with the module and, if `persistent`, is in its `state_dict`."""
        self._register("_buffers", name, tensor, Array)
        (self._transient.discard if persistent else self._transient.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child, as assigning one to an attribute does."""
        self._register("_modules", name, module, Module)

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if isinstance(value, Module):
            self.add_module(name, value)
        elif isinstance(value, Parameter) or name in own.get("_parameters", ()):
            self.register_parameter(name, value)
        elif name in own.get("_modules", ()):
            self.add_module(name, value)
        elif name in own.get("_buffers", ()):
            self._register("_buffers", name, value, Array)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        for registry in (self._parameters, self._buffers, self._modules):
            registry.pop(name, None)

    def _walk(self, prefix: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Every path to this module and those below it. A shared one comes once for each."""
        yield prefix, self
        above = (*above, id(self))
        for name, child in self._modules.items():
            if child is not None and id(child) not in above:
                yield from child._walk(_joined(prefix, name), above)

    def _members(self, registry: str, prefix: str, recurse: bool) -> Iterator[tuple[str, Array]]:
        for path, module in self._walk(prefix) if recurse else [(prefix, self)]:
            for name, value in getattr(module, registry).items():
                if value is not None:
                    yield _joined(path, name), value

    def named_modules(self, *, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module and all below it, each once, with their dotted names."""
        return _unique(self._walk(prefix))

    def modules(self) -> Iterator[Module]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below this one, with their names."""
        return _unique((name, child) for name, child in self._modules.items() if child is not None)

    def children(self) -> Iterator[Module]:
        """The modules directly below this one."""
        return (child for _, child in self.named_children())

    def named_parameters(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Array]]:
        """Each parameter once, with its dotted name."""
        return _unique(self._members("_parameters", prefix, recurse))

    def parameters(self, recurse: bool = True) -> Iterator[Array]:
        """Each parameter once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Array]]:
        """Each buffer once, with its dotted name."""
        return _unique(self._members("_buffers", prefix, recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Array]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on every module, children before their parent. Returns this module."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    # Modes, gradients and devices.

    @property
    def training(self) -> bool:
        """Whether the module is in training mode."""
        return self._training

    @training.setter
    def training(self, mode: bool) -> None:
        self._training: bool = mode

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in training mode, or out of it. Returns this module."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter. Returns this module."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or fill it with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.detach().zero_()

    def to(self, *targets: Any, device: Any = None, dtype: Any = None, non_blocking: bool = False) -> Self:
        """Move the parameters and buffers to a device, and cast the floating ones, in place. Returns this module.

        A real dtype leaves complex arrays as they are, and integers and booleans are never cast.
        """
        for target in targets:
            if isinstance(target, Array):
                device, dtype = target.device, target.dtype
            elif isinstance(target, ax.device | str):
                device = target
            else:
                dtype = target
        if dtype is not None and not ax.isdtype(dtype, ("real floating", "complex floating")):
            raise TypeError(f"to: a module can only be cast to a floating dtype, not {dtype}")
        to_complex = dtype is not None and ax.isdtype(dtype, "complex floating")
        for x in (*self.parameters(), *self.buffers()):
            wanted = dtype if x.is_floating_point() or (x.dtype.kind == "c" and to_complex) else None
            grad = x.grad
            x.data = x.detach().to(device=device, dtype=wanted)
            if grad is not None:
                x.grad = grad.detach().to(x)
        return self

    def cpu(self) -> Self:
        """`to("cpu")`."""
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        """Move to a GPU, by default the first."""
        return self.to("cuda" if device is None else f"cuda:{device}" if isinstance(device, int) else device)

    def float(self) -> Self:
        """`to(float32)`."""
        return self.to(ax.float32)

    def double(self) -> Self:
        """`to(float64)`."""
        return self.to(ax.float64)

    def half(self) -> Self:
        """`to(float16)`."""
        return self.to(ax.float16)

    def bfloat16(self) -> Self:
        """`to(bfloat16)`."""
        return self.to(ax.bfloat16)

    # State.

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Array]:
        """The parameters and persistent buffers by dotted name. They share the module's data, not its history."""
        return {prefix + name: x if keep_vars else x.detach() for name, x in _stored(self._walk("")).items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy in values from any device, NumPy or PyTorch. If a key or a shape is wrong, nothing changes.

        With `assign`, the module takes the arrays themselves, with their dtypes and devices, so it may have been made
        on "meta". Its parameters are then new objects: make the optimiser afterwards. Shared ones stay shared.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a mapping, not {type(state_dict).__name__}")
        own = _stored(self._walk(""))  # a subclass's `state_dict` may leave some out
        keys = IncompatibleKeys(
            [k for k in own if k not in state_dict], [k for k in state_dict if k not in own]
        )
        # In CPython 3.13, an interrupt at a comprehension's `if` would skip the end of the block.
        present = [(name, x) for name, x in own.items() if name in state_dict]
        with ax.no_grad():
            given = {
                name: _adopted(state_dict[name])
                if assign
                else ax.asarray(_untracked(state_dict[name]), dtype=x.dtype, device=x.device, copy=True)
                for name, x in present
            }
        faults = [
            f"{kind.replace('_', ' ')} {names}" for kind, names in keys._asdict().items() if names and strict
        ]
        faults += [
            f"{name!r} has shape {x.shape}, not {own[name].shape}"
            for name, x in given.items()
            if x.shape != own[name].shape
        ]
        if faults:
            raise RuntimeError(
                f"load_state_dict: it does not fit {type(self).__name__}: {'; '.join(faults)}; "
                "build the model as it was when saved, or pass only the entries that fit with strict=False"
            )
        with ax.no_grad():
            if assign:
                self._replace([(own[name], x) for name, x in given.items()])
                return keys
            if any(own[k].device == "meta" != getattr(state_dict[k], "device", None) for k in given):
                raise RuntimeError("load_state_dict: a module on meta keeps no values; pass assign=True")
            for name, x in given.items():
                own[name].copy_(x)
        return keys

    def _replace(self, pairs: Iterable[tuple[Array, Array]]) -> None:
        """Put the second of each pair wherever the first is a parameter or a buffer."""
        new = {
            id(old): Parameter(x, old.requires_grad) if isinstance(old, Parameter) else x for old, x in pairs
        }
        for attributes, registry, name, old in _places(self, new):
            attributes[name] = registry[name] = new[id(old)]

    # Calls and hooks.

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. What it returns replaces the positional arguments."""
        return RemovableHandle(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. What it returns replaces the output."""
        return RemovableHandle(self._forward_hooks, hook)

    def register_full_backward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` in the backward pass. It may return a new `grad_input`.

        Both are tuples, with None for whatever is not an array that requires grad.
        """
        return RemovableHandle(self._backward_hooks, hook)

    forward: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            forward, hooked = (
                self.forward,
                self._forward_pre_hooks or self._forward_hooks or self._backward_hooks,
            )
        except AttributeError:
            way = "; loop over the modules that it holds, or use Sequential" * hasattr(self, "__getitem__")
            raise NotImplementedError(
                f"{type(self).__name__}: a module must define forward(), and call super().__init__(){way}"
            ) from None
        since = _substitutions.count
        if _substitutions.holders:
            _substitutions.check(self, since)
        output = (_with_hooks if hooked else _run)(self, forward, args, kwargs)
        if _substitutions.holders or _substitutions.count != since:
            _substitutions.check(self, since)
        return output

    def _called_as(self, compiled: Callable[..., Any], remake: Callable[[Any], Any]) -> Self:
        """What `compile` returns: a module with these very members, whose calls go to `compiled`."""
        members = {
            "__call__": staticmethod(compiled),
            "__reduce_ex__": lambda _, protocol: (remake, (self,)),
            "__module__": type(self).__module__,
            "__wrapped__": self,
        }
        proxy: Self = object.__new__(type(type(self).__name__, (type(self),), members))
        object.__setattr__(proxy, "__dict__", vars(self))
        return proxy

    _shown: tuple[str, ...] = ()  # the attributes that `extra_repr` lists

    def extra_repr(self) -> str:
        """The settings to show in `repr`."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def __repr__(self) -> str:
        lines = [
            *self.extra_repr().splitlines(),
            *(f"({name}): {child!r}" for name, child in self._modules.items()),
        ]
        body = "\n".join(lines)
        if self._modules or len(lines) > 1:
            body = f"\n{textwrap.indent(body, '  ')}\n"
        return f"{type(self).__name__}({body})"


def _run(module: Module, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return _as_output(forward(*args, **kwargs))
    except MISTAKES as error:
        explain(error, module, args)
        raise


def _with_hooks(
    module: Module, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    for hook in list(module._forward_pre_hooks.values()):
        changed = hook(module, args)
        if changed is not None:
            args = changed if isinstance(changed, tuple) else (changed,)
    backward = None
    if module._backward_hooks and ax.is_grad_enabled():
        backward = BackwardHooks(module, list(module._backward_hooks.values()))
        args = backward.watch_inputs(args)
    output = _run(module, forward, args, kwargs)
    for hook in list(module._forward_hooks.values()):
        changed = hook(module, args, output)
        if changed is not None:
            output = changed
    return output if backward is None else backward.watch_output(output)


def functional_call(
    module: Module, arrays: Mapping[str, Array], args: Any = (), kwargs: Mapping[str, Any] | None = None
) -> Any:
    """Call `module` with some parameters and buffers replaced, by name. `grad` and `vmap` can then act on them.

    Threads that do this to one module take turns. A plain call of it in another thread raises meanwhile.
    """
    parts = [part for part in module.modules() if part._modules or part._parameters or part._buffers]
    with _substitutions.exclusively(parts):
        own = dict([*module._members("_parameters", "", True), *module._members("_buffers", "", True)])
        if unknown := [name for name in arrays if name not in own]:
            raise KeyError(f"functional_call: {type(module).__name__} has no parameter or buffer {unknown}")
        replacements: dict[int, Array] = {}
        for name, x in arrays.items():
            if replacements.setdefault(id(own[name]), x) is not x:
                raise ValueError(f"functional_call: {name!r} is tied to another of the names; pass only one")
        places = _places(module, replacements)
        try:
            for attributes, registry, name, x in places:
                attributes[name] = registry[name] = replacements[id(x)]
            return module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
        finally:
            for attributes, registry, name, x in places:
                attributes[name] = registry[name] = x
