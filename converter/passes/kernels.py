"""Replace the ops that luci or onert lacks, or computes wrongly, with exact equivalents that both have.

This runs last, so that the other passes see each op in its simplest form.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from math import prod

from converter.building import indexing
from converter.building.builder import rank_of, shape_of
from converter.building.emitter import FOLD_ELEMENTS
from converter.ir import Node, Value, is_static
from converter.ops.dims import ints
from converter.ops.network import same_padding
from converter.passes.rewriter import RuleBook, Site

RULES = RuleBook()

_MAX_RANK = 4
# erfc(z) = t * exp(-z * z + p(t)) with t = 1 / (1 + z / 2), to a relative error of 1.2e-7; highest power first.
_ERFC_TERMS = (
    0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807,
    -0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223,
)  # fmt: skip
# erf(x) / x as a series in x * x, for where 1 - erfc(x) would cancel.
_ERF_TERMS = (0.00522397762, -0.0268661706, 0.112837917, -0.376126389, 1.12837917)


def _polynomial(b: Site, x: Value, terms: Sequence[float]) -> Value:
    total = b.add(b.mul(x, terms[0]), terms[1])
    for term in terms[2:]:
        total = b.add(b.mul(total, x), term)
    return total


@RULES.on("ERF", "ERFC")
def _error_function(b: Site, node: Node, x: Value) -> Value:
    size, square = b.op("ABS", x), b.mul(x, x)
    t = b.div(1, b.add(b.mul(size, 0.5), 1))
    tail = b.mul(t, b.op("EXP", b.sub(_polynomial(b, t, _ERFC_TERMS), square)))
    if node.op == "ERFC":
        return b.select(b.less(x, 0), b.sub(2, tail), tail)
    far = b.select(b.less(x, 0), b.sub(tail, 1), b.sub(1, tail))
    return b.select(b.less(size, 0.3), b.mul(x, _polynomial(b, square, _ERF_TERMS)), far)


def _mirrored(b: Site, x: Value) -> Value:
    """Reverses the order of values, and is its own inverse. Unlike NEG, it cannot overflow an integer."""
    return b.op("LOGICAL_NOT", x) if x.dtype == "BOOL" else b.op("NEG", x) if x.dtype == "FLOAT32" else b.sub(-1, x)


@RULES.on("CEIL")
def _ceil(b: Site, _node: Node, x: Value) -> Value:
    return _mirrored(b, b.op("FLOOR", _mirrored(b, x)))


@RULES.on("SIGN")
def _sign(b: Site, _node: Node, x: Value) -> Value:
    return b.select(b.less(0, x), 1, b.select(b.less(x, 0), -1, x))


@RULES.on("REDUCE_MIN", "REDUCE_ALL")
def _mirrored_reduction(b: Site, node: Node, x: Value, axes: Value) -> Value:
    opposite = "REDUCE_MAX" if node.op == "REDUCE_MIN" else "REDUCE_ANY"
    return _mirrored(b, b.op(opposite, _mirrored(b, x), axes, **node.options))


@RULES.on("MAXIMUM")
def _integer_maximum(b: Site, _node: Node, x: Value, y: Value) -> Value | None:
    return _mirrored(b, b.minimum(_mirrored(b, x), _mirrored(b, y))) if x.dtype == "INT32" else None


@RULES.on("LOGICAL_AND", "LOGICAL_OR")
def _broadcasting_logic(b: Site, node: Node, x: Value, y: Value) -> Value | None:
    """luci takes the result's shape from the first operand."""
    if x.shape == node.outputs[0].shape or x.shape == y.shape:
        return None
    return b.cast(b.binary("MUL" if node.op == "LOGICAL_AND" else "ADD", b.int32(x), b.int32(y)), "BOOL")


@RULES.on("DIV", "FLOOR_MOD")
def _integer_division(b: Site, node: Node, x: Value, y: Value) -> Value | None:
    if x.dtype != "INT32":
        return None
    quotient = b.binary("FLOOR_DIV", x, y)
    remainder = b.sub(x, b.mul(quotient, y))
    if node.op == "FLOOR_MOD":
        return remainder
    rounded_down = b.binary("LOGICAL_AND", b.less(quotient, 0), b.binary("NOT_EQUAL", remainder, 0))
    return b.add(quotient, b.int32(rounded_down))


@RULES.on("TILE")
def _integer_tile(b: Site, _node: Node, x: Value, counts: Value) -> Value | None:
    known = ints(counts)
    if x.dtype not in ("INT32", "BOOL") or known is None:
        return None
    for axis, count in enumerate(known):
        x = x if count == 1 else indexing.repeat_axis(b, x, axis, b.int32(count))
    return x


@RULES.on("PAD", "PADV2")
def _pad_by_joining(b: Site, _node: Node, x: Value, amounts: Value, content: Value | None = None) -> Value | None:
    known = ints(amounts)
    if known is None or x.shape is None or (x.dtype == "FLOAT32" and len(x.shape) <= _MAX_RANK):
        return None
    for axis in range(len(x.shape)):
        sizes = b.dims(x)
        before, after = (
            [b.fill([*sizes[:axis], amount, *sizes[axis + 1 :]], content or 0, x.dtype)] if amount else []
            for amount in known[2 * axis : 2 * axis + 2]
        )
        x = b.concat([*before, x, *after], axis)
    return x


@RULES.on("SUM", "MEAN", "REDUCE_MAX", "REDUCE_PROD", "REDUCE_ANY")
def _low_rank_reduction(b: Site, node: Node, x: Value, axes: Value) -> Value | None:
    known, keep = ints(axes), node.options["keep_dims"]
    if known is None or x.shape is None or len(x.shape) < _MAX_RANK:
        return None
    if len(x.shape) == _MAX_RANK:
        # onert drops the reduced dims of a rank-4 tensor only for these axes.
        is_fine = keep or known in ([3], [1, 2]) or len(known) > 2
        return None if is_fine else b.squeeze(b.op(node.op, x, axes, keep_dims=True), known)
    runs = [
        (is_gone, [b.dim(x, axis) for axis in run]) for is_gone, run in groupby(range(rank_of(x)), known.__contains__)
    ]
    if len(runs) > _MAX_RANK:
        return None
    merged = b.reshape(x, [b.product(sizes) for _, sizes in runs])
    reduced = b.reduce(node.op, merged, [axis for axis, (is_gone, _) in enumerate(runs) if is_gone], True)
    return b.reshape(
        reduced, [1 if axis in known else size for axis, size in enumerate(b.dims(x)) if keep or axis not in known]
    )


@RULES.on(
    "MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE", "SELECT_V2", "LOGICAL_AND", "LOGICAL_OR",
    "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL",
)  # fmt: skip
def _flat_elementwise(b: Site, node: Node, *operands: Value) -> Value | None:
    shape = node.outputs[0].shape
    if shape is None or len(shape) <= _MAX_RANK:
        return None
    whole = next((b.shape(operand) for operand in operands if operand.shape == shape), None)
    if whole is None:
        aligned = [[b.int32(1)] * (len(shape) - rank_of(operand)) + b.dims(operand) for operand in operands]
        sizes = aligned[0]
        for other in aligned[1:]:
            sizes = [
                b.select(b.equal(size, 1), alternative, size) for size, alternative in zip(sizes, other, strict=True)
            ]
        whole = b.vector(sizes)
    full = [x if x.shape in (shape, ()) else b.op("BROADCAST_TO", x, whole) for x in operands]
    return b.reshape(b.again(node, [b.reshape(x, [-1]) for x in full]), whole)


@RULES.on("CONV_2D")
def _filter_as_large_as_image(b: Site, node: Node, x: Value, weights: Value, bias: Value) -> Value | None:
    """onert takes that for a single window, unless there is padding before the first row or column."""
    sizes = shape_of(x)[1:3]
    if node.options["padding"] != "SAME" or sizes != shape_of(weights)[1:3] or min(sizes) < 0 or sizes == (1, 1):
        return None
    totals = [
        same_padding(size, size, node.options[f"stride_{axis}"], node.options[f"dilation_{axis}_factor"])
        for axis, size in zip("hw", sizes, strict=True)
    ]
    if max(totals) > 1:
        return None
    return b.again(
        node, [b.pad(x, [(0, 0), *((0, total) for total in totals), (0, 0)]), weights, bias], padding="VALID"
    )


@RULES.on("SCATTER_ND")
def _small_scatter(b: Site, node: Node, indices: Value, updates: Value, shape: Value) -> Value | None:
    """Compare every place with every index, where that is cheap."""
    result = node.outputs[0].shape
    if not all(map(is_static, (result, indices.shape, updates.shape))) or updates.dtype == "INT64" or not result:
        return None
    depth, count = shape_of(indices)[-1], prod(shape_of(indices)[:-1])
    if prod(result) * count > FOLD_ELEMENTS:
        return None
    places = b.reshape(indexing.flat_indices(b, [b.int32(dim) for dim in result], indices), [1, count, 1])
    hits = b.equal(b.reshape(b.arange(prod(result[:depth])), [-1, 1, 1]), places)
    return b.reshape(b.reduce("SUM", b.select(hits, b.reshape(updates, [1, count, -1]), 0), [1]), shape)


@RULES.on("LOG_SOFTMAX")
def _dynamic_log_softmax(b: Site, _node: Node, x: Value) -> Value | None:
    """onert infers no run-time shapes for this op, nor for the next two."""
    if is_static(x.shape):
        return None
    shifted = b.sub(x, b.reduce("REDUCE_MAX", x, [-1], True))
    return b.sub(shifted, b.op("LOG", b.reduce("SUM", b.op("EXP", shifted), [-1], True)))


@RULES.on("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def _dynamic_depth_blocks(b: Site, node: Node, x: Value) -> Value | None:
    if is_static(shape_of(x)):
        return None
    (batch, height, width, channels), block = b.dims(x), node.options["block_size"]
    if node.op == "SPACE_TO_DEPTH":
        height, width = (b.binary("FLOOR_DIV", size, block) for size in (height, width))
        parts = [b.mul(batch, height), block, width, b.mul(channels, block)]
        result = [batch, height, width, b.mul(channels, block * block)]
    else:
        channels = b.binary("FLOOR_DIV", channels, block * block)
        parts = [b.mul(batch, height), width, block, b.mul(channels, block)]
        result = [batch, b.mul(height, block), b.mul(width, block), channels]
    return b.reshape(b.transpose(b.reshape(x, parts), [0, 2, 1, 3]), result)
