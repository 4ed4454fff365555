"""A model on one screen: its inputs and outputs, its ops, its weights and which subgraph calls which."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from converter.errors import Finding
from converter.exporters.dumps import costs, json, notation
from converter.exporters.dumps.brief import amount_text, size_text
from converter.exporters.dumps.metadata import attached_sizes, meaning_lines
from converter.exporters.dumps.notation import count_text, name_text
from converter.exporters.dumps.selection import call_tree, shown_graphs
from converter.exporters.dumps.text import model_line
from converter.formats.flatbuffer.schema import Record
from converter.ir import Constant, Graph, Module, Value, is_static

_MOST_LINES = 12
_WIDTH = 100


class Outlook(NamedTuple):
    """Whether the model runs in a target. The causes are what `--target` rewrites, or what blocks the model."""

    target: str
    verdict: Literal["as_is", "with_target", "blocked"]
    causes: list[str]

    def __str__(self) -> str:
        words = {"as_is": "runs as it is", "with_target": f"runs with --target {self.target}", "blocked": "blocked"}
        more = f" (and {len(self.causes) - 1} more)" if self.causes[1:] else ""
        return notation.escaped(words[self.verdict] + "".join(f": {cause}" for cause in self.causes[:1]) + more)


def export_summary(module: Module, graph: Graph | None, outlooks: Sequence[Outlook], as_json: bool) -> str:
    """Of the whole model, or of `graph` and what it calls."""
    if as_json:
        return json.document(**_record(module, graph), targets=[json.plain(each._asdict()) for each in outlooks])
    targets = [line for each in outlooks for line in _section(each.target, [str(each)])]
    return "\n".join([*_lines(module, graph), *targets]) + "\n"


def _lines(module: Module, graph: Graph | None) -> list[str]:
    graphs, top = shown_graphs(module, graph), graph or module.main
    labels = notation.labels("@", module.all_graphs())
    signatures = [
        f"{name_text(entry.key)} = {labels.get(entry.graph, '?')}({_names(entry.inputs)}) -> ({_names(entry.outputs)})"
        for entry in module.signatures
        if graph is None or entry.graph in graphs
    ]
    values = [value for each in graphs for value in each.all_values()]
    weights = _weights(values)
    by_type = [f"{dtype.lower()} {size_text(size)}" for dtype, size in weights.items()]
    return [
        model_line(module),
        *_section("inputs", [_tensor_line(value) for value in top.inputs] or ["none"]),
        *_section("outputs", [_tensor_line(value) for value in top.outputs] or ["none"]),
        *_section("signatures", signatures),
        *_op_section("ops", _op_counts(graphs)),
        *_section(
            "weights", [f"{count_text(sum(weights.values()), 'byte')}{': ' * bool(by_type)}{', '.join(by_type)}"]
        ),
        *_cost_sections(_cost_record(graphs, values, top, labels)),
        *_section("metadata", _wrapped([notation.short_name(name) for name, _ in module.metadata])),
        *_section("meaning", list(meaning_lines(module))),
        *_section(
            "files", _wrapped([f"{name_text(name)} {size_text(size)}" for name, size in attached_sizes(module).items()])
        ),
        *_section("subgraphs", _tree(graphs if graph is None else [graph], labels)),
    ]


def _record(module: Module, graph: Graph | None) -> Record:
    graphs, top = shown_graphs(module, graph), graph or module.main
    numbers = {other: index for index, other in enumerate(module.all_graphs())}
    values = [value for each in graphs for value in each.all_values()]
    weights, indices = _weights(values), json.tensor_indices(top)
    signatures = [
        {
            "key": entry.key,
            "subgraph": numbers.get(entry.graph),
            "inputs": [name for name, _ in entry.inputs],
            "outputs": [name for name, _ in entry.outputs],
        }
        for entry in module.signatures
        if graph is None or entry.graph in graphs
    ]
    calls = [
        {
            "index": numbers[other],
            "name": other.name,
            "ops": len(other.nodes),
            "calls": list(dict.fromkeys(map(numbers.get, other.callees()))),
        }
        for other in graphs
    ]
    return {
        "source_format": module.source_format,
        "inputs": [json.tensor_record(value, indices) for value in top.inputs],
        "outputs": [json.tensor_record(value, indices) for value in top.outputs],
        "signatures": json.plain(signatures),
        "op_counts": _by_count(_op_counts(graphs)),
        "weight_bytes": sum(weights.values()),
        "weight_bytes_by_dtype": weights,
        **_cost_record(graphs, values, top, numbers),
        **json.metadata_record(module),
        "call_graph": json.plain(calls),
    }


def _cost_record(
    graphs: Sequence[Graph], values: Sequence[Value], top: Graph, names: Mapping[Graph, str | int]
) -> Record:
    """`values` are those of the graphs, and `names` says how to refer to a subgraph."""
    found, state = costs.graph_costs(graphs), costs.state_tensors(graphs, values).values()
    loops = [node.subgraphs for graph in graphs for node in graph.nodes if node.op == "WHILE"]
    steps = {
        names[loop["body"]]: sum(found[callee].macs for callee in loop.values())
        for loop in loops
        if loop.get("body") in names
    }
    sparse = [value for value in values if value.extra and value.extra.get("sparsity")]
    return {
        "macs": found[top].macs,
        "loops": [{"body": body, "macs_per_step": macs} for body, macs in steps.items()],
        "peak_activation_bytes": found[top].peak_bytes,
        "has_unknown_dims": not all(map(is_static, {value.shape for value in values})),
        "state": {"tensors": len(state), "bytes": sum(map(costs.tensor_bytes, state))},
        "sparsity": {
            "tensors": len(sparse),
            "stored_bytes": sum(value.data.nbytes for value in sparse if value.data),
            "dense_bytes": sum(map(costs.tensor_bytes, sparse)),
        },
    }


def _cost_sections(record: Record) -> list[str]:
    note = ", with 1 for each unknown dim" * record["has_unknown_dims"]
    steps = [
        f"and {amount_text(loop['macs_per_step'])} for each step of {loop['body']}"
        for loop in record["loops"]
        if loop["macs_per_step"]
    ]
    lines = [
        *_section("compute", [f"{amount_text(record['macs'])} multiply-accumulates{note}", *steps]),
        *_section("activations", [f"{size_text(record['peak_activation_bytes'])} at the peak{note}"]),
    ]
    if (state := record["state"])["tensors"]:
        lines += _section("state", [f"{count_text(state['tensors'], 'tensor')}, {size_text(state['bytes'])}"])
    if (sparse := record["sparsity"])["tensors"]:
        sizes = f"{size_text(sparse['stored_bytes'])} of {size_text(sparse['dense_bytes'])}"
        lines += _section("sparsity", [f"{count_text(sparse['tensors'], 'weight')} stored sparse, holding {sizes}"])
    return lines


def _section(title: str, lines: Sequence[str], most: int | None = _MOST_LINES) -> list[str]:
    if most and len(lines) > most:
        lines = [*lines[: most - 1], f"... {len(lines) - most + 1:,} more lines; --format json has them all"]
    return [f"{'' if position else title:<14}{line}" for position, line in enumerate(lines)]


def _op_section(title: str, counts: Mapping[str, int]) -> list[str]:
    entries = [f"{op} {count:,}" for op, count in _by_count(counts).items()]
    return _section(title, [f"{sum(counts.values()):,} in all", *_wrapped(entries)])


def _by_count(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda entry: (-entry[1], entry[0])))


def _wrapped(entries: Sequence[str]) -> list[str]:
    # Escaped text holds no NUL, so it can stand for the spaces at which a line must not break.
    text = ", ".join(entry.replace(" ", "\0") for entry in entries)
    lines = textwrap.wrap(text, _WIDTH - 14, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _tensor_line(value: Value) -> str:
    fields = {
        name: item for name, item in notation.quantization_fields(value).items() if name in ("scale", "zero_point")
    }
    text = f"{name_text(value.name)}: {notation.type_text(value.dtype, value.shape)}"
    return f"{text} {{{notation.fields_text(fields, 2)}}}" if fields else text


def _names(side: Sequence[tuple[str, Value]]) -> str:
    return notation.list_text([notation.short_name(name) for name, _ in side[:4]], len(side))[1:-1]


def _op_counts(graphs: Sequence[Graph]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for key, count in Counter((node.op, node.custom_code) for graph in graphs for node in graph.nodes).items():
        counts[notation.op_text(*key)] += count
    return counts


def _weights(values: Sequence[Value]) -> dict[str, int]:
    """Bytes by element type. A buffer that tensors share counts once."""
    buffers: dict[Constant, str] = {value.data: value.dtype for value in values if value.data and value.data.nbytes}
    sizes: Counter[str] = Counter()
    for data, dtype in buffers.items():
        sizes[dtype] += data.nbytes
    return _by_count(sizes)


def _tree(graphs: Sequence[Graph], labels: Mapping[Graph, str]) -> list[str]:
    lines = []
    for depth, role, graph, is_first in call_tree(graphs):
        note = "missing" if graph not in labels else count_text(len(graph.nodes), "op") if is_first else "shown above"
        # Deeper lines are never shown.
        lines.append(f"{'  ' * min(depth, _MOST_LINES)}{role}{' ' * bool(role)}{labels.get(graph, '?')}: {note}")
    return lines


class Unconverted(NamedTuple):
    """What can be said of a TensorFlow graph that does not convert."""

    placeholders: list[Value]
    outputs: list[str]
    op_counts: dict[str, int]
    unsupported: list[str]
    findings: list[Finding]


def export_unconverted(graph: Unconverted, as_json: bool) -> str:
    if as_json:
        record = {
            "placeholders": [
                {"name": value.name, "dtype": value.dtype, "shape": json.plain_shape(value.shape)}
                for value in graph.placeholders
            ],
            "likely_outputs": graph.outputs,
            "op_counts": _by_count(graph.op_counts),
            "unsupported": graph.unsupported,
            "findings": [finding._asdict() for finding in graph.findings],
        }
        return json.document(source_format="graphdef", converts=False, **json.plain(record))
    counts = {name_text(op): count for op, count in graph.op_counts.items()}
    lines = [
        "model graphdef, which does not convert as it stands",
        *_section("placeholders", [_tensor_line(value) for value in graph.placeholders] or ["none"], None),
        *_section("outputs", [name_text(name) for name in graph.outputs] or ["none"], None),
        *_op_section("ops", counts),
        *_section("unsupported", _wrapped([name_text(op) for op in graph.unsupported])),
        *_section("reasons", [line for finding in graph.findings for line in str(finding).split("\n")]),
    ]
    return "\n".join(lines) + "\n"
