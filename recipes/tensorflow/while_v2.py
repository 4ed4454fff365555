"""Write while_v2.pbtxt: a loop made of one StatelessWhile and two library functions."""

from pathlib import Path

import tensorflow as tf

tf.compat.v1.enable_control_flow_v2()

with tf.Graph().as_default() as graph:
    i = tf.compat.v1.constant(0, name="Hole")
    r = tf.while_loop(lambda i: tf.equal(i, 10), lambda i: tf.add(i, 1), [i], name="While")
    tf.identity(r, name="HoleR")

Path(__file__).with_suffix(".pbtxt").write_text(str(graph.as_graph_def()))
