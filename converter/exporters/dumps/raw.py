"""A circle or TFLite file's tables as stored, by index. No index has to be in range."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from converter.exporters.dumps import json, notation
from converter.exporters.dumps.decoding import decoded, with_decoded_options
from converter.exporters.dumps.notation import fields_text, literal, name_text, quoted
from converter.exporters.dumps.selection import subgraph_index
from converter.formats.flatbuffer.rows import Row, as_record, with_records
from converter.formats.flatbuffer.schema import Record, Schema, schema
from converter.ir import Constant

_Indices = Sequence[int] | None
_ORIGIN_TABLES = ("ONE_source_table", "ONE_op_table")


def export_raw(model: Record, format_name: str, wanted: str | int | None, as_json: bool) -> str:
    """The model's tensors, operators and buffers are rows."""
    names = [record.get("name", "") for record in model.get("subgraphs", ())]
    subgraph = None if wanted is None else subgraph_index(wanted, names)
    if not as_json:
        return "\n".join(_Printer(model, format_name).lines(subgraph)) + "\n"
    whole = _with_defaults(schema(format_name), "Model", with_records(model))
    subgraphs = [{"index": index, **record} for index, record in enumerate(whole.get("subgraphs", ()))]
    whole["subgraphs"] = subgraphs if subgraph is None else [subgraphs[subgraph]]
    return json.document(source_format=format_name, **json.plain(whole))


def _with_defaults(tables: Schema, table: str, record: Record) -> Record:
    """A file leaves out each number that has its default value. This puts them back, at every level."""
    fields = tables.fields(table)
    filled = {**tables.defaults(table), **with_decoded_options(record)}
    for name, item in record.items():
        kind = fields[name].type if name in fields and item is not None else ""
        if kind.startswith("union:"):
            filled[name] = (item[0], _with_defaults(tables, *item))
        elif kind.startswith("table:"):
            filled[name] = _with_defaults(tables, fields[name].child, item)
        elif kind.startswith("[table:"):
            filled[name] = [_with_defaults(tables, fields[name].child, entry) for entry in item]
    return filled


def _others(record: Record, *shown: str) -> str:
    """The fields that have no place of their own in a line."""
    rest = {name: item for name, item in record.items() if name not in shown and item is not None}
    return " " + fields_text(rest, None) if rest else ""


class _Printer:
    def __init__(self, model: Record, format_name: str) -> None:
        self._model, self._schema = model, schema(format_name)
        self._ops = [self._op_name(record) for record in model.get("operator_codes", ())]
        # Without their indices and names, most rows are like many others.
        self._tensor_texts: dict[object, tuple[str, str]] = {}
        self._operator_texts: dict[object, str] = {}

    def _op_name(self, opcode: Record) -> str:
        op = opcode.get("builtin_code", "ADD")
        if op == "ADD":  # Older files set only the other field.
            op = self._schema.member_names("BuiltinOperator")[opcode.get("deprecated_builtin_code", 0)]
        return notation.op_text(op, opcode.get("custom_code"))

    def _fields(self, table: str, record: Record) -> str:
        return fields_text(_with_defaults(self._schema, table, record))

    def _record(self, table: str, row: Row) -> Record:
        """In the order of the schema."""
        record = as_record(table, row)
        return {name: record[name] for name in self._schema.fields(table) if name in record} | record

    def lines(self, subgraph: int | None) -> list[str]:
        subgraphs = self._model.get("subgraphs", ())
        if subgraph is not None:
            return self._subgraph(subgraph, subgraphs[subgraph])
        lines = list(self._model_tables())
        for index, record in enumerate(subgraphs):
            lines += ["", *self._subgraph(index, record)]
        return lines

    def _model_tables(self) -> Iterator[str]:
        model = {"version": 0, **self._model}
        lists = ("operator_codes", "buffers", "metadata", "signature_defs", "subgraphs")
        yield f"model {self._schema.name}{_others(model, *lists)}, subgraphs={len(model.get('subgraphs', ()))}"
        numbers = self._schema.enums["BuiltinOperator"]
        for index, record in enumerate(model.get("operator_codes", ())):
            opcode = _with_defaults(self._schema, "OperatorCode", record)
            code = opcode["builtin_code"]
            opcode["builtin_code"] = numbers[code] if code in numbers else int(code.removeprefix("#"))
            yield f"opcode {index} {self._ops[index]}{_others(opcode)}"
        buffers = model.get("buffers", ())
        yield from [f"buffer {index} {_buffer_text(row)}" for index, row in enumerate(buffers)]
        for index, record in enumerate(model.get("metadata", ())):
            name, buffer = record.get("name", ""), record.get("buffer", 0)
            data = as_record("Buffer", buffers[buffer]).get("data") if 0 <= buffer < len(buffers) else None
            yield f"metadata {index} {quoted(name)} buffer={buffer}{_others(record, 'name', 'buffer')}"
            if data is not None:
                yield from (
                    _origin_table(name, data) if name in _ORIGIN_TABLES else [f"  {notation.metadata_text(data)}"]
                )
        for index, record in enumerate(model.get("signature_defs", ())):
            rest = _others({"subgraph_index": 0, **record}, "signature_key", "inputs", "outputs")
            yield f"signature {index} {quoted(record.get('signature_key', ''))}{rest}"
            for side in ("input", "output"):
                for position, entry in enumerate(record.get(f"{side}s", ())):
                    rest = _others({"tensor_index": 0, **entry}, "name")
                    yield f"  {side} {position} {quoted(entry.get('name', ''))}{rest}"

    def _subgraph(self, number: int, subgraph: Record) -> list[str]:
        rest = _others(subgraph, "name", "tensors", "operators", "inputs", "outputs")
        lines = [f"subgraph {number} {quoted(subgraph.get('name', ''))}{rest}"]
        tensors, texts = subgraph.get("tensors", ()), self._tensor_texts
        names = notation.short_names([row[2] or "" for row in tensors])
        places = _Places(number, {-1: f"tensor {number}:-1 none"})
        for index, row in enumerate(tensors):
            shape, dtype, name, buffer, has_rank, signature, quantization, others = row
            place = places[index] = f"tensor {number}:{index} {names[index]}"
            if name and len(name) > notation.LONGEST_LABEL:
                place = f"tensor {number}:{index} {name_text(name)}"
            key = shape, dtype, has_rank, signature, repr(others) if others else None
            before, after = texts.get(key) or texts.setdefault(key, self._tensor_text(row))
            lines.append(f"  {place} {before}{buffer or 0}{after}")
            if quantization:
                lines.append(f"    quantization {self._fields('QuantizationParameters', quantization)}")
            if others:
                lines += self._sparsity(others.get("sparsity"))
        lines += self._operators(number, subgraph.get("operators", ()), places)
        return lines + _operands(places, "  ", subgraph.get("inputs"), subgraph.get("outputs"), None).split("\n")[1:]

    def _operators(self, number: int, rows: Sequence[Row], places: _Places) -> list[str]:
        lines, texts = [], self._operator_texts
        for index, row in enumerate(rows):
            code, inputs, outputs, options, others = row
            key = code, repr(options), repr(others) if others else None
            text = texts.get(key) or texts.setdefault(key, self._operator_text(row))
            operands = _operands(places, "    ", inputs, outputs, others and others.get("intermediates"))
            lines.append(f"  operator {number}:{index} {text}{operands}")
        return lines

    def _sparsity(self, sparsity: Record | None) -> Iterator[str]:
        if sparsity:
            yield f"    sparsity{_others(sparsity, 'dim_metadata')}"
            for index, dim in enumerate(sparsity.get("dim_metadata", ())):
                yield f"      dim_metadata {index} {self._fields('DimensionMetadata', dim)}"

    def _tensor_text(self, row: Row) -> tuple[str, str]:
        """What comes before and after the index of its buffer."""
        tensor = self._record("Tensor", row)
        shape = f"[{', '.join(map(str, tensor['shape']))}]" if "shape" in tensor else "none"
        rest = _others(tensor, "name", "buffer", "quantization", "type", "shape", "sparsity")
        return f"{tensor.get('type', 'FLOAT32')} shape={shape}, buffer=", rest and "," + rest

    def _operator_text(self, row: Row) -> str:
        operator = self._record("Operator", row)
        code = operator.get("opcode_index", 0)
        unions = ("builtin_options", "builtin_options_2")
        rest = _others(operator, "opcode_index", "inputs", "outputs", "intermediates", "custom_options", *unions)
        op = self._ops[code] if code < len(self._ops) else "(out of range)"
        lines = [f"{op} opcode_index={code}{rest and ',' + rest}"]
        for union in filter(None, map(operator.get, unions)):
            lines.append(f"    {union[0]}{_others(_with_defaults(self._schema, *union))}")
        if (custom := operator.get("custom_options")) is not None:
            lines.append(f"    custom_options {notation.bytes_text(custom)}")
            if (found := decoded(custom)) is not custom:
                lines.append(f"      {literal(found, None)}")
        return "\n".join(lines)


class _Places(dict[int, str]):
    def __init__(self, subgraph: int, known: dict[int, str]) -> None:
        super().__init__(known)
        self._subgraph = subgraph

    def __missing__(self, index: int) -> str:
        return f"tensor {self._subgraph}:{index} (out of range)"


def _operands(places: _Places, indent: str, inputs: _Indices, outputs: _Indices, inner: _Indices) -> str:
    """A line for each."""
    inputs, outputs, inner = inputs or (), outputs or (), inner or ()
    layout = _operand_layout(indent, len(inputs), len(outputs), len(inner))
    return layout % tuple(map(places.__getitem__, (*inputs, *outputs, *inner)))


@lru_cache(maxsize=256)
def _operand_layout(indent: str, *counts: int) -> str:
    sides = zip(("input", "output", "intermediate"), counts, strict=True)
    return "".join(f"\n{indent}{side} {position}: %s" for side, count in sides for position in range(count))


def _buffer_text(row: Row) -> str:
    data, others = row
    if not others:
        return notation.bytes_text(data or b"")
    record = as_record("Buffer", row)
    is_lost = record.get("offset", 0) > 1 and "data" not in record
    return ("<not in the file>" if is_lost else notation.bytes_text(record.get("data", b""))) + _others(record, "data")


def _origin_table(name: str, data: Constant) -> Sequence[str]:
    """ONE's record of where each op came from: a count, then for each entry an id, a length, and a name or ids."""
    content, lines, position = data.read(), [], 4
    with suppress(struct.error):
        for _ in range(struct.unpack_from("<I", content)[0]):
            node, length = struct.unpack_from("<II", content, position)
            code = f"<{length}s" if name == "ONE_source_table" else f"<{length}I"
            entry: Any = struct.unpack_from(code, content, position + 8)
            position += 8 + struct.calcsize(code)
            text = notation.element_text(entry[0].removesuffix(b"\0")) if code.endswith("s") else literal(entry, None)
            lines.append(f"  node {node}: {text}")
        return lines
    return [*lines, "  (cut short)"]
