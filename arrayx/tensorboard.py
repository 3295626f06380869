"""Logs for TensorBoard, written by tensorboardX."""

import os as _os
import time as _time
from typing import Any as _Any, Self as _Self

import numpy as _np

import arrayx as _ax
from arrayx._optional import optional as _optional

__all__ = ["SummaryWriter"]


def _on_host(value: _Any) -> _Any:
    if isinstance(value, _ax.Array):
        value = (value.float() if value.dtype is _ax.bfloat16 else value).numpy(force=True)
    return _np.asarray(value)


class SummaryWriter:
    """Writes events into `log_dir`, by default a new folder under runs/. Arrays may be on any device, and tracked."""

    def __init__(
        self, log_dir: str | _os.PathLike[str] | None = None, comment: str = "", **options: _Any
    ) -> None:
        self._options = {"logdir": log_dir and _os.fspath(log_dir), "comment": comment, **options}
        self._open: _Any = None
        self.log_dir: str = self._writer.logdir
        self._options.update(logdir=self.log_dir, purge_step=None)

    @property
    def _writer(self) -> _Any:
        if self._open is None:
            # tensorboardX names a file after the second in which it is opened, and overwrites one of that name.
            suffix = f".{_time.time_ns()}.{_os.getpid()}{self._options.get('filename_suffix', '')}"
            library = _optional("tensorboardX", "SummaryWriter", "tensorboard")
            self._open = library.SummaryWriter(**{**self._options, "filename_suffix": suffix})
        return self._open

    def add_scalar(
        self, tag: str, scalar_value: _Any, global_step: int | None = None, walltime: float | None = None
    ) -> None:
        """Log one number."""
        value = _on_host(scalar_value)
        if value.size != 1:
            raise ValueError(f"add_scalar: {tag!r} must be one number, and has shape {value.shape}")
        self._writer.add_scalar(tag, float(value.item()), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: _Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log an image of uint8, or of other numbers between 0 and 1. `dataformats` names its axes."""
        _optional("PIL", "add_image", "tensorboard")
        image = _on_host(img_tensor)
        sizes = dict(zip(dataformats, image.shape))
        if image.ndim != len(dataformats) or sizes.get("C", 1) not in (1, 3, 4):
            raise ValueError(
                f"add_image: shape {image.shape} is not {dataformats} with 1, 3 or 4 channels; set dataformats"
            )
        if image.dtype != _np.uint8:
            image = _np.rint(_np.nan_to_num(image.astype(_np.float32)).clip(0, 1) * 255).astype(_np.uint8)
        self._writer.add_image(tag, image, global_step, walltime, dataformats)

    def add_histogram(
        self,
        tag: str,
        values: _Any,
        global_step: int | None = None,
        bins: _Any = "tensorflow",
        walltime: float | None = None,
    ) -> None:
        """Log the distribution of the finite elements of an array."""
        numbers = _on_host(values).astype(_np.float64)
        numbers = numbers[_np.isfinite(numbers)]
        if not numbers.size:
            raise ValueError(f"add_histogram: {tag!r} has no finite values")
        self._writer.add_histogram(tag, numbers, global_step, bins, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: int | None = None, walltime: float | None = None
    ) -> None:
        """Log Markdown text."""
        self._writer.add_text(tag, text_string, global_step, walltime)

    def flush(self) -> None:
        """Write everything that was logged so far to disk. Later events go to a new file in the same folder."""
        self.close()  # tensorboardX's own flush does not wait for its queue

    def close(self) -> None:
        """Write everything to disk, and stop the writing thread."""
        writer, self._open = self._open, None
        if writer is not None:
            writer.close()

    def __enter__(self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
