"""Arrays split over a mesh of devices."""

import pickle

import numpy as np
import pytest

import arrayx as ax
from arrayx.sharding import Mesh, local_shapes, shard
from tests.helpers import close, counted, leaf
from tests.sharding import jobs

pytestmark = pytest.mark.skipif(len(ax.sharding.devices()) != 4, reason="needs four devices")
DATA = np.arange(48.0).reshape(8, 6)


@pytest.fixture
def mesh():
    return Mesh([f"xla:{k}" for k in range(4)])


def test_a_mesh_is_a_device(mesh):
    x = ax.asarray(DATA).to(mesh)
    assert x.device is Mesh() is pickle.loads(pickle.dumps(x)).device is ax.device(str(mesh))
    assert local_shapes(x) == [(8, 6)] * 4
    close(x + ax.ones(6, device=x.device), DATA + 1)
    with pytest.raises(ValueError, match="different devices"):
        x + x.to("xla:1")


@pytest.mark.parametrize("rows", [8, 4000])
def test_elementwise_results_keep_the_split(mesh, rows):
    data = np.resize(DATA, (rows, 6))
    x = shard(ax.asarray(data), mesh)
    y = ax.exp(-x) * ax.arange(6) + 1
    assert local_shapes(x) == local_shapes(y) == [(rows // 4, 6)] * 4
    close(y.cpu(), np.exp(-data) * np.arange(6) + 1)


def test_autocast_takes_the_type_of_a_mesh(mesh):
    x = shard(ax.asarray(DATA, dtype=ax.float32), mesh)
    with ax.autocast(x.device.type):
        assert (x @ x.T).dtype == ax.bfloat16 and (x.cpu() @ x.cpu().T).dtype == ax.float32


def test_named_axes():
    grid = Mesh(axis_names={"data": 2, "model": 2})
    assert grid is Mesh([["xla:0", "xla:1"], ["xla:2", "xla:3"]], ("data", "model"))
    x = ax.asarray(DATA)
    splits = [
        shard(x, grid),
        shard(x, grid, 1, over="model"),
        shard(x, grid, (0, 1)),
        shard(x, grid, over=grid.axis_names),
    ]
    assert [local_shapes(part)[0] for part in splits] == [(4, 6), (8, 3), (4, 3), (2, 6)]
    close(splits[0] + splits[1], 2 * DATA)


def test_views_writes_masks_and_gradients(mesh):
    def f(w, x):
        h = x * w
        h[1:, ::2].mul_(2)
        h[ax.asarray([0, 7]), 1] = 0.0
        loss = ax.sum(ax.sort(h.T, axis=1)[:, -1]) + ax.sum(h[h > 30])
        loss.backward()
        return [loss.item(), *w.grad.tolist()]

    w = leaf(np.ones(6), "cpu")
    split = f(leaf(np.ones(6), mesh), shard(ax.asarray(DATA), mesh))
    assert split == pytest.approx(f(w, ax.asarray(DATA)))


def test_gradient_flows_back_through_shard(mesh):
    x = leaf(DATA, "cpu")
    ax.sum(shard(x, mesh) ** 2).backward()
    close(x.grad, 2 * DATA)


def test_nothing_runs_on_the_host_and_transfers_are_counted(mesh, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "never")
    with counted() as moved:
        ax.cumulative_sum(ax.sort(ax.asarray([3.0, 1.0], device=mesh))).tolist()
    assert (moved["interpreted_runs"], moved["compiled_runs"], moved["transfers"]) == (0, 1, 2)


def test_an_index_error_is_raised(mesh):
    with pytest.raises(IndexError, match="index 9"):
        shard(ax.asarray(DATA), mesh)[ax.asarray([9])].tolist()


def test_bad_meshes_and_splits_say_what_to_do(mesh):
    with pytest.raises(ValueError, match="pad it with 2 more to 8"):
        shard(ax.asarray(DATA), mesh, axis=1)
    with pytest.raises(ValueError, match="distinct XLA devices"):
        Mesh(["xla:0", "cpu"])
    with pytest.raises(ValueError, match="do not fit"):
        Mesh(axis_names={"a": 3})
    with pytest.raises(RuntimeError, match="call this first"):
        ax.sharding.initialize("localhost:1", 2, 0)


@pytest.mark.slow
@pytest.mark.parametrize("job", jobs.JOBS)
def test_jobs_match_one_device_and_never_gather_the_input(job, mesh):
    jobs.check(job, mesh, lambda rows: shard(ax.asarray(rows), mesh))
