"""Samplers, streams and joined datasets."""

import itertools

import numpy as np
import pytest

import arrayx as ax
from arrayx import data


def seeded():
    return ax.Generator().manual_seed(3)


def test_random_samplers_draw_what_they_should_and_follow_their_generator():
    rounds = list(data.RandomSampler(range(5), num_samples=12, generator=seeded()))
    assert sorted(rounds[:5]) == sorted(rounds[5:10]) == list(range(5)) and len(set(rounds[10:])) == 2
    assert rounds == list(data.RandomSampler(range(5), num_samples=12, generator=seeded()))
    endless = data.RandomSampler(range(4), True, 10**15, seeded())
    assert np.bincount(list(itertools.islice(endless, 4000))) == pytest.approx([1000] * 4, rel=0.1)
    subset = data.SubsetRandomSampler(ax.arange(10, 30), seeded())
    assert sorted(subset) == list(range(10, 30)) and list(subset) != list(subset)
    weighted = data.WeightedRandomSampler([1, 0, 3], 4000, generator=seeded())
    assert np.bincount(list(weighted)) == pytest.approx([1000, 0, 3000], rel=0.1)
    assert sorted(data.WeightedRandomSampler(ax.tensor([1.0, 0, 3]), 2, False)) == [0, 2]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_follows_a_sampler_a_batch_sampler_or_no_batches(workers, device):
    rows = data.TensorDataset(ax.arange(0, 50, 10, device=device))
    for options, expected in [
        ({"sampler": [4, 0, 2], "batch_size": 2}, [[40, 0], [20]]),
        ({"batch_sampler": [(1, 3), np.array([2])]}, [[10, 30], [20]]),
        ({"batch_sampler": data.BatchSampler(data.SequentialSampler(rows), 2, True)}, [[0, 10], [20, 30]]),
        ({"sampler": [3, [1, 0]], "batch_size": None}, [30, [10, 0]]),
    ]:
        loader = data.DataLoader(rows, num_workers=workers, **options)
        assert [x.tolist() for (x,) in loader] == expected and len(loader) == len(expected)


def test_joined_datasets():
    joined = data.TensorDataset(ax.arange(2)) + data.ConcatDataset([[], [(7,), (8,)], []])
    assert [int(x) for (x,) in joined] == [0, 1, 7, 8] and joined[-2] == (7,) and len(joined) == 4
    with pytest.raises(IndexError, match="out of range for 4"):
        joined[-5]


def stream_of(module):
    class Numbers(module.IterableDataset):
        """Worker k has the numbers from 100 k on, and more of them than the one before."""

        start = 0

        def __iter__(self):
            info = module.get_worker_info()
            self.left = list(range(self.start, self.start + (3 + 2 * info.id if info else 5)))
            return self

        def __next__(self):
            if not self.left:
                raise StopIteration
            return self.left.pop(0)

    def prepare(worker):
        module.get_worker_info().dataset.start = 100 * worker

    return Numbers(), prepare


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"batch_size": 2}, [[0, 1], [2, 3], [4]]),
        ({"batch_size": 2, "num_workers": 2}, [[0, 1], [100, 101], [2], [102, 103], [104]]),
        ({"batch_size": 2, "num_workers": 2, "drop_last": True}, [[0, 1], [100, 101], [102, 103]]),
        ({"batch_size": None, "num_workers": 2}, [0, 100, 1, 101, 2, 102, 103, 104]),
    ],
)
def test_workers_take_turns_on_their_own_copies_of_a_stream(options, expected):
    stream, prepare = stream_of(data)
    loader = data.DataLoader(stream, worker_init_fn=prepare, **options)
    for _ in range(2):
        assert [np.asarray(batch).tolist() for batch in loader] == expected
    assert stream.start == 0 and data.get_worker_info() is None


@pytest.mark.parametrize("draw", [lambda: ax.rand(()).item(), lambda: data.get_worker_info().seed])
def test_the_draws_and_seeds_of_a_stream_repeat_with_the_seed_and_differ_otherwise(draw):
    class Noise(data.IterableDataset):
        def __iter__(self):
            yield draw()

    runs = []
    for _ in range(2):
        loader = data.DataLoader(Noise(), None, num_workers=2, generator=seeded())
        runs.append([*loader, *loader])
    assert runs[0] == runs[1] and len(set(runs[0])) == 4


def test_the_error_of_a_stream_arrives_in_its_turn():
    class Broken(data.IterableDataset):
        def __iter__(self):
            return (1 / k for k in (1, 0))

    seen = []
    with pytest.raises(ZeroDivisionError):
        seen.extend(data.DataLoader(Broken(), None, num_workers=2))
    assert seen == [1, 1]


def test_bad_arguments_are_refused():
    stream, _ = stream_of(data)
    for call, error, words in [
        (lambda: data.DataLoader(stream, shuffle=True), ValueError, "its own order"),
        (lambda: data.DataLoader([1], 2, batch_sampler=[[0]]), ValueError, "batch_sampler replaces"),
        (lambda: data.DataLoader([1], None, drop_last=True), ValueError, "needs a batch_size"),
        (lambda: data.RandomSampler([]), ValueError, "is empty"),
        (lambda: data.RandomSampler([1], num_samples=0), ValueError, "num_samples must be"),
        (lambda: data.WeightedRandomSampler([[1.0]], 1), ValueError, "a weight for each sample"),
        (lambda: data.BatchSampler([1], True, False), ValueError, "batch_size must be"),
        (lambda: data.ConcatDataset([stream]), TypeError, "has no indices"),
    ]:
        with pytest.raises(error, match=words):
            call()
