"""The form of a target's table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from converter.errors import Finding
from converter.ir import Graph, Module, Node, Value

_Fact = TypeVar("_Fact")
NodeRule = Callable[[Node], Iterator[Finding]]

# The operand whose type and rank pick the kernel, where it is not the first.
DATA_OPERAND = {"SPLIT": 1, "SELECT": 1, "SELECT_V2": 1, "FILL": 1, "ONE_HOT": 2, "TRANSPOSE_CONV": 2}
REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL"
CONVERT_AGAIN = "convert it with circleconv, which rewrites this unless --exact is given"
FIX_SHAPES = "fix the input shapes with -s"


class Target(NamedTuple):
    """What one consumer of circle files accepts. Everything is keyed by op, and operands are named by position."""

    name: str
    tensor_types: frozenset[str]
    # Every op that it has, with the types of data that it takes. An empty set allows any.
    ops: Mapping[str, frozenset[str]]
    # The lowest and highest rank of the data.
    ranks: Mapping[str, tuple[int, int]]
    constant_operands: Mapping[str, tuple[int, ...]]
    int32_operands: Mapping[str, tuple[int, ...]]
    # The fewest inputs, with omitted ones counted.
    input_slots: Mapping[str, int]
    # Options that it reads as if they were not set.
    ignored_options: Mapping[str, tuple[str, ...]]
    # What does not fit a column. These are called only for nodes that have their data operand and a result.
    node_rules: Mapping[str, NodeRule]
    value_rule: Callable[[Value], Iterator[Finding]]
    # Findings for a graph, each with its node's position or None.
    graph_rule: Callable[[Module], Iterator[tuple[Graph, int | None, Finding]]]


def by_op(rows: Mapping[str, _Fact]) -> dict[str, _Fact]:
    """Each key of `rows` is a list of ops."""
    return {op: fact for ops, fact in rows.items() for op in ops.split()}


def op_types(rows: Mapping[str, str]) -> dict[str, frozenset[str]]:
    """`rows` maps a list of types to a list of ops."""
    return {op: frozenset(types.split()) for types, ops in rows.items() for op in ops.split()}


def operand(node: Node, position: int) -> Value | None:
    return node.inputs[position] if position < len(node.inputs) else None


def data(node: Node) -> Value:
    value = operand(node, DATA_OPERAND.get(node.op, 0))
    assert value is not None
    return value


def dim(value: Value | None, axis: int) -> int:
    """-1 if it is unknown or there is no such axis."""
    shape = (value.shape if value else None) or ()
    return shape[axis] if -len(shape) <= axis < len(shape) else -1


def is_constant(value: Value) -> bool:
    return value.data is not None or value.is_empty


def convolution_problem(node: Node) -> tuple[str, str] | None:
    """What neither target computes, and the remedy."""
    channels, filters = dim(data(node), 3), dim(operand(node, 1), 3)
    if channels <= 0 or filters < 0:
        return None
    if node.op == "CONV_2D" and filters != channels:
        return "a grouped convolution", "split the channels, convolve each group and concatenate the results"
    multiplier = node.options.get("depth_multiplier", 0)
    if node.op == "DEPTHWISE_CONV_2D" and filters != channels * multiplier:
        return f"depth_multiplier={multiplier} with {filters} filters for {channels} channels", "correct the option"
    return None
