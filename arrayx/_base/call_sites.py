"""Where the user's code entered arrayx, and the name that it used there."""

from __future__ import annotations

import dis
import functools
import os
import sys
from collections.abc import Callable, Container
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# The file of frames that stand between a user and a function. `warnings` skips those with these two words in the name.
UNCOUNTED = "<arrayx, uncounted like importlib._bootstrap>"
_OURS = PACKAGE, UNCOUNTED

F = TypeVar("F", bound=Callable[..., Any])

# Calls a function that a user gave. Its frame is outside the package, so `operator.add` or `numpy.log` has the dialect
# that it would have in the user's own call.
call_for_user = eval(compile("lambda f, /, *args, **kwargs: f(*args, **kwargs)", UNCOUNTED, "eval"), {})

_MODULES = (
    "numpy numpy.linalg numpy.fft linalg fft special stats random nn nn.functional nn.init torch torch.linalg"
)
# What prepares a call, in one Python or another. From 3.13 on, the names of keywords are a constant.
_SETUP = "PUSH_NULL", "KW_NAMES", "PRECALL", "EXTENDED_ARG", "LOAD_CONST"
_AUTOGRAD = PACKAGE + "autograd" + os.sep
# These run the operations of other calls, which their own name would hide.
_RUNNERS = _AUTOGRAD, PACKAGE + "_transforms" + os.sep


class CallSite(NamedTuple):
    """It is cheap to take, and holds no frame. The name and the line are worked out only for an error."""

    code: CodeType
    offset: int
    inside: list[CodeType]  # arrayx's functions that were running, innermost first

    @property
    def line(self) -> str:
        lines = (line for start, end, line in self.code.co_lines() if start <= self.offset < end)
        return f"{self.code.co_filename}:{next(lines, None)}"

    @property
    def is_in_backward(self) -> bool:
        return any(code.co_filename.startswith(_AUTOGRAD) for code in self.inside)

    @property
    def name(self) -> str | None:
        """The public function, method or class that was called. None for an operator or an index."""
        names = []
        for code in self.inside:
            if code.co_filename.startswith(_RUNNERS):
                break
            names.append(code.co_qualname)
        else:
            written = callee(self.code, self.offset)
            if written is None:
                return None
            if written != "forward" and any(name.split(".")[1:] == [written] for name in names):
                return written  # a method of one of our classes
            names.append(written)  # one function may have several names, and only the caller shows which
        return next(filter(_is_public, reversed(names)), None)


def uncounted(function: F) -> F:
    """Keep a function's frames out of the `stacklevel` of warnings, and out of the lines that errors name."""
    function.__code__ = function.__code__.replace(co_filename=UNCOUNTED)
    return function


def call_site() -> CallSite:
    frame, inside = sys._getframe(1), []
    while (code := frame.f_code).co_filename.startswith(_OURS) and (outer := frame.f_back) is not None:
        inside.append(code)
        frame = outer
    return CallSite(code, frame.f_lasti, inside)


def user_frame(skipped: Container[str] = ()) -> FrameType:
    """The innermost frame on the stack that is outside arrayx and the `skipped` modules."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and (
        frame.f_code.co_filename.startswith(PACKAGE) or frame.f_globals.get("__name__", "") in skipped
    ):
        frame = frame.f_back
    return frame


def is_called_as(name: str) -> bool:
    """Whether the user's code is in a call of that name, which, if it is written in C, has no frame of its own."""
    frame = user_frame()
    return name in frame.f_code.co_names and callee(frame.f_code, frame.f_lasti) == name


def is_reading_attribute() -> bool:
    """Whether the user's code is at an expression such as `x.name`, and not in a call that looks the name up."""
    frame = user_frame()
    code, offset = frame.f_code.co_code, frame.f_lasti
    # Python 3.12 points into an instruction's cache once it has specialised the instruction.
    while dis.opname[code[offset]] == "CACHE":
        offset -= 2
    return dis.opname[code[offset]] == "LOAD_ATTR"


def user_line(frame: FrameType | None = None) -> str:
    """The innermost line that is outside arrayx, on the stack or from a frame outwards, as `file:line`."""
    frame = frame or sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_OURS):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _is_public(name: str) -> bool:
    top = sys.modules["arrayx"]
    owners = [top, vars(top).get("Array"), *(sys.modules.get(f"arrayx.{part}") for part in _MODULES.split())]
    return not name.startswith("_") and any(name in vars(owner) for owner in owners if owner)


@functools.lru_cache(256)
def callee(code: CodeType, offset: int) -> str | None:
    """The last name in the expression that an instruction calls: "" if it has none, and None if that is no call."""
    before = [step for step in dis.get_instructions(code) if step.offset <= offset]
    if not before or "CALL" not in before[-1].opname:
        return None
    call = before[-1].positions
    for step in reversed(before) if call and call.col_offset is not None else ():
        # The expression begins where the call does, and ends earlier.
        if step.positions != call and step.opname not in _SETUP and _start(step) == _start(before[-1]):
            return step.argval if step.opname.startswith("LOAD") and isinstance(step.argval, str) else ""
    return ""


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)
