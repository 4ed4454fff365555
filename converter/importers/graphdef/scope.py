"""Convert the nodes that some tensors need, into one subgraph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from converter.building.builder import Builder
from converter.building.carried import MAX_NESTING, Item, as_predicate
from converter.building.conditionals import conditional
from converter.building.failure import Failure, Refusal, failures_among
from converter.building.loops import while_loop
from converter.errors import Finding, InternalError
from converter.importers.graphdef.lowerings import V1_CONTROL_FLOW, lower
from converter.importers.graphdef.nodes import Tensor, TfGraph, TfNode, readable
from converter.importers.graphdef.regions import NO_GUARD, Guard, Loop, Regions, Unit, is_loop_merge
from converter.importers.graphdef.schedule import Conditional, Schedule
from converter.importers.graphdef.soundness import fault_of
from converter.importers.graphdef.tensor_array_edges import thread_flows
from converter.ir import Node, Value
from converter.ops import ShapeError

# A lowering raises these for values that TensorFlow would refuse too, such as a stride of 0 or an axis out of range.
_BAD_VALUES = (ValueError, IndexError, ArithmeticError)
# And these either for a node that does not fit its op, or for a bug of ours.
_BAD_NODE_OR_BUG = (TypeError, AttributeError, KeyError)


class Resources(Protocol):
    """Where variables and tables get their contents. `initial_value` may raise a Refusal."""

    # The keys and the values of each table.
    tables: list[tuple[Value, Value]]

    def initial_value(self, node: TfNode) -> Item: ...


@dataclass(eq=False, repr=False)
class Conversion:
    """What all the scopes of one conversion share."""

    resources: Resources
    allow_custom_ops: bool = False
    # While the model's loading is converted: the checkpoint's tensor for a key and a partition.
    restore: Callable[[bytes, bytes], Value] | None = None
    warnings: list[Finding] = field(default_factory=list)
    regions: dict[TfGraph, Regions] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Scope:
    """The main graph, a function's body, a branch or a loop's step, with what its nodes have become."""

    conversion: Conversion
    builder: Builder
    regions: Regions
    parent: Scope | None = None
    # The names of the calls that led here, which prefix the names of values, and the functions that they called.
    prefix: str = ""
    calls: tuple[str, ...] = ()
    decided: Guard = NO_GUARD
    fed: dict[Tensor, Item] = field(default_factory=dict)
    _results: dict[Unit, Sequence[Item] | Failure] = field(default_factory=dict)
    _slots: dict[TfNode, int] = field(default_factory=dict)

    def evaluate(self, targets: Sequence[Tensor]) -> list[Item]:
        schedule = Schedule(self.regions, self.decided, self._is_known)
        for step in schedule.steps(targets):
            if isinstance(step, Conditional):
                self._convert_conditional(step)
            elif isinstance(step, Loop):
                self._results[step] = self._attempt(step, self._convert_loop, step)
            else:
                self._results[step] = self._attempt(step, self._convert_node, step, schedule)
        return [self._item(tensor) for tensor in targets]

    def call(
        self, builder: Builder, caller: TfNode, function: Any, arguments: Sequence[Item], role: str = ""
    ) -> list[Item]:
        """Inline a function, given by name or as a NameAttrList."""
        name = function if isinstance(function, str) else function.name
        if name in self.calls or len(self.calls) >= 2 * MAX_NESTING:
            problem = "calls itself" if name in self.calls else f"is called more than {2 * MAX_NESTING} deep"
            raise Refusal(f"function {name!r} {problem}", code="limit")
        body = caller.callee(function)
        if len(arguments) != len(body.arguments):
            raise Refusal(
                f"function {name!r} takes {len(body.arguments)} inputs, not {len(arguments)}", code="malformed-node"
            )
        if body not in self.conversion.regions:
            thread_flows(body)
            self.conversion.regions[body] = Regions([node for node, _ in (*body.results, *body.updates.values())])
        builder.session.spend(1)
        prefix = f"{self.prefix}{caller.name}/{role + '/' if role else ''}"
        inner = Scope(self.conversion, builder, self.conversion.regions[body], None, prefix, (*self.calls, name))
        inner._results.update((node, [item]) for node, item in zip(body.arguments.values(), arguments, strict=True))
        handles = list(body.arguments.values())
        return inner.evaluate(body.results + [body.updates.get(at, (handles[at], 0)) for at in caller.updated])

    def _inner(self, builder: Builder, decided: Guard) -> Scope:
        return Scope(
            self.conversion, builder, self.regions, self, self.prefix, self.calls, decided, self.fed, {}, self._slots
        )

    def _lookup(self, unit: Unit) -> Sequence[Item] | Failure | None:
        scope: Scope | None = self
        while scope and unit not in scope._results:
            scope = scope.parent
        return scope._results[unit] if scope else None

    def _is_known(self, tensor: Tensor) -> bool:
        if tensor in self.fed:
            return True
        return self._lookup(tensor[0]) is not None if self.parent else tensor[0] in self._results

    def _item(self, tensor: Tensor) -> Item:
        if tensor in self.fed:
            return self.fed[tensor]
        results = self._results.get(tensor[0]) or self._lookup(tensor[0])
        if isinstance(results, Failure):
            return results
        if results is None or tensor[1] >= len(results):
            return self._failure(tensor[0], Refusal(f"its output {tensor[1]} is used, but cannot be converted"))
        return results[tensor[1]]

    def _failure(self, unit: Unit, refusal: Refusal, causes: Sequence[Failure] = ()) -> Failure:
        return Failure(Finding(refusal.code, refusal.message, node=self._label(unit), remedy=refusal.remedy), causes)

    def _attempt(
        self, unit: Unit, convert: Callable[..., Sequence[Item] | Failure], *arguments: Any
    ) -> Sequence[Item] | Failure:
        session = self.builder.session
        session.name = self.prefix + unit.name
        session.origin = self._label(unit)
        session.spend(1)
        try:
            return convert(*arguments)
        except Refusal as error:
            refusal = error
        except ShapeError as error:
            refusal = Refusal(str(error), code="shape")
        except _BAD_NODE_OR_BUG as error:
            refusal = self._blame(unit, error)
        except _BAD_VALUES as error:
            refusal = Refusal(f"its inputs or attributes do not fit the op ({error!s:.200})", code="malformed-node")
        inputs = (
            [] if isinstance(unit, Loop) else [self._item(tensor) for tensor in unit.inputs if self._is_known(tensor)]
        )
        return self._failure(unit, refusal, failures_among(inputs))

    def _blame(self, unit: Unit, error: Exception) -> Refusal:
        if isinstance(unit, Loop):
            fault = "its nodes are not wired as a loop's are" if isinstance(error, KeyError) else None
        else:
            inputs = [self._item(tensor) if self._is_known(tensor) else None for tensor in unit.inputs]
            fault = fault_of(unit, inputs, error)
        if fault:
            return Refusal(fault, code="malformed-node")
        (bug,) = InternalError.from_exception(error).findings
        return Refusal(bug.message, bug.remedy, bug.code)

    def _label(self, unit: Unit) -> str:
        return f"{'loop' if isinstance(unit, Loop) else unit.op} {readable(self.prefix + unit.name)!r}"

    def _convert_node(self, node: TfNode, schedule: Schedule) -> Sequence[Item] | Failure:
        if node.op in V1_CONTROL_FLOW:
            return self._convert_control(node, schedule)
        inputs = []
        for tensor in node.inputs[:1] if node.op == "Print" else node.inputs:
            inputs.append(self._item(tensor))
        start = len(self.builder.sink)
        results = lower(self, node, inputs)
        if len(self.builder.sink) > start and not isinstance(results, Failure):
            _name_tensors(self.prefix + node.name, self.builder.sink[start:], results)
        return results

    def _convert_control(self, node: TfNode, schedule: Schedule) -> Sequence[Item] | Failure:
        if node.op == "Switch":
            return [self._item(node.inputs[0])] * 2
        if node.op == "Merge" and not is_loop_merge(node):
            live = schedule.live_inputs(node)
            if len({node.inputs[index] for index in live}) != 1:
                raise Refusal("no predicate tells its inputs apart" if live else "none of its inputs is ever computed")
            return [self._item(node.inputs[live[0]]), self.builder.int32(live[0])]
        if node in self.regions.exits:
            return self._leave_loop(node)
        raise Refusal("it belongs to a loop, and is used outside of it", "name the loop's Exit instead")

    def _convert_conditional(self, step: Conditional) -> None:
        targets = [(merge, port) for merge in step.merges for port in (0, 1)]

        def branch(truth: bool, builder: Builder, _given: list[Item]) -> list[Item]:
            return self._inner(builder, self.decided | {(step.predicate, truth)}).evaluate(targets)

        def convert() -> list[Item]:
            predicate = self._item(step.predicate)
            if isinstance(predicate, Value):
                predicate = self.builder.reshape(predicate, [])
            name = self.prefix + step.merges[0].name
            return conditional(self.builder, name, predicate, partial(branch, True), partial(branch, False))

        results = self._attempt(step.merges[0], convert)
        for index, merge in enumerate(step.merges):
            self._results[merge] = results if isinstance(results, Failure) else results[2 * index : 2 * index + 2]

    def _convert_loop(self, loop: Loop) -> Sequence[Item]:
        if len(loop.conditions) != 1:
            raise Refusal(f"it has {len(loop.conditions)} LoopCond nodes, not one", code="malformed-node")
        entered = {enter: self._item(enter.inputs[0]) for enter in loop.enters}
        starts, steps = [], []
        for slot, merge in enumerate(loop.merges):
            (first,) = (self.regions.origin(tensor)[0] for tensor in merge.inputs if tensor[0].op != "NextIteration")
            (following,) = (node for node, _ in merge.inputs if node.op == "NextIteration")
            starts.append(entered[first])
            steps.append(following.inputs[0])
            self._slots[merge] = slot

        def region(targets: list[Tensor], builder: Builder, given: list[Item]) -> list[Item]:
            inner = self._inner(builder, NO_GUARD)
            inner._results.update((enter, [item]) for enter, item in entered.items())
            inner._results.update((merge, [item]) for merge, item in zip(loop.merges, given, strict=True))
            return inner.evaluate(targets)

        def cond(builder: Builder, given: list[Item]) -> list[Item]:
            (item,) = region(loop.conditions[0].inputs, builder, given)
            return [as_predicate(builder, builder.reshape(item, [])) if isinstance(item, Value) else item]

        return while_loop(
            self.builder, self.prefix + loop.name, (self.prefix, loop), starts, cond, partial(region, steps)
        )

    def _leave_loop(self, node: TfNode) -> Sequence[Item] | Failure:
        results = self._lookup(self.regions.exits[node])
        if results is None or isinstance(results, Failure):
            return Failure(None, [results] if results else [])
        switch, port = self.regions.origin(node.inputs[0])
        variable = self.regions.origin(switch.inputs[0])[0] if switch.op == "Switch" and port == 0 else switch
        if variable.op == "Enter":
            return [self._item(variable.inputs[0])]
        if variable not in self._slots or variable is switch or self.regions.predicate(switch):
            raise Refusal("it does not come from the Switch of a loop variable", code="malformed-node")
        return [results[self._slots[variable]]]


def _name_tensors(name: str, made: list[Node], results: Sequence[Item]) -> None:
    """Only a node's results keep its name, so that a name means the same tensor in the graph and in the file."""
    first = results[0] if results else None
    ports: dict[int, int] = {}
    for node in made:
        for value in (*node.inputs, *node.outputs):
            if value is not first and value is not None and value.name == name:
                ports = ports or {id(item): port for port, item in reversed(list(enumerate(results)))}
                port = ports.get(id(value))
                value.name = f"{name}:{port}" if port else f"{name}/{'part' if value.data is None else 'const'}"
