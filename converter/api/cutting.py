"""-I, -O, --set, --signature and --subgraph on a model that is loaded already."""

from __future__ import annotations

from collections.abc import Sequence

from converter.api.load_options import LoadOptions, only_signature
from converter.api.stages import INDEXED_METADATA
from converter.errors import InvalidModelError, OptionError, errors_among, suggestion
from converter.exporters.dumps.notation import labels
from converter.exporters.dumps.selection import find_subgraph
from converter.formats.tflite_metadata import trim_metadata
from converter.ir import Graph, Module, Signature, Value
from converter.ir.state import INITIAL_STATE, states_of
from converter.passes.cut import make_main, set_ports
from converter.runtimes.ports import choose_entry, entry_points
from converter.validators.control_flow import check_control_flow


def cut(module: Module, options: LoadOptions) -> None:
    """Works in place."""
    # The ops that break other rules may be just those that the user wants to be rid of.
    if errors_among(module.findings):
        raise InvalidModelError(module.findings)
    graph, signature = _chosen_graph(module, options)
    names = _Names(module, graph, signature)
    inputs, outputs = names.find(options.get("inputs"), "-I"), names.find(options.get("outputs"), "-O")
    given = options.get("values") or {}
    pinned = dict(zip(names.find(list(given), "--set"), given.values(), strict=True))
    if len({*inputs, *pinned}) < len(inputs) + len(given):
        raise OptionError.of("option", "a tensor is named twice in -I and --set")
    make_main(module, graph)
    if pinned:
        from converter.passes.pinning import pin

        if errors := errors_among(check_control_flow(module.graph_labels())):
            raise InvalidModelError(errors)
        pin(module, graph, pinned)
    set_ports(graph, inputs, outputs, bool(pinned))
    make_main(module, graph)
    # circle orders a signature's tensors by name, which would undo the order of -I and -O.
    module.signatures = [signature] if signature and not inputs and not outputs else []
    for kept in module.signatures:
        kept.inputs = [(name, value) for name, value in kept.inputs if value in graph.inputs]
        kept.outputs = [(name, value) for name, value in kept.outputs if value in graph.outputs]
    _drop_stale_parts(module)


def _chosen_graph(module: Module, options: LoadOptions) -> tuple[Graph, Signature | None]:
    key, graph = only_signature(options), find_subgraph(module, options.get("subgraph"))
    if key and graph:
        raise OptionError.of("option", "--signature and --subgraph both choose a graph, so give only one")
    graph = graph or choose_entry(entry_points(module), key).graph
    own = (entry for entry in module.signatures if entry.graph is graph and key in (None, "", entry.key))
    return graph, next(own, None)


def _drop_stale_parts(module: Module) -> None:
    state = {INITIAL_STATE + given.name for given, _ in states_of(module.main)}
    module.metadata = [
        (name, data)
        for name, data in module.metadata
        if name not in INDEXED_METADATA and (name in state or not name.startswith(INITIAL_STATE))
    ]
    trim_metadata(module)
    if not any(node.custom_code == "DISPATCH_OP" for graph in module.graphs for node in graph.nodes):
        module.payload = None


class _Names:
    """A tensor goes by its name in the signature, its own name, its label in a dump, or `#` and its index."""

    def __init__(self, module: Module, graph: Graph, signature: Signature | None) -> None:
        self._module, self._graph = module, graph
        self._aliases = dict(signature.outputs + signature.inputs) if signature else {}
        self._named: dict[str, dict[int, Value]] = {}
        self._values = graph.all_values()
        for index, value in enumerate(self._values):
            self._named.setdefault(value.name, {})[index] = value

    def find(self, names: Sequence[str] | None, flag: str) -> list[Value]:
        return [self._one(name, flag) for name in names or ()]

    def _one(self, name: str, flag: str) -> Value:
        if name in self._aliases:
            return self._aliases[name]
        found = self._named.get(name) or self._named.get(name.removesuffix(":0")) or self._named.get(f"{name}:0")
        if found and len(found) > 1:
            remedy = f"give one of {', '.join(f'#{index}' for index in list(found)[:8])}"
            raise OptionError.of("option", f"{flag}: {len(found)} tensors are named {name!r}", remedy)
        if found:
            return next(iter(found.values()))
        for index, (value, label) in enumerate(labels("%", self._values).items()):
            if name in (label, label[1:], f"#{index}"):
                return value
        raise OptionError.of("unknown-name", f"{flag}: there is no tensor {name!r}", self._remedy(name))

    def _remedy(self, name: str) -> str:
        for index, graph in enumerate(self._module.all_graphs()):
            if graph is not self._graph and any(value.name == name for value in graph.all_values()):
                return f"it is in subgraph {index}, so add --subgraph {index}"
        return suggestion(name, [*self._aliases, *self._named]) or "`circleconv dump` shows the names"
