"""Find a v1 graph's loops and conditionals, from its edges alone.

Enter opens a loop's frame and Exit leaves it. Within a frame, a tensor's *guard* is the set of predicate outcomes
that must hold for it to be computed: Switch adds one, and Merge keeps those that all of its inputs share.
Control edges count for both, since they are all that ties a constant to its loop or branch.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import TypeVar

from converter.importers.graphdef.nodes import Tensor, TfNode, malformed

Outcome = tuple[Tensor, bool]
Guard = frozenset[Outcome]
NO_GUARD: Guard = frozenset()
# Every loop and conditional has one of these.
OPENERS = ("Enter", "Switch")
_Unit = TypeVar("_Unit")
_SAME_VALUE = ("Identity", "StopGradient", "Snapshot")


class Loop:
    """One frame. It is converted as a whole, once all of its Enters can be."""

    def __init__(self, name: str, parent: Loop | None) -> None:
        self.name, self.parent = name, parent
        self.enters: list[TfNode] = []
        # One for each loop variable.
        self.merges: list[TfNode] = []
        self.conditions: list[TfNode] = []

    def __repr__(self) -> str:
        return f"loop {self.name!r}"


Unit = TfNode | Loop


def post_order(roots: Iterable[_Unit], sources: Callable[[_Unit], Iterable[_Unit]]) -> list[_Unit]:
    """Everything that the roots depend on, sources first."""
    order: list[_Unit] = []
    finished: dict[_Unit, bool] = {}
    for root in roots:
        if root in finished:
            continue
        finished[root] = False
        stack = [(root, iter(sources(root)))]
        while stack:
            for source in stack[-1][1]:
                if source not in finished:
                    finished[source] = False
                    stack.append((source, iter(sources(source))))
                    break
                if not finished[source]:
                    raise malformed(f"{source!r} depends on itself, and not through a loop's NextIteration")
            else:
                finished[stack[-1][0]] = True
                order.append(stack.pop()[0])
    return order


def is_loop_merge(node: TfNode) -> bool:
    return node.op == "Merge" and any(source.op == "NextIteration" for source, _ in node.inputs)


def is_dead(guard: Guard, decided: Guard = NO_GUARD) -> bool:
    return any((predicate, not truth) in guard or (predicate, not truth) in decided for predicate, truth in guard)


class Regions:
    """The structure of what `roots` need. Tensors in `fed` get their values from outside."""

    def __init__(self, roots: Sequence[TfNode], fed: Collection[Tensor] = ()) -> None:
        self._fed = fed
        self.frames: dict[TfNode, Loop] = {}  # The frame of a node's results; absent outside of loops.
        self.exits: dict[TfNode, Loop] = {}
        self._guards: dict[Unit, Guard] = {}
        self._predicates: dict[TfNode, Tensor | None] = {}
        self._roots = list(roots)
        graph = roots[0].graph if roots else None
        # Walking the nodes also refuses a cycle.
        is_worth_a_walk = graph and (graph.may_have_cycles or not graph.ops.isdisjoint(OPENERS))
        if is_worth_a_walk and any(node.op in OPENERS for node in self.nodes):
            self._find_frames()
            self._units: list[Unit] = list(self._roots)
            for unit in post_order(self._units, self._earlier_units):
                if guard := self._find_guard(unit):
                    self._guards[unit] = guard

    @cached_property
    def nodes(self) -> list[TfNode]:
        return post_order(self._roots, self.earlier)

    def earlier(self, node: TfNode) -> list[TfNode]:
        sources = [tensor[0] for tensor in node.inputs if tensor not in self._fed]
        if node.op == "Merge":
            # A back edge would close a cycle, so what lies behind it is walked later, as a root of its own.
            self._roots += [source for source in sources if source.op == "NextIteration"]
            sources = [source for source in sources if source.op != "NextIteration"]
        return (
            sources + [source for source in node.controls if (source, 0) not in self._fed] if node.controls else sources
        )

    def _earlier_units(self, unit: Unit) -> Sequence[Unit]:
        if isinstance(unit, Loop):
            return unit.enters
        if unit in self.exits:
            self._units += self.earlier(unit)
            return [self.exits[unit]]
        return self.earlier(unit) if not is_loop_merge(unit) else [self.frames[unit]]

    def _find_frames(self) -> None:
        loops: dict[tuple[Loop | None, str], Loop] = {}
        for node in self.nodes:
            sources = [tensor[0] for tensor in node.inputs if tensor not in self._fed] + node.controls
            around = {
                self.frames[source] for source in sources if source in self.frames and source.op != "NextIteration"
            }
            if len(around) > 1:
                raise malformed(f"{node!r} takes inputs from two loops")
            frame = around.pop() if around else None
            if node.op in ("Enter", "Exit", "LoopCond", "NextIteration") and len(node.inputs) != 1:
                raise malformed(f"{node!r} must have one input")
            if node.op == "Enter":
                name = str(node.get("frame_name", ""))
                frame = loops.setdefault((frame, name), Loop(name.removesuffix("/while_context").rstrip("/"), frame))
                frame.enters.append(node)
            elif node.op in ("Exit", "LoopCond") or is_loop_merge(node):
                if frame is None:
                    raise malformed(f"{node!r} is in no loop", "an input may not be a tensor inside a loop")
                if node.op == "Exit":
                    self.exits[node], frame = frame, frame.parent
                else:
                    (frame.conditions if node.op == "LoopCond" else frame.merges).append(node)
            if frame:
                self.frames[node] = frame

    def _find_guard(self, unit: Unit) -> Guard:
        if isinstance(unit, Loop):
            return _union(self._guards.get(enter, NO_GUARD) for enter in unit.enters)
        if unit in self.exits:
            return self.guard(self.exits[unit])
        if is_loop_merge(unit):
            return NO_GUARD
        guards = [self.tensor_guard(tensor) for tensor in unit.inputs]
        if unit.op == "Merge" and (live := [guard for guard in guards if not is_dead(guard)]):
            guards = [frozenset.intersection(*live)]
        return _union([*guards, *(self.tensor_guard((source, -1)) for source in unit.controls)])

    def guard(self, unit: Unit) -> Guard:
        return self._guards.get(unit, NO_GUARD)

    def tensor_guard(self, tensor: Tensor) -> Guard:
        """A port of -1 is a control edge."""
        node, port = tensor
        # Inside a loop it no longer matters under which conditions the loop was entered.
        if node.op == "Enter" or (node, max(port, 0)) in self._fed:
            return NO_GUARD
        guard = self._guards.get(node, NO_GUARD)
        if node.op == "Switch" and port >= 0 and (predicate := self.predicate(node)):
            return guard | {(predicate, port == 1)}
        return guard

    def predicate(self, switch: TfNode) -> Tensor | None:
        """Where a Switch's predicate is first computed, or None for the Switch of a loop."""
        if switch not in self._predicates:
            if len(switch.inputs) != 2:
                raise malformed(f"{switch!r} must have two inputs")
            tensor = self.origin(switch.inputs[1], (*_SAME_VALUE, "Switch"))
            self._predicates[switch] = None if tensor[0].op == "LoopCond" else tensor
        return self._predicates[switch]

    def origin(self, tensor: Tensor, through: Collection[str] = _SAME_VALUE) -> Tensor:
        while tensor[0].op in through and tensor[0].inputs and tensor not in self._fed:
            tensor = tensor[0].inputs[0]
        return tensor


def _union(guards: Iterable[Guard]) -> Guard:
    union = NO_GUARD
    for guard in guards:
        if guard is not union and not guard <= union:
            union = guard if union <= guard else union | guard
    return union
