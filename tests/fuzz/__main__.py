"""The long mode of the fuzzer."""

import argparse
import os
from functools import partial

from tests.fuzz.programs import LARGE, SMALL, fuzz

BATCH = 2000  # Hypothesis slows down as it remembers more examples
ON_CPU, AUTO, NEVER = ("cpu", "auto"), ("xla", "auto"), ("xla", "never")

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("--programs", type=int, default=100_000, help="small ones, on cpu and on xla interpreted")
parser.add_argument("--large", type=int, default=1000, help="on large arrays, likewise")
parser.add_argument("--compiled", type=int, default=150, help="of each size, under ARRAYX_COMPILE=always")
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()
os.environ["ARRAYX_CACHE_DIR"] = ""

for label, count, shapes, configurations in [
    ("small, compiled", options.compiled, SMALL, [("xla", "always")]),
    ("large, compiled", options.compiled, LARGE, [("xla", "always")]),
    ("large", options.large, LARGE, [ON_CPU, AUTO, NEVER]),
    ("small, auto", options.programs // 2, SMALL, [ON_CPU, AUTO]),
    ("small, never", options.programs // 2, SMALL, [ON_CPU, NEVER]),
]:
    for done in range(0, count, BATCH):
        set_mode = partial(os.environ.__setitem__, "ARRAYX_COMPILE")
        ran, differentiated = fuzz(
            min(BATCH, count - done), shapes, configurations, set_mode, f"{options.seed} {done}"
        )
        print(
            f"{label}: {done + ran} programs passed; {differentiated} of the last {ran} with gradients",
            flush=True,
        )
