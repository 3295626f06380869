"""What `arrayx.torch` is beyond its calls: a dialect of its own, modules, loaders, paths and switches."""

import copy
import functools
import importlib
import operator
import pickle

import numpy as np
import pytest

import arrayx as ax
import arrayx.torch as torch
from arrayx.torch import nn
from arrayx.torch.utils import data
from tests.nn.cases import CASES, assert_same, run


def is_torch(x):
    return isinstance(x, torch.Tensor) and (x.new_ones(1, dtype=torch.long) / 2).dtype == torch.float32


def test_other_arrays_keep_their_defaults_and_the_facade_wins_beside_them():
    plain, own = ax.tensor([1, 2]), torch.tensor([1, 2])
    assert [x.dtype for x in (plain / 2, plain.sqrt(), plain.byte().sum(), ax.sqrt(own))] == [
        ax.float64
    ] * 2 + [ax.uint64, ax.float64]
    assert [x.dtype for x in (plain / own, ax.arange(2) / own, torch.sqrt(plain), torch.div(plain, 2))] == [
        ax.float32
    ] * 4
    cube = ax.zeros((2, 3, 4))
    assert (ax.as_tensor(cube)[0, :, [1, 2]].shape, torch.as_tensor(cube)[0, :, [1, 2]].shape) == (
        (2, 3),
        (3, 2),
    )
    torch.set_default_dtype(torch.double)
    try:
        assert (own / 2).dtype == torch.ones(1).dtype == nn.Linear(1, 1).weight.dtype == torch.double
        assert ax.nn.Linear(1, 1).weight.dtype == ax.float32
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)
    assert ax.get_default_dtype() == ax.float64 and torch.get_default_dtype() == torch.float32


def test_calls_that_only_numpy_takes_keep_their_meaning():
    x, same = ax.tensor([[3.0, 1.0], [2.0, 4.5]]), np.array([[3.0, 1.0], [2.0, 4.5]])
    for call in [
        lambda x: x.sum(0, initial=1),
        lambda x: x.std(axis=1, ddof=0),
        lambda x: x.round(0),
        lambda x: x.cumsum(),
        lambda x: x.take([1], 1),
        lambda x: x.argsort(kind="stable"),
        lambda x: x.repeat(2, axis=1),
        lambda x: x.flatten("F"),
        lambda x: x.transpose(),
        lambda x: x.diagonal(axis1=1, axis2=0),
    ]:
        assert call(x).tolist() == call(same).tolist()


def test_a_copy_that_stands_for_a_view_cannot_be_written_to():
    with pytest.raises((ValueError, RuntimeError), match="read-only"):
        torch.view_as_real(torch.ones(2, dtype=torch.cfloat, requires_grad=True) * 2)[0] = 1


def test_random_fills_have_their_distributions_and_follow_the_seed():
    fills = [
        ("exponential_", 2, 0.5),
        ("geometric_", 0.25, 4),
        ("random_", 9, 4),
        ("cauchy_", 3, 3),
        ("log_normal_", 0, 1),
    ]
    for name, argument, middle in fills:
        drawn = getattr(torch.empty(20_000), name)(argument)
        assert (
            drawn.median() if name in ("cauchy_", "log_normal_") else drawn.mean()
        ).item() == pytest.approx(middle, rel=0.06)
    seed, state, first = torch.seed(), torch.get_rng_state(), torch.poisson(torch.full((9,), 50.0))
    torch.set_rng_state(state)
    assert torch.initial_seed() == seed and torch.equal(torch.poisson(torch.full((9,), 50.0)), first)
    out = nn.AlphaDropout(0.3)(torch.randn(40_000))
    assert abs(out.mean()) < 0.03 and abs(out.std() - 1) < 0.03
    assert set(nn.Dropout1d()(torch.ones(4, 9, 5)).sum(2).unique().tolist()) == {0, 10}


@pytest.mark.parametrize("name", CASES)
def test_each_layer_is_arrayx_s_with_members_in_this_dialect(name):
    layer = CASES[name].make(torch, nn)
    if isinstance(layer, ax.nn.Module):
        for twin in (layer, copy.deepcopy(layer)):
            assert all(isinstance(part, nn.Module) for part in twin.modules())
            assert all(map(is_torch, twin.state_dict().values()))
    assert_same(run(name, "cpu", torch), run(name, "cpu", ax))


def test_a_layer_leaves_alone_what_it_is_given():
    inner = ax.nn.Linear(1, 1)
    model = nn.Sequential(inner, nn.MultiheadAttention(2, 1))
    assert type(inner) is ax.nn.Linear and not is_torch(inner.weight)
    assert type(model[1].out_proj) is nn.Linear and type(model[:1]) is nn.Sequential and model[:1][0] is inner


def test_gradients_states_and_assigned_arrays_are_in_this_dialect(device):
    layer = nn.Linear(2, 1).to(device)
    optimizer = torch.optim.Adam(layer.parameters())
    layer(ax.ones(2)).backward()
    optimizer.step()
    torch.set_default_device("meta")
    try:
        empty, other = nn.Linear(2, 1), nn.Linear(2, 1)
        assert torch.get_default_device() == "meta"
    finally:
        torch.set_default_device(None)
    empty.load_state_dict(ax.nn.Linear(2, 1).state_dict(), assign=True)
    assert all(map(is_torch, (layer.bias.grad, optimizer.state[layer.bias]["exp_avg"], empty.weight)))
    assert other.to_empty(device=device).weight.device == device


def test_a_write_to_a_registry_reaches_the_module_and_a_compiled_call():
    model = nn.Module()
    model.act = nn.ReLU()
    model = pickle.loads(pickle.dumps(model))
    call = ax.compile(lambda x: model.act(x), pure=True)
    assert call(torch.tensor(-2.0)) == 0
    model._modules["act"] = nn.Hardtanh()
    assert call(torch.tensor(-2.0)) == -1 and model.get_submodule("act") is model.act
    model.act.min_val = -1.5
    assert call(torch.tensor(-2.0)) == -1.5


@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_a_normalised_weight_is_pytorchs(name):
    theirs = pytest.importorskip("torch")
    layers = [getattr(xp.nn.utils, name)(xp.nn.ConvTranspose1d(2, 3, 2)) for xp in (torch, theirs)]
    layers[0].load_state_dict(layers[1].state_dict())
    seen = []
    for xp, layer in zip((torch, theirs), layers):
        layer(xp.arange(6.0).view(2, 3)).square().sum().backward()
        grads = xp.nn.utils.parameters_to_vector(x.grad for x in layer.parameters())
        seen.append(
            [*grads.tolist(), *getattr(xp.nn.utils, f"remove_{name}")(layer).weight.view(-1).tolist()]
        )
    np.testing.assert_allclose(*seen, rtol=1e-4, atol=1e-4)


def test_orthogonal_weights():
    for rows, columns in [(2, 6), (6, 2)]:
        w = nn.init.orthogonal_(nn.Linear(columns, rows).weight, 2)
        assert torch.allclose(
            w @ w.T if rows < columns else w.T @ w, 4 * nn.init.eye_(torch.empty(2, 2)), atol=1e-5
        )


@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_has_samplers_and_batches_in_this_dialect(workers):
    rows = [{"x": np.arange(2), "y": (k, 0.5)} for k in range(5)]
    loader = data.DataLoader(rows, 2, shuffle=True, num_workers=workers, pin_memory=True)
    batches = list(loader)
    assert (len(loader.sampler), len(loader.batch_sampler), len(iter(loader)), loader.batch_size) == (
        5,
        3,
        3,
        2,
    )
    assert all(map(is_torch, (batches[0]["x"], *batches[0]["y"], data.default_collate([1, 2]))))
    assert sorted(k for batch in batches for k in batch["y"][0].tolist()) == list(range(5))
    shares = [list(data.DistributedSampler(rows, 2, rank)) for rank in range(2)]
    assert list(map(len, shares)) == [3, 3] and {*shares[0], *shares[1]} == set(range(5))


def test_the_scaler_skips_and_grows_as_pytorchs():
    histories = []
    for xp in (torch, pytest.importorskip("torch")):
        x, scaler = xp.ones(1, requires_grad=True), xp.amp.GradScaler("cpu", 4.0, growth_interval=2)
        optimizer, history = xp.optim.SGD([x], 0.25), []
        for factor in (1, float("inf"), 1, 1, 1):
            optimizer.zero_grad()
            scaler.scale(x.sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
            history.append((x.item(), scaler.state_dict()))
        histories.append(history)
    assert histories[0] == histories[1]


@pytest.mark.parametrize("fullgraph", [False, True])
def test_compile_and_checkpoints_change_no_result(fullgraph):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), nn.Linear(2, 1)), torch.ones(2)
    compiled = torch.compile(model, fullgraph=fullgraph).eval()
    assert (
        not model.training
        and torch.allclose(compiled(x), model(x))
        and "_orig_mod.0.bias" in compiled.state_dict()
    )
    assert torch.equal(
        torch.utils.checkpoint.checkpoint_sequential(model, 2, x, use_reentrant=False), model(x)
    )
    assert torch.compile(fullgraph=fullgraph)(lambda n: n / 2)(torch.tensor(1)).dtype == torch.float32


def test_an_ensemble_runs_under_vmap():
    models, x = [nn.Linear(2, 1) for _ in range(3)], torch.ones(2)
    state = torch.func.stack_module_state(models)
    out = torch.vmap(lambda *own: torch.func.functional_call(models[0], own, x))(*state)
    assert torch.allclose(out, torch.stack([model(x) for model in models]))


def test_anomalies_are_detected_while_that_is_on():
    def backward():
        torch.tensor(-1.0, requires_grad=True).sqrt().backward()

    with torch.autograd.set_detect_anomaly(True), pytest.raises(RuntimeError, match="NaN"):
        backward()
    backward()


PATHS = """nn.parameter:Parameter nn.modules.batchnorm:_BatchNorm nn.modules.utils:_pair nn.utils.rnn:pad_sequence
optim.optimizer:Optimizer optim.lr_scheduler:_LRScheduler utils.data.sampler:Sampler utils.tensorboard:SummaryWriter
distributions.normal:Normal distributions.kl:kl_divergence autograd.function:Function backends.cudnn:benchmark
backends.mps:is_available cuda.amp:GradScaler accelerator:is_available random:manual_seed multiprocessing:Process"""


@pytest.mark.parametrize("path", PATHS.split())
def test_pytorchs_paths_can_be_imported(path):
    module, name = path.split(":")
    assert hasattr(importlib.import_module(f"arrayx.torch.{module}"), name)


class Stateful(nn.Module):
    def get_extra_state(self):
        return 1


def test_what_arrayx_lacks_raises_and_names_a_way():
    for call, words in [
        (lambda: torch.onnx.export(None, (), "file"), "arrayx.export"),
        (lambda: torch.jit.script(abs), "arrayx.compile"),
        (lambda: nn.parallel.DistributedDataParallel(nn.Tanh()), "sharding.Mesh"),
        (lambda: torch.distributed.init_process_group("gloo"), "sharding.Mesh"),
        (lambda: nn.Tanh().share_memory(), "arrayx.sharding"),
        (lambda: torch.ones(1).share_memory_(), "arrayx.sharding"),
        (lambda: nn.Sequential(Stateful()).state_dict(), "in a buffer"),
        (lambda: nn.Sequential(Stateful()).load_state_dict({}), "in a buffer"),
        (lambda: nn.Sequential(overriding(nn.Tanh, _apply=print)()).double(), "as buffers"),
        (lambda: overriding(torch.Tensor, __torch_function__=print), "dispatch_hook"),
    ]:
        with pytest.raises(NotImplementedError, match=words):
            call()
    with pytest.raises(TypeError, match="hermitian"):
        torch.linalg.pinv(torch.eye(2), hermitian=True)


@pytest.mark.parametrize(
    "divide",
    [
        operator.floordiv,
        operator.mod,
        operator.ifloordiv,
        torch.fmod,
        functools.partial(torch.div, rounding_mode="trunc"),
    ],
)
def test_an_integer_is_not_divided_by_zero(divide):
    for zero in (0, torch.tensor([1, 0], device="cpu")):
        with pytest.raises(RuntimeError, match="divided by zero"):
            divide(torch.tensor([3, 4], device="cpu"), zero)
    assert not divide(torch.tensor(3.0), 0).isfinite()


def overriding(base, **methods):
    return type("Own", (base,), methods)


def test_the_methods_that_pytorchs_programs_override_are_called():
    x, nothing = torch.randn(2, 3, 4), lambda self, x, *args, **kwargs: x * 0
    assert not overriding(nn.Conv1d, _conv_forward=nothing)(3, 1, 1)(x).any()
    blocks = dict.fromkeys(("_sa_block", "_mha_block", "_ff_block"), nothing)
    assert overriding(nn.TransformerEncoderLayer, **blocks)(4, 1, norm_first=True)(x).equal(x)
    assert overriding(nn.TransformerDecoderLayer, **blocks)(4, 1, norm_first=True)(x, x).equal(x)
    cleared = overriding(nn.Transformer, _reset_parameters=lambda self: self.requires_grad_(False))
    assert not any(w.requires_grad for w in cleared(2, 1, 1, 1, 2).parameters())
    methods = {"reset_running_stats": lambda self: self.running_var.fill_(3), "_check_input_dim": nothing}
    norm = overriding(nn.BatchNorm2d, **methods)(3)
    assert norm.running_var.tolist() == [3] * 3 and norm(x).shape == x.shape
    norm.gate = nn.Linear(1, 1)
    norm.reset_parameters()
    assert norm.gate.weight.item() != 0


def test_a_modules_own_state_dict_decides_what_is_saved_and_not_what_is_loaded():
    class Frozen(nn.Linear):
        def state_dict(self, *args, prefix="", **kwargs):
            state = super().state_dict(*args, prefix=prefix, **kwargs)
            del state[f"{prefix}weight"]
            return state

    layer = Frozen(1, 1)
    assert list(nn.Sequential(layer, ax.nn.Linear(1, 1, bias=False)).state_dict()) == ["0.bias", "1.weight"]
    layer.load_state_dict({"weight": torch.full((1, 1), 7.0)}, strict=False)
    assert layer.weight.item() == 7


def test_a_device_is_the_default_inside_its_block():
    before = torch.zeros(1).device
    with pytest.raises(KeyError), torch.device("meta") as device:
        with torch.device("cpu"):
            assert torch.zeros(1).device == "cpu"
        assert torch.nn.Linear(2, 3).weight.device is device is torch.get_default_device()
        raise KeyError
    assert torch.zeros(1).device is before


@pytest.mark.parametrize(
    "attempt",
    [
        torch.linalg.cholesky,
        torch.linalg.inv,
        torch.inverse,
        lambda x: x.inverse(),
        lambda x: x.cholesky(),
        lambda x: x.matrix_power(-1),
        lambda x: torch.linalg.solve(x, x),
        lambda x: torch.linalg.svd(x / x),
    ],
)
def test_a_failed_factorisation_is_also_a_runtime_error(attempt):
    with pytest.raises(RuntimeError) as caught:
        attempt(torch.zeros(2, 2, device="cpu"))
    copied = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copied, torch.linalg.LinAlgError) and str(copied) == str(caught.value)
    with pytest.raises(np.linalg.LinAlgError) as caught:
        ax.linalg.inv(ax.zeros((2, 2), device="cpu"))
    assert not isinstance(caught.value, RuntimeError)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda x: x.t().view(-1),
        lambda x: x.topk(4),
        lambda x: torch.stack([x, x.t()]),
        lambda x: torch.multinomial(x / x, 1),
        lambda x: nn.functional.binary_cross_entropy(x + 2, x),
        lambda x: nn.BCELoss()(x + 2, x),
    ],
)
def test_a_refused_value_is_also_a_runtime_error(attempt):
    with pytest.raises(RuntimeError) as caught:
        attempt(torch.zeros(2, 3, device="cpu"))
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), ValueError)
