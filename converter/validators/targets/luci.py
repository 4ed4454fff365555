"""What luci, the core of ONE's compiler, imports and infers shapes for, as circle2circle does."""

from __future__ import annotations

from collections.abc import Iterator

from converter.errors import Finding
from converter.ir import Graph, Module, Node, Value, compatible, is_static
from converter.ir.types import MAX_RANK
from converter.validators.targets.facts import (
    CONVERT_AGAIN,
    FIX_SHAPES,
    REDUCTIONS,
    Target,
    by_op,
    convolution_problem,
    data,
    dim,
    is_constant,
    op_types,
    operand,
)

_FLOATS = "FLOAT32 FLOAT16"
_OPS = {
    "": """
        ABS ADD ADD_N ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND BCQ_FULLY_CONNECTED BCQ_GATHER
        BIDIRECTIONAL_SEQUENCE_LSTM BROADCAST_TO CAST CEIL CONCATENATION CONV_2D COS CUMSUM CUSTOM DENSIFY
        DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE DIV EQUAL EXPAND_DIMS FAKE_QUANT FILL FLOOR FLOOR_DIV FLOOR_MOD
        FULLY_CONNECTED GATHER GATHER_ND GELU GREATER GREATER_EQUAL GRU HARD_SWISH IF INSTANCE_NORM L2_NORMALIZATION
        L2_POOL_2D LEAKY_RELU LESS_EQUAL LOCAL_RESPONSE_NORMALIZATION LOGISTIC LOG_SOFTMAX MATRIX_DIAG MATRIX_SET_DIAG
        MAX_POOL_2D MEAN MIRROR_PAD MUL NEG NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 NOT_EQUAL ONE_HOT PACK PAD
        PADV2 POW PRELU QUANTIZE RANGE RANK REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1
        RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 RMS_NORM ROPE SCATTER_ND
        SEGMENT_SUM SELECT SELECT_V2 SHAPE SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPARSE_TO_DENSE SPLIT SPLIT_V
        SQRT SQUEEZE STRIDED_SLICE SUB SUM SVDF TANH TILE TOPK_V2 TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM
        UNIQUE UNPACK WHILE ZEROS_LIKE
    """,
    "BOOL": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ANY WHERE",
    _FLOATS: "LOG SIN",
    "FLOAT32 INT32": "SIGN",
    "FLOAT32 UINT8 INT16": "ELU",
    f"{_FLOATS} UINT8 INT16": "EXP RSQRT",
    f"{_FLOATS} INT32 INT64": "ROUND",
    f"{_FLOATS} INT32 INT64 UINT8 INT16": "MAXIMUM MINIMUM SQUARE SQUARED_DIFFERENCE",
    f"{_FLOATS} INT32 INT64 UINT8 INT16 INT8": "LESS",
}
_SPACE_AND_BATCH = "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND"
_AXES_AND_SIZES = f"""
    {REDUCTIONS} ARG_MAX ARG_MIN EXPAND_DIMS ONE_HOT RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TILE TOPK_V2 TRANSPOSE
"""


def _asserted(what: str) -> Finding:
    return Finding("target-shape", f"a debug build of luci aborts unless {what}", "warning", remedy=FIX_SHAPES)


def _convolution(node: Node) -> Iterator[Finding]:
    if problem := convolution_problem(node):
        yield Finding("target-operand", f"luci refuses {problem[0]}", remedy=problem[1])
    elif dim(data(node), 3) < 0:
        yield Finding("target-shape", f"luci needs to know the channels of {data(node)!r}", remedy=FIX_SHAPES)
    else:
        yield from _window(node)


def _fully_connected(node: Node) -> Iterator[Finding]:
    width, wanted = dim(data(node), -1), dim(operand(node, 1), 1)
    if min(width, wanted) >= 0 and width != wanted:
        message = f"luci does not flatten {data(node)!r} into rows of {wanted}, so it infers a wrong shape"
        yield Finding("target-shape", message, remedy="reshape the input first")


def _window(node: Node) -> Iterator[Finding]:
    if min(dim(data(node), 1), dim(data(node), 2)) < 0:
        yield _asserted(f"the height and width of {data(node)!r} are known")


def _equal_shapes(node: Node) -> Iterator[Finding]:
    values = [value for value in node.inputs[node.op == "SELECT" :] if value]
    if len(values) > 1 and (unknown := [value for value in values if not is_static(value.shape)]):
        if node.op == "ADD_N":
            yield Finding("target-shape", f"luci needs to know the shape of {unknown[0]!r}", remedy=FIX_SHAPES)
        else:
            yield _asserted(f"the shape of {unknown[0]!r} is known")


def _logical(node: Node) -> Iterator[Finding]:
    first, result = data(node).shape, node.outputs[0].shape
    if not compatible(first, result):
        message = f"luci gives the result the shape of the first operand, {data(node)!r}"
        yield Finding("target-shape", message, remedy="broadcast that operand first")


def _unpack(node: Node) -> Iterator[Finding]:
    if dim(data(node), node.options.get("axis", 0)) < 0:
        yield _asserted(f"the unpacked dim of {data(node)!r} is known")


def _reshape(node: Node) -> Iterator[Finding]:
    yield from _constant_shape(node)
    if len(node.inputs) < 2 and "new_shape" not in node.options:
        yield Finding(
            "target-operand", "luci needs the new shape as an input or an option", remedy="add it as an input"
        )
    if any(size == 0 and dim(data(node), axis) != 0 for axis, size in enumerate(node.outputs[0].shape or ())):
        yield Finding("target-option", "luci reads a 0 in the new shape as the input's dim", remedy=CONVERT_AGAIN)


def _constant_shape(node: Node) -> Iterator[Finding]:
    shape = operand(node, int(node.op != "FILL"))
    if shape and shape.data is not None and shape.dtype != "INT32":
        yield Finding("target-dtype", f"luci needs the constant {shape!r} to be int32", remedy="cast it to int32")


def _range(node: Node) -> Iterator[Finding]:
    if data(node).dtype not in ("FLOAT32", "INT32") and all(value and is_constant(value) for value in node.inputs):
        message = f"luci cannot work out a RANGE of {data(node).dtype.lower()} constants"
        yield Finding("target-dtype", message, remedy="make it a constant")


def _strided_slice(node: Node) -> Iterator[Finding]:
    is_fixed = all(value and is_constant(value) for value in node.inputs[1:3])
    before, after = data(node).shape, node.outputs[0].shape
    if not is_fixed and before is not None and after is not None and len(before) != len(after):
        message = "with a begin or end that is not constant, luci takes the result to have the input's rank"
        yield Finding("target-constant", message, remedy="use a gather, or slice without dropping the axis and reshape")


def _cast(node: Node) -> Iterator[Finding]:
    stated = tuple(node.options.get(name, "FLOAT32") for name in ("in_data_type", "out_data_type"))
    if node.options and stated != (data(node).dtype, node.outputs[0].dtype):
        message = f"luci refuses options that say {' to '.join(stated).lower()} when the tensors do not"
        yield Finding("target-operand", message, remedy="correct the options, or leave them out")


def _if(node: Node) -> Iterator[Finding]:
    if len(data(node).shape or ()) > 1:
        message = f"luci needs a condition of rank 0 or 1, found {data(node)!r}"
        yield Finding("target-rank", message, remedy="reshape it")
    if not all(is_static(value.shape) for value in node.outputs):
        yield _asserted("the shapes of the results are known")


def _custom(node: Node) -> Iterator[Finding]:
    if (node.custom_code or "").startswith("Flex"):
        remedy = CONVERT_AGAIN if "TensorList" in (node.custom_code or "") else "export the model without SELECT_TF_OPS"
        yield Finding("target-op", "luci carries a Flex op along, but nothing in ONE runs it", "warning", remedy=remedy)


def _value(value: Value) -> Iterator[Finding]:
    if value.data is not None and value.dtype.startswith("MX"):
        yield Finding("target-dtype", f"luci has no {value.dtype.lower()} constants", remedy="store it in another type")


def _graphs(module: Module) -> Iterator[tuple[Graph, int | None, Finding]]:
    for graph in module.all_graphs():
        defined = {*graph.inputs, *(value for node in graph.nodes for value in node.outputs)}
        for position, node in enumerate(graph.nodes):
            for found in node.inputs:
                if found and not (found in defined or is_constant(found) or found.is_variable):
                    message = f"luci refuses {found!r}, which is no input, constant or result"
                    yield graph, position, Finding("target-operand", message, remedy="give it data")
        for value in graph.outputs:
            if value.shape is None:
                message = f"luci needs to know the rank of the output {value!r}, unless it is a scalar"
                yield graph, None, Finding("target-shape", message, "warning", remedy=FIX_SHAPES)


LUCI = Target(
    name="luci",
    tensor_types=frozenset(f"{_FLOATS} INT64 INT32 INT16 INT8 UINT8 INT4 UINT4 BOOL STRING MXFP4 MXINT8".split()),
    ops=op_types(_OPS),
    ranks=by_op({"STRIDED_SLICE": (0, 5), _SPACE_AND_BATCH: (3, 4), "BATCH_MATMUL": (2, MAX_RANK)}),
    constant_operands=by_op(
        {
            f"{_AXES_AND_SIZES} MIRROR_PAD SEGMENT_SUM": (1,),
            f"{_SPACE_AND_BATCH} SLICE SPLIT_V": (1, 2),
            "SPLIT": (0,),
            "SCATTER_ND": (2,),
            "STRIDED_SLICE": (3,),
        }
    ),
    int32_operands=by_op(
        {
            _AXES_AND_SIZES: (1,),
            f"{_SPACE_AND_BATCH} SPLIT_V": (1, 2),
            "SPLIT TRANSPOSE_CONV": (0,),
            "STRIDED_SLICE": (1, 2, 3),
        }
    ),
    input_slots=by_op({"CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED": 3, "IF": 2, "WHILE": 1}),
    ignored_options={
        "GATHER": ("batch_dims",),
        "RESIZE_NEAREST_NEIGHBOR": ("half_pixel_centers",),
        "STRIDED_SLICE": ("offset",),
    },
    node_rules=by_op(
        {
            "CONV_2D DEPTHWISE_CONV_2D": _convolution,
            "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": _window,
            "ADD_N PACK SELECT": _equal_shapes,
            "FULLY_CONNECTED": _fully_connected,
            "LOGICAL_AND LOGICAL_OR": _logical,
            "UNPACK": _unpack,
            "RESHAPE": _reshape,
            "FILL BROADCAST_TO": _constant_shape,
            "RANGE": _range,
            "STRIDED_SLICE": _strided_slice,
            "CAST": _cast,
            "IF": _if,
            "CUSTOM": _custom,
        }
    ),
    value_rule=_value,
    graph_rule=_graphs,
)
