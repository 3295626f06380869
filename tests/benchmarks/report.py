"""Writing the figures and the chart into the docs."""

import re

import numpy as np


def replace_block(page, label, text):
    """Put `text` between the page's markers for `label`, adding them at the end if they are new."""
    start, end = f"<!-- {label} -->", f"<!-- end of {label} -->"
    old = page.read_text() if page.exists() else ""
    pattern = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    block = f"{start}\n{text}\n{end}"
    page.write_text(pattern.sub(lambda _: block, old) if pattern.search(old) else f"{old}\n{block}\n")


def chart(path, speedups):
    """Bars of each peer's speed over NumPy's."""
    from matplotlib.figure import Figure

    names = [name for name in next(iter(speedups.values())) if name not in ("NumPy", "JAX", "arrayx cpu")]
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    for k, name in enumerate(names):
        heights = np.array([by_peer[name] for by_peer in speedups.values()])
        places = np.arange(len(speedups)) + 0.8 * ((k + 0.5) / len(names) - 0.5)
        colour = "#1f5fbf" if name == "arrayx" else str(0.8 - 0.25 * k)
        axes.bar(places, heights - 1, 0.8 / len(names), bottom=1, label=name, color=colour)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}×")
    axes.set_xticks(range(len(speedups)), speedups, rotation=30, ha="right")
    axes.set_ylabel("Speed over NumPy")
    axes.legend(ncols=len(names), frameon=False)
    figure.savefig(path, dpi=110)
