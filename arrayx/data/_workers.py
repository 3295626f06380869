"""A loader's side of its worker processes: starting them, taking their batches in order, and stopping them."""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
import os
import pickle
import sys
import time
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

import arrayx as ax
from arrayx.data._worker import BATCH, END, Job, Plan, get_worker_info as get_worker_info, serve, state_of

_GRACE = 5.0  # seconds in which a worker may finish the batch that it has begun


def _stop(
    owner: int, processes: list[Any], pipes: list[Connection], signal: Connection, grace: list[float]
) -> None:
    if os.getpid() != owner:  # a copy in some other child
        return
    try:
        with contextlib.suppress(OSError):
            signal.send_bytes(b"")
        deadline = time.monotonic() + grace[0]
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
    finally:
        for process in processes:
            process.kill()
            process.join()
        for pipe in (*pipes, signal):
            pipe.close()


class Workers:
    """Processes that each answer jobs in their order. They end with this object."""

    def __init__(self, plan: Plan, context: Any) -> None:
        if context is None or isinstance(context, str):
            # A fork needs no pickles and no guard around the main program. It is not safe on macOS.
            context = multiprocessing.get_context(context or ("fork" if sys.platform == "linux" else None))
        self.plan, self._unread, self._grace = plan, [0] * plan.num_workers, [_GRACE]
        self._processes: list[Any] = []
        self._pipes: list[Connection] = []
        stop, signal = context.Pipe(duplex=False)
        self._finalizer = weakref.finalize(
            self, _stop, os.getpid(), self._processes, self._pipes, signal, self._grace
        )
        forks = context.get_start_method() == "fork"
        ax.sync()  # a child cannot wait for XLA
        with warnings.catch_warnings(), stop:
            warnings.filterwarnings("ignore", ".*fork")  # a worker uses none of this process's threads
            for k in range(plan.num_workers):
                ours, theirs = context.Pipe()
                self._pipes.append(ours)
                args = plan, k, theirs, stop, [*self._pipes, signal] if forks else []
                with theirs:
                    process = context.Process(target=serve, args=args, name=f"arrayx-loader-{k}", daemon=True)
                    process.start()
                self._processes.append(process)

    @property
    def are_running(self) -> bool:
        return self._finalizer.alive

    def stop(self, grace: float = _GRACE) -> None:
        self._grace[0] = grace
        self._finalizer()

    def _ended(self, k: int) -> RuntimeError:
        self._processes[k].join(_GRACE)
        return RuntimeError(
            f"DataLoader: worker {k} has ended with exit code {self._processes[k].exitcode}, as it does when memory "
            "runs out or a library crashes; num_workers=0 shows the fault in this process"
        )

    def submit(self, k: int, job: Job) -> None:
        with contextlib.suppress(ConnectionError):  # reported where the answer is due
            self._pipes[k].send(job)
        self._unread[k] += 1

    def _read(self, k: int, timeout: float) -> bytes:
        pipe = self._pipes[k]
        ready = wait([pipe, self._processes[k].sentinel], timeout or None)
        if not ready:
            raise RuntimeError(
                f"DataLoader: worker {k} has sent no batch within the timeout of {timeout} seconds"
            )
        self._unread[k] -= 1
        with contextlib.suppress(EOFError, OSError):
            if pipe.poll():
                return pipe.recv_bytes()
        raise self._ended(k)

    def answer(self, k: int, timeout: float) -> tuple[str, Any, bool]:
        return pickle.loads(self._read(k, timeout))  # type: ignore[no-any-return]

    def drain(self, timeout: float) -> None:
        """Drop the answers that an unfinished epoch has left."""
        for k in range(self.plan.num_workers):
            while self._unread[k]:
                self._read(k, timeout)


class Epoch(Iterator[Any]):
    """The batches of one pass. Which worker makes a batch does not depend on their timing.

    As in PyTorch, it can go on after an error of the dataset's. When it ends or is dropped, `release` gets the workers.
    """

    def __init__(
        self,
        workers: Workers,
        order: Iterator[Any],
        depth: int,
        timeout: float,
        generator: ax.Generator | None,
        shuffled: list[int] | None,
        release: Callable[[Workers], object],
    ) -> None:
        self._workers, self._order, self._timeout, self._generator = workers, order, timeout, generator
        self._depth, self._shuffled = depth, shuffled
        self._key: list[int] = []
        self._release = weakref.finalize(self, release, workers)
        self._numbers, self._due = itertools.count(), deque[int]()

    def _start(self) -> None:
        # The generator's state names the epoch. Shuffling has moved it on. Otherwise that is left to the first
        # batch that draws, so that workers that draw nothing leave the caller's numbers as they are.
        self._key, self._moved_on = self._shuffled or state_of(self._generator), self._shuffled is not None
        with self._stopping_on_faults():
            self._workers.drain(self._timeout)
            for k in list(range(self._workers.plan.num_workers)) * self._depth:
                self._ask(k)

    @contextlib.contextmanager
    def _stopping_on_faults(self) -> Iterator[None]:
        try:
            yield
        except BaseException:  # Ctrl-C, too, may have left half a message in a pipe
            self._workers.stop(grace=0)
            raise

    def _ask(self, k: int) -> None:
        for indices in itertools.islice(self._order, 1):
            self._workers.submit(k, Job(self._key, next(self._numbers), indices))
            self._due.append(k)

    def __next__(self) -> Any:
        if not self._key:
            self._start()
        while self._due:
            if not self._workers.are_running:
                raise RuntimeError(
                    "DataLoader: this epoch's workers have been stopped; iterate over the loader again"
                )
            with self._stopping_on_faults():
                kind, value, drew = self._workers.answer(self._due[0], self._timeout)
                k = self._due.popleft()
                if kind != END:
                    self._ask(k)
            if drew and not self._moved_on:
                self._moved_on = True
                ax.rand((), generator=self._generator, device="cpu")
            if kind == BATCH:
                return value
            if kind != END:
                try:
                    raise value
                finally:
                    del (
                        value
                    )  # or the error would keep this frame, and with it the workers, until a collection
        self._release()
        raise StopIteration
