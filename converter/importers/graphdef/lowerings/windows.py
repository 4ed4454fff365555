"""What convolutions and pools share: the data format, and where their windows lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from converter.building.builder import Builder, Operand, Size, rank_of
from converter.building.failure import Refusal
from converter.importers.graphdef.nodes import TfNode
from converter.ir import Value
from converter.ir.types import NUMPY_NAMES

_CHANNELS_FIRST = ("NCHW", "NCDHW", "CHANNELS_FIRST")
_CHANNELS_LAST = ("NHWC", "NDHWC", "CHANNELS_LAST")


def is_channels_first(node: TfNode) -> bool:
    data_format = node.get("data_format", "NHWC")
    if data_format not in _CHANNELS_FIRST + _CHANNELS_LAST:
        raise Refusal(f"circle has no data format {data_format}")
    return data_format in _CHANNELS_FIRST


def channels_last(node: TfNode, items: Sequence[Any]) -> list[Any]:
    """Something that has an entry for each axis, in the order that circle uses."""
    return [items[0], *items[2:], items[1]] if is_channels_first(node) else list(items)


def to_channels_last(b: Builder, node: TfNode, x: Value) -> Value:
    return b.transpose(x, channels_last(node, range(rank_of(x)))) if is_channels_first(node) else x


def to_node_format(b: Builder, node: TfNode, x: Value) -> Value:
    return b.transpose(x, [0, rank_of(x) - 1, *range(1, rank_of(x) - 1)]) if is_channels_first(node) else x


def spatial(node: TfNode, sizes: Sequence[int], what: str) -> list[int]:
    batch, *middle, channels = channels_last(node, sizes)
    if batch != 1 or channels != 1:
        raise Refusal(f"its {what} must be 1 on the batch and channel axes")
    return middle


def explicit_padding(node: TfNode) -> list[tuple[int, int]] | None:
    if node["padding"] not in ("SAME", "VALID", "EXPLICIT"):
        raise Refusal(f"there is no padding {node['padding']!r}", code="malformed-node")
    if node["padding"] != "EXPLICIT":
        return None
    amounts = node["explicit_paddings"]
    return channels_last(node, list(zip(amounts[::2], amounts[1::2], strict=True)))


def padded(b: Builder, node: TfNode, x: Value, content: Operand = 0) -> tuple[Value, str]:
    """A channels-last tensor with any explicit padding added, and the padding that is left to the op."""
    amounts = explicit_padding(node)
    return (x, node["padding"]) if amounts is None else (b.pad(x, amounts, content), "VALID")


def lowest(dtype: str) -> float:
    return float(np.finfo(NUMPY_NAMES[dtype]).min) if "FLOAT" in dtype else int(np.iinfo(NUMPY_NAMES[dtype]).min)


class Taps(NamedTuple):
    """Along one axis, the input index under each tap of each window: int32 [windows, taps], clipped to the input."""

    places: Value
    is_inside: Value

    @classmethod
    def along(cls, b: Builder, size: Value, window: int, stride: int, dilation: int, padding: str) -> Taps:
        reach = (window - 1) * dilation + 1
        room = b.add(size, stride - 1 if padding == "SAME" else stride - reach)
        count = b.binary("FLOOR_DIV", room, stride)
        before: Size = 0
        if padding == "SAME":
            before = b.binary("FLOOR_DIV", b.maximum(b.sub(b.add(b.mul(b.sub(count, 1), stride), reach), size), 0), 2)
        starts = b.sub(b.mul(b.arange(count), stride), before)
        places = b.add(b.expand_dims(starts, 1), b.mul(b.arange(window), dilation))
        clipped = b.clip(places, 0, b.sub(size, 1))
        return cls(clipped, b.equal(places, clipped))


class Patches(NamedTuple):
    """Every window of an image: values [batch, windows, taps, channels], and for [windows, taps] where each is from."""

    values: Value
    places: Value
    is_inside: Value
    rows: Value
    columns: Value

    @classmethod
    def of(
        cls, b: Builder, x: Value, window: Sequence[int], strides: Sequence[int], rates: Sequence[int], padding: str
    ) -> Patches:
        batch, height, width, channels = b.dims(x)
        down, across = (
            Taps.along(b, size, window[axis], strides[axis], rates[axis], padding)
            for axis, size in enumerate((height, width))
        )
        rows, columns = b.dim(down.places, 0), b.dim(across.places, 0)
        flat: list[Size] = [b.mul(rows, columns), window[0] * window[1]]
        places = b.reshape(
            b.add(b.expand_dims(b.mul(down.places, width), 1, 3), b.expand_dims(across.places, 0, 2)), flat
        )
        inside = b.binary("LOGICAL_AND", b.expand_dims(down.is_inside, 1, 3), b.expand_dims(across.is_inside, 0, 2))
        values = b.gather(b.reshape(x, [batch, b.mul(height, width), channels]), places, 1)
        return cls(values, places, b.reshape(inside, [*flat, 1]), rows, columns)
