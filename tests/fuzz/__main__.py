"""The long mode of the fuzzer. Each batch has a process of its own, and one that crashes is a failure."""

import argparse
import os
import subprocess
import sys

from tests.benchmarks.measuring import in_new_process
from tests.fuzz.programs import batch

ON_CPU, AUTO, RECORD, ALWAYS = ("cpu", "auto"), ("xla", "auto"), ("xla", "record"), ("xla", "always")

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("--programs", type=int, default=100_000, help="small ones, on cpu and on xla interpreted")
parser.add_argument("--large", type=int, default=1000, help="on large arrays, likewise")
parser.add_argument(
    "--compiled",
    type=int,
    default=2000,
    help="under ARRAYX_COMPILE=always, with compile and grad among the steps; a tenth of them are large",
)
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()
os.environ["PYTHONFAULTHANDLER"] = "1"
failures = []

# Hypothesis slows down as it remembers more examples, and JAX grows with every shape, so batches are short.
for label, count, size, large, configurations in [
    ("small, compiled", options.compiled - options.compiled // 10, 200, False, [ALWAYS]),
    ("large, compiled", options.compiled // 10, 200, True, [ALWAYS]),
    ("large", options.large, 2000, True, [ON_CPU, AUTO, RECORD]),
    ("small, auto", options.programs // 2, 2000, False, [ON_CPU, AUTO]),
    ("small, recorded", options.programs // 2, 2000, False, [ON_CPU, RECORD]),
]:
    for done in range(0, count, size):
        arguments = min(size, count - done), large, configurations, f"{options.seed} {done}"
        try:
            ran, differentiated = in_new_process(batch, *arguments)
        except subprocess.CalledProcessError as error:
            failures.append(
                f"{label}: tests.fuzz.programs.batch{arguments} ended with status {error.returncode}"
            )
            continue
        print(
            f"{label}: programs {done + 1} to {done + ran} passed, {differentiated} with gradients",
            flush=True,
        )
sys.exit("\n".join(failures) or None)
