"""Datasets, batching and workers."""

import collections
import threading

import numpy as np
import pytest

import arrayx as ax
from arrayx.data import DataLoader, Dataset, TensorDataset, default_collate, random_split


class Computed(Dataset):
    def __init__(self, function, count=10):
        self.function, self.count = function, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function(index)


@pytest.mark.parametrize("workers", [0, 3])
def test_shuffled_epochs_keep_rows_together_and_follow_the_generator(workers, device):
    x = ax.arange(10, device=device)

    def epochs(count):
        generator = ax.Generator().manual_seed(1)
        loader = DataLoader(TensorDataset(x, -x), 4, shuffle=True, generator=generator, num_workers=count)
        return [[(a.tolist(), b.tolist(), a.device) for a, b in loader] for _ in range(2)]

    first, second = epochs(workers)
    assert [first, second] == epochs(0) and first != second
    assert sorted(k for a, _, _ in first for k in a) == list(range(10))
    assert all(a == [-k for k in b] and place == device for a, b, place in first)


def test_length_and_drop_last():
    for drop_last, sizes in [(False, [4, 4, 2]), (True, [4, 4])]:
        loader = DataLoader(Computed(int), 4, drop_last=drop_last, collate_fn=len)
        assert (list(loader), len(loader)) == (sizes, len(sizes))


def test_a_batch_of_a_tensor_dataset_is_one_gather_even_through_a_split():
    parts, seen = random_split(TensorDataset(ax.arange(100)), [0.75, 0.25]), []
    with ax.dispatch_hook(lambda call: seen.append(call.name)):
        batches = [batch for part in parts for (batch,) in DataLoader(part, 100)]
    assert seen.count("gather") == 2 and len(seen) < 8
    assert [len(batch) for batch in batches] == [75, 25] and ax.cat(batches).sort().tolist() == list(
        range(100)
    )


def test_a_subclass_with_its_own_indexing_is_asked_row_by_row():
    class Totals(TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0].sum()

    assert [batch.tolist() for batch in DataLoader(Totals(ax.ones(2, 3)), 2)] == [[3, 3]]


def test_collation_follows_the_structure_of_samples():
    Pair = collections.namedtuple("Pair", "x name")
    batch = default_collate([{"pair": Pair(np.full(2, k, np.float32), "n"), "y": k} for k in range(2)])
    assert (batch["pair"].x.tolist(), batch["pair"].x.dtype) == ([[0, 0], [1, 1]], ax.float32)
    assert (batch["pair"].name, batch["y"].dtype) == (["n", "n"], ax.int64)
    with pytest.raises(ValueError, match="pad them"):
        default_collate([ax.ones(2), ax.ones(3)])


def test_workers_run_together_with_the_callers_default_device(device):
    meeting = threading.Barrier(2, timeout=30)
    loader = DataLoader(Computed(lambda k: (meeting.wait(), ax.rand(()))[1], 4), num_workers=2)
    with ax.default_device(device):
        batches = [batch for _ in range(2) for batch in loader]
    assert len({batch.item() for batch in batches}) == 8 and batches[0].device == device


def test_a_workers_exception_arrives_in_order_and_the_threads_end():
    batches, fetched = [], []
    with pytest.raises(ZeroDivisionError):
        batches.extend(DataLoader(Computed(lambda k: fetched.append(k) or 1 / (k - 3), 1000), num_workers=2))
    for thread in threading.enumerate():
        if thread.name.startswith("arrayx-loader"):
            thread.join(30)
            assert not thread.is_alive()
    assert len(batches) == 3 and len(fetched) <= 7


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="one length"):
        TensorDataset(ax.ones(2), ax.ones(3))
    with pytest.raises(ValueError, match="batch_size must be"):
        DataLoader([1], 0)
    with pytest.raises(TypeError, match="needs __getitem__"):
        DataLoader(iter([1]))
