"""Modules: members, state, devices, hooks and summaries."""

import copy
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arrayx as ax
from arrayx import nn
from tests.helpers import close, leaf


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(ax.ones(2, dtype=ax.float32))
        self.layers = nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2, bias=False)])
        self.layers[1].weight = self.layers[0].weight
        self.register_buffer("count", ax.zeros((), dtype=ax.int64))
        self.register_buffer("cache", ax.zeros(2), persistent=False)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x * self.scale


def test_shared_parameters_are_listed_once_and_saved_under_each_name():
    net = Net()
    assert list(dict(net.named_parameters())) == ["scale", "layers.0.weight", "layers.0.bias"]
    assert list(net.state_dict()) == ["scale", "count", "layers.0.weight", "layers.0.bias", "layers.1.weight"]
    del net.scale
    net.layers[0].bias = None
    assert len(list(net.parameters())) == 1
    with pytest.raises(TypeError, match="must be Parameter or None"):
        net.layers[0].weight = ax.ones(2, 2)


def test_to_moves_parameters_gradients_and_buffers_in_place(device):
    net = Net()
    before = net(ax.ones(2))
    before.sum().backward()
    scale = net.scale
    assert net.to(device, ax.float64) is net and net.scale is scale and scale.is_leaf
    assert {(x.device, x.dtype) for x in (scale, scale.grad, net.cache)} == {(ax.device(device), ax.float64)}
    assert (net.count.device, net.count.dtype) == (device, ax.int64)
    net(ax.ones(2)).sum().backward()
    close(scale.grad, (2 * before).tolist(), rtol=1e-5)


def test_frozen_layers_get_no_gradient(device):
    net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1)).to(device).requires_grad_(False)
    assert not net(ax.ones(2)).requires_grad
    net[-1].requires_grad_()
    net(ax.ones(2)).backward()
    assert [x.grad is None for x in net.parameters()] == [True, True, False, False]
    net.zero_grad(set_to_none=False)
    assert net[1].bias.grad.tolist() == [0]


def test_state_round_trips_and_a_bad_one_changes_nothing(device):
    source, net, x = Net(), Net().to(device), ax.ones(2)
    state = {key: value.numpy() for key, value in source.state_dict().items()}
    before = net(x).tolist()
    for bad, words in [
        ({**state, "extra": 1}, "unexpected keys"),
        ({**state, "count": np.ones(3)}, "has shape"),
    ]:
        with pytest.raises(RuntimeError, match=words):
            net.load_state_dict(bad)
    assert net(x).tolist() == before
    del state["count"]
    assert net.load_state_dict(state, strict=False) == (["count"], [])
    close(net(x), source(x), rtol=1e-5)


def test_pytorchs_weights_load(device):
    torch = pytest.importorskip("torch")
    theirs, ours = (
        n.Sequential(n.Conv2d(1, 2, 3), n.BatchNorm2d(2), n.Flatten(), n.Linear(8, 3)) for n in (torch.nn, nn)
    )
    ours.to(device).load_state_dict(theirs.state_dict())
    x = torch.randn(3, 1, 4, 4)
    close(ours(ax.asarray(x.numpy())), theirs(x).tolist(), rtol=1e-4, atol=1e-5, dtype=ax.float32)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_are_independent_and_keep_ties(duplicate, device):
    net = Net().to(device)
    twin = duplicate(net)
    nn.init.zeros_(twin.scale)
    assert type(twin.scale) is nn.Parameter and twin.layers[0].weight is twin.layers[1].weight
    assert (next(twin.parameters()).tolist(), net.scale.tolist()) == ([0, 0], [1, 1])


def test_containers_act_as_lists():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Flatten()
    chain = nn.Sequential(a, b, a).insert(0, c)
    del chain[2]
    assert (list(chain), list(chain[1:].append(b)), chain[-1]) == ([c, a, a], [a, a, b], a)
    assert repr(nn.Sequential({"out": b})) == "Sequential(\n  (out): Tanh()\n)"
    assert not any(module.training for module in chain.eval().modules())


def test_forward_hooks_replace_values_until_removed(device):
    layer, x = nn.Identity(), ax.ones((), device=device)
    first = layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    with layer.register_forward_hook(lambda module, args, out: out * args[0] * 10):
        assert layer(x).item() == 40
    first.remove()
    assert layer(x).item() == 1


def test_backward_hooks_see_and_replace_gradients(device):
    layer, seen = nn.Linear(1, 1, device=device), []
    nn.init.constant_(layer.weight, 2)

    def hook(module, grad_input, grad_output):
        seen.append([None if g is None else g.item() for g in (*grad_input, *grad_output)])
        return None if grad_input[0] is None else (grad_input[0] * 100,)

    handle, x = layer.register_full_backward_hook(hook), leaf([1.0], device)
    (layer(x).mul_(3) + x).backward()
    layer(x.detach()).backward()
    handle.remove()
    layer(x.detach()).backward()
    assert (seen, x.grad.item(), layer.weight.grad.item()) == ([[6, 3], [None, 1]], 601, 5)


def test_clip_grad_norm_scales_all_gradients_together(device):
    a, b = leaf([0.0], device), leaf([0.0, 0.0], device)
    (3 * a.sum() + 4 * b[0]).backward()
    assert nn.utils.clip_grad_norm_([a, b, leaf(0.0, device)], 10).item() == 5
    assert nn.clip_grad_norm_([a, b], 1).item() == 5
    close(ax.cat([a.grad, b.grad]), [0.6, 0.8, 0], rtol=1e-6)


def test_per_sample_gradients_through_functional_call(device):
    layer, x = nn.Linear(2, 1, device=device), ax.asarray([[1.0, 2.0], [3.0, 4.0]], device=device)
    gradient = ax.grad(lambda w, row: nn.functional_call(layer, {"weight": w}, row).sum())
    assert ax.vmap(gradient, in_axes=(None, 0))(layer.weight.detach(), x)[:, 0].tolist() == x.tolist()


def test_threads_take_turns_in_functional_call():
    class Slow(nn.Linear):
        def forward(self, x):
            time.sleep(0.002)
            return super().forward(x)

    model, x = nn.Sequential(Slow(1, 1, bias=False)), ax.ones(1)
    weight = model[0].weight
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda k: nn.functional_call(model, {"0.weight": ax.full((1, 1), k)}, x), range(12))
        assert [y.item() for y in found] == list(range(12))
    assert model[0].weight is weight


@pytest.mark.parametrize("outer", ["plain", "functional"])
def test_a_plain_call_refuses_the_parameters_of_another_thread(outer):
    class Waiting(nn.Linear):
        def forward(self, x, work=None):
            if work:
                thread = threading.Thread(target=attempt, args=[work])
                thread.start()
                thread.join()
            return super().forward(x)

    def attempt(call, *args):
        try:
            call(*args)
        except RuntimeError as error:
            errors.append((call, "functional_call in another thread" in str(error)))

    def plain(work=None):
        model(x, work)

    def functional(work=None):
        nn.functional_call(model, {"bias": ax.zeros(1)}, (x, work))

    model, x, errors = Waiting(1, 1), ax.ones(1), []
    attempt(*((plain, functional) if outer == "plain" else (functional, plain)))
    attempt(plain)
    assert errors == [(plain, True)]


def test_functional_call_refuses_two_values_for_a_tied_parameter():
    with pytest.raises(ValueError, match="tied"):
        nn.functional_call(Net(), {"layers.0.weight": ax.eye(2), "layers.1.weight": -ax.eye(2)}, ax.ones(2))


def test_dropout_under_vmap_is_told_how_to_draw(device):
    rows = ax.ones((4, 64), device=device)
    with pytest.raises(RuntimeError, match="randomness"):
        ax.vmap(nn.Dropout())(rows)
    assert len(np.unique(ax.vmap(nn.Dropout(), randomness="different")(rows).numpy(), axis=0)) == 4


def test_summary_counts_without_data_and_leaves_the_model_alone(device, capsys):
    net = nn.Sequential(
        nn.Conv2d(1, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 10)
    )
    net.to(device)[1].requires_grad_(False)
    batch = 10**9
    result = nn.summary(net, (batch, 1, 8, 8))
    found = [(layer.output_shape[1:], layer.parameters, layer.flops // batch) for layer in result.layers]
    assert found[:2] == [((10,), 0, 0), ((4, 6, 6), 36, 2 * 144 * 9)]
    assert found[3:] == [((4, 6, 6), 0, 144), ((144,), 0, 0), ((10,), 1450, 2 * 1440 + 10)]
    assert (result.parameters, result.trainable) == (1494, 1486) and "4 (Linear)" in capsys.readouterr().out
    assert net[1].training and net[0].weight.device == device and net[1].num_batches_tracked.item() == 0


def test_casting_leaves_complex_and_integer_arrays_in_their_kind(device):
    layer = nn.BatchNorm1d(1).to(device)
    layer.filter = nn.Parameter(ax.asarray([1 + 2j], dtype=ax.complex64, device=device))
    layer.filter.grad = ax.full_like(layer.filter, 3j)
    casts = [
        layer.double,
        layer.half,
        layer.bfloat16,
        layer.float,
        lambda: layer.to(ax.ones(1, device=device)),
    ]
    for cast, dtype in zip(casts, [ax.float64, ax.float16, ax.bfloat16, ax.float32, ax.float64]):
        cast()
        assert (layer.weight.dtype, layer.num_batches_tracked.dtype) == (dtype, ax.int64)
        assert (layer.filter.dtype, layer.filter.item(), layer.filter.grad.item()) == (
            ax.complex64,
            1 + 2j,
            3j,
        )
    layer.to(ax.complex128)
    assert layer.weight.dtype is layer.filter.dtype is ax.complex128


def test_bfloat16_state_comes_from_pytorch(device):
    torch = pytest.importorskip("torch")
    theirs = torch.nn.Linear(2, 1).bfloat16()
    their_optimizer = torch.optim.Adam(theirs.parameters())
    theirs(torch.ones(2).bfloat16()).backward()
    their_optimizer.step()
    for dtype in (ax.bfloat16, ax.float32):
        layer = nn.Linear(2, 1, device=device, dtype=dtype)
        optimizer = ax.optim.Adam(layer.parameters())
        layer.load_state_dict(theirs.state_dict())
        layer.load_state_dict(dict(theirs.named_parameters()))
        optimizer.load_state_dict(their_optimizer.state_dict())
        assert (layer.weight.dtype, layer.weight.tolist()) == (dtype, theirs.weight.tolist())
        assert (
            optimizer.state[layer.bias]["exp_avg"].item()
            == their_optimizer.state[theirs.bias]["exp_avg"].item()
        )
