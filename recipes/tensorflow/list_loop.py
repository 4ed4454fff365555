"""Write list_loop.pbtxt: a loop that fills a TensorArray with running sums."""

from pathlib import Path

import tensorflow as tf

with tf.Graph().as_default() as graph:
    items = tf.compat.v1.placeholder(tf.float32, [4], name="items")

    def step(i, total, sums):
        total += tf.gather(items, i)
        return i + 1, total, sums.write(i, total)

    start = [0, 0.0, tf.TensorArray(tf.float32, size=4, element_shape=[])]
    _, _, sums = tf.while_loop(lambda i, total, sums: i < 4, step, start)
    tf.identity(sums.stack(), name="sums")

Path(__file__).with_suffix(".pbtxt").write_text(str(graph.as_graph_def()))
