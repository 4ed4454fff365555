"""Find the ops whose options luci or onert silently ignores. Every conversion runs this, so it loads nothing."""

from __future__ import annotations

import struct

from converter.ir import Constant, Node, Value, is_static

_IGNORED = {
    "GATHER": ("batch_dims",),
    "RESIZE_NEAREST_NEIGHBOR": ("half_pixel_centers",),
    "STRIDED_SLICE": ("ellipsis_mask", "new_axis_mask", "offset"),
}
SUSPECTS = (*_IGNORED, "RESHAPE")


def misread_part(node: Node) -> str | None:
    """What of this node ONE would misread, if anything."""
    if node.op == "RESHAPE":
        return "a 0 in its shape" if _has_ambiguous_zero(node) else None
    return next((name for name in _IGNORED.get(node.op, ()) if node.options.get(name)), None)


def constant_shape(reshape: Node) -> list[int] | None:
    """The sizes that a RESHAPE asks for, unless they are computed."""
    shape = reshape.inputs[1] if len(reshape.inputs) > 1 else None
    if shape is None or shape.dtype != "INT32" or len(shape.shape or ()) != 1:
        listed = list(reshape.options.get("new_shape") or ())
        return [] if listed == [0] else listed  # Old converters' spelling of a scalar.
    if shape.data is None or shape.data.nbytes % 4 or shape.data.nbytes > 256:
        return None
    return list(memoryview(shape.data.read()).cast("i"))


def spell_out_zeros(node: Node) -> bool:
    """Replace each 0 in a RESHAPE's shape by the input's dim, if that is known and not 0. Returns whether it did."""
    x = node.inputs[0] if node.op == "RESHAPE" and node.inputs else None
    sizes = constant_shape(node) if x else None
    if not x or not x.shape or not sizes or not is_static(x.shape) or 0 in x.shape or 0 in sizes[len(x.shape) :]:
        return False
    sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    name = f"{node.outputs[0].name}/shape" if node.outputs else ""
    node.inputs = [x, Value(name, "INT32", (len(sizes),), Constant(struct.pack(f"<{len(sizes)}i", *sizes)))]
    node.options = {**node.options, "new_shape": tuple(sizes)} if node.options.get("new_shape") else node.options
    return True


def _has_ambiguous_zero(reshape: Node) -> bool:
    """luci copies the input's dim for a 0, and the runtimes take it as a size. They agree only where that dim is 0."""
    sizes = constant_shape(reshape) or ()
    if 0 not in sizes:
        return False
    source = (reshape.inputs and reshape.inputs[0] and reshape.inputs[0].shape) or ()
    return any(size == 0 and source[axis : axis + 1] != (0,) for axis, size in enumerate(sizes))
