"""Calls into every public module of an arrayx that has no extras. `.ci/plain-install` runs it."""

import io
import math
import os
import pkgutil
import tempfile
from importlib import import_module

import numpy as np

import arrayx as ax


def near(x, expected):
    np.testing.assert_allclose(x.tolist(), expected, rtol=1e-6, atol=1e-12)


def asks_for(extra, call):
    try:
        call()
    except ImportError as error:
        assert f"pip install 'arrayx[{extra}]'" in str(error), error
    else:
        raise AssertionError(f"this needs the extra {extra!r}, so the environment is not a plain one")


def top_level(module):
    os.environ["ARRAYX_COMPILE"] = "always"
    near(module.grad(lambda x: module.sum(x * x))(module.ones(2, device="xla")), [2, 2])
    del os.environ["ARRAYX_COMPILE"]
    near(module.asarray(memoryview(np.ones(2))), [1, 1])
    module.save({"x": module.ones(2)}, io.BytesIO())
    asks_for("safetensors", lambda: module.load(io.BytesIO()))


def autograd(module):
    assert module.gradcheck(ax.exp, ax.ones(2, requires_grad=True))


def cuda(module):
    assert module.is_available() == (module.device_count() > 0)


def data(module):
    (batch,) = next(iter(module.DataLoader(module.TensorDataset(ax.arange(4)), batch_size=2)))
    near(batch, [0, 1])


def linalg(module):
    matrix = ax.tensor([[4.0, 0.0], [0.0, 9.0]], requires_grad=True)
    module.cholesky(matrix).sum().backward()  # solves triangular systems, with SciPy's BLAS
    near(module.diagonal(matrix.grad), [1 / 4, 1 / 6])


def nn_utils(module):
    x = ax.ones(1, requires_grad=True)
    (3 * x).sum().backward()
    near(module.clip_grad_norm_([x], 1.0), 3)


def optim(module):
    x = ax.ones(1, requires_grad=True)
    x.sum().backward()
    module.SGD([x], lr=0.25).step()
    near(x, [0.75])


def lr_scheduler(module):
    optimizer = ax.optim.SGD([ax.ones(1, requires_grad=True)], lr=1.0)
    schedule = module.StepLR(optimizer, 1, gamma=0.5)
    optimizer.step()
    schedule.step()
    assert schedule.get_last_lr() == [0.5]


def sparse(module):
    matrix = module.sparse_coo_tensor([[0, 1], [1, 0]], [2.0, 3.0])
    near(module.from_scipy(matrix.to_scipy()).to_dense(), [[0, 2], [3, 0]])


def tensorboard(module):
    with tempfile.TemporaryDirectory() as folder:
        asks_for("tensorboard", lambda: module.SummaryWriter(folder).add_scalar("loss", 1.0, 0))


def torch(module):
    module.save({"x": module.arange(3) / 2}, file := io.BytesIO())
    near(module.load(io.BytesIO(file.getvalue()))["x"], [0, 0.5, 1])


def torch_checkpoint(module):
    near(module.checkpoint(ax.exp, ax.zeros(1)), [1])


def xla(module):
    assert "exp" in str(module.explain(ax.exp(ax.ones(10**6, device="xla"))))
    near(module.from_jax(module.to_jax(ax.exp))(ax.zeros(1, dtype=ax.float32)), [1])
    asks_for("export", lambda: ax.export(ax.exp)(ax.zeros(1)))


CALLS = {
    "arrayx": top_level,
    "arrayx.autograd": autograd,
    "arrayx.cuda": cuda,
    "arrayx.data": data,
    "arrayx.fft": lambda module: near(module.irfft(module.rfft(ax.ones((2, 1 << 16))))[0, :2], [1, 1]),
    "arrayx.fused": lambda module: near(module.linear(ax.ones((1, 2)), ax.ones((1, 2))), [[2]]),
    "arrayx.linalg": linalg,
    "arrayx.nn": lambda module: near(module.Linear(2, 1, bias=False)(ax.zeros(2)), [0]),
    "arrayx.nn.functional": lambda module: near(module.gelu(ax.ones(1)), [(1 + math.erf(0.5**0.5)) / 2]),
    "arrayx.nn.init": lambda module: near(module.constant_(ax.zeros(1), 3), [3]),
    "arrayx.nn.utils": nn_utils,
    "arrayx.nn.utils.rnn": lambda module: near(
        module.pad_sequence([ax.ones(1), ax.ones(2)]), [[1, 1], [0, 1]]
    ),
    "arrayx.numpy": lambda module: near(module.einsum("i,i,i", *[module.arange(3)] * 3), 9),
    "arrayx.numpy.fft": lambda module: near(module.fft([1, 1]).real, [2, 0]),
    "arrayx.numpy.lib": lambda module: near(module.scimath.sqrt([4.0]), [2]),
    "arrayx.numpy.lib.stride_tricks": lambda module: near(module.sliding_window_view([1, 2], 2), [[1, 2]]),
    "arrayx.numpy.linalg": lambda module: near(module.det([[2]]), 2),
    "arrayx.numpy.random": lambda module: near(ax.sort(module.permutation(3)), [0, 1, 2]),
    "arrayx.numpy.testing": lambda module: module.assert_allclose(ax.ones(2, requires_grad=True), [1, 1]),
    "arrayx.numpy.typing": lambda module: near(module.NDArray.__args__[0]((0,)), []),
    "arrayx.optim": optim,
    "arrayx.optim.lr_scheduler": lr_scheduler,
    "arrayx.random": lambda module: near(ax.sort(module.randperm(3)), [0, 1, 2]),
    "arrayx.scipy": lambda module: near(
        ax.grad(lambda a: module.linalg.sqrtm(a).sum())(ax.ones((1, 1))), [[0.5]]
    ),
    "arrayx.sharding": lambda module: near(ax.ones(4, device=module.Mesh()).sum(), 4),
    "arrayx.sparse": sparse,
    "arrayx.special": lambda module: near(module.erf(ax.ones(1)), [math.erf(1)]),
    "arrayx.stats": lambda module: near(module.poisson.pmf(ax.arange(2), 1.0), [1 / math.e] * 2),
    "arrayx.tensorboard": tensorboard,
    "arrayx.torch": torch,
    "arrayx.torch.accelerator": lambda module: module.synchronize(),
    "arrayx.torch.amp": lambda module: near(module.GradScaler("cpu", 4).scale(ax.ones(1)), [4]),
    "arrayx.torch.autograd": autograd,
    "arrayx.torch.autograd.functional": lambda module: near(module.jacobian(ax.exp, ax.zeros(1)), [[1]]),
    "arrayx.torch.backends": lambda module: module.cudnn.is_available(),
    "arrayx.torch.cuda": cuda,
    "arrayx.torch.distributions": lambda module: near(module.Gamma(1, 1).entropy(), 1),
    "arrayx.torch.distributions.constraints": lambda module: near(module.positive.check(ax.ones(1)), [True]),
    "arrayx.torch.distributions.transforms": lambda module: near(module.ExpTransform().inv(ax.ones(1)), [0]),
    "arrayx.torch.fft": lambda module: near(module.rfft2(ax.ones(1, 2)).real, [[2, 0]]),
    "arrayx.torch.func": lambda module: near(module.grad(ax.exp)(ax.zeros(())), 1),
    "arrayx.torch.linalg": linalg,
    "arrayx.torch.nn": lambda module: near(module.PReLU()(-ax.ones(1)), [-0.25]),
    "arrayx.torch.nn.functional": lambda module: near(module.relu6(ax.full((1,), 7.0)), [6]),
    "arrayx.torch.nn.init": lambda module: near(abs(module.orthogonal_(ax.zeros(1, 1))), [[1]]),
    "arrayx.torch.nn.utils": nn_utils,
    "arrayx.torch.optim": optim,
    "arrayx.torch.optim.lr_scheduler": lr_scheduler,
    "arrayx.torch.serialization": lambda module: module.save([], io.BytesIO()),
    "arrayx.torch.special": lambda module: near(module.ndtr(ax.zeros(1)), [0.5]),
    "arrayx.torch.utils": lambda module: torch_checkpoint(module.checkpoint),
    "arrayx.torch.utils.checkpoint": torch_checkpoint,
    "arrayx.torch.utils.data": data,
    "arrayx.torch.utils.tensorboard": tensorboard,
    "arrayx.vision": lambda module: near(module.ToTensor()(np.full((1, 1), 255, np.uint8)), [[[1]]]),
    "arrayx.xla": xla,
}


def public_modules():
    found = {module.name for module in pkgutil.walk_packages(ax.__path__, "arrayx.")}
    return {"arrayx", *(name for name in found if "._" not in name)}


if __name__ == "__main__":
    assert set(CALLS) == public_modules(), f"modules and calls differ: {set(CALLS) ^ public_modules()}"
    for name, call in CALLS.items():
        call(import_module(name))
    print(f"All {len(CALLS)} public modules work from a plain install.")
