"""Seeded random attributes for the ops that have the most ways to be wrong."""

import numpy as np
import tensorflow as tf
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices, mutually_broadcastable_shapes

from tests.support.differential import Program, floats, op_counts

seeded = settings(
    max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def hiding(data, shape):
    """The shape with some dims unknown."""
    return tuple(None if data.draw(st.booleans()) else dim for dim in shape)


@seeded
@given(st.data(), array_shapes(min_dims=1, max_dims=5, max_side=4))
def test_strided_slice(data, shape):
    index = data.draw(basic_indices(shape, allow_newaxis=True).filter(lambda index: index != ()))
    assume(floats(*shape)[index].ndim <= 5)
    Program(lambda x: x[index], [floats(*shape)], [hiding(data, shape)]).check([floats(*shape)])


@seeded
@given(st.data(), st.integers(-7, 7), st.integers(-7, 7), st.sampled_from([-3, -1, 1, 2]))
def test_strided_slice_bounds(data, start, stop, stride):
    feed = [floats(5, 2), np.int32(start), np.int32(stop), np.int32(stride)]
    picks = [data.draw(st.sampled_from(["input", "constant", None][: 2 if at == 3 else 3])) for at in (1, 2, 3)]

    def program(x, *bounds):
        chosen = zip(picks, bounds, (start, stop, stride), strict=True)
        return x[slice(*({"input": given, "constant": fixed}.get(pick) for pick, given, fixed in chosen))]

    Program(program, feed, [hiding(data, (5, 2)), (), (), ()]).check(feed)


@seeded
@given(st.data(), mutually_broadcastable_shapes(num_shapes=2, max_dims=5, max_side=3))
def test_broadcasting(data, shapes):
    feed = [np.asarray(floats(*shape, seed=seed)) for seed, shape in enumerate(shapes.input_shapes)]
    program = lambda x, y: (x - y, tf.maximum(x, y), tf.where(x < y, x, y), (x > 0) & (y > 0), tf.shape(x * y))
    Program(program, feed, [hiding(data, shape) for shape in shapes.input_shapes]).check(feed)


@seeded
@given(
    st.data(),
    st.integers(5, 9),
    st.integers(1, 3),
    st.integers(1, 3),
    st.lists(st.integers(0, 2), min_size=4, max_size=4),
)
def test_padding(data, size, window, step, edges):
    """Explicit padding becomes SAME only where that is the same."""
    image, kernel = floats(1, size, size + 1, 2), floats(window, window, 2, 3)
    steps = data.draw(st.sampled_from([{"strides": step}, {"dilations": min(step, 2)}]))

    def program(x):
        padded = tf.pad(x, [[0, 0], edges[:2], edges[2:], [0, 0]])
        pooled = [pool(x, window, step, "SAME") for pool in (tf.nn.avg_pool2d, tf.nn.max_pool2d)]
        return tf.nn.convolution(padded, kernel, **steps), tf.nn.convolution(x, kernel, padding="SAME", **steps), pooled

    Program(program, [image], [(*hiding(data, image.shape[:3]), 2)]).check([image], tolerance=1e-4)


STEPS = [
    lambda x: x * 3 - 4,
    lambda x: x // -3,
    lambda x: x % 5,
    lambda x: tf.truncatediv(x, tf.constant(-2, x.dtype)),
    lambda x: tf.transpose(x),
    lambda x: tf.concat([x, x[::-1]], 0),
    lambda x: tf.reduce_sum(x, 0, keepdims=True) + x,
    lambda x: tf.pad(x, [[1, 0], [0, 1]], constant_values=2),
    lambda x: tf.reshape(x, [1, -1]),
    lambda x: tf.cumsum(x, 1, exclusive=True, reverse=True),
    lambda x: tf.where(x > 0, x, -x * 2),
    lambda x: tf.tile(x[:1], [tf.shape(x)[1], 1])[:3],
    lambda x: tf.cast(tf.cast(x, tf.float32) / 2, x.dtype),
]


@seeded
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=5), st.sampled_from([np.int32, np.float32]))
def test_folding(steps, dtype):
    def chain(x):
        for step in steps:
            x = step(x)
        return x

    start = np.array([[-7, 0, 4], [5, -2, 9]], dtype)
    assert not op_counts(Program(lambda: chain(tf.constant(start)), []).check([]))
    Program(chain, [start]).check([start])
