"""Tell the failures listed in known_failures.toml from unexpected ones."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from conformance.report import Report

LIST = Path(__file__).with_suffix(".toml")


@dataclass(frozen=True)
class KnownFailure:
    """Tests whose id matches `pattern` are known to fail with one of `messages` in their message."""

    pattern: re.Pattern[str]
    messages: tuple[str, ...]
    reason: str
    lazy: bool = False  # only on a device other than cpu
    formulas: bool = False  # only where `arrayx.numpy` is kept from leaving calls to NumPy


def load(path: Path = LIST) -> list[KnownFailure]:
    known = []
    for entry in tomllib.loads(path.read_text(encoding="utf-8")).get("failure", []):
        message = entry.get("message")
        messages = tuple(message) if isinstance(message, list) else (message,)
        match entry:
            case {"tests": [_, *_] as tests, "reason": str(reason)} if (
                reason and messages and all(isinstance(text, str) and text for text in messages)
            ):
                ids = "|".join(re.escape(test).replace(r"\*", ".*") for test in tests)
                only = {name: entry.get(name, False) for name in ("lazy", "formulas")}
                known.append(KnownFailure(re.compile(rf"({ids})(\[.*\])?"), messages, reason, **only))
            case _:
                raise ValueError(f"{path}: an entry needs a list of tests, a message and a reason: {entry}")
    return known


def mark(report: Report, known: Sequence[KnownFailure]) -> None:
    """Relabel the listed failures in `report`."""
    settings = report.settings
    by_formulas = settings.get("fast_paths") is False or settings.get("compile") not in (None, "auto")
    for test in report.tests:
        for entry in known:
            if (
                test.outcome == "failed"
                and not (entry.lazy and settings.get("device") == "cpu")
                and (by_formulas or not entry.formulas)
                and entry.pattern.fullmatch(test.id)
                and any(message in test.message for message in entry.messages)
            ):
                test.outcome, test.reason = "known failure", entry.reason
