"""A target is a table of what it takes, and short predicates for what does not fit a column."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeVar

from converter.ir import Graph, Module, Node, Value
from converter.targets.operands import DATA_OPERAND, is_constant, odd_tensors, operand
from converter.targets.operands import data as data_operand

# WRONG is other values or corrupt memory, and STOPS an error or a crash. MAY_STOP is that in some builds or runs, and
# MAY_BE_WRONG is other values after some optimizations, at some sizes. Neither of those is a reason to refuse a model.
Effect = Literal["wrong", "stops", "may stop", "may be wrong"]
WRONG: Effect = "wrong"
STOPS: Effect = "stops"
MAY_STOP: Effect = "may stop"
MAY_BE_WRONG: Effect = "may be wrong"

FIX_SHAPES = "fix the input shapes with -s"

# Most limits are about something that most models lack. One that `needs` a trait is tried only on a model that has it.
# `odd_tensors` says which tensors are odd. An odd shape has an unknown rank, an unknown dim or a 0.
Trait = Literal["odd tensor", "odd shape"]
ODD_TENSOR: Trait = "odd tensor"
ODD_SHAPE: Trait = "odd shape"
# None is what the other limits need.
Traits = frozenset[Trait | None]
ALL_TRAITS: Traits = frozenset((None, ODD_TENSOR, ODD_SHAPE))

_Fact = TypeVar("_Fact")
_Function = TypeVar("_Function", bound=Callable[..., Any])
_words = cache(str.split)


class Limit(NamedTuple):
    target: str
    # Expansions name the causes that they remove.
    cause: str
    effect: Effect
    # Follows the target's name. It names no tensor, so that hits can be counted together.
    text: str
    code: str
    # What the user can do if no expansion helps.
    remedy: str = ""
    # Its way round changes the model's structure, so a default conversion leaves it to `--target`.
    is_on_request: bool = False
    needs: Trait | None = None

    def __str__(self) -> str:
        return f"{self.target} {self.text}"


class Hit(NamedTuple):
    """A place where a limit applies: a node, a tensor, or both."""

    limit: Limit
    graph: Graph
    node: Node | None = None
    value: Value | None = None


Place = tuple[Graph, Node | None, Value | None]
# Whether a node hits a limit, and that limit, or a function that says which one.
NodeTest = tuple[Callable[[Node], object], Limit | Callable[[Node], Limit]]


class Survey:
    """A module as the limits that reach beyond one op see it."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.graphs = module.all_graphs()
        self.entries = module.entries_among(self.graphs)
        self.nodes: dict[Graph, dict[str, list[Node]]] = {graph: {} for graph in self.graphs}
        # For each op, the graphs that have it.
        self.ops: dict[str, list[Graph]] = {}
        for graph, by_op in self.nodes.items():
            for node in graph.nodes:
                if node.op in by_op:
                    by_op[node.op].append(node)
                else:
                    by_op[node.op] = [node]
                    self.ops.setdefault(node.op, []).append(graph)
        self.values = {graph: graph.all_values() for graph in self.graphs}
        values = [*chain.from_iterable(self.values.values())]
        self.odd_tensors = odd_tensors(values)
        has_odd_shape = any(shape is None or min(shape, default=1) < 1 for shape in {value.shape for value in values})
        self.traits: Traits = frozenset(
            (None, ODD_TENSOR if self.odd_tensors else None, ODD_SHAPE if has_odd_shape else None)
        )
        self._facts: dict[Callable[[Survey], Any], Any] = {}

    def each(self, ops: str) -> Iterator[tuple[Graph, Node]]:
        if not (names := [*filter(self.ops.__contains__, _words(ops))]):
            return iter(())
        graphs = self.ops[names[0]] if len(names) == 1 else self.graphs
        return ((graph, node) for graph in graphs for op in names for node in self.nodes[graph].get(op, ()))

    def once(self, analysis: Callable[[Survey], _Fact]) -> _Fact:
        """An analysis that several limits share."""
        if analysis not in self._facts:
            self._facts[analysis] = analysis(self)
        fact: _Fact = self._facts[analysis]
        return fact


class Target:
    """What one consumer of circle files accepts. The columns are keyed by op, and operands are named by position."""

    def __init__(
        self,
        name: str,
        # Every op that it has, with the types of data that it takes. An empty set allows any.
        ops: Mapping[str, frozenset[str]],
        # None allows any.
        tensor_types: frozenset[str] | None = None,
        # The lowest and highest rank of the data.
        ranks: Mapping[str, tuple[int, int]] | None = None,
        constant_operands: Mapping[str, tuple[int, ...]] | None = None,
        int32_operands: Mapping[str, tuple[int, ...]] | None = None,
        # The fewest inputs, with omitted ones counted.
        input_slots: Mapping[str, int] | None = None,
        # Options that it reads as if they were not set.
        ignored_options: Mapping[str, tuple[str, ...]] | None = None,
        # Set for the runtime that defines what each op means. It has all ops, its table is of unquantized types, and
        # it judges only the nodes that we made: a file's own nodes mean what it makes of them.
        is_reference: bool = False,
    ) -> None:
        self.name, self.ops, self.tensor_types, self.is_reference = name, ops, tensor_types, is_reference
        self.ranks, self.input_slots, self.ignored_options = ranks or {}, input_slots or {}, ignored_options or {}
        self.constant_operands, self.int32_operands = constant_operands or {}, int32_operands or {}
        self.node_limits: list[tuple[list[str], Limit, Callable[[Node], object]]] = []
        self.tensor_limits: list[tuple[Limit, Callable[[Value], object]]] = []
        self.graph_limits: list[tuple[frozenset[str], Limit, Callable[[Survey], Iterable[Place]]]] = []
        self._tests: dict[tuple[str, Traits], list[NodeTest]] = {}

    def _limit(self, cause: str, effect: Effect, text: str, code: str = "", **more: Any) -> Limit:
        return Limit(
            self.name,
            cause,
            effect,
            text,
            code or ("target-values" if effect in (WRONG, MAY_BE_WRONG) else "target-operand"),
            **more,
        )

    def limit(self, ops: str, cause: str, effect: Effect, text: str, **more: Any) -> Callable[[_Function], _Function]:
        """Register a predicate on a node of these ops. It sees only nodes that have their data operand and a result."""

        def register(applies: _Function) -> _Function:
            self.node_limits.append((ops.split(), self._limit(cause, effect, text, **more), applies))
            self._tests.clear()
            return applies

        return register

    def tensor_limit(self, cause: str, effect: Effect, text: str, **more: Any) -> Callable[[_Function], _Function]:
        """Register a predicate that holds only for odd tensors. It hits each node that has the tensor."""

        def register(applies: _Function) -> _Function:
            self.tensor_limits.append((self._limit(cause, effect, text, **more), applies))
            return applies

        return register

    def graph_limit(
        self, ops: str, cause: str, effect: Effect, text: str, **more: Any
    ) -> Callable[[_Function], _Function]:
        """Register a function from a Survey to the places that hit the limit. With `ops`, it needs one of them."""

        def register(find: _Function) -> _Function:
            self.graph_limits.append((frozenset(ops.split()), self._limit(cause, effect, text, **more), find))
            return find

        return register

    def takes(self, op: str, dtype: str) -> bool:
        types = self.ops.get(op)
        if types is None:
            return self.is_reference
        return (not types or dtype in types) and (self.tensor_types is None or dtype in self.tensor_types)

    def lacks_type(self, dtype: str) -> Limit:
        return self._limit("tensor-type", STOPS, f"has no {dtype.lower()} tensors", "target-dtype")

    def tests(self, op: str, traits: Traits = ALL_TRAITS) -> list[NodeTest]:
        """The columns and the predicates for one op."""
        if op not in self.ops and not self.is_reference:
            return [(lambda _node: True, self._limit("op", STOPS, f"has no {op}", "target-op"))]
        if (op, traits) not in self._tests:
            limits = [*self._columns(op), *((limit, applies) for ops, limit, applies in self.node_limits if op in ops)]
            types = [self._type_test(op)] if self.ops.get(op) else []
            self._tests[op, traits] = types + [(applies, limit) for limit, applies in limits if limit.needs in traits]
        return self._tests[op, traits]

    def _type_test(self, op: str) -> NodeTest:
        types, position = self.ops[op], DATA_OPERAND.get(op, 0)

        def applies(node: Node) -> bool:
            data = node.inputs[position]
            return data is not None and data.dtype not in types and not (self.is_reference and data.is_quantized)

        @cache
        def for_type(dtype: str) -> Limit:
            if self.tensor_types and dtype not in self.tensor_types:
                return self.lacks_type(dtype)
            code = "dtype" if self.is_reference else "target-dtype"
            return self._limit("dtype", STOPS, f"has no {op} for {dtype.lower()}", code)

        return applies, lambda node: for_type(data_operand(node).dtype)

    def _columns(self, op: str) -> Iterator[tuple[Limit, Callable[..., object]]]:
        if slots := self.input_slots.get(op):
            yield self._limit("slots", STOPS, f"needs {slots} inputs for {op}"), lambda node: len(node.inputs) < slots
        for name in self.ignored_options.get(op, ()):
            limit = self._limit("option", WRONG, f"ignores {name} of {op}", "target-option")
            yield limit, lambda node, name=name: node.options.get(name)
        for at in self.constant_operands.get(op, ()):
            text = f"needs input {at} of {op} to be constant"
            limit = self._limit("constant", STOPS, text, "target-constant", remedy=FIX_SHAPES)
            yield limit, lambda node, at=at: (value := operand(node, at)) and not is_constant(value)
        for at in self.int32_operands.get(op, ()):
            limit = self._limit("int32", STOPS, f"needs input {at} of {op} to be int32", "target-dtype")
            yield limit, lambda node, at=at: (value := operand(node, at)) and value.dtype != "INT32"
        if op in self.ranks:
            (lowest, highest), position = self.ranks[op], DATA_OPERAND.get(op, 0)
            allowed = str(lowest) if lowest == highest else f"{lowest} to {highest}"
            yield (
                self._limit("rank", STOPS, f"needs a rank of {allowed} for {op}", "target-rank"),
                lambda node: (shape := node.inputs[position].shape) is not None and not lowest <= len(shape) <= highest,
            )


def by_op(rows: Mapping[str, _Fact]) -> dict[str, _Fact]:
    """Each key of `rows` is a list of ops."""
    return {op: fact for ops, fact in rows.items() for op in ops.split()}


def op_types(rows: Mapping[str, str]) -> dict[str, frozenset[str]]:
    """`rows` maps a list of types to a list of ops."""
    return {op: frozenset(types.split()) for types, ops in rows.items() for op in ops.split()}
