"""Which limits each kind of conversion removes, and what it says of the rest."""

import io

import numpy as np
import pytest
import tensorflow as tf
from click.testing import CliRunner

import converter
from converter import Graph, Module, Node, Value
from converter.cli import main
from converter.legalizer import expansions, registry  # noqa: F401  Registered before they are patched.
from tests.support.differential import Program, floats, op_counts


def chain(*ops, shape=(2, 3)):
    values = [Value(f"t{at}", "FLOAT32", shape) for at in range(len(ops) + 1)]
    nodes = [
        Node("CUSTOM", [x], [y], custom_code=op) if op.istitle() else Node(op, [x], [y])
        for op, x, y in zip(ops, values, values[1:], strict=False)
    ]
    return Module([Graph("main", values[:1], values[-1:], nodes)])


def converted(source, **options):
    warnings = converter.convert(source, file := io.BytesIO(), **options)
    return op_counts(converter.load(file.getvalue())), warnings


def test_the_default_keeps_what_onert_merely_stops_on_and_warns_once():
    counts, warnings = converted(chain("CEIL", "HARD_SWISH", "CEIL"))
    assert counts == {"CEIL": 2, "HARD_SWISH": 1}
    assert [(warning.message, warning.remedy) for warning in warnings] == [
        ("onert stops on CEIL, HARD_SWISH", "pass --target onert")
    ]


def test_a_file_is_not_told_to_pass_an_option_for_graphs():
    x, y = (Value(name, "FLOAT64", (2,)) for name in "xy")
    _, warnings = converted(Module([Graph("main", [x], [y], [Node("NEG", [x], [y])])]))
    assert warnings and not any("--float32" in warning.remedy for warning in warnings)


def test_a_target_gets_only_its_own_rewrites():
    assert converted(chain("CEIL"), target="luci") == ({"CEIL": 1}, [])
    assert converted(chain("CEIL"), target=["luci", "onert"]) == ({"NEG": 2, "FLOOR": 1}, [])


def test_one_run_names_every_obstacle_and_writes_nothing(tmp_path):
    with pytest.raises(converter.UnsupportedError) as refusal:
        converter.convert(chain("Mine", "CEIL", "Yours", "Mine"), tmp_path / "m.circle", target="onert")
    first, second = (finding.message for finding in refusal.value.findings)
    assert "Mine (2 places, also 't4')" in first and "Yours" in second and not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{"exact": True}, {"format": "tflite"}])
def test_a_target_needs_rewrites_and_circle(options):
    with pytest.raises(converter.OptionError):
        converted(chain("NEG"), target="onert", **options)


def test_a_graph_gets_ones_workarounds_only_on_its_way_to_one():
    def function(x):
        shared = tf.sin(x)
        return [shared, *tf.split(tf.math.ceil(shared), [1, 3], 1)]

    graph = Program(function, [floats(2, 4)]).graph_def.SerializeToString()
    plain = {"SIN": 1, "CEIL": 1, "SPLIT_V": 1}
    assert converted(graph, format="tflite")[0] == converted(graph, target="luci")[0] == plain
    assert converted(graph, exact=True)[0] == op_counts(converter.load(graph)) == plain
    default, warnings = converted(graph)
    assert not {"CEIL", "SPLIT_V"} & default.keys() and warnings == []
    converter.save(module := converter.load(graph), file := io.BytesIO())
    assert op_counts(converter.load(file.getvalue())) == default and op_counts(module) == plain


def test_check_groups_by_cause_and_says_what_removes_each():
    module = chain(*["CEIL"] * 200, "Mine")
    module.main.outputs.append(module.main.nodes[0].outputs[0])
    found = {finding.message.partition(" (")[0]: finding for finding in converter.validate(module, "onert")}
    assert [finding.remedy.partition(" this")[0] for finding in found.values()] == [
        "`convert --target onert` rewrites",
        "end the model before",
        "`convert` rewrites",
    ]
    assert "(200 places, also 't2', 't3', 't4', 't5' ...)" in found["onert has no CEIL"].message
    assert op_counts(module)["CEIL"] == 200


@pytest.mark.parametrize(("shape", "is_suggested"), [((-1, 2), True), ((4, 2), False)])
def test_fixed_shapes_are_suggested_only_if_some_are_open(shape, is_suggested, monkeypatch):
    monkeypatch.setitem(registry.EXPANSIONS, "TILE", [])
    registry.expansions_for.cache_clear()
    x, counts, y = Value("x", "FLOAT32", shape), Value("counts", "INT32", (2,)), Value("y", "FLOAT32", (-1, -1))
    module = Module([Graph("main", [x, counts], [y], [Node("TILE", [x, counts], [y])])])
    (finding,) = converter.validate(module, "luci")
    registry.expansions_for.cache_clear()
    assert ("-s" in finding.remedy) == is_suggested


def test_a_stray_exception_is_reported_as_our_bug(monkeypatch, tmp_path):
    converter.save(chain("CEIL"), tmp_path / "m.tflite")
    monkeypatch.setattr("converter.legalizer.expansions.arithmetic.mirrored", lambda *_: np.no_such_thing)
    arguments = ["convert", str(tmp_path / "m.tflite"), str(tmp_path / "m.circle"), "--target", "onert"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 1 and "error[internal]: this is a bug in circleconv" in result.output
    assert "AttributeError" in result.output and not (tmp_path / "m.circle").exists()
