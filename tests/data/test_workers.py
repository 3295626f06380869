"""A loader's workers are processes: what each has of its own, and how they fail and end."""

import copy
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import arrayx as ax
from arrayx.data import DataLoader, IterableDataset, get_worker_info

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these datasets need a fork")


class Computed:
    def __init__(self, function, count=4):
        self.function, self.count = function, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function(index)


def loader_of(function, count=4, **options):
    return DataLoader(Computed(function, count), None, num_workers=2, **options)


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    assert not [child for child in multiprocessing.active_children() if "loader" in child.name]


def test_each_worker_opens_its_own_file_and_prepares_its_own_dataset(tmp_path):
    (tmp_path / "records").write_bytes(bytes(range(10, 20)))

    def prepare(worker):
        get_worker_info().dataset.own = worker, os.open(tmp_path / "records", os.O_RDONLY)

    def record(k):
        worker, file = loader.dataset.own
        os.lseek(file, k, os.SEEK_SET)
        time.sleep(0.01)
        return worker, os.read(file, 1)[0]

    loader = loader_of(record, worker_init_fn=prepare)
    assert list(loader) == [[0, 10], [1, 11], [0, 12], [1, 13]] and not hasattr(loader.dataset, "own")


@pytest.mark.parametrize("draw", [random.random, np.random.rand], ids=["Python", "NumPy"])
def test_global_generators_differ_between_workers_and_epochs_and_follow_the_seed(draw):
    runs, loader = [], loader_of(lambda k: draw())
    for _ in range(2):
        ax.manual_seed(1)
        runs.append([*loader, *loader])
        draw()
    assert runs[0] == runs[1] and len(set(runs[0])) == 8


def test_a_worker_draws_from_the_seed_that_it_sets():
    by_index = loader_of(lambda k: (np.random.seed(k), time.sleep(0.01), np.random.rand())[2])
    assert list(by_index) == [np.random.RandomState(k).rand() for k in range(4)]
    drawn = list(loader_of(lambda k: ax.rand(()).item(), worker_init_fn=ax.manual_seed))
    ax.manual_seed(1)
    assert drawn[1::2] == [ax.rand(()).item() for _ in range(2)]


def test_a_dataset_may_hold_pending_arrays(device):
    squares = ax.arange(4, device=device) ** 2
    batches = list(loader_of(lambda k: squares[k] + 1))
    assert [x.item() for x in batches] == [1, 2, 5, 10] and batches[0].device == device


def test_persistent_workers_keep_their_state_also_after_a_break_and_end_with_the_loader():
    started = []
    loader = loader_of(
        lambda k: (k, os.getpid(), len(started)), 9, worker_init_fn=started.append, persistent_workers=True
    )
    first, whole = next(iter(loader)), list(loader)
    assert first == whole[0] and [(k, count) for k, _, count in whole] == [(k, 1) for k in range(9)]
    assert list(loader) == whole and next(iter(copy.copy(loader)))[1] != first[1]


def test_persistent_workers_start_a_stream_again():
    class Numbers(IterableDataset):
        def __iter__(self):
            return iter(range(get_worker_info().id, 9, 2))

    loader = DataLoader(Numbers(), None, num_workers=2, persistent_workers=True)
    assert (next(iter(loader)), list(loader), list(loader)) == (0, list(range(9)), list(range(9)))


def test_an_error_arrives_in_order_with_its_traceback_and_the_epoch_goes_on():
    batches = iter(loader_of(lambda k: 6 // (k - 1), 1000))
    assert next(batches) == -6
    with pytest.raises(ZeroDivisionError, match=r"(?s)worker 1:.*6 // \(k - 1\)"):
        next(batches)
    assert [next(batches), next(batches)] == [6, 3]


def test_large_jobs_and_large_batches_do_not_block_each_other():
    loader = DataLoader(Computed(np.array), None, sampler=[[k] * 200_000 for k in range(5)], num_workers=1)
    assert [int(x.sum()) for x in loader] == [k * 200_000 for k in range(5)]


class Unpicklable(Exception):
    def __init__(self, code, text):
        super().__init__(text)


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (lambda k: os._exit(3), {}, "ended with exit code 3"),
        (lambda k: time.sleep(60), {"timeout": 0.1}, "timeout of 0.1 seconds"),
        (lambda k: fail(Unpicklable(1, "no record")), {}, "Unpicklable: no record"),
        (lambda k: next(iter(())), {}, "raised StopIteration"),
        (lambda k: ax.ones(1, requires_grad=True) * k, {}, "gradient cannot go back"),
        (int, {"worker_init_fn": lambda k: fail(RuntimeError("no shard"))}, "no shard"),
    ],
)
def test_a_fault_in_a_worker_is_named(function, options, words):
    with pytest.raises(RuntimeError, match=words):
        list(loader_of(function, **options))


SLEEPER = """
import os, signal, time, arrayx as ax
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it in a background job
class Slow(ax.data.IterableDataset):
    def __iter__(self):
        yield os.getpid()
        time.sleep({seconds})
for pid in ax.data.DataLoader(Slow(), None, num_workers=2):
    print(pid, flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("how", ["Ctrl-C", "killed"])
def test_workers_end_with_their_program(how):
    command = [sys.executable, "-c", SLEEPER.format(seconds=600 if how == "Ctrl-C" else 2)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, cwd=os.path.dirname(ax.__path__[0]), start_new_session=True, **pipes
    ) as program:
        assert len({int(program.stdout.readline()) for _ in range(2)}) == 2
        if how == "Ctrl-C":
            time.sleep(0.2)
            os.killpg(program.pid, signal.SIGINT)  # the group that was made for it
        else:
            program.kill()
        errors = program.communicate(timeout=60)[1]  # the pipes close when the last worker has gone
    assert errors.count("KeyboardInterrupt") == errors.count("Traceback") == (how == "Ctrl-C")


@pytest.mark.slow
def test_workers_can_be_spawned():
    loader = DataLoader(range(5), 2, num_workers=1, multiprocessing_context="spawn")
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3], [4]]


def test_a_batch_that_is_gathered_from_plain_arrays_is_a_tensor():
    ((batch,),) = ax.data.DataLoader(ax.data.TensorDataset(ax.eye(2)), 2)
    assert batch.max(1).indices.tolist() == [0, 1]
