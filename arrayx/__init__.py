"""arrayx: one Array API array with views, in-place writes and autograd, on NumPy or fused through XLA."""

# Each `name as name` is a public name.

import functools as _functools
import sys as _sys
import typing as _typing
from importlib import import_module as _import_module
from math import e as e, inf as inf, nan as nan, pi as pi

from arrayx import (
    autograd as autograd,
    fft as fft,
    fused as fused,
    linalg as linalg,
    random as random,
    sparse as sparse,
    special as special,
)
from arrayx._api.extensions.convolutions import (
    conv1d as conv1d,
    conv2d as conv2d,
    conv3d as conv3d,
    conv_transpose1d as conv_transpose1d,
    conv_transpose2d as conv_transpose2d,
    conv_transpose3d as conv_transpose3d,
)
from arrayx._api.extensions.einsum import einsum as einsum
from arrayx._api.extensions.execution import (
    are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled,
    get_float32_matmul_precision as get_float32_matmul_precision,
    get_num_threads as get_num_threads,
    set_float32_matmul_precision as set_float32_matmul_precision,
    set_num_threads as set_num_threads,
    sync as sync,
    use_deterministic_algorithms as use_deterministic_algorithms,
)
from arrayx._api.extensions.hooks import PrimitiveCall as PrimitiveCall, dispatch_hook as dispatch_hook
from arrayx._api.extensions.nan_reductions import (
    nanmax as nanmax,
    nanmean as nanmean,
    nanmin as nanmin,
    nansum as nansum,
)
from arrayx._api.extensions.networks import (
    addcdiv as addcdiv,
    addcmul as addcmul,
    lerp as lerp,
    relu as relu,
    rsqrt as rsqrt,
    sigmoid as sigmoid,
)
from arrayx._api.extensions.numpy_functions import (
    bincount as bincount,
    convolve as convolve,
    diag as diag,
    median as median,
    unravel_index as unravel_index,
)
from arrayx._api.extensions.precision import (
    autocast as autocast,
    get_default_dtype as get_default_dtype,
    is_autocast_enabled as is_autocast_enabled,
    set_default_dtype as set_default_dtype,
)
from arrayx._api.extensions.sparse import sparse_coo_tensor as sparse_coo_tensor
from arrayx._api.extensions.symbolic import symbolic_shape as symbolic_shape
from arrayx._api.extensions.torch_functions import (
    chunk as chunk,
    gather as gather,
    index_select as index_select,
    masked_fill as masked_fill,
    masked_select as masked_select,
    scatter as scatter,
    scatter_add as scatter_add,
    split as split,
    topk as topk,
)
from arrayx._api.extensions.torch_products import bmm as bmm, dot as dot
from arrayx._api.extensions.torch_scatters import index_add as index_add, scatter_reduce as scatter_reduce
from arrayx._api.extensions.torch_shapes import narrow as narrow, unflatten as unflatten
from arrayx._api.extensions.value_checks import allclose as allclose, isclose as isclose, require as require
from arrayx._api.interop.conversion import (
    as_tensor as as_tensor,
    asarray as asarray,
    from_numpy as from_numpy,
    tensor as tensor,
)
from arrayx._api.interop.dlpack import from_dlpack as from_dlpack
from arrayx._api.interop.pickling import to_numpy as to_numpy
from arrayx._api.standard.creation import (
    arange as arange,
    empty as empty,
    empty_like as empty_like,
    eye as eye,
    full as full,
    full_like as full_like,
    linspace as linspace,
    logspace as logspace,
    meshgrid as meshgrid,
    ones as ones,
    ones_like as ones_like,
    tril as tril,
    triu as triu,
    zeros as zeros,
    zeros_like as zeros_like,
)
from arrayx._api.standard.data_types import (
    astype as astype,
    can_cast as can_cast,
    finfo as finfo,
    iinfo as iinfo,
    isdtype as isdtype,
    result_type as result_type,
)
from arrayx._api.standard.elementwise import (
    abs as abs,
    acos as acos,
    acosh as acosh,
    add as add,
    asin as asin,
    asinh as asinh,
    atan as atan,
    atan2 as atan2,
    atanh as atanh,
    ceil as ceil,
    clip as clip,
    conj as conj,
    copysign as copysign,
    cos as cos,
    cosh as cosh,
    divide as divide,
    exp as exp,
    expm1 as expm1,
    floor as floor,
    floor_divide as floor_divide,
    hypot as hypot,
    imag as imag,
    log as log,
    log1p as log1p,
    log2 as log2,
    log10 as log10,
    logaddexp as logaddexp,
    maximum as maximum,
    minimum as minimum,
    multiply as multiply,
    negative as negative,
    nextafter as nextafter,
    positive as positive,
    pow as pow,
    real as real,
    reciprocal as reciprocal,
    remainder as remainder,
    round as round,
    sign as sign,
    sin as sin,
    sinh as sinh,
    sqrt as sqrt,
    square as square,
    subtract as subtract,
    tan as tan,
    tanh as tanh,
    trunc as trunc,
)
from arrayx._api.standard.indexing import take as take, take_along_axis as take_along_axis
from arrayx._api.standard.inspection import (
    __array_namespace_info__ as __array_namespace_info__,
    default_device as default_device,
)
from arrayx._api.standard.linear_algebra import (
    matmul as matmul,
    matrix_transpose as matrix_transpose,
    tensordot as tensordot,
    vecdot as vecdot,
)
from arrayx._api.standard.logic import (
    bitwise_and as bitwise_and,
    bitwise_invert as bitwise_invert,
    bitwise_left_shift as bitwise_left_shift,
    bitwise_or as bitwise_or,
    bitwise_right_shift as bitwise_right_shift,
    bitwise_xor as bitwise_xor,
    equal as equal,
    greater as greater,
    greater_equal as greater_equal,
    isfinite as isfinite,
    isinf as isinf,
    isnan as isnan,
    less as less,
    less_equal as less_equal,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    logical_xor as logical_xor,
    not_equal as not_equal,
    signbit as signbit,
)
from arrayx._api.standard.manipulation import (
    broadcast_arrays as broadcast_arrays,
    broadcast_shapes as broadcast_shapes,
    broadcast_to as broadcast_to,
    concat as concat,
    expand_dims as expand_dims,
    flip as flip,
    moveaxis as moveaxis,
    permute_dims as permute_dims,
    repeat as repeat,
    reshape as reshape,
    roll as roll,
    squeeze as squeeze,
    stack as stack,
    swapaxes as swapaxes,
    tile as tile,
    unstack as unstack,
)
from arrayx._api.standard.searching import (
    argmax as argmax,
    argmin as argmin,
    count_nonzero as count_nonzero,
    nonzero as nonzero,
    searchsorted as searchsorted,
    where as where,
)
from arrayx._api.standard.sets import (
    isin as isin,
    unique_all as unique_all,
    unique_counts as unique_counts,
    unique_inverse as unique_inverse,
    unique_values as unique_values,
)
from arrayx._api.standard.sorting import argsort as argsort, sort as sort
from arrayx._api.standard.statistics import (
    cumulative_prod as cumulative_prod,
    cumulative_sum as cumulative_sum,
    max as max,
    mean as mean,
    min as min,
    prod as prod,
    std as std,
    sum as sum,
    var as var,
)
from arrayx._api.standard.utility import all as all, any as any, diff as diff
from arrayx._base.devices import Device as _Device
from arrayx._base.dtypes import (
    DType as DType,
    bfloat16 as bfloat16,
    bool as bool,
    complex64 as complex64,
    complex128 as complex128,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from arrayx._base.layouts import (
    Layout as Layout,
    sparse_coo as sparse_coo,
    strided as strided,
)
from arrayx._base.missing_names import no_such_name as _no_such_name
from arrayx._base.stable_names import name_in as _name_in, publish as _publish
from arrayx._interop import former_names as _former_names
from arrayx._kinds import ndarray as _ndarray  # noqa: F401
from arrayx._kinds.array import Array as Array
from arrayx._kinds.formulas import Formulas as _Formulas, of_numpy as _of_numpy
from arrayx._kinds.ndarray_methods import cumprod as cumprod, cumsum as cumsum, pad as pad
from arrayx._kinds.shorthands import (
    BFloat16Tensor as BFloat16Tensor,
    BoolTensor as BoolTensor,
    ByteTensor as ByteTensor,
    CharTensor as CharTensor,
    DoubleTensor as DoubleTensor,
    FloatTensor as FloatTensor,
    HalfTensor as HalfTensor,
    IntTensor as IntTensor,
    LongTensor as LongTensor,
    ShortTensor as ShortTensor,
    is_floating_point as is_floating_point,
    is_tensor as is_tensor,
    numel as numel,
)
from arrayx._kinds.tensor import Tensor as Tensor
from arrayx._kinds.torch_methods import (
    clone as clone,
    flatten as flatten,
    permute as permute,
    transpose as transpose,
)
from arrayx._transforms.batching import vmap as vmap
from arrayx._transforms.compiled.following import compile_guard as compile_guard
from arrayx._transforms.compiled.functions import compile as compile
from arrayx._transforms.control.functions import (
    cond as cond,
    fori_loop as fori_loop,
    scan as scan,
    switch as switch,
    while_loop as while_loop,
)
from arrayx._transforms.forward import jvp as jvp
from arrayx._transforms.jacobians import (
    hessian as hessian,
    jacobian as jacobian,
)
from arrayx._transforms.reverse import (
    grad as grad,
    value_and_grad as value_and_grad,
    vjp as vjp,
)
from arrayx.autograd import (
    enable_grad as enable_grad,
    inference_mode as inference_mode,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from arrayx.autograd._grad_mode import is_inference_mode_enabled as is_inference_mode_enabled
from arrayx.linalg import outer as outer
from arrayx.linalg._distances import cdist as cdist, norm as norm
from arrayx.random import (
    Generator as Generator,
    bernoulli as bernoulli,
    get_rng_state as get_rng_state,
    initial_seed as initial_seed,
    manual_seed as manual_seed,
    multinomial as multinomial,
    normal as normal,
    rand as rand,
    rand_like as rand_like,
    randint as randint,
    randint_like as randint_like,
    randn as randn,
    randn_like as randn_like,
    randperm as randperm,
    set_rng_state as set_rng_state,
)
from arrayx.special import (
    erf as erf,
    log_softmax as log_softmax,
    logsumexp as logsumexp,
    softmax as softmax,
)

__version__ = "0.2.0"
__array_api_version__ = "2025.12"

device = _Device
newaxis = None

# PyTorch's names.
cat = concat
clamp = clip
unsqueeze = expand_dims
unbind = unstack
mm = matmul
mul = multiply
sub = subtract
div = divide
neg = negative
repeat_interleave = repeat
amax, amin = max, min
eq, ne, lt, le, gt, ge = equal, not_equal, less, less_equal, greater, greater_equal
half, double, long = float16, float64, int64

_Formulas.namespace = _functools.cache(lambda: _import_module("arrayx.numpy"))
_import_module("arrayx._stored")
_publish(__name__)
_former_names.register()

# Training, files, dispatch, meshes and distributions load on first use, which keeps `import arrayx` light.
if _typing.TYPE_CHECKING:
    from arrayx import (
        cuda as cuda,
        data as data,
        nn as nn,
        numpy as numpy,
        optim as optim,
        scipy as scipy,
        sharding as sharding,
        stats as stats,
        tensorboard as tensorboard,
        torch as torch,
        vision as vision,
        xla as xla,
    )
    from arrayx._api.interop.saving import load as load, save as save
    from arrayx._implicit.rule import implicit as implicit
    from arrayx._interop.report import dispatch_report as dispatch_report
    from arrayx._interop.switching import (
        disable_dispatch as disable_dispatch,
        enable_dispatch as enable_dispatch,
    )
    from arrayx._transforms.export.programs import Exported as Exported, load_exported as load_exported
    from arrayx._transforms.export.recording import export as export
else:
    _MODULES = (
        "cuda",
        "data",
        "nn",
        "numpy",
        "optim",
        "scipy",
        "sharding",
        "stats",
        "tensorboard",
        "torch",
        "vision",
        "xla",
    )
    _FUNCTIONS = {
        "enable_dispatch": "_interop.switching",
        "disable_dispatch": "_interop.switching",
        "dispatch_report": "_interop.report",
        "implicit": "_implicit.rule",
        "load": "_api.interop.saving",
        "save": "_api.interop.saving",
        "export": "_transforms.export.recording",
        "load_exported": "_transforms.export.programs",
        "Exported": "_transforms.export.programs",
    }
    # What xarray looks for in an array's namespace, beyond the standard. These are `arrayx.numpy`'s.
    _OF_NUMPY = frozenset(
        """lib cross gradient quantile nanargmax nanargmin nancumprod nancumsum nanmedian nanprod
        nanquantile nanstd nanvar absolute angle arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_count
        bitwise_not cbrt divmod modf
        conjugate deg2rad degrees exp2 fabs float_power fmax fmin fmod frexp gcd heaviside invert iscomplex isreal
        lcm ldexp left_shift logaddexp2 mod power rad2deg radians right_shift rint spacing true_divide""".split()  # noqa: SIM905
    )

    def _on_first_use(name: str) -> object:
        """Fetch a function, and those that come with it: a pickle of its result may name them."""
        _import_module(f"arrayx.{_FUNCTIONS[name]}")
        homes = {other: _sys.modules.get(f"arrayx.{home}") for other, home in _FUNCTIONS.items()}
        globals().update(
            {other: getattr(home, other) for other, home in homes.items() if hasattr(home, other)}
        )
        _publish(__name__, below=False)
        return globals()[name]

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return _import_module(f"arrayx.{name}")
        if name in _FUNCTIONS:
            return _on_first_use(name)
        if name in _OF_NUMPY:
            _name_in(__name__, {name: _of_numpy(name)})
            return _of_numpy(name)
        if name in _former_names.REMOVED:
            return _former_names.REMOVED[name]
        raise _no_such_name(name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES, *_FUNCTIONS, *_OF_NUMPY})
