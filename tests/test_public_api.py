"""The public names are the listed ones, documented and typed."""

import inspect
import subprocess
import sys
from pathlib import Path

from tests import public_api


def test_names_and_signatures_are_the_listed_ones():
    listed, present = set(public_api.LIST.read_text().splitlines()), set(public_api.lines())
    assert not listed - present, "released names must keep working; if these only grew, write the list again"
    assert not present - listed, "if these are meant to be kept, run python -m tests.public_api"


def test_nothing_internal_has_a_public_name():
    leaked = [
        f"{module.__name__}.{name}"
        for module in public_api.modules()[1:]
        for name in dir(module)
        if not name.startswith("_") and name not in module.__all__
    ]
    leaked += [
        name
        for name, value in public_api.public()
        if inspect.ismodule(value) and ("._" in value.__name__ or not value.__name__.startswith("arrayx"))
    ]
    assert not leaked


def test_every_public_name_has_a_docstring():
    missing = [
        name
        for name, value in public_api.public()
        if (
            inspect.isroutine(value)
            or inspect.isclass(value)
            or inspect.ismodule(value)
            or isinstance(value, property)
        )
        and not name.endswith("__")
        and not inspect.getdoc(value)
    ]
    assert not missing


def test_a_user_s_script_passes_strict_mypy_and_wrong_calls_do_not():
    # Strict mode reports an `ignore` comment that is not needed, so each wrong call there has to be caught.
    root = Path(__file__).parents[1]
    # As for an installed package, errors inside arrayx are left out: they depend on the version of NumPy's stubs.
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "tests/typing/user_script.py"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
