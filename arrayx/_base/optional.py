"""Importing what only an extra installs."""

import importlib
from typing import Any


def optional(module: str, op: str, extra: str) -> Any:
    """A module, or an ImportError that names the extra which brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{op} needs {package}: pip install 'arrayx[{extra}]'", name=package) from error
