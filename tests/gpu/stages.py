"""The stages for a machine with a GPU. Each is a set of tests with a journal, run in turns of bounded length."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from conformance.official import VERSIONS, official_suite
from conformance.runner import Target
from tests.benchmarks.workloads import FUSIBLE, WORKLOADS
from tests.gpu import journal

ROOT = Path(__file__).parents[2]
TURN, SHORTEST_TURN = 240, 90  # seconds


class Stage(NamedTuple):
    arguments: list  # of pytest
    environment: dict
    parallel: bool


class Unavailable(Exception):
    """A stage needs what this machine lacks."""


def _ours(options, *files, selection=(), parallel=False, **environment):
    paths = [str(ROOT / "tests" / file) for file in files]
    return Stage(
        [*paths, f"--rootdir={ROOT}", f"--device={options.device}", *selection], environment, parallel
    )


SMOKE = "test_cuda.py", "gpu/test_values.py", "gpu/test_waits.py", "gpu/test_faults.py"
SMOKE += "gpu/test_dlpack.py", "gpu/test_padding.py", "gpu/test_counts.py"
TABLE = "table/test_table.py", "lazy/test_accuracy.py", "api/test_half_precision.py"


def smoke(options):
    return _ours(options, *SMOKE)


def table(options):
    return _ours(options, *TABLE, selection=("-k", f"{options.device}-always"), parallel=True)


def features(options):
    others = [f"--ignore={ROOT / 'tests' / file}" for file in (*SMOKE, *TABLE)]
    return _ours(options, ".", selection=("-k", f"{options.device}-always", *others), parallel=True)


def main_job(options):
    return _ours(options, "gpu/stage_main_job.py")


def _timing(options, tests, **environment):
    selection, scale = ("-k", tests), str(options.scale)
    return _ours(options, "gpu/stage_benchmark.py", selection=selection, BENCHMARK_SCALE=scale, **environment)


def benchmark(options):
    return _timing(options, "workload")


def libraries(options):
    return _timing(options, "library_job" + " and distances" * options.tiny, SCIPY_ARRAY_API="1")


def networks(options):
    return _timing(options, "test_network" + " and lstm" * options.tiny)


def npbench(options):
    if not options.npbench:
        raise Unavailable("no checkout of NPBench: pass --npbench, or set NPBENCH_DIR")
    return _timing(options, "array_kernel", NPBENCH_DIR=os.path.abspath(options.npbench))


def official(options):
    if not options.suite:
        raise Unavailable("no checkout of the official suite: pass --suite, or set ARRAY_API_TESTS_DIR")
    needed = "hypothesis", "ndindex", "pytest_jsonreport"
    if missing := [name for name in needed if not importlib.util.find_spec(name)]:
        raise Unavailable(f"the official suite needs {', '.join(missing)}")
    target = Target("arrayx", options.device)
    suite = official_suite(options.suite, target, version=VERSIONS[-1], examples=options.examples, seed=0)
    return Stage(suite.arguments, {**suite.environment, "ARRAYX_COMPILE": "always"}, True)


_IN_ORDER = smoke, table, main_job, benchmark, libraries, networks, npbench, features, official
STAGES = {stage.__name__: stage for stage in _IN_ORDER}


def _start(stage, path, number, count, options, scratch):
    paths = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)), ROOT]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths)),
        "ARRAYX_CACHE_DIR": "",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the processes, and PyTorch, share the GPU
        **stage.environment,
    }
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    command += ["-p", journal.__name__, f"--journal={path}", "--journal-share", str(number), str(count)]
    command += ["--continue-on-collection-errors", *(["--journal-limit=2"] * options.tiny), *stage.arguments]
    with open(Path(scratch, f"{number}.log"), "w") as log:
        return subprocess.Popen(command, cwd=scratch, env=environment, stdout=log, stderr=subprocess.STDOUT)


def turn(stage, path, seconds, options):
    """Run a stage's remaining tests for at most `seconds`. Returns whether none is left."""
    count = options.workers if stage.parallel else 1
    began, finished = time.time(), True
    with tempfile.TemporaryDirectory() as scratch:
        running = {k: (_start(stage, path, k, count, options, scratch), began) for k in range(count)}
        try:
            while running and time.time() < began + seconds:
                time.sleep(0.1)
                for k, (process, since) in list(running.items()):
                    if process.poll() is not None:
                        del running[k]
                        output = Path(scratch, f"{k}.log").read_text(errors="replace")[-1500:]
                        if _note_end(path, k, since, process.returncode, output):
                            since = time.time()
                            running[k] = _start(stage, path, k, count, options, scratch), since
        finally:
            for process, _ in running.values():
                process.kill()
                process.wait()
                finished = False
    for test, entry in journal.read(path).items():
        # A test that has had most of a whole turn would take every later one too.
        if began <= entry.get("started", 0) < time.time() - 0.75 * TURN:
            journal.write(path, test, outcome="failed", detail="it did not end within a turn")
    return finished


def _note_end(path, worker, since, status, output):
    """Record a process that has crashed. Returns whether another should take up its remaining tests."""
    detail = f"the process ended with status {status}: {output}"
    for test, entry in journal.read(path).items():
        if entry.get("worker") == worker and entry["started"] >= since:
            journal.write(path, test, outcome="failed", detail=detail)
            return True
    if status not in (0, 1, 5):  # all passed, some failed, or none was left
        journal.write(path, f"process {worker}", outcome="failed", detail=detail)
    return False


_GOALS = {("benchmark", "jax.jit"): (WORKLOADS, 1), ("benchmark", "PyTorch"): (FUSIBLE, 2)}


def summary(name, path, finished):
    """Lines about a stage, and whether any of its tests failed."""
    entries = [entry for entry in journal.read(path).values() if "outcome" in entry]
    counts = Counter(entry["outcome"] for entry in entries)
    tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))
    lines = [f"{name}: {tally}" + ("" if finished else "; not finished, so run the command again")]
    lines += [f"  {reason}" for reason in sorted({e["detail"] for e in entries if e["outcome"] == "skipped"})]
    lines += [f"  failed: {entry['test']}" for entry in entries if entry["outcome"] == "failed"][:10]
    for peer, ours in product(("jax.jit", "PyTorch", "CuPy"), ("arrayx", "arrayx compiled")):
        workloads, goal = _GOALS.get((name, peer), (None, None))
        rows = [entry for entry in entries if {peer, ours} <= set(entry.get("warm", ()))]
        rows = [row for row in rows if workloads is None or row["workload"] in workloads]
        for kind in ("warm", "first") if rows else ():
            mean = geometric_mean([row[kind][peer] / row[kind][ours] for row in rows])
            aim = f"; the goal on a GPU is {goal}" if goal and kind == "warm" else ""
            lines.append(
                f"  {ours}, {kind} calls, {len(rows)} workloads: {mean:.2f} times the speed of {peer}{aim}"
            )
    return lines, bool(counts["failed"])


def run(options):
    """Give each stage a turn, the most telling first, until all are done or the time is up. Returns the exit status."""
    deadline, waiting = options.began + 60 * options.minutes, {}
    options.out.mkdir(parents=True, exist_ok=True)
    paths = {name: (options.out / f"{name}.jsonl").resolve() for name in options.stages}
    unavailable = {}
    for name in options.stages:
        try:
            waiting[name] = STAGES[name](options)
        except Unavailable as reason:
            unavailable[name] = f"{name}: skipped: {reason}"
    while waiting and time.time() < deadline:
        name = next(iter(waiting))
        print(f"Running {name}, into {paths[name]}", flush=True)
        left = deadline - time.time()
        seconds, stage = min(TURN, left, max(SHORTEST_TURN, left / len(waiting))), waiting.pop(name)
        if not turn(stage, paths[name], seconds, options):
            waiting[name] = stage
    failed = False
    for name, path in paths.items():
        lines, bad = (
            ([unavailable[name]], False) if name in unavailable else summary(name, path, name not in waiting)
        )
        print(*lines, sep="\n")
        failed |= bad
    return 1 if failed else 3 if waiting else 0
