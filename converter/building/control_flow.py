"""Build WHILE and IF from functions that build their subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace

from converter.building import lists
from converter.building.builder import Builder, rank_of, shape_of
from converter.building.failure import Failure, Refusal, failures_among
from converter.building.lists import TensorList
from converter.errors import UnsupportedError
from converter.ir import Node, Shape, Value, format_type
from converter.ir.types import widen
from converter.ops.dims import constant

Item = Value | TensorList | Failure
Region = Callable[[Builder, list[Item]], list[Item]]

MAX_NESTING = 64


def _child(b: Builder, name: str) -> Builder:
    depth, scope = 0, b.parent
    while scope:
        depth, scope = depth + 1, scope.parent
    if depth >= MAX_NESTING:
        raise UnsupportedError.of("limit", f"control flow is nested more than {MAX_NESTING} deep")
    return b.child(name)


def _tensor(item: Item) -> Value:
    tensor = item.tensor if isinstance(item, TensorList) else item
    assert isinstance(tensor, Value)
    return tensor


def _like(item: Item, tensor: Value) -> Item:
    return replace(item, tensor=tensor) if isinstance(item, TensorList) else tensor


def _input(b: Builder, like: Value, shape: Shape) -> Value:
    value = b.value(like.name, like.dtype, shape)
    value.quantization = like.quantization
    b.graph.inputs.append(value)
    return value


def _bind_captures(outer: Builder, graphs: Sequence[Builder]) -> list[Value]:
    """Give each graph an input for every outer value that any of them uses, and return those values."""
    captured = list(dict.fromkeys(value for graph in graphs for value in graph.captures))
    for graph in graphs:
        graph.graph.inputs += [graph.local(value) for value in captured]
    return captured


def _require_one_type(first: Item, second: Item, what: str) -> None:
    if type(first) is not type(second) and not (isinstance(first, Value) and isinstance(second, Value)):
        raise Refusal(f"{what} is a tensor in one place and a list in another")
    assert not isinstance(first, Failure) and not isinstance(second, Failure)
    if first.dtype != second.dtype:
        raise Refusal(f"{what} is both {first.dtype.lower()} and {second.dtype.lower()}", code="shape")


def _joined_shape(outer: Builder, first: Shape, second: Value, what: str) -> Shape:
    shape = widen(first, outer.forget_inner(second.shape))
    if shape is None:
        types = f"{format_type(second.dtype, first)} and {format_type(second.dtype, second.shape)}"
        raise Refusal(f"{what} is both {types}, but in circle its rank must be known and fixed", code="unknown-shape")
    return shape


def as_predicate(b: Builder, x: Value) -> Value:
    """TensorFlow's truth: a scalar that is not zero, or any other tensor that is not empty."""
    if rank_of(x):
        return b.less(0, b.product(b.dims(x)))
    return x if x.dtype == "BOOL" else b.binary("NOT_EQUAL", x, b.constant(b"", "STRING") if x.dtype == "STRING" else 0)


def conditional(b: Builder, name: str, predicate: Item, then: Region, otherwise: Region) -> list[Item]:
    """One IF, or only the live branch if the predicate is constant. The branches capture what they need."""
    if isinstance(predicate, Value) and (known := constant(predicate)) is not None:
        return (then if known.all() else otherwise)(b, [])
    branches = [_child(b, f"{name}/then"), _child(b, f"{name}/else")]
    pairs = list(zip(then(branches[0], []), otherwise(branches[1], []), strict=True))
    results: list[Item] = []
    computed: dict[int, Shape] = {}
    for index, pair in enumerate(pairs):
        if failed := failures_among([predicate, *pair]):
            results.append(Failure(None, failed))
        elif pair[0] is pair[1]:
            results.append(pair[0])
        else:
            what = f"result {index} of {name!r}"
            _require_one_type(*pair, what)
            sides = _stacked_alike(b, branches, pair)
            for branch, side in zip(branches, sides, strict=True):
                branch.graph.outputs.append(branch.local(_tensor(side)))
            computed[index] = _joined_shape(b, b.forget_inner(_tensor(sides[0]).shape), _tensor(sides[1]), what)
            results.append(sides[0])
    if computed:
        assert isinstance(predicate, Value)
        b.session.name = name
        node = Node("IF", [predicate, *_bind_captures(b, branches)], [])
        node.subgraphs = {"then": branches[0].graph, "else": branches[1].graph}
        outputs = b.node(node, [(_tensor(results[index]).dtype, shape) for index, shape in computed.items()])
        for index, output in zip(computed, outputs, strict=True):
            output.quantization = _tensor(results[index]).quantization
            results[index] = _like(results[index], output)
    return results


def _stacked_alike(b: Builder, branches: list[Builder], pair: tuple[Item, Item]) -> Sequence[Item]:
    """Two branches' lists as tensors. A blank one takes its elements' shape from the other."""
    first, second = pair
    if not isinstance(first, TensorList) or not isinstance(second, TensorList):
        return pair
    sides = [
        lists.stacked(branch, own, b.forget_inner(other.element))
        for branch, own, other in zip(branches, (first, second), (second, first), strict=True)
    ]
    declared = widen(b.forget_inner(first.declared), b.forget_inner(second.declared))
    unsized, uneven = any(side.unsized for side in sides), any(side.uneven for side in sides)
    return [replace(side, declared=declared, unsized=unsized, uneven=uneven) for side in sides]


@dataclass
class _Lessons:
    """What earlier rounds found out about a loop. Without this, nested loops would take exponential time."""

    open_dims: set[tuple[int, int]] = field(default_factory=set)
    invariant: set[int] = field(default_factory=set)
    varying: set[int] = field(default_factory=set)


class _Loop:
    """The body is built again and again, each time assuming less, until what it returns fits what it was given."""

    def __init__(
        self, b: Builder, name: str, key: Hashable, initial: Sequence[Item], invariant: Collection[int]
    ) -> None:
        self.b, self.name = b, name
        self.initial = list(initial)
        self.lessons: _Lessons = b.session.loops.setdefault(key, _Lessons(invariant=set(invariant)))
        self.failed: dict[int, Failure] = {}

    def is_carried(self, slot: int) -> bool:
        item = self.initial[slot]
        if slot in self.failed or slot in self.lessons.invariant or isinstance(item, Failure):
            return False
        return isinstance(item, Value) or item.tensor is not None

    def shape(self, slot: int) -> tuple[int, ...]:
        open_dims = self.lessons.open_dims
        return tuple(
            -1 if (slot, axis) in open_dims else dim for axis, dim in enumerate(shape_of(_tensor(self.initial[slot])))
        )

    def enter(self, role: str) -> tuple[Builder, list[Item]]:
        inner = _child(self.b, f"{self.name}/{role}")
        return inner, [
            _like(item, _input(inner, _tensor(item), self.shape(slot))) if self.is_carried(slot) else self.failed.get(slot, item)
            for slot, item in enumerate(self.initial)
        ]  # fmt: skip

    def settle(self, body: Region) -> tuple[Builder, list[Item]]:
        while True:
            inner, given = self.enter("body")
            returned = body(inner, given)
            if len(returned) != len(given):
                raise Refusal(f"its body takes {len(given)} values and returns {len(returned)}", code="shape")
            rounds = [
                (slot, before, after)
                for slot, (before, after) in enumerate(zip(given, returned, strict=True))
                if not isinstance(before, Failure) and not isinstance(after, Failure)
            ]
            for slot, before, after in rounds:
                _require_one_type(before, after, f"loop variable {slot}")
            # Each kind of lesson may undo the ones after it, so those wait for the next round.
            for learn in (self._learn_invariance, self._learn_shape, self._learn_list):
                if any([learn(inner, *entry) for entry in rounds]):  # noqa: C419  Every slot must learn.
                    self.failed.clear()
                    break
            else:
                if not self._learn_failures(returned):
                    return inner, returned

    def _learn_invariance(self, _inner: Builder, slot: int, before: Item, after: Item) -> bool:
        lessons = self.lessons
        if slot in lessons.invariant and after is not before:
            lessons.invariant.remove(slot)
            lessons.varying.add(slot)
            return True
        if after is before and self.is_carried(slot) and slot not in lessons.varying:
            lessons.invariant.add(slot)
            return True
        return False

    def _learn_shape(self, inner: Builder, slot: int, _before: Item, after: Item) -> bool:
        if not self.is_carried(slot):
            return False
        shape = self.shape(slot)
        tensor = _tensor(lists.stacked(inner, after, shape[1:]) if isinstance(after, TensorList) else after)
        joined = _joined_shape(self.b, shape, tensor, f"loop variable {slot}") or ()
        self.lessons.open_dims.update((slot, axis) for axis, dim in enumerate(joined) if dim == -1)
        return joined != shape

    def _learn_list(self, _inner: Builder, slot: int, before: Item, after: Item) -> bool:
        initial = self.initial[slot]
        if not isinstance(initial, TensorList) or not isinstance(after, TensorList) or after is before:
            return False
        if initial.tensor is None:
            self.initial[slot] = lists.stacked(self.b, initial, self.b.forget_inner(after.element))
        elif (after.uneven and not initial.uneven) or (after.unsized and not initial.unsized):
            self.initial[slot] = replace(
                initial, uneven=initial.uneven or after.uneven, unsized=initial.unsized or after.unsized
            )
        return self.initial[slot] is not initial

    def _learn_failures(self, returned: list[Item]) -> bool:
        new = {
            slot: item for slot, item in enumerate(returned) if isinstance(item, Failure) and slot not in self.failed
        }
        new = {slot: item for slot, item in new.items() if not isinstance(self.initial[slot], Failure)}
        if not new:
            return False
        # An op may have failed only because a tensor that is going to grow is still empty.
        carried = [slot for slot in range(len(returned)) if self.is_carried(slot)]
        if empty := {(slot, axis) for slot in carried for axis, dim in enumerate(self.shape(slot)) if dim == 0}:
            self.lessons.open_dims |= empty
        else:
            self.failed |= new
        return True


def while_loop(
    b: Builder,
    name: str,
    key: Hashable,
    initial: Sequence[Item],
    cond: Region,
    body: Region,
    invariant: Collection[int] = (),
) -> list[Item]:
    """One WHILE. `key` names the loop across rebuilds, and `invariant` guesses which variables never change."""
    loop = _Loop(b, name, key, initial, invariant)
    body_builder, returned = loop.settle(body)
    cond_builder, given = loop.enter("cond")
    (predicate,) = cond(cond_builder, given)
    results = [loop.failed.get(slot, item) for slot, item in enumerate(loop.initial)]
    for slot, (result, item) in enumerate(zip(results, returned, strict=True)):
        if failed := failures_among([predicate, result, item]):
            results[slot] = Failure(None, failed)
    carried = [slot for slot in range(len(results)) if loop.is_carried(slot)]
    if not carried or isinstance(predicate, Failure):
        return results
    b.session.name = name
    cond_builder.graph.outputs = [cond_builder.local(_tensor(predicate))]
    for slot in carried:
        item = returned[slot]
        item = lists.stacked(body_builder, item, loop.shape(slot)[1:]) if isinstance(item, TensorList) else item
        body_builder.graph.outputs.append(body_builder.local(_tensor(item)))
    captured = _bind_captures(b, [cond_builder, body_builder])
    body_builder.graph.outputs += body_builder.graph.inputs[len(carried) :]
    operands = [_tensor(loop.initial[slot]) for slot in carried] + captured
    shapes = [*map(loop.shape, carried), *(value.shape for value in captured)]
    node = Node("WHILE", list(operands), [], subgraphs={"cond": cond_builder.graph, "body": body_builder.graph})
    outputs = b.node(node, [(value.dtype, shape) for value, shape in zip(operands, shapes, strict=True)])
    for output, operand in zip(outputs, operands, strict=True):
        output.quantization = operand.quantization
    for slot, output in zip(carried, outputs, strict=False):
        results[slot] = _like(results[slot], output)
    return results
