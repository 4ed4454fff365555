"""What circle2circle leaves out of a quantized model, or takes for floats, where that changes the values."""

from __future__ import annotations

from collections.abc import Iterator
from math import frexp, prod

from converter.ir import Node, Value, is_static
from converter.ir.integers import small_ints
from converter.ir.options import fused_activation
from converter.ir.quantization import affine_of
from converter.targets.limit import ODD_TENSOR, WRONG, Place, Survey
from converter.targets.luci.table import LUCI
from converter.targets.operands import data, is_constant, operand, rank
from converter.targets.weights import hybrid_weights, scales_of


@LUCI.limit(
    "FULLY_CONNECTED", "hybrid", WRONG,
    "drops asymmetric_quantize_inputs, which per-channel dynamic-range weights need", code="target-option",
    needs=ODD_TENSOR,
)  # fmt: skip
def _needs_asymmetric_inputs(node: Node) -> bool:
    """Without the option LiteRT ignores the channels' scales. With one scale it only rounds the input differently."""
    return len(scales_of(hybrid_weights(node))) > 1


@LUCI.limit("ADD SUB", "quantization", WRONG, "turns pot_scale_int16 on", code="target-option", needs=ODD_TENSOR)
def _needs_general_scaling(node: Node) -> bool:
    """The option matters only if every scale is nearly a power of two."""
    if node.options.get("pot_scale_int16", True) or data(node).dtype != "INT16":
        return False
    scales = [scale for value in (*node.inputs, *node.outputs) for scale in scales_of(value)]
    return bool(scales) and all(not 0.501 < frexp(scale)[0] < 0.999 for scale in scales)


@LUCI.limit(
    "BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE FULLY_CONNECTED TRANSPOSE_CONV", "blocks", WRONG,
    "drops the scales of weights that are quantized in blocks", needs=ODD_TENSOR,
)  # fmt: skip
def _has_blocks(node: Node) -> bool:
    return any(value and value.quantization and value.quantization.get("details") for value in node.inputs)


@LUCI.graph_limit(
    "MUL", "beside-hybrid", WRONG, "folds a MUL into dynamic-range weights as if they were floats, as it optimizes"
)
def _foldable_factors(survey: Survey) -> Iterator[Place]:
    layers = [node for _, node in survey.each("FULLY_CONNECTED") if operand(node, 0) and hybrid_weights(node)]
    read = {data(node) for node in layers}
    plain = (node for node in layers if not fused_activation(node))
    made = {result for node in plain for result in node.outputs}
    for graph, node in survey.each("MUL") if layers else ():
        factors = [value for value in node.inputs if is_constant(value)]
        is_before = not read.isdisjoint(node.outputs) and 1 in map(rank, factors)
        if factors and (is_before or not made.isdisjoint(node.inputs)):
            yield graph, node, None


@LUCI.limit(
    "EXPAND_DIMS PACK STRIDED_SLICE", "lost-scale", WRONG,
    "makes this op a RESHAPE that lacks its scale, with its standard passes", needs=ODD_TENSOR,
)  # fmt: skip
def _becomes_a_bare_reshape(node: Node) -> bool:
    if not node.outputs[0].is_quantized:
        return False
    before, after = data(node).shape, node.outputs[0].shape
    if not (is_static(before) and is_static(after)) or prod(before or ()) != prod(after or ()):
        return False
    if node.op == "STRIDED_SLICE":
        return bool(node.options.get("shrink_axis_mask")) and set(small_ints(operand(node, 3)) or ()) == {1}
    return len(node.inputs) == 1 or node.op != "PACK"


@LUCI.graph_limit(
    "ABS ADD LOGISTIC MEAN MUL NEG RELU6 TRANSPOSE", "merged-scales", WRONG,
    "merges or swaps this op with the one before it and loses its scale, with its standard passes", needs=ODD_TENSOR,
)  # fmt: skip
def _merged_with_sources(survey: Survey) -> Iterator[Place]:
    earlier = (node for _, node in survey.each("MEAN RESHAPE SQUEEZE TRANSPOSE") if node.inputs)
    sources: dict[Value | None, Node] = {x: node for node in earlier for x in node.outputs if x.is_quantized}
    for graph, node in survey.each("ABS ADD LOGISTIC MEAN MUL NEG RELU6 TRANSPOSE") if sources else ():
        if node.outputs and not sources.keys().isdisjoint(node.inputs) and _loses_scale(node, sources):
            yield graph, node, None


def _loses_scale(node: Node, sources: dict[Value | None, Node]) -> bool:
    x = next(value for value in node.inputs if value in sources)
    source, keeps_dims = sources[x], bool(node.options.get("keep_dims"))
    if node.op == "TRANSPOSE":
        front = sources.get(source.inputs[0]) if source.op in ("RESHAPE", "SQUEEZE") else None
        if front and front.op == "TRANSPOSE":
            return _keep_the_order([front, node])
        # Two that undo each other just go.
        first, second = _permutation(source), _permutation(node)
        return len(first) == len(second) and [first[axis] for axis in second] != sorted(first)
    if node.op == "MEAN":
        if source.op == "MEAN":
            return keeps_dims == bool(source.options.get("keep_dims"))
        order = _permutation(source)
        axes = {axis % len(order) for axis in small_ints(operand(node, 1)) or ()} if order else ()
        kept = [axis for place, axis in enumerate(order) if place not in axes]
        return bool(order) and not keeps_dims and kept == sorted(kept)
    if source.op == "MEAN" or (x and affine_of(x) == affine_of(node.outputs[0])):
        return False
    if node.op in ("ADD", "MUL"):
        others = [value for value in node.inputs if not _is_moved_along(value)]
        orders = {tuple(_permutation(sources[value])) if value in sources else () for value in others}
        return len(orders) == 1 and () not in orders
    return node.op != ("NEG" if source.op == "TRANSPOSE" else "RELU6")


def _is_moved_along(value: Value | None) -> bool:
    """Whether it is a constant that a TRANSPOSE may be moved past."""
    return value is not None and is_constant(value) and (rank(value) == 4 or prod(value.shape or ()) == 1)


def _permutation(node: Node) -> list[int]:
    """Empty unless it is a TRANSPOSE with a sound, constant one."""
    order = small_ints(operand(node, 1)) or [] if node.op == "TRANSPOSE" else []
    return order if sorted(order) == [*range(rank(node.inputs[0]))] else []


def _keep_the_order(transposes: list[Node]) -> bool:
    """Whether these TRANSPOSEs, with RESHAPEs between them, leave the first step along each axis where it was."""
    shapes = [data(node).shape or () for node in transposes]
    if not all(map(_permutation, transposes)) or min(map(min, shapes)) < 1:
        return False
    steps = places = [prod(shapes[0][axis + 1 :]) for axis, size in enumerate(shapes[0]) if size > 1]
    for shape, order in zip(shapes, map(_permutation, transposes), strict=True):
        moved = [0] * len(places)
        for axis in order:
            indices = (place // prod(shape[axis + 1 :]) % shape[axis] for place in places)
            moved = [total * shape[axis] + index for total, index in zip(moved, indices, strict=True)]
        places = moved
    return places == steps
