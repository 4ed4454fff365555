"""The order in which one subgraph's nodes are converted, with the Merges of a conditional kept together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from converter.importers.graphdef.nodes import Tensor, TfNode
from converter.importers.graphdef.regions import Guard, Loop, Regions, Unit, is_dead, is_loop_merge, post_order

# These pass on their first input, and the others only say when.
_FIRST_INPUT_ONLY = ("Switch", "Print")


class Conditional(NamedTuple):
    """Merges that one IF computes."""

    predicate: Tensor
    merges: list[TfNode]


class Schedule:
    """What must be converted to get `targets`, given the outcomes in `decided`.

    Nodes in a deeper branch are left to that branch, but are walked through: what they need from this level is
    converted here, as TensorFlow runs it whichever branch is taken.
    """

    def __init__(self, regions: Regions, decided: Guard, is_known: Callable[[Tensor], bool]) -> None:
        self._regions, self._decided, self._is_known = regions, decided, is_known
        self._sources: dict[Unit, list[Unit]] = {}
        self._choices: dict[Unit, Tensor] = {}

    def live_inputs(self, merge: TfNode) -> list[int]:
        guard = self._regions.tensor_guard
        return [index for index, tensor in enumerate(merge.inputs) if not is_dead(guard(tensor), self._decided)]

    def _choice(self, merge: TfNode) -> Tensor | None:
        """The outermost predicate on which the Merge's live inputs disagree."""
        guard = self._regions.tensor_guard
        outcomes = {outcome for index in self.live_inputs(merge) for outcome in guard(merge.inputs[index])}
        settled = self._decided | self._regions.guard(merge)
        open_ones = [
            tensor for tensor, truth in outcomes if truth and (tensor, False) in outcomes and guard(tensor) <= settled
        ]
        everywhere = Counter(tensor for index in self.live_inputs(merge) for tensor, _ in guard(merge.inputs[index]))
        return min(open_ones, key=lambda tensor: (-everywhere[tensor], tensor[0].name, tensor[1]), default=None)

    def _needs(self, unit: Unit) -> list[Unit]:
        if isinstance(unit, Loop):
            tensors = [enter.inputs[0] for enter in unit.enters]
        elif unit in self._regions.exits:
            return self._sources.setdefault(unit, [self._regions.exits[unit]])
        elif unit.op not in ("Enter", "Merge"):
            tensors = unit.inputs[:1] if unit.op in _FIRST_INPUT_ONLY else unit.inputs
        elif unit.op == "Enter" or is_loop_merge(unit):
            tensors = []  # Its loop binds it, so it is reached here only by a tensor that leaves without an Exit.
        else:
            tensors = [unit.inputs[index] for index in self.live_inputs(unit)]
            if predicate := self._choice(unit):
                self._choices[unit] = predicate
                tensors.insert(0, predicate)
        sources = self._sources[unit] = []
        for tensor in tensors:
            if not self._is_known(tensor):
                sources.append(tensor[0])
        return sources

    def steps(self, targets: Sequence[Tensor]) -> Iterator[Unit | Conditional]:
        roots: list[Unit] = [tensor[0] for tensor in targets if not self._is_known(tensor)]
        order = post_order(roots, self._needs)
        if not self._choices:
            yield from order
            return
        here = set(roots)
        for unit in reversed(order):
            if unit in here or self._regions.guard(unit) <= self._decided:
                here.add(unit)
                if unit not in self._choices:
                    here.update(self._sources[unit])
                elif not self._is_known(self._choices[unit]):
                    here.add(self._choices[unit][0])
        yield from self._grouped(order, here)

    def _grouped(self, order: list[Unit], here: set[Unit]) -> Iterator[Unit | Conditional]:
        """Hold each Merge back until nothing else can be done, so that its siblings become ready too."""
        position = {unit: index for index, unit in enumerate(order)}
        waiting = {unit: len(self._sources[unit]) for unit in order}
        users: dict[Unit, list[Unit]] = {unit: [] for unit in order}
        for unit in order:
            for source in self._sources[unit]:
                users[source].append(unit)
        left = Counter(predicate for merge, predicate in self._choices.items() if merge in here)
        ready = [index for index, unit in enumerate(order) if not waiting[unit]]
        held: dict[Tensor, list[TfNode]] = {}
        complete: list[Tensor] = []
        while ready or held:
            if ready:
                unit = order[heappop(ready)]
                if unit in here and isinstance(unit, TfNode) and (predicate := self._choices.get(unit)):
                    held.setdefault(predicate, []).append(unit)
                    left[predicate] -= 1
                    complete += [] if left[predicate] else [predicate]
                    continue
                if unit in here:
                    yield unit
                done: Sequence[Unit] = [unit]
            else:
                predicate = complete.pop() if complete else next(iter(held))
                done = merges = held.pop(predicate)
                yield Conditional(predicate, merges)
            for user in (user for unit in done for user in users[unit]):
                waiting[user] -= 1
                if not waiting[user]:
                    heappush(ready, position[user])
