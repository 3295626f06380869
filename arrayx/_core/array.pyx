"""The state of an array, and the storage that aliases share. array.pyi says what each field means."""

from collections import namedtuple

cimport cython
cimport numpy as cnp
from cpython.object cimport PyTypeObject

from arrayx._host.layouts cimport Strided
from arrayx._host.pending cimport Pending, let_go

from arrayx._base.dtypes import BY_NUMPY
from arrayx._base.traits import COMMITTED, DIALECT

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_IntTupleFromIntp(int, cnp.npy_intp*)

ViewStep = namedtuple("ViewStep", ["prim", "params"], module=__name__)
Steps = tuple[ViewStep, ...]


@cython.final
@cython.freelist(32)
cdef class Storage:
    def __init__(self, data):
        self.data = data


cdef object find_steps = None


def index_with(function):
    global find_steps
    find_steps = function


@cython.final
@cython.freelist(32)
cdef class Alias:
    def __init__(self, Storage storage not None, steps, base, path):
        self.storage, self.known_steps, self.base, self.known_path = storage, steps, base, path
        self.epoch = storage.epoch

    cdef int resolve(self) except -1:
        parent = self.parent
        if self.known_steps is None:
            if parent is not None and parent[0] is None:
                parent = *find_steps(parent[1], self.storage.data, (), None, self.storage.data.shape), parent[2]
            found = find_steps(self.key, self.storage.data, *(parent or ((), None, self.storage.data.shape)))
            if self.known_steps is None:  # unless another thread was first
                self.known_steps, self.known_path = found
        return 0

    @property
    def steps(self):
        self.resolve()
        return self.known_steps

    @property
    def path(self):
        self.resolve()
        return self.known_path

    @path.setter
    def path(self, path):
        self.resolve()
        self.known_path = path


cdef dict by_number = {dtype.num: dtype for dtype in BY_NUMPY}
cdef list common = [by_number.get(number) for number in range(cnp.NPY_CDOUBLE + 1)]


cdef object dtype_of(ArrayState x):
    if not in_memory(x):
        return x.payload.dtype
    cdef int number = cnp.PyArray_TYPE(<ndarray>x.payload) if x.pending is None else x.pending.type_num
    dtype = common[number] if number <= cnp.NPY_CDOUBLE else None
    return BY_NUMPY[x.value().dtype] if dtype is None else dtype


cdef class ArrayState:
    def __dealloc__(self):
        let_go(self.pending)

    cdef object value(self):
        cdef Value pending = self.pending
        if pending is not None:
            data = pending.computed()
            if self.pending is pending:
                self.payload, self.pending = data, None
        return self.payload

    @property
    def _payload(self):
        return self.value()

    @_payload.setter
    def _payload(self, data):
        let_go(self.pending)
        self.payload, self.pending = data, None

    @property
    def _held(self):
        return self.pending if type(self.pending) is Pending else self.value()

    @property
    def _device(self):
        return self.place

    @_device.setter
    def _device(self, device):
        self.place = device

    @property
    def shape(self):
        """The size of each axis."""
        if self.pending is not None:
            return PyArray_IntTupleFromIntp(self.pending.ndim, self.pending.shape)
        return self.payload.shape

    @property
    def ndim(self):
        """The number of axes."""
        return self.payload.ndim if self.pending is None else self.pending.ndim

    @property
    def size(self):
        """The number of elements."""
        return self.payload.size if self.pending is None else self.pending.size

    @property
    def dtype(self):
        """The type of the elements."""
        return dtype_of(self)

    @property
    def device(self):
        """Where the data lives."""
        return self.place

    @property
    def _committed(self):
        return bool(self._traits & COMMITTED)

    @_committed.setter
    def _committed(self, value):
        self._traits = self._traits & DIALECT | value


# The package's one cycle. The layers below `arrayx._kinds` are typed against the finished class, test
# against its base, and construct it through `wrap`.
Array = ArrayState
cdef list classes = [ArrayState] * (DIALECT + 2)
CLASSES = classes


def construct_as(finished, *dialects):
    for dialect in dialects:
        classes[dialect] = classes[dialect | COMMITTED] = finished


cdef extern from *:
    """#define new_instance(base, kind, args) (((PyTypeObject*)(base))->tp_new((PyTypeObject*)(kind), args, NULL))"""
    object new_instance(PyTypeObject* base, object kind, tuple args)


cpdef ArrayState wrap(object data, int traits, object device):
    """A new untracked array around a payload."""
    cdef ArrayState array = <ArrayState>new_instance(<PyTypeObject*>ArrayState, classes[traits], ())
    array._traits, array.place = traits, device
    if type(data) is Strided or type(data) is Pending:
        array.pending = <Value>data
    else:
        array.payload = data
    return array


def bare(ArrayState x not None):
    """Another array around the value of an up-to-date one, with no alias and no place on the imperative tape."""
    return wrap(x.value(), x._traits, x.place)


def is_in_memory(ArrayState x not None):
    """Whether an up-to-date array is the host executor's, as every cpu array is outside transforms and recordings."""
    return in_memory(x)


cpdef Alias alias_of(ArrayState x):
    """The array's alias record, made on first need."""
    cdef Alias made
    if x._alias is None:
        made = Alias.__new__(Alias)
        made.storage, made.known_steps, made.known_path = Storage.__new__(Storage), (), ()
        made.storage.data = x.value()
        if x._alias is None:  # another thread may have been first
            x._alias = made
    return x._alias
