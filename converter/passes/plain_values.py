"""The last step of building: plain values with names of their own, and -1 for every unknown dim."""

from __future__ import annotations

from collections.abc import Iterator

from converter.building.emitter import Traced
from converter.errors import Finding
from converter.ir import Graph, Value


def without_symbols(value: Value) -> Value:
    shape = value.shape and tuple(max(dim, -1) for dim in value.shape)
    return Value(value.name, value.dtype, shape, value.data, value.quantization, value.extra, value.stored_shape)


def make_plain(graph: Graph, only_new: bool = False) -> None:
    """Inputs and outputs get first claim to their names. With `only_new`, a file's own values stay as they are."""
    old = set(graph.values) if only_new else set()
    names = {value.name: 1 for value in old}
    plain: dict[Value | None, Value] = {}
    for value in (*graph.inputs, *graph.outputs, *graph.all_values()):
        if value in plain or value in old:
            continue
        copy = plain[value] = without_symbols(value)
        while copy.name in names:
            names[value.name] += 1
            copy.name = f"{value.name}_{names[value.name] - 1}"
        names[copy.name] = 1
        if isinstance(value, Traced):
            # Nodes and values point at each other, which would keep every discarded weight in memory.
            value.producer = value.owner = None
    for node in graph.nodes:
        node.inputs = [plain.get(value, value) for value in node.inputs]
        node.outputs = [plain.get(value, value) for value in node.outputs]
        if "intermediates" in node.extra:
            node.extra = {
                **node.extra,
                "intermediates": [plain.get(value, value) for value in node.extra["intermediates"]],
            }
    graph.inputs = [plain.get(value, value) for value in graph.inputs]
    graph.outputs = [plain.get(value, value) for value in graph.outputs]


def type_warnings(graphs: list[Graph]) -> Iterator[Finding]:
    values = [value for graph in graphs for value in graph.all_values()]
    if double := next((value for value in values if value.dtype == "FLOAT64"), None):
        yield Finding("float64", f"{double!r} is float64, which ONE cannot load", "warning", remedy="pass --float32")
    if unranked := next((value for value in values if value.shape is None), None):
        message = f"the rank of {unranked.name!r} is unknown, and ONE reads that as a scalar"
        yield Finding("unknown-shape", message, "warning", remedy="fix the input shapes with -s")
