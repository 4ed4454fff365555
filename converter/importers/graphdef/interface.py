"""Which tensors are a graph's inputs and outputs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import filterfalse

from converter.building.failure import Refusal
from converter.errors import OptionError
from converter.importers.graphdef.attributes import is_tensor_type
from converter.importers.graphdef.nodes import Tensor, TfGraph, TfNode, readable
from converter.importers.graphdef.regions import OPENERS, Regions
from converter.importers.graphdef.variable_edges import LOOPS, OPTIMIZERS, VARIABLES
from converter.ir import Shape

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_PIVOTS = ("Identity", "Switch", "NoOp")
_FREEZING_LEFTOVER = "unused_control_flow_input"
_SOURCES = (*PLACEHOLDERS, "Const", "PlaceholderWithDefault")
_BOOKKEEPING = ("Assign", "Save", "Restore", "TensorArray", "VarIsInitialized", "Apply", "ResourceApply")
_ARRAY_READS = ("Read", "Gather", "Concat", "Size", "Pack")
_FIRST_OUTPUT_ONLY = ("Merge", "FusedBatchNorm", "_FusedBatchNorm", "TensorArrayConcat", "TensorListConcat")
_SAVER_INPUT = "saver_filename"
_GRADIENT = re.compile(r"(^|/)gradients(_\d+)?/")
# Up to this version of GraphDef, an empty shape on a placeholder meant an unknown rank.
_LAST_AMBIGUOUS_PRODUCER = 21


def find_tensor(graph: TfGraph, name: str, flag: str) -> Tensor:
    tensor = graph.find(name) or _find_inlined(graph, name)
    if tensor is None:
        remedy = graph.suggest(name) or "`circleconv dump --summary` lists the likely inputs and outputs"
        raise OptionError.of("unknown-name", f"{flag}: the graph has no tensor {name!r}", remedy)
    types = tensor[0].output_types()
    if types is not None and tensor[1] >= len(types):
        raise OptionError.of("unknown-name", f"{flag}: {tensor[0]!r} has {len(types)} outputs, so there is no {name!r}")
    return tensor


def _find_inlined(graph: TfGraph, name: str) -> Tensor | None:
    """Messages shorten such names, so the short form is a name too, if it fits only one node."""
    short, colon, port = name.partition(":")
    found = [full for full in graph.nodes if readable(full) == short]
    return graph.find(found[0] + colon + port) if len(found) == 1 else None


def declared_type(tensor: Tensor) -> tuple[str | None, Shape]:
    """What the node itself says of a tensor, with no inference."""
    node, port = tensor
    try:
        types, recorded = node.output_types() or [], node.get("_output_shapes", [])
        shape = node.get("shape") if node.op.startswith("Placeholder") else None
    except Refusal:
        return None, None
    if not isinstance(shape, tuple) or (
        shape == () and node.op == "Placeholder" and node.graph.library.producer <= _LAST_AMBIGUOUS_PRODUCER
    ):
        shape = None
    if shape is None and isinstance(recorded, list) and port < len(recorded) and isinstance(recorded[port], tuple):
        shape = recorded[port]
    return types[port] if port < len(types) and types[port] != "INVALID" else None, shape


def variable_type(variable: TfNode) -> tuple[str, Shape]:
    shape = variable.get("shape")
    is_ambiguous = variable.op == "Variable" or variable.graph.library.producer <= _LAST_AMBIGUOUS_PRODUCER
    return str(variable["dtype"]), shape if isinstance(shape, tuple) and (shape or not is_ambiguous) else None


def placeholders(
    graph: TfGraph, outputs: Collection[Tensor], pinned: Collection[Tensor], spare: bool = False
) -> list[Tensor]:
    """Those that the outputs are computed from, in the order of the file. `spare` adds those that nothing reads."""
    pending = [tensor[0] for tensor in outputs if tensor not in pinned]
    needed = set(pending)
    for node in pending:
        sources = node.inputs
        if node.controls:
            # A predicate reaches a branch of constants through control edges alone.
            sources = sources + [(source, 0) for source in node.controls if source.op in _PIVOTS]
        for source, _ in filterfalse(pinned.__contains__, sources) if pinned else sources:
            if source not in needed:
                needed.add(source)
                pending.append(source)
    found = [node for node in graph.nodes.values() if node.op in PLACEHOLDERS and (node, 0) not in pinned]
    if spare and not needed.issuperset(found):
        read = {source for node in graph.nodes.values() for source, _ in node.inputs}
        unread = [node for node in found if node not in read and not node.name.startswith(_FREEZING_LEFTOVER)]
        needed.update(node for node in unread if declared_type((node, 0))[1] is not None)
    return [(node, 0) for node in found if node in needed]


def likely_outputs(graph: TfGraph) -> list[Tensor]:
    """The results that nothing uses, without the loose ends that loops, conditionals and savers leave."""
    nodes = list(graph.nodes.values())
    nodes = nodes if graph.ops.isdisjoint(VARIABLES) else _without_training(nodes)
    used = {source for node in nodes for source, _ in node.inputs}
    used.update([source for node in nodes if node.controls for source in node.controls])
    regions = Regions([] if graph.ops.isdisjoint(OPENERS) else nodes)
    predicates = {regions.predicate(node) for node in nodes if node.op == "Switch"} if regions.nodes else ()

    def loop_of(node: TfNode) -> object:
        is_tap = node.op == "Identity" and node.inputs and node.inputs[0][0].op in LOOPS
        return node.inputs[0][0] if is_tap else regions.exits.get(node)

    productive: set[object] = set()
    if regions.exits or not graph.ops.isdisjoint(LOOPS):
        readers = (node for node in nodes if node.op != "Identity")
        productive = {*map(loop_of, used), *(x for node in readers for x, _ in node.inputs if x.op in LOOPS)}
    found: list[Tensor] = []
    for node in nodes:
        if node in used or node in regions.frames or regions.guard(node) or _is_bookkeeping(node):
            continue
        if (loop := loop_of(node)) and (loop in productive or _is_hidden_counter(node)):
            continue
        is_pivot = predicates and node.op == "Identity" and _is_pivot(node) and regions.origin((node, 0)) in predicates
        if node.op == "Switch" or is_pivot:
            continue
        types = node.output_types()
        types = ["FLOAT32"] if types is None else types[:1] if node.op.startswith(_FIRST_OUTPUT_ONLY) else types
        found += [(node, port) for port, dtype in enumerate(types) if is_tensor_type(dtype) or dtype == "INVALID"]
    return [tensor for tensor in found if tensor[0].op not in _SOURCES] or found


def _without_training(nodes: list[TfNode]) -> list[TfNode]:
    """In a graph with variables, only what is computed from a placeholder, and not for a gradient or a write."""
    users: dict[TfNode, list[TfNode]] = defaultdict(list)
    for node in nodes:
        for source in {*(source for source, _ in node.inputs), *(s for s in node.controls if s.op in _PIVOTS[:2])}:
            users[source].append(node)

    def downstream(sources: list[TfNode]) -> set[TfNode]:
        found = set(sources)
        for node in sources:
            new = [user for user in users[node] if user not in found]
            found.update(new)
            sources += new
        return found

    kept = downstream([node for node in nodes if node.op in PLACEHOLDERS and node.name != _SAVER_INPUT])
    if any(node.op.startswith(OPTIMIZERS) for node in nodes):
        kept -= downstream([node for node in nodes if _GRADIENT.search(node.name)])
        # A loss leaves these behind, for its gradients and for checks that were found needless.
        kept -= {node for node in kept if node.op == "Shape" and kept.isdisjoint(users[node])}
    return [node for node in nodes if node in kept and not node.op.endswith("Summary")] or nodes


def _is_bookkeeping(node: TfNode) -> bool:
    is_read = node.op.startswith(tuple(f"TensorArray{verb}" for verb in _ARRAY_READS))
    return (
        node.op.endswith("Summary") or "AssertGuard/" in node.name or (node.op.startswith(_BOOKKEEPING) and not is_read)
    )


def _is_pivot(identity: TfNode) -> bool:
    """A user may well ask for a predicate, so only tf.cond's own copy of it is left out."""
    return identity.name.rpartition("/")[2] == "pred_id"


def _is_hidden_counter(tap: TfNode) -> bool:
    """tf.while_loop puts a counter and its limit before the user's variables."""
    loop, port = tap.inputs[0]
    return loop.op in LOOPS and port < 2 < len(loop.inputs) and "_num_original_outputs" in loop.attributes
