"""`circleconv dump`."""

from __future__ import annotations

from typing import Any

import click

import converter
from converter.cli.options import load_options


@click.command()
@click.argument("model", type=click.Path(readable=False))
@load_options
def dump(model: str, **options: Any) -> None:
    """Print a model as text, even one that is not valid.

    \b
    Example:
      circleconv dump model.circle
    """
    click.echo(converter.dump(model, **options), nl=False)
