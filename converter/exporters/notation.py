"""How the dumps spell names, types, options and constants. Text from a model is escaped here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from converter.errors import printable
from converter.exporters.elements import element_count, read_elements, shortest
from converter.formats.option_tables import SUBGRAPH_ROLES, options_tables
from converter.formats.schema import Record, schema
from converter.ir import Constant, Graph, Node, Value, format_type

SHOWN_ELEMENTS = 8
SHOWN_BYTES = 16
SHOWN_CHARACTERS = 64
# A name is repeated at each use, so a longer one is given in full only where it is defined.
LONGEST_LABEL = 100
# Larger custom options hold code or weights, not settings.
_LARGEST_DECODED = 1 << 20

_is_bare = re.compile(r"[\w./;+-][\w./:;+-]*", re.ASCII).fullmatch
_Named = TypeVar("_Named", Value, Graph)

type_text = lru_cache(maxsize=4096)(format_type)


def quoted(text: str) -> str:
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def name_text(name: str) -> str:
    return name if _is_bare(name) else quoted(name)


def short_name(name: str) -> str:
    return name_text(name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 43]}...{name[-40:]}")


def labels(sigil: str, things: Iterable[_Named]) -> dict[_Named, str]:
    """A distinct label for each: its name, with its index if the name is empty or taken."""
    found: dict[_Named, str] = {}
    taken = {'""'}
    for index, thing in enumerate(things):
        name = short_name(thing.name)
        found[thing] = f"{sigil}{name if thing.name else ''}#{index}" if name in taken else sigil + name
        taken.add(name)
    return found


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def op_text(op: str, custom_code: str | None) -> str:
    return f"{op}<{short_name(custom_code)}>" if custom_code else op


def literal(item: Any, limit: int | None = SHOWN_ELEMENTS) -> str:
    """A field of a record. A vector is cut after `limit` items."""
    if isinstance(item, bool):
        return "true" if item else "false"
    if isinstance(item, int):
        return str(item)
    if isinstance(item, float):
        return repr(shortest(item))
    if isinstance(item, str):
        # Enum members go bare.
        return item if item.isupper() and item.isidentifier() and item.isascii() else quoted(item)
    if isinstance(item, bytes | Constant):
        return bytes_text(item)
    if isinstance(item, dict):
        return "{" + fields_text(item, limit) + "}"
    if is_union(item):
        return item[0] + literal(item[1], limit)  # type: ignore[no-any-return]
    if isinstance(item, tuple | list):
        return list_text([literal(entry, limit) for entry in item[:limit]], len(item))
    if isinstance(item, Value):
        return "%" + short_name(item.name)
    return "none" if item is None else printable(str(item))


def is_union(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) and isinstance(item[1], dict)


def fields_text(record: Record, limit: int | None = SHOWN_ELEMENTS) -> str:
    return ", ".join([f"{name_text(name)}={literal(item, limit)}" for name, item in record.items()])


def list_text(shown: Sequence[str], count: int) -> str:
    return f"[{', '.join(shown)}{f', ... {count - len(shown):,} more' if count > len(shown) else ''}]"


def bytes_text(content: bytes | Constant, limit: int = SHOWN_BYTES) -> str:
    data = as_constant(content)
    head = data.read(0, limit).hex(" ")
    return f"<{count_text(data.nbytes, 'byte')}{': ' if head else ''}{head}{' ...' * (data.nbytes > limit)}>"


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


def constant_text(value: Value) -> str:
    """A constant's first elements, or its first bytes if they are no elements."""
    assert value.data is not None
    count = element_count(value)
    if count is None:
        return bytes_text(value.data)
    try:
        elements = read_elements(value, min(count, SHOWN_ELEMENTS), SHOWN_CHARACTERS + 1)
    except ValueError:
        return bytes_text(value.data)
    if value.dtype == "STRING":
        shown = [element_text(text[:SHOWN_CHARACTERS]) + "..." * (len(text) > SHOWN_CHARACTERS) for text in elements]
    else:
        shown = list(map(literal if value.dtype == "BOOL" else repr, elements))
    return shown[0] if count == 1 and value.shape == () else list_text(shown, count)


def value_fields(value: Value) -> Record:
    """What a tensor has beside its name, type and data, without the fields that say nothing."""
    fields = {}
    if value.quantization:
        fields = {name: item for name, item in value.quantization.items() if item}
        if len(fields.get("scale", ())) > 1:
            fields.setdefault("quantized_dimension", 0)
        fields = {name: fields[name] for name in sorted(fields, key=_quantization_order)}
    if value.extra:
        fields.update(
            (name, item) for name, item in value.extra.items() if item and name not in ("has_rank", "missing")
        )
    return fields


def _quantization_order(name: str) -> tuple[bool, bool, bool, str]:
    return name != "scale", name != "zero_point", name != "min", name


def node_options(node: Node) -> Record:
    """Every option in the schema's order, defaults too, so that equal ops look equal wherever they came from."""
    table = node.options_table or (options_tables().get(node.op) if node.options else None) or ""
    table = table or ("" if node.op == "CAST" else options_tables().get(node.op, ""))
    options = {**_option_defaults(table), **node.options}
    return {name: item for name, item in options.items() if item is not None}


@lru_cache
def _option_defaults(table: str) -> Record:
    fields = schema("circle").fields(table)
    return {
        name: field.default if field.is_scalar else None for name, field in fields.items() if name not in SUBGRAPH_ROLES
    }


def decoded(content: bytes | Constant) -> Any:
    """Custom options as the FlexBuffer that they hold, or else as they are."""
    if not 0 < as_constant(content).nbytes <= _LARGEST_DECODED:
        return content
    from converter.formats.flexbuffer import decode_flexbuffer

    found = decode_flexbuffer(content)
    return found if isinstance(found, dict | list) else content


def with_decoded_options(record: Record) -> Record:
    return {
        name: decoded(item) if name in ("custom_options", "composite_attributes") else item
        for name, item in record.items()
    }
