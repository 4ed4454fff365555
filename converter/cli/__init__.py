"""The `circleconv` command. Each subcommand is a thin module over the Python API."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

import converter
from converter.cli import commands
from converter.cli.messages import report

# What a shell reports for a command that SIGINT or SIGPIPE ended.
_INTERRUPTED, _CLOSED_PIPE = 130, 141


def _discard_output() -> None:
    """Otherwise Python tries the failed write again as it exits, and complains."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)


class _Commands(click.Group):
    """Loads only the subcommand that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(commands.__path__[0])
        return sorted(name.removesuffix(".py") for name in files if name.endswith(".py") and name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # What is loaded by now lives until the end. Sparing it the collector's visits saves a tenth of a short run.
        gc.freeze()
        try:
            try:
                return super().invoke(ctx)
            except converter.ConverterError as error:
                report(error.findings)
                sys.exit(1)
            finally:
                if sys.stdout:
                    sys.stdout.flush()
        except BrokenPipeError:
            _discard_output()
            sys.exit(_CLOSED_PIPE)
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)
        except OSError as error:  # The API reports its own files, so this is stdin or stdout.
            report([converter.Finding("file", f"cannot use standard input or output: {error.strerror or error}")])
            _discard_output()
            sys.exit(1)


@click.group("circleconv", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(converter.__version__, prog_name="circleconv", message="%(prog)s %(version)s")
def main() -> None:
    """Convert TensorFlow GraphDefs and TFLite files to circle, and look inside models.

    \b
    Example:
      circleconv convert model.tflite -o model.circle
    """
