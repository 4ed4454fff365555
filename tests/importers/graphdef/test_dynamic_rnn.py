"""The graphs of TensorFlow 1's dynamic_rnn, whose cells no longer ship with it."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import rnn

from tests.support.differential import Program, floats


class Cell:
    """A stack of plain cells, with all that dynamic_rnn asks of one."""

    def __init__(self, seed):
        self.weights = [floats(7, 4, seed=seed), floats(8, 4, seed=seed)]
        self.state_size, self.output_size = (4, 4), 4

    def zero_state(self, batch, dtype):
        return (tf.zeros([batch, 4], dtype),) * 2

    def __call__(self, x, states):
        new = []
        for weights, state in zip(self.weights, states, strict=True):
            new.append(x := tf.tanh(tf.concat([x, state], 1) @ weights))
        return x, tuple(new)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("shape", [(2, 5, 3), (None, 5, 3), (None, None, 3)])
def test_bidirectional_with_lengths(version, shape):
    def program(x, lengths):
        return rnn.bidirectional_dynamic_rnn(Cell(0), Cell(1), x, lengths, dtype=tf.float32)

    feeds = [
        (floats(2, 5, 3), np.array([5, 2], np.int32)),
        (floats(shape[0] or 3, shape[1] or 2, 3), np.arange(shape[0] or 3, dtype=np.int32)),
    ]
    Program(program, feeds[0], [shape, shape[:1]], version).check(*feeds, needs_onert=None not in shape)
