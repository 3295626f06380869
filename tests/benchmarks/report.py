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


def chart(path, speeds):
    """For each program, a dot for each version's warm speed over NumPy's, and one for its first call's."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    styles = {
        "xla": "o #1f5fbf",
        "arrayx": "o #1f5fbf",
        "compile": "D #12a37f",
        "cpu": "s #7fb2ff",
        "JAX": "^ 0.35",
        "PyTorch": "+ #c0392b",
        "Numba": "x #d9822b",
    }
    names = sorted(
        speeds, key=lambda name: next((x[1] for x in speeds[name].values() if type(x) is tuple), 0)
    )
    figure = Figure(figsize=(9, 1.5 + 0.17 * len(names)), layout="constrained")
    for axes, k, title in zip(figure.subplots(1, 2, sharey=True), (1, 0), ("Warm", "First call")):
        for version in speeds[names[0]]:
            found = [speeds[name][version] for name in names]
            marker, colour = styles[version].split()
            places = [np.nan if isinstance(x, str) else x[k] for x in found]
            axes.plot(places, range(len(names)), marker, color=colour, markersize=4, label=version)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", xlabel=f"{title}: speed over NumPy", ylim=(-1, len(names)))
        if axes.get_xlim()[1] < 1000 * axes.get_xlim()[0]:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.xaxis.set_minor_formatter("")
        axes.set_yticks(range(len(names)), names, fontsize=8)
        axes.grid(color="0.92")
    figure.legend(
        *axes.get_legend_handles_labels(), ncols=len(styles), frameon=False, loc="outside upper center"
    )
    figure.savefig(path, dpi=100)
