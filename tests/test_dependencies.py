"""What the package imports is what `pyproject.toml` declares."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

from tests import plain_install

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = SETTINGS["project"]
NODES = [node for path in (ROOT / "arrayx").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]


def package_of(module):
    name = module.partition(".")[0]
    return {"PIL": "pillow", "sklearn": "scikit-learn"}.get(name, name).lower().replace("_", "-")


def declared(requirements):
    return {package_of(re.match(r"[\w-]+", requirement)[0]) for requirement in requirements}


def arguments_of(function):
    """The literal arguments of each call of a function, under its own name or a private one."""
    for node in NODES:
        if isinstance(node, ast.Call) and re.search(rf"(^|[._]){function}$", ast.unparse(node.func)):
            if node.args and all(isinstance(argument, ast.Constant) for argument in node.args):
                yield [argument.value for argument in node.args]


def test_the_dependencies_are_exactly_what_is_imported():
    modules = {alias.name for node in NODES if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module for node in NODES if isinstance(node, ast.ImportFrom)}
    modules |= {name for name, *_ in arguments_of("import_module")}
    imported = {package_of(name) for name in modules if name.partition(".")[0] not in sys.stdlib_module_names}
    # `enable_dispatch` imports einops only if it is installed.
    assert imported - {"arrayx", "einops"} == declared(PROJECT["dependencies"])


def test_an_optional_import_names_the_extra_that_brings_it():
    calls = list(arguments_of("optional"))
    assert calls
    for module, _, extra in calls:
        assert package_of(module) in declared(PROJECT["optional-dependencies"][extra])


def test_no_package_has_two_floors():
    # `.ci/installs` pins each floor of these, and two pins of one package would conflict.
    assert not declared(PROJECT["dependencies"]) & declared(PROJECT["optional-dependencies"]["examples"])


@pytest.mark.parametrize(
    ("environment", "extras"),
    [
        ("oldest", "dev docs test examples conformance export safetensors tensorboard"),
        ("newest", "test examples conformance export safetensors tensorboard"),
        ("gpu", "export"),
    ],
)
def test_ci_pins_every_requirement_to_one_version_from_any_index(environment, extras):
    lines = (ROOT / f".ci/constraints/{environment}.txt").read_text().splitlines()
    assert all(re.fullmatch(r'[\w.-]+==[\w.]+ ; python_version == "3\.\d+"', line) for line in lines)
    needed = PROJECT["dependencies"] + SETTINGS["build-system"]["requires"]
    needed += [line for extra in extras.split() for line in PROJECT["optional-dependencies"][extra]]
    assert declared(needed) - declared(lines) <= {"arrayx"}


def test_the_check_of_a_plain_install_covers_every_public_module():
    assert set(plain_install.CALLS) == plain_install.public_modules()
