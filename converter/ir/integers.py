"""What is known of sizes, counters and conditions without running a model. The limits use it, so it needs no NumPy."""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import reduce
from math import inf, prod

from converter.ir.graph import Node, Value
from converter.ir.options import fused_activation
from converter.ir.types import BITS, MAX_RANK, is_static

_CODES = {"INT32": ("i", 4), "INT64": ("q", 8)}
_MAX_SMALL_BYTES = 512
# Shapes and paddings are no longer than this.
_MAX_FOLLOWED = 16


def small_ints(value: Value | None) -> list[int] | None:
    """The elements of a constant of axes or sizes."""
    if value is None or value.data is None or value.dtype not in _CODES:
        return None
    code, size = _CODES[value.dtype]
    if value.data.nbytes % size or value.data.nbytes > _MAX_SMALL_BYTES:
        return None
    return list(memoryview(value.data.read()).cast("B").cast(code)) if value.data.nbytes else []  # type: ignore[call-overload]


class Unknown:
    __slots__ = ("least", "most")

    def __init__(self, least: float, most: float) -> None:
        self.least, self.most = least, most


class Term:
    """`offset + factor * unknown`. A truth is 0 or 1. It is never changed."""

    __slots__ = ("factor", "offset", "unknown")

    def __init__(self, offset: int, factor: int = 0, unknown: Unknown | None = None) -> None:
        self.offset, self.factor, self.unknown = offset, factor, unknown

    @classmethod
    def at_least(cls, least: float = -inf, most: float = inf) -> Term:
        return cls(0, 1, Unknown(least, most))

    @property
    def exact(self) -> int | None:
        return None if self.unknown else self.offset

    @property
    def least(self) -> float:
        if self.unknown is None:
            return self.offset
        return self.offset + self.factor * (self.unknown.least if self.factor > 0 else self.unknown.most)

    @property
    def most(self) -> float:
        if self.unknown is None:
            return self.offset
        return self.offset + self.factor * (self.unknown.most if self.factor > 0 else self.unknown.least)

    def fits(self, bits: int) -> bool:
        bound, unknown = 1 << bits - 1, self.unknown
        if unknown and (bound < abs(unknown.least) < inf or bound < abs(unknown.most) < inf):
            return False
        return abs(self.offset) <= bound >= abs(self.factor)

    def plus(self, other: Term) -> Term:
        if self.unknown and other.unknown and self.unknown is not other.unknown:
            return Term.at_least(self.least + other.least, self.most + other.most)
        factor = self.factor + other.factor
        return Term(self.offset + other.offset, factor, (self.unknown or other.unknown) if factor else None)

    def minus(self, other: Term) -> Term:
        return self.plus(Term(-other.offset, -other.factor, other.unknown))

    def times(self, other: Term) -> Term:
        if self.unknown and other.unknown:
            return Term.at_least(self.least * other.least if min(self.least, other.least) >= 0 else -inf)
        term, scale = (self, other.offset) if self.unknown else (other, self.offset)
        return Term(term.offset * scale, term.factor * scale, term.unknown if scale else None)


def _less(x: Term, y: Term) -> Term:
    gap = y.minus(x)
    return Term(1) if gap.least > 0 else Term(0) if gap.most <= 0 else Term.at_least(0, 1)


def _not(x: Term) -> Term:
    return Term.at_least(0, 1) if x.unknown else Term(1 - x.offset)


def _and(x: Term, y: Term) -> Term:
    return Term(0) if 0 in (x.exact, y.exact) else y if x.exact == 1 else x if y.exact == 1 else Term.at_least(0, 1)


def _equal(x: Term, y: Term) -> Term:
    return _and(_not(_less(x, y)), _not(_less(y, x)))


def _extreme(pick: Callable[[float, float], float], x: Term, y: Term) -> Term:
    least = pick(x.least, y.least)
    return Term.at_least(least, pick(x.most, y.most)) if x.unknown or y.unknown else Term(int(least))


def _floor_div(x: Term, y: Term) -> Term:
    if y.unknown or y.offset <= 0:
        return Term.at_least(0 if min(x.least, y.least) >= 0 else -inf)
    ends = (end if abs(end) == inf else end // y.offset for end in (x.least, x.most))
    return Term.at_least(*ends) if x.unknown else Term(x.offset // y.offset)


_UNARY: dict[str, Callable[[Term], Term]] = {"NEG": Term(0).minus, "LOGICAL_NOT": _not}
_BINARY: dict[str, Callable[[Term, Term], Term]] = {
    "ADD": Term.plus,
    "SUB": Term.minus,
    "MUL": Term.times,
    "FLOOR_DIV": _floor_div,
    "FLOOR_MOD": lambda _x, y: Term.at_least(0 if y.least > 0 else -inf),
    "MAXIMUM": lambda x, y: _extreme(max, x, y),
    "MINIMUM": lambda x, y: _extreme(min, x, y),
    "LESS": _less,
    "GREATER": lambda x, y: _less(y, x),
    "LESS_EQUAL": lambda x, y: _not(_less(y, x)),
    "GREATER_EQUAL": lambda x, y: _not(_less(x, y)),
    "EQUAL": _equal,
    "NOT_EQUAL": lambda x, y: _not(_equal(x, y)),
    "LOGICAL_AND": _and,
    "LOGICAL_OR": lambda x, y: _not(_and(_not(x), _not(y))),
}


def _count(value: Value) -> int:
    """The number of elements, if they are worth following."""
    if value.dtype not in ("INT32", "INT64", "BOOL") or (value.quantization and value.is_quantized):
        return 0
    count = 1 if value.shape == () else prod(value.shape or ()) if is_static(value.shape) else 0
    return count if count <= _MAX_FOLLOWED else 0


class Integers:
    """The elements of small integer and bool tensors, each as a term. A sum of unknowns is taken not to overflow."""

    def __init__(self, empty_axes: Callable[[Value], Container[int]] = lambda _value: range(MAX_RANK)) -> None:
        self._terms: dict[Value, list[Term]] = {}
        self._empty_axes = empty_axes

    def of(self, value: Value | None) -> list[Term]:
        """Nothing for a tensor of another kind."""
        if value is None:
            return []
        if value not in self._terms:
            is_truth = value.dtype == "BOOL" and value.data is not None and _count(value)
            known = [*map(bool, value.data.read())] if is_truth and value.data else small_ints(value)
            self.assume(value, [*map(Term, known or ())])
        return self._terms[value]

    def one(self, value: Value | None) -> Term:
        terms = self.of(value)
        return terms[0] if len(terms) == 1 else Term.at_least()

    def assume(self, value: Value, terms: list[Term]) -> None:
        """Nothing is known of the value unless there is a term for each element."""
        count = _count(value)
        is_known = len(terms) == count
        for term in terms if is_known else ():
            is_known &= term.fits(BITS[value.dtype])
        if not is_known:
            terms = [Term.at_least(0 if value.dtype == "BOOL" else -inf) for _ in range(count)]
        self._terms[value] = terms

    def follow(self, node: Node) -> None:
        for value in node.outputs:
            if _count(value):
                is_plain = not fused_activation(node)
                self.assume(value, self._result(node) if node.inputs and is_plain and not node.outputs[1:] else [])

    def _result(self, node: Node) -> list[Term]:
        op, result, x = node.op, node.outputs[0], node.inputs[0]
        operands = [self.of(value) for value in node.inputs]
        if x is None:
            return []
        if op == "SHAPE":
            dims, empty = enumerate(x.shape or ()), self._empty_axes(x)
            return [Term(dim) if dim >= 0 else Term.at_least(int(axis not in empty)) for axis, dim in dims]
        if op in ("RESHAPE", "SQUEEZE", "EXPAND_DIMS") or (op == "CAST" and result.dtype != "BOOL"):
            return operands[0]
        if op in ("CONCATENATION", "PACK"):
            is_in_order = len(result.shape or ()) == 1 or not node.options.get("axis")
            return [term for terms in operands for term in terms] if is_in_order else []
        if op in _UNARY:
            return [*map(_UNARY[op], operands[0])]
        if op in _BINARY and len(operands) == 2:
            left, right = operands
            if len(left) != len(right) or len(left) != _count(result):
                left, right = (terms * _count(result) if len(terms) == 1 else terms for terms in operands)
            return [*map(_BINARY[op], left, right)]
        if op == "FILL" and len(operands) == 2:
            return operands[1] * _count(result)
        if op == "REDUCE_PROD" and operands[0]:
            return [reduce(Term.times, operands[0])]
        return _picked(node, operands) if len(x.shape or ()) == 1 else []


def _picked(node: Node, operands: list[list[Term]]) -> list[Term]:
    """What a slice or a GATHER takes from a vector."""
    terms, options = operands[0], node.options
    numbers = [term.exact for bound in operands[1:] for term in bound]
    places = [number for number in numbers if number is not None]
    if places != numbers:
        return []
    if node.op == "GATHER":
        return [terms[place] for place in places if 0 <= place < len(terms)]
    if node.op == "SLICE" and len(places) == 2:
        return terms[places[0] :][: _count(node.outputs[0])]
    if node.op == "STRIDED_SLICE" and len(places) == 3 and places[2]:
        is_plain = not options.get("ellipsis_mask") and not options.get("new_axis_mask")
        start = None if options.get("begin_mask", 0) & 1 else places[0]
        return terms[start :: places[2]][: _count(node.outputs[0])] if is_plain else []
    return []
