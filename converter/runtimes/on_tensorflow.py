"""Run a frozen graph on TensorFlow. Nothing here goes through our importer."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from converter.runtimes.jobs import Arrays, GraphJob

_MESSAGES = {"pb": tf.compat.v1.GraphDef, "metagraph": tf.compat.v1.MetaGraphDef, "saved_model": SavedModel}


def prepare(job: GraphJob) -> Callable[[Arrays], Arrays]:
    graph_def = _read_graph(job)
    original = _imported(graph_def, tf.Graph(), {})
    # Fresh placeholders take any shape, and stand in for constants as well.
    with tf.Graph().as_default() as graph, tf.name_scope("circleconv_feed"):
        slots = {
            name: tf.compat.v1.placeholder(_tensor(original, name).dtype.base_dtype)
            for name in (*job.inputs, *job.values)
        }
    replaced = {_tensor(original, name).name: slot for name, slot in slots.items()}
    _imported(graph_def, graph, replaced)
    fetches = [replaced.get(tensor.name, tensor) for tensor in (_tensor(graph, name) for name in job.outputs)]
    pinned = {slots[name]: _pinned(value, _tensor(original, name)) for name, value in job.values.items()}
    # The reference is the graph as it is written. Grappler breaks some, such as `x + x` in a v1 cond.
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    session = tf.compat.v1.Session(graph=graph, config=config)

    def run(feed: Arrays) -> Arrays:
        given = dict(pinned)
        for name, array in zip(job.inputs, feed, strict=True):
            wanted = np.dtype(slots[name].dtype.as_numpy_dtype)
            if array.dtype != wanted and (array.dtype.name, wanted.name) != ("float32", "float64"):
                raise ValueError(f"the input {name!r} is {wanted} in the graph, but {array.dtype} in the result")
            given[slots[name]] = array
        try:
            results = session.run(fetches, given)
        except tf.errors.OpError as error:
            raise RuntimeError(_cause(error.message)) from None
        return [np.asarray(result, object if isinstance(result, bytes) else None) for result in results]

    return run


def _read_graph(job: GraphJob) -> Any:
    kind = job.format_name.removesuffix("_text").removesuffix("txt")
    message = _MESSAGES[kind]()
    if kind == job.format_name:
        message.ParseFromString(job.content)
    else:
        text_format.Parse(job.content.decode("utf-8-sig"), message, allow_unknown_field=True)
    if kind == "saved_model":
        message = message.meta_graphs[job.meta_graph]
    graph_def = message if kind == "pb" else message.graph_def
    fed = {name.removesuffix(":0") for name in (*job.inputs, *job.values)}
    for node in graph_def.node:
        node.device = ""
        # Recorded shapes would clash with inputs of another shape.
        node.attr.pop("_output_shapes", None)
        # A control edge would still run the placeholder or the ops that an input replaces.
        node.input[:] = [name for name in node.input if not (name.startswith("^") and name[1:] in fed)]
    return graph_def


def _imported(graph_def: Any, graph: Any, replacements: dict[str, Any]) -> Any:
    with graph.as_default():
        tf.import_graph_def(graph_def, replacements, name="")
    return graph


def _tensor(graph: Any, name: str) -> Any:
    try:
        return graph.get_tensor_by_name(name if re.search(r":\d+$", name) else f"{name}:0")
    except (KeyError, ValueError):
        raise ValueError(f"the graph has no tensor {name!r}; name its inputs and outputs with -I and -O") from None


def _pinned(value: Any, tensor: Any) -> Any:
    if isinstance(value, str) and tensor.dtype != tf.string:
        value = json.loads(value.lower().replace("inf", "Infinity"))
    array = np.asarray(value, tensor.dtype.as_numpy_dtype)
    return np.broadcast_to(array, tensor.shape) if array.ndim == 0 and tensor.shape.is_fully_defined() else array


def _cause(message: str) -> str:
    """TensorFlow puts the Python stack that made the node before the cause."""
    return re.sub(r"(?s)^Graph execution error:.*?\nNode: ", "node ", message).partition("Original stack trace")[0]
