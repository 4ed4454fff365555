"""Hits as findings: one for each cause, with its count, its first nodes and a remedy that can be followed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from converter.errors import Finding, Severity, first_few, grouped
from converter.ir import Graph, Module, Node, is_static
from converter.legalizer.policy import Outcome, Policy
from converter.targets import LITERT, LUCI, ONERT
from converter.targets.limit import FIX_SHAPES, MAY_BE_WRONG, STOPS, WRONG, Hit

_CUT = "end the model before this op with -O, or export it without the op"
_MOST_KINDS = 8


def describe(
    module: Module, hits: Sequence[Hit], verdict: Callable[[Hit], tuple[Severity, str]], obstacles: Mapping[Hit, str]
) -> list[Finding]:
    """`verdict` gives each hit's severity and remedy."""
    labels, findings = module.graph_labels() if hits else {}, []
    positions: dict[Graph, dict[Node, int]] = {}
    for hit in hits:
        node, message = hit.node, str(hit.limit)
        if node is None:
            where = f"tensor {hit.value.name!r}" if hit.value else ""
        elif node.origin is not None:
            where = node.origin
        else:
            if hit.graph not in positions:
                positions[hit.graph] = {each: position for position, each in enumerate(hit.graph.nodes)}
            # A hit in a subgraph may name the node that calls it.
            position = positions[hit.graph].get(node)
            where = node.label if position is None else f"op {position} {node.label}"
        if node and node.custom_code and hit.limit.cause == "op":
            message += f": {node.custom_code}"
        if obstacle := obstacles.get(hit):
            message += f", and it cannot be rewritten: {obstacle}"
        severity, remedy = verdict(hit)
        findings.append(Finding(hit.limit.code, message, severity, labels.get(hit.graph, ""), where, remedy))
    return grouped(dict.fromkeys(findings), "place")


def own_remedy(module: Module, hit: Hit) -> str:
    """What the user can do about a hit that no conversion removes."""
    remedy = hit.limit.remedy
    if remedy == FIX_SHAPES and all(is_static(value.shape) for value in module.main.inputs):
        remedy = ""
    values = (*hit.node.inputs, *hit.node.outputs) if hit.node else (hit.value,)
    if module.source_format == "graphdef" and any(value and value.dtype == "FLOAT64" for value in values):
        return "pass --float32"
    return remedy or (_CUT if hit.node or hit.value else "")


def refusals(module: Module, policy: Policy, outcome: Outcome) -> list[Finding]:
    def verdict(hit: Hit) -> tuple[Severity, str]:
        if hit.limit.effect == WRONG and hit.limit.target != LITERT.name and not policy.is_strict:
            return "error", "pass --exact to keep the op as it is"
        return "error", own_remedy(module, hit)

    found = describe(module, [hit for hit in outcome.hits if policy.forbids(hit.limit)], verdict, outcome.obstacles)
    return [
        finding._replace(code="misread-option") if finding.code == "target-option" else finding for finding in found
    ]


def warnings(module: Module, policy: Policy, outcome: Outcome) -> list[Finding]:
    """luci's refusals and what may be wrong one by one, and one line for all that onert stops on."""
    stops = [hit for hit in outcome.hits if hit.limit.effect == STOPS]
    singled_out = [hit for hit in stops if hit.limit.target == LUCI.name]
    # luci goes wrong only in its optional passes, but onert in any run.
    doubtful = (hit for hit in outcome.hits if hit.limit.effect == MAY_BE_WRONG)
    singled_out += [hit for hit in doubtful if policy.is_strict or hit.limit.target == ONERT.name]
    found = describe(module, singled_out, lambda hit: ("warning", own_remedy(module, hit)), outcome.obstacles)
    flex = dict.fromkeys(hit.node for hit in stops if hit.node and (hit.node.custom_code or "").startswith("Flex"))
    remedy = "convert the TensorFlow model itself, or replace the op"
    for code, count in Counter(node.custom_code for node in flex).items():
        message = f"{code} needs TensorFlow at run time, so ONE cannot run it ({count} ops)"
        found.append(Finding("flex-op", message, "warning", remedy=remedy))
    stops = [hit for hit in stops if hit.node not in flex]
    if kinds := list(dict.fromkeys(_kind(hit) for hit in stops if hit.limit.target == ONERT.name)):
        listed = first_few(kinds, _MOST_KINDS)
        found.append(Finding("onert-stops", f"onert stops on {listed}", "warning", remedy="pass --target onert"))
    return found


def _kind(hit: Hit) -> str:
    if hit.node is None:
        return hit.limit.cause.replace("-", " ") if hit.value is None else "some tensors"
    name = hit.node.custom_code or hit.node.op
    for value in hit.node.inputs if hit.limit.cause != "op" else ():
        if value and value.is_quantized:
            return f"{value.dtype.lower()} {name}"
    return name
