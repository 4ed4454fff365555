"""Compare each op's declared results with what its rule infers from its operands."""

from __future__ import annotations

from converter.building.emitter import Session
from converter.building.inference import ShapeInference, inferred_types, is_unset
from converter.errors import ConverterError, Finding
from converter.ir import Graph, Module, Node, Shape, compatible, format_type
from converter.ir.types import refine
from converter.ops import ShapeError


def check_shapes(module: Module) -> list[Finding]:
    checker = _Checker(module)
    try:
        for graph in checker.labels:
            checker.through(graph)
    finally:
        checker.undo(list(checker.labels))
    return checker.findings


class _Checker(ShapeInference):
    """Takes each graph by itself, since the calls between them may be broken."""

    def __init__(self, module: Module) -> None:
        super().__init__(Session.for_module(module))
        self.labels = module.graph_labels()
        self.findings: list[Finding] = []
        self._positions: dict[Node, int] = {}

    def of_call(self, _graph: Graph, node: Node) -> list[Shape]:
        return [self.declared(value) for value in node.outputs]

    def of_node(self, graph: Graph, node: Node) -> list[Shape]:
        shapes = [*map(self.declared, node.outputs)]
        for value in node.inputs:
            if value and value.extra and value.missing_index is not None:
                return shapes
        try:
            inferred = inferred_types(node)
        except ShapeError as error:
            self._report(graph, node, "operands", str(error))
            return shapes
        except ConverterError:
            return shapes  # A constant that does not fit its type, which the structure rules report.
        for index, (dtype, shape) in enumerate(inferred or ()):
            value, declared = node.outputs[index], shapes[index]
            if shape == declared and dtype == value.dtype:
                continue
            if is_unset(value, declared) or compatible(shape, declared):
                shapes[index] = shape if is_unset(value, declared) else refine(shape, declared)
                if dtype in (None, value.dtype):
                    continue
            found, expected = format_type(value.dtype, declared), format_type(dtype or value.dtype, shape)
            self._report(graph, node, "result-type", f"output {index}: expected {expected}, found {found}")
        return shapes

    def _report(self, graph: Graph, node: Node, code: str, message: str) -> None:
        if node not in self._positions:
            self._positions.update((each, position) for position, each in enumerate(graph.nodes))
        where = f"op {self._positions[node]} {node.label}"
        self.findings.append(Finding(code, message, "error", self.labels[graph], where))
