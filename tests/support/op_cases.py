"""A TensorFlow function and its inputs for each op, with attributes that are not the defaults."""

from functools import partial

import numpy as np
import tensorflow as tf

from tests.support.differential import bools, floats, ints

raw = tf.raw_ops
tf1 = tf.compat.v1
CASES = {}


def case(name, function, *inputs, batch=None, tolerance=1e-5):
    """`batch` lists the inputs whose first dim is left unknown in a second run. By default it is the first input."""
    assert name not in CASES, name
    CASES[name] = function, inputs, (0,) if batch is None else batch, tolerance


X, Y = floats(3, 4), floats(3, 4, seed=1)
POSITIVE, UNIT = floats(3, 4, low=0.1), floats(3, 4, low=-0.99, high=0.99)
N, DIVISOR = ints(3, 4), np.array([3, -3, 2, -7], np.int32)
SPECIAL = np.array([[0, -0.0, np.inf, -np.inf], [np.nan, 1e-8, -1e-8, 0.5], [1.5, 2.5, -0.5, -2.5]], np.float32)
WIDE = np.array([[-80, -20, -1e-3, 0], [1e-6, 0.29, 0.31, 4], [9, 20, 80, -3]], np.float32)
CUBE, IMAGE, VOLUME = floats(3, 4, 5), floats(2, 7, 8, 4), floats(2, 5, 6, 4, 3)

# Element-wise
for op in ["Abs", "Neg", "Square", "Sin", "Cos", "Tan", "Exp", "Reciprocal", "Inv", "Relu", "Relu6", "Elu", "Softsign"]:
    case(op, lambda x, op=op: getattr(raw, op)(**{"features" if op[:3] in ("Rel", "Elu", "Sof") else "x": x}), X * 4)
for op in ["Tanh", "Sigmoid", "Erf", "Erfc", "Expm1", "Sinh", "Cosh", "Asinh", "Atan"]:
    case(op, lambda x, op=op: getattr(raw, op)(x=x), WIDE)
for op in ["Sqrt", "Rsqrt", "Log", "Log1p"]:
    case(op, lambda x, op=op: getattr(raw, op)(x=x), POSITIVE)
for op in ["Asin", "Acos", "Atanh"]:
    case(op, lambda x, op=op: getattr(raw, op)(x=x), UNIT)
for op in ["Sign", "Floor", "Ceil", "Round", "Rint", "IsNan", "IsInf", "IsFinite", "ZerosLike", "OnesLike"]:
    case(op, lambda x, op=op: getattr(raw, op)(x=x), SPECIAL)
for op in ["Abs", "Neg", "Square", "Sign", "Invert", "Round"]:
    case(f"{op}-int", lambda x, op=op: getattr(raw, op)(x=x), N)
case("Acosh", tf.acosh, POSITIVE + 1)
case("Log1p-tiny", lambda x: (tf.math.log1p(x) * 1e6, tf.math.expm1(x) * 1e6, tf.math.erf(x) * 1e6), X * 1e-7)
case("Selu", tf.nn.selu, WIDE)
case("Softplus", tf.nn.softplus, WIDE)
case("LeakyRelu", lambda x: (tf.nn.leaky_relu(x, 0.3), tf.nn.leaky_relu(x, 1.5)), X)
case("Relu-int", lambda x: (tf.nn.relu(x), tf.nn.relu6(x)), N)
case("Softmax", lambda x: (raw.Softmax(logits=x), raw.LogSoftmax(logits=x)), CUBE)
case("Softmax-axis", lambda x: tf.nn.softmax(x, 1), IMAGE)
case("SoftmaxCrossEntropy", lambda x: raw.SoftmaxCrossEntropyWithLogits(features=x, labels=tf.nn.softmax(x * x)), X)
case(
    "SparseCrossEntropy",
    lambda x, y: raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=y),
    X,
    ints(3, low=0, high=4),
    batch=(0, 1),
)
ARITHMETIC = [
    "Add",
    "AddV2",
    "Sub",
    "Mul",
    "Div",
    "FloorDiv",
    "FloorMod",
    "Mod",
    "TruncateMod",
    "TruncateDiv",
    "Maximum",
    "Minimum",
]
for op in [*ARITHMETIC, "SquaredDifference", "Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"]:
    case(op, lambda x, y, op=op: getattr(raw, op)(x=x, y=y), np.round(X * 4) / 2, DIVISOR.astype(np.float32) / 2)
    case(f"{op}-int", lambda x, y, op=op: getattr(raw, op)(x=x, y=y), N, DIVISOR)
for op in ["AddV2", "Mul", "FloorMod", "Maximum", "Less"]:
    case(
        f"{op}-int64",
        lambda x, y, op=op: getattr(raw, op)(x=x, y=y),
        N.astype(np.int64) << 33,
        DIVISOR.astype(np.int64),
    )
for dtype in ["int8", "uint8", "int16", "float16"]:
    case(
        f"arithmetic-{dtype}",
        lambda x: (x * x + x, tf.maximum(x, x * x), x < 3, tf.reduce_sum(x, 1)),
        (N * 9).astype(dtype),
        tolerance=2e-3,
    )
case("RealDiv", lambda x, y: (raw.RealDiv(x=x, y=y), raw.Xdivy(x=tf.round(x), y=y * tf.round(x))), X, Y[0])
for op in ["DivNoNan", "MulNoNan"]:
    case(op, lambda x, y, op=op: getattr(raw, op)(x=x, y=y), np.round(X), np.array([0, 2, -1, 0], np.float32))
for op in ["Xlogy", "Xlog1py"]:
    case(op, lambda x, y, op=op: getattr(raw, op)(x=x, y=y), np.round(X), POSITIVE[0])
case("Pow", lambda x, y: (x**y, x**2.0), POSITIVE, Y[0])
case("Pow-int", lambda x: x**3, N)
case("Atan2", tf.atan2, X, Y[0])
case("index-arithmetic", lambda x: (tf.argmax(x, 1) // 2, tf.argmax(x, 1) % 2), X)
case(
    "high-rank",
    lambda x, y: (tf.maximum(x, y), x < y, tf.where(x < y, x, 0.0), tf.minimum(x, 0.5)),
    VOLUME,
    floats(6, 1, 3),
)
case("ApproximateEqual", lambda x: raw.ApproximateEqual(x=x, y=tf.round(x), tolerance=0.3), X)
case("Logical", lambda x, y: (x & y, x | y, ~x, x ^ y, tf.equal(x, y)), bools(3, 4), bools(4))
case("BitwiseXor", lambda x, y: (tf.bitwise.bitwise_xor(x, y), tf.bitwise.right_shift(x, 2)), N, DIVISOR)
case("AddN", lambda x: (tf.add_n([x, x * x, -x]), raw.AccumulateNV2(inputs=[x, x], shape=[None, 4]))[0], X)
case("ClipByValue", lambda x: raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=1.0), X)
case(
    "Select",
    lambda c, x: (raw.Select(condition=c, x=x, y=-x), raw.Select(condition=x > 0, x=x, y=x * x)),
    bools(3),
    X,
    batch=(0, 1),
)
for dtype in ["float32", "int32", "int64", "bool"]:
    case(f"SelectV2-{dtype}", tf.where, bools(3, 1), ints(4).astype(dtype), ints(1, 4, seed=2).astype(dtype))
case("Cast", lambda x: [tf.cast(x, dtype) for dtype in ("int32", "int64", "bool", "float16")], X * 3)
case("Cast-chain", lambda x: tf.cast(tf.cast(tf.cast(x, tf.int8), tf.int32), tf.float32), N * 50)
case(
    "BitwiseAnd-sign",
    lambda x: tf.bitwise.bitwise_and(tf.bitcast(x, tf.int32), tf.int32.min),
    np.float32([[0, -0.0, np.inf, -np.inf], [3e38, -3e38, 1e-40, -1e-40], [1, -1, 0.5, -2]]),
)
case(
    "All-false",
    lambda x: tf.cond(
        tf.reduce_all((False, x[0, 0] > 0)), lambda: tf.random.stateless_poisson([], [1, 2], x, tf.float32), lambda: -x
    ),
    floats(3, 4),
)
case("Bitcast", lambda x: (tf.bitcast(x, tf.int32), tf.bitcast(x, tf.uint8)), X)
case("Bucketize", lambda x: raw.Bucketize(input=tf.round(x), boundaries=[-1, 0, 0.5]), X)
case("Complex", lambda x: (tf.math.real(x), tf.math.imag(x), tf.abs(x)), (X + 1j * Y).astype(np.complex64))
case(
    "strings",
    lambda x: (tf.equal(x, "b"), tf.gather(x, [1, 0]), tf.gather(["p", "qq"], tf.cast(tf.equal(x, "b"), tf.int32))),
    np.array([b"a", b"b", b"c"], object),
)
case(
    "dropped",
    lambda x: tf.stop_gradient(tf.debugging.check_numerics(raw.Snapshot(input=tf.identity_n([x, x])[1]), "")),
    X,
)
case("EnsureShape", lambda x: tf.ensure_shape(x, [None, 4]), X)

# Reductions
for op in ["Sum", "Mean", "Prod", "Max", "Min"]:
    for label, data in (("", IMAGE / 2), ("-int", ints(2, 3, 2, 3, low=-2, high=4)), ("-rank5", VOLUME / 2)):
        case(
            op + label,
            lambda x, op=op: [
                getattr(raw, op)(input=x, axis=axis, keep_dims=keep)
                for axis, keep in (
                    ([-1], False),
                    ([1, 2], True),
                    ([0, -2], False),
                    (1, False),
                    (np.zeros(0, "i"), False),
                )
            ],
            data,
            tolerance=1e-4,
        )
case("Any", lambda x: (tf.reduce_any(x, -1), tf.reduce_all(x, [0, 2], True), tf.reduce_all(x)), bools(3, 4, 2))
case("Norms", lambda x: (tf.math.reduce_euclidean_norm(x, -1), tf.nn.l2_loss(x)), CUBE)
case("l2_normalize", lambda x: (tf.math.l2_normalize(x), tf.math.l2_normalize(x, -1)), CUBE)
case("Arg", lambda x: (tf.argmax(x, -1), tf.argmin(x, 1, tf.int32), tf.argmax(tf.round(x), 0)), CUBE)
case(
    "Cumsum",
    lambda x: [tf.cumsum(x, axis, *flags) for axis, *flags in ((0, False, False), (-1, True, False), (1, True, True))],
    CUBE,
)
case("TopK", lambda x: (tf.math.top_k(x, 2), tf.math.top_k(tf.round(x), 3, index_type=tf.int64)), CUBE)
case("InTopK", lambda x, y: tf.math.in_top_k(y, tf.round(x), 2), X, ints(3, low=0, high=5), batch=(0, 1))
case("Unique", lambda x: tf.unique(x, tf.int64), ints(9, low=-2, high=3))

# Layout
case(
    "Shape",
    lambda x: (tf.shape(x), tf.shape(x, tf.int64), raw.Size(input=x), raw.Rank(input=x), raw.ShapeN(input=[x, x[0]])),
    CUBE,
)
case(
    "Reshape",
    lambda x: (
        tf.reshape(x, [-1, 2, 10]),
        tf.reshape(x, [tf.shape(x)[0], -1]),
        tf.reshape(x, tf.constant([-1], tf.int64)),
        tf.reshape(x[0, 0, :1], []),
    ),
    CUBE,
)
case("Reshape-run-time", tf.reshape, CUBE, np.array([5, -1], np.int32))
case(
    "ExpandDims",
    lambda x: (tf.expand_dims(x, -1), tf.expand_dims(x, 1), tf.squeeze(x[:, None, :, None], [-2, 1])),
    CUBE,
)
case("Squeeze", tf.squeeze, floats(1, 3, 1), batch=())
case(
    "Transpose",
    lambda x: (
        tf.transpose(x, [2, 0, 1]),
        tf.transpose(x),
        raw.ConjugateTranspose(x=x, perm=[1, 0, 2]),
        tf.transpose(x > 0),
    ),
    CUBE,
)
case(
    "Concat",
    lambda x: (tf.concat([x, -x, x[:, :0]], -2), raw.Concat(concat_dim=0, values=[x, x]), tf.concat([x > 0, x < 1], 2)),
    CUBE,
)
case(
    "Pack", lambda x: (tf.stack([x, -x], -1), tf.stack([x], 1), tf.unstack(x, axis=-2), tf.stack([x > 0, x < 1])), CUBE
)
case("Split", lambda x: (tf.split(x, 2, -2), tf.split(x, [1, -1, 2], 2), tf.split(x, [1, -1], 0)), CUBE)
case("SplitV-run-time", lambda x, sizes: tf.split(x, sizes, 2, num=2), CUBE, np.array([-1, 2], np.int32))
case(
    "Slice",
    lambda x: (tf.slice(x, [1, 0, 2], [-1, 3, 2]), tf.slice(tf.cast(x * 9, tf.int32), [0, 1, 0], [1, -1, -1])),
    CUBE,
)
case(
    "Slice-run-time",
    lambda x, at: (tf.slice(x, at, [1, 2, -1]), tf.slice(x, [0, 0, 0], at * 2 - 1)),
    CUBE,
    np.array([1, 0, 2], np.int32),
)
case("StridedSlice", lambda x: (x[..., None, 1], x[-1, ::-2], x[1:, None, :-1, 4:0:-3], x[:, 2], (x > 0)[::2, 1]), CUBE)
case(
    "StridedSlice-run-time",
    lambda x, i: (x[i], x[:, i:], x[..., :i], x[::i], x[:, i, 1:3], x[:, 9:i]),
    CUBE,
    np.int32(-2),
)
case("StridedSlice-rank6", lambda x: x[:, 1, ::2, :, -1:, None], floats(2, 2, 3, 2, 3, 2))
case(
    "Tile",
    lambda x: (
        tf.tile(x, [2, 1, 3]),
        tf.tile(tf.cast(x * 9, tf.int32), [1, 2, 1]),
        tf.tile(x[:1], [tf.shape(x)[0], 1, 1]),
    ),
    CUBE,
)
for mode in ["CONSTANT", "REFLECT", "SYMMETRIC"]:
    case(f"Pad-{mode}", partial(tf.pad, paddings=[[1, 0], [0, 0], [2, 3]], mode=mode), CUBE)
case(
    "PadV2",
    lambda x: (
        tf.pad(x, [[0, 1], [2, 0]], constant_values=-1.5),
        tf.pad(tf.cast(x * 9, tf.int32), [[1, 1], [0, 2]], constant_values=7),
    ),
    X,
)
case("Pad-rank5", lambda x: tf.pad(x, [[0, 0], [1, 1], [0, 2], [0, 0], [1, 0]]), VOLUME)
case(
    "Fill",
    lambda x: (
        tf.fill(tf.shape(x), x[0, 0]),
        tf.fill([2, tf.shape(x)[0]], True),
        raw.Empty(shape=tf.shape(x), dtype=tf.int32, init=True),
    ),
    X,
)
case(
    "Range",
    lambda x, n: (
        tf.range(tf.shape(x)[0]),
        tf.range(n, -3, -2),
        tf.range(0.5, 2.2, 0.3),
        tf.range(tf.cast(n, tf.int64)),
    ),
    X,
    np.int32(4),
)
case("LinSpace", lambda x: raw.LinSpace(start=x[0, 0], stop=x[0, 1], num=5), X)
case(
    "BroadcastTo",
    lambda x: (tf.broadcast_to(x, [2, tf.shape(x)[0], 4]), raw.BroadcastArgs(s0=tf.shape(x), s1=[5, 1, 1])),
    X,
)
case("ListDiff", lambda x: raw.ListDiff(x=x, y=[1, -2]), ints(9, low=-2, high=3))
case("empty", lambda x: (tf.reshape(x[:0], [4, 0]), tf.transpose(x[:, :0]), tf.reduce_sum(x[:, :0], 1)), X, batch=())

# Gathering and scattering
case(
    "Gather",
    lambda x, i: (
        tf.gather(x, i, axis=-1),
        raw.Gather(params=x, indices=[2, 0]),
        tf.gather(x, tf.cast(i, tf.int64), axis=1),
    ),
    CUBE,
    ints(2, 3, low=0, high=4),
)
case(
    "Gather-batch",
    lambda x, i: [
        raw.GatherV2(params=x, indices=i, axis=axis, batch_dims=dims)
        for axis, dims in ((1, 1), (2, 1), (-1, 2), (2, -1))
    ],
    floats(2, 3, 4, 3),
    ints(2, 3, 2, low=0, high=3),
    batch=(0, 1),
)
case(
    "GatherNd",
    lambda x, i: (tf.gather_nd(x, i), tf.gather_nd(x, i[..., :1]), tf.gather_nd(x, i[0, 0])),
    CUBE,
    ints(2, 3, 2, low=0, high=3),
)
case("Where", lambda x: (tf.where(x > 0), tf.where(tf.round(x)), tf.boolean_mask(x, x[:, 0] > 0)), X)
case(
    "OneHot",
    lambda i: (tf.one_hot(i, 5), tf.one_hot(i, 3, 7, -1, axis=0), tf.one_hot(tf.cast(i, tf.int64), 4, axis=1)),
    ints(3, 2, low=-1, high=6),
)
case(
    "Reverse",
    lambda x: (
        tf.reverse(x, [0, -1]),
        raw.Reverse(tensor=x, dims=[False, True, True]),
        tf.reverse(tf.cast(x * 9, tf.int32), [0]),
    ),
    CUBE,
)
case(
    "ReverseSequence",
    lambda x, n: (tf.reverse_sequence(x, n, 2, 0), tf.reverse_sequence(tf.transpose(x, [1, 0, 2]), n, 0, 1)),
    CUBE,
    np.array([4, 0, 2]),
    batch=(0, 1),
)
case("Roll", lambda x: tf.roll(x, [1, -7], [0, -1]), CUBE)
case("DynamicPartition", lambda x, p: tf.dynamic_partition(x, p, 3), CUBE, np.array([2, 0, 2], np.int32), batch=(0, 1))
case(
    "DynamicStitch",
    lambda x, i: (
        tf.dynamic_stitch([i, [1, 3]], [x, x[:2] * 2]),
        raw.ParallelDynamicStitch(indices=[[2, 0, 1]], data=[x]),
    ),
    X,
    np.array([3, 0, 2], np.int32),
    batch=(),
)
PLACES = np.array([[2, 1], [0, 3], [2, 1]], np.int32)
case(
    "ScatterNd",
    lambda u, i: (tf.scatter_nd(i, u, [3, 4, 4]), tf.scatter_nd(i[:, :1], u, [5, 4])),
    X,
    PLACES,
    batch=(0, 1),
)
case("ScatterNd-large", lambda u, i: tf.scatter_nd(i, u, [300, 40, 4]), X, PLACES, batch=())
case(
    "TensorScatter",
    lambda x, i, u: (
        tf.tensor_scatter_nd_add(x, i, u),
        tf.tensor_scatter_nd_sub(x, i, u),
        tf.tensor_scatter_nd_update(x, i, u),
    ),
    CUBE,
    PLACES,
    floats(3, 5),
)
case(
    "SparseToDense",
    lambda i, v: raw.SparseToDense(
        sparse_indices=i, output_shape=[3, 4], sparse_values=v, default_value=-1.0, validate_indices=False
    ),
    PLACES[:2],
    floats(2),
    batch=(),
)
case(
    "SparseTensorDenseAdd",
    lambda x, i, v: raw.SparseTensorDenseAdd(a_indices=i, a_values=v, a_shape=[3, 4], b=x),
    X,
    PLACES,
    floats(3),
    batch=(),
)
case("InvertPermutation", tf.math.invert_permutation, np.array([2, 0, 3, 1], np.int32), batch=())
for combiner in ["sum", "prod", "max", "min", "mean"]:
    case(
        f"Segment-{combiner}",
        getattr(tf.math, f"segment_{combiner}"),
        floats(5, 2),
        np.array([0, 0, 2, 3, 3], np.int32),
        batch=(0, 1),
    )
    case(
        f"UnsortedSegment-{combiner}",
        partial(getattr(tf.math, f"unsorted_segment_{combiner}"), num_segments=4),
        floats(5, 2),
        np.array([3, 0, -1, 3, 1], np.int32),
        batch=(0, 1),
    )

# Matrices
case(
    "MatrixDiag",
    lambda x: (
        tf.linalg.diag(x),
        tf.linalg.diag(x, k=-1, padding_value=9),
        tf.linalg.diag(x, k=1, num_rows=4, num_cols=6),
        raw.MatrixDiag(diagonal=x),
    ),
    X,
)
case(
    "MatrixSetDiag",
    lambda x: (
        tf.linalg.set_diag(x, x[..., 0] * 9),
        tf.linalg.set_diag(x, x[:, :3, 0] * 9, k=-1),
        raw.MatrixSetDiag(input=x, diagonal=x[..., 1]),
    ),
    CUBE,
)
case(
    "MatrixDiagPart", lambda x: (tf.linalg.diag_part(x), tf.linalg.diag_part(x, k=2), raw.MatrixDiagPart(input=x)), CUBE
)
case("Diag", lambda x: (raw.Diag(diagonal=x), raw.DiagPart(input=x[:, :3])), X, batch=())
case("MatrixBandPart", lambda x: (tf.linalg.band_part(x, 1, -1), tf.linalg.band_part(x, 0, 2)), CUBE)
W = floats(4, 5)
case(
    "MatMul",
    lambda x: (
        x @ W,
        tf.matmul(x, W.T, transpose_b=True),
        tf.matmul(x, x, transpose_a=True),
        tf.matmul(W, x, True, True),
    ),
    X,
)
case("MatMul-int", lambda x: tf.matmul(x, x, transpose_b=True), N)
case(
    "BatchMatMul",
    lambda x: (
        raw.BatchMatMul(x=x, y=x, adj_y=True),
        tf.matmul(x, W, adjoint_a=False, adjoint_b=True),
        tf.matmul(floats(1, 2, 4), x),
        raw.BatchMatMulV3(x=x, y=x[:1], Tout=tf.float32, adj_x=True),
    ),
    CUBE,
)
case("BatchMatMul-rank5", lambda x, y: tf.matmul(x, y), VOLUME, floats(6, 3, 2))
for equation, *shapes in [
    ("abc,cd->abd", (2, 3, 4), (4, 5)),
    ("bthd,bshd->bhts", (2, 3, 4, 5), (2, 6, 4, 5)),
    ("...ij,...jk->...ki", (2, 3, 4, 5), (3, 5, 2)),
    ("ab,cd->db", (2, 3), (4, 5)),
    ("ab,b->", (2, 3), (3,)),
    ("abc->ca", (2, 3, 4)),
    ("abcd,cde->abe", (2, 3, 4, 5), (4, 5, 6)),
]:
    case(
        f"Einsum-{equation}",
        lambda *x, equation=equation: raw.Einsum(inputs=x, equation=equation),
        *(floats(*shape) for shape in shapes),
        batch=(0, 1) if equation.startswith("bthd") else None,
        tolerance=1e-4,
    )

# Convolutions and pools
K, DEPTHWISE = floats(3, 2, 4, 6), floats(2, 3, 4, 2)
EXPLICIT = [[0, 0], [1, 2], [0, 3], [0, 0]]
for label, options in {
    "same": {"strides": [2, 3], "padding": "SAME"},
    "valid": {"strides": [1, 2], "padding": "VALID"},
    "dilated": {"strides": 1, "padding": "SAME", "dilations": [2, 3]},
    "explicit": {"strides": 2, "padding": EXPLICIT},
}.items():
    case(f"Conv2D-{label}", partial(tf.nn.conv2d, filters=K, **options), IMAGE, tolerance=1e-4)
    case(
        f"Conv2DBackpropInput-{label}",
        lambda x, options=options: (
            tf.nn.conv2d_transpose(tf.nn.conv2d(x, K, **options), K, tf.shape(x), **options)
            if "dilations" not in options
            else tf.nn.atrous_conv2d_transpose(tf.nn.conv2d(x, K, 1, "SAME"), K, [2, 7, 8, 4], 2, "SAME")
        ),
        IMAGE,
        tolerance=1e-3,
        batch=() if label == "dilated" else None,
    )
case("Conv2D-run-time-filter", lambda x, k: tf.nn.conv2d(x, k, 1, "SAME"), IMAGE, K, tolerance=1e-4)
case(
    "Conv2D-groups",
    lambda x: (tf.nn.conv2d(x, K[:, :, :2], 1, "SAME"), tf.nn.conv2d(x, floats(2, 2, 1, 8), 1, "VALID")),
    IMAGE,
    tolerance=1e-4,
)
case(
    "conv1d",
    lambda x: (tf.nn.conv1d(x, floats(2, 5, 3), 2, "SAME"), tf.nn.convolution(x, floats(2, 5, 3), dilations=2)),
    CUBE,
    tolerance=1e-4,
)
case(
    "atrous", lambda x: [tf.nn.atrous_conv2d(x, K, 2, padding) for padding in ("SAME", "VALID")], IMAGE, tolerance=1e-4
)
case(
    "Depthwise",
    lambda x: [
        tf.nn.depthwise_conv2d(x, DEPTHWISE, [1, step, step, 1], padding, dilations=rates)
        for step, padding, rates in ((2, "SAME", None), (1, "VALID", [2, 2]), (2, EXPLICIT, None))
    ],
    IMAGE,
    tolerance=1e-4,
)
case(
    "Depthwise-stride-and-dilation",
    lambda x: tf.nn.depthwise_conv2d(x, DEPTHWISE, [1, 2, 2, 1], "SAME", dilations=[2, 2]),
    floats(1, 12, 12, 4),
    tolerance=1e-4,
)
K3 = floats(2, 3, 2, 3, 4)
case(
    "Conv3D",
    lambda x: (
        tf.nn.conv3d(x, K3, [1, 2, 1, 2, 1], "SAME"),
        tf.nn.conv3d(x, K3, [1, 1, 2, 1, 1], "VALID"),
        tf.nn.convolution(x, K3, padding="SAME", dilations=[2, 1, 2]),
    ),
    VOLUME,
    tolerance=1e-4,
)
case(
    "Conv3DBackpropInput",
    lambda x: tf.nn.conv3d_transpose(
        tf.nn.conv3d(x, K3, [1, 2, 1, 2, 1], "SAME"), K3, tf.shape(x), [1, 2, 1, 2, 1], "SAME"
    ),
    VOLUME,
    tolerance=1e-3,
)
case("Conv", lambda x: raw.Conv(input=x, filter=K, strides=[1, 2, 1, 1], padding="SAME"), IMAGE, tolerance=1e-4)
case(
    "Dilation2D",
    lambda x: [
        tf.nn.dilation2d(x, K[..., 0], [1, 2, 1, 1], padding, "NHWC", [1, 1, 2, 1]) for padding in ("SAME", "VALID")
    ],
    IMAGE,
)
for kind in ["max", "avg"]:
    case(
        f"{kind}_pool",
        lambda x, kind=kind: [
            getattr(tf.nn, f"{kind}_pool2d")(x, [3, 2], [2, 3], padding) for padding in ("SAME", "VALID")
        ],
        IMAGE,
    )
    case(
        f"{kind}_pool3d",
        lambda x, kind=kind: [
            getattr(tf.nn, f"{kind}_pool3d")(x, [2, 3, 2], [2, 1, 3], padding) for padding in ("SAME", "VALID")
        ],
        VOLUME,
    )
case("MaxPool-explicit", lambda x: tf.nn.max_pool2d(x - 3, 3, 2, [[0, 0], [1, 2], [0, 1], [0, 0]]), IMAGE)
case(
    "MaxPoolV2",
    lambda x: [
        raw.MaxPoolV2(input=x, ksize=size, strides=size, padding="VALID") for size in ([1, 2, 2, 1], [1, 1, 1, 2])
    ],
    IMAGE,
)
case(
    "MaxPoolWithArgmax",
    lambda x: [
        tf.nn.max_pool_with_argmax(tf.round(x), [3, 2], 2, padding, include_batch_in_index=flag)
        for padding, flag in (("SAME", True), ("VALID", False))
    ],
    IMAGE,
)
STATISTICS = {
    "scale": floats(4),
    "offset": floats(4, seed=1),
    "mean": floats(4, seed=2),
    "variance": floats(4, low=0.1),
}
for op in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"]:
    case(op, lambda x, op=op: getattr(raw, op)(x=x, **STATISTICS, epsilon=0.01, is_training=False)[0], IMAGE)
case(
    "FusedBatchNorm-training",
    lambda x: [raw.FusedBatchNormV3(x=x, **STATISTICS, exponential_avg_factor=rate)[:3] for rate in (1, 0.25)],
    IMAGE,
    tolerance=1e-4,
)
case(
    "FusedBatchNorm-NCHW",
    lambda x: raw.FusedBatchNormV3(x=x, **STATISTICS, is_training=False, data_format="NCHW")[0],
    floats(2, 4, 3, 5),
)
case("BiasAdd", lambda x: (tf.nn.bias_add(x, floats(4)), tf.nn.bias_add(x, floats(7), "NCHW")), IMAGE)
case("LRN", lambda x: tf.nn.lrn(x, 1, 0.5, 0.3, 0.75), IMAGE)

# Images
for align, half in [(False, False), (True, False), (False, True)]:
    for op in ["ResizeBilinear", "ResizeNearestNeighbor"]:
        case(
            f"{op}-{align}-{half}",
            lambda x, op=op, align=align, half=half: [
                getattr(raw, op)(images=x, size=size, align_corners=align, half_pixel_centers=half)
                for size in ([11, 5], [3, 16], [1, 1])
            ],
            IMAGE,
        )
    case(
        f"Resize-int-{align}-{half}",
        lambda x, align=align, half=half: raw.ResizeNearestNeighbor(
            images=x, size=[13, 3], align_corners=align, half_pixel_centers=half
        ),
        ints(2, 7, 5, 1),
    )
case(
    "Resize-run-time",
    lambda x, size: (tf.image.resize(x, size), tf.image.resize(x, size, "nearest")),
    IMAGE,
    np.array([9, 3], np.int32),
)
case("SpaceToDepth", lambda x: (tf.nn.space_to_depth(x[:, :6], 2), tf.nn.depth_to_space(x, 2)), IMAGE)
case(
    "SpaceToBatch",
    lambda x: (y := tf.space_to_batch(x, [2, 3], [[1, 0], [0, 1]]), tf.batch_to_space(y, [3, 2], [[0, 1], [2, 0]])),
    IMAGE,
)
case(
    "SpaceToBatch-old",
    lambda x: (
        y := raw.SpaceToBatch(input=x, paddings=[[1, 0], [0, 0]], block_size=2),
        raw.BatchToSpace(input=y, crops=[[0, 0], [1, 1]], block_size=2),
    ),
    IMAGE,
)
case(
    "SpaceToBatch-rank5",
    lambda x: (
        y := tf.space_to_batch(x, [2, 3, 2], [[1, 0], [0, 0], [1, 1]]),
        tf.batch_to_space(y, [3, 2, 2], [[0, 1], [2, 0], [0, 0]]),
    ),
    VOLUME,
)
case(
    "ExtractImagePatches",
    lambda x: [
        tf.image.extract_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], padding) for padding in ("SAME", "VALID")
    ],
    IMAGE,
)
BOXES = np.array([[0, 0, 1, 1], [0.1, 0.1, 0.9, 1.2], [0.8, 0.7, 0.2, 0.1], [0.6, 0.6, 0.9, 0.9]], np.float32)
case(
    "CropAndResize",
    lambda x, boxes: [
        tf.image.crop_and_resize(x, boxes, [1, 0, 0, 1], size, method, -5)
        for size, method in (([3, 4], "bilinear"), ([1, 5], "nearest"))
    ],
    IMAGE,
    BOXES,
    tolerance=1e-4,
)
case(
    "NonMaxSuppression",
    lambda boxes, s: (
        raw.NonMaxSuppression(boxes=boxes, scores=s, max_output_size=3, iou_threshold=0.3),
        raw.NonMaxSuppressionV2(boxes=boxes, scores=s, max_output_size=9, iou_threshold=0.5),
        tf.image.non_max_suppression(boxes, s, 3, 0.5, 0.3),
        raw.NonMaxSuppressionV4(
            boxes=boxes,
            scores=s,
            max_output_size=5,
            iou_threshold=0.5,
            score_threshold=0.0,
            pad_to_max_output_size=True,
        ),
        tf.image.non_max_suppression_with_scores(boxes, s, 4, 1.0, 0.1, 0.5),
    ),
    BOXES,
    np.array([0.9, 0.8, 0.2, 0.5], np.float32),
    batch=(),
)

# Quantization
for bits, narrow in [(8, False), (8, True), (4, False), (16, False)]:
    case(
        f"FakeQuant-{bits}-{narrow}",
        lambda x, bits=bits, narrow=narrow: (
            tf.quantization.fake_quant_with_min_max_args(x, -1.1, 1.7, bits, narrow),
            tf.quantization.fake_quant_with_min_max_vars(x, 0.2, 1.0, bits, narrow),
            tf.quantization.fake_quant_with_min_max_vars_per_channel(
                x, [-1, -0.3, -2, 0], [1, 2, 0.1, 1.5], bits, narrow
            ),
        ),
        X,
        tolerance=1e-4,
    )
case(
    "FakeQuant-run-time",
    lambda x, top: [tf.quantization.fake_quant_with_min_max_vars(x, -limit, limit) for limit in (top, top * 0)],
    X,
    np.float32(1.3),
)

# Fused cells
PEEPHOLES = {"wci": floats(2), "wcf": floats(2, seed=1), "wco": floats(2, seed=2)}
LSTM = {"w": floats(6, 8), "b": floats(8), **PEEPHOLES}
case(
    "LSTMBlockCell",
    lambda x, h: [
        raw.LSTMBlockCell(x=x, cs_prev=h * 2, h_prev=h, **LSTM, forget_bias=0.5, cell_clip=clip, use_peephole=peep)
        for clip, peep in ((0.4, True), (-1, False))
    ],
    X,
    floats(3, 2),
    batch=(0, 1),
)
case(
    "GRUBlockCell",
    lambda x, h: raw.GRUBlockCell(x=x, h_prev=h, w_ru=floats(6, 4), w_c=floats(6, 2), b_ru=floats(4), b_c=floats(2)),
    X,
    floats(3, 2),
    batch=(0, 1),
)
for op in ["BlockLSTM", "BlockLSTMV2"]:
    case(
        op,
        lambda x, h, n, op=op: getattr(raw, op)(seq_len_max=n, x=x, cs_prev=h * 2, h_prev=h, **LSTM, use_peephole=True)[
            1::5
        ],
        floats(5, 3, 4),
        floats(3, 2),
        np.int64(3),
    )

# Old and rare spellings
case(
    "TopK-v1",
    lambda x: (raw.TopKV2(input=x, k=2, sorted=True), raw.InTopK(predictions=x, targets=[0, 3, 1], k=2)),
    X,
    batch=(),
)
case("BiasAddV1", lambda x: raw.BiasAddV1(value=x, bias=floats(4)), X)
case("SparseMatMul", lambda x: raw.SparseMatMul(a=x, b=W.T, transpose_b=True, a_is_sparse=True), X)
case(
    "MatrixDiagV2",
    lambda x: (
        raw.MatrixDiagV2(diagonal=x, k=1, num_rows=-1, num_cols=6, padding_value=2.0),
        raw.MatrixSetDiagV2(input=x, diagonal=x[0, :2], k=2),
        raw.MatrixDiagPartV2(input=x, k=-1, padding_value=0.0),
    ),
    X,
    batch=(),
)
case(
    "Print",
    lambda x: raw.GuaranteeConst(
        input=raw.PreventGradient(input=raw.Print(input=x, data=[tf.math.lgamma(x)], first_n=0))
    ),
    X,
)
case(
    "Conv2D-stride-and-dilation",
    lambda x: raw.Conv2D(input=x, filter=K, strides=[1, 2, 1, 1], padding="SAME", dilations=[1, 2, 3, 1]),
    IMAGE,
    tolerance=1e-4,
)
case(
    "Conv2DBackpropInput-two-sizes",
    lambda x: raw.Conv2DBackpropInput(
        input_sizes=[13, 16], filter=floats(3, 2, 5, 4), out_backprop=x, strides=[1, 2, 2, 1], padding="SAME"
    ),
    IMAGE,
    tolerance=1e-4,
)
case("Conv2D-batch-dims", lambda x: tf.nn.conv2d(x, floats(2, 2, 3, 4), 1, "SAME"), VOLUME, tolerance=1e-4)
case(
    "Mean-int64",
    lambda x: (tf.reduce_mean(x, 1), tf.reduce_max(x, 0), tf.reduce_min(x, 0), tf.reduce_sum(x)),
    N.astype(np.int64) * 3_000_000_001,
)
case(
    "FloorDiv-large",
    lambda x, y: (x // y, x % y),
    np.array([2**31 - 1, -(2**31) + 1, 16777217, 123456789], np.int32),
    np.array([3, 7, 1, -2], np.int32),
    batch=(),
)
case(
    "compare-large",
    lambda x, y: (x < y, tf.equal(x, y), tf.minimum(x, y), tf.argmax(tf.stack([x, y]), 0)),
    np.array([2**24 + 1, 2**31 - 2], np.int32),
    np.array([2**24, 2**31 - 1], np.int32),
    batch=(),
)
case("Pow-large", lambda x: x**19, np.array([3, -3, 2], np.int32))
case(
    "bfloat16",
    lambda x: tf.cast(tf.cast(x, tf.bfloat16) * tf.constant(1.5, tf.bfloat16), tf.float32),
    X,
    tolerance=1e-2,
)
case(
    "TensorList",
    lambda x, i: (
        raw.TensorListConcatV2(
            input_handle=raw.TensorListSplit(tensor=x, element_shape=[-1, 4], lengths=[1, 2]),
            element_shape=[-1, 4],
            leading_dims=np.zeros(0, np.int64),
            element_dtype=tf.float32,
        ),
        raw.TensorListConcat(
            input_handle=raw.TensorListFromTensor(tensor=x, element_shape=[4]),
            element_dtype=tf.float32,
            element_shape=[4],
        ),
        raw.TensorListStack(
            input_handle=raw.TensorListScatterIntoExistingList(
                input_handle=raw.TensorListScatter(tensor=x, indices=i, element_shape=[4]),
                tensor=-x[:2],
                indices=[4, 0],
            ),
            element_shape=[4],
            element_dtype=tf.float32,
        ),
    ),
    X,
    np.array([3, 0, 2], np.int32),
    batch=(),
)

# Compositions
RGB = floats(2, 3, 4, 3, low=0, high=1)
RGB[0, 0] = [[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0], [0.2, 0.9, 0.9]]
case("HSV", lambda x: (raw.RGBToHSV(images=x), raw.HSVToRGB(images=x), raw.AdjustSaturation(images=x, scale=1.7)), RGB)
case("AdjustContrast", lambda x: raw.AdjustContrastv2(images=x, contrast_factor=0.3), RGB)
for align, half in [(False, False), (True, False), (False, True)]:
    case(
        f"ResizeBicubic-{align}-{half}",
        lambda x, align=align, half=half: [
            raw.ResizeBicubic(images=x, size=size, align_corners=align, half_pixel_centers=half)
            for size in ([11, 5], [1, 16])
        ],
        IMAGE,
        tolerance=1e-4,
    )
case(
    "ResizeArea",
    lambda x: [
        raw.ResizeArea(images=x, size=size, align_corners=align)
        for size, align in (([3, 11], False), ([2, 4], False), ([5, 3], True))
    ],
    IMAGE,
    tolerance=1e-4,
)
case(
    "Cumprod",
    lambda x: [
        tf.math.cumprod(x, axis, *flags) for axis, *flags in ((1, False, False), (-1, True, False), (2, True, True))
    ],
    CUBE,
)
case("NthElement", lambda x: [raw.NthElement(input=x, n=1, reverse=flag) for flag in (True, False)], CUBE, batch=())
case(
    "searchsorted",
    lambda x: [tf.searchsorted(tf.cumsum(tf.abs(x), 1), tf.abs(x), side) for side in ("left", "right")],
    np.round(X),
)
case(
    "Bincount",
    lambda i, w: [raw.Bincount(arr=i, size=4, weights=weights) for weights in (w, tf.zeros([0], tf.int32))],
    ints(9, low=0, high=6),
    floats(9),
    batch=(0, 1),
)
case("HistogramFixedWidth", lambda x: tf.histogram_fixed_width(x, [-1.0, 1.5], 5), CUBE)
case("UniqueWithCounts", tf.unique_with_counts, ints(9, low=-2, high=3))
case("LeftShift", tf.bitwise.left_shift, N, np.array([0, 3, 30, 40], np.int32))
case("Cross", lambda x: tf.linalg.cross(x, x[::-1] * x), floats(4, 3))
case(
    "QuantizeAndDequantize",
    lambda x: (
        raw.QuantizeAndDequantizeV2(input=x, input_min=0, input_max=0, num_bits=4),
        raw.QuantizeAndDequantizeV3(input=x, input_min=-1.0, input_max=1.5, num_bits=5),
        raw.QuantizeAndDequantizeV4(input=x, input_min=[0.0] * 4, input_max=[0.0] * 4, axis=1),
        raw.QuantizeAndDequantizeV3(input=x, input_min=-POSITIVE[0], input_max=POSITIVE[1], num_bits=8, axis=1),
        raw.QuantizeAndDequantizeV4(
            input=x, input_min=0.0, input_max=1.3, signed_input=False, range_given=True, round_mode="HALF_UP"
        ),
        raw.QuantizeAndDequantizeV4(input=x, input_min=-1.1, input_max=0.4, range_given=True, narrow_range=True),
    ),
    X,
)
case(
    "reduce-nothing",
    lambda x: [reduce(x[:, :0], 1) for reduce in (tf.reduce_max, tf.reduce_min, tf.reduce_mean, tf.reduce_prod)],
    X,
)
case("Reshape-nothing", lambda x: tf.reshape(x[:, :0], [0, -1, 1]), X, batch=())
case(
    "StridedSlice-int64",
    lambda x: raw.StridedSlice(
        input=x, begin=np.array([-1, 0]), end=np.array([-(2**63), 2**63 - 1]), strides=np.array([-1, 2])
    ),
    X,
)
case("Conv2D-one-window", lambda x: tf.nn.conv2d(x[:, :2, :2], K[:2], 1, "SAME"), IMAGE, tolerance=1e-4)

# Edges of TensorFlow's definitions
LOWEST, HIGHEST = np.iinfo(np.int32).min, np.iinfo(np.int32).max
case(
    "Mean-overflow",
    lambda x: (tf.reduce_mean(x, 1), tf.reduce_mean(x, 0, True), tf.reduce_mean(x)),
    np.int32([[HIGHEST, HIGHEST, HIGHEST - 7], [LOWEST, LOWEST + 1, LOWEST], [-7, 1, 2], [LOWEST, HIGHEST, -4]]),
)
case("Mean-many", lambda x: tf.reduce_mean(x, 1), ints(2, 70_000, low=2**30, high=HIGHEST) * np.int32([[1], [-1]]))
case("Mean-uint8", lambda x: tf.cast(tf.reduce_mean(tf.cast(x, tf.uint8), 1), tf.int32), ints(2, 300, low=0, high=256))
case("FloorDiv-tenth", lambda x, y: x // y, np.float32([1, 0.3, -1, 6]), np.float32([0.1, 0.1, 0.1, 0.2]), batch=())
for dtype in ["int32", "int64"]:
    ends = np.iinfo(dtype)
    case(
        f"TruncateMod-{dtype}",
        lambda x, y: raw.TruncateMod(x=x, y=y),
        np.array([ends.min, ends.min, 5, ends.max, -7], dtype),
        np.array([7, -3, ends.min, ends.min, 7], dtype),
        batch=(),
    )
case(
    "IsFinite-after-arithmetic",
    lambda x, y: (
        tf.where(tf.math.is_finite(x / y), x / y, 0.0),
        tf.math.is_finite(tf.sqrt(tf.abs(x / y * 0.5)) - 1.0),
        tf.math.is_inf(tf.reshape(x / y, [-1])),
        tf.math.is_finite(x),
    ),
    np.float32([1, -2, 0, 3, np.finfo(np.float32).max]),
    np.float32([0, 0, 0, 2, 0.5]),
    batch=(),
)
case("Range-drift", lambda n: (tf.range(0.0, 5000.0, 0.1), tf.range(n, -700.0, -0.1)), np.float32(0.3), batch=())
case(
    "FakeQuant-edges",
    lambda x: (
        tf.quantization.fake_quant_with_min_max_args(x, -128.0, 127.0),
        tf.quantization.fake_quant_with_min_max_vars(x, -64.0, 63.5),
        tf.quantization.fake_quant_with_min_max_vars_per_channel(x, [0, -1, 0, 0], [0, 1, 0, 2]),
    ),
    np.float32([[1e10, -1e10, 3e38, -3e38], [-0.5, -1.5, 2.5, -0.25]]),
)
IGNORE = {"bad_indices_policy": "IGNORE"}
SCATTERS = ("Update", "Add", "Sub", "Min", "Max")
for dtype, far in (("int32", HIGHEST), ("int64", 2**32)):
    case(
        f"bad-indices-{dtype}",
        lambda x, i, u: (
            raw.GatherNd(params=x, indices=i, **IGNORE),
            raw.ScatterNd(indices=i, updates=u, shape=tf.constant([3, 4, 5], i.dtype), **IGNORE),
            [getattr(raw, f"TensorScatter{op}")(tensor=x, indices=i, updates=u, **IGNORE) for op in SCATTERS],
        ),
        CUBE,
        np.array([[2, 1], [0, 4], [-1, 0], [far, 1], [1, 3], [0, 0]], dtype),
        floats(6, 5),
        batch=(1, 2),
    )
case(
    "StridedSlice-far-bounds",
    lambda x, far: (x[far - far + 1 : far], x[-far : far - far + 2], x[far : -far : tf.constant(-1, tf.int64)]),
    X,
    np.int64(2**63 - 1),
)
case(
    "Resize-one-row",
    lambda x: [
        resize(images=x, size=[3, 4], align_corners=True)
        for resize in (raw.ResizeArea, raw.ResizeBicubic, raw.ResizeBilinear, raw.ResizeNearestNeighbor)
    ],
    floats(2, 1, 4, 1),
    tolerance=1e-4,
)
case(
    "Histogram-edges",
    lambda x, top: [
        tf.histogram_fixed_width(x, [low, high], bins)
        for low, high, bins in ((0.0, 1.0, 10), (-0.3, 0.9, 12), (0.0, top, 10), (0.1, top, 9), (0.0, 1.0, 1))
    ],
    np.float32([*np.arange(-4, 12) / 10, 3e38, -3e38]),
    np.float32(1),
)
case(
    "Histogram-int",
    lambda x: tf.histogram_fixed_width(x, [LOWEST, HIGHEST], 4),
    np.int32([LOWEST, -(2**30) - 1, -(2**30), -1, 0, 2**30 - 1, 2**30, HIGHEST]),
)
case(
    "Histogram-int-at-run-time",
    lambda x, limits: [
        tf.histogram_fixed_width(x, limits, 8),
        tf.histogram_fixed_width(x, limits * 0 + [LOWEST, HIGHEST], 4),
        tf.histogram_fixed_width(*(tf.cast(part, tf.int64) * 2**32 for part in (x, limits * 0 + [LOWEST, HIGHEST])), 4),
    ],
    np.int32([LOWEST, -(2**30) - 1, -1, *range(2**30 - 2, 2**30 + 19), HIGHEST]),
    np.int32([2**30, 2**30 + 16]),
)
case(
    "wide-strides",
    lambda x: [
        (
            tf.nn.max_pool3d(x, window, strides, "SAME"),
            tf.nn.avg_pool3d(x, window, strides, "SAME"),
            tf.nn.conv3d(x, floats(*window, 3, 2), [1, *strides, 1], "SAME"),
            tf.nn.max_pool2d(x[:, 0], window[1:], strides[1:], "SAME"),
            tf.nn.conv2d(x[:, 0], floats(*window[1:], 3, 2), strides[1:], "SAME"),
        )
        for window, strides in (([1, 1, 1], [5, 3, 4]), ([2, 2, 1], [5, 6, 2]), ([3, 1, 2], [2, 6, 4]))
    ],
    VOLUME,
    tolerance=1e-4,
)
for dtype in ["int8", "uint8", "int16"]:
    case(f"TopK-{dtype}", lambda x: tf.math.top_k(x, 3), (N * 14).astype(dtype))
case(
    "TensorScatter-large",
    lambda x, i, u: (tf.tensor_scatter_nd_update(x, i, u), tf.dynamic_stitch([tf.range(512), i[:, 0]], [x[0], u])),
    floats(512, 512),
    ints(4096, 2, low=0, high=512),
    floats(4096),
    batch=(),
)

# Detection
CORNERS = ints(2, 40, 3, 4, low=0, high=5).astype(np.float32) / 3 - 0.1
case(
    "NonMaxSuppression-ties",
    lambda boxes, s, overlap: [
        raw.NonMaxSuppressionV5(
            boxes=boxes,
            scores=s,
            max_output_size=most,
            iou_threshold=limit,
            score_threshold=least,
            soft_nms_sigma=0.0,
            pad_to_max_output_size=pads,
        )
        for most, limit, least, pads in ((50, 0.5, 0.0, True), (9, 0.0, -9.0, False), (30, overlap, -1.0, False))
    ],
    ints(40, 4, low=0, high=4).astype(np.float32),
    np.round(floats(40)),
    np.float32(0.5),
    batch=(0, 1),
)
case(
    "NonMaxSuppression-soft",
    lambda boxes, s: [
        tf.image.non_max_suppression_with_scores(boxes, s, most, 0.2, least, 0.5)
        for most, least in ((20, 0.1), (40, -np.inf), (5, 9.0))
    ],
    CORNERS[0, :, 0],
    floats(40),
    batch=(0, 1),
)
case(
    "CombinedNonMaxSuppression",
    lambda boxes, s: (
        tf.image.combined_non_max_suppression(boxes, s, 4, 20, 0.25, 0.5),
        tf.image.combined_non_max_suppression(boxes[:, :, :1], s, 3, 20, 0.5, pad_per_class=True, clip_boxes=False),
        tf.image.combined_non_max_suppression(boxes[:, :, :1], s[..., :1], 50, 7, 0.0, 1.9),
    ),
    CORNERS,
    floats(2, 40, 3),
    batch=(0, 1),
)


# Signals
def parts(z):
    return tf.math.real(z), tf.math.imag(z)


# One matrix, cut and padded; two steps; three; a prime; and two steps of which one is a prime.
for given, length in [(12, 12), (12, 7), (5, 9), (1, 1), (400, 512), (8192, 8192), (1031, 1031), (2084, 2084)]:
    case(
        f"RFFT-{given}-{length}",
        lambda x, n=length: (
            parts(z := tf.signal.rfft(x, [n]) / tf.complex(n**0.5, 0.0)),
            tf.signal.irfft(z * tf.constant(2 + 1j, tf.complex64), [n]) * n**0.5,
        ),
        floats(2, given),
        tolerance=1e-4,
    )
case(
    "FFT",
    lambda x: [
        parts(transform(input=tf.complex(x, x * x)))
        for transform in (raw.FFT, raw.IFFT, raw.FFT2D, raw.IFFT2D, raw.FFT3D)
    ],
    floats(2, 3, 4, 5),
    tolerance=1e-4,
)
case(
    "RFFT2D",
    lambda x: (parts(z := tf.signal.rfft2d(x, [6, 4])), tf.signal.irfft2d(z, [5, 3]), parts(tf.signal.rfft3d(x))),
    floats(2, 3, 4, 5),
    tolerance=1e-4,
)
case("RFFT-complex-output", lambda x: tf.signal.rfft(x), CUBE, tolerance=1e-4)
case(
    "complex-arithmetic",
    lambda x, y: [
        parts(result)
        for z, w in [(tf.complex(x, y), tf.cast(y, tf.complex64))]
        for result in (
            (z * tf.math.conj(z + w) - w / z) / w,
            tf.exp(-tf.square(z)),
            tf.einsum("ab,ac->acb", z**2, w + tf.ones_like(z)),
            tf.matmul(z, z, adjoint_b=True),
            tf.reduce_sum(tf.concat([z[:, ::2], tf.pad(w, [[0, 0], [1, 0]])], 1), 0),
            tf.reshape(tf.where(x > 0, z, w), [tf.shape(z)[0], 2, 2]),
            tf.transpose(tf.stack(tf.unstack(z, axis=1)), conjugate=True),
        )
    ],
    X,
    Y,
    batch=(0, 1),
    tolerance=1e-4,
)
case("Angle", lambda x, y: (tf.math.angle(z := tf.complex(x, y[0])), parts(tf.math.log(z))), X, Y)
case(
    "dct",
    lambda x: [tf.signal.dct(x, kind, norm=None if kind == 1 else "ortho") for kind in (1, 2, 3, 4)],
    floats(3, 10),
    tolerance=1e-4,
)
case("kaiser", lambda x: x * tf.signal.kaiser_bessel_derived_window(4) * tf.math.bessel_i0(1.5), X)
case(
    "stft",
    lambda x: (
        tf.abs(z := tf.signal.stft(x, 40, 16, 50, pad_end=True)),
        tf.signal.inverse_stft(z * tf.cast(tf.abs(z) > 2, tf.complex64), 40, 16, 50),
    ),
    floats(2, 200),
    tolerance=1e-4,
)
case(
    "AudioSpectrogram",
    lambda x, rate: (
        raw.AudioSpectrogram(input=x, window_size=33, stride=50),
        power := raw.AudioSpectrogram(input=x, window_size=480, stride=160, magnitude_squared=True),
        raw.Mfcc(spectrogram=power, sample_rate=16000),
        raw.Mfcc(spectrogram=power, sample_rate=rate, lower_frequency_limit=300, filterbank_channel_count=17),
    ),
    floats(1119, 2) / 2,
    np.int32(22050),
    tolerance=2e-4,
)

# Decoders
case(
    "CTCGreedyDecoder",
    lambda x, n: [
        (tf.sparse.to_dense(decoded[0], -1), decoded[0].indices, cost)
        for merges, blank, lengths in ((True, None, n), (False, 1, n), (True, -2, n * 0))
        for decoded, cost in [tf.nn.ctc_greedy_decoder(tf.transpose(x, [1, 0, 2]), lengths, merges, blank)]
    ],
    floats(3, 12, 3),
    np.int32([12, 0, 7]),
    batch=(0, 1),
)
case(
    "Inplace",
    lambda x, rows: [
        getattr(raw, f"Inplace{verb}")(x=x * factor, i=rows, v=x[:2] + 1)
        for factor, verb in enumerate(("Update", "Add", "Sub"), 2)
    ],
    X,
    np.int32([-1, 1]),
)

# Preprocessing and embeddings
case("ToBool", lambda x: [raw.ToBool(input=y) for y in (x, x[:0], tf.reduce_sum(x), tf.reduce_sum(x) * 0)], X)
for dtype in ["int32", "uint8"]:
    case(
        f"BitwiseAnd-{dtype}",
        lambda x, y: (tf.bitwise.bitwise_and(x, y), tf.bitwise.bitwise_or(x, y)),
        *(ints(*shape, low=LOWEST, high=HIGHEST).astype(dtype) for shape in ((3, 4), (4,))),
    )
case("UnravelIndex", lambda i: (tf.unravel_index(i, [3, 4, 5]), tf.unravel_index(i[0], [60])), ints(7, low=0, high=60))
case("AdjustHue", lambda x: [raw.AdjustHue(images=x - 0.2, delta=turn) for turn in (0.3, -0.9)], RGB)
case(
    "DenseBincount",
    lambda i, w: [
        raw.DenseBincount(input=ids, size=4, weights=weights, binary_output=flag)
        for ids, weights, flag in ((i, w, False), (i, tf.zeros([0]), True), (i[0], tf.zeros([0], tf.int32), False))
    ],
    ints(3, 6, low=0, high=6),
    floats(3, 6),
    batch=(0, 1),
)
case(
    "SparseSegment",
    lambda x, rows, ids: [
        combine(x, rows, ids, num_segments=count)
        for combine in (tf.sparse.segment_sum, tf.sparse.segment_mean, tf.sparse.segment_sqrt_n)
        for count in (None, 6)
    ],
    X,
    np.int32([2, 0, 1, 2, 2]),
    np.int32([0, 0, 2, 3, 3]),
    batch=(1, 2),
)
case(
    "searchsorted-open",
    lambda keys, x: [tf.searchsorted(tf.sort(keys)[None], x[None], side) for side in ("left", "right")],
    np.round(floats(11)),
    np.round(floats(6) * 2),
    batch=(0, 1),
)
for kernel in ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]:
    case(
        f"ScaleAndTranslate-{kernel}",
        lambda x, kernel=kernel: [
            raw.ScaleAndTranslate(
                images=x, size=size, scale=scale, translation=shift, kernel_type=kernel, antialias=smooths
            )
            for size, scale, shift, smooths in (
                ([3, 13], [3 / 7, 13 / 8], [0.0] * 2, True),
                ([6, 5], [0.5, 0.9], [1, -0.3], False),
            )
        ],
        IMAGE,
        tolerance=1e-4,
    )
case(
    "FusedPadConv2D",
    lambda x: (
        raw.FusedPadConv2D(input=x, paddings=EXPLICIT, filter=K, mode="REFLECT", strides=[1, 2, 1, 1], padding="SAME"),
        raw.FusedResizeAndPadConv2D(
            input=x, size=[9, 5], paddings=EXPLICIT, filter=K, mode="SYMMETRIC", strides=[1] * 4, padding="VALID"
        ),
    ),
    # TensorFlow's kernel gets the later images of a batch wrong.
    IMAGE[:1],
    batch=(),
    tolerance=1e-4,
)
case(
    "Dequantize",
    lambda x: [
        x * tf.quantization.dequantize(tf.constant((N * 14).astype(kind.as_numpy_dtype), kind), -0.83, 1.4, mode)
        for kind in (tf.quint8, tf.qint8)
        for mode in ("MIN_FIRST", "MIN_COMBINED", "SCALED")
    ],
    X,
    batch=(),
)
case(
    "RaggedTensorToTensor",
    lambda x, splits: (
        (rows := tf.RaggedTensor.from_row_splits(x, splits, validate=False)).to_tensor(-1.0),
        rows.to_tensor(shape=[5, 1, 4]),
        tf.RaggedTensor.from_row_splits(rows, np.int32([0, 1, 3]), validate=False).to_tensor(),
        tf.ragged.constant([[4], [5, 6]]).to_tensor(-1),
    ),
    X,
    np.int32([0, 2, 2, 3]),
    batch=(),
)
