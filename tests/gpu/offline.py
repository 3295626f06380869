"""XLA's real GPU compiler, for an H100 that is only described. It needs JAX's CUDA plugin, but no GPU or driver."""

import contextlib
import os
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

from arrayx._base import devices
from arrayx._core.lazy import evaluation, programs
from arrayx._core.lazy.interpreter import interpret
from arrayx._xla import options, program
from arrayx._xla.runtime import load_jax

# Set before JAX starts. Arrays live on host devices, and only their programs are compiled for the GPU.
ENVIRONMENT = {
    "JAX_PLATFORMS": "cpu",
    "JAX_NUM_CPU_DEVICES": "2",
    "ARRAYX_COMPILE": "always",
    "ARRAYX_CACHE_DIR": "",
    "PYTHONFAULTHANDLER": "1",
}
NO_PLUGIN = "XLA's GPU compiler is not installed: pip install '.[cuda]'"


def environment():
    return {**os.environ, **ENVIRONMENT}


@cache
def _targets():
    from jax.experimental import topologies

    description = Path(__file__).with_name("h100.txtpb").read_text()
    return topologies.get_topology_desc("h100", "cuda", target_config=description, topology="1x1x2").devices


@cache
def _twin(device):
    """The H100, or the mesh of them, that stands in for a host device."""
    twin, sharding = object.__new__(devices.Device), load_jax().sharding
    twin._name, twin._host, twin._mesh, twin._target = f"h100 for {device}", False, None, _targets()[0]
    if device._is_split:
        mesh = device._mesh
        grid = np.reshape(_targets(), mesh.devices.shape)
        twin._mesh = sharding.Mesh(grid, mesh.axis_names, axis_types=mesh.axis_types)
        twin._target = sharding.NamedSharding(twin._mesh, sharding.PartitionSpec())
    return twin


def for_h100(program_key, device):
    """The program that arrayx would make of this key on a GPU, with the same donations and options."""
    twin, sharding = _twin(device), load_jax().sharding
    layouts = tuple(
        layout and sharding.NamedSharding(twin._mesh, layout.spec) for layout in program_key.layouts
    )
    return program.Program(program_key._replace(layouts=layouts), twin)


@contextlib.contextmanager
def intercepting(visit):
    """Call `visit(program_key, device)` for each distinct program. Values come from NumPy's kernels where they can."""
    on_host, launch_on_host, seen = programs.compiled, evaluation.launch, set()

    def compiled(program_key, device):
        note(program_key, device)
        return on_host(program_key, device)

    def launch(program_key, graph, order):
        if order[0].device._mesh is not None:
            return launch_on_host(program_key, graph, order)
        note(program_key, order[0].device)
        interpret(order)

    def note(program_key, device):
        if (program_key, device) not in seen:
            seen.add((program_key, device))
            visit(program_key, device)

    with mock.patch.object(programs, "compiled", compiled), mock.patch.object(evaluation, "launch", launch):
        yield


def listings(function):
    """The optimised HLO and the PTX of the programs that `function` runs."""
    hlo = []
    with tempfile.TemporaryDirectory() as folder:
        dump = {"xla_dump_to": folder, "xla_dump_emitter_re": ".*"}
        real = options.options_for
        with (
            mock.patch.object(options, "options_for", lambda *args: real(*args) | dump),
            intercepting(lambda *key: hlo.append(for_h100(*key).executable.as_text())),
        ):
            function()
        return "\n".join(hlo), "\n".join(path.read_text() for path in Path(folder).glob("*.ptx"))
