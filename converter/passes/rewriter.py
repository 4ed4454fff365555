"""Apply rules to each node of a graph, in one sweep.

A rule builds a replacement for a node's one result and changes nothing that exists, so use counts only decide
whether a rewrite pays, never whether it is right.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from converter.building.builder import Builder
from converter.building.emitter import Session, Traced, produced_by
from converter.ir import Graph, Node, Value


class Site(Builder):
    """A builder for the replacement of one node."""

    def __init__(self, session: Session, uses: Counter[Value | None]) -> None:
        super().__init__(session)
        self.uses = uses

    def sole_source(self, value: Value | None, *ops: str) -> Node | None:
        """The node that makes the value, if it is one of these ops and nothing else uses its result."""
        return produced_by(value, *ops) if self.uses[value] == 1 else None

    def again(self, node: Node, operands: Sequence[Value | None], **options: Any) -> Value:
        """The node's op on other operands, with some options changed."""
        return self.ops(node.op, operands, node.options | options)[0]


# Takes the site, the node and its inputs.
Rule = Callable[..., Value | None]
Rules = Mapping[str, Sequence[Rule]]


class RuleBook(dict[str, list[Rule]]):
    def on(self, *ops: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for op in ops:
                self.setdefault(op, []).append(rule)
            return rule

        return register

    def __add__(self, other: RuleBook) -> RuleBook:
        return RuleBook((op, self.get(op, []) + other.get(op, [])) for op in self | other)


def rewrite(graph: Graph, rules: Rules, session: Session, skip: Collection[Node] = ()) -> bool:
    """Whether anything changed. Nodes that are no longer needed stay until dead code is removed."""
    if not any(node.op in rules for node in graph.nodes):
        return False
    uses: Counter[Value | None] = Counter(value for node in graph.nodes for value in node.inputs)
    uses.update(graph.outputs)
    aliases: dict[Value | None, Value] = {}
    nodes: list[Node] = []
    changed = False
    site = Site(session, uses)
    for node in graph.nodes:
        if aliases:
            node.inputs = [aliases.get(value, value) for value in node.inputs]
        result = None
        for rule in rules.get(node.op, ()) if node not in skip else ():
            session.name = node.outputs[0].name
            site = Site(session, uses) if site.graph.nodes else site
            if result := rule(site, node, *node.inputs):
                break
        if result is None:
            nodes.append(node)
            continue
        changed, (old,) = True, node.outputs
        nodes += site.graph.nodes
        uses.update(value for added in site.graph.nodes for value in added.inputs)
        if isinstance(result, Traced) and result.owner is site and not uses[result]:
            _adopt(result, old)
        else:
            aliases[old] = result
            uses[result] += uses[old]
        _release(node, uses)
    graph.nodes = nodes
    graph.outputs = [aliases.get(value, value) for value in graph.outputs]
    return changed


def _adopt(new: Traced, old: Value) -> None:
    """Let the new node write the old value, which keeps its name, its quantization and its users."""
    assert new.producer is not None
    new.producer.outputs[new.producer.outputs.index(new)] = old
    if isinstance(old, Traced):
        old.producer = new.producer


def _release(node: Node, uses: Counter[Value | None]) -> None:
    pending = [node]
    while pending:
        for value in pending.pop().inputs:
            uses[value] -= 1
            source: Node | None = getattr(value, "producer", None)
            if source and not uses[value] and not any(uses[output] for output in source.outputs):
                pending.append(source)
