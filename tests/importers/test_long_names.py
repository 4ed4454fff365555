import io

import pytest

import converter
from converter import Graph, Module, Node, Value


def model_bytes(place, name, ops):
    names = {"tensor": "x", "custom": "Mine", "graph": "main", place: name}
    x = Value(names["tensor"], "FLOAT32", (1,))
    outputs = [Value(f"y{index}", "FLOAT32", (1,)) for index in range(ops)]
    nodes = [Node("CUSTOM", [x], [output], custom_code=names["custom"]) for output in outputs]
    file = io.BytesIO()
    converter.save(Module([Graph(names["graph"], [x], outputs[-1:], nodes)]), file, validate=False)
    return file.getvalue()


@pytest.mark.parametrize("place", ["tensor", "custom", "graph"])
def test_a_long_name_is_refused_only_when_its_uses_add_up(place):
    name = "n" * (1 << 20)
    main = converter.load(model_bytes(place, name, 10)).main
    assert name in (main.inputs[0].name, main.nodes[0].custom_code, main.name)
    with pytest.raises(converter.InvalidModelError, match="over all their uses"):
        converter.load(model_bytes(place, name, 200))
