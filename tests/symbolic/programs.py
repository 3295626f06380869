"""Recording a function for symbolic sizes, and lowering it once for all their values."""

from functools import partial

import jax
import numpy as np

import arrayx as ax
from arrayx._base.devices import CPU
from arrayx._base.shapes import Spec
from arrayx._core.array import wrap
from arrayx._core.lazy.graph import abstract
from arrayx._ir.ops import starts_of
from arrayx._ir.passes import executable
from arrayx._transforms.recording import Recording
from arrayx._xla.options import HOST_OPTIONS, scoped_configuration
from arrayx._xla.signature import ProgramKey, Signature


class Program:
    """`f`, which returns a sequence of arrays, for arguments like some on meta."""

    def __init__(self, f, *examples):
        arguments = [wrap(abstract(Spec(x.shape, x.dtype), CPU), 0, CPU) for x in examples]

        def run(trace):
            results = f(*map(trace.by_value, arguments))
            return [y.detach() for y in results]

        recording = Recording("test", run)
        trace = recording.trace
        self.outside = {e.number: e.array for e in trace.externals[len(examples) :]} | trace.constants_on(CPU)
        self.outside.pop(None, None)
        inputs = [*(~k for k in range(len(examples))), *self.outside]
        self.recorded = trace.builder.finish([y.number for y in recording.outputs], inputs)
        self.function = executable(self.recorded)

    def exported(self, platform="cpu"):
        signature = Signature(ProgramKey(self.function))
        with scoped_configuration():
            lowered = jax.jit(partial(signature.evaluate, platform, None))
            return jax.export.export(lowered, platforms=[platform])(*signature.abstract_arguments())

    def lowered(self):
        """A function from some lists of ndarrays to the results for each, which compiles once."""
        exported, count = self.exported(), len(self.function.outputs)
        starts = [start for op, _, _ in self.function.instructions for start in starts_of(op)[1]]
        rest = [*(x.detach().numpy() for x in self.outside.values()), np.array([0, *starts])]

        def each(cases, rest):
            return [exported.call(*arrays, *rest) for arrays in cases]

        def call(*cases):
            with scoped_configuration():
                found = jax.jit(each, compiler_options=HOST_OPTIONS)(list(map(list, cases)), rest)
            assert not any(np.asarray(report)[:, 0].any() for results in found for report in results[count:])
            return [list(map(np.asarray, results[:count])) for results in found]

        return call


def meta(shape, dtype=ax.float64, constraints=()):
    return ax.empty(ax.symbolic_shape(shape, constraints), dtype=dtype, device="meta")
