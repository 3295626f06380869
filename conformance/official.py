"""How to run a checkout of the official Array API suite, data-apis/array-api-tests."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from conformance.runner import Suite, Target

SUITE_COMMIT = "55fcc60179efa2680ddd6cd926ddf17b83530e2b"
STANDARD_COMMIT = "5f847a3858875c682ae901aa22b0413bf24be9da"
VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

HOW_TO_GET = f"""\
Get the suite, with the standard as its submodule:

    git clone https://github.com/data-apis/array-api-tests
    git -C array-api-tests checkout {SUITE_COMMIT}
    git -C array-api-tests submodule update --init
    git -C array-api-tests/array-api checkout {STANDARD_COMMIT}

Then pass its path, or set ARRAY_API_TESTS_DIR."""


def official_suite(
    path: str | None,
    target: Target,
    *,
    version: str,
    examples: int,
    seed: int,
    shrink: bool = True,
    chapters: Sequence[str] = (),
) -> Suite:
    """The suite in the checkout at `path`: the given chapters, or all of it."""
    checkout = _find_checkout(path)
    tests = checkout / "array_api_tests"
    files = {chapter_of(file.name): file for file in sorted(tests.glob("test_*.py"))}
    if unknown := [chapter for chapter in chapters if chapter not in files]:
        raise ValueError(f"no chapter named {', '.join(unknown)}; choose from {', '.join(files)}")

    environment = {
        "ARRAY_API_TESTS_MODULE": target.module,
        "ARRAY_API_TESTS_VERSION": version,
        "ARRAY_API_TESTS_SKIP_DTYPES": "",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    if target.device is not None:
        environment["ARRAYX_DEVICE"] = target.device
    arguments = [
        *([str(files[chapter]) for chapter in chapters] or [str(tests)]),
        f"--rootdir={checkout}",
        *("-p", "conformance.plugins.untimed"),
        "--disable-deadline",
        f"--max-examples={examples}",
        f"--hypothesis-seed={seed}",
        *([] if shrink else ["--conformance-no-shrink"]),
        # Otherwise the suite obeys any skips.txt or xfails.txt left in the checkout.
        f"--skips-file={os.devnull}",
        f"--xfails-file={os.devnull}",
    ]
    return Suite(
        "array-api-tests",
        arguments,
        environment,
        chapter_of,
        settings={"api_version": version, "examples": examples, "seed": seed, "only": list(chapters)},
        versions={"array-api-tests": _commit(checkout), "array-api": _commit(checkout / "array-api")},
    )


def chapter_of(test: str) -> str:
    """``array_api_tests/test_fft.py::test_rfft`` is in the chapter ``fft``."""
    return PurePosixPath(test.partition("::")[0]).stem.removeprefix("test_")


def _find_checkout(path: str | None) -> Path:
    if not path:
        raise FileNotFoundError(f"no checkout of the official suite was given.\n\n{HOW_TO_GET}")
    checkout = Path(path).expanduser().resolve()
    for needed in ("array_api_tests", "array-api/src"):
        if not (checkout / needed).is_dir():
            raise FileNotFoundError(
                f"{checkout} is not a checkout of the official suite: it has no {needed}/.\n\n{HOW_TO_GET}"
            )
    return checkout


def _commit(directory: Path) -> str:
    # Without this check, git would answer for whatever repository encloses the directory.
    if not (directory / ".git").exists():
        return "unknown"
    try:
        command = ["git", "-C", str(directory), "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
