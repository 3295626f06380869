"""NPBench's NumPy kernels with only the import changed, beside the suite's own JAX and Numba versions.

NPBENCH_DIR names a checkout of github.com/spcl/npbench. Each version of each kernel runs in a new process.
"""

import argparse
import copy
import importlib
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path

import numpy as np

from tests.benchmarks import report
from tests.benchmarks.measuring import table

OURS = ("cpu", "xla", "compile")
PORTS = {"JAX": ("jax", "jax_lib"), "Numba": ("numba_n", "numba_np", "numba_npr", "numba_o")}
TOLERANCE = 1e-5  # of the error's norm over the result's, as in the suite


def _checkout():
    return Path(os.environ["NPBENCH_DIR"])


def _kernels():
    found = [
        json.loads(path.read_text())["benchmark"] for path in (_checkout() / "bench_info").glob("*.json")
    ]
    return {info["module_name"]: info for info in sorted(found, key=lambda info: info["module_name"])}


def _source(info, suffix=""):
    return _checkout() / "npbench/benchmarks" / info["relative_path"] / f"{info['module_name']}{suffix}.py"


def _module(path, old="", new=""):
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    exec(compile(path.read_text().replace(old, new), path, "exec"), vars(module))
    return module


def _arguments(info, preset):
    values = dict(info["parameters"][preset])
    if init := info.get("init"):
        made = getattr(_module(_source(info)), init["func_name"])(*map(values.get, init["input_args"]))
        values.update(zip(init["output_args"], made if len(init["output_args"]) > 1 else [made]))
    return {name: values[name] for name in info["input_args"]}


def _version(info, version):
    """The kernel, what makes one of its arrays, and what waits for its results."""
    if version in OURS:
        ax = importlib.import_module("arrayx")
        os.environ["ARRAYX_DEVICE"] = "cpu" if version == "cpu" else "xla"
        module = _module(_source(info, "_numpy"), "import numpy as np", "import arrayx.numpy as np")
        kernel = getattr(module, info["func_name"])
        return (
            ax.compile(kernel, pure=True) if version == "compile" else kernel,
            ax.numpy.array,
            lambda _: ax.sync(),
        )
    if version.startswith("jax"):
        jax = importlib.import_module("jax")
        jax.config.update("jax_enable_x64", True)
        put, wait = jax.numpy.array, jax.block_until_ready
    elif version == "cupy":
        cupy = importlib.import_module("cupy")
        put, wait = cupy.array, lambda _: cupy.cuda.Device().synchronize()
    else:
        put, wait = copy.copy, lambda _: None
    return getattr(_module(_source(info, f"_{version}")), info["func_name"]), put, wait


def _error(found, expected):
    found, expected = np.asarray(found.get() if hasattr(found, "get") else found), np.asarray(expected)
    if found.shape != expected.shape or not np.array_equal(np.isnan(found), np.isnan(expected)):
        return np.inf
    found, expected = (np.nan_to_num(x).ravel() * 1.0 for x in (found, expected))
    return np.linalg.norm(found - expected) / (np.linalg.norm(expected) or 1)


def _run(name, version, preset, folder, seconds):
    """In the new process: time the calls, and check the first and the last against NumPy's."""
    info, inputs, outputs = _kernels()[name], Path(folder, "inputs"), Path(folder, "outputs")
    if version == "numpy":
        inputs.write_bytes(pickle.dumps(_arguments(info, preset), 5))
    kernel, put, wait = _version(info, version)
    with inputs.open("rb") as file:
        given = pickle.load(file)
    times, errors = [], [0.0]
    while True:
        arguments = {key: put(x) if key in info["array_args"] else x for key, x in given.items()}
        wait(arguments)
        start = time.perf_counter()
        result = kernel(*arguments.values())
        wait(result)
        times.append(time.perf_counter() - start)
        is_last = len(times) >= 8 or (len(times) >= 2 and sum(times[1:]) > float(seconds))
        found = [] if result is None else list(result) if isinstance(result, tuple) else [result]
        if not version.startswith("jax"):  # those versions return what the others write
            found += [arguments[key] for key in info["output_args"]]
        if version == "numpy" and is_last:
            outputs.write_bytes(pickle.dumps(found, 5))
        elif version != "numpy" and (is_last or len(times) == 1):
            pairs = zip(found, pickle.loads(outputs.read_bytes()), strict=version in OURS)
            errors += [float(_error(*pair)) for pair in pairs]
        del arguments, result, found
        if is_last:
            return print(json.dumps([times[0], statistics.median(times[1:][-3:]), max(errors)]))


def _measure(name, version, folder, options):
    """The seconds of the first call and of a warm one, or why there are none."""
    arguments = [name, version, options.preset, folder, str(options.seconds)]
    try:
        done = subprocess.run(
            [sys.executable, "-c", f"from tests.benchmarks.npbench import _run; _run(*{arguments})"],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "ARRAYX_CACHE_DIR": ""},
            capture_output=True,
            text=True,
            timeout=options.limit,
        )
    except subprocess.TimeoutExpired:
        return "too slow"
    if done.returncode:
        if version == "compile" and "not known yet" in done.stderr:
            return "reads values"
        print(f"{name}, {version}: {done.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
        return "fails"
    first, warm, error = json.loads(done.stdout.splitlines()[-1])
    return (first, warm) if error < TOLERANCE else "wrong"


def _speeds(name, info, options):
    """NumPy's times, and for each version its first and warm speed over them. Of several ports, the fastest counts."""
    with tempfile.TemporaryDirectory() as folder:
        base, speeds = _measure(name, "numpy", folder, options), {}
        if isinstance(base, str):
            raise SystemExit(f"{name} on NumPy: {base}")
        for version in options.versions:
            ports = [port for port in PORTS.get(version, ()) if _source(info, f"_{port}").exists()]
            runs = [version] if version in OURS else ports[: options.ports]
            found = [_measure(name, run, folder, options) for run in runs] or ["none"]
            best = min(found, key=lambda times: np.inf if isinstance(times, str) else times[1])
            speeds[version] = best if isinstance(best, str) else (base[0] / best[0], base[1] / best[1])
    return base, speeds


def _summary(speeds, versions):
    columns = {version: [row[version] for row in speeds.values()] for version in versions}
    if {"xla", "compile"} <= set(versions):
        pairs = zip(columns["xla"], columns["compile"])
        columns["the better of xla and compile"] = [
            max(pair, key=lambda found: 0 if isinstance(found, str) else found[1]) for pair in pairs
        ]
    rows = []
    for version, column in columns.items():
        if right := [found for found in column if not isinstance(found, str)]:
            first, warm = zip(*right)
            means = map(statistics.geometric_mean, (first, warm))
            rows.append([version, f"{len(right)} of {len(column)}", *means, min(warm)])
    return table(["Version", "Run and are right", "First call, ×", "Warm, ×", "Lowest warm, ×"], rows)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.npbench", description=__doc__)
    parser.add_argument("kernels", nargs="*", help="all by default")
    parser.add_argument("--versions", nargs="+", choices=[*OURS, *PORTS], default=["xla", "compile", *PORTS])
    parser.add_argument("--preset", default="M", choices=["S", "M", "L", "paper"])
    parser.add_argument("--ports", type=int, default=4, help="how many of a peer's ports to try")
    parser.add_argument(
        "--seconds", type=float, default=1.5, help="after which a process starts no more calls"
    )
    parser.add_argument("--limit", type=float, default=60, help="seconds after which a process is ended")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the tables into this Markdown page")
    parser.add_argument("--chart", type=Path, metavar="PICTURE", help="draw the speeds")
    options = parser.parse_args(arguments)
    if not os.environ.get("NPBENCH_DIR") or not (kernels := _kernels()):
        parser.error("set NPBENCH_DIR to a checkout of github.com/spcl/npbench")
    if unknown := set(options.kernels) - set(kernels):
        parser.error(f"unknown kernels: {', '.join(sorted(unknown))}")

    header, rows, speeds = (
        ["Kernel", "NumPy warm, ms", *[f"{v}, warm (first), ×" for v in options.versions]],
        [],
        {},
    )
    print(table(header, []))
    for name in options.kernels or kernels:
        base, speeds[name] = _speeds(name, kernels[name], options)
        cells = [x if isinstance(x, str) else f"{x[1]:.3g} ({x[0]:.2g})" for x in speeds[name].values()]
        rows.append([name, 1e3 * base[1], *cells])
        print(table(header, rows).splitlines()[-1], flush=True)
    summary = _summary(speeds, options.versions)
    print(f"\n{summary}")
    if options.write:
        report.replace_block(options.write, "NPBench", f"{summary}\n\n{table(header, rows)}")
    if options.chart:
        report.chart(options.chart, speeds)
    return any(row.get(version) in ("wrong", "fails") for row in speeds.values() for version in OURS)


if __name__ == "__main__":
    sys.exit(main())
