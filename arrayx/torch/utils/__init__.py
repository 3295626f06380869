"""Data loaders, logs and checkpointing."""

from arrayx.torch import _names
from arrayx.torch.utils import checkpoint, data, tensorboard

__all__ = ["checkpoint", "data", "tensorboard"]

for _name, _lacked, _way in [
    ("model_zoo", "load_url", "download the file, and pass it to torch.load"),
    (
        "cpp_extension",
        "load load_inline CUDAExtension",
        "write an autograd.Function, or use arrayx.xla.from_jax",
    ),
]:
    _names.submodule(
        __name__, _name, f"Not available: {_way}.", **_names.lacking(f"{__name__}.{_name}", _lacked, _way)
    )
