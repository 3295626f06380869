"""The backward graph as Graphviz text."""

from __future__ import annotations

from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.tape import Leaf, TapeNode, reachable
from arrayx._core.tracers import edge_of


def _quoted(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\n", "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


def _described(x: Array) -> str:
    return f"{x.dtype.name} {x.shape}"


def _attributes(node: TapeNode) -> str:
    variable = node.variable if isinstance(node, Leaf) else None
    if variable is None:
        return f"label={_quoted(node.name())}"
    return f"label={_quoted(node.name(), _described(variable))}, style=filled, fillcolor=lightblue"


def to_dot(y: Array, /) -> str:
    """The graph that `y.backward()` would go through, in Graphviz's language. Arrows point as the data flowed."""
    if not isinstance(y, Array):
        raise TypeError(f"to_dot: expected an Array, not {type(y).__name__}")
    edge = edge_of(live(y))
    if edge is None:
        raise RuntimeError("to_dot: this array does not require grad, so it has no backward graph")
    nodes = sorted(reachable([edge[0]]), key=lambda node: node._number)
    names = {node._number: f"n{k}" for k, node in enumerate(nodes)}
    lines = ["node [shape=box];", *(f"{names[node._number]} [{_attributes(node)}];" for node in nodes)]
    lines.append(f"result [label={_quoted(_described(y))}, shape=ellipse];")
    for node in nodes:
        lines += [f"{names[source[0]._number]} -> {names[node._number]};" for source in node._edges if source]
    lines.append(f"{names[edge[0]._number]} -> result;")
    return "digraph backward {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
