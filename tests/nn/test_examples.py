"""The training examples of the docs, from start to end."""

import importlib
import pathlib

import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

EXAMPLES = pathlib.Path(__file__).parents[2] / "docs" / "examples"


@pytest.mark.slow
def test_the_digits_are_learnt_logged_and_explained(kernel_device, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    assert importlib.import_module("digits_cnn").main(kernel_device) >= 0.97
    losses = [event.value for event in EventAccumulator("runs/digits").Reload().Scalars("loss")]
    assert losses[-1] < losses[0]
    saliency = importlib.import_module("saliency").main(kernel_device)
    assert saliency.shape == (8, 8, 8) and (saliency.std(axis=(1, 2)) > 0).all()
    with Image.open("saliency.png") as picture:
        assert len(picture.getcolors(10**6)) > 100
