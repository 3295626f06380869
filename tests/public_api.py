"""The public names and signatures. `python -m tests.public_api` writes them to `public_api.txt`."""

import inspect
import pkgutil
import re
import types
from importlib import import_module
from pathlib import Path

import arrayx

LIST = Path(__file__).with_suffix(".txt")
# A class's own line has its signature, and Python 3.13 gives every named tuple a `__replace__`.
_UNLISTED = ("__init__", "__new__", "__replace__")


def modules():
    names = [found.name for found in pkgutil.walk_packages(arrayx.__path__, "arrayx.")]
    return [arrayx, *(import_module(name) for name in names if "._" not in name)]


def _is_ours(value):
    return getattr(value, "__module__", "").startswith("arrayx")


def _members(cls):
    """What a class of ours has beyond its public bases, operators included."""
    exported = [
        base for base in cls.__mro__[1:] if base.__name__ in ("Array", "Module", "Optimizer", "Device")
    ]
    bases = [
        base for base in cls.__mro__ if _is_ours(base) and not any(issubclass(e, base) for e in exported)
    ]
    names = {name for base in bases for name in vars(base)}
    for name in sorted(names):
        value = inspect.getattr_static(cls, name)
        is_function = hasattr(value, "__code__") or isinstance(value, types.WrapperDescriptorType)
        special = name.endswith("__") and is_function and name not in _UNLISTED
        if special or not name.startswith("_"):
            yield name, value if isinstance(value, property) else getattr(cls, name)


def public():
    """Every public name with its value."""
    for module in modules():
        for name in dir(module):
            if name.startswith("_"):
                continue
            value = getattr(module, name)
            yield f"{module.__name__}.{name}", value
            if inspect.isclass(value) and _is_ours(value) and (value.__name__ == name or name == "device"):
                yield from ((f"{module.__name__}.{name}.{member}", item) for member, item in _members(value))


_LOCAL = re.compile(" at 0x|<module ")  # a repr with an address or a path


class _Shown(str):
    __repr__ = str.__str__


def _signature(value):
    if not callable(value) or not _is_ours(value):
        return ""
    signature = inspect.signature(value)
    parameters = [
        p.replace(annotation=p.empty, default=_Shown("...") if _LOCAL.search(repr(p.default)) else p.default)
        for p in signature.parameters.values()
    ]
    return str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def lines():
    return sorted({f"{name}{_signature(value)}" for name, value in public()})


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in lines()))
