"""Putting the jobs through the GPU compiler, in child processes, so that an abort is one job's failure."""

import gc
import json
import subprocess
import sys
import time
import traceback
from functools import partial
from pathlib import Path

import arrayx as ax
from arrayx._api.aliasing.windows import window
from arrayx._base.primitive import PrimitiveDef
from arrayx._ir.ops import SIZE
from arrayx._ir.passes import inner_functions
from arrayx._xla.runtime import load_jax
from tests.gpu import jobs, offline

_MARK = "compiling: "


def _primitives(job):
    found = set()

    def visit(function):
        for op, _, _ in function.instructions:
            found.add(op.prim)
            for inner in inner_functions(op.params) if op.prim.nested else ():
                visit(inner)

    with offline.intercepting(lambda program_key, _: visit(program_key.function)):
        job()
    return found


def sample():
    """The named jobs, and as few rows as cover every other primitive."""
    brief = {
        name: partial(jobs.row, op, brief=True)
        for name, op in jobs.TABLE.items()
        if name not in jobs.NEEDS_A_DEVICE
    }
    uses = {name: _primitives(job) for name, job in brief.items()}
    # Those that act at once never reach a program.
    missing = {
        prim for prim in gc.get_objects() if issubclass(type(prim), PrimitiveDef) and prim.at_once is None
    }
    missing -= set().union(*map(_primitives, jobs.JOBS.values()))
    missing.remove(SIZE)  # only an exported program has it, inside, as that of the job `exported` does
    missing.remove(window)  # it is always recorded as another
    chosen = {}
    while missing:
        name = max(uses, key=lambda name: len(uses[name] & missing))
        assert uses[name] & missing, f"no job has the primitives {sorted(prim.name for prim in missing)}"
        chosen[name] = brief[name]
        missing -= uses[name]
    return jobs.JOBS | chosen


def everything():
    return jobs.JOBS | {name: partial(jobs.row, op) for name, op in jobs.TABLE.items()} | jobs.RANDOM


def _say(**event):
    print(_MARK + json.dumps(event), flush=True)


def work(is_sample, only, start):
    """The child: announce each job from number `start` on, and then its outcome."""
    chosen = [(name, job) for name, job in (sample() if is_sample else everything()).items() if only in name]
    for name, job in chosen[start:]:
        _say(name=name)
        since, reason = jobs.NEEDS_A_DEVICE.get(name, ((), ""))
        if load_jax().__version_info__ < since:
            _say(outcome="skipped", detail=f"it needs a device: {reason}")
            continue
        began = time.monotonic()
        try:
            with offline.intercepting(offline.for_h100):
                job()
        except Exception:
            _say(outcome="failed", detail=traceback.format_exc(limit=-4)[-2000:])
        else:
            _say(outcome="passed", detail=f"{time.monotonic() - began:.1f} s")
        ax.xla.clear_cache()
        gc.collect()


def run(is_sample=False, only="", child="from tests.gpu.compiling import work"):
    """Compile the jobs whose names hold `only`, printing as it goes. Returns the outcome of each."""
    outcomes = {}
    while True:
        command = [sys.executable, "-c", f"{child}; work{is_sample, only, len(outcomes)}"]
        name, root = None, Path(__file__).parents[2]
        with subprocess.Popen(
            command, cwd=root, env=offline.environment(), stdout=subprocess.PIPE, text=True
        ) as process:
            for line in process.stdout:
                event = json.loads(line.removeprefix(_MARK)) if line.startswith(_MARK) else {}
                name = event.get("name", name)
                if "outcome" in event:
                    print(f"{event['outcome']:8}{name}: {event['detail']}", flush=True)
                    outcomes[name], name = event["outcome"], None
        if not process.returncode:
            return outcomes
        print(f"failed  {name or 'the child process'}: it ended with status {process.returncode}", flush=True)
        outcomes[name or "the child process"] = "failed"
        if name is None:
            return outcomes
