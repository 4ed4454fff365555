"""One record for each circle op: its operands, its shape and type rule, and how to compute it on constants."""

from converter.ops import elementwise, indexing, layout, network, reduction, slicing
from converter.ops.record import OPS, Op, ShapeError, infer

__all__ = ["OPS", "Op", "ShapeError", "elementwise", "indexing", "infer", "layout", "network", "reduction", "slicing"]
