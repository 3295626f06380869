"""Modules, layers and losses, whose parameters are arrays of `arrayx.torch`."""

import functools as _functools
import typing as _typing

import arrayx as _ax
from arrayx._kinds.tensor.dialect import as_torch as _as_torch, default_dtype as _default_dtype
from arrayx.nn import Parameter, _convolutions, _losses as _shared_losses, _norms
from arrayx.torch import _absent, _names
from arrayx.torch.nn import _images, _layers, _losses, functional, init, utils
from arrayx.torch.nn._module import PROXY_CLASSES as _PROXY_CLASSES, Module, proxy_class as _proxy_class

__all__ = ["Module", "Parameter", "functional", "init", "utils"]

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...


def _causal_mask(sz: int, device: _typing.Any = None, dtype: _typing.Any = None) -> _typing.Any:
    """A mask that hides from each position those after it."""
    return _as_torch(
        _ax.nn.Transformer.generate_square_subsequent_mask(sz, device, dtype or _default_dtype())
    )


_OWN = _names.defined_in(_layers) | _layers.LAYERS
for _name in sorted(set(_ax.nn.__all__) - {*__all__, *_OWN}):
    _base = getattr(_ax.nn, _name)
    if _name.endswith("Loss"):
        _proxy_class(_base, _losses.with_reduction, _function=getattr(functional, _base._function.__name__))
    elif _name == "Transformer":
        _proxy_class(_base, generate_square_subsequent_mask=staticmethod(_causal_mask))
    elif isinstance(_base, type):
        _proxy_class(_base)

_names.publish(__name__, {kind.__name__: kind for kind in _PROXY_CLASSES.values()} | _OWN)
_names.publish(
    __name__,
    {
        **_names.lacking(
            __name__, "SyncBatchNorm", "on an arrayx.sharding.Mesh, BatchNorm2d sees the whole batch"
        ),
        **_names.lacking(
            __name__, "LazyLinear LazyConv1d LazyConv2d LazyConv3d", "give the layer its number of inputs"
        ),
        **_names.lacking(__name__, "CTCLoss", "write its recursion with arrayx.scan"),
    },
)
_names.submodule(__name__, "parameter", "Another path to `Parameter`.", Parameter=Parameter)
_names.submodule(
    __name__,
    "parallel",
    "Training on several devices.",
    DataParallel=_layers.DataParallel,
    **_names.lacking(f"{__name__}.parallel", "DistributedDataParallel data_parallel", _absent.SEVERAL),
)

_BASES = {
    "_BatchNorm": _norms._BatchNorm,
    "_InstanceNorm": _norms._InstanceNorm,
    "_ConvNd": _convolutions._Conv,
    "_Loss": _shared_losses._Loss,
    "NonDynamicallyQuantizableLinear": _PROXY_CLASSES[_ax.nn.Linear],
}
_names.second_paths(__name__, "modules")
_names.second_paths(
    f"{__name__}.modules",
    """activation batchnorm container conv distance dropout flatten fold instancenorm linear loss module normalization
    padding pixelshuffle pooling rnn sparse transformer upsampling""",
    **_BASES,
)
_names.submodule(
    f"{__name__}.modules",
    "utils",
    "Settings that are one for all axes, or one for each.",
    **{
        name: _functools.partial(_images._repeated, count=count)
        for count, name in enumerate(("_single", "_pair", "_triple", "_quadruple"), 1)
    },
)
