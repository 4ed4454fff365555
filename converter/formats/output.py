"""Write a file whole or not at all, copying weights from file to file inside the kernel where it can."""

from __future__ import annotations

import os
import stat
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from typing import BinaryIO

from converter.formats.source import FileConstant, Source, file_error
from converter.ir import Constant
from converter.ir.constant import ArrayConstant

_CHUNK = 4 << 20
_KERNEL_COPY = 256 << 10
_SPLICE = 512 << 10
_RESERVE = 12 << 20
_KEEP_SIZE = 1
_AHEAD = 2
_HAS_PROC = os.path.isdir("/proc/self/fd")
_FLAGS = os.O_WRONLY | getattr(os, "O_BINARY", 0)


def write_file(path: str, pieces: Iterable[bytes | Constant]) -> None:
    """Replace `path` atomically. A symlink, FIFO or device is written through instead."""
    try:
        existing, is_link = None, False
        with suppress(FileNotFoundError):
            is_link = stat.S_ISLNK(os.lstat(path).st_mode)
            existing = os.stat(path)
        if existing and (not stat.S_ISREG(existing.st_mode) or _names_open_file(path)):
            with open(path, "wb") as file:
                write_stream(file, pieces)
        else:
            _replace(os.path.realpath(path) if is_link else path, pieces, existing)
    except (OSError, ValueError) as error:
        raise file_error("write", path, error) from None


def _names_open_file(path: str) -> bool:
    """/dev/stdout and /dev/fd/3 stand for a file that someone holds open, and who would not see a new one."""
    return os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"))


def write_stream(file: BinaryIO, pieces: Iterable[bytes | Constant], descriptor: int | None = None) -> None:
    """`descriptor` is the file's own, if it is a new regular file."""
    if descriptor is not None and isinstance(pieces, list):
        _reserve(descriptor, sum(piece.nbytes if isinstance(piece, Constant) else len(piece) for piece in pieces))
    sources: set[Source] = set()
    for piece in _computed_ahead(pieces):
        if isinstance(piece, FileConstant):
            sources.add(piece.source)
            done = 0
            if descriptor is not None and piece.nbytes >= _KERNEL_COPY:
                file.flush()
                done = _copy_in_kernel(piece, descriptor)
            for start in range(done, piece.nbytes, _CHUNK):
                file.write(piece.read(start, _CHUNK))
        else:
            file.write(piece.read() if isinstance(piece, Constant) else piece)
    file.flush()
    for source in sources:
        source.check_unchanged()


def _computed_ahead(pieces: Iterable[bytes | Constant]) -> Iterator[bytes | memoryview | Constant]:
    """Transpose and scale the next large weights on another thread, while the ones before them are written."""
    large = [piece for piece in pieces if _takes_long(piece)] if isinstance(pieces, list) else []
    if len(large) <= _AHEAD:
        yield from pieces
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_AHEAD) as pool:
        coming = (pool.submit(piece.read) for piece in large if isinstance(piece, Constant))
        started = deque(islice(coming, _AHEAD))
        for piece in pieces:
            if _takes_long(piece):
                started += islice(coming, 1)
                yield started.popleft().result()
            else:
                yield piece


def _takes_long(piece: bytes | Constant) -> bool:
    return isinstance(piece, ArrayConstant) and _KERNEL_COPY <= piece.nbytes <= 16 * _CHUNK


def _copy_in_kernel(piece: FileConstant, descriptor: int) -> int:
    """The number of bytes copied. Plain writes do the rest, and report any real fault.

    Weights move by less than a page, which makes `copy_file_range` slow: it splices 64 KiB at a time. A larger
    pipe, filled up to round positions of the output, is a third faster.
    """
    done = 0
    if sys.platform == "linux":
        import fcntl

        with suppress(AttributeError, OSError), ExitStack() as stack:
            pipe_out, pipe_in = os.pipe()
            stack.callback(os.close, pipe_out)
            stack.callback(os.close, pipe_in)
            fcntl.fcntl(pipe_in, fcntl.F_SETPIPE_SZ, 2 * _SPLICE)
            start = os.lseek(descriptor, 0, os.SEEK_CUR)
            while done < piece.nbytes:
                wanted = min(_SPLICE - (start + done) % _SPLICE, piece.nbytes - done)
                taken = os.splice(piece.source.descriptor, pipe_in, wanted, offset_src=piece.offset + done)
                written = taken and os.splice(pipe_out, descriptor, taken)
                done += written
                if not taken or written < taken:
                    break
    return done


def _reserve(descriptor: int, size: int) -> None:
    """Allocating the blocks at once saves a tenth of the copy. It does no harm if it fails.

    `os.posix_fallocate` would also set the size, so that a file cut short by a power failure looked whole.
    """
    if size >= _RESERVE and sys.platform == "linux":
        with suppress(ImportError, AttributeError):
            import ctypes

            ctypes.CDLL(None).fallocate64(descriptor, _KEEP_SIZE, ctypes.c_int64(0), ctypes.c_int64(size))


def _replace(path: str, pieces: Iterable[bytes | Constant], existing: os.stat_result | None) -> None:
    folder = os.path.dirname(path) or "."
    temporary = f"{folder}/.circleconv-{os.urandom(8).hex()}.tmp"
    try:
        unnamed = _open_unnamed(folder)
        descriptor = os.open(temporary, _FLAGS | os.O_CREAT | os.O_EXCL, 0o666) if unnamed is None else unnamed
        with open(descriptor, "wb", buffering=1 << 16) as file:
            if existing:
                with suppress(AttributeError, OSError):
                    os.fchmod(descriptor, stat.S_IMODE(existing.st_mode))
            write_stream(file, pieces, descriptor)
            if unnamed is not None:
                # A link replaces nothing, so only a new file can take its name at once.
                with suppress(FileExistsError):
                    return _link(descriptor, path)
                _link(descriptor, temporary)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def _link(descriptor: int, path: str) -> None:
    # A directory descriptor, though unused, makes Python call linkat, which can follow the link.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor, follow_symlinks=True)


def _open_unnamed(folder: str) -> int | None:
    """A file with no name yet, which even a kill does not leave behind. Only Linux has them."""
    if hasattr(os, "O_TMPFILE") and _HAS_PROC:
        with suppress(OSError):
            return os.open(folder, _FLAGS | os.O_TMPFILE, 0o666)
    return None
