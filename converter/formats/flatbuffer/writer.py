"""Encode records as a circle or TFLite file, leaving large weights where they are.

FlatBuffers offsets point forward, so the file is built from its end, and an object is known by its distance
from that end. As in the reader, each set of fields of a table is compiled once into a function.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from operator import sub
from typing import Any

from converter.formats.flatbuffer.codegen import define_function
from converter.formats.flatbuffer.rows import ROW_FIELDS, as_record
from converter.formats.flatbuffer.schema import Field, Record, Schema
from converter.formats.flatbuffer.table_layout import TableLayouts, Tail
from converter.ir import Constant

Piece = bytes | Constant
ALIGNMENT = 16
# Anything that the schema cannot hold surfaces as one of these; `misfits` then says what it was.
ENCODING_ERRORS = (KeyError, struct.error, TypeError, OverflowError, AttributeError, ValueError)

# From a record to its place, or from rows to their places.
_Encoder = Callable[["_Writer", Any], Any]
_uint32 = struct.Struct("<I").pack
_PADDINGS = [bytes(size) for size in range(ALIGNMENT)]
# A smaller weight is cheaper to copy in among the tables than to write on its own.
_SMALLEST_PIECE = 1 << 10
# Small parts take many times their size in memory until they are joined.
_TABLES_PER_PIECE = 1_000
# An empty vector says nothing, so a format that lacks its field loses nothing.
_EMPTY = ((), b"")


def write_model(model: Record, schema: Schema) -> list[Piece]:
    """The file as pieces, in order, from a record whose tensors, operators and buffers are rows.

    A row must have its name, type, inputs and outputs. The weights come last, so that a reader finds all the
    tables together.
    """
    writer = _Writer(schema)
    if "buffers" in model:
        blob = writer.blob
        model = {**model, "buffers": [(data and blob(data), others) for data, others in model["buffers"]]}
    root = writer.table(schema.root, model)
    writer.pad(-(writer.size + 8) % ALIGNMENT)
    writer.parts.append(_uint32(writer.size + 8 - root) + schema.identifier)
    writer.join_parts()
    return writer.pieces[::-1]


def misfits(schema: Schema, table: str, record: Record) -> Iterator[str]:
    """Name each part of a record that the schema cannot hold."""
    fields = schema.fields(table)
    for name, value in record.items():
        field = fields.get(name)
        if field is None:
            if value not in _EMPTY:
                yield f"{table} field {name}" + (", which is newer than our schema" if name.startswith("#") else "")
        elif field.type.startswith("union:"):
            if value[0] in schema.enums[field.child]:
                yield from misfits(schema, *value)
            else:
                yield f"{field.child} {value[0]}"
        elif field.child:
            for child in value if field.type.startswith("[") else [value]:
                yield from misfits(schema, field.child, child)
        elif field.enum:
            members = [value] if field.is_scalar else value
            yield from (f"{field.enum} {member}" for member in members if member not in schema.enums[field.enum])
        elif table != "Buffer":
            try:
                _Writer(schema).table(table, {name: value})
            except ENCODING_ERRORS:
                yield f"{table}.{name} = {value!r:.60}"


class _Writer:
    __slots__ = ("encoders", "last_members", "parts", "pieces", "shapes", "size", "vtables")

    def __init__(self, schema: Schema) -> None:
        self.encoders = _encoders(schema)
        # Both run from the end of the file. `parts` is what has not been joined into a piece yet.
        self.pieces: list[Piece] = []
        self.parts: list[bytes] = []
        self.size = 0
        # The places of what many tables can share.
        self.vtables: dict[bytes, int] = {}
        self.shapes: dict[tuple[int, ...], int] = {}
        self.last_members: dict[str, tuple[Record, int]] = {}

    def join_parts(self) -> None:
        self.pieces.append(b"".join(self.parts[::-1]))
        self.parts.clear()

    def add(self, content: bytes) -> int:
        self.parts.append(content)
        self.size += len(content)
        return self.size

    def pad(self, size: int) -> None:
        self.add(_PADDINGS[size])

    def table(self, table: str, record: Record) -> int:
        place: int = self.encoders[(table, *record)](self, record)
        return place

    def tables(self, table: str, items: Sequence[Any]) -> int:
        places: list[int] = []
        remaining = reversed(items)
        while len(places) < len(items):
            some = islice(remaining, _TABLES_PER_PIECE)
            if table in ROW_FIELDS:
                places += self.encoders[table](self, some)
            else:
                places += [self.table(table, record) for record in some]
            if len(self.parts) >= _TABLES_PER_PIECE:
                self.join_parts()
        return self.offsets(places)

    def strings(self, texts: Sequence[str]) -> int:
        encoded = [text.encode("utf-8", "surrogateescape") for text in reversed(texts)]
        return self.offsets([self.add(_uint32(len(text)) + text + bytes(4 - len(text) % 4)) for text in encoded])

    def offsets(self, places: list[int]) -> int:
        """A vector of what was written at these places, last item first."""
        count = len(places)
        distances = map(sub, range(self.size + 4 * count, self.size, -4), reversed(places))
        return self.add(struct.pack(f"<{count + 1}I", count, *distances))

    def member(self, table: str, record: Record) -> int:
        """A union's table. Ops of one kind mostly have the same options, and then share them."""
        place = self.table(table, record)
        if _is_exact(self.encoders.schema, table):
            self.last_members[table] = record, place
        return place

    def shape(self, dims: tuple[int, ...]) -> int:
        """Many tensors have one shape, so it is written once."""
        place = self.shapes[dims] = self.add(struct.pack(f"<I{len(dims)}i", len(dims), *dims))
        return place

    def blob(self, content: Piece | Sequence[int]) -> int:
        if not isinstance(content, Constant):
            content = Constant(bytes(content))
        size = content.nbytes
        padding = -(self.size + size) % ALIGNMENT
        if size < _SMALLEST_PIECE:
            self.parts.append(_uint32(size) + content.read() + _PADDINGS[padding])
        else:
            self.parts.append(_PADDINGS[padding])
            self.join_parts()
            self.pieces.append(content)
            self.parts.append(_uint32(size))
        self.size += padding + size + 4
        return self.size


@cache
def _is_exact(schema: Schema, table: str) -> bool:
    """Whether equal records of this table have the same bytes. 0.0 equals -0.0, and a vector may be an array."""
    return all(field.is_scalar and field.type not in "fd" for field in schema.fields(table).values())


class _Encoders(dict[str | tuple[str, ...], _Encoder]):
    """For rows, by the name of their table. For a record, by that name followed by the fields that it has."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def __missing__(self, key: str | tuple[str, ...]) -> _Encoder:
        schema = self.schema
        self[key] = _row_encoder(schema, key) if isinstance(key, str) else _record_encoder(schema, key[0], key[1:])
        return self[key]


_encoders = cache(_Encoders)


def _record_encoder(schema: Schema, table: str, present: tuple[str, ...]) -> _Encoder:
    fields = schema.fields(table)
    variables = [f"f{fields[name].slot}" if name in fields else f"foreign{at}" for at, name in enumerate(present)]
    code = _TableCode(schema, table, [field for field in fields.values() if field.name in present], may_be_absent=False)
    lines = [
        f"[{', '.join(variables)}] = record.values()",
        *(f"if {name} not in {_EMPTY}: raise KeyError" for name in variables if name.startswith("foreign")),
        *code.lines,
        "return place",
    ]
    encoder: _Encoder = define_function("writer, record", lines, code.names)
    return encoder


def _row_encoder(schema: Schema, table: str) -> _Encoder:
    fields = [schema.fields(table)[name] for name in ROW_FIELDS[table]]
    code = _TableCode(schema, table, fields, may_be_absent=True)
    row = "".join(f"f{field.slot}, " for field in fields) + "others"
    lines = [
        "places = []",
        f"for {row} in rows:",
        " if others:",
        f"  places.append(writer.table({table!r}, as_record({table!r}, ({row}))))",
        "  continue",
        *(f" {line}" for line in code.lines),
        " places.append(place)",
        "return places",
    ]
    encoder: _Encoder = define_function("writer, rows", lines, {**code.names, "as_record": as_record})
    return encoder


class _TableCode:
    """Lines that write a table whose fields are in the variables `f<slot>`, and leave its place in `place`."""

    def __init__(self, schema: Schema, table: str, fields: list[Field], may_be_absent: bool) -> None:
        self._schema, self._table = schema, table
        self.names: dict[str, Any] = {"no_member": (None, 0)}
        self.lines = ["absent = 0"]
        cells, tails = [], []
        for field in fields:
            slots = [field.slot - 1, field.slot] if field.type.startswith("union:") else [field.slot]
            cells += [(slot, "B") for slot in slots[:-1]]
            cells.append((field.slot, field.type if field.is_scalar else "I"))
            lines = self._field_lines(field)
            if code := self._tail_code(field):
                tails.append((field.slot, code))
                lines.append(f"count{field.slot} = len(f{field.slot})")
            elif may_be_absent and not field.enum:
                zeros = " = ".join(f"f{slot}" for slot in slots)
                skip = f"if f{field.slot} is None: {zeros} = 0; absent += {sum(1 << slot for slot in slots)}"
                lines = [skip, *(["else:"] if lines else []), *(f" {line}" for line in lines)]
            self.lines += lines
        self._pack(TableLayouts(cells, tails), tails, {field.slot for field in fields if not field.is_scalar})

    def _tail_code(self, field: Field) -> str:
        if field.type == "string":
            return "s"
        is_vector = len(field.type) == 3 and field.type != "[B]"
        return field.type[1] if is_vector and self._table != "Tensor" else ""

    def _field_lines(self, field: Field) -> list[str]:
        """Turn the variable into what to store, or into the place of what has been written for it."""
        slot, kind = field.slot, field.type
        value = f"f{slot}"
        if field.enum or kind.startswith("union:"):
            self.names[f"numbers{slot}"] = self._schema.enums[field.enum or field.child]
        if kind == "string":
            return [f"{value} = {value}.encode('utf-8', 'surrogateescape')"]
        if kind.startswith("table:"):
            return [f"{value} = writer.encoders[({field.child!r}, *{value})](writer, {value})"]
        if kind.startswith("[table:"):
            return [f"{value} = writer.tables({field.child!r}, {value})"]
        if kind.startswith("union:"):
            return [
                f"member, {value} = {value}",
                f"f{slot - 1} = numbers{slot}[member]",
                "last, place = writer.last_members.get(member, no_member)",
                f"{value} = place if last == {value} else writer.member(member, {value})",
            ]
        if kind == "[string]":
            return [f"{value} = writer.strings({value})"]
        if kind == "[B]":
            # `write_model` has placed the weights already.
            return [] if self._table == "Buffer" else [f"{value} = writer.blob({value})"]
        if field.enum:
            numbers = f"numbers{slot}[{value}]" if field.is_scalar else f"[numbers{slot}[name] for name in {value}]"
            return [f"{value} = {numbers}"]
        if self._table == "Tensor" and not field.is_scalar:
            return [f"{value} = writer.shapes.get({value}) or writer.shape({value})"]
        return []

    def _pack(self, layouts: TableLayouts, tails: list[Tail], offset_slots: set[int]) -> None:
        self.names |= {"layouts": layouts, "known_layouts": layouts.known}
        stored = {slot: f"f{slot}" for slot in layouts.offsets}
        stored |= {slot: f"place - {layouts.offsets[slot]} - f{slot}" for slot in offset_slots}
        stored |= {slot: f"to{slot}" for slot, _ in tails}
        items = [f"count{slot}, {'' if code == 's' else '*'}f{slot}" for slot, code in tails]
        distances = ", ".join(f"to{slot}" for slot, _ in tails)
        key = ", ".join(["absent", *(f"count{slot}" for slot, _ in tails)])
        self.lines += [
            f"key = {key}",
            f"pack, size, vtable, {distances} = known_layouts.get(key) or layouts.add(key)",
            "vtable_place = writer.vtables.get(vtable) or writer.vtables.setdefault(vtable, writer.add(vtable))",
            *(["if writer.size & 4: writer.pad(4)"] if layouts.is_wide else []),
            "place = writer.size = writer.size + size",
            f"writer.parts.append(pack({', '.join(['vtable_place - place', *stored.values(), *items])}))",
        ]
