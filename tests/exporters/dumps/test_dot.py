import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import converter
from converter import Graph, Module
from tests.support.dump_models import caller, convolutions, loop, scalar

pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def render(module, kind, **options):
    source = converter.dump(module, format="dot", **options).encode()
    result = subprocess.run(["dot", f"-T{kind}"], input=source, capture_output=True, check=True)
    assert not result.stderr
    return result.stdout


def clusters(drawing):
    return {item["label"]: item for item in drawing["objects"] if item["name"].startswith("cluster")}


def test_each_subgraph_is_a_cluster_that_its_caller_points_to():
    drawing = json.loads(render(loop(), "json"))
    boxes = clusters(drawing)
    assert {label: len(box["nodes"]) for label, box in boxes.items()} == {"@main": 3, "@below": 3, "@step": 3}
    calls = {edge["label"].strip(): edge["lhead"] for edge in drawing["edges"] if edge.get("lhead")}
    assert calls == {"cond": boxes["@below"]["name"], "body": boxes["@step"]["name"]}
    assert len(drawing["edges"]) == 8
    assert list(clusters(json.loads(render(loop(), "json", subgraph="step")))) == ["@step"]


def test_an_op_holds_its_strides_activation_and_weights():
    drawing = json.loads(render(convolutions(), "json"))
    labels = [item["label"].split("\\n") for item in drawing["objects"][1:]]
    assert labels[1:3] == [
        ["1  CONV_2D", "stride=2 RELU6", "float16[4,3,3,3]  [0.0,0.0,0.0,0.0]"],
        ["2  DEPTHWISE_CONV_2D", "dilation=2x1 VALID", "float32[1,2,2,4]"],
    ]
    assert (len(labels), len(drawing["edges"])) == (4, 3)


def test_empty_missing_and_recursive_subgraphs_are_drawn():
    main = caller("main", cond=Graph("empty"), init=Graph("gone", missing_index=9))
    main.nodes[0].subgraphs["body"] = main
    drawing = json.loads(render(Module([main]), "json"))
    assert set(clusters(drawing)) == {"@main", "@empty"}
    assert sum(edge.get("style") == "dashed" for edge in drawing["edges"]) == 3


@pytest.mark.parametrize("name", ['a"] x [label="', "ends in \\", "\\N\\G\\l", "<b>&amp;{a|b}", "이름"])
def test_a_name_is_drawn_as_it_is(name):
    value = scalar(name)
    picture = ElementTree.fromstring(render(Module([Graph(name, [value], [value])]), "svg"))
    assert f"in 0: {name}" in [text.text for text in picture.iter("{http://www.w3.org/2000/svg}text")]


def test_equal_options_are_shown_only_for_the_type_that_they_matter_to():
    nodes = []
    for dtype in ("FLOAT32", "INT16"):
        x, y = converter.Value("x", dtype, (2,)), converter.Value("y", dtype, (2,))
        nodes.append(converter.Node("ADD", [x, x], [y], {"pot_scale_int16": False}))
    drawing = converter.dump(converter.Module([converter.Graph("main", [], [], nodes)]), format="dot")
    assert ["pot_scale_int16" in line for line in drawing.splitlines() if "ADD" in line] == [False, True]
