"""The lower stage: take apart lists, state and, if that is asked for, loops."""

from __future__ import annotations

from typing import TYPE_CHECKING

from converter.errors import Finding
from converter.ir import Module
from converter.ir.graph import FLEX_LIST_OPS
from converter.ir.state import RECURRENT_OPS
from converter.passes.state import (
    find_presets,
    has_forbidden_recurrence,
    has_variable_tensors,
    lower_state,
    state_names,
)
from converter.passes.state.reports import announce, litert_faults
from converter.passes.state.request import StateRequest
from converter.targets import ONERT
from converter.targets.onert.dynamic import has_computed_shape

if TYPE_CHECKING:
    from converter.api.stages import Plan


def take_apart(module: Module, plan: Plan, ops: set[str]) -> list[Finding] | None:
    """`ops` are the module's, with a custom op's own name. Returns the warnings, or None if nothing changed."""
    is_lowered = any(op.startswith(FLEX_LIST_OPS) for op in ops)
    if is_lowered:
        from converter.importers.flex_lists import ListRebuilder
        from converter.passes.simplify import settle

        rebuilder = ListRebuilder(module)
        settle(rebuilder.rebuild_entries(), rebuilder.session)
    if "WHILE" in ops and "SLICE" in ops and plan.is_for_one and _slices_at_run_time(module):
        from converter.passes.scans.splices import lower_splices

        is_lowered |= lower_splices(module)
    known = state_names(module)
    is_recurrent, has_data = not ops.isdisjoint(RECURRENT_OPS), False
    if is_recurrent and (presets := find_presets(module)):
        from converter.passes.state.presets import take_presets

        is_lowered, has_data = True, take_presets(module, presets)
    with_tensors = has_data or _needs_tensors_lowered(module, plan, is_recurrent)
    warnings = list(litert_faults(module)) if with_tensors else []
    pads_empty = ONERT in plan.targets and plan.state == "io"
    is_lowered |= lower_state(module, ops, StateRequest(with_tensors, plan.unroll, pads_empty))
    if plan.state == "io":
        warnings += announce([name for name in state_names(module) if name not in known] if is_lowered else [])
    elif state_names(module):
        from converter.passes.state.resetting import reset_state

        reset_state(module)
        is_lowered = True
    if plan.unroll and any(node.op in ("WHILE", "IF") for node in module.all_nodes()):
        from converter.passes.unrolling.loops import unroll

        warnings, is_lowered = warnings + unroll(module), True
    if ONERT in plan.targets and any(node.op == "WHILE" for node in module.all_nodes()):
        from converter.passes.scans.rebuilding import rebuild_scans

        is_lowered |= rebuild_scans(module)
    return warnings if is_lowered else None


def _slices_at_run_time(module: Module) -> bool:
    return any(node.op == "SLICE" and has_computed_shape(node) for node in module.all_nodes())


def _needs_tensors_lowered(module: Module, plan: Plan, is_recurrent: bool) -> bool:
    """luci has variable tensors, so they stay unless something that was asked for needs them gone."""
    if is_recurrent and (plan.unroll or has_forbidden_recurrence(module, plan.policy.targets, plan.policy.forbids)):
        return True
    return (plan.unroll or plan.state == "reset" or ONERT in plan.targets) and has_variable_tensors(module)
