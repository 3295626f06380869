"""NVIDIA GPUs: `arrayx.cuda`, and the calls that have nothing to act on here."""

import functools as _functools
from typing import Any as _Any

import arrayx as _ax
from arrayx.torch import _names, amp as _amp

__all__ = [
    "current_device",
    "get_device_name",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "set_device",
]


def manual_seed(seed: int) -> None:
    """Seed the one generator that serves every device. Without a GPU, it does nothing, as in PyTorch."""
    if _ax.cuda.is_available():
        _ax.manual_seed(int(seed))


manual_seed_all = manual_seed


def current_device() -> int:
    """The GPU that "cuda" names: the first."""
    return _ax.device("cuda").index or 0


def set_device(device: _Any) -> None:
    """Accepted for the first GPU, which "cuda" always names."""
    if _ax.device(f"cuda:{device}" if isinstance(device, int) else device) is not _ax.device("cuda"):
        raise ValueError(
            f"set_device: 'cuda' is always the first GPU; name {device!r} in to(), or set CUDA_VISIBLE_DEVICES"
        )


def get_device_name(device: _Any = None) -> str:
    """The model of a GPU."""
    found = _ax.device(f"cuda:{device or 0}" if device is None or isinstance(device, int) else device)
    return str(found._target.device_kind)


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is a GPU: XLA has bfloat16 on all."""
    return _ax.cuda.is_available()


def _autocast(enabled: bool = True, dtype: _Any = None, cache_enabled: bool = True) -> _ax.autocast:
    """`amp.autocast("cuda")`."""
    return _amp.autocast("cuda", dtype, enabled)


_names.publish(
    __name__,
    {
        **_names.taken(_ax.cuda, " ".join(_ax.cuda.__all__)),
        **_names.lacking(
            __name__, "Event Stream CUDAGraph", "XLA chooses the streams; to time work, call synchronize()"
        ),
        **_names.lacking(
            __name__, "FloatTensor LongTensor", "write torch.tensor(data, dtype=..., device='cuda')"
        ),
        **_names.lacking(__name__, "reset_peak_memory_stats", "XLA keeps one peak for the whole process"),
        "empty_cache": _names.constant(None, "Accepted: XLA keeps its pool of memory."),
        "OutOfMemoryError": MemoryError,
    },
)
_names.submodule(
    __name__,
    "amp",
    "The older path to `amp`.",
    autocast=_autocast,
    GradScaler=_functools.partial(_amp.GradScaler, "cuda"),
)
