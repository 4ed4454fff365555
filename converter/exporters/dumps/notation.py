"""How the dumps spell names, types, options and constants. Text from a model is escaped here."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

from converter.errors import printable
from converter.exporters.dumps.decoding import with_decoded_options
from converter.exporters.dumps.elements import SHOWN_ELEMENTS, element_count, leading_numbers, read_elements, shortest
from converter.formats.flatbuffer.option_tables import SUBGRAPH_ROLES, options_tables
from converter.formats.flatbuffer.schema import Record, schema
from converter.ir import Constant, Graph, Node, Value, format_type

SHOWN_BYTES = 16
SHOWN_CHARACTERS = 64
# A name is repeated at each use, so a longer one is given in full only where it is defined.
LONGEST_LABEL = 100
_ONLY_RANK = {"has_rank": True}
_QUANTIZATION_ORDER = dict.fromkeys(("scale", "zero_point", "min", "max"))

_is_bare = re.compile(r"[\w./;+-][\w./:;+-]*", re.ASCII).fullmatch
_are_bare = re.compile(r"[\w./:;+ -]*", re.ASCII).fullmatch
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_Named = TypeVar("_Named", Value, Graph)

type_text = lru_cache(maxsize=4096)(format_type)


def unicode(text: str) -> str:
    """A name with each byte that is not UTF-8 spelt as \\xNN."""
    return text if text.isascii() else _STRAY_BYTE.sub(lambda found: f"\\x{ord(found[0]) & 255:02x}", text)


def escaped(text: str) -> str:
    return printable(unicode(text))


def quoted(text: str) -> str:
    return '"' + escaped(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


@lru_cache(maxsize=256)
def name_text(name: str) -> str:
    return name if _is_bare(name) else quoted(name)


def short_name(name: str) -> str:
    return name_text(name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 43]}...{name[-40:]}")


def short_names(names: list[str]) -> list[str]:
    """Most models have only short and plain names, and one look at them all says so."""
    joined = " " + " ".join(names)
    is_plain = all(names) and joined.count(" ") == len(names) and " :" not in joined and _are_bare(joined)
    return names if is_plain and max(map(len, names)) <= LONGEST_LABEL else list(map(short_name, names))


def labels(sigil: str, things: Sequence[_Named]) -> dict[_Named, str]:
    """A distinct label for each: its name, with its index if the name is empty or taken."""
    names = short_names([thing.name for thing in things])
    if len(distinct := set(names)) == len(names) and '""' not in distinct:
        return dict(zip(things, [sigil + name for name in names], strict=True))
    found: dict[_Named, str] = {}
    taken = {'""'}
    for index, (thing, name) in enumerate(zip(things, names, strict=True)):
        found[thing] = f"{sigil}{name if thing.name else ''}#{index}" if name in taken else sigil + name
        taken.add(name)
    return found


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def op_text(op: str, custom_code: str | None) -> str:
    return f"{op}<{short_name(custom_code)}>" if custom_code else op


def literal(item: Any, limit: int | None = SHOWN_ELEMENTS) -> str:
    """A field of a record. A vector is cut after `limit` items."""
    # Nearly every tensor of a quantized model has two of these.
    if type(item) is tuple and len(item) == 1 and type(item[0]) in (int, float):
        return f"[{item[0] if type(item[0]) is int else shortest(item)[0]!r}]"
    if isinstance(item, bool):
        return "true" if item else "false"
    if isinstance(item, int):
        return str(item)
    if isinstance(item, float):
        return repr(shortest([item])[0])
    if isinstance(item, str):
        # Enum members go bare.
        return item if item.isupper() and item.isidentifier() and item.isascii() else quoted(item)
    if isinstance(item, bytes | Constant):
        return bytes_text(item)
    if isinstance(item, dict):
        return "{" + fields_text(item, limit) + "}"
    if is_union(item):
        return f"{item[0]}{literal(union_fields(item), limit)}"
    if isinstance(item, tuple | list):
        if is_floats(shown := item[:limit]):
            return list_text(list(map(repr, shortest(shown))), len(item))
        return list_text([literal(entry, limit) for entry in shown], len(item))
    if isinstance(item, Value):
        return "%" + short_name(item.name)
    return "none" if item is None else printable(str(item))


def is_floats(items: Sequence[Any]) -> bool:
    return set(map(type, items)) == {float}


def is_union(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) and isinstance(item[1], dict)


def union_fields(union: tuple[str, Record]) -> Record:
    table, fields = union
    # The reader gives every vector of uint8 as bytes, but these are indices.
    return {**fields, "values": tuple(fields.get("values", ()))} if table == "Uint8Vector" else fields


def fields_text(record: Record, limit: int | None = SHOWN_ELEMENTS) -> str:
    return ", ".join([f"{name_text(name)}={literal(item, limit)}" for name, item in record.items()])


def list_text(shown: Sequence[str], count: int) -> str:
    return f"[{', '.join(shown)}{f', ... {count - len(shown):,} more' if count > len(shown) else ''}]"


def bytes_text(content: bytes | Constant, limit: int = SHOWN_BYTES) -> str:
    data = as_constant(content)
    opening, closing = _around_bytes(data.nbytes, limit)
    return opening + data.read(0, limit).hex(" ") + closing


@lru_cache(maxsize=1024)
def _around_bytes(size: int, limit: int) -> tuple[str, str]:
    return f"<{count_text(size, 'byte')}{': ' if size and limit else ''}", " ...>" if size > limit else ">"


def as_constant(content: bytes | Constant) -> Constant:
    return content if isinstance(content, Constant) else Constant(content)


def metadata_text(data: Constant) -> str:
    """Short text, such as a runtime version, is shown as text."""
    text = bytes(data.read()).rstrip(b"\0").decode("latin-1") if data.nbytes <= SHOWN_CHARACTERS else ""
    return quoted(text) if text and text.isascii() and text.isprintable() else bytes_text(data)


def element_text(element: Any) -> str:
    if isinstance(element, bytes):
        return quoted(element.decode("utf-8", "surrogateescape"))
    return literal(element) if isinstance(element, bool) else repr(element)


def first_elements(value: Value) -> tuple[Sequence[Any], int] | None:
    """The elements that a dump shows and the number of all, or None if the bytes are no elements."""
    if found := leading_numbers(value):
        return found
    count = element_count(value)
    try:
        # A string keeps one byte too many, which tells that it goes on.
        return (
            None
            if count is None
            else (read_elements(value, 0, min(count, SHOWN_ELEMENTS), SHOWN_CHARACTERS + 1), count)
        )
    except ValueError:
        return None


def constant_text(value: Value) -> str:
    """A constant's first elements, or its first bytes if they are no elements."""
    assert value.data is not None
    if not (found := first_elements(value)):
        return bytes_text(value.data)
    elements, count = found
    if value.dtype == "STRING":
        shown = [element_text(text[:SHOWN_CHARACTERS]) + "..." * (len(text) > SHOWN_CHARACTERS) for text in elements]
    else:
        shown = list(map(literal if value.dtype == "BOOL" else repr, elements))
    return shown[0] if count == 1 and value.shape == () else list_text(shown, count)


def holds_data(value: Value) -> bool:
    return value.data is not None and value.data.nbytes > 0


def origin(value: Value) -> str:
    """What a value is, given that no op makes it and that it is no input."""
    if value.missing_index is not None:
        return "missing"
    if holds_data(value):
        return f"const {constant_text(value)}"
    return "variable" if value.is_variable else "const []" if value.is_empty else "undefined"


def quantization_fields(value: Value) -> Record:
    """The fields that say something, in a fixed order."""
    if not value.quantization:
        return {}
    fields = {name: item for name, item in {**_QUANTIZATION_ORDER, **value.quantization}.items() if item}
    if len(fields.get("scale", ())) > 1:
        fields.setdefault("quantized_dimension", 0)
    return fields


def other_fields(value: Value) -> Record:
    """What a tensor has beside its name, type, data and quantization."""
    if not value.extra or value.extra == _ONLY_RANK:
        return {}
    return {name: item for name, item in value.extra.items() if item and name not in ("has_rank", "missing")}


def options_key(node: Node) -> object:
    """Equal for nodes with the same options. Large models repeat a few, so each is spelt once."""
    return node.op, node.options_table, repr(node.options) if node.options else ""


def options_table(node: Node) -> str:
    # A CAST without a table does not cast from float32 to float32.
    return node.options_table or (options_tables().get(node.op, "") if node.options or node.op != "CAST" else "")


def node_options(node: Node) -> Record:
    """Every option in the schema's order, defaults too, so that equal ops look equal wherever they came from."""
    options = {**option_defaults(options_table(node)), **node.options}
    return with_decoded_options({name: item for name, item in options.items() if item is not None})


@lru_cache
def option_defaults(table: str) -> Record:
    fields = schema("circle").fields(table)
    return {
        name: field.default if field.is_scalar else None for name, field in fields.items() if name not in SUBGRAPH_ROLES
    }
