"""Write records as recipe text, by the same grammar that reads it."""

from __future__ import annotations

import binascii
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from converter.formats.flatbuffer.schema import Record
from converter.formats.recipe.grammar import FILLER
from converter.formats.recipe.literals import FLOAT, Literal, quote_bytes, spell_floats
from converter.formats.recipe.syntax import Field, Message
from converter.ir import Constant

_PER_LINE = 8
_BASE64_LINE = 3 << 10
# Small enough for the allocator to use the same memory again.
_BASE64_CHUNK = _BASE64_LINE << 4
_LONGEST_TEXT = 256


class Filler(NamedTuple):
    tag: str
    # Each is in quotes.
    args: list[str]


class RecipeWriter:
    """Collects the text. A filler is given as a Filler, or as the bytes or Constant that it must yield."""

    def __init__(self) -> None:
        # Large constants stay unread until `pieces` reaches them.
        self._parts: list[bytes | Iterator[bytes]] = []
        self._lines: list[str] = []
        # What the grammar has no place for, since the caller last cleared it.
        self.misfits: list[str] = []

    def pieces(self) -> Iterator[bytes]:
        self._flush()
        for part in self._parts:
            yield from [part] if isinstance(part, bytes) else part

    def line(self, text: str = "") -> None:
        self._lines.append(text)

    def fields(self, message: Message, record: Record, indent: str = "") -> None:
        """A field is found by its key or, where a key has several types of block, by its name."""
        for key, value in record.items():
            try:
                field = message.by_key.get(key) or message[key.encode()]
            except KeyError:
                newer = ", which is newer than our schema" if key.startswith("#") else ""
                self.misfits.append(f"field {key} of {message.title}{newer}")
                continue
            kind = field.type
            try:
                if not isinstance(kind, Message):
                    self._scalars(field, kind, value, indent)
                else:
                    for item in value if field.is_repeated else [value]:
                        self._block(field.name, kind, item, indent)
            except (KeyError, ValueError, OverflowError, TypeError, AttributeError, struct.error):
                self.misfits.append(f"{field.name} {value!r:.60} in {message.title}")

    def _scalars(self, field: Field, kind: Literal, value: Any, indent: str) -> None:
        if not field.is_repeated:
            self._lines.append(f"{indent}{field.name}: {kind.spell(value)}")
        elif kind.is_quoted:
            self._lines += [f"{indent}{field.name}: {kind.spell(item)}" for item in value]
        else:
            texts = spell_floats(_as_float32(value)) if kind is FLOAT else [*map(kind.spell, value)]
            self._rows(field.name, texts, indent)

    def _rows(self, name: str, texts: list[str], indent: str) -> None:
        between = f" {name}: "
        self._lines += [
            f"{indent}{name}: {between.join(texts[at : at + _PER_LINE])}" for at in range(0, len(texts), _PER_LINE)
        ]

    def _block(self, name: str, message: Message, value: Any, indent: str) -> None:
        lines, inner = self._lines, indent + "  "
        lines.append(f"{indent}{name} {{")
        start = len(lines)
        if message is FILLER:
            self._filler(value, inner)
        else:
            self.fields(message, {message.wraps: value} if message.wraps else value, inner)
        if lines is self._lines and len(lines) - start < 2 and (len(lines) == start or "{" not in lines[-1]):
            only = lines.pop().lstrip() + " " if len(lines) > start else ""
            lines[-1] += f" {only}}}"
        else:
            self._lines.append(indent + "}")

    def _filler(self, value: Filler | Constant | bytes, indent: str) -> None:
        if isinstance(value, Filler):
            self._lines.append(f'{indent}tag: "{value.tag}"')
            self._rows("arg", value.args, indent)
            return
        content = value if isinstance(value, Constant) else Constant(bytes(value))
        if content.nbytes <= _LONGEST_TEXT and _is_text(text := bytes(content.read())):
            self._filler(Filler("bytes", [quote_bytes(text)]), indent)
            return
        self._lines.append(f'{indent}tag: "base64"')
        self._flush()
        self._parts.append(_base64_lines(content, indent.encode()))

    def _flush(self) -> None:
        self._parts.append("\n".join([*self._lines, ""]).encode())
        self._lines = []


def _as_float32(numbers: Any) -> tuple[float, ...]:
    return struct.unpack(f"<{len(numbers)}f", struct.pack(f"<{len(numbers)}f", *numbers))


def _is_text(content: bytes) -> bool:
    return content.isascii() and content.rstrip(b"\0\n").decode().isprintable()


def _base64_lines(content: Constant, indent: bytes) -> Iterator[bytes]:
    for start in range(0, content.nbytes, _BASE64_CHUNK):
        chunk = memoryview(content.read(start, _BASE64_CHUNK))
        lines = (chunk[at : at + _BASE64_LINE] for at in range(0, len(chunk), _BASE64_LINE))
        yield b"".join([b'%barg: "%b"\n' % (indent, binascii.b2a_base64(line, newline=False)) for line in lines])
