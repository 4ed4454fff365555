"""`dump`: a model to text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from converter.api.guard import guarded
from converter.api.loading import LoadOptions, ModelSource, load
from converter.exporters.text import export_text
from converter.ir import Module

if TYPE_CHECKING:
    from typing_extensions import Unpack


@guarded
def dump(source: ModelSource | Module, **options: Unpack[LoadOptions]) -> str:
    """Show a model as text. The model need not be valid."""
    return export_text(source if isinstance(source, Module) else load(source, **options))
