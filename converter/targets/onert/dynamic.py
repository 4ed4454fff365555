"""Which tensors onert holds to be dynamic when it prepares a model.

It works out a static tensor's shape then, from the inputs' shapes. A dynamic one keeps the shape that the file declares
until its op runs, and makes dynamic whatever is computed from it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from converter.ir import Graph, Node, Value, is_static
from converter.ir.extents import Extents
from converter.targets.limit import Survey, by_op
from converter.targets.operands import is_constant

# Unless these operands are constant, the result is dynamic.
_SHAPE_OPERANDS = by_op(
    {
        "FILL SPLIT": slice(0, 1),
        "RANGE": slice(0, 3),
        "ARG_MAX ARG_MIN BROADCAST_TO EXPAND_DIMS PAD PADV2 RESHAPE RESIZE_BILINEAR TILE TRANSPOSE": slice(1, 2),
        "SLICE STRIDED_SLICE": slice(1, 4),
    }
)
# A value, and those that are dynamic if it is.
_Flow = tuple[Value | None, list[Value]]


class Dynamism(NamedTuple):
    # For a loop it depends on the inputs' shapes, so there are two answers.
    possibly: set[Value]
    surely: set[Value]
    # Also once circle2circle has folded the SHAPEs of static tensors.
    lastingly: set[Value]


def has_computed_shape(node: Node) -> bool:
    return not all(map(is_constant, node.inputs[_SHAPE_OPERANDS.get(node.op, slice(0))]))


def dynamism(survey: Survey) -> Dynamism:
    sources = [node for _, node in survey.each(" ".join(_SHAPE_OPERANDS)) if has_computed_shape(node)]
    seeds = [value for node in sources for value in node.outputs]
    loops = [node for _, node in survey.each("WHILE") if "body" in node.subgraphs]
    unsteady = [value for node in loops if _may_change_shapes(node) for value in _variables(node)]
    if not seeds and not unsteady:
        return Dynamism(set(), set(), set())
    flows = [flow for graph in survey.graphs for node in graph.nodes for flow in _flows(node)]
    # If one variable comes back other than it went in, onert makes them all dynamic.
    spreads: list[_Flow] = []
    for node in loops:
        variables = _variables(node)
        spreads += ((value, variables) for value in (*node.inputs, *node.subgraphs["body"].outputs))
    fixed = (node for _, node in survey.each("SHAPE") if all(x and is_static(x.shape) for x in node.inputs))
    folded = {value for node in fixed for value in node.outputs}
    lasting = [value for node in sources if folded.isdisjoint(node.inputs) for value in node.outputs]
    return Dynamism(_reached(seeds + unsteady, flows + spreads), _reached(seeds, flows), _reached(lasting, flows))


def sizing_inputs(survey: Survey) -> dict[Value | None, int]:
    """For each value, one bit for each input of open size that it is computed from, through tensors of open size."""
    inputs = [value for value in survey.module.main.inputs if not is_static(value.shape)]
    flows = [flow for graph in survey.graphs for node in graph.nodes for flow in _flows(node)] if inputs else []
    bits: dict[Value | None, int] = {value: 1 << number for number, value in enumerate(inputs)}
    # Earlier values and inner graphs go first, so that a value is not visited again for each input.
    order = [value for graph in reversed(survey.graphs) for value in _computed(graph)]
    turns, following = {value: turn for turn, value in enumerate(order)}, _by_source(flows)
    pending = sorted(map(turns.__getitem__, inputs))
    while pending:
        source = order[heappop(pending)]
        for value in (value for targets in following.get(source, ()) for value in targets):
            if bits[source] & ~bits.get(value, 0) and not is_static(value.shape):
                bits[value] = bits.get(value, 0) | bits[source]
                heappush(pending, turns[value])
    return bits


def _computed(graph: Graph) -> list[Value]:
    return [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]


def extents(survey: Survey) -> Extents:
    return Extents(survey.entries)


def may_be_resized(survey: Survey, value: Value | None) -> bool:
    """Whether onert sizes the tensor as it runs, on some call at least."""
    return value is not None and (not is_static(value.shape) or value in survey.once(dynamism).possibly)


def is_same_size(first: Value, second: Value) -> bool:
    """Only symbols can show that for unknown dims."""
    return first.shape is not None and first.shape == second.shape and -1 not in first.shape


def _may_change_shapes(loop: Node) -> bool:
    body = loop.subgraphs["body"]
    return any(
        first and returned is not given and not is_same_size(first, returned)
        for first, given, returned in zip(loop.inputs, body.inputs, body.outputs, strict=False)
    )


def _variables(loop: Node) -> list[Value]:
    return [value for graph in loop.subgraphs.values() for value in graph.inputs]


def _flows(node: Node) -> Iterator[_Flow]:
    if not node.subgraphs:
        yield from ((value, node.outputs) for value in node.inputs)
    for role, graph in node.subgraphs.items():
        operands = node.inputs[node.op == "IF" :]
        yield from ((value, [inner]) for value, inner in zip(operands, graph.inputs, strict=False))
        # An IF's results take after the first branch alone.
        if role not in ("cond", "else"):
            yield from ((inner, [value]) for inner, value in zip(graph.outputs, node.outputs, strict=False))


def _by_source(flows: Iterable[_Flow]) -> dict[Value | None, list[list[Value]]]:
    following: dict[Value | None, list[list[Value]]] = {}
    for source, targets in flows:
        following.setdefault(source, []).append(targets)
    return following


def _reached(seeds: list[Value], flows: Iterable[_Flow]) -> set[Value]:
    following = _by_source(flows if seeds else ())
    pending, dynamic, followed = list(seeds), set(), set()
    while pending:
        dynamic.add(value := pending.pop())
        for targets in following.pop(value, ()):
            if id(targets) not in followed:
                followed.add(id(targets))
                pending += targets
    return dynamic
