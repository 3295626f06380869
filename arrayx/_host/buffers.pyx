"""Memory for results. Fresh pages can cost ten times the arithmetic, so freed blocks are kept for the next result.

This is one of NumPy's allocators, which NumPy calls with the interpreter's lock held.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint8_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memmove, memset, strcpy

from arrayx._host.platform cimport ax_want_huge_pages

from arrayx._base.errors import quiet

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void*, size_t) noexcept
        void* (*calloc)(void*, size_t, size_t) noexcept
        void* (*realloc)(void*, void*, size_t) noexcept
        void (*free)(void*, void*, size_t) noexcept

    ctypedef struct PyDataMem_Handler:
        char name[127]
        uint8_t version
        PyDataMemAllocator allocator

    object PyDataMem_SetHandler(object)
    int PyGC_Disable()
    int PyGC_Enable()

cdef enum:
    HUGE = 1 << 22  # from here on NumPy asks for huge pages too
    UNTOUCHED = 1 << 26  # zeros are left to the system, which gives their pages only when they are written to
    PAGE = 4096
    ALIGNMENT = 64  # XLA reads an ndarray in place only if it starts on this boundary
    MOST_BLOCKS = 64
    MOST_BYTES = 1 << 29

cdef struct Header:  # just before a block's data
    void* start
    size_t room

cdef void* kept[MOST_BLOCKS]  # oldest first
cdef int count = 0
cdef size_t kept_bytes = 0


cdef inline Header* header(void* data) noexcept:
    return <Header*>data - 1


cdef void* taken(int k) noexcept:
    global count, kept_bytes
    cdef void* data = kept[k]
    count, kept_bytes = count - 1, kept_bytes - header(data).room
    memmove(kept + k, kept + k + 1, (count - k) * sizeof(void*))
    return data


cdef void drop(size_t nbytes) noexcept:
    """Free the oldest blocks, until they come to so many bytes."""
    cdef size_t freed = 0
    while count and freed < nbytes:
        freed += header(kept[0]).room
        free(header(taken(0)).start)


cdef void* placed(char* start, size_t room) noexcept:
    if not start:
        return NULL
    cdef char* data = start + 2 * ALIGNMENT - <uintptr_t>start % ALIGNMENT
    header(data).start, header(data).room = start, room
    if room >= HUGE:
        ax_want_huge_pages(data + PAGE - <uintptr_t>data % PAGE, room - PAGE)
    return data


cdef void* allocate(void* _context, size_t size) noexcept:
    cdef int k
    for k in range(count - 1 if size >= SMALLEST else -1, -1, -1):
        if size <= header(kept[k]).room <= size + size // 4:
            return taken(k)
    if kept_bytes > 16 * HUGE and size >= SMALLEST:
        drop(size)  # so that what is kept adds little to the peak
    cdef size_t room = size + size // 32  # for a shape that creeps up
    cdef char* start = <char*>malloc(room + 2 * ALIGNMENT)
    if not start:
        drop(MOST_BYTES)
        start = <char*>malloc(room + 2 * ALIGNMENT)
    return placed(start, room)


cdef void release(void* _context, void* data, size_t _size) noexcept:
    global count, kept_bytes
    if not data:
        return
    cdef size_t room = header(data).room
    if not SMALLEST <= room <= MOST_BYTES // 2:
        free(header(data).start)
        return
    while count == MOST_BLOCKS or kept_bytes + room > MOST_BYTES:
        drop(1)
    kept[count] = data
    count, kept_bytes = count + 1, kept_bytes + room


cdef void* allocate_zeros(void* context, size_t items, size_t size) noexcept:
    if items * size >= UNTOUCHED:
        return placed(<char*>calloc(items * size + 2 * ALIGNMENT, 1), items * size)
    cdef void* data = allocate(context, items * size)
    return memset(data, 0, items * size) if data else NULL


cdef void* resize(void* context, void* old, size_t size) noexcept:
    cdef void* data = allocate(context, size)
    if data and old:
        memcpy(data, old, min(size, header(old).room))
        release(context, old, 0)
    return data


cdef PyDataMem_Handler handler
strcpy(handler.name, b"arrayx")
handler.version = 1
handler.allocator = PyDataMemAllocator(NULL, allocate, allocate_zeros, resize, release)
cdef object capsule = PyCapsule_New(&handler, b"mem_handler", NULL)


cdef ndarray empty(int ndim, npy_intp* shape, int type_num, npy_intp nbytes):
    if nbytes < SMALLEST:
        return <ndarray>cnp.PyArray_SimpleNew(ndim, shape, type_num)
    cdef bint was_collecting = PyGC_Disable()
    try:
        before = PyDataMem_SetHandler(capsule)
        try:
            return <ndarray>cnp.PyArray_SimpleNew(ndim, shape, type_num)
        finally:
            PyDataMem_SetHandler(before)
    finally:
        if was_collecting:
            PyGC_Enable()


cdef object recycling(object function, tuple args, dict kwargs):
    before = PyDataMem_SetHandler(capsule)
    try:
        return function(*args, **kwargs) if kwargs else function(*args)
    finally:
        PyDataMem_SetHandler(before)


_for_kernels = quiet()
_for_kernels.run(lambda: PyDataMem_SetHandler(capsule))
roomy = _for_kernels.copy


def free_kept_blocks():
    drop(MOST_BYTES)
