"""Convolutions in the forms that have kernels."""

from __future__ import annotations

from math import prod

import numpy as np

from converter.building.builder import Builder, rank_of, shape_of, static_dim
from converter.building.failure import Refusal
from converter.building.weights import labelled, plain, shared
from converter.building.windows import Taps
from converter.ir import Constant, Node, Value
from converter.ir.constant import ArrayConstant
from converter.ir.quantization import Affine, affine_of
from converter.legalizer.registry import ANYTHING, Expander, expansion
from converter.ops.dims import Array
from converter.ops.network import same_padding
from converter.targets import LUCI


def as_vector(b: Builder, bias: Value) -> Value:
    if bias.data is None or not bias.is_quantized:
        return b.reshape(bias, [-1])
    affine = affine_of(bias)
    return labelled(bias, affine and affine._replace(axis=0), shape=(prod(shape_of(bias)),))


@expansion("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", "the same with its bias as a vector", "bias-rank", ANYTHING)
def _with_vector_bias(b: Expander, node: Node, x: Value, weights: Value, bias: Value) -> Value:
    return b.vary(node, [x, weights, as_vector(b, bias)])


def picked_weights(b: Builder, weights: Value, outputs: Array, places: Array) -> Value:
    """Weights for these `outputs`, from a filter or a bias that has its outputs first.

    `places` index its leading axes as one, with -1 for zeros. Quantized weights stay so.
    """
    weights, affine = plain(b, weights), affine_of(weights)
    if weights.data is None and not weights.is_quantized:
        rest = b.dims(weights)[places.ndim :]
        rows = b.pad(b.reshape(weights, [-1, *rest]), [(0, int(places.min() < 0)), *[(0, 0)] * len(rest)])
        return b.gather(rows, b.int32(places % static_dim(rows, 0)))
    if weights.data is None or (weights.is_quantized and (affine is None or affine.axis)):
        raise Refusal(f"{weights!r} is computed, or quantized in blocks or along its inputs")
    if affine and len(affine.scales) > 1:
        if len(affine.scales) != static_dim(weights, 0):
            raise Refusal(f"{weights!r} has {len(affine.scales)} scales")
        affine = Affine(tuple(affine.scales[at] for at in outputs), tuple(affine.zero_points[at] for at in outputs))
    inner, zero = shape_of(weights)[places.ndim :], affine.zero_points[0] if affine else 0

    def pick() -> Constant:
        stored = weights.numpy().reshape(-1, *inner)[places]
        stored[places < 0] = zero
        return ArrayConstant(stored)

    data = shared(b, weights, ("picked", places.shape, places.tobytes(), zero), pick)
    return Value(weights.name, weights.dtype, (*places.shape, *inner), data, affine and affine.record())


@expansion("CONV_2D", "a convolution for each group, or a depthwise one", "groups", ANYTHING)
def _ungrouped(b: Expander, node: Node, x: Value, weights: Value, bias: Value) -> Value:
    filters, height, width, depth = (static_dim(weights, axis) for axis in range(4))
    groups = static_dim(x, 3) // depth
    if depth == 1 and not weights.is_quantized:
        kernel = b.reshape(b.transpose(weights, [3, 1, 2, 0]), [1, height, width, filters])
        options = {name: value for name, value in node.options.items() if name != "quantized_bias_type"}
        return b.op("DEPTHWISE_CONV_2D", x, kernel, bias, depth_multiplier=filters // groups, **options)
    if filters % groups:
        raise Refusal(f"{filters} filters do not divide into {groups} groups")
    parts = [
        b.vary(node, [part, *(picked_weights(b, operand, outputs, outputs) for operand in (weights, bias))])
        for part, outputs in zip(b.split(x, groups, 3), np.arange(filters).reshape(groups, -1), strict=True)
    ]
    return b.concat(parts, 3)


@expansion("CONV_2D", "one that takes each group as an image, and a GATHER", "open-groups", ANYTHING)
def _groups_as_images(b: Expander, node: Node, x: Value, weights: Value, bias: Value) -> Value | None:
    """All that follows becomes dynamic, which needs stand-ins that luci cannot take."""
    if LUCI in b.targets:
        return None
    filters, depth = static_dim(weights, 0), static_dim(weights, 3)
    batch, height, width, channels = b.dims(x)
    groups = b.binary("FLOOR_DIV", channels, depth)
    apart = b.transpose(b.reshape(x, [batch, b.mul(height, width), groups, depth]), [0, 2, 1, 3])
    every = b.vary(node, [b.reshape(apart, [b.mul(batch, groups), height, width, depth]), weights, bias])
    _, height, width, _ = b.dims(every)
    joined = b.transpose(b.reshape(every, [batch, groups, b.mul(height, width), filters]), [0, 2, 1, 3])
    own_groups = b.binary("FLOOR_DIV", b.mul(b.arange(filters), groups), filters)
    places = b.add(b.arange(filters), b.mul(own_groups, filters))
    return b.gather(b.reshape(joined, [batch, height, width, b.mul(groups, filters)]), places, 3)


@expansion("CONV_2D", "the same after an op that stops unless there is one group", "open-groups")
def _one_group_only(b: Expander, node: Node, x: Value, weights: Value, bias: Value) -> Value:
    """A RESHAPE would do too, but with several open dims it makes all that follows dynamic."""
    last, depth = rank_of(x) - 1, static_dim(weights, 3)
    if depth == 1:
        checked = b.expand_dims(b.op("SQUEEZE", x, squeeze_dims=(last,)), last)
    else:
        checked = b.op("SELECT_V2", b.constant(np.ones(depth, bool)), x, x)
    return b.vary(node, [checked, weights, bias])


@expansion("CONV_2D", "a PAD and VALID padding", "one-window", ANYTHING)
def _padded_first(b: Expander, node: Node, x: Value, weights: Value, bias: Value) -> Value:
    totals = [
        same_padding(size, size, node.options[f"stride_{axis}"], node.options[f"dilation_{axis}_factor"])
        for axis, size in zip("hw", shape_of(x)[1:3], strict=True)
    ]
    padded = b.pad(x, [(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)])
    return b.vary(node, [padded, weights, bias], padding="VALID")


@expansion("CONV_3D", "one CONV_2D, whose channels are the slices under a window")
def _conv_3d(b: Expander, node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    options, padding = node.options, node.options["padding"]
    batch, depth, height, width, channels = b.dims(x)
    count, *kernel_sizes = (static_dim(weights, axis) for axis in range(5))
    if shape_of(x)[4] >= 0 and shape_of(x)[4] != kernel_sizes[2]:
        raise Refusal("it convolves in groups")
    taps = Taps.along(b, depth, count, options["stride_d"], options["dilation_d_factor"], padding)
    slices = b.reshape(x, [batch, depth, b.mul(height, width), channels])
    places = taps.places
    if padding == "SAME" and count > 1:
        slices, places = b.pad(slices, [(0, 0), (0, 1), (0, 0), (0, 0)]), b.select(taps.is_inside, places, depth)
    stacked = b.concat([b.gather(slices, b.gather(places, b.int32(tap), 1), 1) for tap in range(count)], 3)
    images = b.reshape(stacked, [b.mul(batch, b.dim(places, 0)), height, width, count * kernel_sizes[2]])
    kernel = b.reshape(b.transpose(weights, [4, 1, 2, 0, 3]), [kernel_sizes[3], *kernel_sizes[:2], -1])
    flat = {name: value for name, value in options.items() if name not in ("stride_d", "dilation_d_factor")}
    result = b.op("CONV_2D", images, kernel, bias or b.fill([kernel_sizes[3]], 0, x.dtype), **flat)
    return b.reshape(result, [batch, b.dim(places, 0), *b.dims(result)[1:]])
