"""DLPack leaves data on the accelerator, and the other library's writes reach only the array that it was given."""

import jax
import numpy as np
import pytest

import arrayx as ax


@pytest.fixture
def peer(accelerator):
    """What makes PyTorch's tensors on the same device."""
    torch = pytest.importorskip("torch", reason="DLPack to PyTorch needs torch")
    return torch, "cuda" if accelerator.type == "cuda" else "cpu"


def traffic():
    return [ax.xla.stats()[name] for name in ("bytes_to_host", "transfers")]


def test_an_export_shares_memory_with_that_array_alone(accelerator, peer):
    x = ax.asarray(np.ones(1 << 18), device=accelerator) * 2
    ax.sync(x)
    clone, pending, before = x.clone(), x + 1, traffic()
    theirs = peer[0].from_dlpack(x)
    assert peer[0].from_dlpack(x).data_ptr() == theirs.data_ptr() and traffic() == before
    later, target, weight = x * 2, ax.zeros_like(x), ax.ones((), device=accelerator).requires_grad_()
    target[...] = x
    product, seen = (x * weight).sum(), x[0].item()
    theirs += 5
    assert theirs[0].item() == 7
    assert [y[0].item() for y in (x, clone, pending, later, target)] == [7, seen, 3, 4, 2]
    assert x.numpy()[0] == 7 and ax.autograd.grad(product, weight)[0].item() == 2 << 18
    x += 1  # which must not take the memory that PyTorch holds
    assert (x[0].item(), theirs[0].item()) == (8, 7)


@pytest.mark.parametrize("is_ours", [False, True])
def test_views_follow_the_other_library_s_writes(is_ours, accelerator, peer):
    if is_ours:
        x = ax.zeros(4, device=accelerator) + 0
        early = x[::-1]
        theirs = peer[0].from_dlpack(x)
    else:
        x = ax.from_dlpack(theirs := peer[0].zeros(4, device=peer[1]), device=accelerator)
        early = x[::-1]
    views = [early, x[2:], x.reshape(2, 2)[1], x[1:].detach()]
    for total in (5, 10):
        theirs += 5
        assert [view[-1].item() for view in views] == [total] * 4
    theirs += 5
    views[1] += 1
    assert x.tolist() == [15, 15, 16, 16]


def test_an_export_copies_only_when_it_must(accelerator, peer):
    x = ax.asarray(np.arange(64.0), device=accelerator) * 2
    ax.sync(x)
    address = x._payload.buffer.array.unsafe_buffer_pointer()
    assert peer[0].from_dlpack(x.__dlpack__(copy=True)).data_ptr() != address
    assert peer[0].from_dlpack(x).data_ptr() == peer[0].from_dlpack(x.detach()).data_ptr() == address
    assert peer[0].from_dlpack(x[::32]).tolist() == [0, 64]
    with pytest.raises(BufferError, match="a view"):
        x[::32].__dlpack__(copy=False)
    assert peer[0].from_dlpack(x[:19] + 1).shape == (19,)


def test_an_import_shares_memory_and_earlier_work_keeps_the_earlier_values(accelerator, peer):
    theirs, before = peer[0].arange(40.0, dtype=peer[0].float64, device=peer[1]).reshape(20, 2), traffic()
    x, copy = (ax.from_dlpack(theirs, device=accelerator, copy=copy) for copy in (False, True))
    turned = ax.from_dlpack(theirs.T, device=accelerator)
    total, made = x.sum(), ax.asarray(theirs, device=accelerator)
    assert traffic() == before and x.device is made.device is accelerator and x.dtype is ax.float64
    assert theirs.zero_().sum().item() == 0
    assert [y.sum().item() for y in (x, total, copy, made, turned[1])] == [0, 780, 780, 780, 400]
    with pytest.raises(BufferError, match="copy=False"):
        ax.from_dlpack(theirs.T, device=accelerator, copy=False)


def test_jax_and_arrayx_pass_one_buffer_back_and_forth(accelerator):
    theirs, before = jax.numpy.arange(64, dtype="f4"), traffic()
    x = ax.from_dlpack(theirs, device=accelerator)
    assert x._payload.buffer.array.unsafe_buffer_pointer() == theirs.unsafe_buffer_pointer()
    ax.sync(y := x + 1)
    back = jax.numpy.from_dlpack(y)
    assert (
        back.unsafe_buffer_pointer() == y._payload.buffer.array.unsafe_buffer_pointer()
        and traffic() == before
    )
    assert back[3] == 4


@pytest.mark.parametrize(("given", "passed"), [(None, None), (-1, None), (1, 1), (0x5500, 0x5500)])
def test_the_stream_of_the_consumer_reaches_jax(accelerator, monkeypatch, given, passed):
    monkeypatch.setattr(type(jax.numpy.ones(1)), "__dlpack__", lambda array, stream, **others: [stream])
    assert ax.ones(3, device=accelerator).__dlpack__(stream=given) == [passed]


def test_cupy_shares_memory_both_ways(accelerator):
    cupy = pytest.importorskip("cupy", reason="DLPack to CuPy needs cupy")
    with cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.arange(1 << 24) * 2
        x = ax.from_dlpack(theirs)
        assert x.device is accelerator and int(cupy.from_dlpack(x + 1)[-1]) == (1 << 25) - 1
        assert cupy.from_dlpack(x).data.ptr == theirs.data.ptr
