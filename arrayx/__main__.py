"""`python -m arrayx`: versions, devices and settings, for a bug report."""

import os
import platform
from importlib import metadata

import arrayx as ax
from arrayx._backends.xla import disk
from arrayx._backends.xla.discovery import xla_devices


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


def _main() -> None:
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


if __name__ == "__main__":
    _main()
