"""`python -m arrayx`: versions, devices and settings, for a bug report; `run`: a script under dispatch."""

import argparse
import os
import platform
import sys
from importlib import metadata

import arrayx as ax
from arrayx._base.settings import DEVICE
from arrayx._interop.routing import LARGE_ENOUGH, Offload
from arrayx._interop.scripts import run_script
from arrayx._xla import disk
from arrayx._xla.discovery import xla_devices


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _devices() -> str:
    try:
        return ", ".join(["cpu", "meta", *(f"{d} ({d._target.device_kind})" for d in xla_devices())])
    except Exception as error:  # a broken installation is just what a report is for
        return f"cpu, meta; XLA does not start: {error}"


def _describe() -> None:
    packages = "numpy", "jax", "jaxlib", "ml_dtypes", "array-api-compat", "scipy", "scikit-learn"
    prefixes = "ARRAYX_", "XLA_", "JAX_"
    settings = ["ARRAYX_DEVICE", "ARRAYX_COMPILE", "SCIPY_ARRAY_API"]
    settings += sorted(name for name in os.environ if name.startswith(prefixes))
    report = {
        "arrayx": f"{ax.__version__} (Array API {ax.__array_api_version__})",
        "Python": f"{platform.python_version()} on {platform.platform()}, {os.cpu_count()} cores",
        **{package: _version(package) for package in packages},
        "devices": _devices(),
        "disk cache": disk.directory() or "off",
        **{name: repr(os.environ[name]) if name in os.environ else "not set" for name in settings},
    }
    for name, value in report.items():
        print(f"{name:<19} {value}")


def _bytes(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of bytes")
    return int(text)


def _main() -> None:
    parser = argparse.ArgumentParser("python -m arrayx", description="Show versions, devices and settings.")
    run = parser.add_subparsers(dest="command").add_parser(
        "run",
        help="run an unchanged NumPy, PyTorch, scikit-learn or SciPy script",
        description="Run a script. The calls of scikit-learn and SciPy that can use the device get their large "
        "ndarrays moved there, and give NumPy's arrays back. Other arguments, and all after --, are the script's.",
        allow_abbrev=False,
        add_help=False,
    )
    run.add_argument("script", nargs="?")
    run.add_argument("-h", "--help", action="store_true", help="show this")
    run.add_argument(
        "--redirect",
        action="append",
        choices=["numpy", "torch"],
        default=[],
        help="give the script's own files arrayx's module when they import this one, and move no ndarrays; repeatable",
    )
    run.add_argument(
        "--device", help="where to compute (default: xla; with --redirect, $ARRAYX_DEVICE or cpu)"
    )
    run.add_argument(
        "--min-bytes",
        type=_bytes,
        default=LARGE_ENOUGH,
        help=f"the size from which an ndarray is worth moving (default: {LARGE_ENOUGH})",
    )
    run.add_argument(
        "--report", action="store_true", help="at the end, print what ran where to standard error"
    )
    given = sys.argv[1:]
    cut = given.index("--") if "--" in given else len(given)
    options, others = parser.parse_known_args(given[:cut])
    if options.command is None:
        parser.parse_args()
        return _describe()
    if options.help:
        return run.print_help()
    if options.script is None or not os.path.exists(options.script):
        run.error(f"there is no script {options.script!r}" if options.script else "name a script")
    try:
        device = ax.device(options.device or (DEVICE.get() if options.redirect else "xla"))
    except (ValueError, RuntimeError) as error:
        run.error(str(error))
    offload = None if options.redirect else Offload(device, options.min_bytes)
    if options.redirect:
        os.environ["ARRAYX_DEVICE"] = str(device)
    try:
        run_script(options.script, others + given[cut + 1 :], offload, options.redirect)
    finally:
        if options.report:
            print(ax.dispatch_report(), file=sys.stderr)


if __name__ == "__main__":
    _main()
