"""The pending graph of a value, in words."""

from __future__ import annotations

from functools import partial

from arrayx._backends.xla.options import configured, options_for
from arrayx._backends.xla.signature import Blueprint, Signature
from arrayx._base.devices import Device
from arrayx._base.shapes import Spec
from arrayx._lazy import buffers, evaluation, placement, programs
from arrayx._lazy.graph import Node
from arrayx._lazy.numbering import Numbering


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


def _why_numpy(nodes: list[Node], mode: str) -> str:
    if mode == "never":
        return "ARRAYX_COMPILE=never"
    ops = [node.op for node in nodes if node.op is not None]
    if missing := sorted({op.prim.name for op in ops if op.prim.xla is None}):
        return f"XLA cannot express {', '.join(missing)}"
    if faster := sorted({op.prim.name for op in ops if op.prefers_numpy}):
        return f"on the host they are faster at {', '.join(faster)}"
    return "a compiled program would gain too little"


def _placement(blueprint: Blueprint, device: Device, mode: str, work: float) -> str:
    if mode == "always":
        return (
            f"XLA, because {'ARRAYX_COMPILE=always' if device._host else 'nothing else reaches this device'}"
        )
    candidate = programs.outlook(blueprint, device)
    if candidate is None:
        return "XLA, because this program is compiled already"
    figures = f"a run saves about {candidate.saving / 1e6:.2g} ms, and compiling costs {candidate.price / 1e6:.0f} ms"
    if candidate.pays(work):
        return f"XLA, because compiling pays now: {figures}"
    return f"the NumPy kernels, because compiling has not paid off after {candidate.runs} runs: {figures}"


def explained(target: Node, optimized: bool) -> str:
    device, mode = target.device, evaluation.mode_for(target.device)
    with evaluation.lock:
        order = evaluation.planned([target])
        work = sum(node.op.cost for node in order if node.op)
        stages = placement.stages(order, mode)
        lines = [f"{len(order)} pending operations on {device}."]
        names: dict[Node, str] = {}
        for on_numpy, nodes in stages:
            graph, inside = Numbering(nodes), set(nodes)
            needed = {target, *(arg for node in order if node not in inside for arg in node.args)}
            outputs = tuple(k for k, node in enumerate(nodes) if node in needed) or (len(nodes) - 1,)
            blueprint = graph.blueprint(outputs, (), buffers.layouts(graph.inputs, device))
            if on_numpy:
                place = f"the NumPy kernels, because {_why_numpy(nodes, mode)}"
            else:
                place = _placement(blueprint, device, mode, work)
            lines += ["", f"These run on {place}:", *_listing(nodes, names)]
            if any(op.prim.xla is None for op, _, _ in graph.instructions):
                continue
            signature = Signature(blueprint)
            lowered = configured(partial(signature.lowered, device))
            lines += ["", "StableHLO:", lowered.as_text()]
            if optimized:
                chosen = options_for(device, signature.has_foreign_code)
                lines += ["As XLA compiles it:", configured(partial(lowered.compile, chosen)).as_text()]
    return "\n".join(lines)
