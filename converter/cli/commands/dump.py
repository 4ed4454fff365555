"""`circleconv dump`."""

from __future__ import annotations

from typing import Any

import click

import converter
from converter.cli.options import load_options, read_source
from converter.cli.results import show, show_in_colour, wants_colour


@click.command()
@click.argument("model", type=click.Path(readable=False, allow_dash=True))
@click.option("--summary", is_flag=True, help="One screen: inputs, outputs, signatures, ops, weights and calls.")
@click.option("--raw", is_flag=True, help="The file's tables as stored, by index.")
@click.option("--tensor", metavar="NAME", help="One tensor, with all of its values.")
@click.option("--subgraph", metavar="NAME|INDEX", help="Only this subgraph.")
@click.option("--format", type=click.Choice(["text", "json", "dot"]), default="text", help="Default: text.")
@load_options
def dump(model: str, **options: Any) -> None:
    """Print a model, even one that is not valid. MODEL may be - for standard input.

    \b
    Examples:
      circleconv dump model.circle
      circleconv dump frozen.pb --summary
      circleconv dump model.tflite --format dot | dot -Tsvg -o model.svg
    """
    views = {
        "--summary": options["summary"],
        "--raw": options["raw"],
        "--tensor": options["tensor"] is not None,
        "--format dot": options["format"] == "dot",
    }
    if len(chosen := [flag for flag, is_chosen in views.items() if is_chosen]) > 1:
        raise click.UsageError(f"{chosen[0]} and {chosen[1]} cannot be used together")
    write = show_in_colour if options["format"] == "text" and wants_colour() else show
    converter.dump(read_source(model), write=write, **options)
