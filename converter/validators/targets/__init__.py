"""What luci or onert would refuse, or compute wrongly."""

from __future__ import annotations

from collections.abc import Iterator

from converter.errors import Finding, OptionError, suggestion
from converter.ir import Module, Node
from converter.validators.targets.facts import CONVERT_AGAIN, DATA_OPERAND, FIX_SHAPES, Target, is_constant, operand
from converter.validators.targets.luci import LUCI
from converter.validators.targets.onert import ONERT

TARGETS = {target.name: target for target in (LUCI, ONERT)}

_SUBSTITUTES = {
    "CEIL": "-floor(-x)",
    "REDUCE_MIN": "-reduce_max(-x)",
    "REDUCE_ALL": "not reduce_any(not x)",
    "HARD_SWISH": "x * relu6(x + 3) / 6",
    "RELU_0_TO_1": "minimum(relu(x), 1)",
    "RELU_N1_TO_1": "minimum(maximum(x, -1), 1)",
    "PRELU": "relu(x) - alpha * relu(-x)",
    "SIGN": "cast(x > 0) - cast(x < 0)",
    "EMBEDDING_LOOKUP": "a gather",
    "GATHER_ND": "a reshape and a gather",
    "RESIZE_NEAREST_NEIGHBOR": "a gather along each axis",
    "MIRROR_PAD": "slices, reverses and a concatenation",
    "DYNAMIC_UPDATE_SLICE": "a select under a mask",
}


def require_target(name: str) -> Target:
    if name not in TARGETS:
        message = f"the target must be {' or '.join(TARGETS)}, not {name!r}"
        raise OptionError.of("option", message, suggestion(name, TARGETS))
    return TARGETS[name]


def check_target(module: Module, target: Target) -> Iterator[Finding]:
    name, labels = target.name, module.graph_labels()
    for graph, label in labels.items():
        for value in graph.all_values():
            if value.dtype not in target.tensor_types:
                message = f"{name} has no {value.dtype.lower()} tensors"
                remedy = "use --float32" if value.dtype == "FLOAT64" else "export the model without this type"
                yield Finding("target-dtype", message, "error", label, f"tensor {value.name!r}", remedy)
            for finding in target.value_rule(value):
                yield finding._replace(subgraph=label, node=f"tensor {value.name!r}")
        for position, node in enumerate(graph.nodes):
            for finding in _check_node(target, node):
                yield finding._replace(subgraph=label, node=f"op {position} {node.label}")
    for graph, at, finding in target.graph_rule(module):
        yield finding._replace(subgraph=labels[graph], node="" if at is None else f"op {at} {graph.nodes[at].label}")


def _check_node(target: Target, node: Node) -> Iterator[Finding]:
    name, op = target.name, node.op
    if op not in target.ops:
        remedy = f"write it as {_SUBSTITUTES[op]}" if op in _SUBSTITUTES else "export the model without this op"
        yield Finding("target-op", f"{name} has no {op}", remedy=remedy)
        return
    if len(node.inputs) < target.input_slots.get(op, 0):
        message = f"{name} needs {target.input_slots[op]} inputs here, found {len(node.inputs)}"
        yield Finding("target-operand", message, remedy="export the model with a current converter")
    for option in target.ignored_options.get(op, ()):
        if node.options.get(option):
            message = f"{name} ignores {option}={node.options[option]}, and gives a wrong result"
            yield Finding("target-option", message, remedy=CONVERT_AGAIN)
    for position in target.constant_operands.get(op, ()):
        if (value := operand(node, position)) and not is_constant(value):
            remedy = f"make it a constant; if it is computed from a shape, {FIX_SHAPES}"
            yield Finding("target-constant", f"{name} needs input {position}, {value!r}, to be constant", remedy=remedy)
    for position in target.int32_operands.get(op, ()):
        if (value := operand(node, position)) and value.dtype != "INT32":
            message = f"{name} needs input {position}, {value!r}, to be int32"
            yield Finding("target-dtype", message, remedy="cast it to int32")
    data = operand(node, DATA_OPERAND.get(op, 0))
    if data is None or not node.outputs:
        return
    types = target.ops[op]
    # A type that the target lacks altogether is reported at its tensor.
    if types and data.dtype not in types and data.dtype in target.tensor_types:
        listed = ", ".join(sorted(types)).lower()
        remedy = "use the float model" if data.is_quantized else "cast around the op"
        yield Finding("target-dtype", f"{name}'s {op} takes {listed}, not {data.dtype.lower()}", remedy=remedy)
    if op in target.ranks and data.shape is not None:
        lowest, highest = target.ranks[op]
        if not lowest <= len(data.shape) <= highest:
            allowed = str(lowest) if lowest == highest else f"{lowest} to {highest}"
            message = f"{name}'s {op} needs a rank of {allowed}, found {data!r}"
            yield Finding("target-rank", message, remedy="reshape around the op")
    if op in target.node_rules:
        yield from target.node_rules[op](node)
