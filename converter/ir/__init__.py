"""The in-memory model that every importer builds and every exporter reads."""

from converter.ir.constant import Constant
from converter.ir.graph import Graph, Module, Node, Signature, StoredShape, Value
from converter.ir.types import Shape, compatible, format_type, is_static

__all__ = [
    "Constant",
    "Graph",
    "Module",
    "Node",
    "Shape",
    "Signature",
    "StoredShape",
    "Value",
    "compatible",
    "format_type",
    "is_static",
]
