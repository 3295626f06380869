"""The threads that share an executor's work.

The caller takes tasks too, and waits only for a helper that has begun one. So a busy processor costs next to nothing.
"""

import contextlib
import math
import os
from pathlib import Path

from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)

from arrayx._host.platform cimport ax_add, ax_load, ax_pause, ax_swap, ax_yield

from arrayx._host.buffers import roomy


cdef extern from "pythread.h":
    unsigned long PyThread_start_new_thread(void (*)(void*) noexcept nogil, void*)
    unsigned long PYTHREAD_INVALID_THREAD_ID

cdef enum:
    MOST = 1024
    SPINS = 4000  # some 100 µs, in which the next operation of a loop comes. Waking a thread takes half of that

cdef struct Helper:
    int64_t is_asleep  # whoever clears it releases the lock
    PyThread_type_lock lock

cdef Helper helpers[MOST]
cdef int started = 0, chosen = 0, allowed = 0

# One job at a time. `ticket` is odd while helpers may join it, and its other fields change only while none is `inside`.
cdef int64_t is_taken = 0, ticket = 0, inside = 0, next_task = 0, wanted = 0
cdef Work current_work
cdef void* current_job

_QUOTAS = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # of cgroups 2 and 1


def allowance(cgroup=Path("/sys/fs/cgroup")):
    """How many processors this process may keep busy."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTAS:
        with contextlib.suppress(OSError, ValueError):  # there is no such file, or no quota in it
            quota, period = map(int, " ".join([(cgroup / name).read_text() for name in names]).split())
            count = min(count, math.ceil(quota / period)) if quota > 0 else count
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(count, int(asked), MOST) if asked.isdecimal() and int(asked) else min(count, MOST)


def thread_count():
    global allowed
    allowed = allowed or allowance()
    return chosen or allowed


def set_thread_count(int count):
    """Zero goes back to the allowance."""
    global chosen
    chosen = min(count, MOST)


cdef inline bint has_work(Helper* helper, int64_t done) noexcept nogil:
    cdef int64_t now = ax_load(&ticket)
    return now & 1 and now != done and helper - helpers < ax_load(&wanted)


cdef void serve(void* own) noexcept nogil:
    cdef Helper* helper = <Helper*>own
    cdef int64_t done = 0
    cdef int idle = 0
    while True:
        if has_work(helper, done):
            ax_add(&inside, 1)
            done, idle = ax_load(&ticket), 0
            if done & 1:
                current_work(current_job, &next_task)
            ax_add(&inside, -1)
        elif idle < SPINS:
            idle += 1
            ax_pause()
        else:
            ax_swap(&helper.is_asleep, 1)
            if not (has_work(helper, done) and ax_swap(&helper.is_asleep, 0)):
                PyThread_acquire_lock(helper.lock, WAIT_LOCK)
            idle = 0


cdef int ready() except -1:
    global started
    cdef int count = chosen or allowed or thread_count()
    cdef Helper* helper
    while started < count - 1:
        helper = &helpers[started]
        helper.is_asleep, helper.lock = 0, helper.lock if helper.lock else PyThread_allocate_lock()
        if not helper.lock:
            break
        PyThread_acquire_lock(helper.lock, 0)
        if PyThread_start_new_thread(serve, helper) == PYTHREAD_INVALID_THREAD_ID:
            break
        started += 1
    return min(count, started + 1)


cdef void share(Work work, void* job, int count) noexcept nogil:
    global current_work, current_job, next_task
    cdef int64_t own = 0, waited = 0
    cdef int k
    if count < 2 or ax_swap(&is_taken, 1):
        work(job, &own)
        return
    current_work, current_job, next_task = work, job, 0
    ax_swap(&wanted, count - 1)
    ax_add(&ticket, 1)
    for k in range(count - 1):
        if ax_load(&helpers[k].is_asleep) and ax_swap(&helpers[k].is_asleep, 0):
            PyThread_release_lock(helpers[k].lock)
    work(job, &next_task)
    ax_add(&ticket, 1)
    while ax_load(&inside):
        waited += 1
        if waited < SPINS:
            ax_pause()
        else:
            ax_yield()
    ax_swap(&is_taken, 0)


cdef class Job:
    cdef object work, error
    cdef Py_ssize_t count


cdef void take_calls(void* shared, int64_t* next) noexcept nogil:
    with gil:
        job = <Job>shared
        try:
            context = roomy()
            while job.error is None and (task := ax_add(next, 1)) < job.count:
                context.run(job.work, task)
        except BaseException as error:
            job.error = error if job.error is None else job.error


def for_each(work, Py_ssize_t count):
    """Call `work(k)` for each `k` below `count`, in `roomy()`, on all threads. Its kernels release the interpreter."""
    cdef Job job = Job.__new__(Job)
    cdef int most = min(ready(), count)
    job.work, job.count = work, count
    with nogil:
        share(take_calls, <void*>job, most)
    if job.error is not None:
        try:
            raise job.error
        finally:
            job.error = None


def _after_fork():
    """A child has none of the threads, and cannot trust their locks."""
    global started, allowed, is_taken, ticket, inside
    cdef int k
    for k in range(started):
        helpers[k].lock = NULL
    started = allowed = is_taken = ticket = inside = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
