"""Add ops to one graph: infer their types, fold constants, reuse repeated ops and capture outer values."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, Protocol

import numpy as np

from converter.building.failure import Refusal
from converter.errors import UnsupportedError
from converter.ir import Constant, Graph, Node, Shape, Value, is_static
from converter.ir.types import MAX_RANK, NUMPY_NAMES, refine
from converter.ops import OPS, Op, ShapeError, infer
from converter.ops.dims import UNKNOWN, Array, constant, elements
from converter.ops.record import Options, ResultType

# A folded result may be this large, or as large as its operands together. A larger one stays an op.
FOLD_ELEMENTS = 1 << 16
_FOLD_WORK = 1 << 30
_WORK_PER_NEW_ELEMENT = 16
_PRODUCTS = ("FULLY_CONNECTED", "BATCH_MATMUL")
_PARTIAL_ELEMENTS = 64
_SHARED_BYTES = 1 << 10
MAX_DIM = (1 << 31) - 1
MAX_STEPS = 5_000_000

# Where a kernel lacks a type, the op is computed in the next one, which holds all of its values.
_WIDER = {
    **dict.fromkeys(("BOOL", "INT8", "UINT8", "INT16", "UINT16"), "INT32"),
    **dict.fromkeys(("FLOAT16", "BFLOAT16"), "FLOAT32"),
    "UINT32": "INT64",
}
_INDEX_SOURCES = ("ARG_MAX", "ARG_MIN", "SHAPE", "WHERE")
_PARTIAL_ARITHMETIC = ("ADD", "SUB", "MUL", "FLOOR_DIV", "MAXIMUM", "MINIMUM")


@dataclass(slots=True, eq=False, repr=False)
class Traced(Value):
    """A value that knows where it came from."""

    owner: Emitter | None = None
    producer: Node | None = None
    # What is known of a small integer tensor, such as a shape with one unknown dim.
    partial: Array | None = None


@dataclass(slots=True)
class Session:
    """What all the graphs of one model share while they are built."""

    # New values are named after this, the source node being converted.
    name: str = ""
    # Where each symbol was first seen: symbol -2 is entry 0.
    symbols: list[tuple[Traced, int]] = field(default_factory=list)
    constants: dict[Hashable, Value] = field(default_factory=dict)
    # What has been learnt about each loop, for when an outer loop's body is built again.
    loops: dict[Hashable, Any] = field(default_factory=dict)
    steps: int = 0
    max_steps: int = MAX_STEPS
    folded: int = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.max_steps:
            message = f"the graph takes more than {self.max_steps:,} steps to convert: its calls or loops multiply"
            raise UnsupportedError.of("limit", message)


class Sink(Protocol):
    def append(self, node: Node, /) -> None: ...


class Emitter:
    def __init__(self, session: Session, name: str = "", parent: Emitter | None = None) -> None:
        self.session, self.parent = session, parent
        self.graph = Graph(name)
        self.sink: Sink = self.graph.nodes
        # Outer values, as the parent knows them, and the inputs that will stand for them here.
        self.captures: dict[Value, Value] = {}
        self._emitted: dict[Hashable, list[Value]] = {}

    def value(self, name: str, dtype: str, shape: Shape) -> Traced:
        """A new value, with a new symbol for each dim of -1."""
        value = Traced(name, dtype, shape, owner=self)
        if shape and -1 in shape:
            dims = list(shape)
            for axis, dim in enumerate(dims):
                if dim == -1:
                    dims[axis] = -2 - len(self.session.symbols)
                    self.session.symbols.append((value, axis))
            value.shape = tuple(dims)
        return value

    def constant(self, content: Any, dtype: str | None = None) -> Value:
        array = np.asarray(content, NUMPY_NAMES[dtype] if dtype else None)
        if array.nbytes > _SHARED_BYTES or array.dtype.kind == "O":
            return Value.constant(self.session.name, array)
        key = (array.dtype.char, array.shape, array.tobytes())
        shared = self.session.constants
        return shared.get(key) or shared.setdefault(key, Value.constant(self.session.name, array))

    def sees(self, value: Value) -> bool:
        """Whether the value is computed here or in an enclosing graph."""
        owner = getattr(value, "owner", None)
        scope: Emitter | None = self
        while owner and scope and scope is not owner:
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
        if value.data is not None or self.parent is None or getattr(value, "owner", None) is self:
            return value
        outer = self.parent.local(value)
        if outer not in self.captures:
            partial = getattr(outer, "partial", None)
            inner = Traced(outer.name, outer.dtype, outer.shape, None, outer.quantization, owner=self, partial=partial)
            self.captures[outer] = inner
        return self.captures[outer]

    def op(self, name: str, *operands: Value | None, **options: Any) -> Value:
        return self.ops(name, operands, options)[0]

    def ops(
        self, name: str, operands: Sequence[Value | None], options: Options, declared: Sequence[ResultType] = ()
    ) -> list[Value]:
        """All results of an op. `declared` adds what the caller knows and the op's rule cannot."""
        record, inputs = OPS[name], list(operands)
        types = infer(name, inputs, options)
        for index, (dtype, shape) in enumerate(declared):
            types[index] = (dtype or types[index][0], refine(shape, types[index][1]))
        for _, shape in types:
            if shape and (len(shape) > MAX_RANK or max(shape) > MAX_DIM):
                raise ShapeError(f"its result would have more than {MAX_RANK} dims, or a dim over {MAX_DIM}")
        present = [value for value in inputs if value is not None]
        if folded := self._fold(record, present, options, types):
            return folded
        data = [value for value in inputs[record.data] if value is not None]
        if name == "CAST" and "UINT64" in (data[0].dtype, types[0][0]):
            raise Refusal("CAST has no kernel for uint64", code="dtype")
        if record.dtypes and data and data[0].dtype not in record.dtypes and not data[0].is_quantized:
            return self._in_another_type(record, inputs, options, declared, data)
        partials = self.evaluate_partly(record, present, options, types)
        if partials and all(array.min(initial=0) > UNKNOWN for array in partials):
            return [self.constant(array, dtype) for array, (dtype, _) in zip(partials, types, strict=True)]
        key = (name, *inputs, repr(options) if options else None, *declared)
        if key not in self._emitted or name.startswith("RANDOM"):
            results = self._emitted[key] = self.node(Node(name, inputs, [], options, version=record.version), types)
            for index, result in enumerate(results):
                assert isinstance(result, Traced)
                result.partial = partials[index] if partials else None
                if record.kind == "moves":
                    result.quantization = data[0].quantization
        return list(self._emitted[key])

    def node(self, node: Node, types: Sequence[ResultType]) -> list[Value]:
        """Add a node as it is, with new results of these types."""
        self.session.spend(1)
        if self.parent:
            node.inputs = [value and self.local(value) for value in node.inputs]
        for dtype, shape in types:
            assert dtype is not None
            result = self.value(self.session.name, dtype, shape)
            result.producer = node
            node.outputs.append(result)
        self.sink.append(node)
        return list(node.outputs)

    def cast(self, x: Value, dtype: str) -> Value:
        if x.dtype == dtype:
            return x
        source = produced_by(x, "CAST")
        # Widening loses nothing, so a second cast may start from the original.
        if source and (inner := source.inputs[0]) and x.dtype in (_WIDER.get(inner.dtype), _wider_int(inner.dtype)):
            return self.cast(inner, dtype)
        return self.op("CAST", x, in_data_type=x.dtype, out_data_type=dtype)

    def _fold(self, record: Op, operands: list[Value], options: Options, types: list[ResultType]) -> list[Value] | None:
        # An empty result is a constant whatever the operands are. Many kernels cannot compute one.
        if all(shape and 0 in shape and min(shape) >= 0 and dtype for dtype, shape in types):
            quantization = operands[record.data][0].quantization if record.kind == "moves" else None
            return [Value(self.session.name, dtype or "", shape, Constant(b""), quantization) for dtype, shape in types]
        if record.evaluate is None or any(value.data is None for value in operands):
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
        if any(dtype not in ("INT32", "INT64") or not _is_small(shape) for dtype, shape in types):
            return None
        if record.name == "SHAPE":
            return [np.array([dim if dim >= 0 else UNKNOWN + dim for dim in operands[0].shape or ()], np.int64)]
        moves = record.kind == "moves" or record.name == "CAST"
        if not (moves or record.name in _PARTIAL_ARITHMETIC) or not any(map(_is_partly_known, operands[record.data])):
            return None
        if any(value.dtype not in ("INT32", "INT64") or not _is_small(value.shape) for value in operands):
            return None
        arrays = [np.array(elements(value), np.int64).reshape(value.shape or ()) for value in operands]
        if any(((array > UNKNOWN) & (np.abs(array) > MAX_DIM)).any() for array in arrays):
            return None
        if record.name == "CAST":
            return [np.where(arrays[0] < UNKNOWN, arrays[0], arrays[0].astype(NUMPY_NAMES[options["out_data_type"]]))]
        if moves:
            data = range(len(arrays))[record.data]
            steering = [array for index, array in enumerate(arrays) if index not in data]
            return (
                None
                if any((array < UNKNOWN).any() for array in steering)
                else _evaluate(record, options, arrays, types)
            )
        known = [np.where(array < UNKNOWN, 1, array).astype(NUMPY_NAMES[operands[0].dtype]) for array in arrays]
        results = _evaluate(record, options, known, types)
        unknown = (arrays[0] < UNKNOWN) | (arrays[1] < UNKNOWN)
        return results and [np.where(unknown, np.int64(UNKNOWN - 1), results[0].astype(np.int64))]

    def _in_another_type(
        self,
        record: Op,
        inputs: list[Value | None],
        options: Options,
        declared: Sequence[ResultType],
        data: list[Value],
    ) -> list[Value]:
        dtype, supported = data[0].dtype, record.dtypes or ()
        other = _WIDER.get(dtype)
        if dtype == "INT64" and all(map(fits_int32, data)) and record.name not in ("POW", "SQUARED_DIFFERENCE"):
            other = "INT32"
        elif (
            other not in supported and dtype in ("INT8", "UINT8", "INT16", "UINT16") and _selects_elements(record.name)
        ):
            other = "FLOAT32"
        if other is None or other not in supported:
            remedy = "pass --float32" if dtype == "FLOAT64" else ""
            raise Refusal(f"{record.name} has no kernel for {dtype.lower()}", remedy, "dtype")
        original = infer(record.name, inputs, options)
        inputs[record.data] = [value and self.cast(value, other) for value in inputs[record.data]]
        results = self.ops(record.name, inputs, options, declared)
        return [self.cast(result, kind or result.dtype) for result, (kind, _) in zip(results, original, strict=True)]


def produced_by(value: Value | None, *ops: str) -> Node | None:
    node: Node | None = getattr(value, "producer", None)
    return node if node and node.op in ops else None


def fits_int32(value: Value) -> bool:
    """Whether an int64 is sure to be small: a small constant, an index, or a widened int32."""
    if (array := constant(value)) is not None:
        return bool(np.abs(array.astype(float)).max(initial=0) <= MAX_DIM)
    node: Node | None = getattr(value, "producer", None)
    while node and node.op in OPS and OPS[node.op].kind == "moves" and OPS[node.op].data == slice(0, 1):
        node = getattr(node.inputs[0], "producer", None)
    if node and node.op == "CAST":
        return node.options["in_data_type"] == "INT32" or _WIDER.get(node.options["in_data_type"]) == "INT32"
    return node is not None and node.op in _INDEX_SOURCES


def _wider_int(dtype: str) -> str | None:
    return "INT64" if dtype == "INT32" else None


def _selects_elements(op: str) -> bool:
    """Small integers are exact in float32, so an op that only picks among them may use it."""
    return op in ("RELU", "RELU6", "MAX_POOL_2D", "RESIZE_NEAREST_NEIGHBOR")


def _is_small(shape: Shape) -> bool:
    return is_static(shape) and prod(shape or ()) <= _PARTIAL_ELEMENTS


def _is_partly_known(value: Value) -> bool:
    return value.data is not None or getattr(value, "partial", None) is not None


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
