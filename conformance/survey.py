"""Try the sample calls of `calls.py` on xla arrays, and say what each keeps: device, gradient, transforms."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import arrayx as ax
from conformance import calls
from conformance.tables import compact_markdown

Call = Callable[[Any], Any]
STEP = 1e-6


def slopes(call: Call, point: np.ndarray, device: str) -> tuple[float, float] | None:
    """One random directional derivative: by `backward` on `device`, and by central differences on NumPy.

    None if the call returns a plain number.
    """
    rng = np.random.default_rng(0)
    leaf = ax.tensor(point, device=device, requires_grad=True)
    result = call(leaf * 1)
    if isinstance(result, float):
        return None
    direction, weights = rng.normal(size=point.shape), rng.normal(size=result.shape)
    ax.sum(result * weights).backward()
    change = np.asarray(call(point + STEP * direction)) - np.asarray(call(point - STEP * direction))
    return float(ax.sum(leaf.grad * direction)), float(np.sum(weights * change) / (2 * STEP))


def _computes_and_gradient(call: Call, point: np.ndarray) -> list[str]:
    ax.dispatch_report(clear=True)
    try:
        pair = slopes(call, point, "xla")
    except RuntimeError as error:
        if "gradient would be lost" not in str(error):
            raise
        return ["through NumPy", "refused"]
    if pair is None:
        return ["in arrayx", "none: a float"]
    where = (
        "on NumPy, with a rule" if any("rule" in row.reason for row in ax.dispatch_report()) else "in arrayx"
    )
    return [where, "yes" if np.isclose(*pair, rtol=1e-5, atol=1e-7) else "WRONG"]


def _transforms(call: Call, point: np.ndarray) -> str:
    x, working = ax.asarray(point, device="xla"), []
    attempts = {
        "vmap": lambda: ax.vmap(call)(ax.stack([x, x]))[1],
        "compile": lambda: ax.compile(call, pure=True)(x),
    }
    for name, attempt in attempts.items():
        try:
            result = attempt()
        except (TypeError, ValueError):  # it reads a value, or mixes in an array of the default device
            continue
        working.append(name if np.allclose(result, call(point)) else f"{name} WRONG")
    return ", ".join(working) or "neither"


def survey(library: str) -> str:
    """A Markdown table of the calls into `library`, with one row for all that behave alike."""
    ax.enable_dispatch()

    groups: dict[tuple[str, ...], list[str]] = {}
    for name, call in sorted(calls.ALL.items(), key=lambda item: item[0].lower()):
        if name.startswith("sk.") == (library == "sklearn"):
            with warnings.catch_warnings(action="ignore"):
                behaviour = _computes_and_gradient(call, calls.X0)
                result = call(ax.asarray(calls.X0, device="xla"))
                kept = isinstance(result, ax.Array) and result.device == "xla"
                behaviour.insert(1, "xla" if kept else "cpu" if isinstance(result, ax.Array) else "host")
                if library == "scipy":
                    behaviour.append(_transforms(call, calls.X0))
            groups.setdefault(tuple(behaviour), []).append(name.removeprefix("sk."))
    header = ["Computes", "Result on", "Gradient", *(["Transforms"] if library == "scipy" else []), "Calls"]
    ranked = sorted(groups.items(), key=lambda item: (item[0][2] != "yes", -len(item[1])))
    rows = [[*behaviour, ", ".join(f"`{name}`" for name in names)] for behaviour, names in ranked]
    return compact_markdown(header, rows)
