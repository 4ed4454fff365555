"""For `dump --summary`: what it takes to run a model in each of ONE's targets."""

from __future__ import annotations

from converter.api.stages import Plan, prepare
from converter.errors import ConverterError, errors_among
from converter.exporters.dumps.summary import Outlook
from converter.ir import Module
from converter.ir.copying import copy_module
from converter.targets import LUCI, ONERT
from converter.targets.limit import Target
from converter.targets.scan import Scanner
from converter.validators import model_rules


def outlooks(module: Module) -> list[Outlook]:
    if errors := errors_among(model_rules(module)):
        return [Outlook(target.name, "blocked", [f"it is not valid: {errors[0].message}"]) for target in (LUCI, ONERT)]
    limited = {hit.limit.target for hit in Scanner((LUCI, ONERT)).of_module(module)}
    return [_outlook(module, target, target.name in limited) for target in (LUCI, ONERT)]


def _outlook(module: Module, target: Target, is_limited: bool) -> Outlook:
    """A trial conversion, of a copy, is made only if the model hits a limit."""
    if not is_limited and module.source_format != "graphdef":
        return Outlook(target.name, "as_is", [])
    try:
        outcome = prepare(copy_module(module), Plan("circle", (target,))).outcome
    except ConverterError as error:
        return Outlook(target.name, "blocked", list(dict.fromkeys(finding.message for finding in error.findings)))
    causes = [str(limit) for limit, _ in outcome.rewrites if limit.target == target.name]
    return Outlook(target.name, "with_target" if is_limited or causes else "as_is", list(dict.fromkeys(causes)))
