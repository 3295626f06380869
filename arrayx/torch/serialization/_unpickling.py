"""Reading the pickle of a file: with only the names on an allow-list, or for a trusted file with all."""

from __future__ import annotations

import contextlib
import pickle
import sys
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, ClassVar

import arrayx as ax
from arrayx._kinds.tensor.sizes import Size
from arrayx.torch.serialization._format import DTYPES, STORAGES
from arrayx.torch.serialization._tensors import REBUILDERS, Damaged, StorageType, counts

_added: list[Any] = []


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` call these functions and make these classes. A pair gives one of them the name that a file has."""
    _added.extend(safe_globals)


def get_safe_globals() -> list[Any]:
    """What has been added."""
    return list(_added)


def clear_safe_globals() -> None:
    """Forget what has been added."""
    _added.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals` for the length of a `with` block."""
    given = list(safe_globals)
    _added.extend(given)
    try:
        yield
    finally:
        for entry in given:
            with contextlib.suppress(ValueError):
                _added.remove(entry)


def _added_by_name() -> dict[str, Any]:
    named = {}
    for entry in _added:
        if isinstance(entry, tuple):
            named[entry[1]] = entry[0]
            continue
        named[f"{entry.__module__}.{entry.__qualname__}"] = entry
        if entry.__module__.startswith("arrayx.torch") and hasattr(entry, "__wrapped__"):
            inner = entry.__wrapped__  # which arrayx's own layers hold
            named[f"{inner.__module__}.{inner.__qualname__}"] = inner
    return named


def _size(sizes: Any) -> Size:
    return Size(counts(sizes, "sizes"))


def _device(kind: Any, index: Any = None) -> Any:
    """A device, or its name if this machine lacks it."""
    name = str(kind) if index is None else f"{kind}:{index}"
    try:
        return ax.device(name)
    except (RuntimeError, ValueError):
        return name


def _encoded(text: Any, encoding: Any) -> bytes:
    """How the second protocol spells bytes."""
    if type(text) is not str or encoding != "latin1":
        raise Damaged("bytes are not written as Latin-1 text")
    return text.encode("latin1")


def _bytes(data: Any = b"") -> bytes:
    if type(data) is not bytes:  # a number would ask for that much memory
        raise Damaged("bytes are not written as such")
    return data


_BUILT_IN = {
    "dict": dict,
    "set": set,
    "frozenset": frozenset,
    "complex": complex,
    "bytes": _bytes,
    "bytearray": lambda *data: bytearray(_bytes(*data)),
}
_OF_PYTORCH: dict[str, Any] = {
    **REBUILDERS,
    **{f"torch.{name}": dtype for name, dtype in DTYPES.items()},
    **{
        f"{home}.{name}": StorageType(dtype)
        for name, dtype in STORAGES.items()
        for home in ("torch", "torch.cuda")
    },
    "torch.storage.UntypedStorage": StorageType(ax.uint8),
    "torch.Size": _size,
    "torch.device": _device,
    "torch.Tensor": ax.Tensor,
    "torch.nn.parameter.Parameter": ax.nn.Parameter,
}
_ALLOWED = {
    **_OF_PYTORCH,
    **{f"{home}.{name}": kind for name, kind in _BUILT_IN.items() for home in ("builtins", "__builtin__")},
    "collections.OrderedDict": OrderedDict,
    "collections.Counter": Counter,
    "_codecs.encode": _encoded,
}


def _of_the_facade(module: str, name: str) -> Any:
    """What stands for one of PyTorch's names here, or None. Only modules that are loaded already are looked into."""
    return vars(sys.modules.get(f"arrayx.{module}", object)).get(name)


class Trusting(pickle._Unpickler):  # Python's own implementation, whose instructions can be replaced
    """Unpickles anything, with arrayx's classes and functions in the place of PyTorch's."""

    def __init__(self, file: IO[bytes], storage: Callable[[Any], Any], **options: Any) -> None:
        super().__init__(file, **{"encoding": "utf-8", **options})
        self.persistent_load = storage  # type: ignore[method-assign, assignment]

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "torch":
            return super().find_class(module, name)
        found = _OF_PYTORCH.get(f"{module}.{name}", _of_the_facade(module, name))
        if found is None:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, which arrayx does not have")
        return found


class Restricted(Trusting):
    """Calls only what is on the allow-list, and changes only the objects that those calls have made."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(self, file: IO[bytes], storage: Callable[[Any], Any], **options: Any) -> None:
        super().__init__(file, storage, **options)
        self._added, self._found = _added_by_name(), dict[int, Any]()

    def find_class(self, module: str, name: str) -> Any:
        found = self._added.get(f"{module}.{name}", _ALLOWED.get(f"{module}.{name}"))
        if found is None and module.partition(".")[0] == "torch":
            ours = super().find_class(module, name)
            found = next((entry for entry in self._added.values() if entry is ours), None)
        if found is None:
            raise pickle.UnpicklingError(
                f"it names {module}.{name}, which could run any code, and weights_only=True does not allow that. If "
                "you trust the file, pass it to serialization.add_safe_globals(), or load with weights_only=False"
            )
        self._found[id(found)] = found
        return found

    def _check_call(self, function: Any) -> None:
        if id(function) not in self._found or function is ax.Tensor:
            raise Damaged(f"it calls a {type(function).__name__} that is not on the allow-list")

    def _reduce(self) -> None:
        self._check_call(self.stack[-2])
        super().load_reduce()  # type: ignore[misc]

    def _new(self) -> None:
        self._check_call(self.stack[-2])
        super().load_newobj()  # type: ignore[misc]

    def _build(self) -> None:
        target, state = self.stack[-2:]
        if (
            type(target) is OrderedDict
            and isinstance(state, dict)
            and not any(hasattr(target, key) for key in state)
        ):
            vars(target).update(self.stack.pop())  # a state dict's `_metadata`
        elif id(target) not in self._found and any(type(target) is entry for entry in self._added.values()):
            super().load_build()  # type: ignore[misc]
        else:
            raise pickle.UnpicklingError(
                f"it sets the state of a {type(target).__name__}, which weights_only=True does not allow. If you "
                "trust the file, pass that class to serialization.add_safe_globals()"
            )

    def _refuse(self) -> None:
        raise Damaged("it has an instruction that PyTorch never writes")

    dispatch.update({pickle.REDUCE[0]: _reduce, pickle.NEWOBJ[0]: _new, pickle.BUILD[0]: _build})
    dispatch.update(
        dict.fromkeys(
            pickle.INST + pickle.OBJ + pickle.NEWOBJ_EX + pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _refuse
        )
    )


class _Nothing:
    """Stands for any class or function, and takes whatever a pickle does to its result."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    __call__ = __setstate__ = __setitem__ = append = extend = add = __init__


class Surveying(Trusting):
    """Goes through a pickle only to meet its storages. Nothing is imported or called."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        found = _OF_PYTORCH.get(f"{module}.{name}")
        return found if isinstance(found, StorageType) else _Nothing

    def _build(self) -> None:
        self.stack.pop()

    dispatch[pickle.BUILD[0]] = _build
    dispatch.update(dict.fromkeys(pickle.EXT1 + pickle.EXT2 + pickle.EXT4, Restricted._refuse))
