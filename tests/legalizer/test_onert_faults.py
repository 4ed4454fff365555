"""Forms on which a kernel of onert is known to be wrong or to stop, and which random forms seldom or never take."""

import numpy as np
import pytest

from converter.ir import Module, Value
from tests.legalizer.one_op import Chain, Fed, Form, assert_right_on_onert, assert_same, floats, source_of, tflite_bytes
from tests.support.conversion import to_circle
from tests.support.runtimes import RuntimeFailure, needs_onert, run_model

pytestmark = needs_onert

i32 = np.int32
UNIT_STRIDES = {"stride_h": 1, "stride_w": 1}
WIDE_POOL = UNIT_STRIDES | {"filter_height": 1, "filter_width": 259}


def strided(shape, begin, end, strides, **masks):
    return Form("STRIDED_SLICE", [Fed(floats(*shape)), i32(begin), i32(end), i32(strides)], masks)


FORMS = {
    "wide max pool": Form("MAX_POOL_2D", [Fed(floats(1, 2, 300, 2))], WIDE_POOL),
    "wide average pool": Form("AVERAGE_POOL_2D", [Fed(floats(1, 2, 300, 2))], WIDE_POOL),
    "empty slice": strided([4, 50], [0, 0], [0, 50], [1, 1]),
    "late slice": strided([4], [4], [4], [1]),
    "early backward slice": strided([4], [-9], [-9], [-1]),
    "index with an end mask": strided([4, 50], [1, 0], [2, 50], [1, 1], end_mask=1, shrink_axis_mask=1),
    "far slice": strided([70000], [40000], [2**31 - 1], [1]),
    "long steps": strided([2, 70000], [0, 69999], [2, -(2**31)], [1, -33000]),
    "slice of rank 5": Form("SLICE", [Fed(floats(2, 3, 2, 3, 2)), i32([1, 1, 0, 1, 0]), i32([1, 2, -1, 2, 1])]),
    "empty broadcast": Form("ADD", [Fed(floats(1, 3)), np.zeros((0, 1), np.float32)]),
    "int64 one-hot": Form(
        "ONE_HOT", [Fed(np.int64([1, 2, 0, 2])), i32(3), np.float32(1), np.float32(0)], {"axis": -1}, ["float32"]
    ),
    "comparison of rank 5": Form("LESS", [Fed(floats(2, 2, 2, 2, 3)), floats(3)], results=["bool"]),
    "bias of rank 4": Form("CONV_2D", [Fed(floats(1, 3, 3, 2)), floats(4, 1, 1, 2), floats(1, 1, 1, 4)], UNIT_STRIDES),
    "bias of rank 2": Form("FULLY_CONNECTED", [Fed(floats(3, 2)), floats(4, 2), floats(1, 4)]),
    "range of vectors": Form("RANGE", [i32([0]), i32([5]), i32([1])], expected=[np.arange(5, dtype=i32)]),
    "padding a scalar": Form("PAD", [Fed(floats()), np.zeros((0, 2), i32)], expected=[floats()]),
    "tiling a scalar": Form("TILE", [Fed(floats()), i32([])], expected=[floats()]),
    "slicing a scalar": Form("SLICE", [Fed(floats()), i32([]), i32([])], expected=[floats()]),
    "striding a scalar": Form("STRIDED_SLICE", [Fed(floats()), i32([]), i32([]), i32([])], expected=[floats()]),
    "transposing a scalar": Form("TRANSPOSE", [Fed(floats()), i32([])], expected=[floats()]),
    "reversing no axis": Form("REVERSE_V2", [Fed(floats(3)), i32([])], expected=[floats(3)]),
    "joining scalars": Form("CONCATENATION", [Fed(floats()), floats()], expected=[np.stack([floats()] * 2)]),
    "axis of rank 2": Form("EXPAND_DIMS", [Fed(floats(3)), i32([[1]])]),
    "no top elements": Form("TOPK_V2", [Fed(floats(3)), i32(0)], results=["float32", "int32"]),
    "int16 indices": Form("GATHER", [Fed(floats(3, 2)), Fed(np.int16([2, 0]))]),
    "gathering nothing": Form("GATHER", [Fed(floats(3, 2)), i32([])]),
    "a product of nothing": Form("BATCH_MATMUL", [floats(2, 0), floats(0, 3)], expected=[np.zeros((2, 3), "f")]),
    "constant operands": Form("MUL", [floats(3), floats(2, 3)]),
    "activated join": Form(
        "CONCATENATION", [Fed(floats(4))], {"fused_activation_function": "RELU"}, expected=[np.maximum(floats(4), 0)]
    ),
    "masked softmax": Form("SOFTMAX", [Fed(np.float32([[[[0, -np.inf, -1e30, 1]]]]))], {"beta": 1.0}),
    "infinite power": Form("POW", [Fed(np.float32([0, -2, 0, 1])), np.float32(-0.5)]),
}  # fmt: skip


@pytest.mark.parametrize("name", FORMS)
def test_the_target_runs_it_and_the_default_gives_no_other_values(name):
    form = FORMS[name]
    assert_right_on_onert(form)
    module, expected = source_of([form])
    try:
        found = run_model("onert", to_circle(module), form.feed)
    except RuntimeFailure:
        return
    assert_same(found, expected)


ORDER = [6, 0, 7, 2, 1, 5, 4, 3]
HIGH = {
    "TRANSPOSE": ([i32(ORDER)], lambda x: x.transpose(ORDER)),
    "SUB": ([floats(2, 1, 2, 1, 2, 1, 2)], lambda x: x - floats(2, 1, 2, 1, 2, 1, 2)),
    "ADD": ([floats(*[2] * 8)], lambda x: x + floats(*[2] * 8)),
    "MUL": ([floats(2)], lambda x: x * floats(2)),
    "MAXIMUM": ([floats(2, 1, 2)], lambda x: np.maximum(x, floats(2, 1, 2))),
    "SUM": ([i32([0, 2, 4, 6])], lambda x: x.sum((0, 2, 4, 6))),
    "PAD": ([i32([[0, 1]] + [[0, 0]] * 7)], lambda x: np.pad(x, [[0, 1]] + [[0, 0]] * 7)),
    "TILE": ([i32([1] * 7 + [2])], lambda x: np.tile(x, 2)),
    "GATHER": ([i32([1, 1, 0])], lambda x: x[[1, 1, 0]]),
    "BROADCAST_TO": ([i32([3] + [2] * 8)], lambda x: np.stack([x] * 3)),
    "STRIDED_SLICE": ([i32([1] * 8), i32([2] * 8), i32([1] * 8)], lambda x: x[(slice(1, 2),) * 8]),
    "TANH": ([], np.tanh),
}


@pytest.mark.parametrize("op", HIGH)
def test_rank_8(op):
    (operands, function), chain = HIGH[op], Chain(x := floats(256))
    expected = function(x.reshape([2] * 8))
    result = chain(op, chain("RESHAPE", *chain.inputs, i32([2] * 8), shape=(2,) * 8), *operands, shape=expected.shape)
    source = tflite_bytes(Module([chain.graph(chain("RESHAPE", result, i32([-1]), shape=(expected.size,)))]))
    assert_same(run_model("onert", to_circle(source, target="onert"), [x]), [[expected.ravel()]])


def test_a_uint8_input_may_be_cast_and_used_otherwise():
    chain = Chain(x := np.uint8([[3, 200], [7, 9]]))
    real = chain("CAST", *chain.inputs, in_data_type="UINT8", out_data_type="FLOAT32")
    picked = chain("GATHER", *chain.inputs, i32([1, 0]), dtype="UINT8")
    model = to_circle(tflite_bytes(Module([chain.graph(real, picked)])), target="onert")
    assert_same(run_model("onert", model, [x]), [[x.astype(np.float32), x[::-1]]])


def test_weights_may_be_shared_between_kinds_of_op():
    chain, weights = Chain(x := floats(1, 4, 4, 2)), Value.constant("weights", floats(2, 1, 1, 2))
    first = chain("CONV_2D", *chain.inputs, weights, floats(2), **UNIT_STRIDES)
    second = chain("CONV_2D", first, weights, floats(2), **UNIT_STRIDES)
    flat = chain("RESHAPE", weights, i32([4, 1]), shape=(4, 1))
    source = tflite_bytes(Module([chain.graph(chain("MUL", second, flat))]))
    assert_same(run_model("onert", to_circle(source), [x]), run_model("litert", source, [x]))


def test_groups_that_only_the_size_of_an_input_reveals():
    feeds = [[floats(2, 5, 4, channels)] for channels in (4, 2, 6)]
    form = Form("CONV_2D", [Fed(*feeds[0]), floats(6, 3, 3, 2), floats(6)], UNIT_STRIDES)
    source = tflite_bytes(form.module([(2, 5, 4, 6)], open_axes=[3]))
    expected = [run_model("litert", source, feed)[0] for feed in feeds]
    assert_same(run_model("onert", to_circle(source, target="onert"), *feeds), expected)


@pytest.mark.parametrize("open_axes", [[3], [0, 1, 2, 3]])
@pytest.mark.parametrize("depth", [1, 2])
def test_by_default_such_groups_stop_the_model(depth, open_axes):
    plain, grouped = floats(2, 5, 4, depth), floats(2, 5, 4, 2 * depth)
    form = Form("CONV_2D", [Fed(plain), floats(6, 3, 3, depth), floats(6)], UNIT_STRIDES)
    source = tflite_bytes(form.module([(2, 5, 4, 6)], open_axes=open_axes))
    result = to_circle(source)
    for runtime in ("onert", "litert"):
        assert_same(run_model(runtime, result, [plain]), run_model("litert", source, [plain]))
        with pytest.raises(RuntimeFailure):
            run_model(runtime, result, [grouped])
