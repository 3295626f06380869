"""Logs, read back with TensorBoard's own reader."""

import io
import math
import sys

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import arrayx as ax
from arrayx.tensorboard import SummaryWriter


def events(folder):
    return EventAccumulator(str(folder)).Reload()


def test_scalars_images_and_histograms_arrive(tmp_path, device):
    x = ax.tensor([[[0.0, 0.2, 7.0]], [[1, 1, 1]], [[0, 0, math.nan]]], device=device, requires_grad=True)
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", x[0].sum(), 3)
        writer.add_image("picture", x, 4)
        writer.add_histogram("weights", x.bfloat16(), 5)
    log = events(tmp_path)
    assert [(e.step, e.value) for e in log.Scalars("loss")] == [(3, pytest.approx(7.2))]
    picture = Image.open(io.BytesIO(log.Images("picture")[0].encoded_image_string))
    assert np.asarray(picture).tolist() == [[[0, 255, 0], [51, 255, 0], [255, 255, 0]]]
    histogram = log.Histograms("weights")[0].histogram_value
    assert (histogram.num, histogram.max, sum(histogram.bucket)) == (8, 7, 8)


def test_flush_and_a_second_writer_lose_nothing(tmp_path):
    for first in (0, 3):
        with SummaryWriter(tmp_path) as writer:
            for step in range(first, first + 3):
                writer.add_scalar("x", step, step)
                writer.flush()
                assert [e.value for e in events(tmp_path).Scalars("x")] == list(range(step + 1))


def test_bad_values_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    with SummaryWriter(tmp_path) as writer:
        with pytest.raises(ValueError, match="must be one number"):
            writer.add_scalar("x", ax.ones(2))
        with pytest.raises(ValueError, match="set dataformats"):
            writer.add_image("x", ax.ones(8, 8, 3))
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(ImportError, match=r"arrayx\[tensorboard\]"):
        SummaryWriter(tmp_path)
