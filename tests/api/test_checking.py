import io
from dataclasses import replace

import pytest

import converter
from converter.ir import Graph, Module, Node, Value
from tests.support.runtimes import RuntimeFailure, needs_onert, run_model
from tests.support.target_cases import Case, Data, ints, odd_cases, scalar
from tests.support.verified_models import constant, endless_loop, one_op, scaled, write

ODD = odd_cases()
ROWS = Data((4, 5))


def codes(model, target):
    return [finding.code for finding in converter.validate(model, target) if finding.code.startswith("target")]


@pytest.mark.parametrize(
    ("case", "shape", "expected"),
    [
        (Case("ADD", [ROWS, ROWS]), (4, 5), []),
        (Case("CEIL", [ROWS]), (4, 5), []),
        (Case("DYNAMIC_UPDATE_SLICE", [ROWS, ROWS, ints(0, 0)]), (4, 5), ["target-op"]),
        (Case("MAXIMUM", [ROWS, ROWS], dtype="qint8"), (4, 5), ["target-dtype"]),
        (Case("NEG", [ROWS], dtype="float64"), (4, 5), ["target-dtype"]),
        (Case("SLICE", [ROWS, ints(0, 0), ints(1, 1)], fed=(1,)), (1, 1), ["target-constant"]),
        (Case("SUM", [ROWS, scalar(0, "int64")]), (5,), ["target-dtype"]),
        (Case("RESHAPE", [Data((2, 0)), ints(0, 3)]), (0, 3), ["target-option"]),
        (Case("FULLY_CONNECTED", [ROWS, Data((1, 20), True), Data((1,), True)]), (1, 1), ["target-shape"]),
        (Case("LOGICAL_AND", [Data((5,)), ROWS], dtype="bool"), (4, 5), ["target-shape"]),
        (ODD["batch_dims"], (4, 1), ["target-option"]),
        (ODD["grouped"], (1, 4, 4, 4), ["target-operand"]),
        (ODD["no bias slot"], (4, 4), ["target-operand"]),
        (ODD["shrink"], (3,), []),
        (replace(ODD["shrink"], fed=(1,)), (3,), ["target-constant"]),
    ],
)
def test_what_luci_refuses(case, shape, expected):
    assert codes(case.build([shape])[0], "luci") == expected


def test_a_finding_names_the_node_and_a_remedy():
    module = endless_loop()
    module.main.nodes[0].subgraphs["body"].nodes[0].op = "DIV"
    finding = converter.validate(module, "onert")[0]
    assert finding[:1] + finding[3:] == (
        "target-dtype",
        "subgraph 2 'main'",
        "op 0 DIV 'next'",
        "`convert --target onert` rewrites this",
    )
    assert converter.validate(module) == converter.validate(module, "luci") == []


def computed_shape(op, declared):
    """A RESHAPE to a shape that is an input, and then `op`."""
    module = one_op(
        "RESHAPE", [Value("x", "FLOAT32", (6,)), Value("s", "INT32", (2,))], Value("r", "FLOAT32", (-1, -1))
    )
    graph, result = module.main, Value("y", "FLOAT32", declared)
    graph.nodes.append(Node(op, graph.outputs, [result]))
    graph.outputs = [result]
    return module, [constant("", range(6)).numpy(), ints(2, 3)]


def by_offset():
    module = scaled([1.0, 2.0])
    module.offset_buffers = True
    return module, [constant("", [1, 1]).numpy()]


@needs_onert
@pytest.mark.parametrize(
    ("module", "feed", "expected"),
    [
        (*computed_shape("NEG", (2, 3)), []),
        (*computed_shape("NEG", (-1, -1)), ["target-shape"]),
        (*computed_shape("LOG_SOFTMAX", (2, 3)), ["target-shape"]),
        (*by_offset(), ["target-storage"]),
        (scaled([2.0], (-1,)), [constant("", [1, 1]).numpy()], []),
    ],
)
def test_onerts_rules_for_whole_graphs(tmp_path, module, feed, expected):
    path = write(module, tmp_path / "m.circle")
    assert codes(path, "onert") == expected
    if expected:
        with pytest.raises(RuntimeFailure):
            run_model("onert", path.read_bytes(), feed)
    else:
        run_model("onert", path.read_bytes(), feed)


@needs_onert
def test_what_onert_gets_wrong_in_silence(tmp_path):
    x, a, b, c = (Value(name, "FLOAT32", (2, 3)) for name in "xabc")
    reread = Module(
        [Graph("main", [x], [c, b, a], [Node("NEG", [x], [a]), Node("SIN", [x], [b]), Node("NEG", [b], [c])])]
    )
    channels = Value("x", "INT8", (2, 3), quantization={"scale": [0.5, 2], "zero_point": [0, 0]})
    for module in (reread, one_op("DEQUANTIZE", [channels], a)):
        source, result = write(module, tmp_path / "m.tflite"), write(module, tmp_path / "m.circle")
        assert codes(result, "onert") == ["target-values"]
        assert not converter.verify(source, result, runtime="onert")


def test_an_operand_that_a_loop_shares_with_another_op():
    module = endless_loop()
    graph, (start, other) = module.main, (Value(name, "INT32", (1,)) for name in ("negated", "other"))
    graph.nodes[0].inputs = [start]
    graph.nodes.insert(0, Node("NEG", graph.inputs, [start]))
    assert "target-values" not in codes(module, "onert")
    graph.nodes.append(Node("NEG", [start], [other]))
    assert "target-values" in codes(module, "onert")


def test_a_file_that_one_cannot_read_is_judged_as_it_would_be_converted(tmp_path):
    module, _ = ODD["ellipsis"].build([(2, 3, 4, 2)])
    for suffix, severity in (("circle", "error"), ("tflite", "warning")):
        findings = converter.validate(write(module, tmp_path / f"m.{suffix}"), "onert")
        assert [(finding.code, finding.severity) for finding in findings] == [("target-option", severity)]
    assert codes(write(by_offset()[0], tmp_path / "m.tflite"), "onert") == []


def test_declared_shapes_are_compared_with_inferred_ones():
    module, _ = Case("ADD", [ROWS, ROWS]).build([(4, 6)])
    assert "float32[4,5]" in converter.validate(module)[0].message


def test_an_unknown_target():
    with pytest.raises(converter.OptionError, match="did you mean 'onert'"):
        converter.validate(scaled([1.0]), "onnert")


@pytest.mark.parametrize("function", [converter.save, converter.convert])
def test_a_shape_may_be_given_as_a_list(function):
    def written(shape):
        x, y = Value("x", "FLOAT32", shape), Value("y", "FLOAT32", shape)
        function(Module([Graph("main", [x], [y], [Node("TANH", [x], [y])])]), stream := io.BytesIO())
        return stream.getvalue()

    assert written([-1, 2]) == written((-1, 2))
