"""Give subgraphs the inputs and outputs that the runtimes need."""

from __future__ import annotations

from collections.abc import Collection

from converter.building.builder import Builder
from converter.building.emitter import Session
from converter.building.verbatim import copy_of, empty_tensor
from converter.ir import Graph, Node, Value
from converter.passes.plain_values import without_symbols


def fix_boundaries(graphs: list[Graph], session: Session, kept: Collection[Node] = ()) -> None:
    for graph in graphs:
        _compute_empty_constants(graph, session)
    _name_outputs(graphs[0], session)
    for node in (node for graph in graphs for node in graph.nodes if node not in kept):
        if node.op == "IF" and len(node.inputs) == 1:
            # luci refuses an IF with no operand, so the condition doubles as one.
            node.inputs *= 2
            for branch in node.subgraphs.values():
                branch.inputs.append(Value("unused", "BOOL", node.inputs[0].shape if node.inputs[0] else ()))
        for role, callee in node.subgraphs.items():
            if node.op == "IF":
                _loosen_outputs(callee, node, session)
            _separate_outputs(callee, session, role == "body")


def _appending_to(graph: Graph, session: Session) -> Builder:
    builder = Builder(session)
    builder.sink = graph.nodes
    return builder


def _loosen_outputs(branch: Graph, node: Node, session: Session) -> None:
    """luci takes an IF's shapes from one branch, so a dim in which the branches differ must be unknown in both."""
    builder = _appending_to(branch, session)
    for index, (value, result) in enumerate(zip(branch.outputs, node.outputs, strict=True)):
        if value.shape is not None and without_symbols(value).shape != without_symbols(result).shape:
            branch.outputs[index] = copy_of(builder, value, loosely=True)
            branch.outputs[index].shape = result.shape


def _separate_outputs(graph: Graph, session: Session, is_body: bool) -> None:
    """Each output gets a tensor of its own. LiteRT overwrites a variable that a body returns in another's place."""
    builder = _appending_to(graph, session)
    taken = set(graph.inputs)
    for index, value in enumerate(graph.outputs):
        if (value in taken or value.data is not None) and not (is_body and value is graph.inputs[index]):
            graph.outputs[index] = copy_of(builder, value)
        taken.add(value)


def _name_outputs(graph: Graph, session: Session) -> None:
    """The importer marks each output with an IDENTITY node. Its source takes the name, if it is free to."""
    sources = {node.outputs[0]: node.inputs[0] for node in graph.nodes if node.op == "IDENTITY"}
    graph.nodes = [node for node in graph.nodes if node.op != "IDENTITY"]
    builder = _appending_to(graph, session)
    taken = set(graph.inputs)
    for index, marked in enumerate(graph.outputs):
        value = sources[marked]
        assert value is not None
        if value.data is not None:
            value = Value(value.name, value.dtype, value.shape, value.data, value.quantization, value.extra)
        elif value in taken and value.name != marked.name:
            value = copy_of(builder, value)
        value.name = marked.name
        graph.outputs[index] = value
        taken.add(value)


def _compute_empty_constants(graph: Graph, session: Session) -> None:
    """A file cannot say that an empty tensor is a constant, and onert crashes on one that nothing computes."""
    used = [value for node in graph.nodes for value in node.inputs] + graph.outputs
    empty = [
        value for value in used if value and value.data is not None and not value.data.nbytes and value.extra is None
    ]
    if empty:
        builder = Builder(session)
        made: dict[Value | None, Value] = {value: empty_tensor(builder, value) for value in dict.fromkeys(empty)}
        for node in graph.nodes:
            node.inputs = [made.get(value, value) for value in node.inputs]
        graph.outputs = [made.get(value, value) for value in graph.outputs]
        graph.nodes[:0] = builder.graph.nodes
