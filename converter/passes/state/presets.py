"""A float16 model sets each variable tensor by a DEQUANTIZE of a constant, which LiteRT runs only once."""

from __future__ import annotations

from converter.ir import Module, Node, Value
from converter.passes.state.initializers import result_of


def take_presets(module: Module, presets: set[Node]) -> bool:
    """Remove those ops, and say whether any variable now has data, as one that does not start from zeros does."""
    has_data = False
    for graph in module.all_graphs():
        removed = set()
        for node in filter(presets.__contains__, graph.nodes):
            if (array := result_of(node, [value for value in node.inputs if value])) is not None:
                removed.add(node)
                if array.any():
                    node.outputs[0].data, has_data = Value.constant("", array).data, True
        if removed:
            graph.nodes = [node for node in graph.nodes if node not in removed]
            graph.drop_unused_values()
    return has_data
