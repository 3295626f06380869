"""What runs inside a loader's worker: its own random state, its dataset, and its end of the pipe."""

from __future__ import annotations

import os
import pickle
import queue
import random
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

import numpy as np

import arrayx as ax

BATCH, END, ERROR = "batch", "end", "error"


class WorkerInfo:
    """What `get_worker_info` returns."""

    def __init__(self, id: int, num_workers: int, seed: int, dataset: Any) -> None:
        self.id, self.num_workers, self.dataset = id, num_workers, dataset
        self._seed, self._seed_was_read = seed, False

    @property
    def seed(self) -> int:
        self._seed_was_read = True  # which counts as a draw, so that the next epoch has another
        return self._seed


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and own `dataset`. Elsewhere None.

    The seed is for generators of your own: Python's, NumPy's global one and arrayx's are seeded already.
    """
    return _info


class Plan(NamedTuple):
    """What the workers of a loader have in common."""

    dataset: Any
    num_workers: int
    prepare: Callable[[int], object] | None
    fetch: Callable[..., Any]  # a batch from the dataset and indices; of a stream, an iterator from it alone
    is_stream: bool
    device: str
    grad: bool


class Job(NamedTuple):
    epoch: list[int]  # the state of the loader's generator
    number: int  # within the epoch
    indices: Any


def state_of(generator: ax.Generator | None) -> list[int]:
    """The seed and the count of draws of a generator, or of the default one."""
    seed, draws = (ax.random.get_rng_state() if generator is None else generator.get_state()).tolist()
    return [seed, draws]


def _seed_of(*key: int) -> int:
    """64 bits that follow from `key`."""
    return int(
        np.random.SeedSequence(np.array(key, np.uint64).view(np.uint32)).generate_state(1, np.uint64)[0]
    )


def _global_states() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(legacy=False)))


class _Worker:
    def __init__(self, plan: Plan, id: int) -> None:
        self._plan, self._id = plan, id
        self._info: WorkerInfo | None = None
        self._stream: Iterator[Any] | None = None
        self._drew = False

    def _start(self, epoch: list[int]) -> WorkerInfo:
        global _info
        plan = self._plan
        self._seed = seed = _seed_of(*epoch, self._id, plan.num_workers) >> 1
        info = self._info = _info = WorkerInfo(self._id, plan.num_workers, seed, plan.dataset)
        random.seed(seed)
        np.random.seed([seed % 2**32, seed >> 32])
        ax.manual_seed(seed)
        self._fresh = _global_states()
        if plan.prepare is not None:
            self._drew = True  # it may seed any generator from ours
            plan.prepare(self._id)
        return info

    def _make(self, job: Job) -> tuple[str, Any]:
        info = self._info or self._start(job.epoch)
        if (
            ax.initial_seed() == self._seed
        ):  # unless the user has chosen a seed, each batch has a stream of its own
            self._seed = ax.manual_seed(_seed_of(*job.epoch, job.number)).initial_seed()
        try:
            if not self._plan.is_stream:
                return BATCH, self._plan.fetch(info.dataset, job.indices)
            if job.number < info.num_workers or self._stream is None:
                self._stream = iter(())  # if it cannot start, it has ended
                self._stream = self._plan.fetch(info.dataset)
            return next(((BATCH, batch) for batch in self._stream), (END, None))
        finally:
            self._drew = self._drew or info._seed_was_read or state_of(None) != [self._seed, 0]
            self._drew = self._drew or _global_states() != self._fresh

    def answer(self, job: Job) -> bytes:
        """The outcome of a job, and whether this worker has used a random number, as a pickle."""
        try:
            outcome = self._make(job)
            return _Pickler.dumps((*outcome, self._drew))
        except Exception as error:
            return pickle.dumps((ERROR, _portable(error, self._id), self._drew))


class _Pickler(pickle.Pickler):
    def __init__(self) -> None:
        self._parts: list[bytes] = []
        super().__init__(self, pickle.HIGHEST_PROTOCOL)

    def write(self, part: bytes, /) -> None:
        self._parts.append(part)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ax.Array) and not value.is_leaf:
            raise RuntimeError(
                "DataLoader: a batch has a history, and its gradient cannot go back into a worker's process; "
                "detach it, or use num_workers=0"
            )
        return NotImplemented

    @classmethod
    def dumps(cls, value: Any) -> bytes:
        pickler = cls()
        pickler.dump(value)
        return b"".join(pickler._parts)


def _portable(error: Exception, id: int) -> Exception:
    """An error that survives pickling, with its traceback as a note."""
    text = "".join(traceback.format_exception(error)).rstrip()
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"DataLoader: {type(error).__name__}: {error}")
    if isinstance(error, StopIteration):  # it would end the epoch in silence
        error = RuntimeError("DataLoader: the dataset raised StopIteration")
    error.add_note(f"In the loader's worker {id}:\n{text}")
    return error


def _send(answers: queue.SimpleQueue[bytes], pipe: Connection) -> None:
    try:
        while True:
            pipe.send_bytes(answers.get())
    except OSError:  # the loader has gone
        pass


def serve(plan: Plan, id: int, pipe: Connection, stop: Connection, inherited: list[Connection]) -> None:
    """Answer jobs in their order, until `stop` can be read or the loader's process has ended."""
    signal.signal(
        signal.SIGINT, signal.SIG_IGN
    )  # Ctrl-C is for the loader's process, which then stops this one
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for end in inherited:
        end.close()
    if inherited:  # by a fork, which XLA's threads do not survive
        os.environ["ARRAYX_COMPILE"] = "never"
    ax.set_num_threads(1)
    parent, worker, jobs = os.getppid(), _Worker(plan, id), deque[Job]()
    # A thread writes, so that the next batch is made while the last one waits to be read.
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send, args=(answers, pipe), daemon=True).start()
    with ax.default_device(plan.device), ax.set_grad_enabled(plan.grad):
        while stop not in (ready := wait([pipe, stop], 0 if jobs else 1)) and os.getppid() == parent:
            if ready:
                try:
                    jobs.append(pipe.recv())
                except (EOFError, OSError):
                    return
            elif jobs:
                answers.put(worker.answer(jobs.popleft()))
