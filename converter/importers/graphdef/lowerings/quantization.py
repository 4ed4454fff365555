"""FakeQuant, as QUANTIZE and DEQUANTIZE with the range that TensorFlow nudges to."""

from __future__ import annotations

from converter.building.builder import Builder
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
