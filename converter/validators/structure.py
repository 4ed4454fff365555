"""Rules that hold for every graph: values are defined before use, and constants fit their types."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from math import prod

from converter.errors import Finding, Severity
from converter.ir import Graph, Module, Value, format_type
from converter.ir.constant import unpack_strings
from converter.ir.types import BITS, byte_size


def check_structure(module: Module) -> Iterator[Finding]:
    for graph, label in module.graph_labels().items():
        yield from _check_order(graph, label)
        for value in graph.all_values():
            if value.data is not None and (problem := _constant_problem(value)):
                yield Finding("constant-size", problem[0], problem[1], label, f"tensor {value.name!r}")
    for signature in module.signatures:
        known = set(signature.graph.all_values())
        for name, value in signature.inputs + signature.outputs:
            if value not in known and "missing" not in (value.extra or ()):
                message = f"{name!r} is {value!r}, which is not in the signature's subgraph"
                yield Finding("signature", message, node=f"signature {signature.key!r}")


def _needs_no_producer(value: Value) -> bool:
    return value.data is not None or value.is_variable or value.is_empty


def _check_order(graph: Graph, label: str) -> Iterator[Finding]:
    defined: set[Value | None] = {None, *graph.inputs}
    producers: dict[Value, int] = {}
    for position, node in enumerate(graph.nodes):
        for value in node.inputs:
            if value not in defined and value is not None and value.data is None:
                producers = producers or {out: at for at, other in enumerate(graph.nodes) for out in other.outputs}
                where = f"op {position} {node.label}"
                if value in producers and not value.is_variable:
                    message = (
                        f"input {node.inputs.index(value)}, {value!r}, is computed later, by op {producers[value]}"
                    )
                    yield Finding("use-before-definition", message, "error", label, where)
                elif not _needs_no_producer(value):
                    # Runtimes give such a tensor memory, and custom ops use that as scratch space.
                    message = f"input {node.inputs.index(value)}, {value!r}, is no input, constant or result"
                    yield Finding("undefined-value", message, "warning", label, where)
                defined.add(value)
        for value in node.outputs:
            if value in defined and not value.is_variable and producers.get(value) != position:
                message = f"output {node.outputs.index(value)}, {value!r}, already has a value"
                yield Finding("redefined-value", message, "warning", label, f"op {position} {node.label}")
            defined.add(value)
    for position, value in enumerate(graph.outputs):
        if value not in defined and not _needs_no_producer(value):
            yield Finding("undefined-value", f"output {position}, {value!r}, is never computed", "warning", label)


def _constant_problem(value: Value) -> tuple[str, Severity] | None:
    assert value.data is not None
    extra, found = value.extra, value.data.nbytes
    if extra and ("sparsity" in extra or "compression_type" in extra or "missing" in extra):
        return None
    dims = value.stored_dims if value.stored_shape else value.shape or ()
    expected = byte_size(value.dtype, dims)
    if expected == found:
        return None
    kind = format_type(value.dtype, dims)
    if value.dtype == "STRING":
        try:
            count = len(unpack_strings(value.data.read()))
        except (ValueError, struct.error):
            return f"its {found} bytes are not a list of strings", "error"
        return None if count == prod(dims) else (f"{kind} needs {prod(dims)} strings, found {count}", "error")
    # ONE's own tools store 4-bit numbers one to a byte.
    if expected is None or (BITS[value.dtype] < 8 and found == prod(dims)):
        return None
    # Runtimes ignore bytes that are left over.
    return f"{kind} needs {expected} bytes, found {found}", "error" if found < expected or expected < 0 else "warning"
