"""Find every place where a model hits a limit of some targets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from converter.ir import Graph, Module, Node, Value
from converter.targets.limit import ALL_TRAITS, STOPS, Hit, Limit, NodeTest, Survey, Target, Traits
from converter.targets.operands import DATA_OPERAND

# This many nodes stay in the processor's cache while all predicates go through them.
_BLOCK = 256


class Scanner:
    """Each predicate goes through all the nodes of an op at once, which is far quicker than node by node."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self.targets = targets
        # By op, and whether we made the node.
        self._tests: dict[tuple[str, bool], list[NodeTest]] = {}
        # The tensors that `of_node` has found to hit no limit.
        self._harmless: set[Value | None] = {None}

    @cached_property
    def graph_limits(self) -> set[Limit]:
        return {limit for target in self.targets for _, limit, _ in target.graph_limits}

    @cached_property
    def _tensor_limits(self) -> list[tuple[Limit, Callable[[Value], object]]]:
        return [entry for target in self.targets for entry in target.tensor_limits]

    def of_module(self, module: Module) -> list[Hit]:
        survey = Survey(module)
        of_ops: dict[Node, list[Limit]] = {}
        for op, graphs in survey.ops.items():
            nodes = [node for graph in graphs for node in survey.nodes[graph][op]]
            for start in range(0, len(nodes), _BLOCK):
                of_ops |= self._of_ops(op, nodes[start : start + _BLOCK], survey.traits)
        of_tensors = {value: limits for value in survey.odd_tensors if (limits := self._of_tensor(value))}
        hits = []
        for graph, values in survey.values.items() if of_ops or of_tensors else ():
            odd = {value: of_tensors[value] for value in values if value in of_tensors} if of_tensors else {}
            hits += _hits(graph, of_ops, odd)
        for target in self.targets:
            for ops, limit, find in target.graph_limits:
                if limit.needs in survey.traits and (not ops or not ops.isdisjoint(survey.ops)):
                    for place in find(survey):
                        if not target.is_reference or _is_ours(place[1]):
                            hits.append(Hit(limit, *place))
        return hits

    def of_node(self, node: Node) -> list[Limit]:
        """The limits that the node and its tensors hit, whatever graph it is in."""
        inputs, position, limits = node.inputs, DATA_OPERAND.get(node.op, 0), []
        if len(inputs) > position and inputs[position] and node.outputs:
            kind = node.op, node.origin is not None
            for applies, limit in self._tests.get(kind) or self._tests.setdefault(kind, self._all_tests(*kind)):
                if applies(node):
                    limits.append(limit if isinstance(limit, Limit) else limit(node))
        else:
            limits = self._of_ops(node.op, [node], ALL_TRAITS).get(node, [])
        for value in (*inputs, *node.outputs):
            if value not in self._harmless:
                if value and (found := self._of_tensor(value)):
                    limits += found
                else:
                    self._harmless.add(value)
        return _effective(limits) if limits else limits

    def _all_tests(self, op: str, is_ours: bool) -> list[NodeTest]:
        return [test for target in self.targets if is_ours or not target.is_reference for test in target.tests(op)]

    def _of_ops(self, op: str, nodes: list[Node], traits: Traits) -> dict[Node, list[Limit]]:
        found: dict[Node, list[Limit]] = {}
        position = DATA_OPERAND.get(op, 0)
        whole = [node for node in nodes if len(node.inputs) > position and node.inputs[position] and node.outputs]
        for target in self.targets:
            if target.is_reference:
                judged = [node for node in whole if node.origin is not None]
            else:
                judged = whole if op in target.ops else nodes
            for applies, limit in target.tests(op, traits) if judged else ():
                for node in filter(applies, judged):
                    found.setdefault(node, []).append(limit if isinstance(limit, Limit) else limit(node))
        return found

    def _of_tensor(self, value: Value) -> list[Limit]:
        limits = []
        for limit, applies in self._tensor_limits:
            if applies(value):
                limits.append(limit)
        for target in self.targets:
            if target.tensor_types and value.dtype not in target.tensor_types:
                limits.append(target.lacks_type(value.dtype))
        return limits


def _hits(graph: Graph, of_ops: dict[Node, list[Limit]], of_tensors: dict[Value, list[Limit]]) -> list[Hit]:
    """In the order of the nodes. A tensor's limits hit each node that has it, or else the tensor itself."""
    hits, unused = [], dict(of_tensors)
    for node in graph.nodes if of_tensors else filter(of_ops.__contains__, graph.nodes):
        limits = of_ops.get(node, [])
        for value in (*node.inputs, *node.outputs) if of_tensors else ():
            if value in of_tensors:
                limits = limits + of_tensors[value]
                unused.pop(value, None)
        for limit in _effective(limits):
            hits.append(Hit(limit, graph, node))
    return hits + [Hit(limit, graph, None, value) for value, limits in unused.items() for limit in limits]


def _is_ours(node: Node | None) -> bool:
    return node is not None and node.origin is not None


def _effective(limits: list[Limit]) -> list[Limit]:
    """A target that has no kernel for a node computes nothing wrongly there."""
    if len(limits) < 2:
        return limits
    stopped = {limit.target for limit in limits if limit.effect == STOPS and limit.cause in ("op", "dtype")}
    return [limit for limit in dict.fromkeys(limits) if limit.code != "target-values" or limit.target not in stopped]
