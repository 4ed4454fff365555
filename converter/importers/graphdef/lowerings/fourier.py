"""The Fourier transforms that circle has."""

from __future__ import annotations

from converter.building.builder import Builder, static_ints
from converter.building.failure import Refusal
from converter.importers.graphdef.lowerings.table import lowering
from converter.importers.graphdef.nodes import TfNode
from converter.ir import Value


@lowering("RFFT", "RFFT2D")
def _real_transform(b: Builder, node: TfNode, x: Value, lengths: Value) -> Value:
    sizes = static_ints(lengths, "length")
    if any(size < 1 or size & (size - 1) for size in sizes):
        raise Refusal(f"RFFT2D takes only lengths that are powers of two, not {sizes}")
    if node.op == "RFFT2D":
        return b.op("RFFT2D", x, b.int32(sizes))
    return b.squeeze(b.op("RFFT2D", b.expand_dims(x, -2), b.int32([1, *sizes])), [-2])
