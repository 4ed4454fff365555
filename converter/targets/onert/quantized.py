"""The kinds of quantization and sparsity that onert refuses or gets wrong."""

from __future__ import annotations

from collections.abc import Iterator

from converter.ir import Node, Value, is_static
from converter.ir.quantization import affine_of
from converter.targets.limit import ODD_TENSOR, STOPS, WRONG, Place, Survey
from converter.targets.onert.shapes import dynamic_values
from converter.targets.onert.table import ONERT
from converter.targets.operands import COMPARISONS, data, dim, is_constant, operand
from converter.targets.weights import hybrid_weights, scales_of

SMALLEST_MULTIPLIER = 2**-32
_CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"
_LAYERS = f"{_CONVOLUTIONS} FULLY_CONNECTED"
_EIGHT_BITS = ("INT8", "UINT8")
_QUANTIZED_BY_ONERT = (("FLOAT32", "UINT8"), ("FLOAT32", "INT16"), ("UINT8", "INT8"), ("INT8", "UINT8"))
# The length of the buffer in which a depthwise convolution adds up one pixel.
_DEPTHWISE_CHANNELS = {"FLOAT32": 4832, "INT8": 2048, "UINT8": 2048}


@ONERT.limit(
    _LAYERS, "hybrid", WRONG, "gives wrong values unless the weights have the data's type or 8 bits for floats"
)
def _has_other_weights(node: Node) -> bool:
    weights, dtype = operand(node, 1), data(node).dtype
    if weights is None or weights.dtype == dtype:
        return False
    is_ggml = node.op == "FULLY_CONNECTED" and weights.dtype.startswith("GGML")
    is_hybrid = dtype == "FLOAT32" and (weights.dtype in _EIGHT_BITS or is_ggml)
    return not is_hybrid and weights.dtype in (ONERT.tensor_types or ())


@ONERT.limit(_CONVOLUTIONS, "hybrid", STOPS, "needs a dynamic-range convolution's weights quantized per channel")
def _lacks_channel_scales(node: Node) -> bool:
    weights = hybrid_weights(node)
    return weights is not None and len(scales_of(weights)) != dim(weights, 0 if node.op == "CONV_2D" else 3)


@ONERT.limit(
    _CONVOLUTIONS, "hybrid", WRONG,
    "writes out of bounds in a dynamic-range convolution unless the batch is fixed at 1", needs=ODD_TENSOR,
)  # fmt: skip
def _may_have_several_images(node: Node) -> bool:
    """Its buffer for the quantized input holds one image of the size that it first sees."""
    x = data(node)
    return _is_run_as_hybrid(node) and not _lacks_channel_scales(node) and (dim(x, 0) != 1 or not is_static(x.shape))


@ONERT.limit(
    "FULLY_CONNECTED", "hybrid", WRONG, "gives wrong values for dynamic-range weights with per-channel scales",
    needs=ODD_TENSOR,
)  # fmt: skip
def _has_channel_scales(node: Node) -> bool:
    return _is_run_as_hybrid(node) and len(set(scales_of(hybrid_weights(node)))) > 1


@ONERT.limit(
    "FULLY_CONNECTED", "hybrid", WRONG, "writes out of bounds if a dynamic-range FULLY_CONNECTED's input grows",
    needs=ODD_TENSOR,
)  # fmt: skip
def _may_grow(node: Node) -> bool:
    return _is_run_as_hybrid(node) and not is_static(data(node).shape)


@ONERT.limit(
    "FULLY_CONNECTED", "hybrid", STOPS, "exits on RELU_N1_TO_1 in a dynamic-range FULLY_CONNECTED", needs=ODD_TENSOR
)
def _clips_to_one(node: Node) -> bool:
    return node.options.get("fused_activation_function") == "RELU_N1_TO_1" and _is_run_as_hybrid(node)


@ONERT.limit(_LAYERS, "hybrid", STOPS, "needs dynamic-range weights to be constant", needs=ODD_TENSOR)
def _has_computed_weights(node: Node) -> bool:
    """It gives them a type of its own, which no other op and no input may have."""
    return _is_run_as_hybrid(node) and not is_constant(node.inputs[1])


def _is_run_as_hybrid(node: Node) -> bool:
    weights = hybrid_weights(node)
    return weights is not None and weights.dtype in _EIGHT_BITS


@ONERT.limit("BATCH_MATMUL", "hybrid", STOPS, "has no dynamic-range BATCH_MATMUL")
def _is_hybrid(node: Node) -> bool:
    return hybrid_weights(node) is not None


@ONERT.limit(
    "FULLY_CONNECTED", "quantization", WRONG, "uses one scale for uint8 weights that have several", needs=ODD_TENSOR
)
def _has_uint8_channel_scales(node: Node) -> bool:
    return data(node).dtype == "UINT8" and len(set(scales_of(operand(node, 1)))) > 1


@ONERT.limit("FULLY_CONNECTED", "shuffled", WRONG, "reads shuffled weights as if they were in order")
def _is_shuffled(node: Node) -> bool:
    return node.options.get("weights_format") == "SHUFFLED4x16INT8"


@ONERT.graph_limit(
    _CONVOLUTIONS, "quantization", STOPS, "needs constant weights and fixed shapes for this quantized convolution",
    needs=ODD_TENSOR,
)  # fmt: skip
def _unprepared_convolutions(survey: Survey) -> Iterator[Place]:
    """These kernels work out their multipliers only while the model is compiled."""
    for graph, node in survey.each(_CONVOLUTIONS):
        x, weights = operand(node, 0), operand(node, 1)
        dtype = x and x.dtype
        is_prepared = (dtype == "INT8" and node.op == "CONV_2D") or (dtype == "UINT8" and len(scales_of(weights)) > 1)
        if is_prepared and (not is_constant(weights) or x in survey.once(dynamic_values)):
            yield graph, node, None


@ONERT.limit(
    "CONV_2D", "quantization", WRONG, "writes out of bounds if a uint8 convolution's input grows", needs=ODD_TENSOR
)
def _gathers_windows_once(node: Node) -> bool:
    """It sizes the buffer for the windows while it compiles, and needs none only for single pixels."""
    x, weights = data(node), operand(node, 1)
    if x.dtype != "UINT8" or is_static(x.shape) or len(scales_of(weights)) > 1:
        return False
    steps = [node.options.get(name, 1) for name in ("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor")]
    return {dim(weights, 1), dim(weights, 2), *steps} != {1}


@ONERT.limit("DEPTHWISE_CONV_2D", "wide", STOPS, "hangs on over 2,048 quantized or 4,832 float depthwise filters")
def _overflows_its_buffer(node: Node) -> bool:
    filters = dim(operand(node, 1), 3)
    return filters > _DEPTHWISE_CHANNELS.get(data(node).dtype, filters) and hybrid_weights(node) is None


@ONERT.limit(
    f"{_LAYERS} {COMPARISONS} ADD MUL QUANTIZE SUB", "tiny-multiplier", WRONG,
    "gives wrong values where the scales make a multiplier under 2^-32", needs=ODD_TENSOR,
)  # fmt: skip
def _shifts_too_far(node: Node) -> bool:
    """LiteRT makes such a multiplier 0. Channels that training has switched off and attention masks lead to them."""
    x = node.inputs[0]
    if x is None or x.dtype not in _EIGHT_BITS or not (own := scales_of(x)):
        return False
    others = scales_of(node.inputs[1]) if len(node.inputs) > 1 else ()
    first, result = own[0], (scales_of(node.outputs[0]) or (0.0,))[0]
    second = others[0] if len(others) == 1 else min(filter(None, others), default=1.0)
    if node.op in ("ADD", "SUB") or node.outputs[0].dtype == "BOOL":
        # Both operands are brought to twice the larger scale, and a sum comes back from 20 more bits.
        common = 2 * max(first, second)
        return 0 < min(first, second) < common * SMALLEST_MULTIPLIER or common < result * SMALLEST_MULTIPLIER * 2**20
    return 0 < first * second < result * SMALLEST_MULTIPLIER and node.outputs[0].dtype in _EIGHT_BITS


@ONERT.limit("ARG_MAX ARG_MIN", "signed", WRONG, "compares int8 as uint8 in ARG_MAX and ARG_MIN")
def _is_signed(node: Node) -> bool:
    return data(node).dtype == "INT8"


@ONERT.limit(
    "RESIZE_BILINEAR", "quantization", WRONG, "gives wrong values at the edges for int8 with half_pixel_centers"
)
def _extrapolates(node: Node) -> bool:
    """uint8 is no way round: that kernel rounds down, and the next layers add up the half steps that it loses."""
    return data(node).dtype == "INT8" and bool(node.options.get("half_pixel_centers"))


@ONERT.limit("DYNAMIC_UPDATE_SLICE", "quantization", WRONG, "takes int16 for int8 in DYNAMIC_UPDATE_SLICE")
@ONERT.limit("RESIZE_BILINEAR", "quantization", WRONG, "computes nothing in an int16 RESIZE_BILINEAR")
def _is_int16(node: Node) -> bool:
    return data(node).dtype == "INT16"


@ONERT.limit("SUM", "quantization", WRONG, "lets a uint8 SUM wrap round instead of clipping it")
def _is_uint8(node: Node) -> bool:
    return data(node).dtype == "UINT8"


@ONERT.limit(
    "CONCATENATION MAXIMUM MINIMUM PAD PADV2 STRIDED_SLICE TRANSPOSE", "quantization", STOPS,
    "needs the data and the result quantized alike here", needs=ODD_TENSOR,
)  # fmt: skip
def _requantizes(node: Node) -> bool:
    x = data(node)
    if not x.quantization or x.dtype not in (*_EIGHT_BITS, "INT16") or (x.dtype, node.op) == ("UINT8", "CONCATENATION"):
        return False
    values = (value for value in (*node.inputs, *node.outputs) if value and value.dtype == x.dtype)
    return ONERT.takes(node.op, x.dtype) and len(set(map(affine_of, values))) > 1


@ONERT.limit(
    f"{_LAYERS} ADD MUL SOFTMAX SUB", "quantization", STOPS, "needs the result to have the type of the data here",
    needs=ODD_TENSOR,
)  # fmt: skip
def _changes_type(node: Node) -> bool:
    dtype = data(node).dtype
    return node.outputs[0].dtype != dtype and dtype in _EIGHT_BITS and ONERT.takes(node.op, dtype)


@ONERT.limit("QUANTIZE DEQUANTIZE", "per-channel", WRONG, "uses one scale for a tensor that is quantized per channel")
def _is_per_channel(node: Node) -> bool:
    return len(scales_of(node.inputs[0])) > 1 or len(scales_of(node.outputs[0])) > 1


@ONERT.limit("QUANTIZE", "dtype", STOPS, "has no QUANTIZE between these types", code="target-dtype")
def _has_other_types(node: Node) -> bool:
    return (data(node).dtype, node.outputs[0].dtype) not in _QUANTIZED_BY_ONERT


@ONERT.limit(
    f"{_LAYERS} DEQUANTIZE", "blocks", WRONG, "ignores the scales of weights that are quantized in blocks",
    needs=ODD_TENSOR,
)  # fmt: skip
def _has_blocks(node: Node) -> bool:
    weights = operand(node, int(node.op != "DEQUANTIZE"))
    if weights is None or not weights.quantization or not weights.quantization.get("details"):
        return False
    return weights.dtype in _EIGHT_BITS


def _loaded_block(value: Value | None) -> tuple[int, ...] | None:
    """A sparse matrix's block, in the one layout that onert loads: compressed rows of blocks, with short indices."""
    sparsity = ((value and value.extra) or {}).get("sparsity") or {}
    levels = sparsity.get("dim_metadata", ())
    if [level.get("format", "DENSE") for level in levels] != ["DENSE", "SPARSE_CSR", "DENSE", "DENSE"]:
        return None
    index_types = {levels[1].get(name, ("NONE",))[0] for name in ("array_segments", "array_indices")}
    order = (*sparsity.get("traversal_order", ()), *sparsity.get("block_map", ()))
    is_loaded = index_types <= {"Uint8Vector", "Uint16Vector"} and order == (0, 1, 2, 3, 0, 1)
    return tuple(level.get("dense_size", 0) for level in levels[2:]) if is_loaded else None


@ONERT.limit("FULLY_CONNECTED", "sparse", WRONG, "reads sparse dynamic-range weights as dense ones", needs=ODD_TENSOR)
def _misreads_sparse_weights(node: Node) -> bool:
    return _is_run_as_hybrid(node) and _loaded_block(node.inputs[1]) is not None


@ONERT.tensor_limit("sparse", STOPS, "takes no sparse tensors but floats in 16x1 blocks", code="target-storage")
def _has_other_sparsity(value: Value) -> bool:
    is_sparse = value.extra is not None and "sparsity" in value.extra
    return is_sparse and (value.dtype != "FLOAT32" or _loaded_block(value) != (16, 1))


@ONERT.tensor_limit("storage", STOPS, "needs a zero point for each scale, and no blocks", code="target-storage")
def _has_other_quantization(value: Value) -> bool:
    quantization = value.quantization
    if not quantization or not (scales := quantization.get("scale")):
        return False
    return "details" in quantization or len(scales) != len(quantization.get("zero_point") or ())


@ONERT.tensor_limit("zero-point", STOPS, "needs an int16 zero point of 0", code="target-storage")
def _has_int16_zero_point(value: Value) -> bool:
    return value.dtype == "INT16" and any((value.quantization or {}).get("zero_point") or ())


@ONERT.tensor_limit("variable", STOPS, "refuses a variable that has data", code="target-storage")
def _is_variable_with_data(value: Value) -> bool:
    return value.data is not None and value.is_variable
