"""v1 graphs as pruning, optimizers and old versions of TensorFlow leave them."""

import numpy as np
import pytest
import tensorflow as tf

import converter
from tests.support.graphs import HandGraph


def counting_loop(prefix=""):
    """i counts to n and `total` adds it up. The two share an Enter, `total` has no Identity, and i has no Exit."""
    g = HandGraph()
    g.enter("limit", g.placeholder("n"), is_constant=True)
    g.node("start", f"{prefix}Enter", g.const("zero", 0), frame_name="loop")
    g.node("i", f"{prefix}Merge", "start", "next_i")
    g.node("total", f"{prefix}Merge", "next_total", "start")
    g.node("go", "LoopCond", g.node("less", "Less", "i", "limit"))
    for name in ("i", "total"):
        g.node(f"switch_{name}", f"{prefix}Switch", name, "go")
    g.node("pivot", f"{prefix}Identity", "switch_i:1")
    g.node("next_i", f"{prefix}NextIteration", g.node("step", "Add", "pivot", g.const("one", 1, "^pivot")))
    g.node("next_total", f"{prefix}NextIteration", g.node("sum", "Add", "switch_total:1", "step"))
    g.node("exit", f"{prefix}Exit", "switch_total")
    return g


def numbers(*values):
    return [[np.int32(value)] for value in values]


@pytest.mark.parametrize("prefix", ["", "Ref"])
def test_shared_enter_and_missing_exit(prefix):
    assert counting_loop(prefix).run(*numbers(4, 0)) == [[10], [0]]


def test_a_variable_with_no_switch():
    g = counting_loop()
    g.node("last", "Merge", g.enter("enter_last", g.const("seven", 7)), "next_last")
    g.node("next_last", "NextIteration", "step")
    next(node for node in g.graph_def.node if node.name == "sum").input[1] = "last"
    assert g.run(*numbers(3), outputs=["exit"]) == [[7 + 1 + 2]]


def test_a_constant_inside_a_loop_can_be_an_input():
    assert counting_loop().run([np.int32(5), np.int32(2)], inputs=["n", "one"]) == [[2 + 4 + 6]]


def test_a_tensor_inside_a_loop_cannot_be_an_output():
    with pytest.raises(converter.ConverterError, match="name the loop's Exit"):
        counting_loop().convert(outputs=["sum"])


def three_way_merge():
    g = HandGraph()
    x = g.placeholder("x")
    g.node("negative", "Less", x, g.const("zero", 0))
    g.node("outer", "Switch", x, "negative")
    g.node("large", "Greater", "outer", g.const("nine", 9))
    g.node("inner", "Switch", "outer", "large")
    g.node("merge", "Merge", g.node("square", "Square", "inner"), g.node("abs", "Abs", "outer:1"), "inner:1")
    return g


def test_a_merge_of_three_and_its_index():
    assert three_way_merge().run(*numbers(3, -4, 12), outputs=["merge", "merge:1"]) == [[9, 0], [4, 1], [12, 2]]


def test_a_merge_that_no_predicate_decides_is_refused():
    g = HandGraph()
    g.node("merge", "Merge", g.placeholder("a"), g.placeholder("b"))
    with pytest.raises(converter.UnsupportedError, match="no predicate tells its inputs apart"):
        g.convert()


def test_nodes_may_come_before_their_sources():
    g = HandGraph()
    g.node("out", "Sub", g.placeholder("x"), "twice:0", "^one", "^pruned")
    g.node("twice", "Mul", "x", g.const("two", 2))
    g.const("one", 1)
    assert g.run([np.int32(3)]) == [[-3]]


@pytest.mark.parametrize(
    ("op", "attributes", "unknown"),
    [
        ("Tanh", {"T": tf.float32}, []),
        ("Tanh", {"T": tf.float32, "_class": "internal"}, []),
        ("Tanh", {"T": tf.float32, "approximate": True}, ["approximate"]),
        ("Cast", {"SrcT": tf.float32, "DstT": tf.int32, "truncate": True}, ["truncate"]),
    ],
)
def test_an_attribute_that_the_op_lacks_gets_a_warning(op, attributes, unknown):
    g = HandGraph()
    g.node("out", op, g.placeholder("x", tf.float32), **attributes)
    findings = converter.load(g.graph_def.SerializeToString()).findings
    assert [finding.message.split("'")[1] for finding in findings if finding.code == "unknown-attribute"] == unknown


@pytest.mark.parametrize(("op", "back_edge"), [("Neg", "a"), ("Identity", "a"), ("Neg", "^a")])
def test_a_cycle_is_refused(op, back_edge):
    g = HandGraph()
    operands = [g.placeholder("x")] if back_edge == "^a" else []
    g.node("out", op, g.node("a", op, g.node("b", op, *operands, back_edge)))
    with pytest.raises(converter.InvalidModelError, match="depends on itself"):
        g.convert()


def test_a_tensor_array_of_version_2_in_a_loop():
    g = counting_loop()
    g.node("array", "TensorArrayV2", "n", dtype=tf.int32)
    g.node("flow", "Merge", g.enter("enter_flow", g.const("flow0", 0.0)), "next_flow")
    g.node("switch_flow", "Switch", "flow", "go")
    g.node("write", "TensorArrayWriteV2", g.enter("handle", "array", is_constant=True), "pivot", "sum", "switch_flow:1")
    g.node("next_flow", "NextIteration", "write")
    g.node("count", "TensorArraySizeV2", "array", g.node("exit_flow", "Exit", "switch_flow"))
    g.node(
        "all",
        "TensorArrayGatherV2",
        "array",
        g.node("range", "Range", "zero", "count", g.const("unit", 1)),
        "exit_flow",
        dtype=tf.int32,
    )
    assert g.run(*numbers(4), outputs=["all"]) == [[[1, 3, 6, 10]]]


def test_a_write_that_only_a_control_edge_waits_for_is_refused():
    g = HandGraph()
    g.node("array", "TensorArrayV3", g.const("one", 1), dtype=tf.int32, element_shape=tf.TensorShape([]))
    g.node("write", "TensorArrayWriteV3", "array", g.const("zero", 0), g.placeholder("x"), "array:1")
    g.node("read", "TensorArrayReadV3", "array", "zero", "array:1", "^write", dtype=tf.int32)
    with pytest.raises(converter.UnsupportedError, match="a write whose flow nothing reads"):
        g.convert()


def test_a_long_chain_and_many_loops_need_no_recursion():
    g = counting_loop()
    last = "exit"
    for index in range(5000):
        last = g.node(f"link{index}", "Neg", last)
    assert g.run(*numbers(3)) == [[6]]
