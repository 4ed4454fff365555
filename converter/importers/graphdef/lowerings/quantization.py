"""Simulated quantization. FakeQuant is QUANTIZE and DEQUANTIZE with the range that TensorFlow nudges to."""

from __future__ import annotations

import numpy as np

from converter.building.builder import Builder, rank_of
from converter.building.failure import Refusal
from converter.importers.graphdef.lowerings.table import lowering
from converter.importers.graphdef.nodes import TfNode
from converter.ir import Node, Value
from converter.ops.dims import constant


@lowering("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def _fake_quant(b: Builder, node: TfNode, x: Value, *bounds: Value) -> Value:
    low, high = bounds or (b.constant(node[name], "FLOAT32") for name in ("min", "max"))
    first, last = int(node["narrow_range"]), (1 << min(node["num_bits"], 16)) - 1
    scale = b.div(b.sub(high, low), last - first)
    zero = b.op("FLOOR", b.add(b.clip(b.sub(first, b.div(low, scale)), first, last), 0.5))
    start, stop = (b.mul(b.sub(end, zero), scale) for end in (first, last))
    scales, zeros = constant(scale), constant(zero)
    # onert would use one scale for all channels, and a 16-bit tensor may have no zero point.
    if x.data is not None or scales is None or zeros is None or scales.size > 1 or last > 255 or not scales > 0:
        steps = b.op("FLOOR", b.add(b.mul(b.sub(b.clip(x, start, stop), start), b.div(1, scale)), 0.5))
        result = b.add(b.mul(steps, scale), start)
        # A range of 0 to 0 has no scale, and TensorFlow gives zeros.
        return (
            result
            if "PerChannel" in node.op
            else b.select(b.binary("LOGICAL_AND", b.equal(low, 0), b.equal(high, 0)), 0, result)
        )
    if (first, last) != (0, 255):
        x = b.clip(x, start, stop)
    (quantized,) = b.node(Node("QUANTIZE", [x], []), [("UINT8", x.shape)])
    quantized.quantization = {"scale": (scales.item(),), "zero_point": (int(zeros.item()),)}
    return b.node(Node("DEQUANTIZE", [quantized], []), [("FLOAT32", x.shape)])[0]


@lowering("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
def _round_to_steps(b: Builder, node: TfNode, x: Value, low: Value, high: Value) -> Value:
    """Symmetric, with whichever scale fits both ends of the range."""
    if node["axis"] != -1:
        raise Refusal("only a range for the whole tensor can be converted")
    if not node["range_given"]:
        low, high = (b.reduce(name, x, range(rank_of(x))) for name in ("REDUCE_MIN", "REDUCE_MAX"))
    bits = min(node["num_bits"], 32)
    first = node["narrow_range"] - (1 << bits - 1) if node["signed_input"] else 0
    last = (1 << bits - node["signed_input"]) - 1
    largest = float(np.finfo(np.float32).max)
    fits = [
        b.select(b.less(0, b.mul(end, steps)), b.div(steps, end), largest)
        for steps, end in ((first, low), (last, high))
    ]
    scale = b.minimum(*fits)
    scaled = b.clip(b.mul(x, scale), first, last)
    rounded = b.op("ROUND", scaled) if node["round_mode"] == "HALF_TO_EVEN" else b.op("FLOOR", b.add(scaled, 0.5))
    return b.div(rounded, scale)
