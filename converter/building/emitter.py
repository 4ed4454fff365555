"""Add ops to one graph: infer their types, fold constants, reuse repeated ops and capture outer values."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from math import prod
from typing import Any

import numpy as np

from converter.errors import UnsupportedError
from converter.ir import Constant, Graph, Module, Node, Shape, Value, is_static
from converter.ir.quantization import affine_of
from converter.ir.types import MAX_RANK, NUMPY_NAMES, WIDER, refine
from converter.ops import OPS, Op, ShapeError, infer
from converter.ops.dims import UNKNOWN, Array, constant, elements
from converter.ops.record import Options, ResultType

# A folded result may be this large, or as large as its operands together. A larger one stays an op.
FOLD_ELEMENTS = 1 << 16
_FOLD_WORK = 1 << 30
_WORK_PER_NEW_ELEMENT = 16
_PRODUCTS = ("FULLY_CONNECTED", "BATCH_MATMUL")
_PARTIAL_ELEMENTS = 64
_SHAPE_TYPES = ("INT32", "INT64")
_SHARED_BYTES = 1 << 10
MAX_DIM = (1 << 31) - 1
# Loops are built several times over and one node may become many ops, but not without bound.
_FREE_STEPS = 1_000_000
_STEPS_PER_NODE = 400
_PARTIAL_ARITHMETIC = ("ADD", "SUB", "MUL", "FLOOR_DIV", "MAXIMUM", "MINIMUM")


@dataclass(slots=True, eq=False, repr=False)
class Session:
    """What all the graphs of one model share while they are built."""

    # The number of nodes in the source, which bounds the work.
    size: int = 0
    # New values are named after the source node being converted, and new nodes remember it.
    name: str = ""
    origin: str | None = ""
    # Where each symbol was first seen: symbol -2 is entry 0.
    symbols: list[tuple[Value, int]] = field(default_factory=list)
    constants: dict[Hashable, Value] = field(default_factory=dict)
    # Large tables of indices, by the op that they were folded from: many nodes may ask for the same one.
    indices: dict[Hashable, list[Value]] = field(default_factory=dict)
    # What has been learnt about each loop, for when an outer loop's body is built again.
    loops: dict[Hashable, Any] = field(default_factory=dict)
    # What expansions work out once for the whole model.
    facts: dict[Hashable, Any] = field(default_factory=dict)
    # Whether a FakeQuant of an activation stays one node, from which `passes.int8` takes the range.
    keeps_ranges: bool = False
    steps: int = 0
    folded: int = 0

    @classmethod
    def for_module(cls, module: Module) -> Session:
        return cls(sum(len(graph.nodes) + 1 for graph in module.all_graphs()))

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _FREE_STEPS and self.steps > (most := _FREE_STEPS + _STEPS_PER_NODE * self.size):
            message = f"the graph takes more than {most:,} steps to convert: its calls or loops multiply"
            raise UnsupportedError.of("limit", message)


class Emitter:
    def __init__(
        self, session: Session, name: str = "", parent: Emitter | None = None, graph: Graph | None = None
    ) -> None:
        """It builds a new graph of that name, or appends to `graph`."""
        self.session, self.parent = session, parent
        self.graph = graph or Graph(name)
        self.sink = self.graph.nodes
        # Outer values, as the parent knows them, and the inputs that will stand for them here.
        self.captures: dict[Value, Value] = {}
        self._emitted: dict[Hashable, list[Value]] = {}
        # Emitted nodes that will run after those being emitted now, or not at all, so their results cannot be reused.
        self.unplaced: set[Node] = set()

    def value(self, name: str, dtype: str, shape: Shape) -> Value:
        return self.adopt(Value(name, dtype, shape))

    def adopt(self, value: Value) -> Value:
        """Make the value one of this graph's, with a new symbol for each dim of -1."""
        value.owner = self.graph
        if value.shape and -1 in value.shape:
            dims = list(value.shape)
            for axis, dim in enumerate(dims):
                if dim == -1:
                    dims[axis] = -2 - len(self.session.symbols)
                    self.session.symbols.append((value, axis))
            value.shape = tuple(dims)
        return value

    def add_output(self, name: str, value: Value) -> Value:
        """An IDENTITY node holds the output's place and name until the graph is finished."""
        self.session.name, self.session.origin = name, f"output {name!r}"
        self.graph.outputs += self.node(Node("IDENTITY", [value], []), [(value.dtype, value.shape)])
        return self.graph.outputs[-1]

    def forget_emitted(self) -> None:
        self._emitted.clear()

    def constant(self, content: Any, dtype: str | None = None) -> Value:
        array = np.asarray(content, NUMPY_NAMES[dtype] if dtype else None)
        if array.nbytes > _SHARED_BYTES or array.dtype.kind == "O":
            return Value.constant(self.session.name, array)
        key = (array.dtype.char, array.shape, array.tobytes())
        shared = self.session.constants
        return shared.get(key) or shared.setdefault(key, Value.constant(self.session.name, array))

    def sees(self, value: Value) -> bool:
        """Whether the value is computed here or in an enclosing graph."""
        scope: Emitter | None = self
        while value.owner and scope and scope.graph is not value.owner:
            scope = scope.parent
        return scope is not None

    def origin(self, dim: int) -> tuple[Value, int] | None:
        """A value in sight that has this symbol, and on which axis."""
        found = self.session.symbols[-2 - dim] if dim < -1 else None
        return found if found and self.sees(found[0]) else None

    def forget_inner(self, shape: Shape) -> Shape:
        """The shape without the symbols that are out of sight."""
        return shape and tuple(dim if dim >= 0 or self.origin(dim) else -1 for dim in shape)

    def local(self, value: Value) -> Value:
        """The value as this graph knows it. Constants need no capture: every graph gets them for itself."""
        if value.data is not None or self.parent is None or value.owner is self.graph:
            return value
        outer = self.parent.local(value)
        if outer not in self.captures:
            self.captures[outer] = Value(
                outer.name, outer.dtype, outer.shape, None, outer.quantization, owner=self.graph, partial=outer.partial
            )
        return self.captures[outer]

    def op(self, name: str, *operands: Value | None, **options: Any) -> Value:
        return self.ops(name, operands, options)[0]

    def ops(
        self,
        name: str,
        operands: Sequence[Value | None],
        options: Options,
        declared: Sequence[ResultType] = (),
        like: Sequence[Value] = (),
    ) -> list[Value]:
        """All results of an op.

        `declared` adds what the caller knows and the op's rule cannot. The results take the types and the quantization
        of the values in `like`.
        """
        record, inputs = OPS[name], list(operands)
        types = infer(name, inputs, options)
        for index, (dtype, shape) in enumerate(declared) if declared else ():
            types[index] = (dtype or types[index][0], refine(shape, types[index][1]))
        for index, model in enumerate(like) if like else ():
            types[index] = (model.dtype, types[index][1])
        for _, shape in types:
            if shape and (len(shape) > MAX_RANK or max(shape) > MAX_DIM):
                raise ShapeError(f"its result would have more than {MAX_RANK} dims, or a dim over {MAX_DIM}")
        present: list[Any] = [*filter(None, inputs)] if None in inputs else inputs
        stored = [value.quantization for value in like] if like else []
        if record.kind == "moves" and not like:
            stored = [present[record.data][0].quantization] * len(types)
        key: tuple[Hashable, ...] = (name, *inputs, repr(options) if options else None, *declared)
        if like:
            key += tuple((x.dtype, affine_of(x)) for x in like)
        if self.session.indices and key in self.session.indices:
            return list(self.session.indices[key])
        if not (like and any(stored)) and (folded := self.fold(record, present, options, types)):
            if types[0][0] in ("INT32", "BOOL") and folded[0].data and folded[0].data.nbytes > _SHARED_BYTES:
                self.session.indices[key] = list(folded)
            return folded
        may_be_shape = types and types[0][0] in _SHAPE_TYPES
        partials = self.evaluate_partly(record, present, options, types) if may_be_shape else None
        if partials and all(array.min(initial=0) > UNKNOWN for array in partials):
            return [self.constant(array, dtype) for array, (dtype, _) in zip(partials, types, strict=True)]
        results = self._emitted.get(key)
        if results is None or results[0].producer in self.unplaced or name.startswith("RANDOM"):
            results = self._emitted[key] = self.node(Node(name, inputs, [], options, {}, record.version), types)
            for result, known in zip(results, partials, strict=False) if partials else ():
                result.partial = known
            for result, quantization in zip(results, stored, strict=False) if stored else ():
                result.quantization = quantization
        return list(results)

    def typed(self, name: str, operands: list[Value | None], shape: Shape, like: Value) -> Value:
        """A quicker `ops`, for an op with no options and nothing to fold, whose result the caller knows in full."""
        if shape is None or 0 in shape:
            return self.ops(name, operands, {}, [(None, shape)], [like])[0]
        key = (name, *operands, like.dtype, affine_of(like))
        results = self._emitted.get(key)
        if results is None or results[0].producer in self.unplaced:
            results = self._emitted[key] = self.node(Node(name, operands, []), [(like.dtype, shape)])
            results[0].quantization = like.quantization
        return results[0]

    def node(self, node: Node, types: Sequence[ResultType]) -> list[Value]:
        """Add a node as it is, with new results of these types."""
        self.session.spend(1)
        node.origin = self.session.origin
        if self.parent:
            node.inputs = [value and self.local(value) for value in node.inputs]
        for dtype, shape in types:
            assert dtype is not None
            result = self.adopt(Value(self.session.name, dtype, shape))
            result.producer = node
            node.outputs.append(result)
        self.sink.append(node)
        return list(node.outputs)

    def cast(self, x: Value, dtype: str) -> Value:
        if x.dtype == dtype:
            return x
        source = produced_by(x, "CAST")
        # Widening loses nothing, so a second cast may start from the original.
        if source and (inner := source.inputs[0]) and x.dtype == WIDER.get(inner.dtype) and not inner.is_quantized:
            return self.cast(inner, dtype)
        return self.op("CAST", x, in_data_type=x.dtype, out_data_type=dtype)

    def fold(self, record: Op, operands: list[Value], options: Options, types: list[ResultType]) -> list[Value] | None:
        # An empty result is a constant whatever the operands are. Many kernels cannot compute one.
        may_be_empty = not types or 0 in (types[0][1] or ())
        if may_be_empty and all(shape and 0 in shape and min(shape) >= 0 and dtype for dtype, shape in types):
            quantization = operands[record.data][0].quantization if record.kind == "moves" else None
            return [Value(self.session.name, dtype or "", shape, Constant(b""), quantization) for dtype, shape in types]
        for value in operands:
            if value.data is None:
                return None
        if record.evaluate is None or options.get("fused_activation_function", "NONE") != "NONE":
            return None
        arrays = [constant(value) for value in operands]
        if any(array is None for array in arrays) or not all(is_static(shape) for _, shape in types):
            return None
        sizes = [prod(value.shape or ()) for value in dict.fromkeys(operands)]
        size = sum(prod(shape or ()) for _, shape in types)
        if size > max(FOLD_ELEMENTS, sum(sizes)) or any(dtype not in NUMPY_NAMES for dtype, _ in types):
            return None
        if size > FOLD_ELEMENTS:
            # A product costs far more than its size, and growth is what a small file could repeat without end.
            depth = max((operands[0].shape or (1,))[-2:]) if record.name in _PRODUCTS else 1
            work = size * depth + _WORK_PER_NEW_ELEMENT * max(size - max(sizes), 0)
            if self.session.folded + work > _FOLD_WORK:
                return None
            self.session.folded += work
        results = _evaluate(record, options, arrays, types)
        return results and [self.constant(array, dtype) for array, (dtype, _) in zip(results, types, strict=True)]

    def evaluate_partly(
        self, record: Op, operands: list[Value], options: Options, types: list[ResultType]
    ) -> list[Array] | None:
        """Carry the known elements of shape vectors through the ops that rearrange them."""
        if not all(starmap(is_small_integers, types)):
            return None
        if record.name == "SHAPE":
            return [np.array([dim if dim >= 0 else UNKNOWN + dim for dim in operands[0].shape or ()], np.int64)]
        moves = record.kind == "moves" or record.name == "CAST"
        if not (moves or record.name in _PARTIAL_ARITHMETIC) or not any(map(_is_partly_known, operands[record.data])):
            return None
        if not all(is_small_integers(value.dtype, value.shape) and not value.is_quantized for value in operands):
            return None
        arrays = [np.array(elements(value), np.int64).reshape(value.shape or ()) for value in operands]
        if any(((array > UNKNOWN) & (np.abs(array) > MAX_DIM)).any() for array in arrays):
            return None
        if record.name == "CAST":
            return [np.where(arrays[0] < UNKNOWN, arrays[0], arrays[0].astype(NUMPY_NAMES[types[0][0] or ""]))]
        if moves:
            data = range(len(arrays))[record.data]
            steering = [array for index, array in enumerate(arrays) if index not in data]
            return (
                None
                if any((array < UNKNOWN).any() for array in steering)
                else _evaluate(record, options, arrays, types)
            )
        if options.get("fused_activation_function", "NONE") != "NONE" or len(arrays) != 2:
            return None
        known = [np.where(array < UNKNOWN, 1, array).astype(NUMPY_NAMES[operands[0].dtype]) for array in arrays]
        results = _evaluate(record, options, known, types)
        unknown = (arrays[0] < UNKNOWN) | (arrays[1] < UNKNOWN)
        return results and [np.where(unknown, np.int64(UNKNOWN - 1), results[0].astype(np.int64))]


def produced_by(value: Value | None, *ops: str) -> Node | None:
    node = value and value.producer
    return node if node and node.op in ops else None


def is_small_integers(dtype: str | None, shape: Shape) -> bool:
    """Whether it might be a shape, whose elements are worth following."""
    return dtype in _SHAPE_TYPES and is_static(shape) and prod(shape or ()) <= _PARTIAL_ELEMENTS


def _is_partly_known(value: Value) -> bool:
    return value.data is not None or value.partial is not None


def _evaluate(record: Op, options: Options, arrays: Sequence[Any], types: list[ResultType]) -> list[Any] | None:
    """None where NumPy objects, as to an index out of range: that is for the runtime to report, if it gets there."""
    if record.evaluate is None:
        return None
    try:
        with np.errstate(all="ignore"):
            results = record.evaluate(options, *arrays)
        results = results if isinstance(results, list) else [results]
        kind = object if arrays[0].dtype.kind == "O" else None
        return [
            np.asarray(result, kind).reshape(shape or ()) for result, (_, shape) in zip(results, types, strict=True)
        ]
    except (IndexError, ValueError, TypeError):
        return None
