"""What WHILE and IF share: the things that cross a subgraph's boundary, and the tensors that carry them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from converter.building.builder import Builder, rank_of
from converter.building.failure import Failure, Refusal
from converter.building.list_state import TensorList
from converter.errors import UnsupportedError
from converter.ir import Value

Item = Value | TensorList | Failure
# Builds a subgraph from its inputs, and returns its results.
Region = Callable[[Builder, list[Item]], list[Item]]

MAX_NESTING = 64


def subgraph(b: Builder, name: str) -> Builder:
    depth, scope = 0, b.parent
    while scope:
        depth, scope = depth + 1, scope.parent
    if depth >= MAX_NESTING:
        raise UnsupportedError.of("limit", f"control flow is nested more than {MAX_NESTING} deep")
    return b.child(name)


def parts_of(item: Item) -> list[Value]:
    """Nothing for a failure, or for a list that is no tensor yet."""
    return [item] if isinstance(item, Value) else [] if isinstance(item, Failure) else item.parts


def with_parts(item: Item, parts: Sequence[Value]) -> Item:
    for new, old in zip(parts, parts_of(item), strict=True):
        new.quantization = old.quantization
    if isinstance(item, TensorList):
        return replace(item, tensor=parts[0], shapes=parts[1] if parts[1:] else None)
    return parts[0]


def bind_captures(graphs: Sequence[Builder]) -> list[Value]:
    """Give each graph an input for every outer value that any of them uses, and return those values."""
    captured = list(dict.fromkeys(value for graph in graphs for value in graph.captures))
    for graph in graphs:
        graph.graph.inputs += [graph.local(value) for value in captured]
    return captured


def require_one_type(first: Value | TensorList, second: Value | TensorList, what: str) -> None:
    if isinstance(first, Value) != isinstance(second, Value):
        raise Refusal(f"{what} is a tensor in one place and a list in another")
    if first.dtype != second.dtype:
        raise Refusal(f"{what} is both {first.dtype.lower()} and {second.dtype.lower()}", code="shape")


def as_predicate(b: Builder, x: Value) -> Value:
    """TensorFlow's truth: a scalar that is not zero, or any other tensor that is not empty."""
    if rank_of(x):
        return b.less(0, b.product(b.dims(x)))
    if x.dtype == "BOOL":
        return x
    return b.binary("NOT_EQUAL", x, b.constant(b"", "STRING") if x.dtype == "STRING" else 0)
