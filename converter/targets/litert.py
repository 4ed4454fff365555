"""What LiteRT's kernels take. They define what each op means, so every node that we make stays within them."""

from __future__ import annotations

from collections.abc import Iterator

from converter.ir import Graph, Node, Value
from converter.targets.limit import STOPS, WRONG, Place, Survey, Target, by_op, op_types
from converter.targets.operands import COMPARISONS, broadcasts_above_rank_4, data

_NUMBERS = "FLOAT32 INT32 INT64"
_SMALL = "UINT8 INT8 INT16"
_OPS = {
    "BOOL": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY",
    "FLOAT32": """
        AVERAGE_POOL_2D BATCH_MATMUL CEIL CONV_2D CONV_3D CONV_3D_TRANSPOSE COS DEPTHWISE_CONV_2D ELU EXP FAKE_QUANT
        FLOOR FULLY_CONNECTED GELU HARD_SWISH L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LOCAL_RESPONSE_NORMALIZATION LOG
        LOGISTIC LOG_SOFTMAX MAX_POOL_2D NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 PRELU RELU RELU6 RELU_0_TO_1
        RELU_N1_TO_1 RESIZE_BILINEAR RFFT2D ROUND RSQRT SIN SOFTMAX SQRT SQUARE TANH TRANSPOSE_CONV
    """,
    "FLOAT32 FLOAT64": "ATAN2",
    "FLOAT32 INT32": """
        ABS ADD_N ARG_MAX ARG_MIN DIV FLOOR_DIV POW SEGMENT_SUM SIGN SQUARED_DIFFERENCE UNPACK UNSORTED_SEGMENT_MAX
        UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM
    """,
    _NUMBERS: """
        ADD BATCH_TO_SPACE_ND CONCATENATION CUMSUM DEPTH_TO_SPACE FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL
        MAXIMUM MEAN MINIMUM MIRROR_PAD MUL NEG PACK PAD PADV2 RANGE REDUCE_MAX REDUCE_MIN REDUCE_PROD REVERSE_SEQUENCE
        SCATTER_ND SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPARSE_TO_DENSE SPLIT SPLIT_V SUB SUM TOPK_V2 UNIQUE ZEROS_LIKE
    """,
    f"{_NUMBERS} BOOL": "ONE_HOT REVERSE_V2 SELECT_V2 WHERE",
    f"{_NUMBERS} BOOL STRING": "EQUAL NOT_EQUAL TILE",
    f"{_NUMBERS} BOOL STRING {_SMALL}": "GATHER GATHER_ND SLICE STRIDED_SLICE",
    f"{_NUMBERS} FLOAT64": "BUCKETIZE",
    f"{_NUMBERS} STRING": "FILL",
    f"{_NUMBERS} {_SMALL}": "TRANSPOSE",
    f"FLOAT32 {_SMALL}": "RESIZE_NEAREST_NEIGHBOR",
    f"{_SMALL} UINT16 INT32 UINT32": "BITWISE_XOR RIGHT_SHIFT",
}

LITERT = Target(
    "LiteRT",
    op_types(_OPS),
    ranks=by_op({"PAD PADV2 SLICE STRIDED_SLICE": (0, 5), "BATCH_MATMUL": (2, 5)}),
    is_reference=True,
)

_BROADCASTING = f"{COMPARISONS} MAXIMUM MINIMUM FLOOR_DIV FLOOR_MOD SQUARED_DIFFERENCE SELECT_V2 LOGICAL_AND LOGICAL_OR"
LITERT.limit(_BROADCASTING, "rank", STOPS, "broadcasts only up to rank 4", code="unsupported")(broadcasts_above_rank_4)


@LITERT.limit("CAST", "uint64", STOPS, "has no CAST for uint64", code="dtype")
def _casts_uint64(node: Node) -> bool:
    return "UINT64" in (data(node).dtype, node.outputs[0].dtype)


@LITERT.graph_limit("WHILE IF", "borrowed-result", WRONG, "overwrites a subgraph's result that is no tensor of its own")
def _borrowed_results(survey: Survey) -> Iterator[Place]:
    for _, node in survey.each("WHILE IF"):
        for role, graph in node.subgraphs.items() if node.origin is not None else ():
            yield from ((graph, node, graph.outputs[index]) for index in borrowed_results(role, graph))


def borrowed_results(role: str, graph: Graph) -> list[int]:
    """The outputs that are inputs, constants or repeats, and in a branch those that LiteRT computes ahead and loses."""
    taken = {*graph.inputs, *(computed_ahead(graph) if role in ("then", "else") else ())}
    found = []
    for index, value in enumerate(graph.outputs):
        is_passed_on = role == "body" and graph.inputs[index : index + 1] == [value]
        if (value in taken or value.data is not None) and not is_passed_on:
            found.append(index)
        taken.add(value)
    return found


def computed_ahead(graph: Graph) -> set[Value | None]:
    """What depends only on constants and shapes. LiteRT may compute that while it prepares, but never a CAST."""
    early = {value for node in graph.nodes for value in node.inputs if value is None or value.data is not None}
    for node in graph.nodes:
        if node.op == "SHAPE" or (node.op != "CAST" and not node.subgraphs and early.issuperset(node.inputs)):
            early.update(node.outputs)
    return early


@LITERT.graph_limit("WHILE", "first-dim-step", WRONG, "takes a first dim that steps between 0 and 1 for a fixed one")
def _unnoticed_steps(survey: Survey) -> Iterator[Place]:
    for graph, node in survey.each("WHILE"):
        body = node.subgraphs.get("body")
        variables = list(zip(node.inputs, body.inputs, body.outputs, strict=False)) if body and node.origin else []
        if any(_may_step(*variable) for variable in variables) and not _is_signal(*variables[-1]):
            yield graph, node, None


def _may_step(first: Value | None, given: Value, returned: Value) -> bool:
    """Whether a loop variable's first dim may be 0 on entry and 1 after the first iteration, or the other way round."""
    if returned is given or not (first and first.shape and given.shape and returned.shape):
        return False
    if given.shape[0] == returned.shape[0] != -1:
        return False
    source = returned.producer
    only_grows = source is not None and source.op == "CONCATENATION" and given in source.inputs
    return first.shape[0] <= 0 or (first.shape[0] == 1 and not only_grows)


SHAPES_CHANGE = "shapes_change"


def _is_signal(_first: Value | None, given: Value, _returned: Value) -> bool:
    """The variable that goes from 1 element to 2, which tells LiteRT that the loop's shapes change."""
    return given.name.startswith(SHAPES_CHANGE)
