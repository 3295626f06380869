"""Datasets, batching and workers."""

import collections
import multiprocessing
import time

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
    assert [len(batch) for batch in batches] == [75, 25] and ax.cat(batches).sort().values.tolist() == list(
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
    meeting = multiprocessing.Barrier(2, timeout=30)
    loader = DataLoader(Computed(lambda k: (meeting.wait(), ax.rand(()))[1], 4), num_workers=2)
    with ax.default_device(device):
        batches = [batch for _ in range(2) for batch in loader]
    assert len({batch.item() for batch in batches}) == 8 and batches[0].device == device


def noisy_epochs(device, slow, workers=2, **options):
    """Two epochs' draws: of each sample, of its collation, and of the loop."""

    def sample(k):
        time.sleep(0.02 * (k == slow))
        return ax.rand((), device=device).item()

    def collate(rows):
        return [*rows, ax.rand((), generator=ax.random.default_generator).item()]

    loader = DataLoader(Computed(sample, 4), num_workers=workers, collate_fn=collate, **options)
    return np.array([[*batch, ax.rand(()).item()] for _ in range(2) for batch in loader])


@pytest.mark.parametrize("shuffle", [False, True])
def test_seeded_draws_repeat_whichever_worker_is_slow(shuffle, kernel_device):
    runs = []
    for seed, slow, workers in [(1, 0, 2), (1, 1, 2), (1, 2, 3), (2, 0, 2)]:
        ax.manual_seed(seed)
        runs.append(noisy_epochs(kernel_device, slow, workers, shuffle=shuffle))
    assert runs[0].tolist() == runs[1].tolist() == runs[2].tolist()
    assert len(np.unique(runs[2:])) == 2 * runs[0].size


def test_the_loaders_own_generator_seeds_its_workers():
    first, second = (noisy_epochs("cpu", slow, generator=ax.Generator().manual_seed(1)) for slow in (0, 1))
    assert first[:, :2].tolist() == second[:, :2].tolist() and len(np.unique(first)) == first.size


def test_epochs_differ_and_resume_from_the_generators_state():
    loader = DataLoader(Computed(lambda k: ax.rand(()).item(), 3), num_workers=2, collate_fn=sum)
    first, state, second = list(loader), ax.random.get_rng_state(), list(loader)
    ax.random.set_rng_state(state)
    assert list(loader) == second and not set(first) & set(second)
    assert all(a != b for a, b in zip(loader, loader))


def test_workers_that_draw_nothing_or_seed_themselves_leave_the_callers_stream_alone():
    ax.manual_seed(1)
    list(DataLoader(Computed(int), num_workers=2))
    assert ax.random.get_rng_state().tolist() == [1, 0]
    seeding = Computed(lambda k: (ax.manual_seed(k), time.sleep(0.01), ax.rand(()).item())[2], 4)
    drawn = list(DataLoader(seeding, num_workers=2, collate_fn=sum))
    assert ax.random.initial_seed() == 1 and drawn == [seeding[k] for k in range(4)]


def test_a_compiled_augmentation_draws_from_its_batchs_stream():
    def noise(x):
        return x + ax.rand(())

    runs = []
    for augment in (noise, ax.compile(noise, pure=True)):
        augment(ax.zeros(()))
        ax.manual_seed(1)
        loader = DataLoader(Computed(lambda k, f=augment: f(ax.zeros(())), 6), num_workers=2)
        runs.append([batch.item() for batch in loader])
    assert runs[0] == runs[1]


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="one length"):
        TensorDataset(ax.ones(2), ax.ones(3))
    with pytest.raises(ValueError, match="batch_size must be"):
        DataLoader([1], 0)
    with pytest.raises(TypeError, match="needs __getitem__"):
        DataLoader(iter([1]))
