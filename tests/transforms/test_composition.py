from collections import Counter

import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close, leaf


def test_nested_levels_are_not_confused(device):
    one = ax.asarray(1.0, device=device)
    assert ax.grad(lambda x: x * ax.grad(lambda y: x + y)(one))(one).item() == 1.0
    assert ax.jvp(lambda x: x * ax.jvp(lambda y: x + y, (one,), (one,))[1], (one,), (one,))[1].item() == 1.0


def test_trees_argnums_and_aux(device):
    def f(params, scale):
        return ax.sum(params["w"] * params["rest"][0]) * scale, {"seen": params["w"] * 2}

    params = {"w": ax.asarray([1.0, 2.0], device=device), "rest": [ax.asarray(3.0, device=device)]}
    (value, aux), (by_params, by_scale) = ax.value_and_grad(f, argnums=(0, 1), has_aux=True)(params, 2.0)
    assert (value.item(), aux["seen"].tolist(), by_scale.item()) == (18.0, [2.0, 4.0], 9.0)
    assert (by_params["w"].tolist(), by_params["rest"][0].item()) == ([6.0, 6.0], 6.0)


def test_a_counter_is_a_tree_like_any_dict():
    assert ax.grad(lambda c: c["a"] ** 2)(Counter(a=3.0)) == Counter(a=6.0)


def test_grad_goes_through_branches_masks_and_writes(device):
    def f(x):
        x[x < 0] = 0.0
        while x.sum() > 4:
            x /= 2
        return ax.sum(x[x > 0] ** 2)

    x = ax.asarray([-1.0, 6.0], device=device)
    close(ax.grad(f)(x), [0.0, 3.0])
    assert x.tolist() == [-1.0, 6.0]


def test_vmap_runs_the_python_once_and_writes_into_new_arrays(device):
    runs = []

    def f(row, shared):
        runs.append(None)
        out = ax.zeros(3, device=device)
        out[1:] = row * shared
        return out

    columns = ax.asarray([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], device=device)
    close(ax.vmap(f, in_axes=(1, None), out_axes=1)(columns, 2.0), [[0, 0, 0], [2, 4, 6], [8, 10, 12]])
    assert len(runs) == 1


def test_jacobian_hessian_and_vjp_agree(device):
    x = ax.asarray([1.0, 2.0], device=device)
    close(ax.hessian(lambda x: x[0] ** 2 * x[1])(x), [[4.0, 2.0], [2.0, 0.0]])
    value, pull_back = ax.vjp(ax.cumulative_prod, x)
    close(value, [1.0, 2.0])
    close(ax.vmap(pull_back)(ax.eye(2, device=device))[0], ax.jacobian(ax.cumulative_prod)(x).tolist())


def test_a_transform_stays_on_the_tape(device):
    w = leaf(2.0, device)
    ax.grad(lambda x: ax.sin(w * x))(ax.asarray(0.5, device=device)).backward()
    close(w.grad, np.cos(1) - np.sin(1))


def test_bad_use_says_what_to_do():
    kept = []
    ax.grad(lambda x: kept.append(x) or x)(1.0)
    with pytest.raises(RuntimeError, match="has finished"):
        kept[0] * 2
    with pytest.raises(TypeError, match="real scalar"):
        ax.grad(lambda x: x)(ax.ones(2))
    with pytest.raises(TypeError, match=r"test_composition\.py:\d+.*vmap"):
        ax.vmap(lambda x: x if x > 0 else -x)(ax.ones(2))
    with pytest.raises(ValueError, match="one size"):
        ax.vmap(ax.add)(ax.ones(2), ax.ones(3))
