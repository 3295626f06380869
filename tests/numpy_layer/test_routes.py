"""Which calls NumPy's own functions take, and the kind, device and modules that users get."""

import importlib
import io
import pickle
import subprocess
import sys
import typing

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp
from tests.helpers import close


def _archive():
    anp.savez(file := io.BytesIO(), x=[1.0, 2.0])
    file.seek(0)
    return anp.load(file)


MAKERS = """\
anp.vectorize(abs)([1.0, 2.0])
anp.mgrid[0:2] ; anp.ogrid[0:2, 0:1][0].T[0] ; anp.r_[1.0, 2.0] ; anp.c_[1, 2][0] ; anp.indices([2])[0]
_archive()["x"] ; [file.f.x for file in [_archive()]][0] ; dict(_archive())["x"] ; anp.loadtxt(io.StringIO("1 2"))
anp.frombuffer(b"ab", "u1")
anp.random.rand(2) ; anp.random.default_rng().permutation(2) ; anp.random.RandomState(0).choice(ax.ones(3), 2)
anp.hanning(2) ; anp.emath.sqrt([1.0, 4.0]) ; anp.polynomial.legendre.leggauss(2)[0] ; anp.triu_indices(2)[0]
anp.poly1d([1, 2])([1, 2]) ; anp.polynomial.Hermite([1, 2]).linspace(2)[1]
anp.polynomial.Polynomial([1, 2, 1]).roots()
anp.ndarray(2) ; anp.asarray(ax.ones(2)) ; anp.sin(ax.tensor([1.0, 2.0])) ; anp.fromfunction(lambda i: i.repeat(2), [1])
anp.apply_along_axis(lambda row: row.std(), 0, [[1, 2], [3, 4]]) ; anp.piecewise([1.0], [True], [lambda t: t.max(0)])
anp.linalg.eigh([[1, 0], [0, 2]]).eigenvalues ; anp.fft.fftfreq(2) ; anp.add.outer([1], [1, 2])[0]""".replace(
    "\n", " ; "
)


@pytest.mark.parametrize("call", MAKERS.split(" ; "))
def test_whatever_is_made_has_numpy_s_dialect_and_the_default_device(call, device):
    with ax.default_device(device):
        x = eval(call)
    assert type(x) is anp.ndarray and x.device == ax.device(device) and isinstance(x[0], np.generic)


def test_small_operands_get_numpy_s_warnings_and_errors(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")
    for place in ("cpu", "xla"):
        x = anp.zeros(2, device=place).copy()
        x.tolist()
        for call in (lambda x: 1 / x, anp.log, lambda x: x[:0].mean(), lambda x: anp.corrcoef(x, x)):
            with pytest.warns(RuntimeWarning):
                call(x)
        with pytest.raises(ValueError, match="cannot reshape array of size 2"):
            anp.reshape(x, 3)


def test_large_operands_stay_pending_unless_the_function_gains_nothing():
    x = anp.asarray(np.arange(1e6), device="xla")
    y = anp.where(x > 5, anp.sin(x), anp.zeros(x.shape)) * 2
    assert ax.xla.explain(y).startswith("4 pending")
    assert anp.argsort(y).device == x.device and ax.xla.explain(y).startswith("Nothing is pending")


def test_results_are_on_the_operands_device_and_committed_as_they_are():
    here, there = anp.ones(2, device="cpu"), anp.ones(2, device="xla").copy()
    assert anp.dot(anp.eye(2), there).device == anp.sort(there).device == there.device
    with pytest.raises(ValueError, match="different devices"):
        anp.union1d(anp.sort(here), anp.sort(there))
    with ax.default_device("meta"):
        assert anp.arange(3).device.type == anp.array([1]).device.type == "meta"


def test_numpy_s_writes_leave_saved_values_and_other_lazy_arrays_alone(device):
    x, w = anp.asarray([1.0, 2.0], device=device).copy(), ax.ones(2, device=device, requires_grad=True)
    loss, twin = (w * x).sum(), ax.asarray(x, copy=True)
    anp.add(x, 1, out=x), x.sort(), anp.put(x, 0, 7), x.__imul__(2), x.__setitem__([1], 0)
    loss.backward()
    assert (x.tolist(), twin.tolist(), w.grad.tolist()) == ([14, 0], [1, 2], [1, 2])


def test_a_view_of_a_leaf_is_not_written_behind_its_back():
    leaf = anp.ones(2).requires_grad_()
    with ax.no_grad():
        frozen = leaf[:]
    for write in (lambda: frozen.__iadd__(1), frozen.sort, lambda: anp.exp(frozen, out=frozen)):
        with pytest.raises(RuntimeError, match="no_grad"):
            write()


def test_operators_keep_numpy_s_dtypes_under_another_default():
    ax.set_default_dtype(ax.float32)
    try:
        assert [(anp.arange(n) / 2).dtype for n in (3, 100_000)] == [np.float64] * 2
    finally:
        ax.set_default_dtype(ax.float64)


def test_large_results_lie_in_their_operands_order(device):
    data = np.asfortranarray(np.random.default_rng(0).random((300, 200)))
    x = anp.asarray(data, device=device)
    for y, expected in [
        (x * x[0], data * data[0]),
        (anp.sqrt(x), np.sqrt(data)),
        (-x + x.copy(), 0 * data.copy()),
    ]:
        close(y.ravel("K"), expected.ravel("K"))
        assert y.flags.f_contiguous == expected.flags.f_contiguous and y.base is None


def test_writes_to_views_of_a_mapped_file_arrive(device, tmp_path):
    np.save(path := tmp_path / "x.npy", np.zeros((2, 2)))
    with ax.default_device(device):
        mapped = anp.load(path, mmap_mode="r+")
        views = [
            anp.asarray(mapped),
            anp.ravel(mapped),
            anp.asarray(mapped[1]).T,
            *anp.split(anp.asarray(mapped), 2),
        ]
        for view in views:
            view += anp.ones(1)
        anp.add(mapped, 1, out=mapped)
        assert anp.sqrt(mapped).device == ax.device(device)
        with pytest.raises(ValueError, match="read-only"):
            anp.asarray(anp.load(path, mmap_mode="r"))[0] = 1
    mapped.flush()
    assert np.load(path).tolist() == [[4, 4], [5, 5]]


def test_a_write_arrives_through_a_view_that_only_numpy_has():
    x = anp.zeros(2, "u2", device="xla")
    x.view("S2")[0] = b"aa"
    assert x.device.type == "xla" and x.tolist() == [0x6161, 0]


def test_errstate_says_that_it_needs_values():
    with anp.errstate(divide="raise"), pytest.raises(TypeError, match="errstate"):
        ax.compile(lambda x: 1 / x, pure=True)(anp.ones(2))


def test_a_ufunc_of_numbers_is_a_number_in_a_recording():
    assert ax.compile(lambda x: x[: int(anp.ceil(len(x) / 2))], pure=True)(anp.arange(3)).tolist() == [0, 1]


def test_the_interface_can_be_read_in_a_hot_loop():
    x = anp.ones(2)
    assert {x.__array_interface__["shape"] for _ in range(200)} == {(2,)}


def test_the_buffer_and_the_interface_are_numpy_s(device):
    x = anp.asarray([[1, 2]], "u1", device=device)
    assert bytes(x.data) == b"\1\2" and x.T.__array_interface__["shape"] == (2, 1)
    assert np.asarray(pytest.importorskip("PIL.Image").fromarray(x)).tolist() == [[1, 2]]
    assert type(anp.ones(1).requires_grad_().data) is anp.ndarray and repr(x) == repr(
        np.array([[1, 2]], "u1")
    )


def test_an_object_may_convert_to_one_of_our_arrays():
    class Samples:
        def __array__(self, dtype=None, copy=None):
            return anp.arange(3)

    assert anp.bincount(Samples()).tolist() == [1, 1, 1]


def test_a_matrix_times_symbols():
    a, b = pytest.importorskip("sympy").symbols("a b")
    assert (anp.array([[1, 2], [0, 3]]) @ anp.array([a, b])).tolist() == [a + 2 * b, 3 * b]
    assert (a * anp.arange(2)).tolist() == (anp.arange(2) * a).tolist() == [0, a]


def test_polynomials_can_be_pickled():
    for p in (anp.poly1d([1, 2]), anp.polynomial.Legendre([1, 2])):
        assert pickle.loads(pickle.dumps(p)) == p and type(p + p) is type(p)


@pytest.mark.parametrize(
    "path",
    "ma ma.extras polynomial.chebyshev lib.recfunctions lib.scimath random.bit_generator exceptions rec".split(),  # noqa: SIM905
)
def test_numpy_s_modules_are_import_paths(path):
    ours, theirs = (importlib.import_module(f"{prefix}numpy.{path}") for prefix in ("arrayx.", ""))
    exec(f"from arrayx.numpy.{path} import *", names := {})
    assert eval(f"anp.{path}") is ours and names.keys() >= {n for n in theirs.__all__ if n[0] != "_"}


def test_imports_work_in_a_fresh_process():
    code = """if True:
        from arrayx.numpy.polynomial.polynomial import Polynomial, polyval
        import arrayx.numpy.ma, arrayx.numpy as np
        from arrayx.numpy.matlib import sqrt
        assert np.polynomial.Polynomial is Polynomial and sqrt is np.sqrt and type(polyval([1], [1])) is np.ndarray
        assert arrayx.numpy.ma.masked_less(np.arange(3), 1).sum() == 3
        import arrayx.numpy.no_such_module"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith("No module named 'arrayx.numpy.no_such_module'\n"), done.stderr


def test_ndarray_annotations_admit_both_classes():
    from arrayx.numpy.typing import NDArray

    assert typing.get_args(NDArray[np.float64]) == (anp.ndarray, np.ndarray[typing.Any, np.dtype[np.float64]])


def test_the_assertions_of_testing_read_any_array(device):
    from arrayx.numpy.testing import assert_allclose, assert_equal, assert_raises

    x = anp.asarray([1.0, 2.0], device=device).requires_grad_()
    assert_equal({"a": x, "b": x[0]}, {"a": [1, 2], "b": 1})
    assert_raises(AssertionError, assert_allclose, x, [1, 2.1])
    assert_raises(RuntimeError, anp.emath.sqrt, x)


@pytest.mark.parametrize("place", ["cpu", "xla"])
def test_a_few_indices_are_checked_at_once(place, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")  # under "always", a program does the indexing
    with ax.default_device(place), pytest.raises(IndexError):
        anp.arange(3)[anp.array([0, 3])]
