"""Bias, batch norm and local response norm."""

from __future__ import annotations

from converter.building.builder import Builder, rank_of
from converter.building.failure import Refusal
from converter.importers.graphdef.lowerings.table import lowering
from converter.importers.graphdef.lowerings.windows import is_channels_first
from converter.importers.graphdef.nodes import TfNode
from converter.ir import Value


def _per_channel(b: Builder, node: TfNode, x: Value, vector: Value) -> Value:
    return b.expand_dims(vector, *range(1, rank_of(x) - 1)) if is_channels_first(node) else vector


@lowering("BiasAdd", "BiasAddV1")
def bias_add(b: Builder, node: TfNode, x: Value, bias: Value) -> Value:
    return b.add(x, _per_channel(b, node, x, bias))


def normalized(b: Builder, node: TfNode, x: Value, *statistics: Value) -> Value:
    scale, offset, mean, variance = statistics
    epsilon = node["variance_epsilon" if "Global" in node.op else "epsilon"]
    factor = b.mul(scale, b.op("RSQRT", b.add(variance, epsilon)))
    wide = b.cast(x, factor.dtype)
    if mean.data is None:
        # Centring first is more exact. Constants are worth combining, as they then fold into the weights.
        wide, shift = b.sub(wide, _per_channel(b, node, x, mean)), offset
    else:
        shift = b.sub(offset, b.mul(mean, factor))
    return b.cast(bias_add(b, node, b.mul(wide, _per_channel(b, node, x, factor)), shift), x.dtype)


@lowering("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "_FusedBatchNormEx")
def _batch_norm(
    b: Builder, node: TfNode, x: Value, scale: Value, offset: Value, mean: Value, variance: Value, *side: Value
) -> list[Value]:
    running = [mean, variance]
    if node["is_training"]:
        wide = b.cast(x, scale.dtype)
        axes = [axis for axis in range(rank_of(x)) if axis != (1 if is_channels_first(node) else rank_of(x) - 1)]
        centre = b.reduce("MEAN", wide, axes, True)
        spread = b.reduce("MEAN", b.binary("SQUARED_DIFFERENCE", wide, centre), axes, True)
        mean, variance = b.reshape(centre, [-1]), b.reshape(spread, [-1])
        count = b.cast(b.product([b.dim(x, axis) for axis in axes]), scale.dtype)
        measured = [mean, b.mul(variance, b.div(count, b.maximum(b.sub(count, 1), 1)))]
        rate = node["exponential_avg_factor"]
        running = (
            measured
            if rate == 1
            else [b.add(b.mul(old, 1 - rate), b.mul(new, rate)) for old, new in zip(running, measured, strict=True)]
        )
    y = normalized(b, node, x, scale, offset, mean, variance)
    for extra in side:
        y = b.add(y, extra)
    activation = node.get("activation_mode", "Identity")
    if activation not in ("Identity", "Relu"):
        raise Refusal(f"its activation {activation} cannot be converted")
    return [b.op("RELU", y) if activation == "Relu" else y, *running]


@lowering("BatchNormWithGlobalNormalization")
def _global_batch_norm(
    b: Builder, node: TfNode, x: Value, mean: Value, variance: Value, offset: Value, scale: Value
) -> Value:
    return normalized(
        b, node, x, scale if node["scale_after_normalization"] else b.scalar(1, x.dtype), offset, mean, variance
    )


@lowering("LRN")
def _local_response(b: Builder, node: TfNode, x: Value) -> Value:
    options = {name: node[name] for name in ("bias", "alpha", "beta")}
    return b.op("LOCAL_RESPONSE_NORMALIZATION", x, radius=node["depth_radius"], **options)
