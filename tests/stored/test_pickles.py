"""What a release has pickled opens whole in this one, and new pickles name only paths that stay."""

import gzip
import io
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import arrayx as ax
from tests.stored.samples import SAMPLES, pickles_of_names, plain

RELEASES = ["d9f96ef", "0e983dfd", "d54dcea"]
# The unbound members of a class that is now NumPy's, and takes no others.
REMOVED = "arrayx.DType."
# Private, and yet bound to stay: the reconstructors, and the compiled bases whose special methods are inherited.
STABLE = {
    "arrayx._stored",
    "arrayx._core.protocols",
    "arrayx._core.modes",
    "arrayx._api.interop.numpy_operators",
}


def stored_by(release):
    with gzip.open(Path(__file__).with_name(f"{release}.pickle.gz")) as file:
        return pickle.load(file)


def same(found, expected):
    """Floats may differ in float32's last digits, as they do between two processors."""
    if isinstance(expected, list):
        return isinstance(found, list) and len(found) == len(expected) and all(map(same, found, expected))
    return found == (pytest.approx(expected, rel=1e-5, abs=1e-5) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("release", RELEASES)
def test_stored_objects_do_what_they_did(release):
    objects = stored_by(release)["objects"]
    found = {name: plain(SAMPLES[name][1](pickle.loads(data))) for name, (data, _) in objects.items()}
    assert len(objects) > 80 and not [name for name in objects if not same(found[name], objects[name][1])]


@pytest.mark.parametrize("release", RELEASES)
def test_stored_functions_classes_and_methods_load(release):
    names = {name: data for name, data in stored_by(release)["names"].items() if not name.startswith(REMOVED)}
    found = {name: pickle.loads(data) for name, data in names.items()}
    classes = [name for name in found if isinstance(found[name], type) and name != "arrayx.Tensor"]
    assert len(classes) > 40 and all(found[name] is pkgutil.resolve_name(name) for name in classes)
    x = ax.asarray([[3.0, 1.0]])
    assert found["arrayx.Array.sort"](x).tolist() == [[1, 3]] and x.tolist() == [[3, 1]]
    assert found["arrayx.Array.repeat"](x, 1, 2).tolist() == [[3, 1, 3, 1]]


def modules_named_by(data):
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    Watching(io.BytesIO(data)).load()
    return {module for module in named if module.startswith("arrayx")}


def test_new_pickles_name_only_stable_modules():
    pickles = pickles_of_names() | {name: pickle.dumps(make()) for name, (make, _) in SAMPLES.items()}
    named = {(name, module) for name, data in pickles.items() for module in modules_named_by(data)}
    assert not [(name, module) for name, module in named if "._" in module and module not in STABLE]
    assert {module for _, module in named} >= STABLE
    # What could be pickled still can.
    lost = {name for name in stored_by("d54dcea")["names"].keys() - pickles if not name.startswith(REMOVED)}
    assert lost == {"arrayx.LostGradientWarning"}  # which is no longer listed, but makes the round trip
    assert type(pickle.loads(pickle.dumps(ax.LostGradientWarning("stored")))) is ax.LostGradientWarning


@pytest.mark.slow
def test_new_pickles_load_where_nothing_is_imported_yet():
    pickles = [*pickles_of_names().values(), *(pickle.dumps(make()) for make, _ in SAMPLES.values())]
    script = "import pickle, sys; [pickle.loads(data) for data in reversed(pickle.load(sys.stdin.buffer))]"
    subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps(pickles),
        cwd=Path(ax.__file__).parents[1],
        check=True,
    )
