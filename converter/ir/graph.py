"""Values, nodes, graphs and modules. Everything is linked by object; names are only labels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from converter.errors import Finding, InvalidModelError, UnsupportedError
from converter.ir.constant import ArrayConstant, Constant
from converter.ir.types import NUMPY_NAMES, Shape, format_type

if TYPE_CHECKING:
    from numpy.typing import NDArray


# How the custom codes of TensorFlow's list ops begin in a TFLite file.
FLEX_LIST_OPS = ("FlexTensorList", "FlexEmptyTensorList")
_LONGEST_LABEL = 60


@cache
def _dtype_of(numpy_dtype: Any) -> str:
    return {numpy_name: dtype for dtype, numpy_name in NUMPY_NAMES.items()}[numpy_dtype.name]


class StoredShape(NamedTuple):
    """How a file spelt a shape. It is written back for as long as the value's shape is still `meaning`."""

    meaning: Shape
    shape: tuple[int, ...] | None
    signature: tuple[int, ...] | None


@dataclass(slots=True, eq=False, repr=False)
class Value:
    """A tensor: a graph input, a node's result, or a constant if it has `data`."""

    name: str
    dtype: str
    shape: Shape
    data: Constant | None = None
    # The schema's QuantizationParameters by field name.
    quantization: dict[str, Any] | None = None
    # The other Tensor fields that a file set, such as is_variable and sparsity. None says only has_rank.
    extra: dict[str, Any] | None = None
    stored_shape: StoredShape | None = None
    # The last three are set only while a graph is built or rewritten. A dim below -1 is then a symbol.
    producer: Node | None = None
    owner: Graph | None = None
    # What is known of a small integer tensor, such as a shape with one unknown dim.
    partial: NDArray[Any] | None = None

    @classmethod
    def constant(cls, name: str, array: NDArray[Any]) -> Value:
        return cls(name, _dtype_of(array.dtype), array.shape, ArrayConstant(array))

    def numpy(self) -> NDArray[Any]:
        """A constant's elements as stored, so not dequantized. Do not write to the array."""
        if self.data is None and not self.is_empty:
            raise InvalidModelError.of("not-constant", f"{self!r} is not a constant")
        if self.extra and self.extra.get("sparsity"):
            raise UnsupportedError.of("not-constant", f"{self!r} is stored sparse")
        return (self.data or Constant(b"")).numpy(self.dtype, self.stored_dims)

    @property
    def stored_dims(self) -> tuple[int, ...]:
        """The file's `shape` field, which has a sample size where a dim is unknown."""
        stored = self.stored_shape
        if stored and stored.meaning == self.shape:
            return stored.shape or ()
        shape = self.shape or ()
        return tuple(1 if dim < 0 else dim for dim in shape) if shape and min(shape) < 0 else shape

    @property
    def has_stand_in_dims(self) -> bool:
        """Whether the file gives a number for each unknown dim, and does not mark it as unknown."""
        stored, dims = self.stored_shape, tuple(max(dim, -1) for dim in self.shape or ())
        return -1 in dims and stored is not None and stored.meaning == dims and not stored.signature

    @property
    def is_empty(self) -> bool:
        return 0 in self.stored_dims

    @property
    def missing_index(self) -> int | None:
        """Set on the stand-in for a tensor that a file names but does not have. The importer has reported that."""
        return self.extra.get("missing") if self.extra else None

    @property
    def is_variable(self) -> bool:
        return bool(self.extra and self.extra.get("is_variable"))

    @property
    def is_quantized(self) -> bool:
        return bool(self.quantization and (self.quantization.get("scale") or self.quantization.get("details")))

    def __repr__(self) -> str:
        return f"{self.name!r}: {format_type(self.dtype, self.shape)}"


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """An operator, named as in the schema's BuiltinOperator. An omitted optional input is None."""

    op: str
    inputs: list[Value | None]
    outputs: list[Value]
    # Fields of the op's options table by name, with enums by name too. An absent field has its default.
    options: dict[str, Any] = field(default_factory=dict)
    # The graphs that it calls, by role: cond, body, then, else, init, decomposition ...
    subgraphs: dict[str, Graph] = field(default_factory=dict)
    version: int = 1
    custom_code: str | None = None
    # Set only where a file says which table it used.
    options_table: str | None = None
    # The other Operator fields that are set, such as custom_options and intermediates (a list of values).
    extra: dict[str, Any] = field(default_factory=dict)
    # For a node that we made, what in the source it stands for. None for the nodes of a file or of the user.
    origin: str | None = None

    @property
    def has_effects(self) -> bool:
        """Whether it may do more than compute its results. What it calls does not count."""
        for value in self.inputs:
            if value and value.extra and value.is_variable:
                return True
        return not self.outputs or (self.origin is None and self.op in ("CUSTOM", "DELEGATE"))

    @property
    def label(self) -> str:
        """The op and the name of its first result, for messages."""
        op = f"{self.op}({self.custom_code})" if self.custom_code else self.op
        name = self.outputs[0].name if self.outputs else ""
        # Converters join the names of all the ops that they fused. The first one tells them apart.
        if len(name) > _LONGEST_LABEL and ";" in name:
            name = name.partition(";")[0] + ";..."
        return f"{op} {name!r}" if name else op

    def __repr__(self) -> str:
        return f"<Node {self.label}>"


@dataclass(slots=True, eq=False, repr=False)
class Graph:
    """A subgraph. It is closed: outer values enter only as inputs. `nodes` is in execution order."""

    name: str = ""
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    # Fixes the order of tensors, and keeps those that nothing uses. A value that is missing here goes last.
    values: list[Value] = field(default_factory=list)
    # The other SubGraph fields that a file set.
    extra: dict[str, Any] = field(default_factory=dict)
    # Set on the empty stand-in for a subgraph that a file names but does not have.
    missing_index: int | None = None

    def all_values(self) -> list[Value]:
        """Every value, in the order of the file's tensor table."""
        found: list[Value | None] = [*self.values, *self.inputs]
        for node in self.nodes:
            found += node.inputs
            found += node.outputs
            if node.extra:
                found += node.extra.get("intermediates", ())
        found += self.outputs
        ordered = dict.fromkeys(found)
        ordered.pop(None, None)
        return list(ordered)  # type: ignore[arg-type]

    def drop_unused_values(self) -> None:
        listed, self.values = self.values, []
        self.values = list(filter(set(self.all_values()).__contains__, listed))

    def callees(self) -> Iterator[Graph]:
        return _called_by([self])

    def __repr__(self) -> str:
        return f"<Graph {self.name!r} of {len(self.nodes)} nodes>"


@dataclass(slots=True, eq=False)
class Signature:
    """An entry point, with its own names for a graph's inputs and outputs."""

    key: str
    graph: Graph
    inputs: list[tuple[str, Value]]
    outputs: list[tuple[str, Value]]
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True, eq=False, repr=False)
class Module:
    """A model. The first graph is the main one."""

    # Fixes the order of subgraphs. One that a node calls but that is missing here goes last.
    graphs: list[Graph]
    signatures: list[Signature] = field(default_factory=list)
    metadata: list[tuple[str, Constant]] = field(default_factory=list)
    # The schema's older list of unnamed metadata.
    metadata_buffers: list[Constant] = field(default_factory=list)
    description: str = ""
    # A zip archive of labels and vocabularies, stored after the model.
    attachment: bytes = b""
    # Accelerator code stored after the model, and the file offset at which the ops expect it.
    payload: tuple[int, Constant] | None = None
    # Store weights by offset even if the model is under 2 GiB.
    offset_buffers: bool = False
    # Model fields that are newer than our schema.
    extra: dict[str, Any] = field(default_factory=dict)
    source_format: str = ""
    # What the importer and the passes had to say. `validate` reports these too.
    findings: list[Finding] = field(default_factory=list)

    @property
    def main(self) -> Graph:
        return self.graphs[0]

    def all_graphs(self) -> list[Graph]:
        """Every graph, in the order of the file's subgraph table."""
        return with_callees(self.graphs)

    def all_nodes(self) -> Iterator[Node]:
        return (node for graph in self.all_graphs() for node in graph.nodes)

    def entries(self) -> list[Graph]:
        """The main graph, the signatures' graphs, and those that no node calls."""
        return self.entries_among(self.all_graphs())

    def entries_among(self, graphs: list[Graph]) -> list[Graph]:
        """For a caller that has `all_graphs()` already, which takes a pass over the nodes."""
        if len(graphs) == 1:
            return graphs
        called = set(_called_by(graphs))
        called.difference_update([self.main], (signature.graph for signature in self.signatures))
        return [graph for graph in graphs if graph not in called]

    def graph_labels(self) -> dict[Graph, str]:
        """Every graph, with the words by which a finding names it."""
        return {
            graph: f"subgraph {index} {graph.name!r}" if graph.name else f"subgraph {index}"
            for index, graph in enumerate(self.all_graphs())
        }

    def __repr__(self) -> str:
        return f"<Module of {len(self.all_graphs())} graphs>"


def _called_by(graphs: list[Graph]) -> Iterator[Graph]:
    """It follows a list that grows meanwhile."""
    return (callee for graph in graphs for node in graph.nodes if node.subgraphs for callee in node.subgraphs.values())


def with_callees(roots: Iterable[Graph]) -> list[Graph]:
    """The graphs, and after them all that they call."""
    graphs = list(roots)
    seen = set(graphs)
    for callee in _called_by(graphs):
        if callee not in seen and callee.missing_index is None:
            seen.add(callee)
            graphs.append(callee)
    return graphs


def callees_first(graphs: Sequence[Graph]) -> Iterator[Graph]:
    """The graphs and all that they call, each after its own callees."""
    seen = set()
    stack = [(graph, False) for graph in reversed(graphs)]
    while stack:
        graph, is_ready = stack.pop()
        if is_ready:
            yield graph
        elif graph not in seen:
            seen.add(graph)
            stack += [(graph, True), *((callee, False) for callee in graph.callees())]
