"""Have sizes taken at run time, where onert or luci would settle them too early."""

from __future__ import annotations

from converter.building.builder import rank_of
from converter.building.carried import bind_captures
from converter.building.copies import can_be_joined, loose_copy
from converter.building.emitter import MAX_DIM
from converter.building.rebuild import replay
from converter.ir import Node, Value, is_static
from converter.legalizer.expansions.integers import halves, whole
from converter.legalizer.registry import ANYTHING, Expander, expansion
from converter.targets import LUCI, ONERT
from converter.targets.onert.shapes import UNEVENLY_SIZED, may_be_stretched


@expansion(UNEVENLY_SIZED, "the same after a RESHAPE to the shape at run time", "static-data", ANYTHING)
def _on_dynamic_data(b: Expander, node: Node, x: Value, *others: Value | None) -> list[Value]:
    return replay(b, node, [loose_copy(b, x), *others])


@expansion("ADD DIV MUL SUB", "the same after a RESHAPE to the shape at run time", "cached-broadcast", ANYTHING)
def _broadcast_each_time(b: Expander, node: Node, x: Value, y: Value) -> list[Value] | None:
    """All that follows becomes dynamic, which needs stand-ins that luci cannot take, and costs int8 its kernels."""
    if LUCI in b.targets or x.is_quantized:
        return None
    return replay(b, node, [loose_copy(b, x), y] if is_static(y.shape) else [x, loose_copy(b, y)])


@expansion("ADD DIV MUL SUB", "the same on operands that are stretched beforehand", "cached-broadcast")
def _stretched_beforehand(b: Expander, node: Node, x: Value, y: Value) -> list[Value]:
    """That costs a pass over the data, but makes nothing dynamic."""
    pairs = ((x, y), (y, x))
    return replay(b, node, [_stretched(b, own, other) if may_be_stretched(own, other) else own for own, other in pairs])


def _stretched(b: Expander, own: Value, other: Value) -> Value:
    """By an op that broadcasts anew on each call. A select of integers is none, since it becomes arithmetic."""
    if own.dtype == "INT64":
        return whole(b, *(_stretched(b, half, other) for half in halves(b, own)))
    if own.dtype == "INT32":
        return b.minimum(own, b.add(b.op("ZEROS_LIKE", b.int32(other)), MAX_DIM))
    return b.op("SELECT_V2", b.constant(True), own, other)


@expansion("SHAPE", "the same inside an IF, whose operands luci believes", "folded-shape", ANYTHING)
def _inside_a_branch(b: Expander, node: Node, x: Value) -> Value | None:
    # onert needs a copy of the IF's operand, and a SHAPE in that copy would need another IF.
    if ONERT in b.targets and x.dtype != "BOOL" and not can_be_joined(x):
        return None
    branches = {role: b.child(f"{b.session.name}/{role}") for role in ("then", "else")}
    for inner in branches.values():
        inner.graph.outputs = inner.node(Node("SHAPE", [x], [], {"out_type": "INT32"}), [("INT32", (rank_of(x),))])
    operands = [b.constant(True), *bind_captures(list(branches.values()))]
    branching = Node("IF", [*operands], [], subgraphs={role: inner.graph for role, inner in branches.items()})
    return b.cast(b.node(branching, [("INT32", (rank_of(x),))])[0], node.outputs[0].dtype)
