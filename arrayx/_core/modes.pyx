"""Per-thread state that changes what an operation does.

A compiled `__enter__` or `__exit__` cannot be interrupted, so Ctrl-C leaves no mode on.
"""

import sys
import threading

cimport cython
from cpython.dict cimport PyDict_GetItem
from cpython.object cimport PyObject, PyObject_GenericGetAttr

from arrayx._base.call_sites import PACKAGE
from arrayx._base.devices import CPU, as_device
from arrayx._base.settings import COMPILE, DEVICE, ENVIRONMENT, FAST_PATHS


cdef extern from "Python.h":
    PyObject* PyEval_GetGlobals()
    void* PyThreadState_Get()
    unsigned long long PyThreadState_GetID(void*)


@cython.final
cdef class Modes:
    def __cinit__(self):
        self.grad = self.screening = True
        self.autocast = self.hooks = self.observers = self.earlier_grad = ()


cdef object by_thread = threading.local(), cpu = CPU, last_host = None
cdef object environment = ENVIRONMENT, compile_key = COMPILE.key, device_key = DEVICE.key
cdef unsigned long long last_thread = 0
cdef Modes last_modes = None


cdef Modes current():
    global last_thread, last_modes
    cdef unsigned long long thread = PyThreadState_GetID(PyThreadState_Get())
    cdef Modes found = last_modes
    if thread != last_thread or found is None:
        found = by_thread.__dict__.get("modes") or by_thread.__dict__.setdefault("modes", Modes())
        before, last_thread, last_modes = last_modes, thread, found
        del before
    return found


@cython.final
cdef class CurrentModes:
    def __getattribute__(self, name):
        return PyObject_GenericGetAttr(self if (<str>name)[0] == "_" else current(), name)

    def __setattr__(self, name, value):
        setattr(current(), name, value)

    def __reduce__(self):
        return "modes"  # cloudpickle takes it along with the closure that a transform returns


@cython.final
cdef class Switch:
    """`fast` says that no thread has a recording, a hook, a checkpoint or `autocast`, which see every operation."""

    def __cinit__(self):
        self.diversions = FAST_PATHS.get() != "1"
        self.fast = not self.diversions

    def diverted(self):
        return self

    def __enter__(self):
        self.diversions, self.fast = self.diversions + 1, False

    def __exit__(self, *exception):
        self.diversions -= 1
        self.fast = not self.diversions


modes = CurrentModes()
switch = Switch()


@cython.final
@cython.no_gc_clear
cdef class setting:
    """Changes one of this thread's modes for the length of a `with` block."""

    cdef object name, value, before
    cdef Modes changed

    def __init__(self, name, value):
        self.name, self.value = name, value

    def __enter__(self):
        self.before = getattr(current(), self.name)
        setattr(current(), self.name, self.value)
        self.changed = current()

    def __exit__(self, *exception):
        self.changed = None
        setattr(current(), self.name, self.before)

    def __dealloc__(self):
        # In CPython 3.13, an interrupt at a loop's jump back can leave a `with` block without `__exit__` (gh-130279).
        if self.changed is not None:
            setattr(self.changed, self.name, self.before)


cdef class GradScope:
    """A block with `grad` as `_enabled` says, and `inference` as `_inference` does unless that is None."""

    def __enter__(self):
        cdef Modes own = current()
        enabled, inference = self._enabled, self._inference
        if self._undone is not None:
            own.grad, self._undone = self._undone, None
        own.earlier_grad = own.grad, own.inference, own.earlier_grad
        if inference is not None:
            own.inference = inference
        own.grad = enabled and not own.inference

    def __exit__(self, *exception):
        cdef Modes own = current()
        own.grad, own.inference, own.earlier_grad = own.earlier_grad


cdef object last_file = None
cdef bint was_ours = False


cdef bint is_for_user() except -1:
    """`wants_dialect` for a compiled method, which has no frame of its own."""
    global last_file, was_ours
    cdef PyObject* names = PyEval_GetGlobals()
    cdef PyObject* file = PyDict_GetItem(<object>names, "__file__") if names else NULL
    if file and <object>file is not last_file:
        last_file, was_ours = <object>file, type(<object>file) is str and (<object>file).startswith(PACKAGE)
    return not (file and was_ours) and not current().neutral


def wants_dialect():
    """Whether the caller of the method that asks is a user's code.

    arrayx's own code, and a library's under dispatch, serves every kind of array. For those, an operator or an element
    is as the standard has it, in whichever dialect.
    """
    caller = sys._getframe().f_back
    return not (current().neutral or (caller is not None and caller.f_code.co_filename.startswith(PACKAGE)))


def in_transform():
    """Whether this thread is inside a function of `grad`, `jvp`, `vmap` or `compile`."""
    return bool(current().transforms) or current().trace is not None or current().unrecorded


cpdef object current_device():
    """Where arrays go that are created without `device=`."""
    device = current().device
    if device is None:
        return as_device(DEVICE.get(), "ARRAYX_DEVICE") if device_key in environment else cpu
    return device


cpdef bint is_recorded(object device) except -1:
    global last_host
    if device is cpu:
        return False
    if device is not last_host and not device._host:
        return True
    last_host = device
    return compile_key in environment and COMPILE.get() in ("always", "record")
