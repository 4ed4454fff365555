"""The rewrites that make a TFLite or circle model right in ONE. Each is loaded only if the model needs it."""

from __future__ import annotations

from collections import Counter

from converter.errors import Finding, UnsupportedError
from converter.ir import Module, Node
from converter.passes.ignored_options import SUSPECTS, misread_part, spell_out_zeros

# Metadata that refers to ops or tensors by index, which a rewrite makes wrong.
_INDEXED_METADATA = (
    "ONE_op_table",
    "ONE_source_table",
    "ONE_execution_plan_table",
    "OfflineMemoryAllocation",
    "model_control_dependencies",
)


def _suspects(module: Module) -> list[Node]:
    return [node for graph in module.all_graphs() for node in graph.nodes if node.op in SUSPECTS or node.custom_code]


def rewrite_for_one(module: Module) -> list[Finding]:
    """Rewrite the module in place, and return the warnings."""
    suspects = _suspects(module)
    has_lists = any((node.custom_code or "").startswith(("FlexTensorList", "FlexEmptyTensorList")) for node in suspects)
    if has_lists:
        _lower_flex_lists(module)
        suspects = _suspects(module)
    misread = [node for node in suspects if misread_part(node)]
    if not all([spell_out_zeros(node) for node in misread]):  # noqa: C419  Each one that can be is spelt out.
        from converter.passes.portability import rewrite_misread_ops

        if refusals := list(rewrite_misread_ops(module)):
            raise UnsupportedError(refusals)
    flex = Counter(node.custom_code for node in suspects if (node.custom_code or "").startswith("Flex"))
    remedy = "convert the TensorFlow model itself, or replace the op"
    warnings = [
        Finding(
            "flex-op",
            f"{code} needs TensorFlow at run time, so ONE cannot run it ({count} ops)",
            "warning",
            remedy=remedy,
        )
        for code, count in flex.items()
    ]
    if has_lists or misread:
        stale = [name for name, _ in module.metadata if name in _INDEXED_METADATA]
        module.metadata = [entry for entry in module.metadata if entry[0] not in stale]
        message = "metadata {!r} numbers the ops as they were before a rewrite, so it is left out"
        warnings += [
            Finding("stale-metadata", message.format(name), "warning", remedy="pass --exact to keep it")
            for name in stale
        ]
    return warnings


def _lower_flex_lists(module: Module) -> None:
    from converter.importers.flex_lists import ListRebuilder
    from converter.passes.pipeline import finish

    rebuilder = ListRebuilder(module)
    graphs = module.all_graphs()
    called = {callee for graph in graphs for callee in graph.callees()}
    entries = [graph for graph in graphs if graph not in called and rebuilder.has_lists(graph)]
    for old, new in [(entry, rebuilder.rebuild(entry)) for entry in entries]:
        finish(new, rebuilder.session, rebuilder.copied)
        renewed = dict(zip(old.inputs + old.outputs, new.inputs + new.outputs, strict=True))
        for signature in module.signatures:
            signature.inputs = [(name, renewed.get(value, value)) for name, value in signature.inputs]
            signature.outputs = [(name, renewed.get(value, value)) for name, value in signature.outputs]
        old.inputs, old.outputs, old.nodes, old.values = new.inputs, new.outputs, new.nodes, []
    # Those that are still called are found through their callers.
    module.graphs = [graph for graph in graphs if graph not in called]
