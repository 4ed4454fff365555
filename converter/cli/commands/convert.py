"""`circleconv convert`."""

from __future__ import annotations

from typing import Any

import click

import converter
from converter.cli.messages import report
from converter.cli.options import load_options


@click.command()
@click.argument("source", type=click.Path(readable=False))
@click.option("-o", "--output", "dest", required=True, type=click.Path(readable=False), help="The file to write.")
@click.option("--to", "format", type=click.Choice(["circle", "tflite", "recipe"]), help="Default: the output's suffix.")
@load_options
@click.option("--exact", is_flag=True, help="Translate field for field, with no rewrites.")
@click.option(
    "--io-order",
    type=click.Choice(["signature", "file"]),
    default="signature",
    help="In circle, order a signature's inputs and outputs by name (default) or as in the file.",
)
@click.option("--no-validate", "validate", is_flag=True, flag_value=False, default=True, help="Skip the model rules.")
def convert(source: str, dest: str, **options: Any) -> None:
    """Convert a model. The input's format is told from its content.

    \b
    Example:
      circleconv convert frozen.pb -I image -s 1,224,224,3 -O logits -o model.circle
    """
    report(converter.convert(source, dest, **options))
