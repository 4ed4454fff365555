"""What onert gets wrong if a tensor turns out to be empty at run time."""

from __future__ import annotations

from collections.abc import Iterator

from converter.ir import Graph, Node, Value, is_static
from converter.ir.extents import cut_axes
from converter.ir.integers import Term
from converter.ir.op_kinds import BROADCASTING
from converter.targets.limit import MAY_STOP, ODD_SHAPE, STOPS, WRONG, Place, Survey
from converter.targets.onert.dynamic import dynamism, extents, has_computed_shape
from converter.targets.onert.table import ONERT
from converter.targets.operands import REDUCTIONS, dim, rank

NEED_ELEMENTS = f"{REDUCTIONS} BATCH_MATMUL ONE_HOT SOFTMAX SQUARED_DIFFERENCE"
# The other ops give an empty result only if they get an empty operand.
_SOURCES = """
    BROADCAST_TO CALL FILL IF NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 RANGE SLICE SPLIT_V STRIDED_SLICE TILE WHERE
    WHILE
"""


def _has_sources(survey: Survey) -> bool:
    return any(not is_static(value.shape) for _, node in survey.each(_SOURCES) for value in node.outputs) or any(
        not is_static(value.shape) for _, node in survey.each("IF WHILE") for graph in node.subgraphs.values()
        for value in survey.values[graph]
    )  # fmt: skip


def _each(survey: Survey, ops: str) -> Iterator[tuple[Graph, Node]]:
    """Most models have no such tensor, and are spared the analysis."""
    nodes = survey.each(ops) if survey.once(_has_sources) else ()
    return ((graph, node) for graph, node in nodes if node.outputs and node.inputs and None not in node.inputs)


def open_empty_axes(survey: Survey, value: Value | None) -> set[int]:
    return {axis for axis in survey.once(extents).empty_axes(value) if dim(value, axis) < 0}


def stretched_axes(node: Node, value: Value | None) -> list[int]:
    """The result's axes of unknown size along which this operand is repeated, counted from the end."""
    axes = [axis for axis in range(-rank(node.outputs[0]), 0) if dim(node.outputs[0], axis) < 0 <= rank(value)]
    return [axis for axis in axes if not spans(value, axis) and any(spans(other, axis) for other in node.inputs)]


def spans(value: Value | None, axis: int) -> bool:
    return axis >= -rank(value) and dim(value, axis) != 1


def _empty_broadcasts(survey: Survey) -> dict[bool, list[Place]]:
    """By whether the result is dynamic."""
    places: dict[bool, list[Place]] = {True: [], False: []}
    for graph, node in _each(survey, BROADCASTING):
        result = node.outputs[0]
        empty = {axis - rank(result) for axis in open_empty_axes(survey, result)}
        if empty and any(empty.intersection(stretched_axes(node, value)) for value in node.inputs):
            places[result in survey.once(dynamism).possibly].append((graph, node, None))
    return places


@ONERT.graph_limit(
    BROADCASTING, "empty-broadcast", WRONG, "broadcasts a dim that is 0 at run time to 1", needs=ODD_SHAPE
)
def _dynamic_broadcasts(survey: Survey) -> Iterator[Place]:
    return iter(survey.once(_empty_broadcasts)[True])


@ONERT.graph_limit(
    BROADCASTING, "short-input", WRONG, "broadcasts a dim that is 0 for a short input to 1", needs=ODD_SHAPE
)
def _static_broadcasts(survey: Survey) -> Iterator[Place]:
    return iter(survey.once(_empty_broadcasts)[False])


@ONERT.graph_limit(
    NEED_ELEMENTS, "may-be-empty", MAY_STOP, "crashes if this op's operand is empty at run time",
    code="target-shape", is_on_request=True, needs=ODD_SHAPE,
)  # fmt: skip
def _empty_operands(survey: Survey) -> Iterator[Place]:
    for graph, node in _each(survey, NEED_ELEMENTS):
        if any(open_empty_axes(survey, value) for value in node.inputs):
            yield graph, node, None


@ONERT.graph_limit(
    "RANGE", "empty-range", STOPS, "stops at a RANGE whose start may be its limit", code="target-shape", needs=ODD_SHAPE
)
def _empty_ranges(survey: Survey) -> Iterator[Place]:
    for graph, node in _each(survey, "RANGE"):
        if has_computed_shape(node) and not survey.once(extents).has_elements(node):
            yield graph, node, None


def _doubtful_slices(survey: Survey) -> dict[bool, list[Place]]:
    """By whether a spare row in front is enough."""
    places: dict[bool, list[Place]] = {True: [], False: []}
    for graph, node in _each(survey, "STRIDED_SLICE"):
        bounds = [*map(survey.once(extents).integers.of, node.inputs[1:4])]
        cut = cut_axes(node, bounds) if len(bounds) == 3 else set()
        if open_empty_axes(survey, node.inputs[0]) or (cut != set() and has_computed_shape(node)):
            places[False].append((graph, node, None))
        elif cut and not node.options.get("ellipsis_mask"):
            # The kernel copies a row even into an empty result, unless the cut starts after the first element.
            late = {
                axis
                for axis, (start, _, stride) in enumerate(zip(*bounds, strict=True))
                if start.least > 0 < stride.least
            }
            late = {axis for axis in late if not node.options.get("begin_mask", 0) >> axis & 1}
            if early := cut - late - {rank(node.inputs[0]) - 1}:
                places[early.issubset(axes_cut_from_the_start(node, bounds))].append((graph, node, None))
    return places


def axes_cut_from_the_start(node: Node, bounds: list[list[Term]]) -> list[int]:
    """The open axes but the last that are sliced as `[:-k]`."""
    begin_mask, end_mask = (node.options.get(name, 0) for name in ("begin_mask", "end_mask"))
    return [
        axis
        for axis, (start, stop, stride) in enumerate(zip(*bounds, strict=True))
        if axis < rank(node.inputs[0]) - 1
        and dim(node.inputs[0], axis) < 0
        and (begin_mask >> axis & 1 or start.exact == 0)
        and not end_mask >> axis & 1
        and (stop.exact or 0) < 0 < stride.least
    ]


@ONERT.graph_limit(
    "STRIDED_SLICE", "empty-slice", WRONG, "gives one element for a slice that is empty at run time", needs=ODD_SHAPE
)
def _empty_slices(survey: Survey) -> Iterator[Place]:
    return iter(survey.once(_doubtful_slices)[False])


@ONERT.graph_limit(
    "STRIDED_SLICE", "short-input", WRONG, "writes out of bounds if a short input's slice is empty", needs=ODD_SHAPE
)
def _overflowing_slices(survey: Survey) -> Iterator[Place]:
    return iter(survey.once(_doubtful_slices)[True])
