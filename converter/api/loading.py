"""`load`: any input to IR."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from operator import index
from typing import TYPE_CHECKING, Any, TypedDict

from converter.api.guard import guarded
from converter.errors import OptionError
from converter.formats.sniff import model_file, sniff
from converter.formats.source import Source
from converter.ir import Module

if TYPE_CHECKING:
    from typing_extensions import Unpack

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview


class LoadOptions(TypedDict, total=False):
    """How to read a model. All but `input_shapes` apply to TensorFlow graphs only."""

    # Tensor names, as `name` or `name:1`, or a signature's names for them.
    inputs: Sequence[str] | None
    outputs: Sequence[str] | None
    # One shape for each input, with -1 for an unknown dim.
    input_shapes: Sequence[Sequence[int]] | None
    # Tensors to pin to a value, which may be text such as "false" or "[1,2]".
    values: Mapping[str, Any] | None
    float32: bool
    allow_custom_ops: bool
    # Which signature of a SavedModel or MetaGraph to read.
    signature: str | None


_TENSORFLOW_FLAGS = {
    "inputs": "-I",
    "outputs": "-O",
    "values": "--set",
    "float32": "--float32",
    "signature": "--signature",
}


def open_model(source: ModelSource) -> tuple[Source, str]:
    """The file that holds a model, and the name of its format."""
    file = Source(model_file(os.fspath(source)) if isinstance(source, str | os.PathLike) else source)
    return file, sniff(file)


@guarded
def load(source: ModelSource, **options: Unpack[LoadOptions]) -> Module:
    """Read a model from a path or from bytes. Its format is told from its content."""
    return load_opened(*open_model(source), options)


def load_opened(file: Source, format_name: str, options: LoadOptions) -> Module:
    _check_options(options)
    if format_name not in ("circle", "tflite", "recipe"):
        from converter.api.tensorflow_loading import load_tensorflow

        return load_tensorflow(file, format_name, options)
    if flags := [flag for name, flag in _TENSORFLOW_FLAGS.items() if options.get(name)]:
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


def as_module(source: ModelSource | Module, options: LoadOptions) -> Module:
    if not isinstance(source, Module):
        return load(source, **options)
    refuse_options(options, "a Module is already loaded")
    return source


def refuse_options(options: LoadOptions, reason: str, allowed: str = "") -> None:
    if given := [name for name, value in options.items() if value and name != allowed]:
        raise OptionError.of("option", f"{reason}, so the option {given[0]} does not apply")


def _check_options(options: LoadOptions) -> None:
    if unknown := options.keys() - LoadOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for name in ("inputs", "outputs"):
        if isinstance(names := options.get(name), str):
            raise OptionError.of("option", f"{name} must be a list of names", f"write {name}={names.split(',')}")
    try:
        fits = all(-1 <= index(dim) < 1 << 31 for shape in options.get("input_shapes") or () for dim in shape)
    except TypeError:
        fits = False
    if not fits:
        raise OptionError.of("option", "input_shapes must be a list of shapes such as [[1, 224, 224, 3], [1, -1]]")
