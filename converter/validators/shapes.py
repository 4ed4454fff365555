"""Compare each op's declared results with what its rule infers from its operands."""

from __future__ import annotations

from collections.abc import Iterator

from converter.building.builder import Builder
from converter.building.emitter import Session
from converter.building.verbatim import agreed_types, inferred_types, replay
from converter.errors import ConverterError, Finding
from converter.ir import Graph, Module, Value, compatible, format_type
from converter.ops import ShapeError


def check_shapes(module: Module) -> Iterator[Finding]:
    for graph, label in module.graph_labels().items():
        yield from _check_graph(graph, label)


def _check_graph(graph: Graph, label: str) -> Iterator[Finding]:
    scratch = Builder(Session(max_steps=len(graph.nodes)))
    # Each result as inferred, which may know more than the file says: a dim, or the elements of a shape vector.
    known: dict[Value | None, Value] = {}
    for position, node in enumerate(graph.nodes):
        operands = [known.get(value, value) for value in node.inputs]
        if any(value and value.extra and "missing" in value.extra for value in operands):
            continue
        where = f"op {position} {node.label}"
        try:
            inferred = inferred_types(node, operands)
            types = agreed_types(node, inferred)
            known.update(zip(node.outputs, replay(scratch, node, operands, types), strict=True))
        except ShapeError as error:
            yield Finding("operands", str(error), "error", label, where)
            continue
        except ConverterError:
            continue  # A constant that does not fit its type, which the structure rules report.
        for index, (value, (dtype, shape)) in enumerate(zip(node.outputs, inferred or (), strict=False)):
            if dtype not in (None, value.dtype) or not (compatible(shape, value.shape) or _is_unset(value)):
                found, expected = format_type(value.dtype, value.shape), format_type(dtype or value.dtype, shape)
                yield Finding(
                    "result-type", f"output {index}: expected {expected}, found {found}", "error", label, where
                )
            elif _is_unset(value) and shape != ():
                known[value].shape = shape


def _is_unset(value: Value) -> bool:
    """Old converters wrote an empty shape where they knew none."""
    return value.shape == () and value.extra is not None and not value.extra.get("has_rank")
