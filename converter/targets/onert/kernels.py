"""The operands and options that a kernel of onert refuses or gets wrong."""

from __future__ import annotations

from collections.abc import Iterator

from converter.ir import Node, Value, is_static
from converter.ir.integers import small_ints
from converter.ir.options import fused_activation
from converter.targets.limit import (
    FIX_SHAPES,
    MAY_BE_WRONG,
    MAY_STOP,
    ODD_SHAPE,
    ODD_TENSOR,
    STOPS,
    WRONG,
    Place,
    Survey,
)
from converter.targets.onert.table import ONERT
from converter.targets.operands import (
    COMPARISONS,
    REDUCTIONS,
    broadcasts_above_rank_4,
    custom_options,
    data,
    dim,
    has_wrong_multiplier,
    is_constant,
    is_grouped,
    operand,
    rank,
)
from converter.targets.weights import hybrid_weights

DETECTION = "TFLite_Detection_PostProcess"
_CUSTOM_OPS = ("Erf", "FusedBatchNormV3", "StatelessRandomUniform", DETECTION)
_OPTIONAL_INPUTS = ("FULLY_CONNECTED", "CUSTOM", "UNIDIRECTIONAL_SEQUENCE_LSTM")

ONERT.limit("DEPTHWISE_CONV_2D", "multiplier", WRONG, "believes a wrong depth_multiplier")(has_wrong_multiplier)
ONERT.limit("SPLIT_V", "op", WRONG, "gives wrong values for SPLIT_V")(lambda _node: True)
ONERT.limit("FLOOR_MOD", "rank", STOPS, "broadcasts only up to rank 4", code="target-rank")(broadcasts_above_rank_4)
ONERT.limit(
    "FLOOR_DIV LOGICAL_AND LOGICAL_OR SELECT SELECT_V2",
    "rank",
    WRONG,
    "gives wrong values for a broadcast above rank 4",
)(broadcasts_above_rank_4)


@ONERT.limit("CONV_2D", "groups", WRONG, "gives wrong values for a grouped convolution")
def _is_grouped(node: Node) -> bool:
    """Only the dynamic-range kernel knows of groups."""
    return is_grouped(node) and hybrid_weights(node) is None


@ONERT.limit(
    "CONV_2D", "open-groups", MAY_BE_WRONG, "gives wrong values if a CONV_2D's open channels turn out to form groups",
    remedy=FIX_SHAPES,
)  # fmt: skip
def _may_be_grouped(node: Node) -> bool:
    return dim(data(node), 3) < 0 and dim(operand(node, 1), 0) > 1 and dim(operand(node, 1), 3) > 0


@ONERT.limit("CONV_2D", "one-window", WRONG, "gives wrong values for SAME padding with a filter as large as the image")
def _is_taken_for_one_window(node: Node) -> bool:
    """Unless there is padding before the first row or column."""
    sizes = [dim(data(node), axis) for axis in (1, 2)]
    if node.options.get("padding", "SAME") != "SAME" or min(sizes) < 1 or sizes == [1, 1]:
        return False
    if sizes != [dim(operand(node, 1), axis) for axis in (1, 2)]:
        return False
    strides = [max(node.options.get(f"stride_{axis}", 1), 1) for axis in "hw"]
    return max((size - 1) // stride * stride for size, stride in zip(sizes, strides, strict=True)) == 1


@ONERT.limit(f"{COMPARISONS} MAXIMUM MINIMUM", "rank", WRONG, "gives wrong values for a comparison above rank 4")
@ONERT.limit("SLICE", "rank", WRONG, "gives wrong values for a SLICE above rank 4")
@ONERT.limit("SQUARED_DIFFERENCE", "rank", STOPS, "has no SQUARED_DIFFERENCE above rank 4", code="target-rank")
def _is_above_rank_4(node: Node) -> bool:
    return rank(node.outputs[0]) > 4


@ONERT.limit("POW TRANSPOSE", "rank", WRONG, "writes past its own tables above rank 6")
@ONERT.limit("ADD SUB MUL DIV", "rank", STOPS, "has no arithmetic above rank 6", code="target-rank")
def _is_above_rank_6(node: Node) -> bool:
    shape = node.outputs[0].shape
    return shape is not None and len(shape) > 6


@ONERT.limit(
    f"{COMPARISONS} ADD SUB MUL MEAN ARG_MAX ARG_MIN", "unscaled", WRONG,
    "takes small integers for quantized ones, even if they have no scale", needs=ODD_TENSOR,
)  # fmt: skip
@ONERT.limit(
    "PAD PADV2", "unscaled", STOPS, "pads small integers only if they have a scale", code="target-dtype",
    needs=ODD_TENSOR,
)  # fmt: skip
def _is_unscaled(node: Node) -> bool:
    x = node.inputs[0]
    return x is not None and x.dtype in ("UINT8", "INT8") and not x.is_quantized


@ONERT.limit("SQUARED_DIFFERENCE", "scalar", STOPS, "has no SQUARED_DIFFERENCE of scalars", code="target-rank")
def _is_scalar(node: Node) -> bool:
    return node.outputs[0].shape == ()


@ONERT.limit("UNIDIRECTIONAL_SEQUENCE_LSTM", "variable", STOPS, "crashes on a state that is a variable tensor")
def _has_variable_state(node: Node) -> bool:
    return any(value and value.is_variable for value in node.inputs)


@ONERT.limit(REDUCTIONS, "dropped-axes", STOPS, "drops only the last axis of a rank-4 tensor, or the middle two")
def _drops_other_axes(node: Node) -> bool:
    if rank(data(node)) != 4 or rank(node.outputs[0]) not in (2, 3):
        return False
    return sorted({axis % 4 for axis in small_ints(operand(node, 1)) or ()}) not in ([3], [1, 2])


@ONERT.limit("CAST", "dtype", STOPS, "does not cast to this type", code="target-dtype")
def _casts_to_another_type(node: Node) -> bool:
    return node.outputs[0].dtype not in ONERT.ops["CAST"]


@ONERT.graph_limit("CAST", "shared-uint8", STOPS, "lets no other op have the uint8 tensor of a CAST", needs=ODD_TENSOR)
def _shared_uint8(survey: Survey) -> Iterator[Place]:
    """Its loader gives that tensor a type of its own."""
    for graph, by_op in survey.nodes.items():
        casts = [
            (node, x)
            for node in by_op.get("CAST", ())
            for x in (*node.inputs, *node.outputs)
            if x and x.dtype == "UINT8"
        ]
        others = [node for node in graph.nodes if node.op not in ("CAST", "RESHAPE", "SHAPE")] if casts else []
        shared = {x for node in others for x in (*node.inputs, *node.outputs)}
        shared.update(graph.inputs + graph.outputs if graph is not survey.module.main else ())
        yield from ((graph, node, None) for node in dict.fromkeys(node for node, x in casts if x in shared))


@ONERT.limit("BATCH_MATMUL", "constant-left", STOPS, "refuses a constant as the left operand of BATCH_MATMUL")
def _has_constant_left(node: Node) -> bool:
    return is_constant(data(node))


@ONERT.limit("BATCH_MATMUL", "rank", STOPS, "needs a rank of 2 to 4 for BATCH_MATMUL", code="target-rank")
def _has_high_right(node: Node) -> bool:
    return rank(operand(node, 1)) > 4


@ONERT.limit("ONE_HOT", "wide-indices", WRONG, "reads the int64 indices of ONE_HOT as int32")
def _has_wide_indices(node: Node) -> bool:
    return (indices := node.inputs[0]) is not None and indices.dtype == "INT64"


@ONERT.limit("GATHER", "index-type", STOPS, "takes only int32 and int64 indices in GATHER", code="target-dtype")
def _has_small_indices(node: Node) -> bool:
    return (indices := operand(node, 1)) is not None and indices.dtype not in ("INT32", "INT64")


@ONERT.limit("TRANSPOSE", "negative-axis", STOPS, "refuses a negative axis in TRANSPOSE")
def _has_negative_axis(node: Node) -> bool:
    return min(small_ints(operand(node, 1)) or (0,)) < 0


@ONERT.graph_limit("TRANSPOSE", "computed-axes", MAY_STOP, "stops if a computed axis of TRANSPOSE is negative")
def _computed_permutations(survey: Survey) -> Iterator[Place]:
    """Those that we compute ourselves never are."""
    for graph, by_op in survey.nodes.items():
        orders = {node: x for node in by_op.get("TRANSPOSE", ()) if (x := operand(node, 1)) and not is_constant(x)}
        ours = {x for node in graph.nodes if node.origin is not None for x in node.outputs} if orders else set()
        yield from ((graph, node, None) for node, order in orders.items() if order not in ours)


@ONERT.limit("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", "bias-rank", STOPS, "needs a bias to be a vector")
def _has_other_bias(node: Node) -> bool:
    return rank(operand(node, 2)) not in (-1, 1)


@ONERT.limit("RANGE EXPAND_DIMS", "boxed-scalar", STOPS, "needs a scalar where this op has a tensor of one element")
def _has_boxed_scalar(node: Node) -> bool:
    return max(map(rank, node.inputs)) > 0 if node.op == "RANGE" else rank(operand(node, 1)) > 1


@ONERT.limit("PAD PADV2 STRIDED_SLICE TILE", "scalar", WRONG, "reads past the dims of a scalar in this op")
@ONERT.limit("CONCATENATION", "scalar", STOPS, "joins no scalars", code="target-rank")
def _takes_scalar(node: Node) -> bool:
    """Old files declare a scalar where they know no shape, which the other operands then give away."""
    return data(node).shape == () and all(dim(value, 0) <= 0 for value in node.inputs[1:])


@ONERT.limit("REVERSE_V2", "axes", STOPS, "reverses only one axis at a time")
def _has_several_axes(node: Node) -> bool:
    return dim(operand(node, 1), 0) not in (-1, 1)


@ONERT.limit("SELECT", "rows", STOPS, "refuses a SELECT whose condition picks whole rows")
def _picks_rows(node: Node) -> bool:
    return rank(node.inputs[0]) == 1 and rank(data(node)) > 1


@ONERT.limit("STRIDED_SLICE", "short-bounds", WRONG, "gives wrong values for a slice that leaves out the last axes")
def _has_short_bounds(node: Node) -> bool:
    is_masked = node.options.get("ellipsis_mask") or node.options.get("new_axis_mask")
    return not is_masked and 0 <= dim(operand(node, 1), 0) < rank(data(node))


@ONERT.limit(
    "STRIDED_SLICE", "late-start", WRONG, "moves a slice's start that is past the end back to the last element"
)
def _may_start_outside(node: Node) -> bool:
    return bool(axes_that_may_start_outside(node))


def axes_that_may_start_outside(node: Node) -> list[int]:
    """A negative end is safe: it lies before the element that the start is moved to."""
    x, options = data(node), node.options
    begin, end, strides = (small_ints(operand(node, position)) or () for position in (1, 2, 3))
    skipped = options.get("begin_mask", 0) | options.get("shrink_axis_mask", 0)
    return [
        axis
        for axis, (size, start, stop, stride) in enumerate(zip(x.shape or (), begin, end, strides, strict=False))
        if not skipped >> axis & 1
        and (
            start > 0 and size <= start and (stop >= 0 or options.get("end_mask", 0) >> axis & 1)
            if stride > 0
            else start < -max(size, 1)
        )
    ]


@ONERT.limit("CUSTOM", "op", STOPS, "has no kernel for this custom op, and crashes on it", code="target-op")
def _is_unknown(node: Node) -> bool:
    return node.custom_code not in _CUSTOM_OPS


@ONERT.limit("CUSTOM", "detection", STOPS, f"detects only one class in {DETECTION}")
def _detects_several_classes(node: Node) -> bool:
    return node.custom_code == DETECTION and custom_options(node).get("num_classes") != 1


@ONERT.limit("CUSTOM", "detection", WRONG, f"gives other detections than LiteRT in {DETECTION}")
def _detects_one_class(node: Node) -> bool:
    """It reads every box as four floats, has only one kind of suppression, and mixes up ties."""
    return node.custom_code == DETECTION and not _detects_several_classes(node)


@ONERT.limit("AVERAGE_POOL_2D MAX_POOL_2D", "wide-padding", WRONG, "gives wrong values for a pool's padding over 127")
def _has_wide_padding(node: Node) -> bool:
    options = node.options
    return options.get("padding", "SAME") == "SAME" and any(
        options.get(window, 0) - 1 - max(dim(data(node), axis) - 1, 0) % max(options.get(stride, 1), 1) > 255
        for axis, window, stride in ((1, "filter_height", "stride_h"), (2, "filter_width", "stride_w"))
    )


@ONERT.limit(
    "ADD SUB MUL DIV CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED AVERAGE_POOL_2D MAX_POOL_2D", "activation", STOPS,
    "has no fused TANH or SIGN_BIT",
)  # fmt: skip
def _has_other_activation(node: Node) -> bool:
    return node.options.get("fused_activation_function") in ("TANH", "SIGN_BIT")


@ONERT.limit("CONCATENATION L2_NORMALIZATION", "activation", WRONG, "ignores this op's fused activation")
def _has_activation(node: Node) -> bool:
    return bool(fused_activation(node))


@ONERT.limit("TOPK_V2", "index-type", STOPS, "gives only int32 indices from TOPK_V2", code="target-dtype")
def _has_other_indices(node: Node) -> bool:
    return node.outputs[-1].dtype != "INT32"


@ONERT.limit(
    "STRIDED_SLICE", "masked-index", WRONG, "writes past a slice whose index has an end mask or a backward stride"
)
def _has_masked_index(node: Node) -> bool:
    if not (shrunk := node.options.get("shrink_axis_mask", 0)):
        return False
    backward = sum(1 << axis for axis, stride in enumerate(small_ints(operand(node, 3)) or ()) if stride < 0)
    return bool(shrunk & (node.options.get("end_mask", 0) | backward))


def _is_empty(value: Value | None) -> bool:
    return value is not None and value.shape is not None and 0 in value.shape and min(value.shape) == 0


@ONERT.graph_limit("", "empty-result", WRONG, "may give an empty result elements, and write past it", needs=ODD_SHAPE)
def _empty_results(survey: Survey) -> Iterator[Place]:
    for graph, values in survey.values.items():
        if empty := {value for value in values if value.shape and 0 in value.shape and _is_empty(value)}:
            nodes = (node for node in graph.nodes if node.outputs and empty.issuperset(node.outputs))
            yield from ((graph, node, None) for node in nodes if not node.subgraphs and not node.has_effects)


@ONERT.limit(
    f"{REDUCTIONS} FULLY_CONNECTED BATCH_MATMUL PAD PADV2", "empty-operand", WRONG,
    "reads past an operand that has no elements", needs=ODD_SHAPE,
)  # fmt: skip
def _has_empty_operand(node: Node) -> bool:
    return _is_empty(node.inputs[0]) and is_static(node.outputs[0].shape) and not _is_empty(node.outputs[0])


@ONERT.graph_limit("", "slots", STOPS, "needs an input that is omitted")
def _omitted_inputs(survey: Survey) -> Iterator[Place]:
    gapped = [(graph, node) for graph in survey.graphs for node in graph.nodes if not all(node.inputs)]
    return ((graph, node, None) for graph, node in gapped if node.op in ONERT.ops and node.op not in _OPTIONAL_INPUTS)
