"""Small TFLite files, from the IR or from TensorFlow's converter."""

import io

import numpy as np
import tensorflow as tf

import converter
from converter import Graph, Module, Node, Value


def one_op(op, x, constants, result_shape, shape=None, quantization=None, **options):
    """A TFLite file that applies `op` to an input like the array `x` and to the constants."""
    source = Value("x", x.dtype.name.upper(), shape or x.shape, quantization=quantization)
    operands = [Value.constant(f"c{at}", np.asarray(value, np.int32)) for at, value in enumerate(constants)]
    result = Value("y", source.dtype, result_shape, quantization=quantization)
    graph = Graph("main", [source], [result], [Node(op, [source, *operands], [result], options)])
    file = io.BytesIO()
    converter.save(
        Module([graph], [converter.Signature("serve", graph, [("x", source)], [("y", result)])]), file, format="tflite"
    )
    return file.getvalue()


def from_tensorflow(function, *specs, flex=False):
    concrete = function if not specs else tf.function(function, autograph=False).get_concrete_function(*specs)
    tool = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
    if flex:
        tool.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
        tool._experimental_lower_tensor_list_ops = False
    return tool.convert()
