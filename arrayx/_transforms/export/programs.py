"""`Exported`: calling a stored program with arrays."""

from __future__ import annotations

import contextlib
import io
import json
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from arrayx._api.arguments.operands import as_array
from arrayx._api.interop.saving import File, decoded
from arrayx._base import dtypes, trees
from arrayx._base.caches import Cache
from arrayx._base.devices import Device
from arrayx._base.optional import optional
from arrayx._base.shapes import Spec
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import bind, common_device, on_device
from arrayx._core.modes import current_device, modes
from arrayx._core.payloads import from_host
from arrayx._ir.function import Function
from arrayx._prims.foreign_functions import alone, jax_call
from arrayx._transforms.calls import call
from arrayx._transforms.export import archive, functions
from arrayx._transforms.staging import Staged, apart
from arrayx._xla.options import configured
from arrayx._xla.serialising import Deserialised, Findings, jax_version, serialised


class _Slot:
    """The place of an array among the arguments or the results."""

    def __init__(self, node: dict[str, Any]) -> None:
        self.index = int(node["array"])


class _Tree(NamedTuple):
    leaves: list[Any]
    structure: trees.Structure


def _tree(node: Any, count: int) -> _Tree:
    tree = _Tree(*trees.flatten(decoded(node, _Slot)))
    if [leaf.index for leaf in tree.leaves if isinstance(leaf, _Slot)] != list(range(count)):
        raise ValueError("the manifest does not list the arrays of the program")
    return tree


def _shown(x: Spec | Array) -> str:
    return f"{x.dtype.name}[{', '.join(map(str, x.shape))}]"


def _same(given: Any, fixed: Any) -> bool:
    given = given.item() if isinstance(given, np.generic) else given
    return isinstance(given, type(fixed)) and (given == fixed or (given != given and fixed != fixed))


class Exported:
    """A program from `export` or `load_exported`. It is called like the function that it was made from.

    It runs on the device of its arguments, on the tape, and under `grad`, `vmap` and `compile`.
    """

    def __init__(self, contents: archive.Contents, /) -> None:
        self._contents = contents
        self._stored = stored = Deserialised(
            contents.programs,
            contents.checks,
            contents.vjp_order,
            contents.constraints,
            contents.has_foreign_code,
            len(contents.weights),
        )
        self._arguments = _tree(contents.arguments, len(stored.arguments))
        self._results = _tree(contents.results, stored.result_count)
        if [Spec(x.shape, dtypes.BY_NUMPY[x.dtype]) for x in contents.weights] != stored.weights:
            raise ValueError("the weights are not those of the program")
        self._weights: dict[Device, list[Array]] = {}
        self._bodies: Cache[tuple[Spec, ...], Function] = Cache(256)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arrays = self._arrays(args, kwargs)
        device = common_device("Exported", arrays) if arrays else current_device()
        specs = tuple([Spec(x.shape, x.dtype) for x in arrays])
        body = self._bodies.get(specs) or self._bodies.put(specs, self._body(specs))
        operands = [*self._weights_on(device), *[on_device(x, device) for x in arrays]]
        operands = operands or [scalar(0, dtypes.bool, device)]  # to say which device
        if modes.trace is None:
            results = bind(call, operands, {"body": body})
        else:
            results = jax_call.results_of(*operands, foreign=self._stored.foreign)
        leaves, structure = self._results
        return trees.unflatten(structure, [results[y.index] if type(y) is _Slot else y for y in leaves])

    def _paths(self) -> list[str]:
        args, kwargs = self._arguments.structure[2]
        return [*trees.paths(args, "args"), *trees.paths(kwargs, "kwargs")]

    def _arrays(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Array]:
        leaves, structure = self._arguments
        given = trees.matching(structure, (args, kwargs), "Exported: the arguments, as (args, kwargs),")
        arrays = []
        for k, (value, leaf) in enumerate(zip(given, leaves)):
            if type(leaf) is not _Slot:
                if not _same(value, leaf):
                    raise ValueError(
                        f"Exported: {self._paths()[k]} was fixed at export as {leaf!r}, and is {value!r:.60}; "
                        "export a number that changes as a 0-d array"
                    )
            elif isinstance(value, Array | np.ndarray | np.generic):
                arrays.append(as_array(value, "Exported"))
            else:
                raise TypeError(f"Exported: {self._paths()[k]} must be an array, not {type(value).__name__}")
        return arrays

    def _body(self, specs: Sequence[Spec]) -> Function:
        stored = self._stored
        paths = [path for path, leaf in zip(self._paths(), self._arguments.leaves) if type(leaf) is _Slot]
        for path, x, wanted in zip(paths, specs, stored.arguments):
            sizes = [(n, m) for n, m in zip(x.shape, wanted.shape) if type(m) is int]
            if (
                x.dtype is not wanted.dtype
                or len(x.shape) != len(wanted.shape)
                or any(n != m for n, m in sizes)
            ):
                error = ValueError if x.dtype is wanted.dtype else TypeError
                raise error(f"Exported: {path} must be {_shown(wanted)}, and is {_shown(x)}")
        try:
            return alone(stored.foreign, (*stored.weights, *specs) or (Spec((), dtypes.bool),))
        except ValueError as error:
            pairs = zip(paths, specs, stored.arguments)
            listed = "; ".join(
                f"{path} must be {_shown(wanted)}, and is {_shown(x)}" for path, x, wanted in pairs
            )
            assumed = "".join(f", and {constraint}" for constraint in self._contents.constraints)
            raise ValueError(
                f"Exported: the sizes do not fit: {listed}. Each name stands for one size, of at least 1{assumed}"
            ) from error

    def _weights_on(self, device: Device) -> list[Array]:
        if device not in self._weights:
            with apart():
                self._weights[device] = [from_host(x, device) for x in self._contents.weights]
        return self._weights[device]

    def save(self, file: File, /) -> None:
        """Write the program and its weights to one file. A path is replaced atomically."""
        archive.write(self._contents, file)

    def stablehlo(self, platform: str | None = None) -> str:
        """The program for "cpu" or "cuda" as text; by default, for the first platform that it was exported for."""
        return self._stored.text(platform)

    def __reduce__(self) -> tuple[Any, ...]:
        self.save(stream := io.BytesIO())
        return load_exported, (io.BytesIO(stream.getvalue()),)

    def __deepcopy__(self, memo: object) -> Exported:
        return self  # it never changes

    def __repr__(self) -> str:
        arguments = ", ".join(map(_shown, self._stored.arguments))
        return f"<Exported program of ({arguments}) for {' and '.join(self._contents.programs)}>"


def lowered(contents: archive.Contents, function: Function, platforms: Sequence[str]) -> archive.Contents:
    """The contents with the programs that this JAX makes of a function."""
    staged, findings, weights = Staged.of("export", function), Findings(), len(contents.weights)
    programs = {
        name: configured(partial(serialised, staged, weights, name, contents.vjp_order, findings))
        for name in platforms
    }
    return contents._replace(
        programs=programs,
        checks=findings.checks,
        has_foreign_code=findings.has_foreign_code,
        jax=jax_version(),
    )


def load_exported(file: File, /) -> Exported:
    """Read what `Exported.save` wrote. Nothing is unpickled, and no Python from the file runs.

    The file is still a program, which XLA compiles and runs: load only what you trust.
    """
    optional("flatbuffers", "load_exported", "export")
    contents = archive.read(file)
    if contents.function is not None and contents.jax != jax_version():
        # Another JAX may lack a kernel that the programs call. A function from a later arrayx leaves them as they are.
        with contextlib.suppress(LookupError, TypeError, ValueError, RuntimeError):
            function = functions.decoded(json.loads(contents.function), tuple(contents.constraints))
            contents = lowered(contents, function, list(contents.programs))
    try:
        return Exported(contents)
    except Exception as error:  # MLIR's reader may raise anything for what it does not know
        versions = f"it was exported with JAX {contents.jax}, and this is {jax_version()}"
        raise archive.unreadable(file, f"its program cannot be used ({error!r}); {versions}") from error
