"""The functions that make arrays, with PyTorch's arguments and its default dtype."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._kinds.tensor.dialect import as_torch, default_dtype, made_torch, result_type
from arrayx._kinds.tensor.memory import as_place, constructed, numbers_in


def _made(function: Callable[..., Array], natural: Any, *args: Any, **options: Any) -> Array:
    """Call one of arrayx's makers, with `natural` as the dtype unless that is given."""
    for switch in ("pin_memory", "memory_format"):  # neither changes a value
        options.pop(switch, None)
    out = options.get("out")
    if options.get("dtype") is None and out is None:
        options["dtype"] = natural
    made = function(*args, **{**options, "device": as_place(options.get("device"))})
    return made_torch(made) if out is None else made


def _sized(function: Callable[..., Array]) -> Callable[..., Array]:
    def make(*sizes: Any, size: Any = None, **options: Any) -> Array:
        given = sizes if size is None else (*sizes, size)
        return _made(function, default_dtype(), *(given or [()]), **options)

    make.__name__ = make.__qualname__ = function.__name__
    make.__doc__ = (
        f"`arrayx.{function.__name__}`, by default in float32. The sizes come one by one, or as a tuple."
    )
    return make


def _like(function: Any) -> Callable[..., Array]:
    def make(input: Array, *args: Any, **options: Any) -> Array:
        return _made(function, None, input, *args, **options)

    make.__name__ = make.__qualname__ = function.__name__
    make.__doc__ = function.__doc__
    return make


zeros, ones, empty, rand, randn = map(_sized, (ax.zeros, ax.ones, ax.empty, ax.rand, ax.randn))
zeros_like, ones_like, empty_like, full_like = map(
    _like, (ax.zeros_like, ax.ones_like, ax.empty_like, ax.full_like)
)
rand_like, randn_like, randint_like = map(_like, (ax.rand_like, ax.randn_like, ax.randint_like))


def _leaves(data: Any) -> list[Any]:
    """One leaf of nested lists for each type, and each dtype."""
    if not isinstance(data, list | tuple):
        return [data]
    kinds = set(map(type, data))
    if kinds <= {bool, int, float, complex}:
        return [kind() for kind in kinds]
    return list({(type(x), getattr(x, "dtype", None)): x for item in data for x in _leaves(item)}.values())


def _dtype_of(data: Any) -> Any:
    """The dtype for Python's data, in which a float counts as the default. None for what has its own."""
    if not isinstance(data, list | tuple | float | complex) or isinstance(data, np.generic):
        return None
    leaves = _leaves(data)
    if not all(
        isinstance(x, int | float | complex | Array | np.ndarray | np.number | np.bool) for x in leaves
    ):
        return None
    dtypes = [x.dtype if hasattr(x, "dtype") else result_type(x) for x in leaves]
    return result_type(*[np.empty(0, dtype) for dtype in dtypes]) if leaves else default_dtype()


def tensor(
    data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False, pin_memory: bool = False
) -> Array:
    """A new leaf that holds a copy of `data`. Python's floats become float32, and arrays keep their dtype."""
    data = data.detach() if isinstance(data, Array) else numbers_in(data)
    return made_torch(ax.tensor(data, dtype or _dtype_of(data), as_place(device), requires_grad))


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Array:
    """`tensor`, but sharing memory and history where it can."""
    if isinstance(data, Array):
        return as_torch(data.to(device=as_place(device), dtype=dtype))
    return made_torch(ax.as_tensor(numbers_in(data), dtype or _dtype_of(data), as_place(device)))


def asarray(
    obj: Any, *, dtype: Any = None, device: Any = None, copy: bool | None = None, requires_grad: bool = False
) -> Array:
    """`as_tensor`, with a say in whether it copies."""
    made = ax.asarray(
        obj, dtype=dtype or _dtype_of(obj), device=as_place(device), copy=copy, requires_grad=requires_grad
    )
    return (as_torch if made is obj else made_torch)(made)


def from_numpy(ndarray: Any) -> Array:
    """A cpu array that shares the memory of a NumPy array."""
    return as_torch(ndarray) if isinstance(ndarray, Array) else made_torch(ax.from_numpy(ndarray))


def from_dlpack(ext_tensor: Any) -> Array:
    """An array that shares the memory of another library's."""
    return as_torch(ax.from_dlpack(ext_tensor))


def frombuffer(buffer: Any, *, dtype: Any, count: int = -1, offset: int = 0) -> Array:
    """A vector that shares the memory of a Python buffer."""
    return from_numpy(np.frombuffer(buffer, dtype, count, offset))


def full(size: Any, fill_value: Any, **options: Any) -> Array:
    """An array with one value everywhere, by default in the dtype that it stands for."""
    return _made(ax.full, _dtype_for(fill_value), size, fill_value, **options)


def _dtype_for(*numbers: Any) -> Any:
    """The dtype for some numbers, of which a 0-d array is one."""
    kinds = {"b": False, "i": 0, "u": 0, "c": 0j}
    return result_type(*[kinds.get(x.dtype.kind, 0.0) if isinstance(x, Array) else x for x in numbers])


def _number(x: Any) -> Any:
    return x.reshape(()) if isinstance(x, Array) else x


def _is_whole(options: dict[str, Any]) -> bool:
    return options.get("dtype") is not None and np.dtype(options["dtype"]).kind in "iu"


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Any) -> Array:
    """The values from `start` up to but without `end`, `step` apart. One argument alone is `end`."""
    ends = [_number(x) for x in ((0, start, step) if end is None else (start, end, step))]
    if _is_whole(options):  # PyTorch drops their fractions first
        ends = [int(x) if isinstance(x, float) else x for x in ends]
    return _made(
        ax.arange,
        _dtype_for(0, *[x for x in ends if isinstance(x, float | np.number | Array)]),
        *ends,
        **options,
    )


def linspace(start: Any, end: Any, steps: int, **options: Any) -> Array:
    """`steps` evenly spaced values from `start` to `end`."""
    if _is_whole(options):  # PyTorch rounds toward zero, and NumPy down
        exact = ax.linspace(
            int(start), int(end), steps, dtype=ax.float64, device=as_place(options.get("device"))
        )
        return _made(ax.tensor, None, exact, **options)
    return _made(ax.linspace, _dtype_for(start, end, 0.0), _number(start), _number(end), steps, **options)


def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Any) -> Array:
    """`base` to the powers that `linspace` gives."""
    return _made(
        ax.logspace, _dtype_for(start, end, 0.0), _number(start), _number(end), steps, base, **options
    )


def eye(n: int, m: int | None = None, **options: Any) -> Array:
    """A matrix with ones on its diagonal."""
    return _made(ax.eye, default_dtype(), n, m, **options)


def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = ax.int64, device: Any = None) -> Array:
    """The rows and the columns of a matrix's lower triangle."""
    return tensor(np.array(np.tril_indices(row, offset, col)), dtype=dtype, device=device)


def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = ax.int64, device: Any = None) -> Array:
    """The rows and the columns of a matrix's upper triangle."""
    return tensor(np.array(np.triu_indices(row, offset, col)), dtype=dtype, device=device)


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Array:
    """One period of a raised cosine."""
    values = np.hanning(window_length + periodic)[:window_length] if window_length != 1 else np.ones(1)
    return _made(ax.tensor, default_dtype(), values, **options)


def randint(*args: Any, **options: Any) -> Array:
    """Uniform integers: `randint(high, size)` or `randint(low, high, size)`."""
    return _made(ax.randint, None, *args, **options)


def randperm(n: int, **options: Any) -> Array:
    """The integers from 0 to `n - 1` in random order."""
    return _made(ax.randperm, None, n, **options)


def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, **options: Any) -> Array:
    """Normal numbers. As in PyTorch, no gradient goes to `mean` or `std`: `distributions.Normal` has `rsample`."""
    mean, std = (x.detach() if isinstance(x, Array) else x for x in (mean, std))
    return _made(ax.normal, result_type(mean, std, 0.0), mean, std, size, **options)


def on_host_rng(draw: Callable[..., Any], *parameters: Array, generator: ax.Generator | None = None) -> Array:
    """What `draw(rng, *ndarrays)` gives with a generator of NumPy's that is seeded from arrayx's, like the first."""
    seed = ax.randint(2**62, (2,), generator=generator, device="cpu").tolist()
    values = draw(np.random.default_rng(seed), *[x.detach().double().numpy() for x in parameters])
    return made_torch(parameters[0].new_tensor(np.asarray(values)))


def poisson(input: Array, generator: ax.Generator | None = None) -> Array:
    """Counts with the given means. They are drawn on the host, so not inside a recording or `vmap`."""
    return on_host_rng(np.random.Generator.poisson, input, generator=generator)


def sparse_coo_tensor(indices: Any, values: Any, size: Any = None, **options: Any) -> Any:
    """An `arrayx.sparse.SparseArray` with `values` at `indices`."""
    return ax.sparse_coo_tensor(indices, as_tensor(values, options.pop("dtype", None)), size, **options)


class TensorType(type(ax.FloatTensor)):  # type: ignore[misc]
    """One of PyTorch's names for a dtype, such as `FloatTensor`. Calling it makes an array from data or sizes."""

    def __init__(self, name: str, dtype: ax.DType) -> None:
        self._name, self.dtype = f"torch.{name}", dtype

    def __call__(self, *data: Any, device: Any = None) -> Array:
        return made_torch(constructed(data, self.dtype, device, self._name))

    def __reduce__(self) -> Any:
        return TensorType, (self._name.removeprefix("torch."), self.dtype)


TENSOR_TYPES = {
    name: TensorType(name, kind.dtype)
    for name, kind in vars(ax).items()
    if isinstance(kind, type(ax.FloatTensor))
}
