"""How onert loads weights and plans memory.

Each back end plans from its own ops alone. Control flow and the model's outputs belong to another back end than the
ordinary ops, so a tensor is freed after the last ordinary op that reads it, whoever else still needs it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from converter.formats.flatbuffer.table_image import MAX_FLATBUFFER
from converter.ir import Graph, Node, Value
from converter.targets.limit import STOPS, WRONG, Place, Survey
from converter.targets.onert.table import ONERT
from converter.targets.operands import DATA_OPERAND, data, is_constant, operand, rank

_MAX_IO_RANK = 6
_MAY_BE_IDLE = frozenset(("ADD", "CAST", "RESHAPE", "SLICE", "SPLIT", "SQUEEZE", "STRIDED_SLICE"))
_MAX_READ_BYTES = 1 << 16


@ONERT.graph_limit(
    "", "offset-buffers", STOPS, "does not load weights that are stored by offset", code="target-storage"
)
def _offset_buffers(survey: Survey) -> Iterator[Place]:
    weights = {value.data for values in survey.values.values() for value in values if value.data}
    if survey.module.offset_buffers or sum([data.nbytes for data in weights]) > MAX_FLATBUFFER:
        yield survey.module.main, None, None


@ONERT.graph_limit("", "interface-rank", STOPS, "takes no input or output of over 6 dims", code="target-rank")
def _high_interface(survey: Survey) -> Iterator[Place]:
    main = survey.module.main
    return ((main, None, value) for value in main.inputs + main.outputs if rank(value) > _MAX_IO_RANK)


def _reread(graph: Graph, values: Collection[Value | None], readers: list[Node]) -> set[Value | None]:
    """Those of the values that one of these nodes reads, now or once circle2circle has removed what does nothing."""
    found: set[Value | None] = {value for node in readers for value in node.inputs if value in values}
    makers = [node for node in graph.nodes if node.op in _MAY_BE_IDLE and node.outputs and node.outputs[0] in values]
    if any(map(_does_nothing, makers)):
        idle = {node.outputs[0]: node for node in graph.nodes if node.op in _MAY_BE_IDLE and _does_nothing(node)}
        sources: dict[Value | None, Value | None] = {}
        for result, node in idle.items():
            sources[result] = sources.get(data(node), data(node))
        busy = (node for node in readers if not node.outputs or node.outputs[0] not in idle)
        roots = {sources.get(value, value) for node in busy for value in node.inputs}.difference(graph.inputs)
        found.update(value for value in values if sources.get(value, value) in roots)
    return found.difference([None, *graph.inputs])


def _does_nothing(node: Node) -> bool:
    x = operand(node, DATA_OPERAND.get(node.op, 0))
    if x is None or len(node.outputs) != 1 or (x.dtype, x.shape) != (node.outputs[0].dtype, node.outputs[0].shape):
        return False
    if x.dtype not in (ONERT.tensor_types or ()):
        return False  # No copy would help, and some of these types have no other than a CAST.
    if node.op == "ADD":
        addend = (other := operand(node, 1)) and other.data
        return bool(addend and addend.nbytes <= _MAX_READ_BYTES and not any(addend.read()))
    return node.op == "CAST" or all(is_constant(value) for value in node.inputs if value is not x)


@ONERT.graph_limit("", "reread-output", WRONG, "may overwrite an output that another op reads")
def _reread_outputs(survey: Survey) -> Iterator[Place]:
    for entry in survey.entries:
        outputs = dict.fromkeys(value for value in entry.outputs if value.data is None)
        yield from (
            (entry, None, value) for value in filter(_reread(entry, outputs, entry.nodes).__contains__, outputs)
        )


@ONERT.graph_limit("", "shared-constant", WRONG, "mixes up constants that are outputs and that ops read too")
def _shared_constants(survey: Survey) -> Iterator[Place]:
    for graph in survey.graphs:
        if constants := [value for value in dict.fromkeys(graph.outputs) if value.data is not None]:
            read = {value for node in graph.nodes for value in node.inputs}
            yield from ((graph, None, value) for value in constants if value in read)


@ONERT.graph_limit("WHILE IF", "shared-operand", WRONG, "may overwrite an operand of WHILE or IF that another op reads")
def _shared_operands(survey: Survey) -> Iterator[Place]:
    """It also mixes up a constant that both kinds of op read."""
    for graph, by_op in survey.nodes.items():
        if calls := by_op.get("WHILE", []) + by_op.get("IF", []):
            operands = {value for node in calls for value in node.inputs}
            shared = _reread(graph, operands, [node for node in graph.nodes if not node.subgraphs])
            yield from ((graph, node, value) for node in calls for value in node.inputs if value in shared)
