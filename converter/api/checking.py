"""`validate`: IR to findings."""

from __future__ import annotations

from collections.abc import Iterable

from converter.api.guard import guarded
from converter.errors import Finding
from converter.ir import Module
from converter.validators.control_flow import check_control_flow
from converter.validators.structure import check_structure


def model_rules(module: Module) -> list[Finding]:
    """The findings that every conversion looks for."""
    return list(dict.fromkeys([*module.findings, *check_structure(module), *check_control_flow(module)]))


@guarded
def validate(module: Module, target: str | Iterable[str] | None = None) -> list[Finding]:
    """Every error and warning about a model. Each `target`, luci or onert, adds what it would refuse or get wrong."""
    from converter.validators.targets import check_target

    findings = model_rules(module)
    for name in [target] if isinstance(target, str) else target or ():
        findings += check_target(module, name)
    return list(dict.fromkeys(findings))
