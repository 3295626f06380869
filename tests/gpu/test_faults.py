"""A lack of device memory is a `MemoryError` that costs no array, and a missing GPU says what to install."""

import math
import os

import jax
import numpy as np
import pytest

import arrayx as ax
from arrayx._xla import discovery, faults, installation

EXHAUSTED = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 99 bytes."


def failing_once(monkeypatch, owner, name, error):
    def fail(*args, **kwargs):
        setattr(owner, name, real)
        raise error

    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, fail)


@pytest.mark.parametrize("kind", [jax.errors.JaxRuntimeError, ValueError])
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (jax.stages.Lowered, "compile"),
        (jax.stages.Compiled, "__call__"),
        (None, "transfer"),
        (faults, "awaited"),
    ],
    ids=["compiling", "starting", "transferring", "running"],
)
def test_exhaustion_at_any_point_loses_nothing(accelerator, monkeypatch, owner, name, kind):
    ax.xla.clear_cache()
    monkeypatch.setattr(faults, "HEAVY", 1)
    monkeypatch.setattr(faults, "free_bytes", lambda *asked: None)
    if owner is None:
        owner, name = jax, "device_put" if accelerator._mesh is None else "make_array_from_callback"
    held = ax.asarray([1.0, 2.0], device=accelerator) + 1
    result = held * 2
    failing_once(
        monkeypatch, owner, name, faults.translated(kind(EXHAUSTED)) if owner is faults else kind(EXHAUSTED)
    )
    with pytest.raises(MemoryError, match="99 bytes"):
        result.tolist()
    assert (held.tolist(), result.tolist()) == ([2, 3], [4, 6])


def test_a_program_that_cannot_fit_is_refused_before_it_takes_any_memory(accelerator, monkeypatch):
    x = ax.asarray(np.ones(1 << 15), device=accelerator) + 1
    ax.sync(x)
    x += 1  # the old value is dead, and would be donated
    free = faults.free_bytes(accelerator)
    side = 1 << 12 if free is None else 2 * math.isqrt(free // 8)
    if free is None:
        monkeypatch.setattr(type(accelerator), "_platform", "tpu")  # which asks its allocator
        monkeypatch.setattr(faults, "free_bytes", lambda *asked: 1 << 20)
        failing_once(monkeypatch, jax.numpy, "zeros", ValueError(EXHAUSTED))
    with pytest.raises(MemoryError, match="xla: "):
        ax.sync(ax.broadcast_to(x[0], (side, side)) + ax.arange(side, device=accelerator))
    assert x.sum().item() == 3 << 15


def test_a_dead_array_gives_its_memory_to_the_result(accelerator):
    x = ax.asarray(np.ones(1 << 19), device=accelerator) + 1
    ax.sync(x)
    old = x._payload.buffer.array
    x += 1
    assert x.sum().item() == 3 << 19 and old.is_deleted()


@pytest.mark.parametrize(
    "chosen",
    [None, "XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"],
)
def test_jax_takes_memory_on_demand_unless_the_user_has_chosen(monkeypatch, chosen):
    from jaxlib.xla_client import generate_pjrt_gpu_plugin_options as plugin_options

    for name in discovery._MEMORY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    if chosen:
        monkeypatch.setenv(chosen, "1")
    environment, own = dict(os.environ), plugin_options()
    monkeypatch.setattr(jax, "local_devices", lambda: [plugin_options()])
    (options,) = discovery._local_targets()
    assert options == own if chosen else (options["preallocate"], options["memory_fraction"]) == (False, 0.95)
    assert os.environ == environment


@pytest.mark.parametrize(
    ("plugin", "driver", "said", "unsaid"),
    [
        (False, (0, 13), r"plugin is missing: pip install 'jax\[cuda13\]'", "driver"),
        (False, (0, 12), r"pip install 'jax\[cuda12\]'", "driver"),
        (True, None, "driver is missing: install version 580", "plugin"),
        (False, None, "driver is missing.*plugin is missing", "sees no"),
        (True, (100, 13), "sees no GPU", "missing"),
        (True, (803, 13), "CUDA error 803", "missing"),
        (True, (0, 13), "did not start|leaves out cuda", "missing"),
    ],
)
def test_a_missing_gpu_names_what_is_missing(monkeypatch, plugin, driver, said, unsaid):
    monkeypatch.setattr(installation, "has_cuda_plugin", lambda: plugin)
    monkeypatch.setattr(installation, "_driver", lambda: driver)
    ax.device("xla")
    monkeypatch.setattr("arrayx._base.devices._by_name", {})
    with pytest.raises(RuntimeError, match=said) as caught:
        ax.ones(1, device="cuda")
    assert unsaid not in str(caught.value)
