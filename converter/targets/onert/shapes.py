"""The shapes that onert learns only as it runs, and what stops it there."""

from __future__ import annotations

from collections.abc import Iterator

from converter.ir import Value, is_static
from converter.ir.graph import with_callees
from converter.targets.limit import FIX_SHAPES, MAY_BE_WRONG, ODD_SHAPE, STOPS, WRONG, Place, Survey
from converter.targets.luci import LUCI
from converter.targets.onert.dynamic import dynamism, has_computed_shape, may_be_resized, sizing_inputs
from converter.targets.onert.table import ONERT
from converter.targets.operands import dim, operand, rank

_NO_SHAPE_RULE = "ADD_N BATCH_TO_SPACE_ND DEPTH_TO_SPACE LOG_SOFTMAX RANK RMS_NORM ROPE SPACE_TO_DEPTH TOPK_V2"
_LAYERS = "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED"
UNEVENLY_SIZED = f"{_LAYERS} DYNAMIC_UPDATE_SLICE REVERSE_V2"
_SHAPE = {"code": "target-shape", "remedy": FIX_SHAPES}


def dynamic_values(survey: Survey) -> set[Value]:
    """The tensors that onert may size anew on each run, even if the model's inputs keep their shapes."""
    return survey.once(dynamism).possibly


@ONERT.graph_limit(_NO_SHAPE_RULE, "no-shape-rule", STOPS, "needs this op's shapes to be fixed in the file", **_SHAPE)
def _without_shape_rule(survey: Survey) -> Iterator[Place]:
    for graph, node in survey.each(_NO_SHAPE_RULE):
        is_dynamic = not dynamic_values(survey).isdisjoint(node.inputs)
        if is_dynamic or any(may_be_resized(survey, value) for value in node.outputs):
            yield graph, node, None


@ONERT.graph_limit(
    "STRIDED_SLICE", "constant", STOPS, "crashes unless a slice's bounds are constant", code="target-constant"
)
def _computed_bounds(survey: Survey) -> Iterator[Place]:
    for graph, node in survey.each("STRIDED_SLICE"):
        if has_computed_shape(node) and survey.once(dynamism).surely.isdisjoint(node.inputs):
            yield graph, node, None


def _sized_by_other_operands(survey: Survey, ops: str) -> Iterator[Place]:
    """These ops' results are dynamic if any operand is, but get their memory only if one of the first is."""
    for graph, node in survey.each(ops) if dynamic_values(survey) else ():
        dynamic, first = survey.once(dynamism), 2 if node.op in _LAYERS.split() else 1
        if not dynamic.possibly.isdisjoint(node.inputs[first:]) and dynamic.surely.isdisjoint(node.inputs[:first]):
            yield graph, node, None


@ONERT.graph_limit(
    UNEVENLY_SIZED, "static-data", STOPS, "crashes if it sizes this op's last operands at run time, but not its data",
    **_SHAPE,
)  # fmt: skip
def _static_data(survey: Survey) -> Iterator[Place]:
    return _sized_by_other_operands(survey, UNEVENLY_SIZED)


@ONERT.graph_limit(
    "ONE_HOT", "constant", STOPS, "crashes if it sizes ONE_HOT's values at run time, but not its indices", **_SHAPE
)
def _static_indices(survey: Survey) -> Iterator[Place]:
    return _sized_by_other_operands(survey, "ONE_HOT")


def _stretching_dims(own: Value | None, other: Value | None) -> list[int]:
    """The dims of `other` that may not be 1 where an open dim of `own` is."""
    dims = [(dim(own, axis), dim(other, axis)) for axis in range(-min(rank(own), rank(other)), 0)]
    return [theirs for mine, theirs in dims if mine < 0 and theirs != 1 and (mine != theirs or mine == -1)]


def may_be_stretched(own: Value | None, other: Value | None) -> bool:
    return bool(_stretching_dims(own, other))


@ONERT.graph_limit(
    "ADD DIV MUL SUB", "cached-broadcast", MAY_BE_WRONG,
    "keeps the first call's broadcast, which goes wrong if an operand's dim is 1 in only some calls",
    remedy=FIX_SHAPES, needs=ODD_SHAPE,
)  # fmt: skip
def _cached_broadcasts(survey: Survey) -> Iterator[Place]:
    """It is worked out anew only once the result changes its size, as it does if one input sizes both open dims."""
    if all(is_static(value.shape) for value in survey.module.main.inputs):
        return
    for graph, node in survey.each("ADD DIV MUL SUB"):
        x, y = operand(node, 0), operand(node, 1)
        if x and ONERT.takes(node.op, x.dtype) and (dims := _stretching_dims(x, y) + _stretching_dims(y, x)):
            bits = survey.once(sizing_inputs)
            if (max(dims) >= 0 or bits.get(x) != bits.get(y)) and survey.once(dynamism).surely.isdisjoint(node.outputs):
                yield graph, node, None


@ONERT.graph_limit(
    "", "open-signature", STOPS, "loads a model only if the shapes are fixed in all signatures but the first",
    code="target-shape", remedy="convert one signature at a time with --signature", needs=ODD_SHAPE,
)  # fmt: skip
def _open_signatures(survey: Survey) -> Iterator[Place]:
    sized = set(with_callees([survey.module.main])) if survey.graphs[1:] else set(survey.graphs)
    for graph in (graph for graph in survey.graphs if graph not in sized):
        outputs = set(graph.outputs)
        inner = (value for node in graph.nodes for value in node.outputs if value not in outputs)
        if value := next((value for value in inner if min(value.shape or (0,)) < 0), None):
            yield graph, None, value


@ONERT.graph_limit(
    "", "open-output", STOPS, "stops at a graph's output whose size it learns only as it runs",
    is_on_request=True, needs=ODD_SHAPE, **_SHAPE,
)  # fmt: skip
def _open_outputs(survey: Survey) -> Iterator[Place]:
    if possibly := dynamic_values(survey):
        callers = {callee: node for _, node in survey.each("WHILE IF") for callee in node.subgraphs.values()}
        # A branch writes straight into the IF's results.
        for graph in (graph for graph in survey.graphs if graph not in callers or callers[graph].op != "IF"):
            for value in dict.fromkeys(graph.outputs):
                if value in possibly and value.shape and not is_static(value.shape) and not value.has_stand_in_dims:
                    yield graph, callers.get(graph), value


@LUCI.graph_limit(
    "", "stand-in", WRONG, "believes the number that onert needs in place of an output's unknown dim",
    code="target-shape", remedy="convert for each target on its own", needs=ODD_SHAPE,
)  # fmt: skip
def _stand_ins(survey: Survey) -> Iterator[Place]:
    outputs = ((graph, value) for graph in survey.graphs for value in graph.outputs)
    return ((graph, None, value) for graph, value in outputs if value.has_stand_in_dims)
