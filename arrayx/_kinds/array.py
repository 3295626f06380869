"""The base `Array`: the state from `_core`, with the operators and methods that NumPy and PyTorch do not disagree on.

This closes the package's one cycle. A method that is just a function is that function, not a wrapper.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from arrayx._api import operators as writing
from arrayx._api.arguments.operands import Operand
from arrayx._api.extensions import (
    nan_reductions,
    networks,
    sparse,
    torch_functions,
    torch_scatters,
    torch_shapes,
    value_checks,
)
from arrayx._api.interop import dlpack, pickling, printing, to_numpy, to_pandas, to_python
from arrayx._api.operators import in_place
from arrayx._api.standard import (
    creation,
    elementwise,
    indexing as taking,
    linear_algebra,
    logic,
    manipulation,
    searching,
    sorting,
    statistics,
    utility,
)
from arrayx._api.standard.inspection import API_VERSIONS
from arrayx._base import dtypes
from arrayx._base.layouts import strided
from arrayx._base.traits import BASE
from arrayx._core.array import ArrayState, construct_as
from arrayx._core.protocols import Protocols
from arrayx._core.tape import TapeNode
from arrayx._kinds import (
    ambiguous as ambiguous,
    ndarray_methods as ndarray,
    numpy_protocols,
    shorthands as shorthands,
    torch_methods,
)
from arrayx._kinds.formulas import from_numpy, or_numpy
from arrayx.autograd import _backward, _state
from arrayx.linalg import _distances
from arrayx.linalg._products import outer
from arrayx.random import _draws as draws, default_generator
from arrayx.special import _functions as special


class Array(Protocols):
    """An n-dimensional array on a device, with views, in-place writes and gradients.

    Make one with `asarray` or a creation function such as `zeros`. Its subclasses `arrayx.numpy.ndarray` and `Tensor`
    have NumPy's and PyTorch's methods. This class has those that the two do not read differently.
    """

    __slots__ = ("_grad", "__weakref__")
    __module__ = "arrayx"

    _grad: Array | None  # unset until first assigned

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("Array: make arrays with asarray(), tensor() or a creation function such as zeros()")

    @property
    def T(self) -> Array:
        """A view with the axes in reverse order: for a matrix, its transpose."""
        return torch_methods.reversed_axes(self)

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        return linear_algebra.matrix_transpose(self)

    @property
    def real(self) -> Array:
        """The real part, as a view."""
        return elementwise.real(self)

    @real.setter
    def real(self, value: Operand) -> None:
        elementwise.real(self)[...] = value

    @property
    def imag(self) -> Array:
        """The imaginary part, as a view."""
        return elementwise.imag(self)

    @imag.setter
    def imag(self, value: Operand) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"imag: an array of {self.dtype.name} has no imaginary part to set")
        elementwise.imag(self)[...] = value

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the data is on an NVIDIA GPU."""
        return self.device.type == "cuda"

    layout = strided
    is_sparse = False

    # What only NumPy's ndarray has.

    if not TYPE_CHECKING:
        shape = property(ArrayState.shape.__get__, ndarray.set_shape, doc=ArrayState.shape.__doc__)

    @property
    def itemsize(self) -> builtins.int:
        """The bytes that one element takes."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        """The bytes that all elements take."""
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> tuple[builtins.int, ...]:
        """`stride()` in bytes."""
        return tuple(step * self.itemsize for step in self.stride())

    @property
    def base(self) -> Array | None:
        """The array that this is a view of, or None."""
        return self._base

    @property
    def flags(self) -> ndarray.Flags:
        """How the elements lie in memory, or would on cpu."""
        return ndarray.Flags(self)

    @property
    def flat(self) -> Any:
        """The elements in C order, to iterate over, index and assign to."""
        return ndarray.Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        ndarray.Flat(self)[:] = values

    argpartition = from_numpy("argpartition")
    choose = from_numpy("choose")
    conjugate = from_numpy("conjugate")
    diagonal = from_numpy("diagonal")
    put = ambiguous.put
    ravel = from_numpy("ravel")
    searchsorted = from_numpy("searchsorted")
    trace = from_numpy("trace")
    compress = ndarray.compress
    fill = ndarray.fill
    partition = ndarray.partition
    setflags = ndarray.setflags
    tobytes = ndarray.tobytes
    tofile = ndarray.tofile

    def __divmod__(self, other: Operand, /) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand, /) -> tuple[Array, Array]:
        return elementwise.floor_divide(other, self), elementwise.remainder(other, self)

    __round__ = ndarray.rounded
    __dask_tokenize__ = ndarray.token

    # Protocols.

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"api_version {api_version!r} is not supported; use one of {', '.join(API_VERSIONS)}"
            )
        return sys.modules["arrayx"]

    def __hash__(self) -> builtins.int:
        return id(self)  # by identity, as in PyTorch, so that parameters can be keys

    def __contains__(self, value: Operand) -> builtins.bool:
        return builtins.bool(utility.any(logic.equal(self, value)))

    __array__ = to_pandas.to_ndarray
    _typ = property(to_pandas.tag)
    __array_ufunc__ = numpy_protocols.call_ufunc
    __array_function__ = numpy_protocols.call_function
    __dlpack__ = dlpack.export
    __dlpack_device__ = dlpack.device_of
    __reduce__ = pickling.reduce
    __bool__ = to_python.to_bool
    __int__ = to_python.to_int
    __float__ = to_python.to_float
    __complex__ = to_python.to_complex
    __floor__ = to_python.to_floor
    __ceil__ = to_python.to_ceiling
    __index__ = to_python.to_index
    __repr__ = printing.describe
    __str__ = printing.text
    __format__ = printing.formatted
    __len__ = torch_methods.length
    __iter__ = torch_methods.rows

    # Operators.

    __pos__: ClassVar[Callable[[Array], Array]] = elementwise.positive
    __neg__: ClassVar[Callable[[Array], Array]] = elementwise.negative
    __abs__: ClassVar[Callable[[Array], Array]] = elementwise.abs
    __invert__: ClassVar[Callable[[Array], Array]] = logic.bitwise_invert

    # Gradients.

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether gradients flow to this array."""
        return _state.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, value: builtins.bool) -> None:
        _state.requires_grad_(self, value)

    @property
    def grad(self) -> Array | None:
        """The gradient that `backward` has added up for this array, or None."""
        return _state.grad(self)

    @grad.setter
    def grad(self, value: Array | None) -> None:
        _state.set_grad(self, value)

    @property
    def data(self) -> Array:
        """What `detach()` returns. Assigning to it points this array at other data."""
        return _state.detach(self)

    @data.setter
    def data(self, value: Array) -> None:
        _state.set_data(self, value)

    @property
    def grad_fn(self) -> TapeNode | None:
        """The step of the backward pass for the operation that made this array; None for a leaf."""
        return _state.grad_fn(self)

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether this array has no recorded operation behind it."""
        return _state.grad_fn(self) is None

    @property
    def _version(self) -> builtins.int:
        """How many times this array, or any alias of it, has been written to."""
        return _state.version(self)

    @property
    def _base(self) -> Array | None:
        """The array that this is a view of, or None."""
        return _state.base(self)

    backward = _backward.array_backward
    requires_grad_ = _state.requires_grad_
    retain_grad = _state.retain_grad
    register_hook = _state.register_hook
    detach = _state.detach
    detach_ = _state.detach_

    # Devices, dtypes and values.

    to = torch_methods.to
    to_device = torch_methods.to_device
    cpu = torch_methods.cpu
    cuda = torch_methods.cuda
    astype = ndarray.astype
    clone = torch_methods.clone
    copy = ndarray.copy
    numpy = to_numpy.numpy
    to_numpy = to_pandas.to_ndarray  # or Matplotlib takes the rows of a matrix for data sets
    item = ndarray.item
    tolist = to_python.tolist
    data_ptr = to_python.data_ptr
    to_sparse = sparse.to_sparse
    to_dense = shorthands.to_dense
    pin_memory = shorthands.pin_memory
    as_subclass = shorthands.as_subclass
    element_size = shorthands.element_size
    is_floating_point = shorthands.is_floating_point
    is_complex = shorthands.is_complex
    new_zeros = shorthands.new_zeros
    new_ones = shorthands.new_ones
    new_full = shorthands.new_full
    new_tensor = shorthands.new_tensor
    type_as = shorthands.type_as
    type = shorthands.typed
    bool = shorthands.casting(dtypes.bool)
    byte = shorthands.casting(dtypes.uint8)
    char = shorthands.casting(dtypes.int8)
    short = shorthands.casting(dtypes.int16)
    int = shorthands.casting(dtypes.int32)
    long = shorthands.casting(dtypes.int64)
    half = shorthands.casting(dtypes.float16)
    bfloat16 = shorthands.casting(dtypes.bfloat16)
    float = shorthands.casting(dtypes.float32)
    double = shorthands.casting(dtypes.float64)

    # Shapes and layout.

    reshape = ndarray.reshape
    view = torch_methods.view
    permute = torch_methods.permute
    transpose = ambiguous.transpose
    squeeze = torch_methods.squeeze
    expand = torch_methods.expand
    repeat = ambiguous.repeat
    flatten = ambiguous.flatten
    contiguous = torch_methods.contiguous
    is_contiguous = torch_methods.is_contiguous
    stride = torch_methods.stride
    t = torch_methods.reversed_axes
    unsqueeze = manipulation.expand_dims
    swapaxes = manipulation.swapaxes
    flip = shorthands.flipped
    roll = manipulation.roll
    broadcast_to = manipulation.broadcast_to
    tril = creation.tril
    triu = creation.triu
    take = or_numpy(taking.take, "take", "out mode")
    numel = shorthands.numel
    dim = shorthands.dim
    view_as = shorthands.view_as
    reshape_as = shorthands.reshape_as
    expand_as = shorthands.expand_as
    t_ = shorthands.t_
    transpose_ = shorthands.transpose_
    squeeze_ = shorthands.squeeze_
    unsqueeze_ = shorthands.unsqueeze_
    nonzero = ambiguous.nonzero
    unbind = manipulation.unstack
    unflatten = torch_shapes.unflatten
    narrow = torch_shapes.narrow
    repeat_interleave = manipulation.repeat
    tile = manipulation.tile
    moveaxis = manipulation.moveaxis
    split = torch_functions.split
    chunk = torch_functions.chunk
    gather = torch_functions.gather
    index_select = torch_functions.index_select
    scatter = torch_functions.scatter
    scatter_ = in_place(torch_functions.scatter)
    scatter_add = torch_functions.scatter_add
    scatter_add_ = in_place(torch_functions.scatter_add)
    scatter_reduce = torch_scatters.scatter_reduce
    scatter_reduce_ = in_place(torch_scatters.scatter_reduce)
    index_add = torch_scatters.index_add
    index_add_ = in_place(torch_scatters.index_add)
    masked_select = torch_functions.masked_select
    masked_fill = torch_functions.masked_fill
    masked_fill_ = in_place(torch_functions.masked_fill)

    # Reductions, sorting and products.

    sum = or_numpy(statistics.sum, "sum", "out initial where")
    prod = or_numpy(statistics.prod, "prod", "out initial where")
    mean = or_numpy(statistics.mean, "mean", "out where")
    median = ambiguous.median
    var = ambiguous.var
    std = ambiguous.std
    max = ambiguous.max
    min = ambiguous.min
    all = or_numpy(utility.all, "all", "out where")
    any = or_numpy(utility.any, "any", "out where")
    argmax = or_numpy(searching.argmax, "argmax", "out")
    argmin = or_numpy(searching.argmin, "argmin", "out")
    count_nonzero = searching.count_nonzero
    sort = ambiguous.sort
    argsort = or_numpy(sorting.argsort, "argsort", "kind order")
    matmul = mm = bmm = linear_algebra.matmul
    dot = ambiguous.dot
    outer = outer
    topk = torch_functions.topk
    norm = _distances.norm
    amax = statistics.max
    amin = statistics.min
    nansum = nan_reductions.nansum
    nanmean = nan_reductions.nanmean
    nanmax = nan_reductions.nanmax
    nanmin = nan_reductions.nanmin
    isclose = value_checks.isclose
    allclose = value_checks.allclose
    logsumexp = special.logsumexp
    softmax = special.softmax
    log_softmax = special.log_softmax
    cumsum = ndarray.running(statistics.cumulative_sum, "cumsum")
    cumprod = ndarray.running(statistics.cumulative_prod, "cumprod")

    # Element by element.

    isnan = logic.isnan
    isinf = logic.isinf
    isfinite = logic.isfinite
    conj: ClassVar[Callable[[Array], Array]] = elementwise.conj
    eq = logic.equal
    ne = logic.not_equal
    lt = logic.less
    le = logic.less_equal
    gt = logic.greater
    ge = logic.greater_equal
    logical_and = logic.logical_and
    logical_or = logic.logical_or
    logical_xor = logic.logical_xor
    logical_not = logic.logical_not
    add = shorthands.add
    add_ = in_place(shorthands.add)
    sub = shorthands.sub
    sub_ = in_place(shorthands.sub)
    floor_divide = elementwise.floor_divide
    floor_divide_ = in_place(elementwise.floor_divide)
    remainder = elementwise.remainder
    remainder_ = in_place(elementwise.remainder)
    maximum = elementwise.maximum
    maximum_ = in_place(elementwise.maximum)
    minimum = elementwise.minimum
    minimum_ = in_place(elementwise.minimum)
    atan2 = elementwise.atan2
    atan2_ = in_place(elementwise.atan2)
    hypot = elementwise.hypot
    hypot_ = in_place(elementwise.hypot)
    copysign = elementwise.copysign
    copysign_ = in_place(elementwise.copysign)
    relu = networks.relu
    relu_ = in_place(networks.relu)
    sigmoid = networks.sigmoid
    sigmoid_ = in_place(networks.sigmoid)
    rsqrt = networks.rsqrt
    rsqrt_ = in_place(networks.rsqrt)
    lerp = networks.lerp
    lerp_ = in_place(networks.lerp)
    addcmul = networks.addcmul
    addcmul_ = in_place(networks.addcmul)
    addcdiv = networks.addcdiv
    addcdiv_ = in_place(networks.addcdiv)
    erf = special.erf
    erf_ = in_place(special.erf)
    erfc = special.erfc
    erfc_ = in_place(special.erfc)
    erfinv = special.erfinv
    erfinv_ = in_place(special.erfinv)
    mul = elementwise.multiply
    mul_ = in_place(elementwise.multiply)
    div = elementwise.divide
    div_ = in_place(elementwise.divide)
    neg = elementwise.negative
    neg_ = in_place(elementwise.negative)
    clip = or_numpy(elementwise.clip, "clip", "out")
    clip_ = in_place(elementwise.clip)
    clamp = elementwise.clip
    clamp_ = in_place(elementwise.clip)
    pow = elementwise.pow
    pow_ = in_place(elementwise.pow)
    abs = elementwise.abs
    abs_ = in_place(elementwise.abs)
    sign = elementwise.sign
    sign_ = in_place(elementwise.sign)
    square = elementwise.square
    square_ = in_place(elementwise.square)
    sqrt = elementwise.sqrt
    sqrt_ = in_place(elementwise.sqrt)
    reciprocal = elementwise.reciprocal
    reciprocal_ = in_place(elementwise.reciprocal)
    floor = elementwise.floor
    floor_ = in_place(elementwise.floor)
    ceil = elementwise.ceil
    ceil_ = in_place(elementwise.ceil)
    trunc = elementwise.trunc
    trunc_ = in_place(elementwise.trunc)
    round = or_numpy(elementwise.round, "round", "decimals out")
    round_ = in_place(elementwise.round)
    exp = elementwise.exp
    exp_ = in_place(elementwise.exp)
    expm1 = elementwise.expm1
    expm1_ = in_place(elementwise.expm1)
    log = elementwise.log
    log_ = in_place(elementwise.log)
    log1p = elementwise.log1p
    log1p_ = in_place(elementwise.log1p)
    log2 = elementwise.log2
    log2_ = in_place(elementwise.log2)
    log10 = elementwise.log10
    log10_ = in_place(elementwise.log10)
    sin = elementwise.sin
    sin_ = in_place(elementwise.sin)
    cos = elementwise.cos
    cos_ = in_place(elementwise.cos)
    tan = elementwise.tan
    tan_ = in_place(elementwise.tan)
    asin = elementwise.asin
    asin_ = in_place(elementwise.asin)
    acos = elementwise.acos
    acos_ = in_place(elementwise.acos)
    atan = elementwise.atan
    atan_ = in_place(elementwise.atan)
    sinh = elementwise.sinh
    sinh_ = in_place(elementwise.sinh)
    cosh = elementwise.cosh
    cosh_ = in_place(elementwise.cosh)
    tanh = elementwise.tanh
    tanh_ = in_place(elementwise.tanh)
    asinh = elementwise.asinh
    asinh_ = in_place(elementwise.asinh)
    acosh = elementwise.acosh
    acosh_ = in_place(elementwise.acosh)
    atanh = elementwise.atanh
    atanh_ = in_place(elementwise.atanh)
    copy_ = writing.copy_
    fill_ = writing.fill_
    zero_ = writing.zero_
    uniform_ = draws.uniform_
    normal_ = draws.normal_
    bernoulli_ = draws.bernoulli_
    random_ = draws.random_
    bernoulli = draws.bernoulli
    multinomial = draws.multinomial


construct_as(Array, BASE)
default_generator._allocate()  # it was made before this class, and its state has to be of it
