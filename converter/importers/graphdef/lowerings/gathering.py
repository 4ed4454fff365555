"""Ops that pick elements by index."""

from __future__ import annotations

from converter.building import indexing
from converter.building.builder import Builder, rank_of, shape_of, static_dim, static_ints
from converter.importers.graphdef.lowerings.layout import static_axis
from converter.importers.graphdef.lowerings.table import lowering
from converter.importers.graphdef.nodes import TfNode
from converter.ir import Value
from converter.ops import infer
from converter.ops.dims import positive_axis


@lowering("Gather", "GatherV2", "ResourceGather")
def _gather(b: Builder, node: TfNode, x: Value, indices: Value, axis: Value | None = None) -> Value:
    batch = node.get("batch_dims", 0)
    batch += rank_of(indices) if batch < 0 else 0
    at = 0 if axis is None else static_axis(axis)
    # TensorFlow reads an axis of 0 beside batch_dims as the first axis after the batch.
    return indexing.gather_batched(b, x, indices, at or batch, batch)


@lowering("GatherNd")
def _gather_nd(b: Builder, _node: TfNode, x: Value, indices: Value) -> Value:
    """As GATHER, because onert has no GATHER_ND."""
    infer("GATHER_ND", [x, indices], {})
    sizes, count = b.dims(x), static_dim(indices, -1)
    rows = b.reshape(x, [b.product(sizes[:count]), *sizes[count:]])
    return b.gather(rows, indexing.flat_indices(b, sizes, indices) if count else b.fill(b.dims(indices)[:-1], 0))


@lowering("Where")
def _where(b: Builder, _node: TfNode, x: Value) -> Value:
    return b.op("WHERE", x if x.dtype == "BOOL" else b.binary("NOT_EQUAL", x, 0))


@lowering("OneHot")
def _one_hot(b: Builder, node: TfNode, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    axis = positive_axis(node["axis"], rank_of(indices) + 1)
    if on.dtype == "FLOAT32" and depth.data is not None and indices.data is None and indices.dtype != "INT64":
        return b.op("ONE_HOT", b.int32(indices), depth, on, off, axis=axis)
    indices = b.cast(indices, "INT64" if indices.dtype == "INT64" else "INT32")
    classes = b.reshape(b.cast(b.arange(depth), indices.dtype), [depth, *[1] * (rank_of(indices) - axis)])
    return b.select(b.equal(b.expand_dims(indices, axis), classes), on, off)


@lowering("Reverse", "ReverseV2")
def _reverse(b: Builder, node: TfNode, x: Value, axes: Value) -> Value:
    listed = static_ints(b.int32(axes), "axes")
    for axis in [at for at, flag in enumerate(listed) if flag] if node.op == "Reverse" else listed:
        at = positive_axis(axis, rank_of(x))
        if x.dtype == "FLOAT32" and shape_of(x)[at] != 1:
            x = b.op("REVERSE_V2", x, b.int32([at]))
        else:
            x = indexing.slice_axis(b, x, at, None, None, -1)
    return x


@lowering("ReverseSequence")
def _reverse_sequence(b: Builder, node: TfNode, x: Value, lengths: Value) -> Value:
    """As a gather, because onert has no REVERSE_SEQUENCE."""
    leading = [positive_axis(node[name], rank_of(x)) for name in ("batch_dim", "seq_dim")]
    order = [*leading, *(axis for axis in range(rank_of(x)) if axis not in leading)]
    rows = b.transpose(x, order)
    steps, ends = b.arange(b.dim(rows, 1)), b.expand_dims(b.int32(lengths), 1)
    picks = b.select(b.less(steps, ends), b.sub(b.sub(ends, 1), steps), steps)
    picked = b.reshape(indexing.gather_batched(b, rows, picks, 1, 1), b.dims(rows))
    return b.transpose(picked, [order.index(axis) for axis in range(len(order))])


@lowering("Roll")
def _roll(b: Builder, _node: TfNode, x: Value, shifts: Value, axes: Value) -> Value:
    for index, axis in enumerate(static_ints(axes, "axes")):
        size, shift = b.dim(x, axis), b.element(b.reshape(b.int32(shifts), [-1]), index)
        x = b.gather(x, b.binary("FLOOR_MOD", b.sub(b.arange(size), shift), size), axis)
    return x


@lowering("DynamicPartition")
def _partition(b: Builder, node: TfNode, x: Value, parts: Value) -> list[Value]:
    sizes, rank = b.dims(x), rank_of(parts)
    rows, flat = b.reshape(x, [b.product(sizes[:rank]), *sizes[rank:]]), b.reshape(parts, [-1])
    b.session.spend(node["num_partitions"])
    return [
        b.gather(rows, b.squeeze(b.op("WHERE", b.equal(flat, part)), [1])) for part in range(node["num_partitions"])
    ]
