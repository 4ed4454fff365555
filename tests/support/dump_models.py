"""Small models for the tests of the dumps."""

import json

import numpy as np
from ai_edge_litert import schema_py_generated as tflite

import converter
from converter import Graph, Module, Node, Value
from tests.support.bindings import add_model, buffer, make, pack

VIEWS = [
    {},
    {"summary": True},
    {"raw": True},
    {"format": "dot"},
    {"format": "json"},
    {"format": "json", "summary": True},
    {"format": "json", "raw": True},
]


def dump_json(source, **options):
    """Python's parser accepts NaN, which JSON does not have."""
    return json.loads(converter.dump(source, format="json", **options), parse_constant=lambda name: 1 / 0)


def scalar(name, dtype="INT32"):
    return Value(name, dtype, ())


def binary_graph(name, op, number, dtype):
    i, result = scalar("i"), scalar("result", dtype)
    return Graph(name, [i], [result], [Node(op, [i, Value.constant("k", np.array(number, "int32"))], [result])])


def caller(name, op="WHILE", **callees):
    start, end = scalar("start"), scalar("end")
    return Graph(name, [start], [end], [Node(op, [start], [end], subgraphs=callees)])


def loop():
    cond, body = binary_graph("below", "LESS", 10, "BOOL"), binary_graph("step", "SUB", -1, "INT32")
    return Module([caller("main", cond=cond, body=body)])


def doubling_chain(depth):
    """Each graph calls the next one twice, so following every call would take 2 ** depth steps."""
    graph = binary_graph("leaf", "SUB", 1, "INT32")
    for level in range(depth):
        graph = caller(f"level{level}", "IF", **{"then": graph, "else": graph})
    return Module([graph])


def with_weight(content, dtype, shape):
    """A TFLite file whose tensor `w` holds these bytes."""
    model = add_model()
    model.buffers[1] = buffer(bytes(content))
    model.subgraphs[0].tensors[1] = make(
        tflite.TensorT, name="w", type=getattr(tflite.TensorType, dtype), shape=shape, buffer=1
    )
    return pack(model)
