"""Rules that hold for every graph: values are defined before use, and constants fit their types."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from math import prod
from typing import Any

from converter.errors import Finding, Severity
from converter.ir import Constant, Graph, Module, Node, Value, format_type
from converter.ir.constant import unpack_strings
from converter.ir.types import BITS, byte_size


def check_structure(module: Module, labels: dict[Graph, str]) -> Iterator[Finding]:
    # Many tensors may share one buffer, and many signatures one graph.
    string_counts: dict[Constant, int | None] = {}
    fitting: set[tuple[object, ...]] = set()
    members = {signature.graph: set[Value]() for signature in module.signatures}
    for graph, label in labels.items():
        yield from _check_order(graph, label)
        values = graph.all_values()
        if graph in members:
            members[graph].update(values)
        for value in values:
            if (data := value.data) is None:
                continue
            is_plain = not value.extra and not value.stored_shape and value.dtype != "STRING"
            kind = (value.dtype, data.nbytes, value.shape) if is_plain else None
            if kind in fitting:
                continue
            if problem := _constant_problem(value, data, string_counts):
                yield Finding("constant-size", problem[0], problem[1], label, f"tensor {value.name!r}")
            elif kind:
                fitting.add(kind)
    for signature in module.signatures:
        for name, value in signature.inputs + signature.outputs:
            if value not in members[signature.graph] and value.missing_index is None:
                message = f"{name!r} is {value!r}, which is not in the signature's subgraph"
                yield Finding("signature", message, node=f"signature {signature.key!r}")


def _needs_no_producer(value: Value) -> bool:
    return value.data is not None or value.is_variable or value.is_empty


def _may_lack_data(node: Node, position: int, value: Value) -> bool:
    """Runtimes stop at an input that has no data, except for these."""
    is_scratch = node.op in ("CUSTOM", "DELEGATE")
    is_unread_shape = node.op == "RESHAPE" and position == 1
    # LiteRT's own tools write block-quantized weights with no data, which a custom allocation can supply.
    is_weight = "details" in (value.quantization or ())
    return is_scratch or is_unread_shape or is_weight


def _check_order(graph: Graph, label: str) -> Iterator[Finding]:
    defined: set[Value | None] = {None, *graph.inputs}
    # Each value is reported once.
    seen_undefined: set[Value | None] = set()
    seen_redefined: set[Value] = set()
    producers: dict[Value, int] | None = None
    for at, node in enumerate(graph.nodes):
        for value in node.inputs:
            if value not in defined and value is not None and value.data is None and value not in seen_undefined:
                if producers is None:
                    producers = {output: index for index, other in enumerate(graph.nodes) for output in other.outputs}
                undefined = {v: i for i, v in enumerate(node.inputs) if v not in defined and v not in seen_undefined}
                seen_undefined.update(undefined)
                for code, message, severity in _undefined_inputs(node, undefined, producers):
                    yield Finding(code, message, severity, label, f"op {at} {node.label}")
        for position, value in enumerate(node.outputs):
            has_value = value in defined or value.data is not None
            if has_value and value not in seen_redefined and not value.is_variable and value.missing_index is None:
                seen_redefined.add(value)
                message = f"output {position}, {value!r}, already has a value"
                yield Finding("redefined-value", message, "warning", label, f"op {at} {node.label}")
            defined.add(value)
    for position, value in enumerate(graph.outputs):
        if value not in defined and not _needs_no_producer(value):
            yield Finding("undefined-value", f"output {position}, {value!r}, is never computed", "warning", label)


def _undefined_inputs(
    node: Node, positions: dict[Value | None, int], producers: dict[Value, int]
) -> Iterator[tuple[str, str, Severity]]:
    for value, position in positions.items():
        if value is None or value.data is not None:
            continue
        if value in producers and not value.is_variable:
            message = f"input {position}, {value!r}, is computed later, by op {producers[value]}"
            yield "use-before-definition", message, "error"
        elif not _needs_no_producer(value):
            message = f"input {position}, {value!r}, is no input, constant or result"
            yield "undefined-value", message, "warning" if _may_lack_data(node, position, value) else "error"


def _count_strings(data: Constant) -> int | None:
    try:
        return len(unpack_strings(data.read()))
    except (ValueError, struct.error):
        return None


def _stored_elements(sparsity: dict[str, Any]) -> int:
    """A dense dim multiplies the elements, and a compressed one lists those that are left."""
    count = 1
    for dim in sparsity.get("dim_metadata", ())[:64]:
        if dim.get("format", "DENSE") == "DENSE":
            count *= dim.get("dense_size", 0)
        else:
            count = len(dim["array_indices"][1].get("values", ())) if "array_indices" in dim else 0
    return count


def _constant_problem(
    value: Value, data: Constant, string_counts: dict[Constant, int | None]
) -> tuple[str, Severity] | None:
    extra, found = value.extra, data.nbytes
    dims = value.stored_dims if value.stored_shape else value.shape or ()
    kind = ""
    if extra:
        if "compression_type" in extra or value.missing_index is not None:
            return None
        if (extra.get("sparsity") or {}).get("dim_metadata"):
            kind, dims = f"a sparse {format_type(value.dtype, dims)}", (_stored_elements(extra["sparsity"]),)
    if dims and min(dims) < 0:
        return f"a constant needs a known shape, found {kind or format_type(value.dtype, dims)}", "error"
    expected = byte_size(value.dtype, dims)
    if expected == found:
        return None
    kind = kind or format_type(value.dtype, dims)
    if value.dtype == "STRING":
        if data not in string_counts:
            string_counts[data] = _count_strings(data)
        if (count := string_counts[data]) is None:
            return f"its {found} bytes are not a list of strings", "error"
        return None if count == prod(dims) else (f"{kind} needs {prod(dims)} strings, found {count}", "error")
    # ONE's own tools store 4-bit numbers one to a byte.
    if expected is None or (BITS[value.dtype] < 8 and found == prod(dims)):
        return None
    # Runtimes ignore bytes that are left over.
    return f"{kind} needs {expected} bytes, found {found}", "error" if found < expected else "warning"
