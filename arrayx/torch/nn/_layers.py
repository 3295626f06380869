"""The layers that `arrayx.nn` lacks. Most hold the settings of a function of `functional`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

import arrayx as ax
from arrayx import Array
from arrayx._kinds.tensor.dialect import as_torch
from arrayx.nn import Parameter, init
from arrayx.torch._creation import zeros
from arrayx.torch.nn import _activations, _images, _losses, _tables
from arrayx.torch.nn._module import Module


def _layer(name: str, function: Callable[..., Array], inputs: int = 1) -> type:
    """A module that is made with the arguments of a function after its `inputs`, and called with those."""
    parameters = list(inspect.signature(function).parameters.values())[inputs:]
    signature = inspect.Signature([p for p in parameters if p.name != "training"])
    names = [p.name for p in parameters]

    def construct(self: Module, /, *args: Any, **kwargs: Any) -> None:
        Module.__init__(self)
        settings = signature.bind(
            *args, **(_losses.with_reduction(kwargs) if "reduction" in names else kwargs)
        )
        settings.apply_defaults()
        for key, value in settings.arguments.items():
            self.register_buffer(key, value) if key == "weight" else setattr(self, key, value)

    def forward(self: Module, *arrays: Array, **options: Any) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return as_torch(function(*arrays, **{key: getattr(self, key) for key in names} | options))

    members = {
        "__init__": construct,
        "forward": forward,
        "_shown": tuple(signature.parameters),
        "__signature__": signature,
    }
    doc = function.__doc__ if function.__name__[0] == "_" else f"`{function.__name__}` as a module."
    return type(name, (Module,), {**members, "__module__": "arrayx.torch.nn", "__doc__": doc})


def _unflatten(input: Array, dim: int, unflattened_size: Sequence[int]) -> Array:
    """Splits one axis into several."""
    return input.unflatten(dim, unflattened_size)


def _nearest(input: Array, size: Any = None, scale_factor: Any = None) -> Array:
    """`Upsample` that repeats pixels."""
    return _images.upsample(input, size, scale_factor)


def _bilinear(input: Array, size: Any = None, scale_factor: Any = None) -> Array:
    """Bilinear `Upsample` with aligned corners."""
    return _images.upsample(input, size, scale_factor, "bilinear", True)


def _padding(mode: str, rank: int) -> Callable[..., Array]:
    def _with_value(input: Array, padding: Any, value: float | None) -> Array:
        """Pads the last axes with a value."""
        return ax.pad(input, _images._repeated(padding, 2 * rank), mode or "constant", value)

    def _without(input: Array, padding: Any) -> Array:
        """Pads the last axes."""
        return _with_value(input, padding, None)

    return _without if mode else _with_value


_OF_FUNCTIONS: dict[Any, str] = {
    _activations: """Threshold Hardtanh ReLU6 Hardsigmoid Hardswish CELU SELU Mish Softsign Tanhshrink Hardshrink
        Softshrink GLU Softmin Dropout1d Dropout3d AlphaDropout""",
    _images: "PixelShuffle PixelUnshuffle Unfold Fold LocalResponseNorm MaxUnpool2d:2",
    _losses: """CosineSimilarity:2 MarginRankingLoss:3 HingeEmbeddingLoss:2 CosineEmbeddingLoss:3 TripletMarginLoss:3
        SoftMarginLoss:2 MultiLabelSoftMarginLoss:2 PoissonNLLLoss:2 GaussianNLLLoss:3""",
}
_PADDINGS = {
    "Constant": "",
    "Zero": "constant",
    "Reflection": "reflect",
    "Replication": "replicate",
    "Circular": "circular",
}

LAYERS = {
    "Unflatten": _layer("Unflatten", _unflatten),
    "UpsamplingNearest2d": _layer("UpsamplingNearest2d", _nearest),
    "UpsamplingBilinear2d": _layer("UpsamplingBilinear2d", _bilinear),
    "PairwiseDistance": _layer("PairwiseDistance", _losses.pairwise_distance, 2),
}
for _module, _listed in _OF_FUNCTIONS.items():
    _functions = {name.replace("_", ""): function for name, function in vars(_module).items()}
    for _name, _, _inputs in (entry.partition(":") for entry in _listed.split()):
        LAYERS[_name] = _layer(_name, _functions[_name.lower()], int(_inputs or 1))
for _kind, _mode in _PADDINGS.items():
    for _rank in (1, 2, 3):
        LAYERS[f"{_kind}Pad{_rank}d"] = _layer(f"{_kind}Pad{_rank}d", _padding(_mode, _rank))


def _parameter(*shape: int, device: Any, dtype: Any) -> Parameter:
    return Parameter(zeros(shape, device=device, dtype=dtype))


class PReLU(Module):
    """`prelu`, with slopes that are learnt."""

    _shown = ("num_parameters",)

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = _parameter(num_parameters, device=device, dtype=dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to the first slope."""
        init.constant_(self.weight, self.init)

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return _activations.prelu(input, self.weight)


class Bilinear(Module):
    """`bilinear` as a module."""

    _shown = ("in1_features", "in2_features", "out_features")
    bias: Parameter | None

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features, self.out_features = in1_features, in2_features, out_features
        self.weight = _parameter(out_features, in1_features, in2_features, device=device, dtype=dtype)
        self.register_parameter(
            "bias", _parameter(out_features, device=device, dtype=dtype) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters again, uniformly within one over the root of `in1_features`."""
        for x in self.parameters():
            init.uniform_(x, -(self.in1_features**-0.5), self.in1_features**-0.5)

    def forward(self, input1: Array, input2: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return _tables.bilinear(input1, input2, self.weight, self.bias)


class Embedding(ax.nn.Embedding, Module):
    """A table of vectors, looked up by index. `functional.embedding` explains the options."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Array | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        Module.__init__(self)
        self.num_embeddings, self.embedding_dim, self.padding_idx = num_embeddings, embedding_dim, padding_idx
        self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse = (
            max_norm,
            norm_type,
            scale_grad_by_freq,
            sparse,
        )
        if _weight is None:
            self.weight = _parameter(num_embeddings, embedding_dim, device=device, dtype=dtype)
            self.reset_parameters()
        elif _weight.shape == (num_embeddings, embedding_dim):
            self.weight = Parameter(as_torch(_weight))
        else:
            raise ValueError(
                f"Embedding: the weight has shape {_weight.shape}, not {num_embeddings, embedding_dim}"
            )
        self.weight.requires_grad_(not _freeze)

    @classmethod
    def from_pretrained(cls, embeddings: Array, freeze: bool = True, *args: Any, **options: Any) -> Self:
        """A layer with the given table, which by default is not trained."""
        return cls(
            len(embeddings), embeddings.shape[-1], *args, _weight=embeddings, _freeze=freeze, **options
        )  # type: ignore[misc]

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return _tables.embedding(
            input, self.weight, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq
        )


class EmbeddingBag(Module):
    """`embedding_bag` as a module."""

    _shown = ("num_embeddings", "embedding_dim", "mode")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        mode: str = "mean",
        sparse: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim, self.mode = num_embeddings, embedding_dim, mode
        self.weight = _parameter(num_embeddings, embedding_dim, device=device, dtype=dtype)
        init.normal_(self.weight)

    def forward(
        self, input: Array, offsets: Array | None = None, per_sample_weights: Array | None = None
    ) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return _tables.embedding_bag(
            input, self.weight, offsets, mode=self.mode, per_sample_weights=per_sample_weights
        )


class DataParallel(Module):
    """Holds a module as `module`, and runs it on the device where it is. For several, use `arrayx.sharding`."""

    def __init__(
        self, module: ax.nn.Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        if len(device_ids or ()) > 1 and ax.cuda.device_count() > 1:
            raise NotImplementedError(
                "DataParallel: to train on several devices, put the model on an arrayx.sharding.Mesh"
            )
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module."""
        return self.module(*args, **kwargs)
