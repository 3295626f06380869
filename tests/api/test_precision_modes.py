"""The default dtype, autocast and inference mode."""

import threading

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp
from arrayx import nn
from arrayx._core.modes import switch
from arrayx.nn import functional as F
from tests.helpers import close


@pytest.fixture
def single():
    ax.set_default_dtype(ax.float32)
    yield
    ax.set_default_dtype(ax.float64)


def made_from_numbers(xp):
    count = xp.arange(1, 4)
    return [
        *(xp.zeros(2), xp.ones(2), xp.empty(2), xp.full((2,), 0.5), xp.eye(2), xp.rand(2), xp.randn(2)),
        *(
            xp.arange(0.5, 2),
            xp.linspace(0, 1, 3),
            xp.logspace(0, 1, 3),
            xp.fft.fftfreq(4),
            xp.normal(0, 1, (2,)),
        ),
        *(xp.tensor([1, 0.1]), xp.asarray(0.1), xp.as_tensor([]), xp.tensor([count[0], 0.5]), xp.tensor(1j)),
        *(count / 2, count / count, 0.5 * count, 10.0**count, count.sqrt(), count.add(0.5), count * 1j),
        *(
            xp.where(count > 1, 1.0, 0.0),
            count.double() * 0.1,
            xp.asarray(np.ones(2)),
            count + 1,
            xp.full((), 1),
        ),
    ]


def test_the_default_dtype_applies_where_no_array_gives_one(single, device):
    with ax.default_device(device):
        names = [x.dtype.name for x in made_from_numbers(ax)]
    assert names == [*["float32"] * 16, "complex64", *["float32"] * 6, "complex64", "float32"] + [
        *("float64", "float64", "int64", "int64")
    ]
    assert ax.result_type(ax.int64, 0.5) is ax.get_default_dtype() is ax.float32
    assert ax.__array_namespace_info__().default_dtypes()["complex floating"] is ax.complex64


def test_the_default_dtype_gives_pytorchs_dtypes(single):
    theirs = made_from_numbers(pytest.importorskip("torch"))
    assert [f"torch.{x.dtype.name}" for x in made_from_numbers(ax)] == [str(x.dtype) for x in theirs]


def test_what_counts_on_float64_keeps_it(single):
    x, count = ax.ones(1, dtype=ax.float64), ax.arange(3)
    assert (x * [0.1]).item() == (x * 0.1).item() == 0.1 and not ax.tensor(2**24 + 1) <= float(2**24)
    for result in (
        anp.array([0.1]),
        anp.linspace(0, 1, 3),
        anp.arange(0.5),
        anp.divide(count, 3),
        anp.fft.fftfreq(3),
        anp.sqrt(2.0),
        anp.mean(count),
        anp.add.reduce([0.5, 0.1]),
        anp.mgrid[0:1:0.5],
        anp.r_[0.5, 1],
        anp.random.default_rng(0).normal(size=2),
    ):
        assert result.dtype is ax.float64
    x.requires_grad_().grad = x.detach() * 1
    ax.optim.SGD([x], lr=0.1).step()
    assert x.item() == 0.9
    with pytest.raises(TypeError, match="real floating"):
        ax.set_default_dtype(ax.int32)


def test_layers_are_float32_unless_the_default_dtype_is_narrower(single):
    for default, expected in [(ax.bfloat16, ax.bfloat16), (ax.float64, ax.float32)]:
        ax.set_default_dtype(default)
        model = nn.Sequential(nn.BatchNorm1d(2), nn.RMSNorm(2), nn.GRU(2, 2))
        assert {x.dtype for x in model.state_dict().values()} == {expected, ax.int64}


def test_transformers_recurrent_layers_and_all_convolutions_run_under_autocast():
    ax.manual_seed(0)
    x = ax.asarray(VALUES, device="cpu")[None]
    for layer, dtype in [
        (nn.ConvTranspose1d(4, 2, 2), ax.bfloat16),
        (nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True), ax.float32),
        (nn.LSTM(4, 3, batch_first=True), ax.float32),
    ]:
        exact = layer.cpu()(x)[0]
        with ax.autocast("cpu"):
            rough = layer(x)[0]
        rough.sum().backward()
        assert rough.dtype is dtype and all(p.grad.dtype is ax.float32 for p in layer.parameters())
        close(rough, exact.tolist(), rtol=0, atol=0.1, dtype=dtype)


def test_a_compiled_function_follows_the_default_dtype_and_autocast(single, kernel_device):
    x, recordings = ax.ones(2, 2, device=kernel_device), []
    fast = ax.compile(lambda: (recordings.append(1), ax.ones(2) / 3, x @ x)[1:], pure=True)
    seen = []
    for default, narrow in [(ax.float32, False), (ax.float64, False), (ax.float32, True)] * 2:
        ax.set_default_dtype(default)
        with ax.autocast(x.device.type, enabled=narrow):
            seen.append([y.dtype.name for y in fast()])
    assert seen == [["float32", "float32"], ["float64", "float32"], ["float32", "bfloat16"]] * 2
    assert len(recordings) == 3


def under_autocast(xp, x):
    f, labels = xp.nn.functional, xp.arange(4, device=x.device)
    narrow = f.linear(x, x, x[0])
    return [
        *(
            narrow,
            f.linear(x[None], x, x[0]),
            f.linear(narrow, x),
            x @ x,
            x.half() @ x,
            xp.bmm(x[None], x[None]),
        ),
        *(xp.einsum("ij,jk", x, x), f.conv1d(x, x[..., None], x[0]), f.gelu(narrow), narrow.softmax(-1)),
        f.scaled_dot_product_attention(*[narrow[None]] * 3),
        *(f.cross_entropy(narrow, labels), f.cross_entropy(narrow, labels, label_smoothing=0.1)),
        *(f.mse_loss(narrow, narrow / 2), narrow + x, x.exp(), xp.dot(x[0], x[0])),
        *(x.double() @ x.double(), labels[None].cpu() @ labels[:, None].cpu()),
    ]


VALUES = np.random.default_rng(0).uniform(size=(4, 4)).astype(np.float32)


def test_autocast_narrows_products_and_nothing_else(device):
    x = ax.asarray(VALUES, device=device)
    with ax.autocast(x.device.type, ax.bfloat16):
        results, inverse = under_autocast(ax, x), ax.linalg.pinv(x)
        kept = ax.linalg.matrix_power(x, 2), ax.cdist(x, x), anp.cov(x, dtype=x.dtype), anp.matmul(x, x)
    assert {y.dtype for y in kept} == {ax.float32}
    assert [y.dtype.name for y in results] == [*["bfloat16"] * 11, *["float32"] * 6, "float64", "int64"]
    ax.sync()
    rounded = x.bfloat16()
    assert results[3].tolist() == (rounded @ rounded).tolist() != (x @ x).tolist()
    close(inverse, np.linalg.pinv(VALUES), rtol=1e-4)


def test_autocast_gives_pytorchs_dtypes_and_values():
    torch, found = pytest.importorskip("torch"), []
    for xp in (ax, torch):
        with xp.autocast("cpu"):
            found.append(under_autocast(xp, xp.asarray(VALUES)))
    for ours, theirs in zip(*found):
        close(
            ours, theirs.tolist(), rtol=2**-7, dtype=str(theirs.dtype).removeprefix("torch.")
        )  # one unit of bfloat16


def test_derivatives_inside_autocast_are_those_outside_it(kernel_device):
    x = ax.asarray(VALUES, device=kernel_device)
    mode = ax.autocast(x.device.type, ax.float16)

    @mode
    def loss(x):
        with ax.autocast(x.device.type, enabled=False):
            exact = x @ x
        return ax.vmap(ax.matmul)(exact, x).float().sum()

    outside = ax.grad(loss)(x), ax.jvp(loss, (x,), (x,))[1]
    with mode:
        inside = ax.grad(loss)(x), ax.jvp(loss, (x,), (x,))[1]
    assert [y.tolist() for y in inside] == [y.tolist() for y in outside] and inside[0].dtype is ax.float32
    close(inside[0], ax.grad(lambda x: (x @ x * x).sum())(x), rtol=2**-10)


def test_a_compiled_step_under_autocast_trains_float32_parameters(kernel_device):
    ax.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 4)).to(kernel_device)
    optimizer, x = ax.optim.Adam(model.parameters(), 0.05), ax.asarray(VALUES, device=kernel_device)

    @ax.compile(pure=True)
    def step():
        optimizer.zero_grad()
        with ax.autocast(x.device.type, ax.bfloat16):
            logits = model(x)
            loss = F.cross_entropy(logits, ax.arange(4))
        loss.backward()
        optimizer.step()
        return logits, loss

    logits, loss = [step() for _ in range(30)][-1]
    assert loss < 0.1 and logits.dtype is ax.bfloat16 and model[0].weight.grad.dtype is ax.float32


def test_autocast_is_for_one_thread_and_one_type_of_device_and_ends_with_its_block():
    x, seen, was_fast = ax.asarray(VALUES, device="cpu"), [], switch.fast
    with pytest.raises(KeyError), ax.autocast("cpu"):
        thread = threading.Thread(target=lambda: seen.append((x @ x).dtype))
        thread.start(), thread.join()
        assert (
            ax.is_autocast_enabled() and ax.is_autocast_enabled("cpu") and not ax.is_autocast_enabled("cuda")
        )
        raise KeyError
    with ax.autocast("xla"), ax.autocast("cuda"):
        seen.append((x @ x).dtype)
        assert ax.is_autocast_enabled("tpu") and not ax.is_autocast_enabled(x.device)
    assert seen == [ax.float32] * 2 and switch.fast == was_fast and not ax.is_autocast_enabled()
    with pytest.raises(ValueError, match="device_type must be"):
        ax.autocast("gpu")
    with pytest.raises(TypeError, match="dtype must be"):
        ax.autocast("cpu", ax.int8)


def test_inference_mode_records_nothing_until_it_is_lifted(device):
    x = ax.ones((), device=device, requires_grad=True)
    fast = ax.compile(ax.enable_grad()(lambda: x * 2), pure=True)

    @ax.inference_mode
    def tracked():
        with ax.inference_mode(False):
            lifted = (x * 2).requires_grad, ax.is_inference_mode_enabled()
        yield (x * 2).requires_grad, fast().requires_grad, ax.is_inference_mode_enabled(), *lifted
        yield ax.grad(ax.enable_grad()(ax.square))(x).item()

    with ax.no_grad():
        assert fast().requires_grad
    results = tracked()
    assert next(results) == (False, False, True, True, False) and ax.is_grad_enabled()
    assert next(results) == 2 and not ax.inference_mode()(lambda: x * 2)().requires_grad
