"""Give a TFLite or circle model other input shapes, and carry them through all of its subgraphs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from converter.building.builder import Builder
from converter.building.carried import Item
from converter.building.conditionals import conditional
from converter.building.emitter import Session
from converter.building.failure import Refusal
from converter.building.loops import while_loop
from converter.building.verbatim import agreed_types, inferred_types, replay
from converter.errors import ConverterError, Finding, InvalidModelError, OptionError, errors_among
from converter.ir import Graph, Module, Node, Shape, Value, compatible, format_type
from converter.ir.types import MAX_RANK, format_shape
from converter.ops import ShapeError
from converter.ops.dims import unknown_like
from converter.ops.record import ResultType

_STEPS_PER_NODE = 200
_CALLS = ("CALL", "STABLEHLO_COMPOSITE")
_LSTM_STATES = slice(18, 20)


def set_input_shapes(module: Module, shapes: Sequence[Sequence[int]]) -> None:
    """The shapes are for the main graph's inputs, in their order. Nothing changes if they do not fit."""
    main = module.main
    if len(shapes) != len(main.inputs):
        names = [value.name for value in main.inputs]
        raise OptionError.of("option", f"-s gives {len(shapes)} shapes for {len(names)} inputs: {names}")
    if any(len(shape) > MAX_RANK or not all(-1 <= dim < 1 << 31 for dim in shape) for shape in shapes):
        raise OptionError.of("option", f"{[list(shape) for shape in shapes]} are not shapes")
    if errors_among(module.findings):
        raise InvalidModelError(module.findings)
    propagation = _Propagation(module)
    builder = Builder(Session(max_steps=_STEPS_PER_NODE * sum(len(graph.nodes) + 1 for graph in module.all_graphs())))
    inputs = [
        builder.value(value.name, value.dtype, tuple(shape)) for value, shape in zip(main.inputs, shapes, strict=True)
    ]
    propagation.through(main, builder, list(inputs))
    for value, shape in propagation.shapes.items():
        value.shape = shape and tuple(max(dim, -1) for dim in shape)


class _Propagation:
    """Builds a throwaway copy of the model, and notes each value's shape in it. A loop's last round counts."""

    def __init__(self, module: Module) -> None:
        self.shapes: dict[Value, Shape] = {}
        self._labels = module.graph_labels()

    def through(self, graph: Graph, b: Builder, given: Sequence[Item]) -> list[Item]:
        if len(given) != len(graph.inputs):
            raise Refusal(f"{self._labels[graph]} takes {len(graph.inputs)} inputs, not {len(given)}")
        known: dict[Value | None, Value] = {}
        self._note(known, graph.inputs, given)
        for position, node in enumerate(graph.nodes):
            # A variable is in no graph's scope, so it gets a stand-in that is.
            operands = [known.get(value) or (value and _stand_in(b, value)) for value in node.inputs]
            try:
                self._note(known, node.outputs, self._results(b, node, operands))
            except (ShapeError, Refusal, ValueError, KeyError) as error:
                raise self._misfit(graph, f"op {position} {node.label}", str(error)) from None
        return [known.get(value) or _stand_in(b, value) for value in graph.outputs]

    def _note(self, known: dict[Value | None, Value], values: Sequence[Value], items: Sequence[Item]) -> None:
        for value, item in zip(values, items, strict=True):
            assert isinstance(item, Value)
            known[value] = item
            if value.data is None:
                self.shapes[value] = item.shape

    def _misfit(self, graph: Graph, where: str, cause: str) -> ConverterError:
        remedy = "the model has its sizes built in here; export it again with these shapes"
        return OptionError(
            [Finding("input-shapes", f"-s does not fit: {cause}", "error", self._labels[graph], where, remedy)]
        )

    def _results(self, b: Builder, node: Node, operands: list[Value | None]) -> Sequence[Item]:
        given = [operand for operand in operands if operand is not None]
        if node.op == "WHILE":
            cond, body = (partial(self.through, node.subgraphs[role]) for role in ("cond", "body"))
            return while_loop(b, node.label, node, given, cond, body)
        if node.op == "IF":
            then, otherwise = (partial(self._branch, node.subgraphs[role], given[1:]) for role in ("then", "else"))
            results = conditional(b, node.label, b.value("", "BOOL", ()), then, otherwise)
            # The branches must agree, so each declares what covers both.
            for branch in node.subgraphs.values():
                for value, item in zip(branch.outputs, results, strict=True):
                    if value not in branch.inputs:
                        self._note({}, [value], [item])
            return results
        if node.op in _CALLS:
            (callee,) = node.subgraphs.values()
            return self.through(callee, b, given)
        if node.op == "UNIDIRECTIONAL_SEQUENCE_LSTM" and given[0].shape:
            self._resize_states(node, given[0].shape[1 if node.options.get("time_major") else 0])
        return replay(b, node, operands, self._types(node, operands))

    def _branch(self, graph: Graph, operands: list[Value], b: Builder, _given: list[Item]) -> list[Item]:
        return self.through(graph, b, operands)

    def _resize_states(self, node: Node, batch: int) -> None:
        for state in node.inputs[_LSTM_STATES]:
            if state and state.shape and batch != state.shape[0]:
                if batch < 0:
                    raise ShapeError("its state needs a known batch size")
                self.shapes[state] = (batch, *state.shape[1:])

    def _types(self, node: Node, operands: list[Value | None]) -> list[ResultType]:
        inferred = inferred_types(node, operands)
        changed = [
            (old, new) for old, new in zip(node.inputs, operands, strict=True)
            if old and new and not _is_within(new.shape, old.shape)
        ]  # fmt: skip
        if not changed and all(shape is None for _, shape in inferred or ()):
            return agreed_types(node, inferred)
        if inferred is None:
            old, new = changed[0]
            change = f"its input was {format_type(old.dtype, old.shape)} and would be {format_shape(new.shape)}"
            raise ShapeError(f"{change}, and its results for that are unknown")
        return [
            (value.dtype, unknown_like(value.shape) if shape is None else shape)
            for value, (_, shape) in zip(node.outputs, inferred, strict=True)
        ]


def _stand_in(b: Builder, value: Value) -> Value:
    return value if value.data is not None else b.value(value.name, value.dtype, value.shape)


def _is_within(new: Shape, old: Shape) -> bool:
    """Whether every tensor of the new shape also has the old one."""
    return old is None or (
        new is not None and compatible(new, old) and all(a >= 0 or b < 0 for a, b in zip(new, old, strict=True))
    )
