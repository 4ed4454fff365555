"""The smallest WHILE and IF that break each rule."""

import io

import pytest

import converter
from converter import Graph, Module, Node, Value
from converter.validators.control_flow import check_control_flow

INT, BOOL = ("INT32", (2,)), ("BOOL", ())


def values(*types):
    return [Value("v", *kind) for kind in types]


def loop(inputs=(INT,), outputs=(INT,), cond_in=(INT,), cond_out=(BOOL,), body_in=(INT,), body_out=(INT,)):
    cond, body = Graph("cond", values(*cond_in), values(*cond_out)), Graph("body", values(*body_in), values(*body_out))
    return Node("WHILE", values(*inputs), values(*outputs), subgraphs={"cond": cond, "body": body})


def branch(inputs=(BOOL, INT), outputs=(INT,), then_in=(INT,), then_out=(INT,), else_in=(INT,), else_out=(INT,)):
    then, other = Graph("then", values(*then_in), values(*then_out)), Graph("else", values(*else_in), values(*else_out))
    return Node("IF", values(*inputs), values(*outputs), subgraphs={"then": then, "else": other})


def module_of(node):
    return Module([Graph("main", list(node.inputs), node.outputs, [node])])


def findings(node):
    found = list(check_control_flow(module_of(node).graph_labels()))
    assert all(finding.severity == "error" for finding in found)
    return [(finding.code, finding.message) for finding in found]


SIDES = [
    (loop, "while", "outputs", "WHILE output", "WHILE input"),
    (loop, "while", "cond_in", "cond input", "WHILE input"),
    (loop, "while", "body_in", "body input", "WHILE input"),
    (loop, "while", "body_out", "body output", "WHILE input"),
    (branch, "if", "then_in", "then input", "IF operand"),
    (branch, "if", "else_in", "else input", "IF operand"),
    (branch, "if", "then_out", "then output", "IF output"),
    (branch, "if", "else_out", "else output", "IF output"),
]
each_side = pytest.mark.parametrize(("build", "prefix", "side", "name", "first"), SIDES)


@each_side
def test_count(build, prefix, side, name, first):
    expected = f"expected 1 {name}s, one for each {first}, found 2"
    assert findings(build(**{side: [INT, INT]})) == [(f"{prefix}-count", expected)]


@each_side
@pytest.mark.parametrize(
    ("kind", "text"), [(("INT64", (2,)), "int64[2]"), (("INT32", (2, 1)), "int32[2,1]"), (("INT32", (3,)), "int32[3]")]
)
def test_dtype_rank_and_dim(build, prefix, side, name, first, kind, text):
    expected = f"{name} 0: expected int32[2], as in {first} 0, found {text}"
    assert findings(build(**{side: [kind]})) == [(f"{prefix}-type", expected)]


@each_side
@pytest.mark.parametrize("shape", [(2,), (-1,), None])
def test_what_is_unknown_matches(build, prefix, side, name, first, shape):
    assert findings(build(**{side: [("INT32", shape)]})) == []


def test_branches_may_differ_where_the_op_leaves_a_dim_open():
    assert findings(branch(outputs=[("INT32", (-1,))], else_out=[("INT32", (3,))])) == []


@pytest.mark.parametrize("outputs", [[], [BOOL, BOOL], [("INT32", ())], [("BOOL", (2,))], [("BOOL", (1, 1))]])
def test_cond_gives_one_bool(outputs):
    assert [code for code, _ in findings(loop(cond_out=outputs))] == ["while-cond-output"]


@pytest.mark.parametrize("inputs", [[], [("INT32", ()), INT], [("BOOL", (2,)), INT], [("BOOL", (0,)), INT]])
def test_the_condition_is_one_bool(inputs):
    assert [code for code, _ in findings(branch(inputs))] == ["if-condition"]


@pytest.mark.parametrize("shape", [(), (1,), (-1,), None])
def test_conditions_that_are_fine(shape):
    assert findings(loop(cond_out=[("BOOL", shape)])) == findings(branch([("BOOL", shape), INT])) == []


def test_cond_and_body_differ():
    node = loop(*[[BOOL]] * 6)
    node.subgraphs["body"] = node.subgraphs["cond"]
    assert findings(node) == [("while-same-subgraph", "cond and body are the same subgraph")]


def test_a_subgraph_is_not_named():
    node = loop()
    del node.subgraphs["body"]
    assert findings(node) == [("missing-subgraph", "it names no body subgraph")]
    assert findings(Node("CALL_ONCE", [], [])) == [("missing-subgraph", "it names no init subgraph")]


def test_an_omitted_input():
    node = loop()
    node.inputs[0] = None
    assert findings(node) == [("while-count", "input 0 is omitted")]


def test_a_subgraph_that_calls_itself():
    node = loop()
    node.subgraphs["body"].nodes.append(node)
    assert findings(node) == [("recursive-subgraph", "it calls itself")]


def test_a_subgraph_that_reaches_itself():
    outer, inner = loop(), loop()
    outer.subgraphs["body"].nodes.append(inner)
    inner.subgraphs["cond"].nodes.append(Node("CALL", [], [], subgraphs={"callee": outer.subgraphs["body"]}))
    assert findings(outer) == [("recursive-subgraph", "it reaches itself through subgraph 3 'cond'")]


def test_deep_nesting_with_shared_branches_is_no_recursion():
    node = branch()
    for _ in range(3000):
        inner, node = node, branch()
        node.subgraphs["then"].nodes.append(inner)
        node.subgraphs["else"] = node.subgraphs["then"]
    assert findings(node) == []


def test_a_conversion_reports_every_finding_with_its_place_unless_told_not_to():
    module = module_of(loop(cond_out=[INT], body_in=[("FLOAT32", (2,))]))
    with pytest.raises(converter.InvalidModelError) as caught:
        converter.convert(module, io.BytesIO())
    places = {(finding.code, finding.subgraph, finding.node) for finding in caught.value.findings}
    assert places >= {(code, "subgraph 0 'main'", "op 0 WHILE 'v'") for code in ("while-type", "while-cond-output")}
    converter.convert(module, output := io.BytesIO(), validate=False, exact=True)
    assert output.getvalue()[4:8] == b"CIR0"
