"""Print what `verify` found, for that command and for `convert --verify`."""

from __future__ import annotations

import sys
from typing import Any

import click

import converter
from converter.cli.messages import report


def verify_conversion(source: str | bytes, dest: str | bytes, load_options: dict[str, Any]) -> None:
    """Exits with 1 unless every output matches. The options may be any of `converter.verify`."""
    result = converter.verify(source, dest, **load_options)
    rows = [
        (repr(output.name), output.type, f"max error {output.max_error:.3g}", "FAILED" if output.problem else "ok")
        for output in result.outputs
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    report(result.findings)
    if not result:
        sys.exit(1)
    runs = f"{result.runs} run{'s' * (result.runs != 1)}"
    click.echo(f"match: the source on {result.source_runtime} and the result on {result.result_runtime}, {runs}")
