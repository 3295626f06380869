"""PyTorch's names and meanings: `import arrayx.torch as torch`. Its arrays have PyTorch's dtypes and promotion."""

import typing as _typing

import arrayx as _ax
from arrayx._base.stable_names import publish as _publish
from arrayx._kinds.tensor import dialect as _dialect, sizes as _sizes, table as _table
from arrayx.torch import (
    _absent,
    _creation,
    _linalg,
    _names,
    _settings,
    accelerator,
    amp,
    autograd,
    backends,
    cuda,
    distributions,
    fft,
    func,
    linalg,
    nn,
    optim,
    serialization,
    special,
    utils,
)
from arrayx.torch.nn import _weights

__all__ = [
    "accelerator",
    "amp",
    "autograd",
    "backends",
    "cuda",
    "distributions",
    "fft",
    "func",
    "linalg",
    "nn",
    "optim",
    "serialization",
    "special",
    "utils",
]
__version__ = "2.13.0+arrayx"  # the release that the tests compare with

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...


_AS_THEY_ARE = """
    Tensor Generator device iinfo broadcast_shapes is_tensor numel e pi inf nan newaxis strided sparse_coo
    bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128
    half double long no_grad enable_grad set_grad_enabled is_grad_enabled inference_mode is_inference_mode_enabled
    is_autocast_enabled initial_seed get_rng_state set_rng_state get_num_threads set_num_threads
    use_deterministic_algorithms are_deterministic_algorithms_enabled
    get_float32_matmul_precision set_float32_matmul_precision
"""
# Of these, `Array`'s method or arrayx's function has PyTorch's meaning already.
_OF_METHODS = """
    abs neg square floor ceil trunc relu relu_ isnan isinf isfinite t unsqueeze unflatten unbind narrow chunk ravel
    scatter_add scatter_reduce index_add masked_fill masked_select detach bernoulli multinomial
"""
_OF_FUNCTIONS = "real imag cdist conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"

_names.publish(
    __name__,
    {
        **_names.taken(_ax, _AS_THEY_ARE),
        **_names.functions(
            __name__,
            _names.taken(_ax.Array, _OF_METHODS) | _names.taken(_ax, _OF_FUNCTIONS) | _table.FUNCTIONS,
        ),
        **_names.taken(nn.functional, "cosine_similarity pairwise_distance layer_norm"),
        **_names.defined_in(_settings),
        **{
            name: value
            for name, value in _names.defined_in(_creation).items()
            if name not in ("on_host_rng", "TensorType")
        },
        **_creation.TENSOR_TYPES,
        "short": _ax.int16,
        "int": _ax.int32,
        "float": _ax.float32,
        "cfloat": _ax.complex64,
        "cdouble": _ax.complex128,
        "dtype": _ax.DType,
        "layout": _ax.Layout,
        "Size": _sizes.Size,
        "promote_types": _dialect.promote_types,
        "default_generator": _ax.random.default_generator,
        "autocast": amp.autocast,
        "vmap": func.vmap,
        "save": serialization.save,
        "load": serialization.load,
        "set_printoptions": _names.constant(None, "Accepted. Arrays are printed with NumPy's options."),
        "set_num_interop_threads": _names.constant(None, "Accepted: operations start one after the other."),
        # The layout is arrayx's to choose, and changes no value.
        **{
            name: f"torch.{name}"
            for name in ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
        },
    },
)
_names.submodule(
    __name__,
    "random",
    "The default generator.",
    **{
        name: globals()[name]
        for name in ("manual_seed", "seed", "initial_seed", "get_rng_state", "set_rng_state")
    },
)
_absent.register(__name__)

_publish(
    __name__,
    _creation.TensorType,
    _settings._OptimizedModule,
    _linalg._LeastSquares,
    _weights._WeightNorm,
    _weights._SpectralNorm,
)
