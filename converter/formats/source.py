"""An input file or byte string, read by range.

Files are not memory-mapped: one that shrinks under a mapping kills the process instead of raising an error.
"""

from __future__ import annotations

import os
import stat
import sys
from contextlib import suppress

from converter.errors import ConverterError, FileError
from converter.ir import Constant

# A file up to this size is read at once, which is cheaper than many small reads.
_READ_WHOLE = 4 << 20
_CACHED_READ = 64 << 10
MAX_STREAM = 2 << 30


def file_error(action: str, path: str, error: OSError | ValueError) -> ConverterError:
    return FileError.of("file", f"cannot {action} {path!r}: {getattr(error, 'strerror', None) or error}")


class Source:
    """`content` holds the bytes if they are in memory; otherwise `descriptor` is open."""

    descriptor = -1

    def __init__(self, origin: str | os.PathLike[str] | bytes | bytearray | memoryview) -> None:
        self.content: bytes | None
        if isinstance(origin, bytes | bytearray | memoryview):
            self.path, self.content = "", bytes(origin)
        else:
            self.path = os.fspath(origin)
            try:
                self.content = self._open()
            except (OSError, ValueError) as error:
                raise file_error("read", self.path, error) from None
        self.size: int = self._stamp[0] if self.content is None else len(self.content)

    def _open(self) -> bytes | None:
        with open(self.path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            self._stamp = (status.st_size, status.st_mtime_ns)
            if not stat.S_ISREG(status.st_mode):
                return read_stream(file.fileno(), self.path)
            if status.st_size > _READ_WHOLE:
                self.descriptor = os.dup(file.fileno())
                return None
            content = file.readall()
            if len(content) < status.st_size:
                raise self.changed()
            return content

    def __del__(self, close: object = os.close) -> None:
        if self.descriptor >= 0:
            close(self.descriptor)  # type: ignore[operator]

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        """The bytes of that range, which is clipped to the size that the file had when it was opened."""
        end = self.size if size is None else min(start + size, self.size)
        if self.content is not None:
            return self.content[start:end]
        parts = []
        while start < end:
            try:
                part = _read_at(self.descriptor, end - start, start)
            except OSError as error:
                raise file_error("read", self.path, error) from None
            if not part:
                raise self.changed()
            parts.append(part)
            start += len(part)
        return b"".join(parts)

    def read_all(self) -> memoryview:
        """For a large file, huge pages make this three times faster than `read`."""
        if self.content is not None or sys.platform != "linux":
            return memoryview(self.read())
        import mmap

        try:
            pages = mmap.mmap(-1, self.size, mmap.MAP_PRIVATE)
        except OSError:
            raise MemoryError from None
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
        for start in range(0, self.size, _CACHED_READ):
            pages.write(self.read(start, _CACHED_READ))
        return memoryview(pages).toreadonly()

    def constant(self, start: int, size: int) -> Constant:
        if self.content is not None:
            return Constant(memoryview(self.content)[start : start + size])
        return FileConstant(self, start, size)

    def changed(self) -> ConverterError:
        return FileError.of("file", f"{self.path!r} was cut short or changed while it was being read")

    def check_unchanged(self) -> None:
        status = os.fstat(self.descriptor)
        if (status.st_size, status.st_mtime_ns) != self._stamp:
            raise self.changed()


class FileConstant(Constant):
    """A weight that stays in its file until someone reads it."""

    __slots__ = ("offset", "source")

    def __init__(self, source: Source, offset: int, size: int) -> None:
        self.source, self.offset, self.nbytes = source, offset, size

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        left = max(self.nbytes - start, 0)
        return self.source.read(self.offset + start, left if size is None else min(size, left))


def read_stream(descriptor: int, name: str) -> bytes:
    """All of a pipe or device, up to a limit, since some never end."""
    content = bytearray()
    while part := os.read(descriptor, 1 << 20):
        content += part
        if len(content) > MAX_STREAM:
            raise FileError.of("limit", f"{name!r} is a stream of more than 2 GiB", "save it to a file first")
    return bytes(content)


def _read_at(descriptor: int, size: int, offset: int) -> bytes:
    if hasattr(os, "pread"):
        return os.pread(descriptor, size, offset)
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, size)
