"""Tiny stand-ins for the suites and for arrayx, on which the runner is run for real."""

import json
import os
import textwrap

import pytest

from conformance.cli import main

OFFICIAL_CONFTEST = """
from hypothesis import settings

def pytest_addoption(parser):
    parser.addoption("--max-examples", type=int)
    parser.addoption("--disable-deadline", action="store_true")
    parser.addoption("--skips-file")
    parser.addoption("--xfails-file")

def pytest_configure(config):
    deadline = None if config.getoption("--disable-deadline") else 800
    settings.register_profile("suite", max_examples=config.getoption("--max-examples"), deadline=deadline)
    settings.load_profile("suite")
"""

ARRAYX = """
import types
__version__ = "9.9"
counters = {"compiled_runs": 0, "interpreted_runs": 0}
xla = types.SimpleNamespace(stats=lambda: counters)
"""


class Workspace:
    """A directory that is both the working directory and first on the module path."""

    def __init__(self, root):
        self.root = root
        self.checkout = root / "checkout"

    def write(self, name, source):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))

    def official(self, **chapters):
        (self.checkout / "array-api" / "src").mkdir(parents=True)
        self.write("checkout/conftest.py", OFFICIAL_CONFTEST)
        for name, source in chapters.items():
            self.write(f"checkout/array_api_tests/test_{name}.py", source)
        return str(self.checkout)

    def run(self, *argv):
        """The exit status and the JSON report of a run."""
        status = main(argv)
        (path,) = (self.root / "reports").iterdir()
        return status, json.loads(path.read_text())


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ARRAYX_", "ARRAY_API_TESTS_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.syspath_prepend(tmp_path)
    workspace = Workspace(tmp_path)
    workspace.write("arrayx.py", ARRAYX)
    return workspace
