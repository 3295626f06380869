from functools import partial

import pytest

import arrayx as ax
from arrayx._core.lazy import numbering, programs
from arrayx._core.lazy.numbering import Numbering
from arrayx._prims.structure.slicing import select
from arrayx._xla.program import Program
from tests.fuzz.programs import LARGE, SMALL, fuzz

INTERPRETED = [("cpu", "auto"), ("xla", "auto"), ("xla", "record")]
COMPILED = [("xla", "always")]


@pytest.fixture
def run(monkeypatch):
    yield partial(fuzz, set_mode=partial(monkeypatch.setenv, "ARRAYX_COMPILE"))
    ax.xla.clear_cache()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "shapes", "configurations"),
    [(300, SMALL, INTERPRETED), (15, LARGE, INTERPRETED), (4, SMALL, COMPILED), (3, LARGE, COMPILED)],
    ids=["small", "large", "small compiled", "large compiled"],
)
def test_random_programs_match_numpy(run, count, shapes, configurations):
    ran, differentiated = run(count, shapes, configurations)
    assert ran == count and differentiated >= count // 4


@pytest.mark.slow
def test_random_programs_with_compile_and_grad_match_numpy(run):
    ran, differentiated = run(12, SMALL, COMPILED, transforms=True)
    assert ran == 12 and differentiated >= 6


def test_it_finds_a_view_that_does_not_write_back(run, monkeypatch):
    monkeypatch.setattr(select, "view", select.view._replace(write_back=lambda old, new, key: old))
    with pytest.raises(AssertionError):
        run(500, SMALL, [("xla", "record")], shrink=False)


@pytest.mark.slow
def test_it_finds_a_cache_key_that_leaves_out_the_operations(run, monkeypatch):
    cache = {}

    def compiled(program_key, device):
        key = program_key._replace(function=(program_key.function.inputs, program_key.function.results))
        return cache.get(key) or cache.setdefault(key, Program(program_key, device))

    monkeypatch.setattr(programs, "compiled", compiled)
    with pytest.raises(
        (AssertionError, IndexError, TypeError)
    ):  # the wrong program may also refuse its inputs
        run(50, SMALL[:1], COMPILED, shrink=False)


def test_it_finds_the_donation_of_a_live_buffer(run, monkeypatch):
    monkeypatch.setattr(numbering, "HEAVY", 0)
    monkeypatch.setattr(
        Numbering, "dead_inputs", lambda graph: tuple(k for k, x in enumerate(graph.inputs) if x.shape)
    )
    with pytest.raises((AssertionError, RuntimeError), match=r"always|being reused"):
        run(50, SMALL[:1], COMPILED, shrink=False)
