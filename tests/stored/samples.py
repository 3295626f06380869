"""Objects that users pickle, each with a use that shows whether it is whole.

In a checkout of a release, `python -m tests.stored.samples FILE` stores them with what each use gave, and a pickle of
every public name. A stored file is never written again.
"""

import functools
import gzip
import inspect
import io
import operator
import pickle
import sys

import numpy as np

import arrayx as ax
from tests import public_api

SAMPLES = {}


def sample(name, make, use=lambda value: value):
    SAMPLES[name] = make, use


def plain(value):
    """Numbers and strings in lists, which any release reads alike."""
    if isinstance(value, ax.Array):
        return [value.dtype.name, value.detach().to("cpu").tolist()]
    if isinstance(value, dict):
        return plain(list(value.items()))
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def wave(*shape, dtype="float32"):
    return ax.asarray(np.sin(1.0 + np.arange(np.prod(shape, dtype=int)) ** 2).reshape(shape).astype(dtype))


def with_gradient():
    x = ax.tensor([1.0, 2.0], requires_grad=True)
    ax.sum(x * x).backward()
    return x


for name in ("bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64", "complex64"):
    sample(f"dtype {name}", lambda name=name: getattr(ax, name), lambda dtype: ax.ones(1, dtype=dtype))
    sample(f"array of {name}", lambda name=name: ax.astype(ax.arange(6), getattr(ax, name)).reshape(2, 3).T)
sample("leaf", with_gradient, lambda x: [x, x.grad, x.requires_grad])
sample("on xla", lambda: ax.ones(2, device="xla") * 3, lambda x: [x, x.device == "xla"])
sample("on meta", lambda: ax.ones(2, device="meta"), lambda x: [x.shape, str(x.device)])
sample("parameter", lambda: ax.nn.Parameter(wave(2)), lambda x: [x, type(x).__name__, x.requires_grad])
sample("device", lambda: ax.device("cpu"), str)
sample("layout", lambda: ax.sparse_coo, lambda layout: layout is ax.sparse_coo)
sample("tensor type", lambda: ax.FloatTensor, lambda kind: kind([1, 2]))
sample("sparse", lambda: ax.eye(2).to_sparse(), lambda x: [x.to_dense(), x @ ax.ones(2)])
sample("finfo", lambda: ax.finfo(ax.float32), lambda info: [info.eps, info.dtype == ax.float32])
sample("iinfo", lambda: ax.iinfo(ax.int8), lambda info: [info.max, info.dtype == ax.int8])
sample("inspection", lambda: ax.__array_namespace_info__(), lambda info: str(info.default_device()))
sample("symbolic size", lambda: ax.symbolic_shape("2 * n + 1")[0], lambda n: str(n + 1))
sample("mesh", lambda: ax.sharding.Mesh(["xla:0"]), lambda mesh: ax.ones(2, device=mesh))
sample("bound method", lambda: wave(2).sum, operator.call)
sample("no_grad", lambda: ax.no_grad(), lambda mode: mode(ax.is_grad_enabled)())
sample("autocast", lambda: ax.autocast("cpu", ax.bfloat16), lambda mode: mode(ax.matmul)(wave(2), wave(2)))
sample("generator", lambda: ax.Generator().manual_seed(7), lambda source: ax.rand(2, generator=source))

for name in ("unique_all", "unique_counts", "unique_inverse"):
    sample(name, lambda name=name: getattr(ax, name)(ax.asarray([1, 1, 2])), lambda result: result._asdict())
for name in ("eigh", "qr", "svd", "slogdet"):
    sample(name, lambda name=name: getattr(ax.linalg, name)(ax.eye(2)), lambda result: result._asdict())
sample("topk", lambda: ax.topk(wave(3), 2), lambda result: result._asdict())
sample("missing keys", lambda: ax.nn.Linear(1, 1).load_state_dict({}, False), lambda keys: keys.missing_keys)


def run(shapes, model):
    """The outputs, the gradients and the state after a pass."""
    ax.manual_seed(0)
    out = model(*(wave(*shape) if isinstance(shape, tuple) else ax.asarray(shape) for shape in shapes))
    first = out[0] if isinstance(out, tuple) else out
    gradients = []
    if first.requires_grad:
        gradients = ax.autograd.grad(first.sum(), list(model.parameters()))
    return [out, gradients, model.state_dict(), bool(repr(model))]


def layers(names, arguments, *shapes, **options):
    for name in names.split():
        sample(
            name,
            lambda name=name: getattr(ax.nn, name)(*arguments, **options),
            functools.partial(run, shapes),
        )


for rank in (1, 2, 3):
    image = (2, 2, *[3] * rank)
    layers(f"Conv{rank}d ConvTranspose{rank}d", (2, 1, 2), image)
    layers(f"MaxPool{rank}d AvgPool{rank}d AdaptiveMaxPool{rank}d AdaptiveAvgPool{rank}d", (2,), image)
    layers(f"BatchNorm{rank}d InstanceNorm{rank}d", (2,), image)
layers("ReLU LeakyReLU ELU GELU SiLU Sigmoid LogSigmoid Tanh Softplus Identity Flatten Dropout", (), (2, 2))
layers("Softmax LogSoftmax", (1,), (2, 2))
layers("Dropout2d", (), (1, 2, 2, 2))
layers("Upsample", (), (1, 1, 2), scale_factor=2)
layers("LayerNorm RMSNorm", (3,), (2, 3))
layers("GroupNorm", (1, 3), (2, 3))
layers("Linear RNNCell GRUCell LSTMCell", (2, 2), (3, 2))
layers("RNN GRU LSTM", (2, 2), (3, 1, 2), bidirectional=True)
layers("Embedding", (3, 2), [0, 2])
layers("MultiheadAttention", (4, 2), (3, 1, 4), (2, 1, 4), (2, 1, 4))
layers("TransformerEncoderLayer", (4, 2, 2), (3, 1, 4), activation="gelu")
layers("Transformer", (4, 2, 1, 1, 2), (3, 1, 4), (2, 1, 4))
layers("MSELoss L1Loss HuberLoss SmoothL1Loss BCEWithLogitsLoss", (), (2,), [0.0, 1.0])
layers("BCELoss KLDivLoss", (), [0.25, 0.5], [0.5, 0.5])
layers("CrossEntropyLoss NLLLoss", (), (2, 3), [0, 2])


def network():
    return ax.nn.Sequential(ax.nn.Linear(2, 2), ax.nn.Tanh(), ax.nn.Linear(2, 1))


def with_hook():
    model = network()
    return model, model.register_forward_pre_hook(operator.getitem)


def without_hook(pair):
    pair[1].remove()
    return pair[0](wave(2))


def exported():
    return ax.export(network(), platforms=["cpu"])(wave(2))


def packed():
    return ax.nn.utils.rnn.pack_padded_sequence(wave(2, 2), [2, 1])


sample("Sequential", network, functools.partial(run, [(3, 2)]))
sample("hook", with_hook, without_hook)
sample("ModuleList", lambda: ax.nn.ModuleList([network()]), lambda models: models[0](wave(2)))
sample("ModuleDict", lambda: ax.nn.ModuleDict({"a": network()}), lambda models: models["a"](wave(2)))
sample("ParameterList", lambda: ax.nn.ParameterList([wave(2)]), lambda held: [held[0], held.state_dict()])
sample("ParameterDict", lambda: ax.nn.ParameterDict({"a": wave(2)}), lambda held: dict(held.items()))
sample("state_dict", lambda: network().state_dict())
sample("packed sequence", packed, lambda sequence: ax.nn.utils.rnn.pad_packed_sequence(sequence))
sample("compiled function", lambda: ax.compile(ax.tanh), lambda function: function(wave(2)))
sample("compiled module", lambda: ax.compile(network()), lambda model: model(wave(2)))
sample("exported", exported, lambda program: program(wave(2)))
sample("from_jax", lambda: ax.xla.from_jax(operator.neg), lambda function: function(wave(2)))


def train(run):
    """Three more steps of a model, its optimiser and any schedule."""
    model, optimizer, *schedules = run

    def closure():
        optimizer.zero_grad()
        (loss := ax.sum((model(wave(3, 2, dtype="float64")) - 1) ** 2)).backward()
        return loss

    for _ in range(3):
        optimizer.step(closure)
        for schedule in schedules:
            schedule.step(*[1.0] * isinstance(schedule, ax.optim.lr_scheduler.ReduceLROnPlateau))
    return [model.state_dict(), optimizer.param_groups[0]["lr"]]


def under_way(optimizer, options, schedule=None, *arguments, **settings):
    model = ax.nn.Linear(2, 1).double()
    run = [model, getattr(ax.optim, optimizer)(model.parameters(), lr=0.1, **options)]
    if schedule == "SequentialLR":
        arguments = [ax.optim.lr_scheduler.ExponentialLR(run[1], rate) for rate in (0.5, 0.9)], [4]
    if schedule:
        run.append(getattr(ax.optim.lr_scheduler, schedule)(run[1], *arguments, **settings))
    train(run)
    return run


def states(run):
    """Through `state_dict`, into objects that are made anew."""
    fresh = under_way("Adam", {}, "StepLR", 2)
    for part, state in zip(fresh, run):
        part.load_state_dict(state)
    return train(fresh)


MOMENTUM = {"momentum": 0.9}
OPTIMISERS = {"SGD": MOMENTUM, "RMSprop": MOMENTUM, "Adam": {"amsgrad": True}, "AdamW": {}, "Adagrad": {}}
for name, options in (OPTIMISERS | {"LBFGS": {"max_iter": 2}}).items():
    sample(name, functools.partial(under_way, name, options), train)
SCHEDULES = {"StepLR": [2], "MultiStepLR": [[2, 5]], "ExponentialLR": [0.9], "LinearLR": [], "ConstantLR": []}
SCHEDULES |= {"CosineAnnealingLR": [9], "OneCycleLR": [0.1, 9], "SequentialLR": []}
SCHEDULES |= {"LambdaLR": [functools.partial(pow, 0.9)], "ReduceLROnPlateau": ["min", 0.5, 3]}
for name, arguments in SCHEDULES.items():
    sample(name, functools.partial(under_way, "SGD", MOMENTUM, name, *arguments), train)
sample("states", lambda: [part.state_dict() for part in under_way("Adam", {}, "StepLR", 2)], states)


def rows():
    return ax.data.TensorDataset(wave(4, 2), ax.arange(4))


def seeded():
    return {"generator": ax.Generator().manual_seed(1)}


def items(dataset):
    return [dataset[k] for k in range(len(dataset))]


def transforms():
    return ax.vision.Compose([ax.vision.ToTensor(), ax.vision.Normalize([0.5], [0.25])])


sample("TensorDataset", rows, items)
sample("Subset", lambda: ax.data.Subset(rows(), [3, 1]), items)
sample("ConcatDataset", lambda: ax.data.ConcatDataset([rows(), rows()]), items)
sample("DataLoader", lambda: ax.data.DataLoader(rows(), 3, shuffle=True, **seeded()), list)
sample("RandomSampler", lambda: ax.data.RandomSampler(range(4), **seeded()), list)
sample("SubsetRandomSampler", lambda: ax.data.SubsetRandomSampler([5, 7, 9], **seeded()), list)
sample("WeightedRandomSampler", lambda: ax.data.WeightedRandomSampler([1, 2], 4, **seeded()), list)
sample("BatchSampler", lambda: ax.data.BatchSampler(ax.data.SequentialSampler(range(3)), 2, False), list)
sample("transforms", transforms, lambda transform: transform(np.full((1, 2, 1), 51, np.uint8)))

sample("numpy array", lambda: ax.numpy.arange(6.0).reshape(2, 3).T)
sample("numpy ufunc", lambda: ax.numpy.add, lambda add: add.reduce(wave(2, 2)))
sample("numpy method of a ufunc", lambda: ax.numpy.add.outer, lambda outer: outer(wave(2), wave(2)))
sample("numpy vectorize", lambda: ax.numpy.vectorize(operator.neg), lambda function: function(wave(2)))
sample("numpy generator", lambda: ax.numpy.random.default_rng(1), lambda source: source.random(2))
sample("numpy RandomState", lambda: ax.numpy.random.RandomState(1), lambda source: source.rand(2))
for name in ("eig", "eigh", "qr", "svd"):
    sample(f"numpy {name}", lambda name=name: getattr(ax.numpy.linalg, name)(ax.numpy.eye(2)), list)


def fitted():
    from sklearn import decomposition, linear_model, pipeline, preprocessing

    steps = preprocessing.StandardScaler(), decomposition.PCA(2, svd_solver="full")
    with ax.enable_dispatch():
        model = pipeline.make_pipeline(*steps, linear_model.Ridge(solver="svd"))
        return model.fit(wave(6, 3, dtype="float64"), wave(6, dtype="float64"))


def predict(model):
    with ax.enable_dispatch():
        return model.predict(wave(2, 3, dtype="float64"))


def saved():
    ax.save(
        {"model": network().state_dict(), "leaf": with_gradient(), "z": ax.asarray([1j])},
        file := io.BytesIO(),
    )
    return file.getvalue()


sample("scikit-learn", fitted, predict)
sample("saved file", saved, lambda data: ax.load(io.BytesIO(data)))


def torch_layer(normalised):
    nn = ax.torch.nn
    layer = nn.Linear(2, 2)
    layer.register_full_backward_hook(print)
    return ax.torch.compile(nn.Sequential(getattr(nn.utils, normalised)(layer), nn.PReLU(), nn.Mish()))


def from_torch(name, *arguments):
    return operator.attrgetter(name)(ax.torch)(ax.torch.eye(2), *arguments)


for name in ("weight_norm", "spectral_norm"):
    sample(name, functools.partial(torch_layer, name), lambda model: model(wave(2)))
sample("torch tensor type", lambda: ax.torch.FloatTensor, lambda kind: kind([1, 2]))
sample("torch size", lambda: ax.torch.ones(2).shape, lambda shape: shape.numel())
sample("torch max", lambda: from_torch("max", 0), list)
sample("torch lstsq", lambda: from_torch("linalg.lstsq", ax.torch.eye(2)), lambda result: result.solution)
for name in ("svd", "aminmax"):
    sample(f"torch {name}", functools.partial(from_torch, name), list)
for name in ("Normal", "LogNormal"):
    sample(name, functools.partial(from_torch, f"distributions.{name}", 1.0), lambda law: law.entropy())

X, Y = np.arange(5.0), np.arange(5.0) ** 2
CURVES = {"CubicSpline": (X, Y), "interp1d": (X, Y), "InterpolatedUnivariateSpline": (X, Y)}
for name, (x, y) in (CURVES | {"make_interp_spline": (X, Y), "RegularGridInterpolator": ([X], Y)}).items():
    sample(
        name,
        lambda name=name, x=x, y=y: getattr(ax.scipy.interpolate, name)(x, ax.asarray(y)),
        lambda curve: curve(ax.asarray([1.5])),
    )
sample("frozen distribution", lambda: ax.scipy.stats.gamma(ax.asarray(2.0)), lambda law: law.pdf(1.0))
sample("scipy sparse", lambda: ax.scipy.sparse.diags_array(ax.asarray(Y)), lambda matrix: matrix @ X)
sample("dispatch report", lambda: ax.dispatch_report(), lambda report: bool(str(report)))


def pickles_of_names():
    """Properties and a few closures have none."""
    found = {}
    for name, value in public_api.public():
        if not inspect.ismodule(value):
            try:
                found[name] = pickle.dumps(value)
            except (pickle.PicklingError, AttributeError, TypeError):
                continue
    return found


def stored():
    objects = {}
    for name, (make, use) in SAMPLES.items():
        ax.manual_seed(0)
        try:
            data = pickle.dumps(make())
            objects[name] = data, plain(use(pickle.loads(data)))
        except Exception as error:
            print(f"This release has no {name}: {error!r}")
    return {"names": pickles_of_names(), "objects": objects}


if __name__ == "__main__":
    with gzip.open(sys.argv[1], "xb") as file:
        pickle.dump(stored(), file)
