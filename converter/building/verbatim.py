"""Nodes that are added as they are, although the builder could fold them away."""

from __future__ import annotations

from dataclasses import replace
from math import prod

import numpy as np

from converter.building.builder import Builder, shape_of
from converter.building.emitter import Traced
from converter.ir import Constant, Node, Value, compatible
from converter.ir.types import BITS, byte_size, refine
from converter.ops import OPS, ShapeError, infer
from converter.ops.record import ResultType

_MAX_SLICE_RANK = 5


def _like(b: Builder, model: Value, node: Node) -> Value:
    b.session.name = model.name
    (result,) = b.node(node, [(model.dtype, model.shape)])
    result.quantization = model.quantization
    return result


def copy_of(b: Builder, x: Value, loosely: bool = False) -> Value:
    """The same elements in a tensor of its own. With `loosely`, its shape is taken at run time."""
    # Both runtimes may let a RESHAPE share its input's memory, and LiteRT may compute one ahead of time.
    if x.dtype in BITS and BITS[x.dtype] >= 8 and not x.is_quantized and not loosely:
        return _like(b, x, Node("CAST", [x], [], {"in_data_type": x.dtype, "out_data_type": x.dtype}))
    if x.shape == () and not loosely:
        return _like(b, x, Node("SQUEEZE", [x], [], {"squeeze_dims": ()}))
    is_plain = x.shape is not None and 0 not in x.shape and sum(dim < 0 for dim in x.shape) <= 1
    if is_plain and not loosely:
        shape = b.int32([max(dim, -1) for dim in shape_of(x)])
    else:
        (shape,) = b.node(Node("SHAPE", [x], [], {"out_type": "INT32"}), infer("SHAPE", [x], {"out_type": "INT32"}))
    return _like(b, x, Node("RESHAPE", [x, shape], []))


def empty_tensor(b: Builder, model: Value) -> Value:
    """A tensor with no elements, as the empty slice of a constant. A scalar has no such form."""
    shape = shape_of(model)
    # From 1 to 1 of 2: onert would write a row for the slice from 0 to 0.
    full = tuple(dim or 2 for dim in shape)
    size = byte_size(model.dtype, full)
    if size is None or len(shape) > _MAX_SLICE_RANK or prod(full) > 1 << 16:
        return Value(model.name, model.dtype, shape, Constant(b""), model.quantization)
    if model.dtype not in (OPS["STRIDED_SLICE"].dtypes or ()):
        source = empty_tensor(b, Value(model.name, "INT32", shape))
        return _like(b, model, Node("CAST", [source], [], {"in_data_type": "INT32", "out_data_type": model.dtype}))
    zeros = Value(model.name, model.dtype, full, Constant(bytes(size)), model.quantization)
    bounds = [b.int32(bound) for bound in (np.equal(shape, 0), np.maximum(shape, 1), np.ones(len(shape)))]
    return _like(b, model, Node("STRIDED_SLICE", [zeros, *bounds], []))


def inferred_types(node: Node, operands: list[Value | None]) -> list[ResultType] | None:
    """What the op's rule says of a file's node, or None if there is no rule. Raises ShapeError."""
    if node.op not in OPS:
        return None
    types = infer(node.op, operands, node.options)
    if len(types) != len(node.outputs):
        raise ShapeError(f"it has {len(node.outputs)} outputs, and should have {len(types)}")
    return types


def agreed_types(node: Node, inferred: list[ResultType] | None) -> list[ResultType]:
    """The declared types, made more exact by the inferred ones where they agree."""
    shapes = [shape for _, shape in inferred] if inferred else [None] * len(node.outputs)
    return [
        (value.dtype, refine(shape, value.shape) if compatible(shape, value.shape) else value.shape)
        for value, shape in zip(node.outputs, shapes, strict=True)
    ]


def replay(b: Builder, node: Node, operands: list[Value | None], types: list[ResultType]) -> list[Value]:
    """A file's node again, on other operands. Its results know what they can of shape vectors."""
    present = [value for value in operands if value is not None]
    try:
        partials = b.evaluate_partly(OPS[node.op], present, node.options, types) if node.op in OPS else None
    except ShapeError:
        partials = None
    results = b.node(replace(node, inputs=list(operands), outputs=[]), types)
    for index, (result, old) in enumerate(zip(results, node.outputs, strict=True)):
        assert isinstance(result, Traced)
        result.name, result.quantization, result.extra = old.name, old.quantization, old.extra
        result.partial = partials[index] if partials and not old.is_quantized else None
    return results
