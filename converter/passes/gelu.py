"""Find GELU, which libraries spell in many ways, by what a small formula computes rather than by its form."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from converter.building.emitter import produced_by
from converter.building.rewriter import Patterns, Rewriter
from converter.ir import Node, Value
from converter.ir.options import fused_activation
from converter.ops import OPS
from converter.ops.dims import constant

PATTERNS = Patterns()

# All of these are analytic, so a short formula of them that matches at many points matches everywhere.
_ALGEBRA = ("ADD", "SUB", "MUL", "DIV", "NEG", "SQUARE", "POW")
_CURVES = ("ERF", "ERFC", "TANH")
_MAX_NODES = 12
_POINTS = np.concatenate([np.linspace(-6, 6, 96), [-50, 50]])
_GELU = {
    False: _POINTS / 2 * (1 + np.array([math.erf(point / math.sqrt(2)) for point in _POINTS])),
    True: _POINTS / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (_POINTS + 0.044715 * _POINTS**3))),
}


def _source(value: Value | None, *ops: str) -> Node | None:
    node = produced_by(value, *ops)
    return node if node and not fused_activation(node) else None


def _factors(node: Node, depth: int = 2) -> list[Value]:
    found = []
    for value in node.inputs:
        if value and value.data is None:
            inner = _source(value, "MUL", "DIV") if depth else None
            found += [value, *(_factors(inner, depth - 1) if inner else ())]
    return found


def _has_curve(value: Value | None, depth: int = 3) -> bool:
    node = _source(value, "ADD", "MUL", *_CURVES)
    return node is not None and (
        node.op in _CURVES or (depth > 0 and any(_has_curve(x, depth - 1) for x in node.inputs))
    )


def _sample(node: Node, x: Value) -> Any:
    """The node's results at the test points, if it is a short formula of x alone."""
    budget = [_MAX_NODES]

    def at_points(value: Value | None) -> Any:
        if value is x:
            return _POINTS
        if value and value.shape == () and (number := constant(value)) is not None:
            return number.astype(float)
        source, budget[0] = _source(value, *_ALGEBRA, *_CURVES), budget[0] - 1
        evaluate = OPS[source.op].evaluate if source and budget[0] >= 0 else None
        if source is None or evaluate is None:
            raise LookupError
        return evaluate({}, *map(at_points, source.inputs))

    try:
        with np.errstate(all="ignore"):
            return at_points(node.outputs[0])
    except LookupError:
        return None


@PATTERNS.on("MUL", "DIV", after=_CURVES)
def _as_gelu(b: Rewriter, node: Node, *operands: Value) -> Value | None:
    if node.outputs[0].dtype != "FLOAT32" or not any(map(_has_curve, operands)):
        return None
    for x in _factors(node):
        if (sampled := _sample(node, x)) is not None:
            for approximate, expected in _GELU.items():
                if np.allclose(sampled, expected, rtol=1e-6, atol=1e-6):
                    return b.op("GELU", x, approximate=approximate)
    return None
