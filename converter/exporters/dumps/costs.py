"""What a model costs to run: multiply-accumulates and memory. An unknown dim counts at its sample size, usually 1."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from converter.exporters.dumps.notation import holds_data
from converter.ir import Graph, Node, Value
from converter.ir.graph import callees_first
from converter.ir.options import variable_key
from converter.ir.state import RECURRENT_OPS, states_of
from converter.ir.types import byte_size

# Each result element takes one multiply-accumulate for each element in these dims of input 1.
_FILTER_DIMS = {
    "CONV_2D": slice(1, None),
    "DEPTHWISE_CONV_2D": slice(1, 3),
    "CONV_3D": slice(0, 4),
    "FULLY_CONNECTED": slice(1, None),
}
# The same for each element of input 2, which these spread over the result.
_TRANSPOSED = ("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
_UNPACKING = ("DEQUANTIZE", "DENSIFY")


class Cost(NamedTuple):
    """Of one call of a graph, with what it calls. A loop counts nothing here, since its steps are not known."""

    macs: int
    peak_bytes: int


def multiply_accumulates(node: Node) -> int:
    """Those of convolutions and matrix products. Biases and elementwise ops are not counted, as is usual."""
    if len(node.inputs) < 2 or not node.outputs:
        return 0
    op, (first, second, *rest) = node.op, node.inputs
    if op in _FILTER_DIMS:
        return prod(node.outputs[0].stored_dims) * prod(_dims(second)[_FILTER_DIMS[op]])
    if op in _TRANSPOSED and rest:
        return prod(_dims(rest[0])) * prod(_dims(second)[:-1])
    if op == "BATCH_MATMUL" and len(dims := _dims(first)) > 1:
        return prod(node.outputs[0].stored_dims) * dims[-2 if node.options.get("adjoint_lhs") else -1]
    if op in RECURRENT_OPS:
        matrices = [value for value in node.inputs[1:] if value and value.data and len(value.stored_dims) == 2]
        return prod(_dims(first)[:-1]) * sum(prod(value.stored_dims) for value in matrices)
    return 0


def _dims(value: Value | None) -> tuple[int, ...]:
    return value.stored_dims if value else (0,)


def tensor_bytes(value: Value) -> int:
    return byte_size(value.dtype, value.stored_dims) or 0


def unpacked_weights(graph: Graph) -> dict[Value, Value]:
    """The results of ops that only widen a weight, each with the constant that it comes from."""
    stored: dict[Value, Value] = {}
    for node in graph.nodes:
        if node.op in _UNPACKING and len(node.inputs) == len(node.outputs) == 1:
            packed = node.inputs[0]
            if packed and (packed in stored or holds_data(packed)):
                stored[node.outputs[0]] = stored.get(packed, packed)
    return stored


def graph_costs(graphs: Sequence[Graph]) -> dict[Graph, Cost]:
    costs: dict[Graph, Cost] = {}
    for graph in callees_first(graphs):
        macs = sum(map(multiply_accumulates, graph.nodes))
        inner_peaks = {}
        for node in (node for node in graph.nodes if node.subgraphs):
            # A graph that calls itself is not there yet.
            inner = [costs.get(callee, Cost(0, 0)) for callee in node.subgraphs.values()]
            macs += 0 if node.op == "WHILE" else max(cost.macs for cost in inner)
            inner_peaks[node] = max(cost.peak_bytes for cost in inner)
        costs[graph] = Cost(macs, _peak_bytes(graph, inner_peaks))
    return costs


def _peak_bytes(graph: Graph, inner_peaks: dict[Node, int]) -> int:
    """The most that is alive during one op, if the ops run in order and none works in place."""
    weights, end = unpacked_weights(graph), len(graph.nodes)
    last_use: dict[Value | None, int] = {value: at for at, node in enumerate(graph.nodes) for value in node.inputs}
    last_use.update(dict.fromkeys(graph.outputs, end))
    freed = [0] * (end + 1)
    alive = 0
    for value in set(graph.inputs):
        alive += (size := tensor_bytes(value))
        freed[last_use.get(value, 0)] += size
    peak = alive
    for at, node in enumerate(graph.nodes):
        for value in node.outputs:
            if value not in weights:
                alive += (size := tensor_bytes(value))
                freed[max(last_use.get(value, at), at)] += size
        peak = max(peak, alive + inner_peaks.get(node, 0))
        alive -= freed[at]
    return peak


def state_tensors(graphs: Sequence[Graph], values: Sequence[Value]) -> dict[object, Value]:
    """What lasts from call to call: variable tensors, state inputs, and what each resource variable holds."""
    state: dict[object, Value] = {value: value for value in values if value.extra and value.is_variable}
    for graph in graphs:
        handles: dict[Value | None, object] = {}
        for node in graph.nodes:
            if node.op == "VAR_HANDLE" and node.outputs:
                handles[node.outputs[0]] = variable_key(node)
            elif node.op in ("READ_VARIABLE", "ASSIGN_VARIABLE") and node.inputs:
                handle, content = handles.get(node.inputs[0]), (node.outputs or node.inputs)[-1]
                if handle and content:
                    state.setdefault(handle, content)
        state.update((given.name, given) for given, _ in states_of(graph))
    return state
