"""Random chains of the ops that the passes rewrite, with branches and shared results."""

import os
import random

import pytest
import tensorflow as tf

from tests.support.differential import Program, floats

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:60").split(":")))


def step(rng, x, earlier):
    """Every tensor has rank 4, and only its first dim may be unknown."""
    _, height, width, channels = x.shape
    window, padding = rng.randint(1, min(height, width, 3)), rng.choice(["SAME", "VALID"])
    rate = 2 if min(height, width) > 2 * window else 1

    def weights(*shape):
        return floats(*shape, low=-0.6, high=0.6, seed=rng.randrange(99))

    def operand():
        shape = rng.choice([(), (channels,), (1, 1, 1, channels), (width, 1), (height, 1, 1)])
        return rng.choice([weights(*shape) + 1, *(other for other in earlier if other.shape[1:] == x.shape[1:])])

    return rng.choice(
        [
            lambda: tf.nn.conv2d(x, weights(window, window, channels, rng.randint(1, 4)), rng.randint(1, 2), padding),
            lambda: tf.nn.atrous_conv2d(x, weights(window, window, channels, 3), rate, padding),
            lambda: tf.nn.depthwise_conv2d(x, weights(window, 1, channels, 1), [1] * 4, padding, dilations=[rate] * 2),
            lambda: tf.tensordot(x, weights(channels, rng.randint(1, 4)), 1),
            lambda: tf.einsum("bhwc,bhvc->bhwv", x, tf.tanh(x)),
            lambda: rng.choice([tf.nn.max_pool2d, tf.nn.avg_pool2d])(x, window, 1, padding),
            lambda: tf.pad(x, [[0, 0], *([rng.randint(0, 1), rng.randint(0, 1)] for _ in range(2)), [0, 0]]),
            lambda: tf.transpose(x, rng.choice([[0, 3, 1, 2], [0, 2, 3, 1], [0, 2, 1, 3]])),
            lambda: tf.transpose(x, rng.choice([[0, 3, 1, 2], [0, 2, 3, 1]])),
            lambda: tf.reshape(x, [rng.choice([-1, tf.shape(x)[0]]), *rng.sample([height, width, channels], 3)]),
            lambda: rng.choice([tf.add, tf.subtract, tf.multiply, tf.maximum])(*rng.sample([x, operand()], 2)),
            lambda: rng.choice([tf.add, tf.subtract, tf.multiply])(x, operand()),
            lambda: x / (weights(channels) + 1),
            lambda: rng.choice([tf.nn.relu, tf.nn.relu6, tf.tanh, tf.nn.gelu, tf.nn.softmax, tf.nn.log_softmax])(x),
            lambda: tf.clip_by_value(x, rng.choice([0, -1]), rng.choice([6, 1])),
            lambda: tf.concat([x, rng.choice([x, tf.sin(x)])], rng.choice([1, 2, -1])),
            lambda: rng.choice([tf.reduce_mean, tf.reduce_min])(x, rng.sample([1, 2, 3], rng.randint(1, 2)), True),
            lambda: tf.expand_dims(tf.reduce_max(x, rng.randint(1, 3)), rng.randint(1, 3)),
            lambda: x[:, ::-1, width // 2 :],
        ]
    )()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_network(seed):
    def network(x):
        rng, values = random.Random(seed), [x]
        for _ in range(rng.randint(3, 12)):
            values.append(step(rng, rng.choice([values[-1]] * 4 + values[-3:]), values))
        return values[-1], rng.choice(values)

    feeds = [[floats(batch, 6, 5, 3)] for batch in ((2,) if seed % 2 else (2, 1))]
    Program(network, feeds[0], [(2 if seed % 2 else None, 6, 5, 3)]).check(*feeds, tolerance=1e-3)
