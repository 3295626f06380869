"""The file of an exported program."""

import json
import os
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import arrayx as ax
from arrayx._base.primitive import DEFINITIONS
from tests.helpers import close, leaf

# Never write this file again: it is what users' files of format 1 look like. JAX 0.10 exported `_format_1`.
FORMAT_1 = Path(__file__).with_name("format_1.arrayx")
WEIGHT, TURN = [[1.0, -2.0], [0.5, 3.0], [0.25, 0.0]], [1j, 2.0]


def _format_1(batch, *, scale):
    y = ax.tanh(batch["x"] @ ax.asarray(WEIGHT)) * scale
    half = ax.asarray([1.5, 2.5], dtype=ax.bfloat16)[batch["index"]]
    return {"y": y, "others": (half, y * ax.asarray(TURN), "label")}


@pytest.mark.parametrize("rows", [1, 4])
def test_format_1_always_loads(rows, device, monkeypatch):
    monkeypatch.delattr(jax.export, "deserialize")  # it refuses what is older than six months
    program, x = ax.load_exported(FORMAT_1), leaf(np.linspace(-1, 1, 3 * rows).reshape(rows, 3), device)
    found = program({"x": x, "index": ax.asarray(1)}, scale=2.0)
    found["y"].sum().backward()
    y = np.tanh(np.array(x.tolist()) @ WEIGHT)
    close(found["y"], 2 * y)
    close(x.grad, 2 * (1 - y * y) @ np.transpose(WEIGHT))
    half, turned, label = found["others"]
    close(turned, 2 * y * TURN)
    assert (half.dtype, half.item(), label) == (ax.bfloat16, 2.5, "label")
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        program({"x": x, "index": ax.asarray(2)}, scale=2.0)


# Nor this one, which has a `function.json`. JAX 0.10 exported `_with_function`.
WITH_FUNCTION = Path(__file__).with_name("format_1_with_function.arrayx")


def _with_function(x, index):
    image = ax.conv2d(x[None, None], ax.asarray([[[[1.0, -1.0]]]]), padding=(0, 1))[0, 0]
    total = ax.scan(lambda carry, row: (ax.tanh(carry + row), None), ax.zeros(4), image[1:] / x.shape[0])[0]
    square = ax.outer(total, total) + ax.eye(4)
    return ax.linalg.solve(square, total)[index] + ax.cond(index > 0, ax.sum, ax.max, ax.softmax(x, 1) * x)


@pytest.mark.parametrize("rows", [2, 5])
def test_programs_that_this_jax_cannot_run_are_made_again_from_the_function(rows, tmp_path):
    (path := tmp_path / "old").write_bytes(WITH_FUNCTION.read_bytes())
    rewrite(path, lambda manifest, files: (manifest.update(jax="0.1"), files.update({"programs/cpu": b"?"})))
    data, found = np.cos(np.arange(3.0 * rows)).reshape(rows, 3), []
    for f in (_with_function, ax.load_exported(WITH_FUNCTION), program := ax.load_exported(path)):
        found.append(ax.value_and_grad(f)(ax.asarray(data), ax.asarray(1)))
        close(found[-1][0], found[0][0].item())
        close(found[-1][1], found[0][1].tolist())
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        program(data, ax.asarray(4))
    with pytest.raises(ValueError, match="n >= 2"):
        program(data[:1], ax.asarray(1))


def test_a_function_with_an_unknown_operation_leaves_the_programs_to_run(program, path):
    def from_a_later_arrayx(manifest, files):
        manifest.update(jax="9.0")
        files["function.json"] = files["function.json"].replace(b'"linear"', b'"novelty"')
        assert b"novelty" in files["function.json"]

    rewrite(path, from_a_later_arrayx)
    x = ax.ones(4, 3, dtype=ax.float32)
    assert ax.load_exported(path)(x).tolist() == program(x).tolist()


def test_every_primitive_that_a_file_may_name_is_still_there():
    """To rename one, or a parameter, teach `_transforms/export/functions.py` the old name."""
    assert not set(Path(__file__).with_name("primitives.txt").read_text().split()) - DEFINITIONS.keys()


@pytest.fixture(scope="module")
def program():
    return ax.export(ax.nn.Linear(3, 2))(ax.ones(4, 3, dtype=ax.float32))


@pytest.fixture
def path(program, tmp_path):
    program.save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {**members, "manifest.json": json.dumps(manifest)}.items():
            archive.writestr(name, data)


def test_it_names_the_weights_and_no_source_file(program, path):
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
    assert [(w["name"], w["dtype"], w["shape"]) for w in manifest["weights"]] == [
        ("weight", "float32", [2, 3]),
        ("bias", "float32", [2]),
    ]
    assert b".py" not in path.read_bytes() and jax.config.jax_traceback_in_locations_limit
    ax.load_exported(path).save(path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()


def test_a_truncated_or_damaged_file_says_so(path):
    data = path.read_bytes()
    for length in (0, 3, 100, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match=r"cannot read '.*model'.*truncated"):
            ax.load_exported(path)
    middle = len(data) // 2
    path.write_bytes(
        data[:middle] + bytes(255 - byte for byte in data[middle : middle + 200]) + data[middle + 200 :]
    )
    with pytest.raises(ValueError, match="damaged"):
        ax.load_exported(path)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda m, _: m.update(version=2), "format version 2, and this arrayx reads 1; upgrade"),
        (lambda m, _: m.pop("format"), "a zip archive, but not an exported program"),
        (lambda m, _: m.pop("results"), "manifest is damaged"),
        (lambda m, _: m.update(checks=[{"error": "SystemExit", "message": ""}]), "manifest is damaged"),
        (lambda m, _: m["weights"].reverse(), "weights are not those of the program"),
        (lambda m, _: m.update(results=None), "does not list the arrays"),
        (
            lambda m, files: (
                m.update(jax="9.0"),
                files.update({"programs/cpu": b"?"}),
                files.pop("function.json"),
            ),
            "exported with JAX 9.0",
        ),
    ],
)
def test_another_form_of_file_says_how(path, change, message):
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        ax.load_exported(path)


def test_each_loader_points_to_the_other(path):
    with pytest.raises(ValueError, match="load_exported"):
        ax.load(path)
    ax.save(ax.ones(2), path)
    with pytest.raises(ValueError, match=r"not an exported program; if save\(\) wrote it, use load\(\)"):
        ax.load_exported(path)


def test_a_failed_save_leaves_the_old_file(program, path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        program.save(path)
    assert path.read_bytes() == b"old" and os.listdir(path.parent) == ["model"]
