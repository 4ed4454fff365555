"""IR to Graphviz's DOT language, with a cluster for each subgraph and a box for each op and its weights."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping

from converter.exporters.dumps import brief, costs, notation
from converter.exporters.dumps.elements import element_count
from converter.exporters.dumps.selection import shown_graphs
from converter.ir import Graph, Module, Node, Value

_HEADER = """digraph model {
  graph [compound=true, fontname="Helvetica-Bold", fontsize=11, labeljust=l, nodesep=0.3, ranksep=0.35]
  node [shape=box, style="filled,rounded", fillcolor="#dbe9f8", color="#55606b", height=0.3]
  node [fontname=Helvetica, fontsize=10]
  edge [color="#55606b", arrowsize=0.7, fontname=Helvetica, fontsize=9]"""
_STYLES = {
    "input": 'style=filled, fillcolor="#d9f0d5"',
    "output": 'style=filled, fillcolor="#fbe3cf"',
    "constant": 'style=filled, fillcolor=white, color="#b8bfc6"',
    "broken": 'style="filled,dashed", fillcolor="#fbd5d5"',
    "caller": 'fillcolor="#e7dbf6", penwidth=1.5',
}
# The ops that do the arithmetic stand out from those that only move data.
_FILLS = {
    **dict.fromkeys(("CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"), "#a9cdf2"),
    "DEPTHWISE_CONV_2D": "#c2dbf5",
    **dict.fromkeys(("RESHAPE", "TRANSPOSE", "SQUEEZE", "EXPAND_DIMS", "PAD", "SLICE", "STRIDED_SLICE"), "#eceff2"),
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE", "CAST"), "#faf3cd"),
}
_CALL = 'style=dashed, color="#7040b0", fontcolor="#7040b0", minlen=2'
_LONGEST_NAME = 40
_MOST_ELEMENTS = 4
_MOST_WEIGHTS = 4
# By an op's options and the types of its results, which decide the options that matter.
_OptionLines = dict[object, list[str]]


def export_dot(module: Module, graph: Graph | None = None) -> str:
    """The whole model, or `graph` and what it calls."""
    labels = notation.labels("@", module.all_graphs())
    numbers = {other: number for number, other in enumerate(labels)}
    lines = [_HEADER]
    calls: list[str] = []
    options: _OptionLines = {}
    for shown in shown_graphs(module, graph):
        prefix = f"g{numbers[shown]}"
        lines.append(f"  subgraph cluster_{numbers[shown]} {{")
        lines.append(
            f'    graph [label={_label(labels[shown])}, style="filled,rounded", fillcolor="#f7f8fa", color="#b8bfc6"]'
        )
        lines += [f"    {line}" for line in _cluster(shown, prefix, options)]
        lines.append("  }")
        for position, node in enumerate(shown.nodes):
            calls += _calls(node, f"{prefix}_op{position}", numbers) if node.subgraphs else ()
    return "\n".join([*lines, *calls, "}\n"])


def _label(*lines: str) -> str:
    """Graphviz reads backslashes and HTML entities in a label."""
    text = "\n".join(lines).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n")
    return f'"{text}"'


def _name(value: Value) -> str:
    name = value.name
    return notation.escaped(name if len(name) <= _LONGEST_NAME else "..." + name[3 - _LONGEST_NAME :])


def _type(value: Value) -> str:
    return notation.type_text(value.dtype, value.shape)


def _drawn_nodes(graph: Graph) -> tuple[list[tuple[int, Node]], dict[Value, Value]]:
    """An op that only widens a weight is a part of that weight, unless its result is an output."""
    unpacked = costs.unpacked_weights(graph)
    if not unpacked.keys().isdisjoint(graph.outputs):
        unpacked = {}
    return [(at, node) for at, node in enumerate(graph.nodes) if unpacked.keys().isdisjoint(node.outputs)], unpacked


def _cluster(graph: Graph, prefix: str, options: _OptionLines) -> list[str]:
    lines = []
    sources: dict[Value, str] = {}
    # What an edge says of its value, where the box that it starts from does not.
    captions: dict[Value, str] = {}

    def link(value: Value, target: str, operand: str) -> None:
        if value not in sources:
            sources[value] = f"{prefix}_t{len(sources)}"
            lines.append(f"{sources[value]} [{_leaf(value)}]")
        caption = f"{captions.get(value, '')} {operand}".strip()
        lines.append(f"{sources[value]} -> {target}" + (f" [label={_label(' ' + caption)}]" if caption else ""))

    for position, value in enumerate(graph.inputs):
        source = sources[value] = f"{prefix}_in{position}"
        lines.append(f"{source} [label={_label(f'in {position}: {_name(value)}', _type(value))}, {_STYLES['input']}]")
    nodes, unpacked = _drawn_nodes(graph)
    for position, node in nodes:
        for value in node.outputs:
            sources[value] = f"{prefix}_op{position}"
            captions[value] = _type(value) if len(node.outputs) == 1 else f"{_name(value)} {_type(value)}"
    for position, node in nodes:
        target = f"{prefix}_op{position}"
        operands = {at: unpacked.get(value, value) for at, value in enumerate(node.inputs) if value}
        weights = {at: value for at, value in operands.items() if notation.holds_data(value) and value not in sources}
        lines.append(f"{target} [{_box(position, node, weights, options)}]")
        for at, value in operands.items():
            if at not in weights:
                link(value, target, f"#{at}" if at or len(operands) - len(weights) > 1 else "")
    for position, value in enumerate(graph.outputs):
        lines.append(f"{prefix}_out{position} [label={_label(f'out {position}: {_name(value)}')}, {_STYLES['output']}]")
        link(value, f"{prefix}_out{position}", "")
    # Graphviz leaves out a cluster that holds nothing.
    return lines or [f'{prefix}_empty [label="empty", shape=plaintext, style=solid]']


def _box(position: int, node: Node, weights: Mapping[int, Value], options: _OptionLines) -> str:
    """The results' names would make every box wide, so they are its tooltip."""
    words = [f"{position}  {notation.op_text(node.op, node.custom_code)}"]
    if (key := (notation.options_key(node), *[value.dtype for value in node.outputs])) not in options:
        text = " ".join(brief.option_words(node))
        options[key] = textwrap.wrap(text, _LONGEST_NAME, max_lines=3, placeholder=" ...")
    words += options[key]
    shown = [_few_numbers(value) or _type(value) for value in list(weights.values())[:_MOST_WEIGHTS]]
    if len(weights) > _MOST_WEIGHTS:
        shown.append(f"and {len(weights) - _MOST_WEIGHTS} more")
    if text := "  ".join(shown).replace(", ", ","):
        words += textwrap.wrap(text, _LONGEST_NAME) if len(text) > _LONGEST_NAME else [text]
    style = _STYLES["caller"] if node.subgraphs else f'fillcolor="{_FILLS[node.op]}"' if node.op in _FILLS else ""
    names = [notation.short_name(value.name) for value in node.outputs[:_MOST_WEIGHTS]]
    return ", ".join(filter(None, (f"label={_label(*words)}", f"tooltip={_label(*names)}", style)))


def _few_numbers(value: Value) -> str:
    is_few = value.dtype != "STRING" and 0 < (element_count(value) or 0) <= _MOST_ELEMENTS
    return notation.constant_text(value) if is_few else ""


def _leaf(value: Value) -> str:
    """A value that no op makes. Only a few numbers fit in its box."""
    content = _few_numbers(value) if notation.holds_data(value) else notation.origin(value)
    words = filter(None, (_name(value), f"{_type(value)} = {content}" if content else _type(value)))
    return f"label={_label(*words)}, {_STYLES['broken' if content in ('missing', 'undefined') else 'constant']}"


def _first_box(graph: Graph) -> str:
    return next((f"op{position}" for position, _ in _drawn_nodes(graph)[0]), "empty")


def _calls(node: Node, source: str, numbers: Mapping[Graph, int]) -> list[str]:
    lines = []
    for role, callee in node.subgraphs.items():
        if callee in numbers:
            anchor = "in0" if callee.inputs else "out0" if callee.outputs else _first_box(callee)
            prefix = f"g{numbers[callee]}_"
            # An edge cannot end at the border of the cluster that it starts in.
            border = "" if source.startswith(prefix) else f"lhead=cluster_{numbers[callee]}, "
            lines.append(f"  {source} -> {prefix}{anchor} [label={_label(' ' + role)}, {border}{_CALL}]")
        else:
            lines.append(f"  {source}_{role} [label={_label(notation.escaped(callee.name))}, {_STYLES['broken']}]")
            lines.append(f"  {source} -> {source}_{role} [label={_label(' ' + role)}, {_CALL}]")
    return lines
