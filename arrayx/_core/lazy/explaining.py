"""The pending graph of a value, in words."""

from __future__ import annotations

from functools import partial

from arrayx._base.settings import COMPILE
from arrayx._base.shapes import Spec
from arrayx._core.lazy import evaluation
from arrayx._core.lazy.graph import Node, topological
from arrayx._core.lazy.numbering import Numbering
from arrayx._xla.options import configured, options_for
from arrayx._xla.signature import Signature


def _typed(spec: Spec | tuple[Spec, ...]) -> str:
    return f"{spec.dtype.name}{list(spec.shape)}" if isinstance(spec, Spec) else ", ".join(map(_typed, spec))


def _listing(nodes: list[Node], names: dict[Node, str]) -> list[str]:
    lines = []
    for node in nodes:
        assert node.op is not None
        for arg in node.args:
            if arg not in names:
                names[arg] = f"%{len(names)}"
                lines.append(f"  {names[arg]} = {'input' if arg.shape else 'scalar'}: {_typed(arg.spec)}")
        names[node] = f"%{len(names)}"
        arguments = [
            *(names[arg] for arg in node.args),
            *(f"{key}={value}" for key, value in node.params.items()),
        ]
        lines.append(f"  {names[node]} = {node.op.prim.name}({', '.join(arguments)}): {_typed(node.spec)}")
    return lines


def explained(target: Node, optimized: bool) -> str:
    device = target.device
    with evaluation.lock:
        order = topological([target])
        lines = [f"{len(order)} pending operations on {device}."]
        names: dict[Node, str] = {}
        for on_numpy, nodes in evaluation.stages(order):
            graph, inside = Numbering(nodes), set(nodes)
            needed = {target, *(arg for node in order if node not in inside for arg in node.args)}
            outputs = tuple(k for k, node in enumerate(nodes) if node in needed) or (len(nodes) - 1,)
            program_key = graph.program_key(outputs)
            missing = sorted({op.prim.name for op, _, _ in graph.instructions if op.prim.xla is None})
            reason = (
                f"XLA cannot express {', '.join(missing)}" if missing else f"ARRAYX_COMPILE={COMPILE.get()}"
            )
            place = f"the NumPy kernels, because {reason}" if on_numpy else "XLA"
            lines += ["", f"These run on {place}:", *_listing(nodes, names)]
            if missing:
                continue
            signature = Signature(program_key)
            lowered = configured(partial(signature.lowered, device))
            lines += ["", "StableHLO:", lowered.as_text()]
            if optimized:
                chosen = options_for(device, signature.has_foreign_code)
                lines += ["As XLA compiles it:", configured(partial(lowered.compile, chosen)).as_text()]
    return "\n".join(lines)
