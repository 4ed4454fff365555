"""Expand each node that hits a limit, and what that builds in turn, until nothing more can be done."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial

from converter.building.builder import Builder
from converter.building.emitter import Session
from converter.building.failure import Refusal
from converter.building.finishing import finish
from converter.building.inference import ShapeInference
from converter.building.rebuild import replay
from converter.building.rewriter import Results
from converter.errors import InternalError, UnsupportedError
from converter.ir import Graph, Module, Node
from converter.ir.copying import copy_graph
from converter.ir.graph import with_callees
from converter.ir.options import fused_activation
from converter.legalizer import expansions  # noqa: F401  Importing them registers them.
from converter.legalizer.activations import peel_activation
from converter.legalizer.canonical import canonical
from converter.legalizer.conversions import cancel_shifts
from converter.legalizer.policy import Outcome, Policy
from converter.legalizer.quantization import is_quantized, move_stored_values, through_float
from converter.legalizer.registry import ANYTHING, MOVES, QUANTIZED, REPAIRS, Expander, Expansion, expansions_for
from converter.legalizer.soundness import checked_results, require_operands, require_sound
from converter.ops import ShapeError
from converter.passes.dead_code import remove_dead_code
from converter.targets.limit import STOPS, WRONG, Hit, Limit
from converter.targets.scan import Scanner

# Each step is a small one, but no chain of them is nearly this long.
_MAX_DEPTH = 40
_MAX_ROUNDS = 40


class Legalizer:
    def __init__(self, module: Module, policy: Policy) -> None:
        self._module, self._policy = module, policy
        self._session, self._scanner = Session.for_module(module), Scanner(policy.targets)
        self._entries, self._expansions_for = module.entries(), cache(expansions_for)
        self._obstacles: dict[Hit, str] = {}
        self._rewrites: dict[tuple[Limit, str], list[str]] = {}
        # What replaces an op that was computed wrongly must run everywhere.
        self._must_run: set[Node] = set()

    def run(self, hits: list[Hit]) -> Outcome:
        """`hits` are those of the module as it is."""
        has_copies = _unshare_subgraphs(self._entries)
        inference = ShapeInference(self._session)
        for entry in self._entries:
            inference.through(entry)
        if not inference.has_changed_shapes and not has_copies:
            self._expand([*filter(self._is_wanted, hits)])  # They still hold, which saves a scan.
        for _ in range(_MAX_ROUNDS):
            hits = self._scanner.of_module(self._module)
            wanted = [hit for hit in hits if self._is_wanted(hit) and hit not in self._obstacles]
            if not (self._expand(wanted) or self._drop_unused(wanted) or self._repair(wanted)):
                for graph in self._module.all_graphs():
                    finish(graph)
                return Outcome(hits, self._obstacles, self._rewrites)
        raise InternalError.because(f"rewriting reaches no fixed point, since {wanted[0].limit}")

    def _is_wanted(self, hit: Hit) -> bool:
        must_run = hit.node in self._must_run and hit.limit.effect == STOPS and not hit.limit.is_on_request
        return must_run or self._policy.wants_removed(hit)

    def _expand(self, hits: list[Hit]) -> bool:
        found: dict[Graph, dict[Node, list[Hit]]] = {}
        for hit in hits:
            if hit.node and hit.limit.cause not in REPAIRS:
                found.setdefault(hit.graph, {}).setdefault(hit.node, []).append(hit)
        changed = False
        for graph, by_node in found.items():
            b = Expander(self._session, graph, self._module, self._policy.targets)
            changed |= b.sweep(partial(self._rewrite, b, by_node), revisit=True)
        if changed:
            for graph in found:
                cancel_shifts(graph)
            remove_dead_code(self._entries)
            called = with_callees(self._entries)
            self._module.graphs = list(filter(set(called).__contains__, self._module.graphs))
        return changed

    def _rewrite(self, b: Expander, found: dict[Node, list[Hit]], node: Node, depth: int) -> list[Node] | None:
        if not depth and node not in found:
            return None
        # A rewrite before this one may have changed the node's operands.
        local = self._scanner.of_node(node)
        if not local and node not in found:
            return None
        wider = [hit for hit in found.get(node, ()) if hit.limit in self._scanner.graph_limits]
        for hit in filter(self._is_wanted, [*(Hit(limit, b.graph, node) for limit in local), *wider]):
            if depth > _MAX_DEPTH:
                raise InternalError.because(f"rewriting {node.origin} reaches no fixed point, since {hit.limit}")
            if (added := self._remove(b, hit, node)) is not None:
                if node in self._must_run or WRONG in [limit.effect for limit in (*local, hit.limit)]:
                    self._must_run.update(added)
                return added
        return None

    def _remove(self, b: Expander, hit: Hit, node: Node) -> list[Node] | None:
        b.limit, obstacle = hit.limit, ""
        try:
            require_sound(node)
            plain = canonical(b, node)
        except (Refusal, ShapeError) as error:
            self._obstacles[hit] = str(error)
            return None
        for becomes, build in self._ways(b, hit.limit, node, plain):
            try:
                added = b.replace(node, partial(checked_results, node, build))
            except (Refusal, ShapeError) as error:
                obstacle = obstacle or str(error)
                continue
            if added is not None:
                self._rewrites.setdefault((hit.limit, becomes), []).append(node.origin or node.label)
                return added
        self._obstacles[hit] = obstacle
        return None

    def _ways(self, b: Expander, limit: Limit, node: Node, plain: Node) -> Iterator[tuple[str, Callable[[], Results]]]:
        if (
            plain is not node
            and limit not in self._scanner.of_node(plain)
            and _is_cured(self._scanner, limit, node, plain)
        ):
            yield "its canonical form", lambda: replay(b, plain, plain.inputs)
        for entry in self._expansions_for(node.op, limit.cause, is_quantized(node)):
            yield entry.becomes, partial(_apply, entry, b, plain)

    def _drop_unused(self, hits: list[Hit]) -> bool:
        """A tensor that nothing uses can still stop a loader."""
        changed = False
        for graph in {hit.graph for hit in hits if hit.node is None and hit.limit not in self._scanner.graph_limits}:
            count = len(graph.values)
            graph.drop_unused_values()
            changed |= len(graph.values) < count
        return changed

    def _repair(self, hits: list[Hit]) -> bool:
        for cause, entry in REPAIRS.items():
            found: dict[Graph, list[Hit]] = {}
            for hit in hits:
                if hit.limit.cause == cause:
                    found.setdefault(hit.graph, []).append(hit)
                    place = hit.node.origin or hit.node.label if hit.node else repr(hit.value and hit.value.name)
                    self._rewrites.setdefault((hit.limit, entry.becomes), []).append(place)
                    self._session.origin = place
            for graph, own in found.items():
                known = set(graph.nodes)
                try:
                    entry.function(Builder(self._session, graph=graph), own)
                except (Refusal, ShapeError) as error:  # The graph is half edited, so the hit cannot be left in.
                    message = f"{own[0].limit}, and it cannot be rewritten: {error}"
                    raise UnsupportedError.of(
                        "unsupported", message, "pass --exact to keep the model as it is"
                    ) from None
                self._must_run.update(node for node in graph.nodes if node not in known)
            if found:
                return True
        return False


def _is_cured(scanner: Scanner, limit: Limit, node: Node, plain: Node) -> bool:
    """A limit that looks at the whole graph cannot be asked about one node, but most are about computed operands."""
    return limit not in scanner.graph_limits or plain.inputs != node.inputs


def _apply(entry: Expansion, b: Expander, node: Node) -> Results:
    """Bring the node to the form that the expansion is written for. Some of those steps are rewrites of their own."""
    if not node.outputs:
        return None  # It is there for its effect, which no expansion has.
    require_operands(node, entry.function)
    if entry.handles not in (ANYTHING, QUANTIZED):
        if is_quantized(node) and entry.handles != MOVES:
            return through_float(b, node)
        if fused_activation(node):
            return peel_activation(b, node)
        if is_quantized(node):
            return move_stored_values(b, node, entry.function)
    return entry.function(b, node, *node.inputs)


def _unshare_subgraphs(entries: list[Graph]) -> bool:
    """Shapes and copies belong to one call, and onert lets only one op call a subgraph. Says whether any was shared."""
    seen, graphs, was_shared = set(entries), list(entries), False
    for graph in graphs:
        for node in graph.nodes:
            for role, callee in node.subgraphs.items():
                if callee in seen and node.op in ("WHILE", "IF"):
                    callee = node.subgraphs[role] = copy_graph(callee)
                    was_shared = True
                if callee not in seen:
                    seen.add(callee)
                    graphs.append(callee)
    return was_shared
