"""IR to JSON, for scripts. docs/dumps.md describes the format."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from converter.exporters.dumps import notation
from converter.exporters.dumps.decoding import with_decoded_options
from converter.exporters.dumps.elements import shortest
from converter.exporters.dumps.metadata import attached_sizes, decoded_metadata
from converter.exporters.dumps.notation import unicode
from converter.exporters.dumps.selection import shown_graphs
from converter.formats.flatbuffer.schema import Record
from converter.ir import Constant, Graph, Module, Node, Shape, Signature, Value

FORMAT_VERSION = 1

encode: Callable[[Any], str] = json.JSONEncoder(allow_nan=False, check_circular=False).encode


def export_json(module: Module, graph: Graph | None = None) -> str:
    """The whole model, or `graph` and what it calls. Indices are those of the whole model."""
    graphs = {other: index for index, other in enumerate(module.all_graphs())}
    tensors = {other: tensor_indices(other) for other in shown_graphs(module, graph)}
    metadata = [*module.metadata, *((None, data) for data in module.metadata_buffers)]
    signatures = [entry for entry in module.signatures if graph is None or entry.graph in tensors]
    return document(
        source_format=module.source_format,
        description=unicode(module.description),
        signatures=[_signature(entry, graphs, tensors.get(entry.graph, {})) for entry in signatures],
        metadata=[{"name": plain(name), "data": plain(data)} for name, data in metadata],
        attachment_bytes=len(module.attachment),
        **metadata_record(module),
        subgraphs=[_subgraph(other, graphs, indices) for other, indices in tensors.items()],
    )


def metadata_record(module: Module) -> Record:
    return {"tflite_metadata": plain(decoded_metadata(module)), "attached_files": plain(attached_sizes(module))}


def document(**fields: Any) -> str:
    """One tensor or operator to a line, so that diff and grep work too."""
    return _spread({"format_version": FORMAT_VERSION, **fields}, "") + "\n"


def _spread(record: Record, indent: str) -> str:
    lines, inner = [], indent + "    "
    for name, item in record.items():
        if item and isinstance(item, list) and isinstance(item[0], dict):
            entries = [_spread(entry, inner) for entry in item] if name == "subgraphs" else map(encode, item)
            lines.append(f"{encode(name)}: [\n{inner}" + f",\n{inner}".join(entries) + f"\n{indent}  ]")
        else:
            lines.append(f"{encode(name)}: {encode(item)}")
    return f"{{\n{indent}  " + f",\n{indent}  ".join(lines) + f"\n{indent}}}"


def plain(item: Any, tensors: Mapping[Any, int] | None = None) -> Any:
    """A field of a record, in the types that JSON has."""
    if item is None or isinstance(item, int):
        return item
    if isinstance(item, str):
        return unicode(item)
    if isinstance(item, float):
        return element(shortest([item])[0])
    if isinstance(item, dict):
        # Most fields are integers, and a call for each would double the time.
        return {
            unicode(name): entry if isinstance(entry, int) else plain(entry, tensors) for name, entry in item.items()
        }
    if isinstance(item, bytes | Constant):
        data = notation.as_constant(item)
        return {"bytes": data.nbytes, "hex": data.read(0, notation.SHOWN_BYTES).hex()}
    if isinstance(item, Value):
        return (tensors or {}).get(item)
    if notation.is_union(item):
        return {"table": item[0], **plain(notation.union_fields(item), tensors)}
    if not isinstance(item, tuple | list):
        return str(item)
    return list(map(element, shortest(item))) if notation.is_floats(item) else [plain(entry, tensors) for entry in item]


def element(item: Any) -> Any:
    if isinstance(item, float):
        return item if math.isfinite(item) else repr(item)
    if isinstance(item, complex):
        return [element(item.real), element(item.imag)]
    return item.decode("utf-8", "backslashreplace") if isinstance(item, bytes) else item


def plain_shape(shape: Shape) -> Shape:
    return tuple(max(dim, -1) for dim in shape) if shape and min(shape) < -1 else shape


def tensor_indices(graph: Graph) -> dict[Value, int]:
    return {value: index for index, value in enumerate(graph.all_values())}


def tensor_record(value: Value, indices: Mapping[Value, int]) -> Record:
    """All but the tensor's data."""
    record = {
        "index": indices[value],
        "name": unicode(value.name),
        "dtype": value.dtype,
        "shape": plain_shape(value.shape),
    }
    if quantization := notation.quantization_fields(value):
        record["quantization"] = plain(quantization, indices)
    if others := notation.other_fields(value):
        record.update(plain(others))
    if value.missing_index is not None:
        record["missing"] = value.missing_index
    return record


def _tensor(value: Value, indices: Mapping[Value, int]) -> Record:
    record = tensor_record(value, indices)
    if value.data is not None and value.data.nbytes:
        elements, count = notation.first_elements(value) or ((), None)
        if value.dtype == "STRING":
            elements = [text[: notation.SHOWN_CHARACTERS] for text in elements]
        record["constant"] = {"bytes": value.data.nbytes, "count": count, "first": list(map(element, elements))}
    return record


def _subgraph(graph: Graph, graphs: Mapping[Graph, int], indices: Mapping[Any, int]) -> Record:
    options: dict[object, Record] = {}
    return {
        "index": graphs[graph],
        "name": unicode(graph.name),
        "inputs": [indices[value] for value in graph.inputs],
        "outputs": [indices[value] for value in graph.outputs],
        **plain(graph.extra),
        "tensors": [_tensor(value, indices) for value in indices],
        "operators": [_operator(node, graphs, indices, options) for node in graph.nodes],
    }


def _operator(
    node: Node, graphs: Mapping[Graph, int], indices: Mapping[Any, int], options: dict[object, Record]
) -> Record:
    key = notation.options_key(node)
    if key not in options:
        options[key] = plain(notation.node_options(node))
    record = {
        "op": node.op,
        "version": node.version,
        "inputs": list(map(indices.get, node.inputs)),
        "outputs": list(map(indices.get, node.outputs)),
        "options": options[key],
    }
    if node.custom_code:
        record["custom_code"] = unicode(node.custom_code)
    if node.subgraphs:
        record["subgraphs"] = {role: graphs.get(callee) for role, callee in node.subgraphs.items()}
    if node.extra:
        record.update(plain(with_decoded_options(node.extra), indices))
    return record


def _signature(signature: Signature, graphs: Mapping[Graph, int], indices: Mapping[Value, int]) -> Record:
    inputs, outputs = (
        [{"name": unicode(name), "tensor": indices.get(value)} for name, value in side]
        for side in (signature.inputs, signature.outputs)
    )
    return {
        "key": unicode(signature.key),
        "subgraph": graphs.get(signature.graph),
        "inputs": inputs,
        "outputs": outputs,
    }
