"""Programs that leave the cache give their machine code back."""

import sys

import pytest

import arrayx as ax
from arrayx._base.caches import Cache
from arrayx._base.memory import share_of_mappings
from arrayx._core.lazy import programs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts memory mappings as Linux lists them")


@pytest.fixture
def growth(monkeypatch):
    """Compiles one more program of 20 kernels, and gives how far the mappings have grown in all."""
    monkeypatch.setenv("ARRAYX_COMPILE", "always")
    sizes = iter(range(2**17, 2**18, 20))  # large enough for outputs to take recycled memory

    def compile_one():
        start = next(sizes)
        ax.sync(*[ax.ones(size, device="xla") for size in range(start, start + 20)])
        return share_of_mappings() - before

    before = 0.0
    compile_one()
    ax.xla.clear_cache()
    before = share_of_mappings()
    return compile_one


def test_the_oldest_program_is_freed_when_the_cache_is_full(growth, monkeypatch):
    monkeypatch.setattr(programs._programs, "capacity", 1)
    first, *_, last = (growth() for _ in range(5))
    assert last < 2.5 * first


def test_programs_are_freed_before_the_process_runs_out_of_mappings(growth, monkeypatch):
    monkeypatch.setattr(programs, "MAX_SHARE_OF_MAPPINGS", share_of_mappings())
    monkeypatch.setattr(programs, "MAX_PROGRAM_NODES", 80)
    first, *_, last = (growth() for _ in range(5))
    assert last < 2.5 * first


def test_programs_are_freed_when_they_have_too_many_operations(growth, monkeypatch):
    monkeypatch.setattr(programs, "MAX_OPERATIONS_KEPT", 10)
    monkeypatch.setattr(programs, "MAX_PROGRAM_NODES", 80)
    first, *_, last = (growth() for _ in range(5))
    assert last < 2.5 * first


def test_a_hot_program_survives_any_number_of_cold_shapes(monkeypatch):
    def hot():
        monkeypatch.setenv("ARRAYX_COMPILE", "always")
        (x * 2 + 1).sum().item()
        monkeypatch.setenv("ARRAYX_COMPILE", "record")
        return ax.xla.stats()["compiles"]

    x = ax.ones(7, device="xla")
    *_, before = (hot() for _ in range(3))
    for size in range(8, 10_000):
        ax.ones(size, device="meta") * 2
    assert hot() == before


def test_cold_programs_do_not_displace_a_hot_one():
    cache = Cache(16)
    cache.put("hot", 1)
    for _ in range(8):
        cache.get("hot")
    for key in range(1000):
        cache.put(key, 0)
    assert cache.get("hot") == 1 and cache.get(999) == 0 and len(cache) <= 16
