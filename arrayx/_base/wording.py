"""Putting an error in the user's terms. All of this runs only once something has failed.

A message starts with the name of an operation, which may be one that the user's call is made of.
"""

from __future__ import annotations

import inspect
import re
import traceback
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from numpy.exceptions import AxisError
from numpy.linalg import LinAlgError

from arrayx._base.call_sites import CallSite, call_site

E = TypeVar("E", bound=BaseException)


class TorchError(ValueError, RuntimeError):
    """A `ValueError` in a program of PyTorch's, which catches it as a `RuntimeError`."""


class TorchLinAlgError(TorchError, LinAlgError):
    """The same for a failed factorisation."""


MISTAKES = ValueError, TypeError, IndexError
_IN_TORCH: dict[type, type[Exception]] = {ValueError: TorchError, LinAlgError: TorchLinAlgError}
_PLAIN = *MISTAKES, LinAlgError, *_IN_TORCH.values()  # their message is their only argument
_OPERATION = re.compile(r"\w+: ")
_OF_A_SIGNATURE = re.compile(r"[\w.]+\(\) (got|takes|missing) ")
_RECORDED = " (deferred from {})"
# The way out, after words that are Python's or NumPy's.
_WAYS = {
    r"Cannot interpret '\d+' as a data type$": "several sizes or numbers go in one tuple or list",
    r"Cannot interpret '(True|False)' as a data type$": "give keepdims= and other options by name",
    r"'float' object cannot be interpreted as an integer$": "divide with //, or take int() of it",
}
_SYNONYMS = (
    {"axis", "axes", "dim", "dims"},
    {"keepdims", "keepdim", "keep_dims"},
    {"correction", "ddof", "unbiased"},
    {"shape", "size", "newshape"},
    {"descending", "reverse"},
    {"num", "steps"},
    {"ord", "p"},
)


def _reworded(error: E, site: CallSite, always: bool = False) -> E:
    name, message = site.name, str(error)
    if name in (None, "require") or _is_deferred(message):  # the message of `require` is the user's own
        return error
    if isinstance(error, AxisError) and error.axis is not None and error.ndim is not None:
        AxisError.__init__(error, error.axis, error.ndim, name)
        error.args = error.axis, error.ndim, name
    elif type(error) in _PLAIN and (found := _OPERATION.match(message) or _OF_A_SIGNATURE.match(message)):
        error.args = (name + message[len(re.split(r"[:(]", found[0])[0]) :],)
    elif type(error) in _PLAIN and always and not re.search(rf"\b{name}\b", message):
        error.args = (f"{name}: {message}",)
    return error


def named(error: E) -> E:
    """An error that is about to be raised, starting with the name of the user's call in place of its own."""
    if isinstance(error, AxisError) and error.ndim is not None and not hasattr(error, "__notes__"):
        # NumPy builds this message from the attributes, and nothing can be added to its end.
        axes = f"Use an axis from {-error.ndim} to {error.ndim - 1}"
        error.add_note(f"{axes}." if error.ndim else "A 0-d array has no axes; leave the axis out.")
    return _reworded(error, call_site())


def explain(error: Exception, function: Callable[..., Any]) -> None:
    """Reword what a wrapper has caught from its function, unless it comes from code that the user passed in."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    if any(module.partition(".")[0] not in ("arrayx", "numpy") for module in modules):
        return
    message, name = str(error), getattr(function, "__name__", "")
    if _OF_A_SIGNATURE.match(message):
        if not message.startswith(f"{name}("):
            return
        if ";" not in message:
            found = inspect.signature(function).parameters.values()
            known = [p.name for p in found if p.kind != p.VAR_KEYWORD]
            fact, guess, _ = message.partition(". Did you mean")  # Python 3.13 offers a similar spelling
            if way := _synonym(fact, known):
                error.args = (fact + way,)
            elif not guess:
                error.args = (f"{fact}; its parameters are {', '.join(known)}",)
    for words, way in _WAYS.items():
        if re.search(words, message):
            error.args = (f"{message}; {way}",)
    _reworded(named(error), call_site(), always=True)


def raise_for_torch(error: Exception) -> None:
    """Raise a caught error anew, if PyTorch has a `RuntimeError` in its place."""
    if kind := _IN_TORCH.get(type(error)):
        anew = kind(*error.args).with_traceback(error.__traceback__)
        vars(anew).update(vars(error))
        raise anew from error.__cause__


def unexpected_keyword(op: str, keyword: str, known: Collection[str]) -> TypeError:
    """Python's own error, for a function that takes `**options`. `known` need not be all of its parameters."""
    message = f"{op}() got an unexpected keyword argument {keyword!r}"
    return named(TypeError(message + (_synonym(message, known) or f"; help({op}) lists its parameters")))


def _synonym(message: str, parameters: Collection[str]) -> str:
    keyword = message.partition("unexpected keyword argument ")[2].strip("'")
    meant = [name for names in _SYNONYMS if keyword in names for name in parameters if name in names]
    return f"; write {meant[0]}= here" if meant else ""


def _is_deferred(message: str) -> bool:
    return _RECORDED.partition("{")[0] in message


def deferred(error: E, *candidates: CallSite | None) -> E:
    """An error from pending work, with the call that recorded it, or the calls that may have."""
    sites = list(filter(None, candidates))
    if not sites or type(error) not in _PLAIN or _is_deferred(str(error)):
        return error
    if len({site.name for site in sites}) == 1:
        _reworded(error, sites[0])
    error.args = (str(error) + _RECORDED.format(" or ".join(dict.fromkeys(site.line for site in sites))),)
    return error


def undeferred(error: E) -> E:
    """A `deferred` error as cpu has it, if it is raised on the very line that recorded it."""
    if type(error) in _PLAIN:
        error.args = (str(error).removesuffix(_RECORDED.format(call_site().line)),)
    return error


def suspects(error: Exception, recorded: Sequence[tuple[str, CallSite]]) -> list[CallSite]:
    """The sites whose message, in which `{}` is any text, fits an error. Sizes count only if any of them fit."""
    for blank in (r"\{\}", r"\{\}|\d+"):
        found = [
            site
            for message, site in recorded
            if re.match(".*".join(map(re.escape, re.split(blank, message))), str(error))
        ]
        if found:
            return [site for site in found if not site.is_in_backward] or found
    return []
