"""Letting NumPy's own function serve a call for which a formula would gain nothing.

That gives NumPy's values, dtypes, memory order, errors and warnings. It takes operands that are on the host and that
nothing follows, up to a size that depends on the function: its *limit*, in bytes.
"""

import math
from functools import update_wrapper
from itertools import zip_longest

import numpy as np

cimport numpy as cnp
from numpy cimport ndarray

from arrayx._core.array cimport ArrayState, wrap
from arrayx._core.dispatch cimport live
from arrayx._core.eager cimport COMMITTED, DIALECT, NUMPY, plain
from arrayx._core.modes cimport Switch, current_device, is_for_user, is_recorded
from arrayx._host.buffers cimport SMALLEST, recycling
from arrayx._host.pending cimport Pending

from arrayx._api.interop.host_calls import mapped, placed, store_written, to_write
from arrayx._base.devices import CPU
from arrayx._base.dtypes import BY_NUMPY, bfloat16
from arrayx._base.wording import MISTAKES
from arrayx._core import modes
from arrayx._core.dispatch import common_device
from arrayx._base.nesting import leaf_types

cnp.import_array()

ANY_SIZE = math.inf  # it does not fuse with its neighbours, so pending operands are computed for it
FUSES = 1 << 20  # from here on, a formula gains more from the executor than its Python costs
GROWS = 2 * math.isqrt(FUSES)  # it fuses, and its result may have the product of its operands' sizes
VIEWS = 0  # it may give a view, which only a formula links to its source

cdef Switch switch = modes.switch
cdef object memmap = np.memmap
cdef dict known_dtypes = BY_NUMPY
cdef int unknown_to_numpy = bfloat16.num

# NumPy cannot find an Array in these, or call back with one.
cdef frozenset constants = frozenset(
    {bool, int, float, complex, str, bytes, range, type, type(None), type(...), type(np._NoValue)}
    | {kind for kind in np.sctypeDict.values() if kind is not np.object_}
    | {type(np.dtype(kind)) for kind in np.sctypeDict.values()}
)


cdef bint are_constants(object items) except -1:
    for item in items:
        if type(item) not in constants:
            return False
    return True


cdef tuple unwrapped(tuple arguments, double limit, list seen):
    """The arguments with ndarrays in the place of Arrays, or None if NumPy should not get one of them.

    `seen` gets each ndarray, after its Array or None.
    """
    cdef list found = None
    cdef Py_ssize_t k
    cdef ArrayState x
    for k in range(len(arguments)):
        value = new = arguments[k]
        if isinstance(value, ArrayState):
            x = <ArrayState>value
            if type(x.pending) is Pending and 8 * x.pending.size >= limit:
                return None
            new = plain(live(x))
            if type(new) is not ndarray or cnp.PyArray_TYPE(<ndarray>new) == unknown_to_numpy:
                return None
            if cnp.PyArray_NBYTES(<ndarray>new) >= limit:
                return None
            seen.append(x)
            seen.append(new)
        elif type(value) in constants:
            continue
        elif type(value) is tuple or type(value) is list:
            if are_constants(value) or (list in map(type, value) and constants.issuperset(leaf_types(value, "array"))):
                continue
            new = unwrapped_inside(value, limit, seen)
            if new is None:
                return None
        elif (type(value) is ndarray or type(value) is memmap) and value.nbytes < limit:
            seen.append(None)
            seen.append(value)
        elif type(value) is not slice or not are_constants((value.start, value.stop, value.step)):
            return None
        if new is not value:
            found = list(arguments) if found is None else found
            found[k] = new
    return arguments if found is None else tuple(found)


cdef extern from "Python.h":
    int Py_EnterRecursiveCall(const char*) except -1
    void Py_LeaveRecursiveCall()


cdef object unwrapped_inside(object items, double limit, list seen):
    Py_EnterRecursiveCall(" in a nested argument")
    try:
        found = unwrapped(tuple(items), limit, seen)
    finally:
        Py_LeaveRecursiveCall()
    return found if found is None or type(items) is tuple else list(found)


cdef bint broadcasts_within(list hosts, double limit) except -1:
    sizes = zip_longest(*[host.shape[::-1] for host in hosts], fillvalue=1)
    return math.prod(map(max, sizes)) * hosts[0].itemsize < limit


def directly(function, args, dict kwargs, double limit, targets=(), bint is_method=False):
    """NumPy's result in NumPy's dialect, or NotImplemented. `targets` are the arrays that the call writes to."""
    return called(function, tuple(args), kwargs, limit, targets, is_method)


cdef object called(object function, tuple args, dict kwargs, double limit, object targets, bint is_method):
    cdef list seen = []
    hosts, options = unwrapped(args, limit, seen) if switch.fast else None, kwargs
    if hosts is None:
        return NotImplemented
    if kwargs:
        values = unwrapped(tuple(kwargs.values()), limit, seen) if kwargs.get("device") is None else None
        if values is None:
            return NotImplemented
        options = dict(zip(kwargs, values)) if seen else kwargs

    cdef ArrayState x
    cdef int traits = 0
    cdef double most = 8, nbytes = 0
    cdef Py_ssize_t k
    device = None
    for k in range(0, len(seen), 2):
        most *= cnp.PyArray_SIZE(<ndarray>seen[k + 1])
        nbytes += cnp.PyArray_NBYTES(<ndarray>seen[k + 1])
        x = <ArrayState>seen[k]
        if x is not None:
            traits |= x._traits
            if device is None:
                device = x.place
            elif x.place is not device:
                device = common_device(function.__name__, [y for y in seen[::2] if y is not None])
    if device is None:
        device = current_device()
        if not (device is CPU or device._host):
            return NotImplemented
    if most >= limit and len(seen) > 2 and not targets and not broadcasts_within(seen[1::2], limit):
        return NotImplemented
    if is_method and traits & DIALECT != NUMPY:
        return NotImplemented

    traits = traits & COMMITTED | NUMPY
    if targets:
        return written(function, args, kwargs, targets, device, traits, seen)
    if nbytes >= SMALLEST:
        result = recycling(function, hosts, options)
    else:
        result = function(*<tuple>hosts, **options) if options else function(*<tuple>hosts)
    if type(result) is ndarray:
        return wrapped(result, device, traits, seen)
    if type(result) in constants:
        return result
    return NotImplemented if type(result) is memmap else with_parts_wrapped(result, {}, device, traits, seen)


cdef object written(object function, tuple args, dict kwargs, object targets, object device, int traits, list seen):
    memories = {id(x): to_write(x, function.__name__) if isinstance(x, ArrayState) else x for x in targets}
    seen[1::2] = [memories.get(id(x), host) for x, host in zip(seen[::2], seen[1::2])]
    of_arrays = {id(x): host for x, host in zip(seen[::2], seen[1::2]) if x is not None}
    hosts, options = mapped((args, kwargs), lambda value: of_arrays.get(id(value), value))
    result = function(*hosts, **options)
    for x in targets:
        if isinstance(x, ArrayState):
            store_written(x, memories[id(x)], function.__name__)
    if type(result) not in constants:
        result = with_parts_wrapped(result, {id(memories[id(x)]): x for x in targets}, device, traits, seen)
    return targets[0] if result is NotImplemented else result  # a view of `out` stands for it


cdef object with_parts_wrapped(object result, dict own, object device, int traits, list seen):
    parts = []

    def part(y):
        if type(y) is ndarray or id(y) in own:
            y = own[id(y)] if id(y) in own else wrapped(y, device, traits, seen)
            parts.append(y is NotImplemented)
        return y

    result = mapped(result, part)
    return NotImplemented if True in parts else result


cdef object wrapped(object result, object device, int traits, list seen):
    """A fresh result as an Array on a device. For a view of an operand it gives NotImplemented."""
    cdef bint is_view = cnp.PyArray_BASE(<ndarray>result) != NULL
    cdef Py_ssize_t k
    for k in range(1, len(seen), 2):
        if result is seen[k] or (is_view and np.may_share_memory(result, seen[k])):
            return NotImplemented
    own = (<ndarray>result).descr
    dtype = known_dtypes.get(own)
    if dtype is not own:
        if own.hasobject and any([x is not None for x in seen[::2]]):
            return NotImplemented  # its items may be the operands' memory
        if dtype is None or own.metadata:
            return result
        result = result.view(dtype)
    if is_view and not cnp.PyArray_ISWRITEABLE(<ndarray>result):
        return NotImplemented
    return placed(result, device, traits) if is_recorded(device) else wrap(result, traits, device)


cdef double bytes_of(object shape) except -1:
    cdef double nbytes = 8
    for size in shape if type(shape) is tuple or type(shape) is list else (shape,):
        nbytes *= min(abs(size), 1 << 62) if type(size) is int or type(size) is np.int64 else 1
    return min(nbytes, 1e300)


cdef inline bint is_numpy_s(object x) except -1:
    return isinstance(x, ArrayState) and (<ArrayState>x)._traits & DIALECT == NUMPY and x.ndim


def in_front_of(general, describe, viewer=None):
    """`general`, behind NumPy's own function for a user's calls that write nothing.

    `describe()` is asked once. It gives that function, its limit, how many arguments are harmless, the keywords that
    are not, whether the first argument is a shape to make, and whether it is a method. A `viewer` is a formula that
    needs nothing around it while it makes one of NumPy's dialect from another.
    """
    cdef double limit = -1
    cdef Py_ssize_t harmless = 0
    cdef bint makes = False, is_method = False
    original = risky = None

    def call(*args, **kwargs):
        nonlocal original, limit, harmless, risky, makes, is_method
        if viewer is not None and args and not kwargs and is_numpy_s(args[0]):
            try:
                result = viewer(*args)
            except Exception:  # which `general` words, or leaves to NumPy
                result = None
            if is_numpy_s(result):
                return result
        elif is_for_user():
            if original is None:
                function, limit, harmless, risky, makes, is_method = describe()
                original = function
            if 0 < len(args) <= harmless and (not kwargs or risky.isdisjoint(kwargs)):
                if not (makes and bytes_of(args[0]) >= limit):
                    try:
                        result = called(original, args, kwargs, limit, (), is_method)
                    except MISTAKES:  # nothing has happened, and `general` adds the way out
                        result = NotImplemented
                    if result is not NotImplemented:
                        return result
        return general(*args, **kwargs)

    return update_wrapper(call, general)
