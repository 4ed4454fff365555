"""Give subgraphs the inputs and outputs that the runtimes need."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from converter.building.builder import Builder
from converter.building.emitter import Session
from converter.building.indexing import slice_axis
from converter.building.verbatim import copy_of, empty_tensor
from converter.ir import Graph, Node, Shape, Value, compatible
from converter.passes.plain_values import without_symbols


def fix_boundaries(graphs: list[Graph], session: Session, kept: Collection[Node] = ()) -> None:
    for graph in graphs:
        _compute_empty_constants(graph, session)
    _name_outputs(graphs[0], session)
    for graph in graphs:
        for node in (node for node in graph.nodes if node.subgraphs and node not in kept):
            (_fix_if if node.op == "IF" else _fix_while)(node, session)
        _separate_operands(graph, session, kept)


def _separate_operands(graph: Graph, session: Session, kept: Collection[Node]) -> None:
    """WHILE and IF share no operand with an ordinary op.

    onert would free a computed one after the last ordinary op that reads it, and would mix up constant ones.
    """
    if not any(node.subgraphs for node in graph.nodes):
        return
    shared = {value for node in graph.nodes if not node.subgraphs for value in node.inputs}
    shared.difference_update(graph.inputs)
    nodes, graph.nodes = graph.nodes, []
    builder = _appending_to(graph, session)
    copies: dict[Value | None, Value] = {}
    for node in nodes:
        if node.subgraphs and node not in kept:
            for value in node.inputs:
                if value and value in shared and value not in copies:
                    copies[value] = copy_of(builder, value) if value.data is None else without_symbols(value)
            node.inputs = [copies.get(value, value) for value in node.inputs]
        graph.nodes.append(node)


def _fix_if(node: Node, session: Session) -> None:
    # luci refuses an IF with no operand, so the condition doubles as one.
    if len(node.inputs) == 1 and (condition := node.inputs[0]):
        node.inputs.append(condition)
        for branch in node.subgraphs.values():
            branch.inputs.append(Value("unused", "BOOL", condition.shape))
    for branch in node.subgraphs.values():
        for index, (value, result) in enumerate(zip(branch.outputs, node.outputs, strict=True)):
            if value.shape is not None and without_symbols(value).shape != without_symbols(result).shape:
                _loosen_output(branch, index, result.shape, session)
        # LiteRT computes these while it prepares a branch, and then loses them if they are its outputs.
        early = {value for inner in branch.nodes for value in inner.inputs if value is None or value.data is not None}
        for inner in branch.nodes:
            if inner.op == "SHAPE" or early.issuperset(inner.inputs):
                early.update(inner.outputs)
        _separate_outputs(branch, session, early)


def _fix_while(node: Node, session: Session) -> None:
    cond, body = node.subgraphs["cond"], node.subgraphs["body"]
    variables = list(zip(node.inputs, body.inputs, body.outputs, strict=True))
    for index, (initial, _, returned) in enumerate(variables):
        if initial and not compatible(initial.shape, returned.shape):
            _loosen_output(body, index, node.outputs[index].shape, session)
    _separate_outputs(cond, session)
    _separate_outputs(body, session, may_pass_on=True)
    if any(_may_step_between_0_and_1(*values) for values in variables):
        # LiteRT mistakes that step for a loop of fixed shapes. A variable that goes from 1 element to 2 tells it.
        builder = _appending_to(body, session)
        session.name = "shapes_change"
        node.inputs.append(builder.int32([0]))
        for values in (node.outputs, cond.inputs, body.inputs):
            values.append(builder.value(session.name, "INT32", (-1,)))
        body.outputs.append(slice_axis(builder, builder.concat([body.inputs[-1]] * 2, 0), 0, None, 2))


def _may_step_between_0_and_1(initial: Value | None, given: Value, returned: Value) -> bool:
    """Whether a loop variable's first dim may be 0 on entry and 1 after the first iteration, or the other way round."""
    if not (initial and initial.shape and given.shape and returned.shape) or given.shape[0] == returned.shape[0]:
        return False
    source: Node | None = getattr(returned, "producer", None)
    only_grows = source is not None and source.op == "CONCATENATION" and given in source.inputs
    return initial.shape[0] <= 0 or (initial.shape[0] == 1 and not only_grows)


def _appending_to(graph: Graph, session: Session) -> Builder:
    builder = Builder(session)
    builder.sink = graph.nodes
    return builder


def _loosen_output(graph: Graph, index: int, shape: Shape, session: Session) -> None:
    """luci holds a subgraph to the shapes that it infers, so a dim that may differ must be unknown to it as well."""
    graph.outputs[index] = copy_of(_appending_to(graph, session), graph.outputs[index], loosely=True)
    graph.outputs[index].shape = shape


def _separate_outputs(
    graph: Graph, session: Session, unfit: Collection[Value | None] = (), may_pass_on: bool = False
) -> None:
    """Each output gets a tensor of its own. LiteRT overwrites a variable that a body returns in another's place."""
    builder = _appending_to(graph, session)
    taken = {*graph.inputs, *unfit}
    for index, value in enumerate(graph.outputs):
        if (value in taken or value.data is not None) and not (may_pass_on and value is graph.inputs[index]):
            graph.outputs[index] = copy_of(builder, value)
        taken.add(value)


def _name_outputs(graph: Graph, session: Session) -> None:
    """The importer marks each output with an IDENTITY node. Its source takes the name, if it is free to."""
    sources = {node.outputs[0]: node.inputs[0] for node in graph.nodes if node.op == "IDENTITY"}
    graph.nodes = [node for node in graph.nodes if node.op != "IDENTITY"]
    builder = _appending_to(graph, session)
    inputs = set(graph.inputs)
    # onert reuses the memory of an output that a later op reads.
    taken = {*inputs, *(value for node in graph.nodes for value in node.inputs)}
    taken.update(value for value, count in Counter(sources.values()).items() if count > 1)
    for index, marked in enumerate(graph.outputs):
        value = sources[marked]
        assert value is not None
        if value.data is not None:
            value = Value(value.name, value.dtype, value.shape, value.data, value.quantization, value.extra)
        elif value in taken and not (value in inputs and value.name == marked.name):
            value = copy_of(builder, value)
        value.name = marked.name
        graph.outputs[index] = value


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
