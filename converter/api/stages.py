"""The road that every model takes from its importer to an exporter: validate, lower, legalize, validate."""

from __future__ import annotations

from typing import Literal, NamedTuple

from converter.errors import Finding, InternalError, InvalidModelError, UnsupportedError, errors_among
from converter.ir import Module
from converter.ir.graph import FLEX_LIST_OPS
from converter.ir.state import RECURRENT_OPS, VARIABLE_OPS
from converter.legalizer import Outcome, Policy, legalize, reports
from converter.targets.limit import Target
from converter.validators import model_rules

# Metadata that refers to ops or tensors by index, which a rewrite makes wrong.
INDEXED_METADATA = (
    "ONE_op_table",
    "ONE_source_table",
    "ONE_execution_plan_table",
    "OfflineMemoryAllocation",
    "model_control_dependencies",
)

# Besides Flex lists, a default conversion lowers nothing in a model that has none of these.
_LOWERED_OPS = frozenset(("WHILE", "HASHTABLE_IMPORT", *RECURRENT_OPS, *VARIABLE_OPS))

StateMode = Literal["io", "reset"]


class Plan(NamedTuple):
    """What a conversion is asked for."""

    format_name: str
    targets: tuple[Target, ...] = ()
    exact: bool = False
    validate: bool = True
    state: StateMode = "io"
    unroll: bool = False

    @property
    def is_for_one(self) -> bool:
        return self.format_name == "circle" and not self.exact

    @property
    def policy(self) -> Policy:
        return Policy.of(self.format_name, self.targets, self.exact)


class Prepared(NamedTuple):
    warnings: list[Finding]
    outcome: Outcome


def prepare(module: Module, plan: Plan) -> Prepared:
    """Works in place."""
    warnings = require_valid(module, plan.validate)
    has_own_nodes = module.source_format == "graphdef"
    is_rewritten = plan.is_for_one or has_own_nodes or plan.unroll or plan.state == "reset"
    # A broken model has no meaning that a rewrite could keep.
    if not is_rewritten or _is_broken(module, plan):
        return Prepared(warnings, Outcome([], {}, {}))
    if plan.exact and has_own_nodes:
        from converter.importers.graphdef.state import require_fixed_sizes

        require_fixed_sizes(module)
    lowered, policy = None if plan.exact else lower(module, plan), plan.policy
    warnings += lowered or ()
    outcome = legalize(module, policy)
    if outcome.hits and (refusals := reports.refusals(module, policy, outcome)):
        raise UnsupportedError(refusals)
    if lowered is not None or outcome.rewrites:
        if errors := errors_among(model_rules(module)):
            raise InternalError.because(f"a rewrite broke a rule: {errors[0]}")
        warnings += _drop_stale_metadata(module)
    return Prepared(warnings + reports.warnings(module, policy, outcome) if outcome.hits else warnings, outcome)


def trial_conversion(module: Module, targets: tuple[Target, ...]) -> Outcome:
    """The middle stages alone, which refuse no hit."""
    plan = Plan("circle", targets)
    lower(module, plan)
    return legalize(module, plan.policy)


def lower(module: Module, plan: Plan) -> list[Finding] | None:
    """Returns the warnings, or None if nothing changed. Most conversions need not even load this stage."""
    ops = {node.custom_code or node.op for node in module.all_nodes()}
    is_asked_for = plan.targets or plan.unroll or plan.state == "reset"
    if not is_asked_for and ops.isdisjoint(_LOWERED_OPS) and not any(op.startswith(FLEX_LIST_OPS) for op in ops):
        return None
    from converter.api.lowering import take_apart

    return take_apart(module, plan, ops)


def require_valid(module: Module, validate: bool) -> list[Finding]:
    """The warnings, or an error. Without `validate`, only indices are checked, and not even those in a recipe."""
    findings = model_rules(module) if validate else list(module.findings)
    if not validate and module.source_format == "recipe":
        return [finding._replace(severity="warning") for finding in findings]
    if errors_among(findings):
        raise InvalidModelError(findings)
    return findings


def _is_broken(module: Module, plan: Plan) -> bool:
    errors = [] if plan.validate else errors_among(model_rules(module))
    if errors and (plan.targets or plan.unroll or plan.state == "reset"):
        raise InvalidModelError(errors)
    return bool(errors)


def _drop_stale_metadata(module: Module) -> list[Finding]:
    stale = [name for name, _ in module.metadata if name in INDEXED_METADATA]
    module.metadata = [entry for entry in module.metadata if entry[0] not in stale]
    message = "metadata {!r} numbers the ops as they were before a rewrite, so it is left out"
    return [
        Finding("stale-metadata", message.format(name), "warning", remedy="pass --exact to keep it") for name in stale
    ]
