"""Remove what no output needs, across subgraphs: nodes, loop variables, and the operands and results of IFs."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from converter.ir import Graph, Node, Value

_CONTROL_FLOW = ("WHILE", "IF")


def remove_dead_code(graphs: list[Graph], kept: Collection[Node] = ()) -> None:
    """`graphs` is an entry and all that its WHILEs and IFs call, each from one place. `kept` nodes stay whole."""
    producers: dict[Value, tuple[Node, int]] = {}
    parameters: dict[Value, tuple[Node, int]] = {}
    callers: dict[Graph, tuple[Node, Graph]] = {}
    for graph in graphs:
        for node in graph.nodes:
            producers.update((value, (node, index)) for index, value in enumerate(node.outputs))
            if node.op in _CONTROL_FLOW and node not in kept:
                for callee in node.subgraphs.values():
                    callers[callee] = node, graph
                    parameters.update((value, (node, index)) for index, value in enumerate(callee.inputs))

    pending: list[Value | None] = list(graphs[0].outputs)
    nodes: set[Node] = set()

    def keep(node: Node) -> None:
        if node not in nodes:
            nodes.add(node)
            is_whole = node.op not in _CONTROL_FLOW or node in kept
            pending.extend(
                node.inputs if is_whole else node.inputs[:1] if node.op == "IF" else node.subgraphs["cond"].outputs
            )

    for graph in graphs if kept else ():
        effects = [node for node in graph.nodes if node in kept]
        while effects and graph in callers:
            caller, graph = callers[graph]
            effects.append(caller)
        for node in effects:
            keep(node)

    live: set[Value] = set()
    while pending:
        value = pending.pop()
        if value is None or value in live:
            continue
        live.add(value)
        if value in producers:
            node, index = producers[value]
            keep(node)
            if node.op in _CONTROL_FLOW and node not in kept:
                pending += (
                    _variable(node, index)
                    if node.op == "WHILE"
                    else (callee.outputs[index] for callee in node.subgraphs.values())
                )
        elif value in parameters:
            node, index = parameters[value]
            pending += _variable(node, index) if node.op == "WHILE" else [node.inputs[index + 1]]

    for graph in graphs:
        graph.nodes = [node for node in graph.nodes if node in nodes]
        for node in graph.nodes:
            if node.op in _CONTROL_FLOW and node not in kept:
                _prune(node, live)


def _variable(loop: Node, index: int) -> Iterator[Value | None]:
    yield from (loop.inputs[index], loop.outputs[index], loop.subgraphs["body"].outputs[index])


def _prune(node: Node, live: set[Value]) -> None:
    callees = node.subgraphs.values()
    results = [index for index, value in enumerate(node.outputs) if value in live]
    if node.op == "WHILE":
        operands = results
        node.inputs = [node.inputs[index] for index in operands]
    else:
        operands = [
            index for index in range(len(node.inputs) - 1) if any(callee.inputs[index] in live for callee in callees)
        ]
        node.inputs = [node.inputs[0], *(node.inputs[index + 1] for index in operands)]
    node.outputs = [node.outputs[index] for index in results]
    for role, callee in node.subgraphs.items():
        callee.inputs = [callee.inputs[index] for index in operands]
        if role != "cond":
            callee.outputs = [callee.outputs[index] for index in results]
