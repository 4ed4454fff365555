"""A GraphDef's nodes, and those of its functions, linked by object."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from sys import intern
from typing import Any

from converter.building.failure import Refusal
from converter.errors import ConverterError, InvalidModelError, suggestion
from converter.formats.graphdef.reader import Parsed
from converter.importers.graphdef.attributes import Decoder
from converter.importers.graphdef.registry import Argument, definition
from converter.ir import Value

ARGUMENT = "_Arg"
_TYPE_ATTRIBUTES = ("out_type", "output_type", "out_idx", "index_type", "dtype", "Tidx", "shape_type")


def malformed(message: str, remedy: str = "") -> ConverterError:
    return InvalidModelError.of("malformed-graph", message, remedy)


class TfNode:
    """`node["strides"]` is an attribute's value, or TensorFlow's default for it."""

    __slots__ = (
        "_attribute_count",
        "_attributes",
        "_position",
        "constant",
        "controls",
        "graph",
        "inputs",
        "name",
        "op",
        "updated",
    )

    def __init__(
        self, graph: TfGraph, name: str, op: str, position: int | None = None, attribute_count: int = 0
    ) -> None:
        # Keeping each NodeDef alive, in place of its position, would slow down all of protobuf.
        self.graph, self.name, self._position = graph, name, position
        # The Ref variants differ only in passing a variable by reference.
        self.op = intern(op[3:] if op in _REFERENCE_OPS else op)
        self.inputs: list[Tensor] = []
        self.controls: list[TfNode] = []
        self._attributes: dict[str, Any] | None = None
        self._attribute_count = attribute_count
        # A Const is decoded once, however often its loop or function is built.
        self.constant: Value | None = None
        # For a call, the arguments whose new values follow its own results.
        self.updated: Sequence[int] = ()

    def with_inputs(self, inputs: list[Tensor]) -> TfNode:
        twin = TfNode(self.graph, self.name, self.op, self._position, self._attribute_count)
        twin.inputs, twin.controls = inputs, list(self.controls)
        return twin

    def callee(self, function: Any) -> TfGraph:
        """The body of a function that this node calls, given by name or as a NameAttrList."""
        if isinstance(function, str):
            return self.graph.library.body(function, self.attributes)
        bound = self.graph.bindings
        attributes = {entry.key: bound.get(entry.value.placeholder, entry.value) for entry in function.attr}
        return self.graph.library.body(function.name, attributes)

    @property
    def attributes(self) -> dict[str, Any]:
        """The AttrValue messages that the file gives, with a function's placeholders filled in."""
        if self._attributes is None:
            bound = self.graph.bindings
            given = {entry.key: entry.value for entry in self._entries()}
            self._attributes = (
                {key: bound.get(value.placeholder, value) for key, value in given.items()} if bound else given
            )
        return self._attributes

    def unknown_attributes(self) -> list[str]:
        """Most nodes are converted without a look at an attribute's value, which is slow to fetch."""
        known = definition(self.op)
        # An op with no optional attributes has them all, so their number tells whether it has others.
        if known is None or self._attribute_count == known.fixed_attribute_count:
            return []
        names = {entry.key for entry in self._entries()} if self._attributes is None else self._attributes.keys()
        return sorted(name for name in names - known.defaults.keys() if not name.startswith("_"))

    def forget_attributes(self) -> None:
        """They are large to keep, and are fetched again if they are needed."""
        self._attributes = None

    def _entries(self) -> Sequence[Any]:
        # protobuf slices a repeated field in half the time that it takes to iterate over it.
        return () if self._position is None else self.graph.protos[self._position].attr[:]

    def get(self, name: str, default: Any = None) -> Any:
        value = self.attributes.get(name)
        return default if value is None else self.graph.library.decoder.attribute(value)

    def __getitem__(self, name: str) -> Any:
        known = definition(self.op)
        if (value := self.attributes.get(name)) is not None:
            if known and not known.is_of_its_kind(name, value):
                raise Refusal(f"its attribute {name!r} is of the wrong kind", code="malformed-node")
            return self.graph.library.decoder.attribute(value)
        default = known.defaults.get(name) if known else None
        if default is None:
            raise Refusal(f"it has no attribute {name!r}", code="malformed-node")
        if isinstance(default, dict):
            return None if default["shape"] is None else tuple(default["shape"])
        is_type = type(default) is int and (name in _TYPE_ATTRIBUTES or name.startswith("T"))
        return self.graph.library.decoder.dtype(default) if is_type else default

    def results(self) -> list[Argument] | None:
        """The op's named results, each of which may be several tensors. None for an unknown op."""
        library = self.graph.library
        if self.op in library.functions:
            return library.results_of(self.op)
        known = definition(self.op)
        return known.outputs if known else None

    def types_of(self, argument: Argument) -> list[str]:
        if argument.sized_by and argument.sized_by == argument.type:
            return list(self.get(argument.sized_by, []))
        count = self.get(argument.sized_by, 1) if argument.sized_by else 1
        if isinstance(argument.type, int):
            dtype = self.graph.library.decoder.dtype(argument.type)
        else:
            try:
                dtype = self[argument.type]
            except Refusal:
                dtype = "INVALID"
        return [str(dtype)] * min(count if isinstance(count, int) else 0, 1 << 16)

    def output_types(self) -> list[str] | None:
        results = self.results()
        return None if results is None else [dtype for result in results for dtype in self.types_of(result)]

    def __repr__(self) -> str:
        return f"{self.op} {self.name!r}"


_REFERENCE_OPS = {f"Ref{op}" for op in ("Enter", "Exit", "Identity", "Merge", "NextIteration", "Switch")}

Tensor = tuple[TfNode, int]


def readable(name: str) -> str:
    """A node's name without the marks of the calls that it was inlined from, by TensorFlow or by us."""
    if "PartitionedCall" not in name and "_tfg_inlined_" not in name:
        return name
    return re.sub(r"(?<![^/])(Stateful)?PartitionedCall(_\d+)?/", "", name.partition("_tfg_inlined_")[0]) or name


def tensor_name(tensor: Tensor) -> str:
    return f"{tensor[0].name}:{tensor[1]}" if tensor[1] else tensor[0].name


class TfGraph:
    """The main graph, or a function's body."""

    def __init__(
        self,
        library: Library,
        protos: Sequence[Any],
        arguments: Iterable[str] = (),
        bindings: Mapping[str, Any] | None = None,
    ) -> None:
        self.library, self.protos, self.bindings = library, protos, bindings or {}
        self.arguments = {name: TfNode(self, name, ARGUMENT) for name in arguments}
        self.is_function = bindings is not None
        self.results: list[Tensor] = []
        # The arguments that may be a variable or a table.
        self.handles: list[TfNode] = []
        # By argument: the value of each handle that the function writes. By result: the argument that it passes on.
        self.updates: dict[int, Tensor] = {}
        self.forwarded: dict[int, int] = {}
        self.is_threaded = False
        self.nodes: dict[str, TfNode] = {}
        # Most nodes follow their sources, and are linked at once.
        postponed = []
        for position, proto in enumerate(protos):
            node, names = TfNode(self, proto.name, proto.op, position, len(proto.attr)), proto.input[:]
            if not self._link_to_earlier(node, names):
                postponed.append((node, names))
            if self.nodes.setdefault(node.name, node) is not node:
                raise malformed(f"two nodes are named {node.name!r}")
        # A cycle needs an edge that points forward.
        self.may_have_cycles = bool(postponed)
        # As the file has them. Most graphs need few of the passes that look for some op.
        self.ops = {node.op for node in self.nodes.values()}
        for node, names in postponed:
            node.inputs = [self.find(name) or self._missing(name) for name in names if name[:1] != "^"]
            # A control edge from a node that was pruned away orders nothing.
            controls = (self.nodes.get(name[1:]) or self.arguments.get(name[1:]) for name in names if name[:1] == "^")
            node.controls = [*filter(None, controls)]

    def _link_to_earlier(self, node: TfNode, names: list[str]) -> bool:
        """Only a bare name is sure to mean an argument, since a later node may have that name too."""
        for name in names:
            if name[:1] != "^" and (tensor := self.find(name)) and (tensor[0].op != ARGUMENT or ":" not in name):
                node.inputs.append(tensor)
            elif name[:1] == "^" and (source := self.nodes.get(name[1:])):
                node.controls.append(source)
            else:
                return False
        return True

    def find(self, name: str) -> Tensor | None:
        """The tensor `node`, `node:1`, or in a function `argument` or `node:result:1`."""
        if node := self.arguments.get(name) or self.nodes.get(name):
            return node, 0
        base, *port = name.split(":")
        node = self.nodes.get(base) or self.arguments.get(base)
        if node is None or len(port) > 2:
            return None
        index = int(port.pop()) if port[-1].isascii() and port[-1].isdigit() and len(port[-1]) < 10 else 0
        if not port:
            return node, index
        for result in node.results() or [Argument(port[0], 0, None)]:
            if result.name == port[0] and len(port) == 1:
                return node, index
            index += len(node.types_of(result))
        return None

    def _missing(self, name: str) -> Tensor:
        """Only an error if an output turns out to need it."""
        return TfNode(self, name, MISSING), 0

    def suggest(self, name: str) -> str:
        return suggestion(name.partition(":")[0], self.nodes)


MISSING = "_Missing"


class Library:
    """A GraphDef's functions, and how its attributes are to be read."""

    def __init__(self, parsed: Parsed, float32: bool = False) -> None:
        graph_def = parsed.message
        self.decoder = Decoder(parsed.lifted, float32)
        self.producer: int = graph_def.versions.producer or graph_def.version
        self.functions = {function.signature.name: function for function in graph_def.library.function}
        self._bodies: dict[tuple[Any, ...], TfGraph] = {}
        if not graph_def.node:
            raise malformed("the graph has no nodes")
        self._protos = graph_def.node
        self.size = len(graph_def.node) + sum(len(function.node_def) for function in self.functions.values())

    @cached_property
    def main(self) -> TfGraph:
        return self.new_main()

    def new_main(self) -> TfGraph:
        return TfGraph(self, self._protos)

    def results_of(self, name: str) -> list[Argument]:
        return [
            Argument(
                result.name,
                result.type_attr or result.type_list_attr or result.type,
                result.number_attr or result.type_list_attr,
            )
            for result in self.functions[name].signature.output_arg
        ]

    def body(self, name: str, attributes: Mapping[str, Any]) -> TfGraph:
        function = self.functions.get(name)
        if function is None:
            raise Refusal(f"the graph's library has no function {name!r}", code="malformed-node")
        signature = function.signature
        bindings = {entry.name: attributes.get(entry.name, entry.default_value) for entry in signature.attr}
        key = (name, *(value.SerializeToString() for value in bindings.values()))
        if key not in self._bodies:
            if any(item.number_attr or item.type_list_attr for item in (*signature.input_arg, *signature.output_arg)):
                raise Refusal(f"function {name!r} takes or returns a list of tensors as one argument")
            body = TfGraph(self, function.node_def, [argument.name for argument in signature.input_arg], bindings)
            returned = {entry.key: entry.value for entry in function.ret}
            names = [returned.get(result.name, f"result {result.name}") for result in signature.output_arg]
            body.results = [body.find(name) or body._missing(name) for name in names]
            body.handles = [
                body.arguments[item.name]
                for item in signature.input_arg
                if item.is_ref or item.type_attr or self.decoder.dtype(item.type) == "RESOURCE"
            ]
            self._bodies[key] = body
        return self._bodies[key]
