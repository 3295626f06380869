"""Show reports as text: one run's summary, or several runs side by side."""

from collections import Counter
from collections.abc import Sequence

from conformance.report import OUTCOMES, Report

MESSAGES_SHOWN = 15


def summary(report: Report) -> str:
    """The table by chapter or module, the commonest failures, the counters and the verdict."""
    totals = report.totals()
    outcomes = [outcome for outcome in OUTCOMES if totals[outcome] or outcome in ("passed", "failed")]
    rows = [
        [name, *(f"{counts[outcome]:,}" for outcome in outcomes)]
        for name, counts in [*report.groups().items(), ("total", totals)]
    ]
    parts = [f"{report.suite} on {label(report)}", markdown([[_group_heading(report), *outcomes], *rows])]
    if totals["known failure"]:
        reasons = Counter(test.reason for test in report.tests if test.outcome == "known failure")
        parts.append("\n".join(["Known failures:", *(f"{n:6} x {text}" for text, n in reasons.items())]))
    if failures := _failures_by_message(report):
        parts.append("\n".join(["Unexpected failures:", *failures]))
    if report.counters:
        parts.append(", ".join(f"{name}: {count:,}" for name, count in report.counters.items()))
    problems = report.problems()
    parts.append("FAILED: " + "; ".join(problems) if problems else "OK")
    return "\n\n".join(parts)


def comparison(reports: Sequence[Report]) -> str:
    """A Markdown table with a column per report: tests passed, out of those not skipped or xfailed."""
    suites = sorted({report.suite for report in reports})
    if len(suites) != 1:
        raise ValueError(f"reports of different suites cannot share a table: {', '.join(suites)}")
    columns = [report.groups() for report in reports]
    names = sorted({name for column in columns for name in column})
    return markdown(
        [
            [_group_heading(reports[0]), *map(label, reports)],
            *([name, *(_score(column.get(name)) for column in columns)] for name in names),
            ["total", *(_score(report.totals()) for report in reports)],
        ]
    )


def label(report: Report) -> str:
    """The namespace, its version, and whatever sets its configuration apart."""
    settings = report.settings
    module = settings["module"]
    # A wrapper or a submodule takes the version of the library behind it.
    library = module.removeprefix("array_api_compat.").partition(".")[0]
    words = [f"{module} {report.versions.get(library, '')}".strip()]
    if settings.get("device"):
        words.append(settings["device"])
    if settings.get("compile") not in (None, "auto"):
        words.append(f"compile {settings['compile']}")
    if settings.get("fast_paths") is False:
        words.append("no fast paths")
    return ", ".join(words)


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """A padded Markdown table whose first row is the header and whose first column is text."""
    cells = [["".join(f"\\{c}" if c in "\\|*`<[" else c for c in cell) for cell in row] for row in rows]
    first, *rest = [max(3, *map(len, column)) for column in zip(*cells)]
    lines = [[row[0].ljust(first), *map(str.rjust, row[1:], rest)] for row in cells]
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def compact_markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A Markdown table without padding, whose cells may hold Markdown themselves."""
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def _group_heading(report: Report) -> str:
    return "chapter" if report.suite == "array-api-tests" else "module"


def _score(counts: Counter[str] | None) -> str:
    if counts is None:
        return "-"
    return f"{counts['passed']:,} / {counts.total() - counts['skipped'] - counts['xfailed']:,}"


def _failures_by_message(report: Report) -> list[str]:
    tests: dict[str, list[str]] = {}
    for test in report.tests:
        if test.outcome in ("failed", "not run") and test.message:
            tests.setdefault(test.message, []).append(test.id)
    ranked = sorted(tests.items(), key=lambda item: -len(item[1]))
    lines = [f"{len(ids):6} x {message}\n{'':9}{ids[0]}" for message, ids in ranked[:MESSAGES_SHOWN]]
    if len(ranked) > MESSAGES_SHOWN:
        lines.append(f"{'':9}and {len(ranked) - MESSAGES_SHOWN} more messages, in the JSON report")
    return lines
