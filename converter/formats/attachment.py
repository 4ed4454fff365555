"""The zip archive that TFLite's metadata tools append to a model.

Its offsets count from the start of the file, so they move with it. The entries are never decompressed.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

from converter.errors import InvalidModelError
from converter.formats.source import Source

_END = struct.Struct("<4s6xHIIH")
_ENTRY = struct.Struct("<4s24xHHH8xI")
_MAX_COMMENT = 0xFFFF
_MAX_OFFSET = 0xFFFFFFFE


def read_attachment(source: Source) -> bytes:
    """The archive as a zip file of its own, or nothing."""
    tail_start = max(source.size - _END.size - _MAX_COMMENT, 0)
    tail = source.read(tail_start)
    end = _find_end(tail)
    if end is None:
        return b""
    _, count, directory_size, directory_offset, _ = _END.unpack_from(tail, end)
    directory = tail_start + end - directory_size
    try:
        if directory < 0:
            raise ValueError
        offsets = [offset for _, offset in _entries(source.read(directory, directory_size), 0, count)]
        first = min(offsets, default=directory_offset)
        start = directory - directory_offset + first
        if not 0 <= start <= directory:
            raise ValueError
        return move_attachment(source.read(start), -first)
    except (ValueError, struct.error):
        raise InvalidModelError.of("damaged", "the zip archive after the model is damaged or in zip64 form") from None


def move_attachment(archive: bytes, distance: int) -> bytes:
    end = _find_end(archive)
    # Past 4 GiB the offsets cannot say where they are, and zip readers work it out from the end record.
    if end is None or distance + len(archive) > _MAX_OFFSET:
        return archive
    _, count, directory_size, directory_offset, _ = _END.unpack_from(archive, end)
    moved = bytearray(archive)
    for position, offset in _entries(archive, end - directory_size, count):
        struct.pack_into("<I", moved, position + _ENTRY.size - 4, offset + distance)
    struct.pack_into("<I", moved, end + _END.size - 6, directory_offset + distance)
    return bytes(moved)


def _find_end(content: bytes) -> int | None:
    end = content.rfind(b"PK\5\6", 0, max(len(content) - _END.size + 4, 0))
    if end < 0 or end + _END.size + _END.unpack_from(content, end)[4] != len(content):
        return None
    return end


def _entries(content: bytes, position: int, count: int) -> Iterator[tuple[int, int]]:
    """The position of each directory entry, and the offset that it gives for its file."""
    for _ in range(count):
        magic, name, extra, comment, offset = _ENTRY.unpack_from(content, position)
        if magic != b"PK\1\2":
            raise ValueError
        yield position, offset
        position += _ENTRY.size + name + extra + comment
