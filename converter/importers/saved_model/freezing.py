"""Turn a model's variables into constants with TensorFlow. Each result is a MetaGraphDef with one signature."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2_as_graph
from tensorflow.python.saved_model.loader_impl import parse_saved_model

from converter.errors import UnsupportedError
from converter.importers.saved_model.signatures import DEFAULT_SIGNATURE

_WRITING_OPS = ("Assign", "ResourceScatter", "ResourceApply", "ResourceStridedSliceAssign", "ResourceCountUpTo")
_READING_OPS = {"ResourceGather": "GatherV2", "ResourceGatherNd": "GatherNd"}


def freeze_keras(path: str, content: bytes | None) -> bytes:
    """`content` is the file's, where it has been read already. Inputs and outputs are named after their layers."""
    from converter.importers.saved_model.keras_file import load_keras_model

    model = load_keras_model(path, content)
    functional = getattr(model, "_functional", None) or model
    inputs = dict(zip(_keras_names(functional.input), tf.nest.flatten(functional.input), strict=True))
    specs = {name: tf.TensorSpec(tensor.shape, tensor.dtype, name) for name, tensor in inputs.items()}

    def call(*tensors: Any) -> Any:
        return tf.nest.flatten(model(tf.nest.pack_sequence_as(functional.input, tensors), training=False))

    return _freeze(DEFAULT_SIGNATURE, call, specs, _keras_names(functional.output))


def _keras_names(structure: Any) -> list[str]:
    """In the order of `tf.nest.flatten`. The results of one layer are told apart by a number."""
    tensors = tf.nest.flatten(structure)
    if isinstance(structure, dict) and len(structure) == len(tensors):
        return sorted(structure)
    names: list[str] = []
    for tensor in tensors:
        name = layer = tensor._keras_history.operation.name
        number = 0
        while name in names:
            number += 1
            name = f"{layer}_{number}"
        names.append(name)
    return names


def freeze_saved_model(path: str, tags: list[str], key: str) -> bytes:
    folder = os.path.dirname(os.path.abspath(path))
    meta_graphs = parse_saved_model(folder).meta_graphs
    meta_graph = next(graph for graph in meta_graphs if list(graph.meta_info_def.tags) == tags)
    if not meta_graph.HasField("object_graph_def"):
        return _freeze_session(folder, tags, key)
    model = tf.saved_model.load(folder, tags)
    signature = model.signatures[key]
    specs = signature.structured_input_signature[1]
    outputs = list(signature.structured_outputs)

    def call(*tensors: Any) -> Any:
        results = signature(**dict(zip(specs, tensors, strict=True)))
        return [results[name] for name in outputs]

    return _freeze(key, call, specs, outputs)


def _freeze(key: str, call: Callable[..., Any], inputs: dict[str, Any], outputs: list[str]) -> bytes:
    function = tf.function(call, autograph=False).get_concrete_function(*inputs.values())
    _refuse_state(function.graph.as_graph_def())
    # Loops stay functional, which keeps the shapes of their variables.
    frozen, graph = convert_variables_to_constants_v2_as_graph(
        function, lower_control_flow=False, aggressive_inlining=True
    )
    signature = tf.compat.v1.MetaGraphDef().signature_def[key]
    for entries, names, tensors in (
        (signature.inputs, inputs, frozen.inputs[: len(inputs)]),
        (signature.outputs, outputs, frozen.outputs),
    ):
        for name, tensor in zip(names, tensors, strict=True):
            entries[name].name = tensor.name
    return _finish(graph, key, signature)


def _freeze_session(folder: str, tags: list[str], key: str) -> bytes:
    """A SavedModel in TensorFlow 1's form."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        loaded = tf.compat.v1.saved_model.load(session, tags, folder, clear_devices=True)
        signature = loaded.signature_def[key]
        ends = [info.name.partition(":")[0] for info in (*signature.outputs.values(), *signature.inputs.values())]
        graph = tf.compat.v1.graph_util.extract_sub_graph(loaded.graph_def, ends)
        _refuse_state(graph)
        graph = tf.compat.v1.graph_util.convert_variables_to_constants(session, graph, ends)
    return _finish(graph, key, signature)


def _finish(graph: Any, key: str, signature: Any) -> bytes:
    """Mend what TensorFlow's freezer leaves from the time when the constants were handles."""
    bodies = [(graph.node, ""), *((function.node_def, ":output:0") for function in graph.library.function)]
    for nodes, output_suffix in bodies:
        for node in list(nodes):
            if node.op != "Placeholder":
                node.attr.pop("_output_shapes", None)
            if node.op in _READING_OPS:
                _read_tensor_instead(node, nodes, output_suffix)
    for function in graph.library.function:
        function.attr.pop("_input_shapes", None)
        function.ClearField("arg_attr")
    meta_graph = tf.compat.v1.MetaGraphDef(graph_def=graph, signature_def={key: signature})
    return bytes(meta_graph.SerializeToString(deterministic=True))


def _read_tensor_instead(node: Any, siblings: Any, output_suffix: str) -> None:
    node.op = _READING_OPS[node.op]
    node.attr["Tparams"].type = node.attr["dtype"].type
    for name in ("dtype", "validate_indices"):
        node.attr.pop(name, None)
    if node.op == "GatherV2":
        axis = siblings.add(name=f"{node.name}/frozen_axis", op="Const")
        axis.attr["dtype"].type = node.attr["Taxis"].type = tf.int32.as_datatype_enum
        batch_dims = node.attr["batch_dims"].i if "batch_dims" in node.attr else 0
        axis.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(batch_dims, tf.int32))
        node.input.insert(2, axis.name + output_suffix)


def _refuse_state(graph: Any) -> None:
    """A frozen model would forget between calls what this one remembers."""
    library = {function.signature.name: function.node_def for function in graph.library.function}
    bodies: list[Iterable[Any]] = [graph.node]
    for body in bodies:
        for node in body:
            if node.op.startswith(_WRITING_OPS):
                message = f"the model changes a variable as it runs ({node.op} {node.name!r}), so it cannot be frozen"
                raise UnsupportedError.of("freeze", message, "pass the state in as an input and out as an output")
            callees = [callee.name for value in node.attr.values() for callee in (value.func, *value.list.func)]
            bodies += [library.pop(name) for name in (node.op, *callees) if name in library]
