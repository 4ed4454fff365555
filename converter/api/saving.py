"""`save`: IR to a file."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from typing import BinaryIO, Literal

from converter.api.guard import guarded
from converter.api.loading import as_module
from converter.api.stages import Plan, prepare
from converter.errors import Finding, OptionError
from converter.exporters.flatbuffer import export_flatbuffer
from converter.formats.output import write_file, write_stream
from converter.formats.source import file_error
from converter.ir import Constant, Module

Destination = str | os.PathLike[str] | BinaryIO
IoOrder = Literal["signature", "file"]
OUTPUT_FORMATS = ("circle", "tflite", "recipe")


def output_format(dest: Destination, format: str | None) -> str:
    """The given format, or the suffix's. A stream, a device or a FIFO gets circle."""
    if format is None and isinstance(dest, str | os.PathLike):
        format = os.path.splitext(dest)[1][1:].lower()
        if format not in OUTPUT_FORMATS:
            if os.path.exists(dest) and not os.path.isfile(dest):
                return "circle"
            suffixes = ", ".join(f".{name}" for name in OUTPUT_FORMATS)
            message = f"the name {os.fspath(dest)!r} does not say which format to write"
            raise OptionError.of("option", message, f"end it with one of {suffixes}, or use --to")
    if format is not None and format not in OUTPUT_FORMATS:
        raise OptionError.of("option", f"the output format must be one of {', '.join(OUTPUT_FORMATS)}, not {format!r}")
    return format or "circle"


class _Whole(io.BufferedWriter):
    """An unbuffered stream may take only a part of each write. This sends the rest, and never closes the stream."""

    def close(self) -> None:
        pass


def write(module: Module, dest: Destination, format_name: str, io_order: IoOrder) -> list[Finding]:
    if io_order not in ("signature", "file"):
        raise OptionError.of("option", f"io_order must be 'signature' or 'file', not {io_order!r}")
    pieces: Iterable[bytes | Constant]
    if format_name == "recipe":
        from converter.exporters.recipe import export_recipe

        pieces, warnings = export_recipe(module)
    else:
        pieces, warnings = export_flatbuffer(module, format_name, format_name == "circle" and io_order == "signature")
    if isinstance(dest, str | os.PathLike):
        write_file(os.fspath(dest), pieces)
        return warnings
    try:
        write_stream(_Whole(dest) if isinstance(dest, io.RawIOBase) else dest, pieces)
    except BrokenPipeError:
        raise  # The reader has seen enough, which is no fault of a file.
    except OSError as error:
        raise file_error("write", str(getattr(dest, "name", "the stream")), error) from None
    return warnings


@guarded
def save(
    module: Module,
    dest: Destination,
    *,
    format: str | None = None,
    io_order: IoOrder = "signature",
    validate: bool = True,
) -> list[Finding]:
    """Write a model as it is, to a path or a binary stream, and return the warnings.

    A TensorFlow model has no file whose ops could be kept, so it is written as `convert` writes it.
    """
    module = as_module(module, {})
    format_name, is_built = output_format(dest, format), module.source_format == "graphdef"
    if is_built:
        from converter.ir.copying import copy_module

        module = copy_module(module)
    return prepare(module, Plan(format_name, exact=not is_built, validate=validate)).warnings + write(
        module, dest, format_name, io_order
    )
