"""Make a part of a graph the whole model. Ops and tensors that stay are not touched."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace

from converter.errors import Finding, OptionError
from converter.ir import Graph, Module, Node, Value
from converter.ir.graph import with_callees
from converter.ir.options import variable_key
from converter.ir.state import states_of

# Stands for a resource whose handle comes from outside the graph, and so may be any.
_ANY = "any"


def detach(graph: Graph, values: Collection[Value]) -> None:
    """No op computes these any more. One that has other results keeps a nameless tensor in their place."""
    for node in graph.nodes:
        if any(value in values for value in node.outputs):
            node.outputs = [replace(value, name="") if value in values else value for value in node.outputs]


def set_ports(graph: Graph, inputs: list[Value], outputs: list[Value], is_pinned: bool) -> None:
    """State that is still read stays state, and last. One whose tensors the user names becomes theirs."""
    states = [state for state in states_of(graph) if state.input not in inputs and state.output not in outputs]
    detach(graph, set(inputs))
    for value in inputs:
        if value.data is not None:
            value.data = value.extra = None
    if inputs or outputs or is_pinned:
        of_state = {value for state in states for value in state}
        graph.outputs = outputs or [value for value in graph.outputs if value not in of_state]
        _keep_needed(graph, not inputs and not outputs, dict(states))
        used = {*graph.outputs, *(value for node in graph.nodes for value in node.inputs)}
        states = [state for state in states if state.input in used]
        used.update(state.output for state in states)
        needed = [value for value in graph.inputs if value in used and value not in of_state]
        if inputs and (missing := [value for value in needed if value not in set(inputs)]):
            remedy = "add it to -I, pin it with --set, or choose other outputs with -O"
            raise OptionError(
                Finding("missing-input", f"the outputs also need the input {value!r}", remedy=remedy)
                for value in missing
            )
        graph.inputs = [*(inputs or needed), *(state.input for state in states)]
        graph.outputs = [*graph.outputs, *(state.output for state in states)]
    graph.drop_unused_values()


def _keep_needed(graph: Graph, keeps_effects: bool, carried: Mapping[Value, Value]) -> None:
    """Keep the ops behind the outputs, and those that write the state which they read.

    Unlike dead-code removal, this also drops custom ops and the writes of state that nothing reads, unless
    `keeps_effects` is set. `carried` has, for each state input, the tensor that the next call takes for it.
    """
    state = _State()
    needed = state.needed(graph, [node for node in graph.nodes if _is_writer(node)] if keeps_effects else [], carried)
    graph.nodes = [node for node in graph.nodes if node in needed]
    initializers = [node for node in graph.nodes if node.op == "CALL_ONCE"]
    read = {key for node in graph.nodes if node.op != "CALL_ONCE" for key in state.touched(graph, node)}
    for init in () if keeps_effects else {callee for node in initializers for callee in node.subgraphs.values()}:
        roots = [node for node in init.nodes if _is_writer(node) and _meet(state.touched(init, node), read)]
        kept = state.needed(init, roots, {})
        init.nodes = [node for node in init.nodes if node in kept]
        init.drop_unused_values()


def make_main(module: Module, graph: Graph) -> None:
    """Drop every graph that it does not call. It takes over what the old main graph did once at the start."""
    if graph is not module.main and not any(node.op == "CALL_ONCE" for node in graph.nodes):
        starts = [node for node in module.main.nodes if node.op == "CALL_ONCE" and graph not in node.subgraphs.values()]
        if _State().declared([graph]):
            graph.nodes[:0] = starts
    called = set(with_callees([graph]))
    module.graphs = [graph, *(other for other in module.all_graphs() if other in called and other is not graph)]


def _resource(node: Node) -> Hashable:
    """What a handle stands for. Ops in different graphs reach one resource by one name."""
    if node.op == "VAR_HANDLE":
        return variable_key(node)
    return (node.options.get("table_id", 0),) if node.op == "HASHTABLE" else None


def _is_writer(node: Node) -> bool:
    inner = (
        (other for graph in with_callees(node.subgraphs.values()) for other in graph.nodes) if node.subgraphs else ()
    )
    return any(not each.outputs or any(value and value.is_variable for value in each.inputs) for each in (node, *inner))


def _meet(ours: set[Hashable], theirs: set[Hashable]) -> bool:
    return bool(ours and theirs) and (_ANY in ours or _ANY in theirs or not ours.isdisjoint(theirs))


class _State:
    def __init__(self) -> None:
        self._makers: dict[Graph, dict[Value, Node]] = {}

    def _makers_in(self, graph: Graph) -> dict[Value, Node]:
        if graph not in self._makers:
            self._makers[graph] = {value: node for node in graph.nodes for value in node.outputs}
        return self._makers[graph]

    def declared(self, graphs: Iterable[Graph]) -> set[Hashable]:
        return {_resource(node) for graph in with_callees(graphs) for node in graph.nodes} - {None}

    def touched(self, graph: Graph, node: Node) -> set[Hashable]:
        """The variable tensors and the resources that an op may read or write."""
        keys = self.declared(node.subgraphs.values()) if node.subgraphs else set()
        for value in node.inputs:
            if value and value.dtype == "RESOURCE":
                maker = self._makers_in(graph).get(value)
                keys.add((maker and _resource(maker)) or _ANY)
            elif value and value.extra and value.is_variable:
                keys.add(value)
        return keys

    def needed(self, graph: Graph, roots: list[Node], carried: Mapping[Value, Value]) -> set[Node]:
        makers = self._makers_in(graph)
        makers = makers | {given: makers[returned] for given, returned in carried.items() if returned in makers}
        writers: dict[Hashable, list[Node]] = {}
        for node in filter(_is_writer, graph.nodes):
            for key in self.touched(graph, node):
                writers.setdefault(key, []).append(node)
        pending = [*roots, *(makers[value] for value in graph.outputs if value in makers)]
        needed: set[Node] = set()
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                pending += [makers[value] for value in node.inputs if value in makers]
                keys = self.touched(graph, node) if writers else set()
                for key in list(writers) if _ANY in keys else [*keys, _ANY] if keys else ():
                    pending += writers.pop(key, ())
        return needed
