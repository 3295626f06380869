"""Every row and its gradient can be lowered for a GPU and a TPU, which takes neither, nor a plugin."""

from functools import partial

import jax
import pytest

import arrayx as ax
from arrayx._base.dtypes import INEXACT
from arrayx._core.lazy.graph import topological
from arrayx._core.lazy.numbering import Numbering
from arrayx._xla.options import scoped_configuration
from arrayx._xla.signature import Signature
from tests.table import ROWS

PLATFORMS = ("cuda", "tpu")
ON_THE_HOST = (ax.linalg.eig, ax.linalg.eigvals)


def pending_results(op):
    dtypes = [dtype for dtype in ("float32", "complex64") if dtype in op.dtypes] or op.dtypes[-1:]
    for dtype in dtypes:
        operands = [ax.asarray(x, device="xla") for x in op.operands(dtype)]
        moving = [] if op.no_derivative else [x.requires_grad_() for x in operands if x.dtype in INEXACT]
        results = op(*operands)
        yield from results
        if tracked := [y for y in results if y.requires_grad]:
            yield from ax.autograd.grad(
                tracked, moving, [y.detach() for y in tracked], materialize_grads=True
            )


@pytest.mark.slow
@pytest.mark.parametrize("op", ROWS, ids=[op.name for op in ROWS])
def test_it_lowers_for_accelerators(op, monkeypatch):
    # With nothing computed for good, even what is checked at the call stays in the graph.
    monkeypatch.setenv("ARRAYX_COMPILE", "record")
    monkeypatch.setattr("arrayx._core.lazy.evaluation.settle", lambda *nodes: None)
    results = [y.detach().clone()._payload for y in pending_results(op)]
    graph = Numbering(topological(results))
    signature = Signature(graph.program_key(tuple(map(graph.nodes.index, results))))
    for platform in PLATFORMS:
        with scoped_configuration():
            export = jax.export.export(
                jax.jit(partial(signature.evaluate, platform, None)), platforms=[platform]
            )
            try:
                exported = export(*signature.abstract_arguments())
            except (NotImplementedError, ValueError) as error:  # JAX cannot export a callback
                assert op.function in ON_THE_HOST or op.variant == "on_the_host", error
            else:
                assert exported.platforms == (platform,)
                assert [value.shape for value in exported.out_avals][: len(results)] == [
                    y.shape for y in results
                ]
