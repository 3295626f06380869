"""Why an accelerator is not there, and what to do about it."""

from __future__ import annotations

import ctypes
import os

from arrayx._xla.runtime import load_jax

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE


def has_cuda_plugin() -> bool:
    from importlib import metadata  # slow to import

    return any("cuda" in entry.name for entry in metadata.entry_points(group="jax_plugins"))


def _driver() -> tuple[int, int] | None:
    """The status with which NVIDIA's driver starts, and the major version of CUDA that it supports."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    return library.cuInit(0), version.value // 1000


def why_missing(kind: str) -> str:
    """What stands between this process and a device of this kind, which JAX has not found."""
    if kind not in ("cuda", "gpu"):
        return f"It needs the hardware, its driver and: pip install 'jax[{kind}]'"
    driver, causes = _driver(), []
    if driver is None:
        causes.append(
            "NVIDIA's driver is missing: install version 580 or later, or in a container pass the GPU in"
        )
    elif driver[0] == _NO_DEVICE:
        causes.append("NVIDIA's driver sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES")
    elif driver[0]:
        causes.append(f"NVIDIA's driver does not start, with CUDA error {driver[0]}: check nvidia-smi")
    series = 12 if driver is not None and driver[1] == 12 else 13
    platforms = load_jax().config.jax_platforms
    if not has_cuda_plugin():
        causes.append(f"JAX's CUDA plugin is missing: pip install 'jax[cuda{series}]'")
    elif platforms and not {"cuda", "gpu"} & set(platforms.split(",")):
        causes.append(f"JAX_PLATFORMS is {platforms!r}, which leaves out cuda")
    return ". ".join(causes) or (
        "The driver and JAX's CUDA plugin are installed, but the plugin did not start; JAX has logged why. The "
        f"plugin that fits this driver is: pip install --upgrade 'jax[cuda{series}]'"
    )
