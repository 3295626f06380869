"""The threads that share large work, and work that an interrupt must not cut short.

`concurrent.futures` will not do: an interrupt inside its Python can leave a lock held or a task half handed over.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue

from arrayx._base.errors import quiet
from arrayx._host.threads import thread_count


class _Errand:
    """Work for a helper, which can be taken back until it has begun."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.work: Callable[[], object] | None = work
        self.error: BaseException | None = None
        self.busy, self.undone = threading.Lock(), threading.Lock()
        self.undone.acquire()

    def run(self) -> None:
        with self.busy:
            try:
                if self.work is not None:
                    quiet().run(self.work)
            except BaseException as error:
                self.error = error
            self.work = None  # reference counts say which memory is free
        self.undone.release()


class _Helpers:
    def __init__(self) -> None:
        self.errands: SimpleQueue[_Errand] = SimpleQueue()
        self.started = 0

    def hand_out(self, errands: list[_Errand], needed: int) -> bool:
        """Returns whether anyone will do them. Python starts no threads as it ends, nor beyond the system's limit."""
        with contextlib.suppress(RuntimeError):
            while self.started < needed:
                threading.Thread(target=self._serve, name="arrayx", daemon=True).start()
                self.started += 1
        if not self.started or sys.is_finalizing():
            return False
        for errand in errands:
            self.errands.put(errand)
        return True

    def _serve(self) -> None:
        _own.is_helper = True
        while True:
            self.errands.get().run()


helpers, _own = _Helpers(), threading.local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Helpers.__init__(helpers))  # a child has none of the threads


def _take_back(errands: list[_Errand]) -> None:
    """Wait for those that have begun, through any number of interrupts."""
    interrupt = None
    for errand in errands:
        while errand.work is not None:
            try:
                with errand.busy:
                    errand.work = None
            except BaseException as error:
                interrupt = error
    if interrupt is not None:
        raise interrupt


def _raise_errors(errands: list[_Errand]) -> None:
    while errands:
        if errands[-1].error is not None:
            raise errands.pop().error  # type: ignore[misc]
        errands.pop()


def share(work: Callable[[Iterator[int]], None], tasks: int, most: int) -> None:
    """Call `work` on up to `most` threads, this one among them. Each takes the numbers of its tasks from one iterator.

    Whoever is free takes the next, so a helper that has to wait for a processor holds nothing up.
    """
    remaining = iter(range(tasks))
    errands = [_Errand(lambda: work(remaining)) for _ in range(min(thread_count(), most, tasks) - 1)]
    try:
        helpers.hand_out(errands, len(errands) + hasattr(_own, "is_helper"))
        quiet().run(work, remaining)
    finally:
        deque(remaining, 0)
        _take_back(errands)
    _raise_errors(errands)


def uninterrupted(work: Callable[[], object]) -> None:
    """Do all of `work` or none of it. Python raises interrupts only in the main thread, so that one waits."""
    if threading.current_thread() is not threading.main_thread():
        work()
        return
    errands = [_Errand(work)]
    try:
        if not helpers.hand_out(errands, 1):
            errands[0].run()
        errands[0].undone.acquire()
    finally:
        _take_back(errands)
    _raise_errors(errands)
