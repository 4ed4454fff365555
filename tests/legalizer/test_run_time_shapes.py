"""Sizes that onert learns only as it runs, against LiteRT on the source."""

import io

import numpy as np
import pytest

import converter
from converter.building.indexing import slice_axis
from tests.legalizer.built_models import assert_right_on_onert, built, first_rows, numbers, ops_of
from tests.support.conversion import to_circle
from tests.support.runtimes import circle2circle, needs_circle2circle, needs_onert, run_model

pytestmark = needs_onert

MATRIX, COUNT, ROWS = ("FLOAT32", (4, 4)), ("INT32", ()), ("FLOAT32", (-1, 4))
ONE_BY_ONE = {"stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1, "padding": "SAME"}

ON_EMPTY = {
    "scalar": lambda b, x: b.mul(x, 2),
    "row": lambda b, x: b.add(x, b.constant(numbers(1, 1))),
    "comparison": lambda b, x: b.less(x, 0),
    "integers": lambda b, x: b.sub(3, b.int32(b.op("EXP", x))),
    "select": lambda b, x: b.select(b.less(x, b.op("NEG", x)), x, 2),
    "sum": lambda b, x: b.reduce("SUM", x, [0]),
    "product": lambda b, x: b.reduce("REDUCE_PROD", x, [0, 1]),
    "any": lambda b, x: b.reduce("REDUCE_ANY", b.less(x, b.op("NEG", x)), [1], keep_dims=True),
    "softmax": lambda b, x: b.op("SOFTMAX", x, beta=1.0),
    "squared difference": lambda b, x: b.op("SQUARED_DIFFERENCE", x, b.op("EXP", x)),
    "one hot": lambda b, x: b.op(
        "ONE_HOT", b.int32(x), b.int32(3), b.scalar(1, "FLOAT32"), b.scalar(0, "FLOAT32"), axis=-1
    ),
    "product of matrices": lambda b, x: b.op("BATCH_MATMUL", x, x, adjoint_lhs=True),
    "slice": lambda b, x: slice_axis(b, slice_axis(b, x, 0, None, 2), 1, -3, None),
}


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ON_EMPTY)
def test_a_tensor_that_is_empty_on_some_calls(name, axis):
    source = built(lambda b, x, count: ON_EMPTY[name](b, first_rows(b, x, count, axis)), MATRIX, COUNT)
    feeds = [[numbers(4, 4), np.int32(count)] for count in (0, 2, 0, 4)]
    assert_right_on_onert(to_circle(source, target="onert"), source, feeds)


@pytest.mark.parametrize(("dtype", "delta"), [("INT32", 1), ("INT32", 3), ("INT32", -2), ("FLOAT32", 0.75)])
def test_a_range_from_its_limit(dtype, delta):
    source = built(lambda b, limit: b.op("RANGE", b.scalar(2, dtype), limit, b.scalar(delta, dtype)), (dtype, ()))
    feeds = [[np.array(2 + span * np.sign(delta), dtype.lower())] for span in (0, 7, 0, 1)]
    assert_right_on_onert(to_circle(source, target="onert"), source, feeds)


def test_what_cannot_be_empty_is_left_alone():
    source = built(lambda b, x: b.reduce("SUM", b.mul(b.cast(b.arange(b.dim(x, 0)), "FLOAT32"), 2), [0]), ROWS)
    assert ops_of(to_circle(source, target="onert")) == ops_of(source)


def assert_fault_is_removed(source, feeds, **options):
    with pytest.raises(AssertionError):
        assert_right_on_onert(to_circle(source, exact=True), source, feeds)
    assert converter.validate(converter.load(source), target="onert")
    assert_right_on_onert(to_circle(source, **options), source, feeds)


@pytest.mark.parametrize("target", [None, "onert"])
def test_an_input_too_short_for_its_slices(target):
    def function(b, x):
        return [b.mul(slice_axis(b, x, 0, None, -1), 2), b.mul(slice_axis(b, x, 0, 1, None), 3), b.op("EXP", x)]

    assert_fault_is_removed(built(function, ROWS), [[numbers(rows, 4)] for rows in (1, 3, 1)], target=target)


def window(op, taps, strides, dilation=1):
    options = {"stride_h": strides[0], "stride_w": strides[1], "padding": "SAME"}
    if "POOL" in op:
        return lambda b, x: b.op(op, x, filter_height=taps, filter_width=taps, **options)
    options |= {"dilation_h_factor": dilation, "dilation_w_factor": dilation}
    options |= {} if op == "CONV_2D" else {"depth_multiplier": 1}
    weights = numbers(4 if op == "CONV_2D" else 1, taps, taps, 4)
    return lambda b, x: b.op(op, x, b.constant(weights), b.constant(numbers(4)), **options)


IMAGE = ("FLOAT32", (-1, -1, -1, 4))
IMAGES = [[numbers(*sizes, 4)] for sizes in ((1, 6, 7), (2, 7, 8), (1, 2, 2), (3, 8, 6), (1, 1, 1))]
POOLS_AND_DEPTHWISE = ("DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D")
STALE = [
    *((op, taps, (stride,) * 2) for op in POOLS_AND_DEPTHWISE for taps, stride in ((3, 2), (5, 3))),
    ("CONV_2D", 3, (1, 2), 2),
    ("CONV_2D", 2, (1, 1)),
]


@pytest.mark.parametrize("target", [None, "onert"])
@pytest.mark.parametrize("form", STALE, ids=str)
def test_same_padding_of_images_of_several_sizes(form, target):
    assert_fault_is_removed(built(window(*form), IMAGE), IMAGES, target=target)


@needs_circle2circle
@pytest.mark.parametrize("op", POOLS_AND_DEPTHWISE)
def test_that_padding_survives_circle2circle(op):
    source = built(window(op, 3, (2, 2)), IMAGE)
    assert_right_on_onert(circle2circle(to_circle(source)), source, IMAGES)


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (2, 2), (4, 2)])
@pytest.mark.parametrize("op", [*POOLS_AND_DEPTHWISE, "CONV_2D"])
def test_padding_that_fits_every_size_is_kept(op, taps, stride):
    source = built(window(op, taps, (stride, stride)), IMAGE)
    model = to_circle(source, target="onert")
    assert ops_of(model) == [op]
    assert_right_on_onert(model, source, IMAGES)


WITH_DYNAMIC_OPERAND = {
    "FULLY_CONNECTED": lambda b, x, row: b.op("FULLY_CONNECTED", x, b.constant(numbers(4, 4)), row),
    "CONV_2D": lambda b, x, row: b.op(
        "CONV_2D", b.expand_dims(x, 0, 1), b.constant(numbers(4, 1, 1, 4)), row, **ONE_BY_ONE
    ),
    "DYNAMIC_UPDATE_SLICE": lambda b, x, row: b.op("DYNAMIC_UPDATE_SLICE", x, b.expand_dims(row, 0), b.int32([1, 0])),
    "ONE_HOT": lambda b, x, row: b.op("ONE_HOT", b.int32(x), b.int32(3), b.element(row, 0), b.element(row, 1), axis=-1),
    "LOG_SOFTMAX": lambda b, _x, row: b.op("LOG_SOFTMAX", row),
}


@pytest.mark.parametrize("op", WITH_DYNAMIC_OPERAND)
def test_an_operand_of_known_shape_that_is_sized_at_run_time(op):
    def function(b, x, count):
        return WITH_DYNAMIC_OPERAND[op](b, x, b.reduce("SUM", first_rows(b, x, b.maximum(count, 1)), [0]))

    feeds = [[numbers(4, 4), np.int32(count)] for count in (1, 3)]
    assert_fault_is_removed(built(function, MATRIX, COUNT), feeds, target="onert")


BATCHES = ((1, 3), (3, 3), (3, 1), (2, 2))


@pytest.mark.parametrize("target", [None, "onert", ["onert", "luci"]])
@pytest.mark.parametrize("dims", [(4,), (2, 1, 2, 2), (2, 1, 2, 1, 2)])
@pytest.mark.parametrize(("op", "dtype"), [("SUB", "FLOAT32"), ("DIV", "FLOAT32"), ("ADD", "INT32"), ("MUL", "INT64")])
def test_an_operand_that_is_broadcast_on_some_calls(op, dtype, dims, target):
    feeds = [[(numbers(batch, *dims) * 9 + 20).astype(dtype.lower()) for batch in batches] for batches in BATCHES]
    source = built(lambda b, x, y: b.binary(op, x, y), *[(dtype, (-1, *dims))] * 2)
    assert_fault_is_removed(source, feeds, target=target)


@pytest.mark.parametrize(
    "function",
    [
        lambda b, x, y: b.mul(b.add(x, b.constant(numbers(3, 4))), x),
        lambda b, x, y: b.mul(b.add(x, b.reduce("SUM", y, [0])), b.add(y, b.reduce("SUM", x, [0]))),
    ],
    ids=["fixed dim", "both inputs"],
)
def test_a_broadcast_between_tensors_that_come_from_the_same_inputs(function):
    feeds = [[numbers(first, 4), numbers(second, 4) * 2] for first, second in BATCHES[:3]]
    assert_fault_is_removed(built(function, ROWS, ROWS), feeds)


def test_one_input_of_open_size_needs_no_stretching():
    source = built(lambda b, x: b.add(b.op("EXP", x), x), ROWS)
    assert ops_of(to_circle(source)) == ops_of(source)


@pytest.mark.parametrize("target", [None, "onert"])
def test_a_quantized_operand_that_is_broadcast_on_some_calls(target):
    halves = {"scale": (0.5,), "zero_point": (0,)}
    x, y, z = (converter.Value(name, "INT8", (-1, 4), quantization=halves) for name in "xyz")
    graph = converter.Graph("main", [x, y], [z], [converter.Node("ADD", [x, y], [z])])
    converter.save(converter.Module([graph]), file := io.BytesIO(), format="tflite")
    feeds = [[np.int8(numbers(first, 4) * 50), np.int8(numbers(second, 4) * 30)] for first, second in BATCHES]
    assert_fault_is_removed(file.getvalue(), feeds, target=target)


def test_only_outputs_get_stand_ins_and_luci_refuses_them():
    source = built(lambda b, x, count: b.op("EXP", first_rows(b, x, count)), MATRIX, COUNT)
    graph = converter.load(to_circle(source, target="onert")).main
    assert [node.outputs[0].shape for node in graph.nodes[-2:]] == [(-1, 4), (1, 4)]
    assert converter.load(to_circle(source)).main.outputs[0].shape == (-1, 4)
    with pytest.raises(converter.UnsupportedError, match="luci believes"):
        to_circle(source, target=["onert", "luci"])


@pytest.mark.parametrize("dtype", ["UINT8", "INT8", "INT16"])
@pytest.mark.parametrize(("target", "guard"), [(None, "SHAPE"), ("luci", "IF")])
def test_the_miscounted_shape_of_small_integers(dtype, target, guard):
    def function(b, x):
        twice = b.op("REVERSE_V2", b.op("TILE", x, b.int32([2, 1])), b.int32([0]))
        return [b.op("SHAPE", twice, out_type="INT32"), b.op("REVERSE_V2", twice, b.int32([1]))]

    source = built(lambda b, x: function(b, b.cast(x, dtype)), ("FLOAT32", (-1, -1)))
    model = to_circle(source, target=target)
    assert guard in ops_of(model)
    shape, values = run_model("litert", model, [np.float32([[1, 2]])])[0]
    assert (shape.tolist(), values.tolist()) == ([2, 2], [[2, 1], [2, 1]])
