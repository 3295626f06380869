"""What goes through the GPU compiler. A job is a function that computes on `xla`."""

import contextlib
import math
import random
from functools import partial

import numpy as np

import arrayx as ax
import arrayx.numpy as anp
from arrayx._base.dtypes import INEXACT
from tests.fuzz import programs as fuzz
from tests.gpu import test_donation, test_padding
from tests.table import ROWS

on_xla = partial(ax.asarray, device="xla")


@contextlib.contextmanager
def deterministic():
    ax.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        ax.use_deterministic_algorithms(False)


def with_gradients(function, operands):
    """The results of a call, and the gradients that they send back."""
    moving = [x.requires_grad_() for x in operands if x.dtype in INEXACT]
    results = list(function(*operands))
    if tracked := [y for y in results if y.requires_grad]:
        results += ax.autograd.grad(tracked, moving, [y.detach() for y in tracked], materialize_grads=True)
    return results


def row(op, brief=False):
    """A row in single and double precision, as integers and in every shape; if `brief`, in one of these."""
    first = "float32" if "float32" in op.dtypes else op.dtypes[-1]
    others = [dtype for dtype in ("bool", "int64", "float64", "complex64") if dtype in op.dtypes]
    cases = [(first, case) for case in range(len(op.shapes))] + [(dtype, 0) for dtype in others]
    results = []
    for dtype, case in dict.fromkeys(cases[:1] if brief else cases):
        operands = list(map(on_xla, op.operands(dtype, case)))
        results += op(*operands) if op.no_derivative else with_gradients(op, operands)
    ax.sync(*results)


def one_element_indices():
    x, at = on_xla(np.arange(12.0, dtype="f4").reshape(3, 4)), on_xla([1])

    def uses(x):
        y = x * 1
        y[at, at] = y[0, ax.argmax(y[0])]
        return x[ax.argmax(x[:, 0])], x[at], y, ax.gather(x, 1, at[None]), ax.max(x[:1, :1])

    ax.sync(*with_gradients(uses, [x]))


def empty_operands():
    def products(a, b, c):
        return a @ b, b @ c, b.T @ a.T, a[None] @ b[None], ax.fused.linear(a, b.T, c[:, 0]), ax.sum(a, axis=1)

    shapes = (3, 0), (0, 4), (4, 2)
    ax.sync(*with_gradients(products, [on_xla(np.ones(shape, "f4")) for shape in shapes]))


def views_and_writes():
    def steps(x):
        a = x * 1
        a.T[...] = a.T * 1.5
        a[1:, ::-2] += a[:-1, :3]
        a[a > 1] = 0
        ax.linalg.diagonal(a).mul_(2)
        a[[0, 0, 2]] = a[1]
        a[ax.argmax(a, axis=1)[:2] % 5] = 1  # indices that only the device has
        z = a * 1j
        z.real[0] = z.imag[1]
        with ax.no_grad():
            a.detach()[0].view(ax.int32).add_(1)
        return a, z

    x = on_xla(np.linspace(-1, 2, 30, dtype="f4").reshape(5, 6))
    ax.sync(*with_gradients(steps, [x]))

    def unseen(a):
        with ax.no_grad():
            a *= 2
        return (a * a).sum()

    ax.sync(ax.grad(unseen)(x.detach()))


def random_program(number):
    rng = random.Random(number)
    steps = [(rng.choice(fuzz.NAMES), rng.randrange(1 << 16)) for _ in range(16)]
    shape = rng.choice(fuzz.SMALL if number % 4 else fuzz.LARGE)
    fuzz.check((shape, True, steps), [("xla", "always")], lambda mode: None)


def random_numbers():
    single = {"device": "xla", "dtype": ax.float32}
    weights = ax.rand(7, **single)
    ax.sync(
        ax.randn(3, 5, **single),
        ax.randn(9, device="xla"),
        ax.randint(0, 10, (6,), device="xla"),
        ax.randperm(9, device="xla"),
        ax.bernoulli(weights),
        ax.multinomial(weights, 3),
    )


def half_precision():
    def uses(x):
        return x @ x.T, x / x.sum(0), ax.sqrt(x), x.softmax(1), x.cumsum(0), x[[0, 0, 1]], ax.sort(x), x.std()

    data = np.linspace(0.1, 2, 24).reshape(4, 6)
    ax.sync(
        *[y for dtype in (ax.float16, ax.bfloat16) for y in with_gradients(uses, [on_xla(data).to(dtype)])]
    )


def large_arrays():
    def uses(x):
        return (
            x.sum(0),
            x.var(1),
            x.T @ x,
            x.cumsum(0),
            x.argmax(0),
            ax.linalg.vector_norm(x),
            x[::2] / x[1::2],
        )

    x = on_xla(np.ones((50_000, 4), "f4"))
    ax.sync(*with_gradients(uses, [x]))
    y = ax.exp(x.detach())
    ax.sync(y)
    y[1:] += y[:-1]  # its buffer is donated
    ax.sync(y)


def large_sort():
    x = on_xla(np.ones(200_000, "f4"))
    ax.sync(ax.sort(x), ax.argsort(x))


def scatter_adds():
    def uses(table, image):
        tokens = on_xla([[1, 1, 3], [0, 1, 4]])
        embedded = ax.nn.functional.embedding(tokens, table)
        return embedded, table[tokens[0, :1]], ax.sort(table), ax.nn.functional.max_pool2d(image, 2)

    ax.sync(*with_gradients(uses, [on_xla(np.ones(shape, "f4")) for shape in ((5, 4), (2, 1, 4, 4))]))


def training(device="xla", place=on_xla, transform=lambda step: step):
    nn = ax.nn
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.1)
    model = nn.Sequential(*layers, nn.Linear(8, 3)).to(device).float()
    optimizer = ax.optim.Adam(model.parameters())

    @transform
    def step(x, labels):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    step(place(np.ones((4, 1, 6, 6), "f4")), place(np.arange(4) % 3)).item()


def training_on_a_mesh():
    mesh = ax.sharding.Mesh()
    training(mesh, lambda data: ax.sharding.shard(ax.asarray(data), mesh))


def rare_derivatives():
    """The primitives that only a second derivative, an unused row or a check brings in."""
    x = on_xla(np.eye(2) + 0.5)
    ax.sync(
        ax.grad(lambda x: ax.grad(ax.linalg.det)(x).sum())(x),
        ax.grad(lambda x: (ax.sqrt(x) @ x)[0].sum())(x),
        ax.require(x, x > 0, "it must be positive"),
        ax.compile(lambda x: x + ax.ones(2).cumsum(0), pure=True)(x),
    )


def loops_and_branches():
    def uses(x):
        def turn(carry, row):
            carry[1:] += ax.cond(row[0] > 0, ax.sin, ax.exp, row[:-1])
            return carry, carry[ax.argmax(row)]

        halved = ax.while_loop(lambda y: y.max() > 1, lambda y: y / 2, x.detach())
        return *ax.scan(turn, x[0], x), ax.fori_loop(0, 3, lambda i, y: y * x[i], x[0]), halved

    x = on_xla(np.linspace(-1, 3, 12, dtype="f4").reshape(3, 4))
    ax.sync(*with_gradients(uses, [x]))
    ax.sync(
        ax.compile(ax.grad(lambda x: ax.autograd.checkpoint(lambda y: y.sin().sin(), x).sum()), pure=True)(
            x.detach()
        )
    )

    def draws(row):
        return ax.while_loop(
            lambda y: y < 3, lambda y: y + ax.rand((), device="xla", dtype=ax.float32), row[0]
        )

    ax.sync(ax.compile(ax.vmap(draws, randomness="different"), pure=True)(x.detach()))

    def sweeps(x):
        y = x * 1
        for k in range(60):
            y[k % 3, k % 2 : k % 2 + 3] += y[(k + 1) % 3] @ x[0] * (0.01 * k)
        return y.sum()

    ax.sync(ax.compile(ax.grad(sweeps), pure=True)(x.detach()))


def across_the_border():
    x = on_xla(np.linspace(1, 3, 16, dtype="f4").reshape(4, 4))
    there_and_back = ax.xla.from_jax(ax.xla.to_jax(lambda y: (y / y.sum(0)).softmax(1)))
    ax.sync(
        *with_gradients(
            lambda y: [ax.vmap(ax.xla.from_jax(lambda row: row.cumsum()))(there_and_back(y))], [x]
        )
    )


def windows_and_kinks():
    x, windows = on_xla(np.linspace(1, 2, 6)), anp.lib.stride_tricks.sliding_window_view
    ax.sync(*with_gradients(lambda y: [windows(y, 3) * 2], [x]))
    ax.sync(ax.hessian(lambda y: ax.linalg.vector_norm(y) ** 2)(x))
    ax.sync(*ax.jvp(ax.grad(lambda y: ax.linalg.vector_norm(y) ** 2), (x,), (x,)))


def exported():
    x = on_xla(np.linspace(1, 3, 16, dtype="f4").reshape(4, 4))
    program = ax.export(lambda y: ax.linalg.solve(y @ y.T + ax.eye(4, dtype=y.dtype), y)[y[0].long()])(x)
    rows = ax.empty(ax.symbolic_shape("rows, 4"), dtype=x.dtype, device="meta")
    mean = ax.export(lambda y: y.sum(0) / y.shape[0])(rows)
    ax.sync(*with_gradients(lambda y: [program(y), mean(y)], [x]))


def padding():
    """On a mesh of one device, which stands in for one GPU, programs are padded and have their small inputs joined."""
    device = ax.sharding.Mesh(["xla:0"])
    for case in test_padding.CASES:
        for rows in (19, 21, 22):
            test_padding.results(case, rows, device)


def donated_state():
    step = test_donation.trainer(ax.sharding.Mesh(["xla:0"]), ax.compile(pure=True))
    step(0, 1), step(0, 1)


JOBS = {
    "donated_state": donated_state,
    "padding": padding,
    **{job.__name__: job for job in (one_element_indices, empty_operands, views_and_writes, random_numbers)},
    **{
        job.__name__: job
        for job in (half_precision, large_arrays, large_sort, rare_derivatives, scatter_adds)
    },
    "across_the_border": across_the_border,
    "exported": exported,
    "windows_and_kinks": windows_and_kinks,
    "loops_and_branches": loops_and_branches,
    "deterministic scatter_adds": deterministic()(scatter_adds),
    "deterministic one_element_indices": deterministic()(one_element_indices),
    "training": training,
    "deterministic compiled training": deterministic()(partial(training, transform=ax.compile(pure=True))),
    "training_on_a_mesh": training_on_a_mesh,
}
TABLE = {f"row {op.name}": op for op in ROWS}
assert len(TABLE) == len(ROWS)
RANDOM = {f"random_program {number}": partial(random_program, number) for number in range(12)}

# The jobs that only a real device can compile: the first JAX that needs none, and the reason.
# Since a callback cannot be compiled here, every job that passes also stays on the device.
NEEDS_A_DEVICE = {
    "large_sort": ((0, 12), "XLA asks the device how much scratch memory CUB's radix sort needs"),
    "row special.zeta-on_the_host": (
        (math.inf,),
        "JAX registers a callback to the host with a live GPU client",
    ),
}
