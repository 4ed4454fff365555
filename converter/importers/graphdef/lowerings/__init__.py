"""How each TensorFlow op becomes circle ops. Each module is one family."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from converter.building.carried import Item
from converter.building.failure import Failure, Refusal, failures_among
from converter.building.list_state import TensorList
from converter.errors import Finding
from converter.importers.graphdef.lowerings import (  # noqa: F401  Importing a family registers it.
    activations,
    arithmetic,
    colour,
    convolution,
    decoding,
    detection,
    finiteness,
    fourier,
    functions,
    gathering,
    histograms,
    image,
    layout,
    lists,
    lookup,
    matrices,
    normalization,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    resizing,
    scattering,
    sources,
    variables,
)
from converter.importers.graphdef.lowerings.complex import is_complex, on_complex_inputs
from converter.importers.graphdef.lowerings.custom import custom_op
from converter.importers.graphdef.lowerings.table import LOWERINGS
from converter.importers.graphdef.nodes import TfNode
from converter.ir import Value

if TYPE_CHECKING:
    from converter.importers.graphdef.scope import Scope

V1_CONTROL_FLOW = ("Enter", "Exit", "LoopCond", "Merge", "NextIteration", "Switch")
# Nothing is computed from them, so they are never reached.
DROPPED = (
    "Assert",
    "NoOp",
    "PrintV2",
    "ControlTrigger",
    "TensorArrayClose",
    "TensorArrayCloseV2",
    "TensorArrayCloseV3",
)


def supported_ops() -> set[str]:
    references = (f"Ref{op}" for op in (*V1_CONTROL_FLOW, "Identity") if op != "LoopCond")
    converted = (op for op in LOWERINGS if op not in sources.REFUSED)
    return {*converted, *V1_CONTROL_FLOW, *references, *DROPPED}


def lower(scope: Scope, node: TfNode, inputs: list[Item]) -> Sequence[Item] | Failure:
    if node.op in node.graph.library.functions:
        return scope.call(scope.builder, node, node.op, inputs)
    lowering = LOWERINGS.get(node.op)
    if lowering is None and not scope.conversion.allow_custom_ops:
        remedy = "cut it off with -I or -O, or pass --allow-custom-ops"
        raise Refusal(f"{node.op} has no circle equivalent", remedy, "unsupported-op")
    if lowering and lowering.takes == "scope":
        results = lowering.function(scope, node, *inputs)
        return results if isinstance(results, list) else [results]
    has_list = has_complex = False
    for item in inputs:
        if isinstance(item, Value):
            has_complex |= is_complex(item)
        elif isinstance(item, Failure):
            return Failure(None, failures_among(inputs))
        else:
            has_list |= isinstance(item, TensorList)
    if has_list and not (lowering and lowering.takes == "lists"):
        raise Refusal("it takes a tensor list, which only list ops and control flow can")
    if lowering is None:
        return custom_op(scope, node, inputs)
    if has_complex and lowering.takes == "tensors":
        results = on_complex_inputs(scope.builder, node, [item for item in inputs if isinstance(item, Value)])
    else:
        results = lowering.function(scope.builder, node, *inputs)
        for name in node.unknown_attributes():
            message = f"{node.op} has no attribute {name!r} that we know of, so it is ignored, as TensorFlow would"
            scope.conversion.warnings.append(Finding("unknown-attribute", message, "warning"))
        node.forget_attributes()
    return results if isinstance(results, list) else [results]
