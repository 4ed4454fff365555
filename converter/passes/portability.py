"""Rewrite what ONE would silently misread in a TFLite or circle model. Everything else stays as it is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from converter.building import indexing
from converter.building.builder import Size, shape_of
from converter.building.emitter import Session
from converter.building.failure import Refusal
from converter.building.verbatim import copy_of, empty_tensor
from converter.errors import Finding
from converter.ir import Graph, Module, Node, Value, compatible, is_static
from converter.ops import ShapeError
from converter.passes import kernels
from converter.passes.ignored_options import SUSPECTS, constant_shape, misread_part
from converter.passes.plain_values import make_plain
from converter.passes.rewriter import Site, rewrite


def rewrite_misread_ops(module: Module) -> Iterator[Finding]:
    """Yields an error for each op that cannot be rewritten."""
    for graph, label in module.graph_labels().items():
        problems: list[tuple[Node, str]] = []
        _rewrite_graph(graph, module.source_format != "tflite", problems)
        for node, problem in problems:
            message = f"ONE would misread {misread_part(node)}, and it cannot be rewritten: {problem}"
            yield Finding("misread-option", message, "error", label, node.label, "pass --exact to keep the op as it is")


def _rewrite_graph(graph: Graph, zero_copies: bool, problems: list[tuple[Node, str]]) -> None:
    misread = {node for node in graph.nodes if node.op in SUSPECTS and misread_part(node)}
    if not misread:
        return
    graph.values, session = graph.all_values(), Session(max_steps=1000 * len(misread))

    def rule(b: Site, node: Node, *_operands: Value) -> Value | None:
        try:
            result = _equivalent(b, node, zero_copies)
        except (Refusal, ShapeError, ValueError) as error:
            problems.append((node, str(error)))
            return None
        # The old result has a place in signatures and in the tensor table, so a node must still write it.
        return result if b.graph.nodes and b.graph.nodes[-1].outputs == [result] else _computed(b, result)

    untouched = set(graph.nodes) - misread
    rewrite(graph, dict.fromkeys(SUSPECTS, (rule,)), session, untouched)
    _drop_unused(graph, untouched | misread)
    while rewrite(graph, kernels.RULES, session, untouched | misread):
        _drop_unused(graph, untouched | misread)
    make_plain(graph, only_new=True)


def _computed(b: Site, value: Value) -> Value:
    return empty_tensor(b, value) if value.data is not None and not value.data.nbytes else copy_of(b, value)


def _drop_unused(graph: Graph, original: set[Node]) -> None:
    """A rewrite may build more than it needs. Only such new nodes go."""
    uses = Counter(value for node in graph.nodes for value in node.inputs) + Counter(graph.values)
    kept = []
    for node in reversed(graph.nodes):
        if node in original or any(uses[value] for value in node.outputs):
            kept.append(node)
        else:
            uses.subtract(node.inputs)
    graph.nodes = kept[::-1]


def _equivalent(b: Site, node: Node, zero_copies: bool) -> Value:
    x, *operands = (value for value in node.inputs if value is not None)
    (declared,) = node.outputs
    if x.is_quantized and (len((x.quantization or {}).get("scale", ())) > 1 or "details" in (x.quantization or {})):
        raise Refusal("its input is quantized along an axis")
    if x.dtype in ("INT4", "UINT4", "INT2") or (x.extra and "sparsity" in x.extra):
        raise Refusal("its input is packed or sparse")
    if node.op == "GATHER":
        (indices,) = operands
        result = indexing.gather_batched(b, x, indices, node.options.get("axis", 0), node.options["batch_dims"])
    elif node.op == "STRIDED_SLICE":
        result = indexing.strided_slice(b, x, operands, node.options)
    elif node.op == "RESHAPE":
        result = _reshape(b, x, constant_shape(node) or [], zero_copies)
    else:
        (size,) = operands
        result = indexing.resize_nearest(b, x, size, node.options.get("align_corners", False), half_pixel=True)
    if declared.shape and not compatible(result.shape, declared.shape):
        raise Refusal(f"the file declares {declared!r}, but the op gives {result!r}")
    return result


def _reshape(b: Site, x: Value, sizes: list[int], zero_copies: bool) -> Value:
    """A 0 means the input's dim in circle, and a size in TFLite."""
    if 0 not in shape_of(x) and (zero_copies or is_static(x.shape)):
        if any(size == 0 for size in sizes[len(shape_of(x)) :]):
            raise Refusal("the input has no such dim to copy")
        spelt: list[Size] = [size or b.dim(x, axis) for axis, size in enumerate(sizes)]
        return b.reshape(x, spelt)
    if -1 in sizes:
        raise Refusal("an empty shape leaves its -1 open")
    return empty_tensor(b, Value(x.name, x.dtype, tuple(sizes), None, x.quantization))
