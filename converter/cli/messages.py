"""Findings on the terminal."""

from __future__ import annotations

import os
from collections.abc import Iterable

import click

import converter

_COLOURS = {"error": "red", "warning": "yellow"}


def report(findings: Iterable[converter.Finding], prefix: str = "", err: bool = True) -> None:
    """click removes the colour where the stream is not a terminal."""
    for finding in findings:
        text = str(finding).removeprefix(finding.severity)
        severity = click.style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
        click.echo(prefix + severity + text, err=err, color=False if os.environ.get("NO_COLOR") else None)
