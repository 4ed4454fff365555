"""The operands and options that luci refuses or misreads."""

from __future__ import annotations

from collections.abc import Iterator

from converter.ir import Node, Value, is_static
from converter.ir.integers import small_ints
from converter.targets.limit import FIX_SHAPES, MAY_BE_WRONG, MAY_STOP, ODD_SHAPE, STOPS, WRONG, Place, Survey
from converter.targets.luci.table import LUCI
from converter.targets.operands import (
    constant_shape,
    data,
    dim,
    has_wrong_multiplier,
    is_constant,
    is_grouped,
    operand,
    rank,
)

_SHAPE = {"code": "target-shape", "remedy": FIX_SHAPES}

LUCI.limit("CONV_2D", "groups", STOPS, "refuses a grouped convolution")(is_grouped)
LUCI.limit("DEPTHWISE_CONV_2D", "multiplier", STOPS, "refuses a wrong depth_multiplier")(has_wrong_multiplier)


@LUCI.limit("DEPTHWISE_CONV_2D TRANSPOSE_CONV", "last-dim", STOPS, "needs to know the input's channels", **_SHAPE)
@LUCI.limit(
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
    "last-dim",
    STOPS,
    "needs to know that a box has 4 numbers",
    **_SHAPE,
)
@LUCI.limit("CONV_2D", "last-dim", MAY_STOP, "aborts in a debug build unless the channels are known", **_SHAPE)
def _has_unknown_last_dim(node: Node) -> bool:
    return dim(data(node), -1) < 0


@LUCI.limit(
    "CONV_2D DEPTHWISE_CONV_2D AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", "image-size", MAY_STOP,
    "aborts in a debug build unless an image's height and width are known", **_SHAPE,
)  # fmt: skip
def _has_unknown_size(node: Node) -> bool:
    return min(dim(data(node), 1), dim(data(node), 2)) < 0


@LUCI.limit("FULLY_CONNECTED", "flatten", STOPS, "does not flatten the input of FULLY_CONNECTED", code="target-shape")
def _needs_flattening(node: Node) -> bool:
    width, wanted = dim(data(node), -1), dim(operand(node, 1), 1)
    return min(width, wanted) >= 0 and width != wanted


@LUCI.limit("PACK SELECT", "unknown-dims", MAY_STOP, "aborts in a debug build unless the shapes are known", **_SHAPE)
def _joins_unknown_shapes(node: Node) -> bool:
    values = [value for value in node.inputs[node.op == "SELECT" :] if value]
    return len(values) > 1 and not all(is_static(value.shape) for value in values)


@LUCI.limit(
    "LOGICAL_AND LOGICAL_OR",
    "broadcast",
    STOPS,
    "gives a logical op the shape of its first operand",
    code="target-shape",
)
def _broadcasts_first_operand(node: Node) -> bool:
    first, result = data(node).shape, node.outputs[0].shape
    if first is None or result is None:
        return False
    return len(first) != len(result) or any(own == 1 != size for own, size in zip(first, result, strict=True))


@LUCI.limit("UNPACK", "unknown-dims", MAY_STOP, "aborts in a debug build unless the unpacked dim is known", **_SHAPE)
def _unpacks_unknown_dim(node: Node) -> bool:
    return dim(data(node), node.options.get("axis", 0)) < 0


@LUCI.limit("RESHAPE", "slots", STOPS, "needs a RESHAPE's shape as an input, or as an option other than [0]")
def _lacks_shape(node: Node) -> bool:
    return len(node.inputs) < 2 and list(node.options.get("new_shape", [0]) or ()) == [0]


@LUCI.limit("RESHAPE", "zero-dim", WRONG, "reads a 0 in a RESHAPE's shape as the input's dim", code="target-option")
def _has_ambiguous_zero(node: Node) -> bool:
    """The runtimes take it as a size. They agree with luci only where the input's dim is 0."""
    sizes = constant_shape(node) or ()
    return 0 in sizes and any(size == 0 and dim(data(node), axis) != 0 for axis, size in enumerate(sizes))


@LUCI.limit("RESHAPE FILL BROADCAST_TO", "int32", STOPS, "needs a constant shape to be int32", code="target-dtype")
def _has_wide_shape(node: Node) -> bool:
    shape = operand(node, int(node.op != "FILL"))
    return shape is not None and shape.data is not None and shape.dtype != "INT32"


@LUCI.limit("RANGE", "constants", STOPS, "cannot work out a RANGE of int64 constants", code="target-dtype")
def _is_wide_and_constant(node: Node) -> bool:
    return data(node).dtype not in ("FLOAT32", "INT32") and all(map(is_constant, node.inputs))


@LUCI.limit(
    "STRIDED_SLICE",
    "constant",
    STOPS,
    "keeps the input's rank for a slice with computed bounds",
    code="target-constant",
)
def _changes_rank_at_run_time(node: Node) -> bool:
    ranks = {rank(data(node)), rank(node.outputs[0])}
    return len(ranks) > 1 and -1 not in ranks and not all(map(is_constant, node.inputs[1:3]))


@LUCI.limit("GATHER TRANSPOSE", "negative-axis", STOPS, "refuses this negative axis")
def _has_negative_axis(node: Node) -> bool:
    if node.op == "GATHER":
        return bool(node.options.get("axis", 0) < -2)
    return min(small_ints(operand(node, 1)) or (0,)) < 0


@LUCI.limit("ONE_HOT", "negative-axis", STOPS, "refuses this negative axis")
def _has_low_axis(node: Node) -> bool:
    return bool(node.options.get("axis", 0) < -1)


@LUCI.limit("ONE_HOT", "constant", STOPS, "needs scalars for the depth and the values of ONE_HOT")
def _has_vectors(node: Node) -> bool:
    return any(rank(value) > 0 for value in node.inputs[1:])


@LUCI.limit("SPARSE_TO_DENSE", "index-type", STOPS, "needs the indices and the shape to be of one type")
@LUCI.limit("SCATTER_ND", "op", STOPS, "needs the indices and the shape to be of one type")
def _mixes_index_types(node: Node) -> bool:
    indices, shape = operand(node, 0), operand(node, 2 if node.op == "SCATTER_ND" else 1)
    return indices is not None and shape is not None and indices.dtype != shape.dtype


@LUCI.limit("DEPTH_TO_SPACE SPACE_TO_DEPTH", "no-shape-rule", STOPS, "refuses a block_size of 1")
def _has_no_blocks(node: Node) -> bool:
    return bool(node.options.get("block_size", 0) == 1)


@LUCI.limit(
    "ADD SUB MUL BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV SOFTMAX LOG_SOFTMAX SVDF",
    "quantization", WRONG, "gives a result the type of its input, whatever the file says",
)  # fmt: skip
def _changes_type(node: Node) -> bool:
    return node.outputs[0].dtype != data(node).dtype


@LUCI.limit("FULLY_CONNECTED", "computed-bias", WRONG, "drops a computed bias beside computed weights as it optimizes")
def _has_computed_weights_and_bias(node: Node) -> bool:
    bias = operand(node, 2)
    is_computed = bias is not None and not is_constant(bias) and not is_constant(operand(node, 1))
    return is_computed and data(node).dtype == "FLOAT32"


@LUCI.limit("FULLY_CONNECTED", "flatten", MAY_STOP, "needs a matrix beside computed weights as it optimizes")
def _has_computed_weights_and_no_matrix(node: Node) -> bool:
    return rank(data(node)) == 1 and not is_constant(operand(node, 1))


@LUCI.limit("SLICE", "constant", MAY_BE_WRONG, "takes the rest of an unknown dim for nothing")
def _takes_rest_of_unknown_dim(node: Node) -> bool:
    return any(size == -1 and dim(data(node), axis) < 0 for axis, size in enumerate(small_ints(operand(node, 2)) or ()))


@LUCI.limit("TOPK_V2", "index-type", WRONG, "makes the indices of TOPK_V2 int32, whatever the file says")
def _has_other_indices(node: Node) -> bool:
    return node.outputs[-1].dtype != "INT32"


@LUCI.limit("CAST", "cast-options", STOPS, "refuses a CAST whose options are not its tensors' types")
def _misstates_types(node: Node) -> bool:
    stated = tuple(node.options.get(name, "FLOAT32") for name in ("in_data_type", "out_data_type"))
    return bool(node.options) and stated != (data(node).dtype, node.outputs[0].dtype)


@LUCI.limit("IF", "condition-rank", STOPS, "needs an IF's condition to have rank 0 or 1", code="target-rank")
def _has_high_condition(node: Node) -> bool:
    return rank(data(node)) > 1


@LUCI.limit("IF", "unknown-results", MAY_STOP, "aborts in a debug build unless an IF's shapes are known", **_SHAPE)
def _has_unknown_results(node: Node) -> bool:
    return not all(is_static(value.shape) for value in node.outputs)


@LUCI.limit("CUSTOM", "op", MAY_STOP, "carries a Flex op along, but nothing in ONE runs it", code="target-op")
def _is_flex(node: Node) -> bool:
    return (node.custom_code or "").startswith("Flex")


@LUCI.tensor_limit("storage", STOPS, "cannot write float16 constants, and reads no MX ones", code="target-dtype")
def _is_unwritable(value: Value) -> bool:
    return value.data is not None and value.dtype.startswith(("FLOAT16", "MX"))


@LUCI.graph_limit(
    "CUSTOM FULLY_CONNECTED RESHAPE", "undefined", STOPS, "refuses a tensor that is no input, constant or result"
)
def _undefined_inputs(survey: Survey) -> Iterator[Place]:
    for graph, nodes in survey.nodes.items():
        takers = [node for op in ("CUSTOM", "FULLY_CONNECTED", "RESHAPE") for node in nodes.get(op, ())]
        read = [(node, value) for node in takers for value in node.inputs[node.op != "CUSTOM" :]]
        if read := [
            (node, value) for node, value in read if value and not is_constant(value) and not value.is_variable
        ]:
            defined = {*graph.inputs, *(value for node in graph.nodes for value in node.outputs)}
            yield from ((graph, node, value) for node, value in read if value not in defined)


@LUCI.graph_limit(
    "", "unknown-rank", MAY_STOP, "needs to know an output's rank, unless it is a scalar", needs=ODD_SHAPE, **_SHAPE
)
def _unranked_outputs(survey: Survey) -> Iterator[Place]:
    return ((graph, None, value) for graph in survey.graphs for value in graph.outputs if value.shape is None)
