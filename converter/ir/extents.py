"""Which tensors may be empty at run time, and which loops are sure to run, if no input of the model is empty."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf

from converter.ir.graph import Graph, Node, Value
from converter.ir.integers import Integers, Term
from converter.ir.op_kinds import BROADCASTING, UNARY
from converter.ir.types import is_static

# Ends the name of a cond that holds for the loop's first values, for a reason that lies outside the loop.
ENTERED = "/entered"
_MAX_DEPTH = 100
_SIZED_BY_DATA = ("WHERE", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "SPLIT_V")
_MASKS = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
_ELEMENTWISE = frozenset(f"{BROADCASTING} {UNARY}".split())


class Extents:
    """It errs towards "may be empty" and "may run zero times", and never fails on a malformed model."""

    def __init__(self, entries: Iterable[Graph]) -> None:
        self.integers = Integers(self.empty_axes)
        self._empty: dict[Value, set[int]] = {}
        self._entered: set[Node] = set()
        # The loop variables that may fall below their first values.
        self._falling: set[Value] = set()
        self._callers: dict[Graph, Node | None] = dict.fromkeys(entries)
        for entry in list(self._callers):
            self._through(entry, 0)

    def empty_axes(self, value: Value | None) -> set[int]:
        """Those that may have no elements. A tensor of unknown rank counts as a vector."""
        if value is None:
            return set()
        axes, dims = self._empty.get(value) or set(), value.shape or ()
        return axes.union(axis for axis, dim in enumerate(dims) if dim == 0) if 0 in dims else axes

    def is_entered(self, loop: Node) -> bool:
        cond = loop.subgraphs.get("cond")
        return loop in self._entered or (cond is not None and cond.name.endswith(ENTERED))

    def has_elements(self, range_node: Node) -> bool:
        start, limit, delta = [*map(self.integers.one, range_node.inputs), *[Term.at_least()] * 3][:3]
        span = start.minus(limit) if (delta.exact or 0) < 0 else limit.minus(start)
        return span.least > 0

    def _through(self, graph: Graph, depth: int) -> None:
        for node in graph.nodes:
            if node.subgraphs:
                self._call(node, depth + 1)
                continue
            self.integers.follow(node)
            for value in node.outputs:
                if not is_static(value.shape):
                    self._note(value, self._may_lose(node, len(value.shape or ())))

    def _note(self, value: Value, axes: Iterable[int] | bool) -> None:
        """True is every axis."""
        if axes:
            open_axes = {axis for axis, dim in enumerate((-1,) if value.shape is None else value.shape) if dim < 0}
            is_any = isinstance(axes, bool) or value.shape is None
            self._empty.setdefault(value, set()).update(open_axes if is_any else open_axes.intersection(axes))  # type: ignore[arg-type]

    def _mark(self, value: Value, sources: Iterable[Value | None]) -> None:
        for source in () if is_static(value.shape) else sources:
            axes = self.empty_axes(source)
            self._note(value, bool(axes) if source and source.shape is None else axes)

    def _enter(self, graph: Graph, operands: Sequence[Value | None], depth: int) -> None:
        for value, operand in zip(graph.inputs, operands, strict=False):
            self.integers.assume(value, self.integers.of(operand))
            self._mark(value, [operand])
        self._through(graph, depth)

    def _call(self, node: Node, depth: int) -> None:
        callees = node.subgraphs
        is_own = depth < _MAX_DEPTH and all(self._callers.setdefault(graph, node) is node for graph in callees.values())
        if is_own and node.op == "WHILE" and callees.keys() == {"cond", "body"}:
            self._loop(node, callees["cond"], callees["body"], depth)
            return
        for value in node.outputs:
            self.integers.assume(value, [])
        if not is_own or node.op != "IF":
            for value in node.outputs:
                self._note(value, True)
            return
        for branch in callees.values():
            self._enter(branch, node.inputs[1:], depth)
        for value, *results in zip(node.outputs, *(branch.outputs for branch in callees.values()), strict=False):
            self._mark(value, results)
            sides = zip(*map(self.integers.of, results), strict=False)
            self.integers.assume(value, [Term.at_least(min(term.least for term in terms)) for terms in sides])

    def _loop(self, node: Node, cond: Graph, body: Graph, depth: int) -> None:
        """Assume that no variable empties or falls, and take back what the body disproves."""
        integers = self.integers
        self._enter(cond, node.inputs, depth)
        holds = bool(cond.outputs) and integers.one(cond.outputs[0]).exact == 1
        (self._entered.add if holds else self._entered.discard)(node)
        variables = list(zip(node.inputs, body.inputs, body.outputs, node.outputs, strict=False))
        lessons = -1
        while lessons < (lessons := sum(len(self.empty_axes(x)) + (x in self._falling) for x in body.inputs)):
            for first, given, returned, _ in variables:
                terms = integers.of(first)
                if returned is not given:
                    terms = [Term.at_least(-inf if given in self._falling else term.least) for term in terms]
                integers.assume(given, terms)
                self._mark(given, [first])
            self._through(body, depth)
            for _, given, returned, _ in variables:
                self._mark(given, [returned])
                pairs = zip(integers.of(given), integers.of(returned) or [Term.at_least()], strict=False)
                if any(after.least < before.least for before, after in pairs):
                    self._falling.add(given)
        self._enter(cond, body.inputs, depth)
        for first, given, returned, last in variables:
            self._mark(last, [returned] if self.is_entered(node) else [first, returned])
            terms = integers.of(returned if self.is_entered(node) else given)
            integers.assume(last, terms if returned is given else [Term.at_least(term.least) for term in terms])

    def _may_lose(self, node: Node, rank: int) -> set[int] | bool:
        """The axes of the result that may be empty."""
        op, inputs = node.op, [*node.inputs, None, None, None]
        x, bounds, given = inputs[0], [*map(self.integers.of, inputs[1:4])], [*map(self.empty_axes, node.inputs)]
        if x is None or op in _SIZED_BY_DATA:
            return {0} if op == "WHERE" else True
        dims = x.shape or ()
        if op == "RANGE":
            return not self.has_elements(node)
        if op in ("FILL", "BROADCAST_TO", "TILE"):
            sizes = self.integers.of(x) if op == "FILL" else bounds[0]
            short = {axis for axis, size in enumerate(sizes) if size.least < 1}
            return short | (given[0] if op == "TILE" else set()) if sizes else True
        if op == "SLICE":
            sides = enumerate(zip(bounds[0], bounds[1], strict=False))
            cut = {axis for axis, (begin, size) in sides if size.least < 1 and (begin.exact, size.exact) != (0, -1)}
            return given[0] | cut if bounds[0] and bounds[1] else True
        if op == "STRIDED_SLICE":
            if (lost := cut_axes(node, bounds)) is None:
                return True
            return given[0] | lost if rank == len(dims) else bool(given[0] | lost)
        if not any(given) or not dims or any(value and value.shape is None for value in node.inputs):
            return any(given)
        if op == "CONCATENATION":
            return set.intersection(*given)
        if op in ("PAD", "PADV2") and len(bounds[0]) == 2 * rank == 2 * len(dims):
            return {axis for axis in given[0] if bounds[0][2 * axis].least + bounds[0][2 * axis + 1].least < 1}
        if op == "GATHER" and not node.options.get("batch_dims"):
            at = node.options.get("axis", 0) % len(dims)
            kept = {axis if axis < at else axis + rank - len(dims) for axis in given[0] if axis != at}
            return kept | {at + axis for axes in given[1:] for axis in axes}
        if op in _ELEMENTWISE:
            ranks = (len(value.shape or ()) if value else 0 for value in node.inputs)
            return {axis + rank - own for own, axes in zip(ranks, given, strict=True) for axis in axes}
        return True


def cut_axes(node: Node, bounds: Sequence[list[Term]]) -> set[int] | None:
    """The input's axes of which a STRIDED_SLICE may leave nothing although they have elements. None if unknown."""
    masks = {name: node.options.get(f"{name}_mask", 0) for name in _MASKS}
    dims = (node.inputs[0] and node.inputs[0].shape) or ()
    entries = [entry for entry in range(len(bounds[0])) if not masks["new_axis"] >> entry & 1]
    if len(set(map(len, bounds))) > 1 or not bounds[0] or len(entries) > len(dims) + bool(masks["ellipsis"]):
        return None
    skipped, cut = 0, set()
    for position, entry in enumerate(entries):
        is_set = {name: mask >> entry & 1 for name, mask in masks.items()}
        start, stop, stride = (bound[entry] for bound in bounds)
        if is_set["ellipsis"]:
            skipped = len(dims) - len(entries)
        elif not is_set["shrink_axis"] and not (is_set["begin"] and is_set["end"]):
            axis = position + skipped
            if min(dims[axis:][:1], default=-1) >= 0 and not any(term.unknown for term in (start, stop, stride)):
                continue
            from_start, to_end = is_set["begin"] or start.exact == 0, is_set["end"] or stop.least > 0
            if stride.least < 1 or not ((from_start and to_end) or (is_set["end"] and (start.exact or 0) < 0)):
                cut.add(axis)
    return None if cut and masks["new_axis"] else cut
