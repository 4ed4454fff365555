"""Convert TensorFlow GraphDefs and TFLite files to circle. docs/api.md describes this API."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from converter.api.batching import BatchJob as BatchJob
    from converter.api.batching import BatchResult as BatchResult
    from converter.api.batching import batch as batch
    from converter.api.checking import validate as validate
    from converter.api.converting import convert as convert
    from converter.api.diffing import Difference as Difference
    from converter.api.diffing import diff as diff
    from converter.api.dumping import dump as dump
    from converter.api.explaining import Explanation as Explanation
    from converter.api.explaining import Rewrite as Rewrite
    from converter.api.extracting import extract_files as extract_files
    from converter.api.inspecting import inspect as inspect
    from converter.api.load_options import LoadOptions as LoadOptions
    from converter.api.loading import load as load
    from converter.api.running import run as run
    from converter.api.running import save_arrays as save_arrays
    from converter.api.saving import save as save
    from converter.api.state import initial_state as initial_state
    from converter.api.verifying import Comparison as Comparison
    from converter.api.verifying import Layer as Layer
    from converter.api.verifying import Verification as Verification
    from converter.api.verifying import verify as verify
    from converter.errors import ConverterError as ConverterError
    from converter.errors import FileError as FileError
    from converter.errors import Finding as Finding
    from converter.errors import InternalError as InternalError
    from converter.errors import InvalidModelError as InvalidModelError
    from converter.errors import OptionError as OptionError
    from converter.errors import UnsupportedError as UnsupportedError
    from converter.ir import Constant as Constant
    from converter.ir import Graph as Graph
    from converter.ir import Module as Module
    from converter.ir import Node as Node
    from converter.ir import Signature as Signature
    from converter.ir import Value as Value

__version__ = "0.3.0"

# Each name is imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "api.batching": ["BatchJob", "BatchResult", "batch"],
    "api.inspecting": ["inspect"],
    "api.running": ["run", "save_arrays"],
    "api.verifying": ["Comparison", "Layer", "Verification", "verify"],
    "api.checking": ["validate"],
    "api.converting": ["convert"],
    "api.diffing": ["Difference", "diff"],
    "api.dumping": ["dump"],
    "api.explaining": ["Explanation", "Rewrite"],
    "api.extracting": ["extract_files"],
    "api.load_options": ["LoadOptions"],
    "api.loading": ["load"],
    "api.saving": ["save"],
    "api.state": ["initial_state"],
    "errors": [
        "ConverterError",
        "FileError",
        "Finding",
        "InternalError",
        "InvalidModelError",
        "OptionError",
        "UnsupportedError",
    ],
    "ir": ["Constant", "Graph", "Module", "Node", "Signature", "Value"],
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def _import_name(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"converter.{home}"), name)
            return value
    raise AttributeError(f"module 'converter' has no attribute {name!r}")


if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of ours.
    __getattr__ = _import_name


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
