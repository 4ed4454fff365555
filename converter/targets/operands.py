"""How limits read a node. None of this fails on a node that is malformed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from converter.ir import Constant, Node, Value
from converter.ir.integers import small_ints

# The operand whose type and rank pick the kernel, where it is not the first.
DATA_OPERAND = {
    **dict.fromkeys(("SPLIT", "SELECT", "SELECT_V2", "FILL", "SCATTER_ND", "EMBEDDING_LOOKUP"), 1),
    **dict.fromkeys(("ONE_HOT", "TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "SPARSE_TO_DENSE"), 2),
}
REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL"
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
_PLAIN_TYPES = frozenset(("FLOAT32", "INT32", "INT64", "BOOL"))


def operand(node: Node, position: int) -> Value | None:
    return node.inputs[position] if position < len(node.inputs) else None


def data(node: Node) -> Value:
    value = node.inputs[DATA_OPERAND.get(node.op, 0)]
    assert value is not None
    return value


def dim(value: Value | None, axis: int) -> int:
    """Negative if it is unknown or there is no such axis."""
    try:
        return value.shape[axis] if value and value.shape else -1
    except IndexError:
        return -1


def rank(value: Value | None) -> int:
    """-1 if it is unknown."""
    return -1 if value is None or value.shape is None else len(value.shape)


def is_constant(value: Value | None) -> bool:
    return value is not None and (value.data is not None or (value.is_empty and value.producer is None))


def odd_tensors(values: Iterable[Value]) -> list[Value]:
    """Those that are not plain: quantized, sparse, compressed, variables, or of a type that not every target has."""
    return [
        value
        for value in values
        if value.quantization or value.dtype not in _PLAIN_TYPES or (value.extra and _is_stored_oddly(value))
    ]


def _is_stored_oddly(value: Value) -> bool:
    extra = value.extra or ()
    return "sparsity" in extra or "is_variable" in extra or "compression_type" in extra


def constant_shape(reshape: Node) -> list[int] | None:
    """The sizes that a RESHAPE asks for, unless they are computed."""
    shape = operand(reshape, 1)
    if shape is None or shape.dtype != "INT32" or len(shape.shape or ()) != 1:
        listed = list(reshape.options.get("new_shape") or ())
        return [] if listed == [0] else listed  # Old converters' spelling of a scalar.
    return small_ints(shape)


def is_grouped(convolution: Node) -> bool:
    channels, depth = dim(data(convolution), 3), dim(operand(convolution, 1), 3)
    return channels > 0 and 0 <= depth != channels


def has_wrong_multiplier(depthwise: Node) -> bool:
    """LiteRT takes the multiplier from the shapes, so files need not state it."""
    channels, filters = dim(data(depthwise), 3), dim(operand(depthwise, 1), 3)
    return channels > 0 and 0 <= filters != channels * depthwise.options.get("depth_multiplier", 0)


def broadcasts_above_rank_4(node: Node) -> bool:
    if rank(node.outputs[0]) <= 4:
        return False
    shapes = [value.shape for value in node.inputs if value and value.shape is not None]
    return len(set(shapes)) > 1 or any(-1 in shape for shape in shapes)


def custom_bytes(node: Node) -> bytes:
    content = node.extra.get("custom_options", b"")
    return bytes(content.read() if isinstance(content, Constant) else content)


def custom_options(node: Node) -> dict[str, Any]:
    from converter.formats.flatbuffer.flexbuffer import decode_flexbuffer

    options = decode_flexbuffer(custom_bytes(node))
    return options if isinstance(options, dict) else {}
