"""The smallest model that breaks each rule."""

import struct

import pytest

from converter import Constant, Graph, Module, Node, Signature, Value
from converter.validators import model_rules


def tensors(names):
    return [Value(name, "FLOAT32", (2,)) for name in names]


def findings(*graph):
    return [str(finding) for finding in model_rules(Module([Graph("g", *graph)]))]


def test_a_sound_graph():
    x, y = tensors("xy")
    state, empty = Value("state", "FLOAT32", (2,), extra={"is_variable": True}), Value("empty", "FLOAT32", (0, 2))
    weight = Value("w", "FLOAT32", (2,), Constant(bytes(8)))
    assert findings([x], [y, x, weight], [Node("LSTM", [x, None, weight, state, empty], [y, state])]) == []


def test_use_before_definition():
    x, y, z = tensors("xyz")
    assert findings([x], [z], [Node("ADD", [x, y], [z]), Node("ABS", [x], [y])]) == [
        "error[use-before-definition]: subgraph 0 'g', op 0 ADD 'z': "
        "input 1, 'y': float32[2], is computed later, by op 1"
    ]


def test_an_op_that_needs_its_own_result():
    (x,) = tensors("x")
    assert [text.split(":")[0] for text in findings([], [x], [Node("ABS", [x], [x])])] == [
        "error[use-before-definition]"
    ]


def test_an_input_with_no_data_is_reported_once():
    x, y, z = tensors("xyz")
    assert findings([], [z], [Node("ABS", [x], [y]), Node("ADD", [x, y], [z])]) == [
        "error[undefined-value]: subgraph 0 'g', op 0 ABS 'y': "
        "input 0, 'x': float32[2], is no input, constant or result"
    ]


@pytest.mark.parametrize("op", ["CUSTOM", "RESHAPE"])
def test_an_input_that_runtimes_let_go_without_data(op):
    x, scratch, y = tensors("xsy")
    assert [text.split(":")[0] for text in findings([x], [y], [Node(op, [x, scratch], [y])])] == [
        "warning[undefined-value]"
    ]


def test_an_output_that_is_never_computed():
    assert findings([], tensors("y")) == [
        "warning[undefined-value]: subgraph 0 'g': output 0, 'y': float32[2], is never computed"
    ]


def test_a_value_that_is_defined_twice():
    x, y = tensors("xy")
    expected = "warning[redefined-value]: subgraph 0 'g', op {} ABS 'y': output 0, 'y': float32[2], already has a value"
    assert findings([x], [y], [Node("ABS", [x], [y]), Node("ABS", [x], [y])]) == [expected.format(1)]
    y.data = Constant(bytes(8))
    assert findings([x], [y], [Node("ABS", [x], [y])]) == [expected.format(0)]


SPARSE = {
    "sparsity": {
        "dim_metadata": [{"dense_size": 4}, {"format": "SPARSE_CSR", "array_indices": ("", {"values": [0] * 3})}]
    }
}
ONE_STRING = struct.pack("<3i", 1, 12, 14) + b"hi"


@pytest.mark.parametrize(
    ("dtype", "shape", "data", "extra", "expected"),
    [
        ("FLOAT32", (2,), bytes(7), None, ("error", "float32[2] needs 8 bytes, found 7")),
        ("FLOAT32", (), bytes(8), None, ("warning", "float32[] needs 4 bytes, found 8")),
        ("FLOAT32", (-1, -1), bytes(4), None, ("error", "a constant needs a known shape, found float32[?,?]")),
        ("INT4", (5,), bytes(3), None, None),
        ("INT4", (5,), bytes(5), None, None),
        ("INT4", (5,), bytes(2), None, ("error", "int4[5] needs 3 bytes, found 2")),
        ("GGML_Q4_0", (32,), bytes(18), None, None),
        ("STRING", (1,), ONE_STRING, None, None),
        ("STRING", (2,), ONE_STRING, None, ("error", "string[2] needs 2 strings, found 1")),
        ("STRING", (1,), ONE_STRING[:-1], None, ("error", "its 13 bytes are not a list of strings")),
        ("FLOAT32", (4, 4), bytes(12), SPARSE, None),
        ("FLOAT32", (4, 4), bytes(8), SPARSE, ("error", "a sparse float32[4,4] needs 12 bytes, found 8")),
    ],
)
def test_a_constant_fits_its_type(dtype, shape, data, extra, expected):
    module = Module([Graph(values=[Value("w", dtype, shape, Constant(data), extra=extra)])])
    found = [(finding.code, finding.node, finding.severity, finding.message) for finding in model_rules(module)]
    assert found == ([("constant-size", "tensor 'w'", *expected)] if expected else [])


def test_a_signature_that_names_a_tensor_of_another_graph():
    x, other = tensors("xo")
    graph = Graph("g", [x], [x])
    (finding,) = model_rules(Module([graph], [Signature("serve", graph, [("in", x)], [("out", other)])]))
    assert (finding.code, finding.severity, finding.node) == ("signature", "error", "signature 'serve'")
