"""The parts of PyTorch that arrayx lacks. They can be imported and asked about, and raise when they are used."""

from __future__ import annotations

import contextlib
import multiprocessing
from collections.abc import Callable
from typing import Any

from arrayx.torch._names import constant, lacking, submodule, taken

SEVERAL = "to train on several devices, put the model on an arrayx.sharding.Mesh"
_EXPORT = "arrayx.export writes a portable program"
NO = constant(False, "False: arrayx does not have this.")


def _unchanged(function: Any = None, *args: Any, **options: Any) -> Callable[..., Any]:
    """A decorator that only PyTorch's compilers read."""
    return function if callable(function) else _unchanged


def _labelled(name: str, args: Any = None) -> contextlib.AbstractContextManager[None]:
    """A label that only PyTorch's profiler reads."""
    return contextlib.nullcontext()


def register(torch: str) -> None:
    def absent(name: str, names: str, way: str, parent: str = torch, /, **members: Any) -> str:
        return submodule(
            parent, name, f"Not available: {way}.", **lacking(f"{parent}.{name}", names, way), **members
        )

    absent("onnx", "export", _EXPORT, is_in_onnx_export=NO)
    absent("export", "export save load", _EXPORT)
    absent(
        "jit",
        "script script_method trace trace_module save load freeze ScriptModule",
        f"arrayx.compile makes a function fast, and {_EXPORT}",
        **dict.fromkeys(("is_scripting", "is_tracing"), NO),
        **dict.fromkeys(("ignore", "unused", "export"), _unchanged),
    )
    distributed = absent(
        "distributed",
        """init_process_group destroy_process_group new_group get_rank get_world_size barrier broadcast reduce
        all_reduce all_gather gather scatter reduce_scatter send recv ReduceOp""",
        SEVERAL,
        is_available=NO,
        is_initialized=NO,
    )
    absent("fsdp", "FullyShardedDataParallel fully_shard", SEVERAL, distributed)
    absent("multiprocessing", "spawn", SEVERAL, **taken(multiprocessing, " ".join(multiprocessing.__all__)))
    absent(
        "hub",
        "load load_state_dict_from_url download_url_to_file",
        "download the file, and pass it to torch.load",
    )
    absent("fx", "symbolic_trace GraphModule Tracer", "arrayx.dispatch_hook sees and replaces operations")
    absent("quantization", "quantize_dynamic prepare convert", "for less memory, cast the model to bfloat16")
    way = "arrayx.nn.summary counts a model's operations, and arrayx.xla.stats() its programs"
    absent("profiler", "profile schedule ProfilerActivity", way, record_function=_labelled)
    submodule(torch, "compiler", "Hints to PyTorch's compiler.", disable=_unchanged, is_compiling=NO)
    submodule(torch, "version", "What PyTorch was built with: nothing here.", cuda=None, hip=None)
    for name in ("mps", "xpu"):
        submodule(torch, name, "A back end that arrayx does not have.", is_available=NO)
