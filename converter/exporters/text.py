"""IR to diffable text, with each subgraph shown inside the op that calls it."""

from __future__ import annotations

from converter.ir import Module


def export_text(module: Module) -> str:
    raise NotImplementedError
