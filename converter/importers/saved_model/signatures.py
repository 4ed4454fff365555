"""Find the graph and the signature to convert in a SavedModel or a MetaGraph."""

from __future__ import annotations

from typing import Any, NamedTuple

from converter.errors import InvalidModelError, OptionError, UnsupportedError, suggestion

DEFAULT_SIGNATURE = "serving_default"
_VARIABLE_OPS = {"VarHandleOp", "Variable", "VariableV2"}


class Endpoints(NamedTuple):
    """A signature. Its names for the inputs and outputs map to tensor names, in alphabetical order."""

    key: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    # Of the inputs that state their dims. No dims may mean a scalar or, in an old file, that nothing is known.
    shapes: dict[str, list[int]]


def choose_meta_graph(saved_model: Any) -> Any:
    """The only graph, or the most general of those that are meant for serving."""
    graphs = list(saved_model.meta_graphs)
    if not graphs:
        raise InvalidModelError.of("damaged", "the SavedModel holds no graph")
    serving = graphs if len(graphs) == 1 else [graph for graph in graphs if "serve" in graph.meta_info_def.tags]
    if not serving:
        tags = "; ".join(",".join(graph.meta_info_def.tags) for graph in graphs)
        raise UnsupportedError.of("freeze", f"none of the SavedModel's graphs has the tag 'serve', only {tags}")
    return min(serving, key=lambda graph: len(graph.meta_info_def.tags))


def has_variables(meta_graph: Any) -> bool:
    return any(node.op in _VARIABLE_OPS for node in meta_graph.graph_def.node)


def choose_signature(meta_graph: Any, key: str | None) -> Endpoints | None:
    """The named signature, else the default or only one. None if the graph has none."""
    signatures = {entry.key: entry.value for entry in meta_graph.signature_def}
    keys = sorted(name for name in signatures if not name.startswith("__saved_model_"))
    known = ", ".join(map(repr, keys)) or "none"
    if key and key not in keys:
        raise OptionError.of("option", f"there is no signature {key!r}; the model has {known}", suggestion(key, keys))
    if not keys:
        return None
    if not key and DEFAULT_SIGNATURE not in keys and len(keys) > 1:
        raise OptionError.of("option", f"the model has several signatures: {known}", "choose one with --signature")
    key = key or (DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in keys else keys[0])
    inputs, outputs = signatures[key].inputs, signatures[key].outputs
    shapes = {entry.key: dims for entry in inputs if (dims := [max(d.size, -1) for d in entry.value.tensor_shape.dim])}
    return Endpoints(key, _tensor_names(inputs), _tensor_names(outputs), shapes)


def _tensor_names(entries: Any) -> dict[str, str]:
    names = dict(sorted((entry.key, entry.value.name.removesuffix(":0")) for entry in entries))
    if composite := [key for key, name in names.items() if not name]:
        raise UnsupportedError.of("dtype", f"the signature's {composite[0]!r} is a sparse or ragged tensor")
    return names
