"""Run the examples in SciPy's docstrings on NumPy and on arrayx, and compare the variables that they end with.

    python -m conformance.docstrings [--ways cpu,xla,run] [--only PATTERN]

For `cpu` and `xla`, every variable that holds a numeric ndarray becomes an arrayx array after each statement, with
`ax.enable_dispatch()` on. For `run`, the statements go through what `python -m arrayx run --min-bytes 0` does. The
values of bare expressions are compared too. An example that fails on NumPy is left out, as is a variable that differs
between two runs on NumPy.
"""

import argparse
import ast
import collections
import contextlib
import doctest
import importlib
import io
import re
import sys
import tempfile
import warnings
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse

import arrayx as ax
from arrayx._interop import routing

MODULES = """cluster.hierarchy cluster.vq constants differentiate fft fftpack integrate interpolate io linalg ndimage
    optimize optimize.elementwise signal signal.windows sparse sparse.csgraph sparse.linalg spatial spatial.distance
    spatial.transform special stats stats.contingency stats.mstats stats.qmc"""
UNSUITED = re.compile(
    r"datasets|timeit|perf_counter|np\.empty|workers="
)  # they download, time or start processes
TOLERANCE = 1e-6  # of a variable's largest magnitude, or 1e-4 in single precision


def examples(pattern):
    """The statements of each docstring of a public function, class or method."""
    seen = set()
    for module in MODULES.split():
        for name in importlib.import_module(f"scipy.{module}").__all__:
            value = getattr(sys.modules[f"scipy.{module}"], name, None)
            members = [key for key in vars(value) if key[0] != "_"] if isinstance(value, type) else []
            for title, thing in [
                (name, value),
                *((f"{name}.{key}", getattr(value, key, None)) for key in members),
            ]:
                text = getattr(thing, "__doc__", None)
                if isinstance(text, str) and text not in seen and re.search(pattern, f"{module}.{title}"):
                    seen.add(text)
                    found = doctest.DocTestParser().get_examples(text) if ">>>" in text else []
                    sources = [example.source for example in found if not example.exc_msg]
                    if sources and not UNSUITED.search("".join(sources)):
                        yield f"{module}.{title}", sources


def numbers_in(name, value):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from numbers_in(f"{name}[{key!r}]", item)
    elif isinstance(value, tuple | list):
        for k, item in enumerate(value[:20]):
            yield from numbers_in(f"{name}[{k}]", item)
    elif scipy.sparse.issparse(value):
        yield from numbers_in(name, value.sum())
    elif isinstance(value, ax.Array | np.ndarray | np.generic | int | float | complex):
        if (array := np.array(np.ma.filled(value, 0) if np.ma.isMA(value) else value)).dtype.kind in "biufc":
            yield name, array


def run(sources, way):
    """The numeric variables, or a description of the failure."""
    scope, default_rng = {"np": np}, np.random.default_rng
    np.random.seed(0)
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            mock.patch("numpy.random.default_rng", lambda seed=None: default_rng(0 if seed is None else seed))
        )
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        stack.enter_context(np.printoptions())
        stack.enter_context(mock.patch.object(plt, "show"))
        stack.callback(plt.close, "all")
        if way == "run":
            stack.enter_context(routing.inside(routing.Scope(offload=routing.Offload(ax.device("xla"), 0))))
        for k, source in enumerate(sources):
            body = ast.parse(source).body
            try:
                if len(body) == 1 and isinstance(body[0], ast.Expr):
                    scope[f"the value of `{source.strip()[:40]}` ({k})"] = eval(source, scope)
                else:
                    exec(source, scope)
            except Exception as error:
                return " ".join(f"`{source[:80]}`: {type(error).__name__}: {str(error)[:120]}".split())
            for name, value in list(scope.items()) if way in ("cpu", "xla") else ():
                if type(value) is np.ndarray and value.ndim and value.dtype.char in "?bhilBHILefdFD":
                    scope[name] = ax.asarray(value, device=way) if value.dtype.isnative else value
    scope.pop("__builtins__")
    return dict(pair for name, value in scope.items() for pair in numbers_in(name, value))


def differences(want, got):
    for name, a in want.items():
        b = got.get(name)
        if b is None or a.shape != b.shape or a.dtype.kind != b.dtype.kind:
            yield name, f"{name} is {b if b is None else (b.shape, b.dtype)} instead of {a.shape, a.dtype}"
            continue
        tolerance = TOLERANCE if a.dtype.char not in "efF" else 1e-4
        a, b = a.astype(complex), b.astype(complex)
        scale = np.abs(a[np.isfinite(a)]).max(initial=0)
        wrong = ~np.isclose(b, a, rtol=0, atol=tolerance * scale + 1e-12, equal_nan=True)
        if wrong.any():
            yield name, f"{name} has {b[wrong][0]:.7g} instead of {a[wrong][0]:.7g}"


def verdicts(sources, ways):
    want = run(sources, "")
    if isinstance(want, str):
        yield from ((way, "left out", "") for way in ways)
        return
    for way in ways:
        got = run(sources, way)
        if isinstance(got, str):
            yield way, "fails", got
            continue
        found = dict(differences(want, got))
        for name, _ in differences(want, run(sources, "")) if found else ():
            found.pop(name, None)
        yield way, "differs" if found else "right", next(iter(found.values()), "")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ways", default="cpu,xla,run", type=lambda text: text.split(","))
    parser.add_argument("--only", default="", help="a regular expression for names such as stats.skew")
    options = parser.parse_args()
    plt.switch_backend("Agg")
    counts = {way: collections.Counter() for way in options.ways}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), ax.enable_dispatch():
        for name, sources in examples(options.only):
            for way, outcome, detail in verdicts(sources, options.ways):
                counts[way][outcome] += 1
                if detail:
                    print(f"{outcome:8} {way:3} {name}  {detail}", flush=True)
    for way, count in counts.items():
        print(f"{way}: " + ", ".join(f"{number} {outcome}" for outcome, number in count.most_common()))
    return int(any(count["fails"] or count["differs"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
