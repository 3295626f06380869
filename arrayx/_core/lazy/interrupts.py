"""Work that an interrupt must not cut short. Python raises those only in the main thread, so another one does it.

`concurrent.futures` will not do: an interrupt inside its Python can leave a lock held or a task half handed over.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue


class _Errand:
    """It can be taken back until it has begun."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.work: Callable[[], object] | None = work
        self.errors: list[BaseException] = []
        self.busy, self.undone = threading.Lock(), threading.Lock()
        self.undone.acquire()

    def run(self) -> None:
        with self.busy:
            try:
                if self.work is not None:
                    self.work()
            except BaseException as error:
                self.errors.append(error)
            self.work = None  # reference counts say which memory is free
        self.undone.release()


def _serve(errands: SimpleQueue[_Errand]) -> None:
    while True:
        errands.get().run()


_queues: dict[int, SimpleQueue[_Errand]] = {}  # by process, since a forked child lacks the thread


def _has_helper() -> bool:
    if os.getpid() not in _queues:
        errands: SimpleQueue[_Errand] = SimpleQueue()
        try:
            threading.Thread(target=_serve, args=(errands,), name="arrayx", daemon=True).start()
        except RuntimeError:  # Python starts no threads as it ends, nor beyond the system's limit
            return False
        _queues[os.getpid()] = errands
    return not sys.is_finalizing()


def uninterrupted(work: Callable[[], object]) -> None:
    """Do all of `work` or none of it."""
    if threading.current_thread() is not threading.main_thread() or not _has_helper():
        work()
        return
    errand = _Errand(work)
    try:
        _queues[os.getpid()].put(errand)
        errand.undone.acquire()
    finally:
        while errand.work is not None:
            try:
                with errand.busy:
                    errand.work = None
            except BaseException as interrupt:
                errand.errors.append(interrupt)
    if errand.errors:
        raise errand.errors.pop()
