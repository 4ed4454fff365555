"""The passes that take freshly built graphs to finished ones, in their order."""

from __future__ import annotations

from collections.abc import Collection

from converter.building.emitter import Session
from converter.building.failure import Refusal
from converter.errors import UnsupportedError
from converter.ir import Graph, Node
from converter.ops import OPS, ShapeError
from converter.passes import fusion, gelu, kernels, transposes
from converter.passes.boundaries import fix_boundaries
from converter.passes.dead_code import remove_dead_code
from converter.passes.plain_values import make_plain
from converter.passes.rewriter import Rules, rewrite

_OPTIMIZATIONS = gelu.RULES + transposes.RULES + fusion.RULES
# A sweep does not look at the nodes that it adds, so each one finds what the one before made possible.
_MAX_SWEEPS = 6


def finish(entry: Graph, session: Session, from_file: Collection[Node] = ()) -> list[Graph]:
    """The entry and the graphs built for it. With nodes `from_file`, those stay and nothing is optimized."""
    # These may have effects that no output shows.
    kept = {
        node for node in from_file if node.op not in OPS or any(value and value.is_variable for value in node.inputs)
    }
    # What is left to build is in proportion to what has been built.
    session.max_steps += 100 * session.steps

    def live_graphs() -> list[Graph]:
        remove_dead_code(_built_graphs(entry, kept), kept)
        return _built_graphs(entry, kept)

    def apply(rules: Rules, graphs: list[Graph]) -> list[Graph]:
        changed = graphs
        for _ in range(_MAX_SWEEPS):
            if not (changed := [graph for graph in changed if rewrite(graph, rules, session, from_file)]):
                break
            graphs = live_graphs()
        return graphs

    try:
        graphs = live_graphs()
        graphs = apply(kernels.RULES, graphs if from_file else apply(_OPTIMIZATIONS, graphs))
        fix_boundaries(graphs, session, kept)
    except (Refusal, ShapeError) as error:
        raise UnsupportedError.of("unsupported", f"{session.name!r}: {error}") from None
    for graph in graphs:
        make_plain(graph)
    return graphs


def _built_graphs(entry: Graph, kept: Collection[Node]) -> list[Graph]:
    graphs = [entry]
    for graph in graphs:
        graphs += [
            callee for node in graph.nodes if node.subgraphs and node not in kept for callee in node.subgraphs.values()
        ]
    return graphs
