from libc.stdint cimport int64_t


cdef extern from "platform.h" nogil:
    # The first two return what was there before.
    int64_t ax_add(int64_t* place, int64_t change)
    int64_t ax_swap(int64_t* place, int64_t value)
    int64_t ax_load(int64_t* place)
    void ax_pause()
    void ax_yield()
    void ax_want_huge_pages(void* start, size_t size)
