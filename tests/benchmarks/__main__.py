"""Measure arrayx beside every installed peer, and print the tables as Markdown."""

import argparse
import os
import platform
from importlib.metadata import version
from pathlib import Path

import arrayx as ax
from tests.benchmarks import (
    borders,
    growth,
    jobs,
    kernels,
    libraries,
    networks,
    peers,
    report,
    small,
    solvers,
)

SECTIONS = {
    section.__name__: section
    for section in (
        jobs.jobs,
        kernels.warm,
        kernels.cold,
        small.operations,
        small.tape,
        small.training,
        networks.networks,
        libraries.libraries,
        borders.borders,
        solvers.solvers,
        growth.shapes,
        growth.batches,
        growth.growth,
        small.imports,
    )
}


def _setting(options):
    packages = ["jax", "numpy", "scipy", "scikit-learn", *(["torch"] if "PyTorch" in options.peers else [])]
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return (
        f"Device `{ax.device(options.device)}`, {os.cpu_count()} {platform.machine()} cores, {options.dtype} at "
        f"scale {options.scale:g}. Python {platform.python_version()}, {versions}."
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--device", default="xla")
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD")
    parser.add_argument("--peers", nargs="+", choices=peers.MAKERS, help="besides NumPy and arrayx")
    parser.add_argument(
        "--torch-compile", action="store_true", help="a peer of the networks, for minutes more"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of elements")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the tables into this Markdown page")
    parser.add_argument("--chart", type=Path, metavar="PICTURE", help="draw the jobs, first and warm")
    options = parser.parse_args(arguments)
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(sorted(unknown))}")
    if options.chart and options.sections and "jobs" not in options.sections:
        parser.error("--chart needs the section jobs")
    available = peers.installed(options.device)
    options.peers = [name for name in available if name in {"NumPy", "arrayx", *(options.peers or available)}]
    if options.dtype == "float64":
        import jax

        jax.config.update("jax_enable_x64", True)

    series = ".".join(version("jax").split(".")[:2])

    def show(name, text):
        print(text, end="\n\n", flush=True)
        if options.write:
            report.replace_block(options.write, f"{name}, {options.device} on JAX {series}", text)

    show("setting", _setting(options))
    for name in options.sections or SECTIONS:
        show(name, f"{SECTIONS[name].__doc__}:\n\n{SECTIONS[name](options)}")


if __name__ == "__main__":
    main()
