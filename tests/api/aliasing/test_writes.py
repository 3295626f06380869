import contextlib
import inspect

import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close


def test_an_overlapping_operand_is_read_first(device):
    m = ax.asarray([[2.0, 6.0, 8.0], [5.0, 10.0, 20.0]], device=device)
    m /= m[:, :1]
    close(m, [[1.0, 3.0, 4.0], [1.0, 2.0, 4.0]])
    s = ax.asarray([[1.0, 7.0], [2.0, 9.0]], device=device)
    s -= s.mT
    close(s, [[0.0, 5.0], [-5.0, 0.0]])
    line = ax.arange(6, device=device)
    line[::2] = line[:3]
    assert line.tolist() == [0, 1, 1, 3, 2, 5]
    v = ax.asarray([1, 2, 0], device=device)
    v[v] = v[::-1]
    assert v.tolist() == [1, 0, 2]


def test_a_broadcast_view_refuses_writes(device):
    base = ax.asarray([5.0], device=device)
    wide = base.expand(3)
    for write in (wide.add_, wide.copy_, lambda value: wide.__setitem__(ax.asarray([0, 2]), value[:2])):
        with pytest.raises(ValueError, match="clone"):
            write(ax.asarray([1.0, 2.0, 3.0], device=device))
    close(base, [5.0])


def test_read_only_memory_is_never_written(device):
    frozen = np.array([3.0, 4.0])
    frozen.setflags(write=False)
    with pytest.raises(ValueError, match="read-only"):
        ax.from_numpy(frozen)[::-1].add_(1.0)
    with contextlib.suppress(ValueError):
        ax.asarray(frozen, device=device).add_(1.0)
    assert frozen.tolist() == [3.0, 4.0]


def test_a_view_still_aliases_after_both_were_read(device):
    base = ax.ones(4, device=device) * 2
    grid = base.view(2, 2)
    base.tolist(), grid.tolist()
    grid[1, 0] = 7.0
    close(base, [2.0, 2.0, 7.0, 2.0])
    base.add_(1.0)
    close(grid, [[3.0, 3.0], [8.0, 3.0]])


@pytest.mark.parametrize(
    ("error", "write"),
    [
        (IndexError, lambda x: x.__setitem__(ax.asarray([0, 9]), 7)),
        (ValueError, lambda x: x.__setitem__(slice(2), ax.ones(3, dtype=x.dtype))),
        (ValueError, lambda x: x.__iadd__(ax.ones((2, 3), dtype=x.dtype))),
        (TypeError, lambda x: x.__imul__(0.5)),
        (OverflowError, lambda x: x.__iadd__(1000)),
        (TypeError, lambda x: x.fill_(1j)),
    ],
)
def test_a_failed_write_changes_nothing(error, write, device):
    x = ax.asarray([1, 2, 3], dtype=ax.int8, device=device)
    with pytest.raises(error):
        write(x)
    assert (x.tolist(), x._version) == ([1, 2, 3], 0)


def test_each_in_place_method_stores_what_its_plain_form_returns(device):
    pairs = []
    for name, method in vars(ax.Array).items():
        if name.startswith("_") or not (name.endswith("_") and hasattr(method, "__wrapped__")):
            continue
        base = ax.asarray([0.25, 0.5, 1.75], device=device)
        count = sum(p.default is p.empty for p in inspect.signature(method).parameters.values())
        x, operands = base[:], [base[::-1]] * (count - 1)  # they overlap it
        if "scatter" in name or "index" in name:
            operands = [0, ax.asarray([1, 2, 0]), base[::-1], *["prod"] * ("reduce" in name)]
        elif "masked" in name:
            operands = [x > 1, base[0]]
        pairs.append((name, getattr(x, name[:-1])(*operands), base))
        assert method(x, *operands) is x
    assert len(pairs) > 50
    ax.sync()
    for name, expected, stored in pairs:
        np.testing.assert_allclose(stored.numpy(), expected.numpy(), rtol=1e-14, err_msg=name)
