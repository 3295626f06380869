"""Logs for TensorBoard, written by tensorboardX."""

import os as _os
import time as _time
from typing import Any as _Any, Self as _Self

import numpy as _np

import arrayx as _ax
from arrayx._base.optional import optional as _optional

__all__ = ["SummaryWriter"]


def _on_host(value: _Any) -> _Any:
    if isinstance(value, _ax.Array):
        value = (value.float() if value.dtype is _ax.bfloat16 else value).numpy(force=True)
    return _np.asarray(value)


def _edges(numbers: _Any, bins: _Any) -> _Any:
    """The edges that `bins` gives, and more where they do not reach the smallest or the largest number."""
    low, high = numbers.min(), numbers.max()
    if _np.ndim(bins):
        edges = _np.asarray(bins, _np.float64)
    else:
        size = max(-low, high)
        # Widths and squares must not overflow.
        unit = 2.0 ** (_np.frexp(size)[1] - 1) if size > 2**32 else 1.0
        reach = max(size / unit * 2**-30, 1e-300)
        # Too close to be told apart by bins.
        close = high / unit - low / unit < reach and (low < high or unit > 1)
        span = (low / unit - reach, high / unit + reach) if close else None
        edges = (
            _np.histogram_bin_edges(numbers / unit, 1 if close and isinstance(bins, str) else bins, span)
            * unit
        )
    return _np.nan_to_num(
        _np.concatenate([[low][: int(low < edges[0])], edges, [high][: int(high > edges[-1])]])
    )


def _continued(edges: list[float], size: float) -> _Any:
    """tensorboardX's edges, which are 10% apart and end at 1e20, continued in both directions to cover `size`."""
    count = max(int(_np.log(max(size, 1) / edges[-1]) / _np.log(1.1)) + 1, 0)
    more = edges[-1] * 1.1 ** _np.arange(1, count + 1)
    return _np.concatenate([-more[::-1], edges, more])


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
        """Log an image of uint8 or uint16, or of other numbers between 0 and 1. `dataformats` names its axes."""
        _optional("PIL", "add_image", "tensorboard")
        image = _on_host(img_tensor)
        sizes = dict(zip(dataformats, image.shape))
        if image.ndim != len(dataformats) or sizes.get("C", 1) not in (1, 3, 4):
            raise ValueError(
                f"add_image: shape {image.shape} is not {dataformats} with 1, 3 or 4 channels; set dataformats"
            )
        if image.dtype != _np.uint8:
            white = 2**16 - 1 if (image.dtype.kind, image.itemsize) == ("u", 2) else 1
            image = _np.rint(_np.nan_to_num(image.astype(_np.float64) / white).clip(0, 1) * 255).astype(
                _np.uint8
            )
        self._writer.add_image(tag, image, global_step, walltime, dataformats)

    def add_histogram(
        self,
        tag: str,
        values: _Any,
        global_step: int | None = None,
        bins: _Any = "tensorflow",
        walltime: float | None = None,
    ) -> None:
        """Log the distribution of the finite elements of an array. Without any, the histogram is empty."""
        numbers = _on_host(values).astype(_np.float64)
        numbers = numbers[_np.isfinite(numbers)]
        if not numbers.size:
            self._writer.add_histogram_raw(tag, 0, 0, 0, 0, 0, [0], [0], global_step, walltime)
            return
        with _np.errstate(over="ignore", invalid="ignore"):  # the sums that go with it may be infinite
            if isinstance(bins, str) and bins == "tensorflow":
                bins = _continued(self._writer.default_bins, abs(numbers).max())
            self._writer.add_histogram(tag, numbers, global_step, _edges(numbers, bins), walltime)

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
