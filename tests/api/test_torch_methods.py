"""Methods and functions under PyTorch's names, beyond what the table checks."""

import math

import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close, leaf


def grid(device):
    return ax.arange(6.0, device=device).view(2, 3)


def test_t_changes_the_array_itself_and_leaves_its_aliases_alone(device):
    x = grid(device).clone()
    row, address = x[0], x.data_ptr()
    assert x.t_() is x
    assert (x.shape, x.stride(), x.data_ptr()) == ((3, 2), (1, 3), address)
    column = x[0]
    x += 10
    x.requires_grad_().requires_grad_(False).unsqueeze_(0).transpose_(0, 2).squeeze_()
    row[0] = -1
    assert (row.tolist(), column.tolist(), x.tolist()) == (
        [-1, 11, 12],
        [-1, 13],
        [[-1, 11, 12], [13, 14, 15]],
    )


def test_t_keeps_the_history(device):
    x = leaf([[1.0, 2.0]], device)
    y = x * x
    first = y[:, 0]
    y.t_()
    y[0] *= 3
    (y[1].sum() + first.sum()).backward()
    close(x.grad, [[6, 4]])
    with pytest.raises(RuntimeError, match="t_: this is a leaf"):
        x.t_()
    with ax.no_grad():
        x.t_()
    x.sum().backward()
    assert x.is_leaf and x.grad.tolist() == [[1], [1]]


def test_in_place_forms_write_through_views(device):
    x = ax.ones(2, 3, device=device)
    row = x[1]
    row.add_(row, alpha=2).sub_(1).addcmul_(row, row, value=0.5).lerp_(0, 0.25)
    x.masked_fill_(ax.asarray([True, False, False]), -1).relu_()
    x.scatter_add_(1, ax.asarray([[0, 0]]), ax.asarray([[2.0, 5.0]]))
    assert x.tolist() == [[7, 1, 1], [0, 3, 3]]


def test_creation_takes_pytorchs_keywords_and_resizes_out(device):
    assert (
        ax.arange(start=1, end=6, step=2).tolist()
        == ax.linspace(start=1, end=5, steps=3).tolist()
        == [1, 3, 5]
    )
    out = ax.tensor([7, 8, 9], device=device)
    with pytest.warns(UserWarning, match="out is resized"):
        assert ax.zeros((2, 1), out=out) is out
    assert (out.tolist(), out.dtype, out.device) == ([[0], [0]], ax.int64, device)


def test_casts_by_every_name():
    x = ax.asarray([1.5])
    results = [x.float(), x.type(ax.FloatTensor), x.type(ax.float32), x.type("torch.FloatTensor")]
    results += [x.type_as(results[0]), ax.FloatTensor([1.5]), results[0].new_tensor([1.5])]
    assert {(y.dtype, y.item()) for y in results} == {(ax.float32, 1.5)}
    assert x.double() is x and x.long().tolist() == [1] and x.bool().dtype is ax.bool
    assert x.type() == "arrayx.DoubleTensor" and isinstance(x, ax.DoubleTensor)
    assert (ax.LongTensor(2, 3).shape, ax.IntTensor().shape) == ((2, 3), (0,))


def test_expand_as_and_split_share_memory_and_repeat_does_not(device):
    x = grid(device)
    wide, copies, (left, right) = x[0].expand_as(x), ax.as_tensor(x).repeat(1, 1), x.split([1, 2], dim=1)
    right.zero_()
    assert (wide.tolist(), copies[0].tolist(), left.tolist()) == ([[0, 0, 0]] * 2, [0, 1, 2], [[0], [3]])
    assert (x.numel(), x.dim(), x.nonzero(as_tuple=False).tolist(), x.norm().item()) == (6, 2, [[1, 0]], 3)


def test_a_flat_pad_starts_at_the_last_axis_and_may_crop(device):
    x = grid(device)
    assert ax.pad(x, (1, -1), value=9).tolist() == [[9, 0, 1], [9, 3, 4]]
    assert ax.pad(x, (0, 0, 1, 0), "replicate").tolist() == [[0, 1, 2], [0, 1, 2], [3, 4, 5]]
    assert ax.pad(x, 1).shape == (4, 5)


def test_widths_may_be_an_ndarray_in_every_mode():
    x, widths = grid("cpu"), [[1, 0], [0, 2]]
    for mode in ("constant", "mean"):
        assert ax.pad(x, np.array(widths), mode).tolist() == np.pad(x.numpy(), widths, mode).tolist()


def test_nan_reductions_of_nothing_but_nan(device):
    x = leaf([[math.nan, math.nan], [-math.inf, math.nan], [2.0, 4.0]], device)
    np.testing.assert_array_equal(x.nanmax(dim=1).tolist(), [math.nan, -math.inf, 4])
    np.testing.assert_array_equal(x.nanmean(1).tolist(), [math.nan, -math.inf, 3])
    x.nanmean(1)[2].backward()
    assert (x.nansum(1)[0].item(), x.grad.tolist()) == (0, [[0, 0], [0, 0], [0.5, 0.5]])


def test_allclose_at_infinities_nan_and_unsigned_integers(device):
    x = ax.asarray([math.inf, math.nan, 1.0], device=device)
    assert ax.allclose(x, x + 1e-9, equal_nan=True) is True
    assert not ax.allclose(x, x) and not ax.allclose(x[2], x[0])
    assert ax.allclose(ax.asarray(1, dtype=ax.uint8), ax.asarray(2, dtype=ax.uint8), atol=1)


def test_relu_blocks_gradients_that_are_not_finite(device):
    x = leaf([0.0, 0.5, 4.0], device)
    ax.relu(ax.log(x)).sqrt().sum().backward()
    close(x.grad, [0, 0, 0.125 / math.sqrt(math.log(4))])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.gather(1, ax.asarray([[-1]])), IndexError, "gather: index -1"),
        (lambda x: x.gather(1, ax.asarray([0])), ValueError, "does not fit"),
        (lambda x: x.scatter_add(0, ax.asarray([[2]]), x), IndexError, "scatter_add: index 2"),
        (lambda x: x.masked_fill(x, 0), TypeError, "must be boolean"),
        (lambda x: x.topk(4), ValueError, "k is 4"),
        (lambda x: x.split([1, 1], 1), ValueError, "do not make up"),
        (lambda x: ax.pad(x, (1, 1, 1)), ValueError, "do not fit"),
        (lambda x: ax.conv2d(x[None], x[None, None].mT), ValueError, "larger than"),
        (lambda x: ax.require(x, x > 0, "not {positive}"), ValueError, "not {positive}"),
    ],
)
def test_bad_arguments_are_refused(call, error, words, device):
    with pytest.raises(error, match=words):
        call(grid(device)).tolist()
