"""Tensors, operators and buffers as rows, which take a fraction of the time and memory of records.

A row is a tuple: the table's usual fields, with None for an absent one, and last a record of any others or None.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from converter.formats.flatbuffer.schema import Record

Row = tuple[Any, ...]

ROW_FIELDS = {
    "Tensor": ("shape", "type", "name", "buffer", "has_rank", "shape_signature", "quantization"),
    "Operator": ("opcode_index", "inputs", "outputs", "builtin_options"),
    "Buffer": ("data",),
}


def as_row(table: str, record: Record) -> Row:
    others = dict(record)
    return (*[others.pop(name, None) for name in ROW_FIELDS[table]], others or None)


def as_record(table: str, row: Row) -> Record:
    record = {name: item for name, item in zip(ROW_FIELDS[table], row, strict=False) if item is not None}
    return record | row[-1] if row[-1] else record


def with_rows(model: Record) -> Record:
    return _respelt(model, as_row)


def with_records(model: Record) -> Record:
    return _respelt(model, as_record)


def _respelt(model: Record, spell: Callable[[str, Any], Any]) -> Record:
    def each(parent: Record, field: str, table: str) -> Record:
        return {field: [spell(table, item) for item in parent[field]]} if field in parent else {}

    subgraphs = [
        graph | each(graph, "tensors", "Tensor") | each(graph, "operators", "Operator")
        for graph in model.get("subgraphs", ())
    ]
    return model | {"subgraphs": subgraphs} | each(model, "buffers", "Buffer")
