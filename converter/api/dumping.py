"""`dump`: a model to text, JSON or DOT. Each view's code is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Literal

from converter.api.guard import guarded
from converter.api.load_options import LoadOptions, given_options, refuse_options
from converter.api.loading import ModelSource, as_module, load_opened, open_model
from converter.errors import ConverterError, FileError, OptionError
from converter.exporters.dumps.selection import find_subgraph, find_tensors
from converter.formats.flatbuffer.schema import IDENTIFIERS, Record, schema
from converter.formats.sniff import FILE_FORMATS
from converter.formats.source import Source
from converter.ir import Module

if TYPE_CHECKING:
    from typing_extensions import Unpack


@guarded
def dump(
    source: ModelSource | Module,
    *,
    format: Literal["text", "json", "dot"] = "text",
    summary: bool = False,
    table: bool = False,
    raw: bool = False,
    tensor: str | None = None,
    write: Callable[[str], object] | None = None,
    **options: Unpack[LoadOptions],
) -> str:
    """Show a model, which need not be valid: all of it, its `summary`, a `table`, its `raw` tables or one `tensor`.

    `subgraph`, a name or an index, narrows any of these. If `write` is given, it gets the text piece by
    piece and the result is empty, so a tensor of any size can be shown.
    """
    _check_choice(format, summary=summary, table=table, raw=raw, tensor=tensor is not None)
    as_json = format == "json"
    # Alone it narrows the view, which keeps the whole model's indices. With -I, -O or --set it is part of the cut.
    is_cut = not given_options(options).keys().isdisjoint(("inputs", "outputs", "values"))
    subgraph = None if is_cut else options.pop("subgraph", None)
    pieces: Iterable[str]
    if raw:
        pieces = [_raw(source, subgraph, as_json, options)]
    elif summary:
        pieces = [_summary(source, subgraph, as_json, options)]
    elif table:
        pieces = [_table(as_module(source, options), subgraph, as_json)]
    elif tensor is not None:
        pieces = _values(as_module(source, options), subgraph, tensor, as_json)
    else:
        pieces = [_whole(as_module(source, options), subgraph, format)]
    if write is None:
        return "".join(pieces)
    for piece in pieces:
        write(piece)
    return ""


def _check_choice(format: str, **views: bool) -> None:
    if format not in ("text", "json", "dot"):
        raise OptionError.of("option", f"the format of a dump must be text, json or dot, not {format!r}")
    chosen = [name for name, is_chosen in {**views, "the dot format": format == "dot"}.items() if is_chosen]
    if len(chosen) > 1:
        raise OptionError.of("option", f"{chosen[0]} and {chosen[1]} cannot be used together")


def _whole(module: Module, subgraph: str | int | None, format: str) -> str:
    graph = find_subgraph(module, subgraph)
    if format == "json":
        from converter.exporters.dumps.json import export_json

        return export_json(module, graph)
    if format == "dot":
        from converter.exporters.dumps.dot import export_dot

        return export_dot(module, graph)
    from converter.exporters.dumps.text import export_text

    return export_text(module, graph)


def _table(module: Module, subgraph: str | int | None, as_json: bool) -> str:
    from converter.exporters.dumps.table import export_table

    return export_table(module, find_subgraph(module, subgraph), as_json)


def _values(module: Module, subgraph: str | int | None, name: str, as_json: bool) -> Iterable[str]:
    from converter.exporters.dumps.tensor_values import export_values, export_values_as_json

    graph = find_subgraph(module, subgraph)
    matches = find_tensors([graph] if graph else module.all_graphs(), name)
    return (export_values_as_json if as_json else export_values)(module, matches)


def _summary(source: ModelSource | Module, subgraph: str | int | None, as_json: bool, options: LoadOptions) -> str:
    from converter.exporters.dumps.summary import Unconverted, export_summary, export_unconverted

    if isinstance(source, Module):
        module = as_module(source, options)
    else:
        file, format_name = open_model(source)
        try:
            module = load_opened(file, format_name, options)
        except ConverterError as error:
            if format_name in FILE_FORMATS or subgraph is not None or isinstance(error, FileError):
                raise
            from converter.api.tensorflow_loading import read_tensorflow
            from converter.importers.graphdef.survey import survey

            found = survey(read_tensorflow(file, format_name, options).parsed)
            facts = Unconverted(found.placeholders, found.outputs, found.op_counts, found.unsupported, error.findings)
            return export_unconverted(facts, as_json)
    if graph := find_subgraph(module, subgraph):
        return export_summary(module, graph, [], as_json)
    from converter.api.outlook import outlooks

    return export_summary(module, None, outlooks(module), as_json)


def _raw(source: ModelSource | Module, subgraph: str | int | None, as_json: bool, options: LoadOptions) -> str:
    from converter.exporters.dumps.raw import export_raw

    reason = "a raw dump shows the file as it is stored"
    if not isinstance(source, Module):
        file, format_name = open_model(source)
        refuse_options(options, reason, "" if format_name in FILE_FORMATS else "signature")
        if format_name in IDENTIFIERS:
            return export_raw(_stored_tables(file, format_name), format_name, subgraph, as_json)
        if format_name != "recipe":
            from converter.api.tensorflow_loading import read_tensorflow
            from converter.exporters.dumps.raw_graphdef import export_raw_graphdef

            parsed = read_tensorflow(file, format_name, options).parsed
            return export_raw_graphdef(parsed, subgraph, as_json)
        source = load_opened(file, format_name, options)
    from converter.exporters.records import rows_from_module

    # A recipe or a Module has no tables of its own, so these are the ones that it would be saved with.
    format_name = "tflite" if source.source_format == "tflite" else "circle"
    model = rows_from_module(as_module(source, options), format_name, sort_io=False)
    return export_raw(model, format_name, subgraph, as_json)


def _stored_tables(file: Source, format_name: str) -> Record:
    """The Model record, with the bytes that it stores by offset wherever the file has them."""
    from converter.formats.flatbuffer.reader import read_model

    model = read_model(file, schema(format_name), rows=True)
    operators = [operator for graph in model.get("subgraphs", ()) for operator in graph.get("operators", ())]
    for rows, prefix, field in (
        (model.get("buffers", ()), "", "data"),
        (operators, "large_custom_options_", "custom_options"),
    ):
        for record in [row[-1] for row in rows if row[-1]]:
            offset = record.get(prefix + "offset", 0)
            if offset > 1 and offset + (size := record.get(prefix + "size", 0)) <= file.size:
                record[field] = file.constant(offset, size)
    return model
