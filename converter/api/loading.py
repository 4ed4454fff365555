"""`load`: any input to IR."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from converter.api.guard import guarded
from converter.errors import OptionError
from converter.formats.sniff import sniff
from converter.formats.source import Source
from converter.ir import Module

if TYPE_CHECKING:
    from typing_extensions import Unpack

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview


class LoadOptions(TypedDict, total=False):
    """How to read a model. All but `input_shapes` apply to TensorFlow graphs only."""

    # Tensor names, as `name` or `name:1`.
    inputs: Sequence[str] | None
    outputs: Sequence[str] | None
    # One shape for each input, with -1 for an unknown dim.
    input_shapes: Sequence[Sequence[int]] | None
    # Tensors to pin to a value, which may be text such as "false" or "[1,2]".
    values: Mapping[str, Any] | None
    float32: bool
    allow_custom_ops: bool


_GRAPHDEF_FLAGS = {"inputs": "-I", "outputs": "-O", "values": "--set", "float32": "--float32"}


@guarded
def load(source: ModelSource, **options: Unpack[LoadOptions]) -> Module:
    """Read a model from a path or from bytes. Its format is told from its content."""
    if unknown := options.keys() - LoadOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    file = Source(source)
    format_name = sniff(file)
    if format_name not in ("circle", "tflite", "recipe"):
        return _load_tensorflow(file, format_name, options)
    if flags := [flag for name, flag in _GRAPHDEF_FLAGS.items() if options.get(name)]:
        message = f"{' and '.join(flags)} can be used only with a TensorFlow graph, and this is a {format_name} file"
        raise OptionError.of("option", message)
    if format_name == "recipe":
        from converter.importers.recipe import import_recipe

        module = import_recipe(file)
    else:
        from converter.importers.flatbuffer import import_flatbuffer

        module = import_flatbuffer(file, format_name)
    if (shapes := options.get("input_shapes")) is not None:
        from converter.passes.input_shapes import set_input_shapes

        set_input_shapes(module, shapes)
    return module


def _load_tensorflow(file: Source, format_name: str, options: LoadOptions) -> Module:
    from converter.api.graphdef_loading import load_graphdef
    from converter.formats.graphdef import read_message

    return load_graphdef(read_message(file, "GraphDef", format_name == "pbtxt"), **options)
