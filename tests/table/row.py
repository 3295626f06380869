"""One row of the table of operations."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

BOOL = ("bool",)
INTEGER = ("int8", "uint8", "int64")
REAL_FLOATING = ("float32", "float64")
COMPLEX = ("complex64", "complex128")
FLOATING = REAL_FLOATING + COMPLEX
REAL = INTEGER + REAL_FLOATING
NUMERIC = INTEGER + FLOATING
ANY = BOOL + NUMERIC

PAIRS = [[(2, 3), (3,)], [(), ()], [(0, 2), (1,)]]
DISCRETE = "the result is boolean or integer"
DOUBLING = "the gradient of a running product takes a step for each doubling of the length"


def draw(rng, shape, dtype, domain):
    """Random values in `domain`. Integers take its whole numbers, and imaginary parts are never near zero."""
    dtype = np.dtype(dtype)
    low, high = domain
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        low = max(np.ceil(low), 0) if dtype.kind == "u" else np.ceil(low)
        return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)
    values = rng.uniform(low, high, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.uniform(0.2, 1, shape) * rng.choice([-1, 1], shape)
    return np.asarray(values, dtype)


@dataclass
class Op:
    """A public function, and enough about it to run every check in `test_table.py`."""

    function: Callable
    reference: Callable | None = None  # the same call on ndarrays; by default, NumPy's function of that name
    dtypes: tuple[str, ...] = FLOATING
    # The operands' shapes in each case. Derivatives and vmap are checked on the first.
    shapes: list[list[tuple[int, ...]]] = field(default_factory=lambda: [[(2, 3)], [()], [(0, 2)]])
    # (function, *operands) -> results, for a function that takes more than arrays. It is called with
    # `reference` and ndarrays too, and is the place to remove what a factorisation leaves open, such as signs.
    call: Callable = lambda f, *operands: f(*operands)
    domain: tuple[float, float] = (-3, 3)
    prepare: Callable = lambda *operands: operands  # ndarrays -> ndarrays that the function accepts
    no_derivative: str = ""  # why there is none
    view: bool = False  # whether the result may share memory with an operand
    reads_values: bool = False  # whether its shape depends on the data, which rules out meta and vmap
    # n -> the operands' shapes for a symbolic size. By default, it replaces each one like the leading size.
    symbolic: Callable | None = None
    no_symbolic: str = ""  # why there can be none
    ulps: float = 16  # the error allowed, in units of the largest result's precision
    variant: str = ""

    def __post_init__(self):
        self.reference = self.reference or getattr(np, self.function.__name__)

    @property
    def name(self):
        parts = getattr(self.function, "__module__", "").split(".")
        area = next((f"{part}." for part in parts if part in ("linalg", "fft", "special", "stats")), "")
        return f"{area}{self.function.__name__}{'-' if self.variant else ''}{self.variant}"

    @property
    def leading_size(self):
        return 2 if self.symbolic else next(shape[0] for shape in self.shapes[0] if shape)

    def resized(self, n):
        """The row with one case, in which the symbolic size is `n`."""
        if self.symbolic:
            return replace(self, shapes=[self.symbolic(n)])
        first = [
            tuple(n if size == self.leading_size else size for size in shape) for shape in self.shapes[0]
        ]
        return replace(self, shapes=[first])

    def operands(self, dtype, case=0, seed=0):
        rng = np.random.default_rng([seed, case])
        drawn = [draw(rng, shape, dtype, self.domain) for shape in self.shapes[case]]
        return [np.asarray(operand, order="C") for operand in self.prepare(*drawn)]

    def __call__(self, *operands):
        return _as_tuple(self.call(self.function, *operands))

    def expected(self, *operands):
        with np.errstate(all="ignore"):
            return tuple(map(np.asarray, _as_tuple(self.call(self.reference, *operands))))


def _as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)
