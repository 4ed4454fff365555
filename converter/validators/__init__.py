"""IR to findings."""

from __future__ import annotations

from converter.errors import Finding
from converter.ir import Module
from converter.validators.control_flow import check_control_flow
from converter.validators.structure import check_structure


def model_rules(module: Module) -> list[Finding]:
    """The findings that every conversion looks for."""
    labels = module.graph_labels()
    return list(dict.fromkeys([*module.findings, *check_structure(module, labels), *check_control_flow(labels)]))
