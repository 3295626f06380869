"""Test the GPU path: on a machine with a GPU, in stages; or anywhere, through XLA's GPU compiler alone.

The exit status is 0 for a pass, 1 for a failure, 2 if nothing could start, and 3 if time ran out first.
"""

import argparse
import math
import os
import signal
import subprocess
import sys
import sysconfig
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]


def _build():
    """A fresh copy of the tree has no compiled core. This needs Cython, setuptools and a C compiler, and no network."""
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    if not all(path.with_suffix(suffix).exists() for path in (ROOT / "arrayx").rglob("*.pyx")):
        print("Building the core", flush=True)
        if subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "--inplace"], cwd=ROOT).returncode:
            sys.exit(2)


def _parser(stages):
    parser = argparse.ArgumentParser(prog="python -m tests.gpu", description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument(
        "--out", type=Path, metavar="DIR", help="run the stages, going on from the results in DIR"
    )
    mode.add_argument("--compile-only", action="store_true", help="compile for an H100, without a GPU")
    add = parser.add_argument_group("the stages").add_argument
    add("--device", default="cuda", help="xla rehearses on the host")
    add("--stages", nargs="+", choices=stages.STAGES, default=list(stages.STAGES))
    add("--minutes", type=float, default=math.inf, help="stop after this long")
    add(
        "--workers",
        type=int,
        default=min(8, os.cpu_count() or 1),
        help="for table, features and official",
    )
    add("--scale", type=float, help="of the benchmark: 16 on a GPU, else 1")
    add("--suite", default=os.environ.get("ARRAY_API_TESTS_DIR"), help="a checkout of the official suite")
    add("--examples", type=int, default=5, help="for each of its tests")
    add("--npbench", default=os.environ.get("NPBENCH_DIR"), help="a checkout of NPBench")
    add("--tiny", action="store_true", help="two tests of each stage, on small arrays")
    add = parser.add_argument_group("--compile-only").add_argument
    add("--sample", action="store_true", help="only enough jobs to cover every primitive")
    add("--only", default="", metavar="TEXT", help="only the jobs with this in their name")
    return parser


def main(arguments=None):
    began = time.time()
    _build()
    from arrayx._xla.installation import has_cuda_plugin
    from tests.gpu import offline, stages

    parser = _parser(stages)
    options = parser.parse_args(arguments, argparse.Namespace(began=began))
    if options.compile_only:
        if not has_cuda_plugin():
            parser.error(offline.NO_PLUGIN)
        from tests.gpu import compiling  # it needs Hypothesis, which the stages do not

        counts = Counter(compiling.run(options.sample, options.only).values())
        print("compiled:", ", ".join(f"{counts[word]} {word}" for word in ("passed", "failed", "skipped")))
        return int(counts["failed"] > 0 or not counts)
    if options.workers < 1:
        parser.error("--workers must be at least 1")
    # In a child, so that this process takes none of the GPU's memory.
    probe = [
        sys.executable,
        "-c",
        "import sys, arrayx; print(arrayx.device(sys.argv[1]).type)",
        options.device,
    ]
    found = subprocess.run(probe, cwd=ROOT, capture_output=True, text=True)
    if found.returncode:
        parser.error(found.stderr.strip().rpartition("\n")[2])
    options.scale = options.scale or (0.001 if options.tiny else 16 if found.stdout.strip() == "cuda" else 1)
    try:
        return stages.run(options)
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))  # so that a time limit ends the workers too
    sys.exit(main())
