"""The command line: the official suite by default, or a library's tests, ``compare`` or ``survey``."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from conformance import known_failures, tables
from conformance.libraries import LIBRARIES, library_suite
from conformance.official import VERSIONS, official_suite
from conformance.report import Report
from conformance.runner import Suite, Target, run

PROGRAM = "python -m conformance"
COMPILE_MODES = ("auto", "always", "never", "record")


def main(argv: Sequence[str]) -> int:
    """Exit status: 0 for a pass, 1 for a run that did not pass, 2 if none could start."""
    own, extra = list(argv), []
    if "--" in own:
        split = own.index("--")
        own, extra = own[:split], own[split + 1 :]
    try:
        if own and own[0] == "compare":
            return _compare(own[1:] + extra)
        if own and own[0] == "survey":
            return _survey(own[1:] + extra)
        if own and own[0] in LIBRARIES:
            return _library(own[0], own[1:], extra)
        return _official(own, extra)
    except (OSError, ValueError) as error:
        print(f"{PROGRAM}: {error}", file=sys.stderr)
        return 2


def _official(argv: list[str], extra: list[str]) -> int:
    parser = _run_parser(
        PROGRAM,
        "Run a checkout of the official Array API test suite. "
        "Other commands, each with its own --help: scipy, sklearn, xarray, numpy, compare, survey.",
    )
    parser.add_argument(
        "path",
        nargs="?",
        default=os.environ.get("ARRAY_API_TESTS_DIR"),
        help="checkout of data-apis/array-api-tests (default: $ARRAY_API_TESTS_DIR)",
    )
    parser.add_argument("--only", type=_names, default=[], metavar="A,B", help="chapters, as in the table")
    parser.add_argument(
        "--api-version", choices=VERSIONS, default=VERSIONS[-1], help="the standard's version (default: last)"
    )
    parser.add_argument("--examples", type=_at_least(1), default=20, help="examples per test (default: 20)")
    parser.add_argument("--seed", type=int, default=0, help="Hypothesis's seed (default: 0)")
    parser.add_argument(
        "--no-shrink", action="store_true", help="do not minimise failing examples: same verdict, much sooner"
    )
    args = parser.parse_args(argv)
    if args.peer and args.device:
        parser.error("the official suite runs a peer on its default device; leave out --device")
    target = _target(parser, args)
    suite = official_suite(
        args.path,
        target,
        version=args.api_version,
        examples=args.examples,
        seed=args.seed,
        shrink=not args.no_shrink,
        chapters=args.only,
    )
    return _run_and_report(suite, target, args, extra, known=[])


def _library(name: str, argv: list[str], extra: list[str]) -> int:
    library = LIBRARIES[name]
    parser = _run_parser(f"{PROGRAM} {name}", f"Run tests that are shipped with {library.distribution}.")
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument(
        "--only",
        type=_names,
        default=[],
        metavar="A,B",
        help="modules, as in the table, or single files as <module>.test_<name>",
    )
    selection.add_argument("--quick", action="store_true", help=f"only {', '.join(library.quick)}")
    parser.add_argument("--slow", action="store_true", help="include the tests marked slow")
    args = parser.parse_args(argv)
    if args.peer and not library.takes_peers:
        parser.error(f"the tests of {name} run only on arrayx; leave out --peer")
    # SciPy and scikit-learn name a backend by its own module, and add the wrapper themselves.
    args.peer = args.peer and args.peer.removeprefix("array_api_compat.")
    target = _target(parser, args)
    suite = library_suite(name, target, modules=library.quick if args.quick else args.only, slow=args.slow)
    return _run_and_report(suite, target, args, extra, known=[] if args.peer else known_failures.load())


def _compare(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        f"{PROGRAM} compare",
        description="Print reports side by side as a Markdown table. "
        "A cell gives the tests passed, out of those that the suite does not skip or xfail.",
    )
    parser.add_argument("reports", nargs="+", type=Path, help="JSON reports of one suite")
    print(tables.comparison([Report.load(path) for path in parser.parse_args(argv).reports]))
    return 0


def _survey(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        f"{PROGRAM} survey",
        description="Call a sample of a library's functions with xla arrays, and print a Markdown table of "
        "where each computes, and whether it has a gradient. With 'estimators', fit every one of "
        "scikit-learn's, and count the outcomes.",
    )
    parser.add_argument("library", choices=["scipy", "sklearn", "estimators"])
    library = parser.parse_args(argv).library
    from conformance import estimators, survey  # the other commands import arrayx only in a subprocess

    table = estimators.table() if library == "estimators" else survey.survey(library)
    print(table)
    return 1 if "WRONG" in table else 0


def _run_parser(program: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        program,
        description=description,
        epilog="Arguments after -- go to pytest, as in: -- -x --durations=10",
    )
    parser.add_argument("--device", help="device under test (default: $ARRAYX_DEVICE, or cpu)")
    parser.add_argument("--compile", choices=COMPILE_MODES, help="default: $ARRAYX_COMPILE, or auto")
    parser.add_argument("--no-fast-paths", action="store_true", help="run with ARRAYX_FAST_PATHS=0")
    parser.add_argument("--peer", metavar="MODULE", help="test this namespace instead of arrayx")
    parser.add_argument(
        "--workers", type=_at_least(0), default=0, help="pytest-xdist workers; a crashed one is replaced"
    )
    parser.add_argument("--report", type=Path, metavar="PATH", help="JSON report (default: under reports/)")
    parser.add_argument("-k", metavar="EXPRESSION", help="select tests by name, as in pytest")
    return parser


def _target(parser: argparse.ArgumentParser, args: argparse.Namespace) -> Target:
    if args.peer:
        if args.compile or args.no_fast_paths:
            parser.error("--compile and --no-fast-paths configure arrayx; leave them out with --peer")
        return Target(args.peer, args.device)
    mode = args.compile or os.environ.get("ARRAYX_COMPILE") or "auto"
    if mode not in COMPILE_MODES:
        parser.error(f"ARRAYX_COMPILE is {mode!r}; choose from {', '.join(COMPILE_MODES)}")
    return Target(
        "arrayx",
        device=args.device or os.environ.get("ARRAYX_DEVICE") or "cpu",
        compile=mode,
        fast_paths=not args.no_fast_paths and os.environ.get("ARRAYX_FAST_PATHS") != "0",
    )


def _run_and_report(
    suite: Suite,
    target: Target,
    args: argparse.Namespace,
    extra: list[str],
    known: Sequence[known_failures.KnownFailure],
) -> int:
    path = args.report or _default_report_path(suite, target)
    # Find out before a long run, not after it, that the report cannot be written.
    path.parent.mkdir(parents=True, exist_ok=True)
    path.open("a").close()
    report = run(suite, target, workers=args.workers, extra=(["-k", args.k] if args.k else []) + extra)
    known_failures.mark(report, known)
    report.save(path)
    print(f"\n{tables.summary(report)}\nReport: {path}")
    return 1 if report.problems() else 0


def _default_report_path(suite: Suite, target: Target) -> Path:
    words = [suite.name, target.module, target.device]
    if target.compile != "auto":
        words.append(target.compile)
    if target.fast_paths is False:
        words.append("no-fast-paths")
    return Path("reports", re.sub(r"[^\w.]", "-", "-".join(filter(None, words))) + ".json")


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(text.split(",")))


def _at_least(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}, not {text}")
        return int(text)

    return integer
