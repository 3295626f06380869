from libc.stdint cimport int64_t

# Takes the numbers of tasks from `next`, with `ax_add`, until there are no more. It starts without the interpreter.
ctypedef void (*Work)(void* job, int64_t* next) noexcept nogil

# How many threads may work, after starting those that are missing.
cdef int ready() except -1

# Calls `work` on this thread and on up to `count - 1` others, and returns when all calls have.
cdef void share(Work work, void* job, int count) noexcept nogil
