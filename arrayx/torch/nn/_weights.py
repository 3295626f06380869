"""Weights that a hook computes from other parameters before each call, and all parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

import arrayx as ax
from arrayx import Array
from arrayx.nn import Parameter
from arrayx.nn.functional import normalize

M = TypeVar("M", bound=ax.nn.Module)


def parameters_to_vector(parameters: Iterable[Array]) -> Array:
    """The elements of all parameters, one after the other."""
    return ax.concat([x.reshape(-1) for x in parameters])


def vector_to_parameters(vec: Array, parameters: Iterable[Array]) -> None:
    """Point each parameter at its part of a vector."""
    start = 0
    for x in parameters:
        x.data, start = vec.detach()[start : start + x.size].view(x.shape), start + x.size


class _Computed:
    """The hook. `parts` are the endings of the names of the members that stand in for the weight."""

    parts: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self.name = name

    def weight(self, module: Any, learns: bool) -> Array:
        raise NotImplementedError

    def __call__(self, module: Any, args: Any) -> None:
        vars(module)[self.name] = self.weight(module, module.training)

    def attach(self, module: M) -> M:
        module.register_forward_pre_hook(self)
        with ax.no_grad():
            vars(module)[self.name] = self.weight(module, False)
        return module

    @classmethod
    def detach(cls, module: M, name: str) -> M:
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                weight = hook.weight(module, False)
                del module._forward_pre_hooks[key]
                for part in cls.parts:
                    delattr(module, name + part)
                module.register_parameter(name, Parameter(weight))
                return module
        raise ValueError(f"{type(module).__name__}: {name!r} is not normalised in this way")


class _WeightNorm(_Computed):
    parts = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, dim

    def lengths(self, v: Array) -> Array:
        if self.dim in (None, -1):
            return v.norm()
        return v.norm(2, tuple(k for k in range(v.ndim) if k != self.dim % v.ndim), True)

    def weight(self, module: Any, learns: bool) -> Array:
        g, v = (getattr(module, self.name + part) for part in self.parts)
        return v * (g / self.lengths(v))  # type: ignore[no-any-return]


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Replace a weight by its lengths, one for each index along `dim`, and its directions. Returns the module."""
    hook, weight = _WeightNorm(name, dim), getattr(module, name).detach()
    delattr(module, name)
    module.register_parameter(f"{name}_g", Parameter(hook.lengths(weight)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    return hook.attach(module)


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Undo `weight_norm`, keeping the present weight."""
    return _WeightNorm.detach(module, name)


class _SpectralNorm(_Computed):
    parts = ("_orig", "_u", "_v")

    def __init__(self, name: str, iterations: int, eps: float, dim: int) -> None:
        self.name, self.iterations, self.eps, self.dim = name, iterations, eps, dim

    def weight(self, module: Any, learns: bool) -> Array:
        weight, u, v = (getattr(module, self.name + part) for part in self.parts)
        matrix = weight.moveaxis(self.dim, 0).flatten(1)
        with ax.no_grad():
            for _ in range(self.iterations * learns):
                v.copy_(normalize(u @ matrix, 2, 0, self.eps))
                u.copy_(normalize(matrix @ v, 2, 0, self.eps))
        return weight / (u @ (matrix @ v))  # type: ignore[no-any-return]


def spectral_norm(
    module: M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> M:
    """Divide a weight by its largest singular value, whose estimate each call in training refines."""
    if dim is None:
        dim = int(isinstance(module, ax.nn.ConvTranspose1d | ax.nn.ConvTranspose2d | ax.nn.ConvTranspose3d))
    weight = getattr(module, name)
    delattr(module, name)
    module.register_parameter(f"{name}_orig", weight)
    for part, size in (("_u", weight.shape[dim]), ("_v", weight.size // weight.shape[dim])):
        module.register_buffer(name + part, normalize(weight.new_zeros(size).normal_(), 2, 0, eps))
    _SpectralNorm(name, n_power_iterations, eps, dim).attach(module)
    vars(module)[name] = weight.detach()  # so that an initialiser that comes next reaches the parameter
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Undo `spectral_norm`, keeping the present weight."""
    return _SpectralNorm.detach(module, name)
