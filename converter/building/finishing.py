"""The last step of building or rewriting: names of their own for new values, and -1 for every unknown dim."""

from __future__ import annotations

from itertools import filterfalse

from converter.ir import Graph, Value
from converter.ir.types import without_symbols


def finish(graph: Graph) -> None:
    """The tensor table loses what nothing uses, and gains the new values at its end."""
    old, graph.values = graph.values, []
    _own_constants(graph, set(old))
    used = graph.all_values()
    for value in used:
        if value.shape and min(value.shape) < -1:
            value.shape = without_symbols(value.shape)
        # Nodes and values point at each other, which would keep every discarded weight in memory.
        value.producer = value.owner = value.partial = None
    kept = dict.fromkeys(filter(set(used).__contains__, old) if old else ())
    new = [*filterfalse(kept.__contains__, used)]
    graph.values = [*kept, *new]
    # A dropped tensor's name stays taken, since `verify --layers` and `diff` pair tensors by name.
    names = {value.name: 1 for value in old}
    # The graph's own inputs and outputs have the first choice.
    ports = dict.fromkeys(filterfalse(kept.__contains__, (*graph.inputs, *graph.outputs)))
    for value in (*ports, *filterfalse(ports.__contains__, new)):
        name = value.name
        while value.name in names:
            names[name] += 1
            value.name = f"{name}_{names[name] - 1}"
        names[value.name] = 1


def _own_constants(graph: Graph, old: set[Value]) -> None:
    """While they are built, all graphs share their constants."""
    own: dict[Value, Value] = {value: value for value in graph.outputs}
    for node in graph.nodes:
        for position, value in enumerate(node.inputs):
            if value is not None and value.data is not None and value not in old:
                node.inputs[position] = own.get(value) or own.setdefault(value, _copy(value))


def _copy(x: Value) -> Value:
    return Value(x.name, x.dtype, x.shape, x.data, x.quantization, x.extra, x.stored_shape)
