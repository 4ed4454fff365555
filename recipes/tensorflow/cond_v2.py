"""Write cond_v2.pbtxt: a conditional made of one StatelessIf and two library functions."""

from pathlib import Path

import tensorflow as tf

tf.compat.v1.enable_control_flow_v2()

with tf.Graph().as_default() as graph:
    flag = tf.compat.v1.placeholder(tf.bool, [], name="flag")
    x = tf.compat.v1.placeholder(tf.float32, [2], name="x")
    tf.identity(tf.cond(flag, lambda: x + x, lambda: -x), name="y")

Path(__file__).with_suffix(".pbtxt").write_text(str(graph.as_graph_def()))
