"""Products of float32 filters with shifted images, a tile at a time on the executor's threads."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from numpy cimport npy_intp

from arrayx._host.platform cimport ax_add
from arrayx._host.threads cimport ready, share


cdef extern from "shifted.h" nogil:
    enum: AX_OUTPUTS, AX_POSITIONS
    ctypedef void (*ax_tile_loop)(float*, int, const float*, const float*, const npy_intp*, npy_intp) noexcept
    ax_tile_loop ax_loop_for(int bits)

cdef enum:
    FILTERS = 8 * AX_OUTPUTS  # of one tile, which then stay in the cache for the next
    TASK = 1 << 14  # products for each position; some 15 µs

POSITIONS = AX_POSITIONS
WIDTHS = [bits for bits in (512, 256) if ax_loop_for(bits) != NULL]

cdef struct Job:
    ax_tile_loop loop
    const float* w
    const float* x
    float* out
    const npy_intp* offsets
    const npy_intp* rows
    npy_intp outputs, terms, group_step, positions, pitch, width, plane, tiles, chunks, count, each


@cython.cdivision(True)
cdef void run_tile(Job* job, npy_intp number) noexcept nogil:
    cdef float tile[AX_OUTPUTS * AX_POSITIONS]
    cdef npy_intp sources[AX_POSITIONS]
    cdef npy_intp targets[AX_POSITIONS]
    cdef npy_intp lengths[AX_POSITIONS]
    cdef npy_intp first = number % job.tiles * AX_POSITIONS, end = min(first + AX_POSITIONS, job.positions)
    cdef npy_intp group = number // job.tiles // job.chunks, chunk = number // job.tiles % job.chunks
    cdef npy_intp row, start, parts = 0, o, k
    for row in range(first // job.pitch, (end - 1) // job.pitch + 1):
        start = max(row * job.pitch, first)
        sources[parts], targets[parts] = start - first, job.rows[row] + start - row * job.pitch
        lengths[parts] = min(row * job.pitch + job.width, end) - start
        parts += job.rows[row] >= 0 and lengths[parts] > 0
    start, end = group * job.outputs + chunk * FILTERS, group * job.outputs + min((chunk + 1) * FILTERS, job.outputs)
    while parts and start < end:
        row = min(end - start, AX_OUTPUTS)
        job.loop(tile, row, job.w + start * job.terms, job.x + group * job.group_step + first, job.offsets, job.terms)
        for o in range(row):
            plane = job.out + (start + o) * job.plane
            for k in range(parts):
                memcpy(plane + targets[k], tile + o * AX_POSITIONS + sources[k], 4 * lengths[k])
        start += row


cdef void take_tiles(void* shared, int64_t* next) noexcept nogil:
    cdef Job* job = <Job*>shared
    cdef npy_intp number, first = ax_add(next, job.each)
    while first < job.count:
        for number in range(first, min(first + job.each, job.count)):
            run_tile(job, number)
        first = ax_add(next, job.each)


def multiply(
    const float[:, :, ::1] w, const float[:, ::1] x, const npy_intp[::1] offsets, const npy_intp[::1] rows,
    npy_intp pitch, npy_intp width, float[:, :, ::1] out,
):
    """The sums over `k` of `w[g, o, k] * x[g, offsets[k] + p]`, for positions `p` in rows of this `pitch`.

    The first `width` of each row go to `out[0, g * outputs + o]`, moved on by its entry of `rows`, unless that is
    negative. The caller sees to it that these places exist, and that `x` has `POSITIONS` to spare.
    """
    cdef Job job
    job.loop, job.w, job.x, job.out = ax_loop_for(WIDTHS[0]), &w[0, 0, 0], &x[0, 0], &out[0, 0, 0]
    job.offsets, job.rows, job.outputs, job.terms = &offsets[0], &rows[0], w.shape[1], w.shape[2]
    job.group_step, job.positions, job.pitch, job.width = x.shape[1], rows.shape[0] * pitch, pitch, width
    job.plane, job.tiles = out.shape[2], (job.positions - 1) // AX_POSITIONS + 1
    job.chunks, job.each = (job.outputs - 1) // FILTERS + 1, TASK // (min(job.outputs, FILTERS) * job.terms) + 1
    job.count = w.shape[0] * job.chunks * job.tiles
    cdef int threads = min(ready(), job.count // job.each // 2)
    with nogil:
        share(take_tiles, &job, threads)
