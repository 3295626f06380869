"""Per-thread state that changes what an operation does.

A compiled `__enter__` or `__exit__` cannot be interrupted, so Ctrl-C leaves no mode on.
"""

import sys
import threading

cimport cython
from cpython.dict cimport PyDict_GetItem
from cpython.object cimport PyObject

from arrayx._base.call_sites import PACKAGE
from arrayx._base.devices import CPU, as_device
from arrayx._base.settings import DEVICE, FAST_PATHS


cdef extern from "Python.h":
    PyObject* PyEval_GetGlobals()


class Modes(threading.local):
    """modes.pyi says what each means."""

    grad = screening = True
    inference = as_written = neutral = batching = draws_refused = unrecorded = anomaly = False
    device = trace = region = row = None
    autocast = hooks = observers = earlier_grad = ()
    transforms = 0

    def __reduce__(self):
        return "modes"  # cloudpickle takes it along with the closure that a transform returns


@cython.final
cdef class Switch:
    """Whether operations may bypass `bind`. One flag for all threads, since a thread-local costs more."""

    def __init__(self):
        self.diversions = FAST_PATHS.get() != "1"
        self.fast = not self.diversions

    def diverted(self):
        return self

    def __enter__(self):
        self.diversions, self.fast = self.diversions + 1, False

    def __exit__(self, *exception):
        self.diversions -= 1
        self.fast = not self.diversions


modes = Modes()
switch = Switch()
cdef object own_modes = modes


@cython.final
cdef class setting:
    """Changes one of this thread's modes for the length of a `with` block."""

    cdef object name, value, before

    def __init__(self, name, value):
        self.name, self.value = name, value

    def __enter__(self):
        self.before = getattr(own_modes, self.name)
        setattr(own_modes, self.name, self.value)

    def __exit__(self, *exception):
        setattr(own_modes, self.name, self.before)


cdef class GradScope:
    """A block with `grad` as `_enabled` says, and `inference` as `_inference` does unless that is None."""

    def __enter__(self):
        enabled, inference = self._enabled, self._inference
        if self._undone is not None:
            own_modes.grad, self._undone = self._undone, None
        own_modes.earlier_grad = own_modes.grad, own_modes.inference, own_modes.earlier_grad
        if inference is not None:
            own_modes.inference = inference
        own_modes.grad = enabled and not own_modes.inference

    def __exit__(self, *exception):
        own_modes.grad, own_modes.inference, own_modes.earlier_grad = own_modes.earlier_grad


cdef object last_file = None
cdef bint was_ours = False


cdef bint is_for_user() except -1:
    """`wants_dialect` for a compiled method, which has no frame of its own."""
    global last_file, was_ours
    cdef PyObject* names = PyEval_GetGlobals()
    cdef PyObject* file = PyDict_GetItem(<object>names, "__file__") if names else NULL
    if file and <object>file is not last_file:
        last_file, was_ours = <object>file, type(<object>file) is str and (<object>file).startswith(PACKAGE)
    return not (file and was_ours) and not own_modes.neutral


def wants_dialect():
    """Whether the caller of the method that asks is a user's code.

    arrayx's own code, and a library's under dispatch, serves every kind of array. For those, an operator or an element
    is as the standard has it, in whichever dialect.
    """
    caller = sys._getframe().f_back
    return not (own_modes.neutral or (caller is not None and caller.f_code.co_filename.startswith(PACKAGE)))


def in_transform():
    """Whether this thread is inside a function of `grad`, `jvp`, `vmap` or `compile`."""
    return bool(own_modes.transforms) or own_modes.trace is not None or own_modes.unrecorded


def current_device():
    """Where arrays go that are created without `device=`."""
    return own_modes.device or (CPU if DEVICE.entry() is None else as_device(DEVICE.get(), "ARRAYX_DEVICE"))
