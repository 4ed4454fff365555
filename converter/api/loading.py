"""`load`: any input to IR."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from converter.api.guard import guarded
from converter.api.load_options import LoadOptions, check_options, given_options, refuse_options
from converter.errors import Finding, InvalidModelError, OptionError, errors_among
from converter.formats.model_files import model_file
from converter.formats.sniff import FILE_FORMATS, sniff
from converter.formats.source import Source
from converter.ir import Module
from converter.validators import model_rules

if TYPE_CHECKING:
    from typing_extensions import Unpack

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview


_CUTS = frozenset(("inputs", "outputs", "values", "signature", "subgraph"))


def open_model(source: ModelSource) -> tuple[Source, str]:
    """The file that holds a model, and the name of its format."""
    file = Source(model_file(os.fspath(source)) if isinstance(source, str | os.PathLike) else source)
    return file, sniff(file)


@guarded
def load(source: ModelSource, **options: Unpack[LoadOptions]) -> Module:
    """Read a model from a path or from bytes. Its format is told from its content."""
    return load_opened(*open_model(source), options)


def load_opened(file: Source, format_name: str, options: LoadOptions) -> Module:
    check_options(options)
    module = _import(file, format_name, options)
    for position, shape in enumerate(options.get("input_shapes") or ()):
        if 0 in shape:
            message = f"-s gives input {position} a dim of 0, so it holds nothing: {list(shape)}"
            module.findings.append(Finding("empty-input", message, "warning", remedy="write -1 for an unknown dim"))
    return module


def _import(file: Source, format_name: str, options: LoadOptions) -> Module:
    if format_name not in FILE_FORMATS:
        from converter.api.tensorflow_loading import load_tensorflow

        graph_options = options.copy()
        subgraph = graph_options.pop("subgraph", None)
        return _cut(load_tensorflow(file, format_name, graph_options), {"subgraph": subgraph})
    if flag := next((name for name in ("float32", "int8", "checkpoint") if options.get(name)), None):
        raise OptionError.of("option", f"--{flag} needs a TensorFlow graph, and this is a {format_name} file")
    if format_name == "recipe":
        from converter.importers.recipe.model import import_recipe

        module = import_recipe(file)
    else:
        from converter.importers.flatbuffer.model import import_flatbuffer

        module = import_flatbuffer(file, format_name)
    _cut(module, options)
    if (shapes := options.get("input_shapes")) is not None:
        from converter.passes.input_shapes import set_input_shapes

        if errors_among(findings := model_rules(module)):
            raise InvalidModelError(findings)
        set_input_shapes(module, shapes)
    return module


def _cut(module: Module, options: LoadOptions) -> Module:
    if not _CUTS.isdisjoint(given_options(options)):
        from converter.api.cutting import cut

        cut(module, options)
    return module


def as_module(source: ModelSource | Module, options: LoadOptions) -> Module:
    if not isinstance(source, Module):
        return load(source, **options)
    refuse_options(options, "a Module is already loaded")
    for graph in source.all_graphs():
        for value in graph.all_values():
            # The stages look shapes up by their hash, and a caller may have given a list.
            value.shape = None if value.shape is None else tuple(value.shape)
    return source
