"""The threads that fetch a loader's batches ahead."""

from __future__ import annotations

import copy
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import arrayx as ax
from arrayx.data._datasets import IterableDataset
from arrayx.data._streams import seed_of, state_of, stream

_END = object()


class WorkerInfo:
    """What `get_worker_info` returns."""

    def __init__(self, id: int, num_workers: int, seed: int, dataset: Any) -> None:
        self.id, self.num_workers, self.dataset = id, num_workers, dataset
        self._seed, self._seed_was_read = seed, False

    @property
    def seed(self) -> int:
        self._seed_was_read = True  # which counts as a draw, so that the next epoch has another
        return self._seed


class _Current(threading.local):
    info: WorkerInfo | None = None


_current = _Current()


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and `dataset`. Elsewhere None.

    The seed is for generators of your own. Of an `IterableDataset`, each worker has a shallow copy.
    """
    return _current.info


class Workers:
    """The workers of one epoch. Which of them makes a batch does not depend on their timing."""

    def __init__(
        self,
        dataset: Any,
        count: int,
        prepare: Callable[[int], object] | None,
        generator: ax.Generator | None,
        shuffled: list[int] | None,
    ) -> None:
        self._dataset, self._count, self._prepare, self._generator = dataset, count, prepare, generator
        self._shuffled = shuffled

    def _start(self) -> None:
        # The generator's state names the epoch. Shuffling has moved it on. Otherwise that is left to the first
        # batch that draws, so that workers that draw nothing leave the caller's numbers as they are.
        self._epoch, self._moved_on = self._shuffled or state_of(self._generator), self._shuffled is not None
        self._device, self._grad = ax.__array_namespace_info__().default_device(), ax.is_grad_enabled()
        self._pools = [ThreadPoolExecutor(1, thread_name_prefix="arrayx-loader") for _ in range(self._count)]
        self._numbers = itertools.count()

    def _work(self, worker: int, number: int, job: Callable[..., Any], *args: Any) -> tuple[Any, bool]:
        # All three belong to a thread.
        with (
            ax.default_device(self._device),
            ax.set_grad_enabled(self._grad),
            stream([*self._epoch, number]) as used,
        ):
            if _current.info is None:
                is_stream = isinstance(self._dataset, IterableDataset)
                dataset = copy.copy(self._dataset) if is_stream else self._dataset
                seed = seed_of([*self._epoch, worker, self._count]) >> 1
                _current.info = WorkerInfo(worker, self._count, seed, dataset)
                if self._prepare is not None:
                    self._prepare(worker)
            return job(_current.info, *args), used() or _current.info._seed_was_read

    def _submit(self, worker: int, job: Callable[..., Any], *args: Any) -> Future[tuple[Any, bool]]:
        return self._pools[worker].submit(self._work, worker, next(self._numbers), job, *args)

    def _result(self, future: Future[tuple[Any, bool]]) -> Any:
        batch, drew = future.result()
        if drew and not self._moved_on:
            self._moved_on = True
            ax.rand((), generator=self._generator, device="cpu")
        return batch

    def _stop(self) -> None:
        for pool in self._pools:
            pool.shutdown(wait=False, cancel_futures=True)

    def mapped(self, fetch: Callable[[Any, Any], Any], order: Iterator[Any], depth: int) -> Iterator[Any]:
        """`fetch(dataset, indices)` for each of `order`."""
        self._start()
        try:
            submitted = (
                self._submit(k % self._count, lambda info, indices: fetch(info.dataset, indices), indices)
                for k, indices in enumerate(order)
            )
            ahead = deque(itertools.islice(submitted, self._count * depth))
            while ahead:
                batch = self._result(ahead.popleft())
                ahead.extend(itertools.islice(submitted, 1))
                yield batch
        finally:
            self._stop()

    def interleaved(self, batches: Callable[[Any], Iterator[Any]], depth: int) -> Iterator[Any]:
        """A batch of each worker's `batches(dataset)` in turn, until all have ended."""
        streams: dict[int, Iterator[Any]] = {}

        def advance(info: WorkerInfo) -> Any:
            if info.id not in streams:
                streams[info.id] = batches(info.dataset)
            return next(streams[info.id], _END)

        self._start()
        try:
            ahead = deque((k, self._submit(k, advance)) for k in list(range(self._count)) * depth)
            while ahead:
                worker, future = ahead.popleft()
                if (batch := self._result(future)) is not _END:
                    ahead.append((worker, self._submit(worker, advance)))
                    yield batch
        finally:
            self._stop()
