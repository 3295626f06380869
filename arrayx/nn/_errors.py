"""Putting an error from a layer in the terms of the model. All of this runs only once something has failed."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import traceback
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from arrayx import Array

if TYPE_CHECKING:
    from arrayx.nn._module import Module

MISTAKES = ValueError, TypeError, IndexError, AttributeError, RuntimeError
_OPERATION = re.compile(r"(\w+|multi-head attention): ")
_PLACE = "In the layer "


def _comes_from_user(error: Exception) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames}
    return not packages <= {"arrayx", "numpy"} or " (deferred from " in str(error)


def _rename(error: Exception, name: str) -> None:
    if error.args == (message := str(error),):
        found = _OPERATION.match(message)
        error.args = (f"{name}: {message[found.end() if found else 0 :]}",)


def _with_parameters(error: Exception, name: str, method: Callable[..., Any]) -> bool:
    """Python names the class that defines a method, which may be a private base. False for any other error."""
    found = re.match(rf"[\w.]+\.{method.__name__}(\(\) [^;]*)$", str(error))
    if found:
        known = [parameter for parameter in inspect.signature(method).parameters if parameter != "self"]
        error.args = (f"{name}.{method.__name__}{found[1]}; it takes {', '.join(known) or 'nothing'}",)
    return bool(found)


def explaining(init: Callable[..., None]) -> Callable[..., None]:
    """The constructor of a layer, with errors that name the layer."""

    @functools.wraps(init)
    def construct(self: Module, /, *args: Any, **kwargs: Any) -> None:
        try:
            init(self, *args, **kwargs)
        except (ValueError, TypeError) as error:
            name, way = type(self).__name__, "; make the layer first, and then call it on arrays"
            if not _comes_from_user(error) and not _with_parameters(error, name, init):
                if _OPERATION.match(str(error)):
                    _rename(error, name)
            elif any(isinstance(x, Array) for x in args) and "positional argument" in str(error):
                error.args = (str(error).removesuffix(way) + way,)
            raise

    return construct


def not_an_array(value: object) -> str:
    """What to say of such an input."""
    way = "convert it with asarray()"
    if isinstance(value, tuple) and any(isinstance(part, Array) for part in value):
        way = "recurrent and attention layers return a pair, so pass on its first item"
    elif value is None:
        way = "see that forward() returns its result"
    elif hasattr(value, "forward"):
        way = "make the layer first, and then call it on arrays"
    return f"a layer takes an Array, not {type(value).__name__}; {way}"


def way_to(kind: type, value: object) -> str:
    """How to make a member of some kind from what was given in its place."""
    if issubclass(kind, Array):
        return (
            "convert it with asarray()"
            if kind is Array
            else "wrap it in Parameter(), or copy_() it under no_grad()"
        )
    if isinstance(value, type):
        return f"make the layer, as in {value.__name__}()"
    return "unpack it with *" if isinstance(value, list | tuple) else "call it from a Module's forward()"


def _described(value: object) -> str:
    if isinstance(value, Array):
        return f"{value.dtype.name} of shape {value.shape} on {value.device}"
    return type(value).__name__


def _pytorch_habit(error: Exception) -> str:
    """Advice for the spellings that Python refuses before arrayx sees them."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if str(error) == "'int' object is not callable" and "size" in frame.f_code.co_names:
        return " Only a Tensor's size can be called: make the input with tensor() or as_tensor(), or use x.shape[0]."
    return ""


def explain(error: Exception, module: Module, args: Sequence[Any]) -> None:
    """Name the layer in an error that its call has caught, and note where in the model it is."""
    with contextlib.suppress(Exception):  # a model that is badly made must still raise its own error
        if not (_comes_from_user(error) or hasattr(module, "__getitem__")):
            _name_layer(error, module, args)
        own, *frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        calls = [frame.f_locals for frame in frames if frame.f_code is own.f_code]
        _note_place(error, module, *((calls[-1]["module"], calls[-1]["args"]) if calls else (module, args)))


def _name_layer(error: Exception, layer: Module, args: Sequence[Any]) -> None:
    name, given = type(layer).__name__, getattr(error, "obj", layer)
    if isinstance(given, list | tuple | int | float | np.ndarray) and any(x is given for x in args):
        error.args = (not_an_array(given),)
    if not _with_parameters(error, name, layer.forward):
        _rename(error, name)


def _note_place(error: Exception, model: Module, layer: Module, args: Sequence[Any]) -> None:
    path = next(path for path, part in model.named_modules(prefix=type(model).__name__) if part is layer)
    kind = f"{type(layer).__name__}({layer.extra_repr()})"
    place = kind if layer is model else f"{path}, a {kind}"
    inputs = " and ".join(map(_described, args)) or "no positional argument"
    notes = [note for note in getattr(error, "__notes__", ()) if not note.startswith(_PLACE)]
    error.__notes__ = [*notes, f"{_PLACE}{place}, which was given {inputs}.{_pytorch_habit(error)}"]
