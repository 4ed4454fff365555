"""IR to a Model record: objects become indices, in the form that luci and onert demand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import count, repeat

from converter.formats.flatbuffer.option_tables import (
    TENSOR_INDEX_DETAILS,
    options_tables,
    options_union,
    subgraph_fields,
)
from converter.formats.flatbuffer.rows import Row, with_records
from converter.formats.flatbuffer.schema import Record, schema
from converter.ir import Constant, Graph, Module, Node, Signature, Value
from converter.ir.state import STATE_INPUT, STATE_OUTPUT
from converter.ir.types import Shape

# Their default tables would say something: a cast from float32 to float32, and a reshape to a scalar.
_NO_DEFAULT_TABLE = ("CAST", "RESHAPE")
_FIRST_EXTENDED_OPCODE = 127
_NO_BYTES = Constant(b"")


def record_from_module(module: Module, format_name: str) -> Record:
    return with_records(rows_from_module(module, format_name, sort_io=False))


def rows_from_module(module: Module, format_name: str, sort_io: bool) -> Record:
    return _Exporter(module, format_name, sort_io).model


def written_ports(module: Module, sort_io: bool) -> dict[Graph, tuple[list[Value], list[Value]]]:
    """Every graph's inputs and outputs. With `sort_io`, a signature's graph has them in the order of their names."""
    graphs = module.all_graphs()
    ports = {graph: (graph.inputs, graph.outputs) for graph in graphs}
    if sort_io and module.signatures:
        # A caller passes its operands by position, so a graph that is called keeps its order.
        called = {callee for graph in graphs for callee in graph.callees()}
        for graph, signature in {signature.graph: signature for signature in module.signatures}.items():
            if graph in ports and graph not in called:
                ports[graph] = _by_name(graph.inputs, signature.inputs), _by_name(graph.outputs, signature.outputs)
    return ports


class _GraphIndices(dict[Graph, int]):
    def __missing__(self, graph: Graph) -> int:
        """The stand-in for a subgraph that a broken model lacks keeps the index that it had."""
        return len(self) if graph.missing_index is None else graph.missing_index


class _TensorIndices(dict[Value | None, int]):
    """A graph's tensor table, to which a value that it does not list is added at its first use."""

    def __init__(self, listed: Sequence[Value]) -> None:
        self.table = [value for value in dict.fromkeys(listed) if not value.extra or value.missing_index is None]
        self.update(zip(self.table, count()))
        self[None] = -1

    def __missing__(self, value: Value) -> int:
        if value.missing_index is not None:
            return value.missing_index
        self[value] = len(self.table)
        self.table.append(value)
        return self[value]


class _Exporter:
    def __init__(self, module: Module, format_name: str, sort_io: bool) -> None:
        ports = written_ports(module, sort_io)
        self._graphs = _GraphIndices(zip(ports, count()))
        self._buffers: dict[Constant, int] = {}
        self._opcodes: dict[tuple[str, int, str | None], int] = {}
        self._tensors: dict[Graph, _TensorIndices] = {}
        # The shapes that need only the `shape` field, and have elements.
        self._plain_shapes: set[tuple[int, ...]] = set()
        subgraphs = [self._subgraph(graph, *sides) for graph, sides in ports.items()]
        numbers = schema(format_name).enums["BuiltinOperator"]
        self.model: Record = {
            "version": 3 if format_name == "tflite" else 0,
            "operator_codes": [_opcode(*key, numbers) for key in self._opcodes],
            "subgraphs": subgraphs,
            "description": module.description or "circleconv",
            **module.extra,
        }
        if module.signatures:
            self.model["signature_defs"] = [self._signature(signature) for signature in module.signatures]
        if metadata := module.metadata:
            if any(name == "TFLITE_METADATA" for name, _ in metadata):
                from converter.formats.tflite_metadata import metadata_in_step

                metadata = metadata_in_step(module, ports)
            self.model["metadata"] = [{"name": name, "buffer": self._buffer(data)} for name, data in metadata]
        if module.metadata_buffers:
            self.model["metadata_buffer"] = [data.nbytes and self._buffer(data) for data in module.metadata_buffers]
        # onert wants a data vector for named metadata and for a constant, even if they are empty.
        self.model["buffers"] = [(None, None), *zip(self._buffers, repeat(None))]

    def _buffer(self, data: Constant) -> int:
        return self._buffers.setdefault(data, len(self._buffers) + 1)

    def _subgraph(self, graph: Graph, inputs: list[Value], outputs: list[Value]) -> Record:
        indices = self._tensors[graph] = _TensorIndices([*graph.values, *graph.inputs])
        # The tensors come last, once all uses have added theirs.
        record: Record = {
            "operators": self._operator_rows(graph.nodes, indices),
            "inputs": [*map(indices.__getitem__, inputs)],
            "outputs": [*map(indices.__getitem__, outputs)],
            "tensors": self._tensor_rows(graph, indices),
            **graph.extra,
        }
        if graph.name:
            record["name"] = graph.name
        return record

    def _tensor_rows(self, graph: Graph, indices: _TensorIndices) -> list[Row]:
        computed: set[Value] | None = None
        taken: set[str] | None = None
        rows: list[Row] = []
        values, buffers, plain_shapes = indices.table, self._buffers, self._plain_shapes
        # Quantization details can add tensors to `values` on the way.
        for value in values:
            name, shape, data, quantization = value.name, value.shape, value.data, value.quantization
            buffer = signature = others = None
            has_rank: bool | None = True
            if not name:
                taken = taken or {other.name for other in values}
                name = f"tensor_{len(rows)}"
                while name in taken:
                    name += "_"
            if data is not None and data.nbytes:
                buffer = buffers.setdefault(data, len(buffers) + 1)
            if value.extra is not None:
                others = dict(value.extra)
                has_rank = others.pop("has_rank", None)
            if value.stored_shape or shape is None or not (shape or has_rank) or shape not in plain_shapes:
                if not buffer and shape and 0 in shape and not value.is_variable:
                    computed = computed or {*graph.inputs, *(result for node in graph.nodes for result in node.outputs)}
                    buffer = None if value in computed else self._buffer(_NO_BYTES)
                shape, signature, has_rank = self._spell_shape(value, has_rank)
            if quantization is None:
                # onert reads that of an int16 tensor without checking that it is there.
                quantization = {} if value.dtype == "INT16" else None
            elif "details" in quantization:
                quantization = _with_indexed_details(quantization, indices)
            rows.append((shape, value.dtype, name, buffer, has_rank, signature, quantization, others))
        return rows

    def _spell_shape(self, value: Value, has_rank: bool | None) -> tuple[Shape, Shape, bool | None]:
        """The fields shape, shape_signature and has_rank."""
        shape, stored = value.shape, value.stored_shape
        if stored and stored.meaning == shape:
            return stored.shape, stored.signature or None, has_rank
        if shape is not None and not stored and (min(shape) >= 0 if shape else has_rank):
            if 0 not in shape:
                self._plain_shapes.add(shape)
            return shape, None, has_rank
        dims, signature = value.stored_dims, tuple(max(dim, -1) for dim in shape or ())
        return dims, None if signature == dims else signature, shape is not None

    def _operator_rows(self, nodes: list[Node], indices: _TensorIndices) -> list[Row]:
        rows: list[Row] = []
        opcodes, usual_tables = self._opcodes, options_tables()
        for node in nodes:
            op, options = node.op, node.options
            inputs, outputs = [], []
            for value in node.inputs:
                inputs.append(indices[value])
            for value in node.outputs:
                outputs.append(indices[value])
            table = node.options_table or (usual_tables.get(op) if options or op not in _NO_DEFAULT_TABLE else None)
            if table and node.subgraphs:
                options = {**options, **self._subgraph_options(node, table)}
            union = (table, options) if table else (f"for {op}", options) if options else None
            others: Record | None = None
            if node.extra or op == "CUSTOM" or (table and options_union(table) != "builtin_options"):
                others = dict(node.extra)
                if table and (field := options_union(table)) != "builtin_options":
                    union, others = None, {field: union, **others}
                if "intermediates" in others:
                    others["intermediates"] = [indices[value] for value in others["intermediates"]]
                if op == "CUSTOM":
                    others.setdefault("custom_options", b"")  # onert reads it without checking that it is there.
            code = opcodes.setdefault((op, node.version, node.custom_code), len(opcodes))
            rows.append((code, inputs, outputs, union, others))
        return rows

    def _subgraph_options(self, node: Node, table: str) -> Record:
        options: Record = {}
        for name, role, is_vector in subgraph_fields(table):
            indices = [self._graphs[graph] for key, graph in node.subgraphs.items() if key.rstrip("0123456789") == role]
            options[name] = indices if is_vector else indices[0] if indices else -1
        return options

    def _signature(self, signature: Signature) -> Record:
        indices = self._tensors.get(signature.graph) or _TensorIndices(())
        return {
            "inputs": [{"name": name, "tensor_index": indices[value]} for name, value in signature.inputs],
            "outputs": [{"name": name, "tensor_index": indices[value]} for name, value in signature.outputs],
            "signature_key": signature.key,
            "subgraph_index": self._graphs[signature.graph],
            **signature.extra,
        }


def _by_name(values: list[Value], entries: list[tuple[str, Value]]) -> list[Value]:
    """Only the order changes, even where the signature names too few tensors or too many. State stays last."""
    state = {value for name, value in entries if name.startswith((STATE_INPUT, STATE_OUTPUT))}
    entries = [entry for entry in entries if entry[1] not in state]
    named = sorted(entries, key=lambda entry: entry[0].encode("utf-8", "surrogateescape"))
    left = Counter(values)
    ordered = []
    for value in [*(value for _, value in named), *values]:
        if left[value]:
            left[value] -= 1
            ordered.append(value)
    return sorted(ordered, key=state.__contains__)


def _opcode(op: str, version: int, custom_code: str | None, numbers: dict[str, int]) -> Record:
    record = {
        "deprecated_builtin_code": min(numbers.get(op, 0), _FIRST_EXTENDED_OPCODE),
        "builtin_code": op,
        "version": version,
    }
    return {**record, "custom_code": custom_code or ""} if custom_code or op == "CUSTOM" else record


def _with_indexed_details(quantization: Record, indices: _TensorIndices) -> Record:
    table, details = quantization["details"]
    linked = {name: indices[details[name]] for name in TENSOR_INDEX_DETAILS if name in details}
    return {**quantization, "details": (table, details | linked)}
