"""Tensor lists as plain tensors. TensorArray, TensorList and TFLite's Flex list ops all come through here.

A list is blank until it is written, a row of separate items while its indices are constant, and one stacked
tensor from then on. Reads are GATHER. A write appends the element and gathers the rows back into place: unlike a
select, that works for every rank and type, and fails loudly if an element has another shape.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from converter.building.builder import Builder, Size, as_dim, is_whole_range, shape_of
from converter.building.failure import Refusal
from converter.building.indexing import slice_axis
from converter.ir import Shape, Value, compatible, format_type, is_static
from converter.ir.types import format_shape, refine
from converter.ops.dims import ints, one_int, same_shape

_MAX_ITEMS = 1024


@dataclass(frozen=True, eq=False)
class TensorList:
    name: str
    dtype: str
    # What the list declares and its ops ask for.
    declared: Shape
    # Of a blank list; the other forms show their own length.
    size: Value | None = None
    items: tuple[Value | None, ...] | None = None
    tensor: Value | None = None
    # A write past the end makes it longer.
    grows: bool = False
    # TensorFlow itself refuses elements of different shapes.
    uniform: bool = False
    # The tensor was made before its element's shape was known, so it has 0 for those dims until the first write.
    unsized: bool = False
    # Its elements cannot be shown to have one shape.
    uneven: bool = False

    @property
    def is_blank(self) -> bool:
        return self.items is None and self.tensor is None

    @property
    def element(self) -> Shape:
        """All that is known of the shape that its elements share."""
        shape = self.declared
        if self.tensor is not None:
            stored = shape_of(self.tensor)[1:]
            return self._merge(shape, tuple(-1 if dim == 0 and self.unsized else dim for dim in stored))
        for item in self.items or ():
            shape = shape if item is None else self._merge(shape, item.shape)
        return shape

    def _merge(self, known: Shape, found: Shape) -> Shape:
        if not compatible(known, found):
            message = f"list {self.name!r} holds elements of shape {format_shape(known)}, not {format_shape(found)}"
            raise Refusal(message, code="list-element")
        return same_shape(known, found)

    def asked(self, dtype: str, shape: Shape) -> TensorList:
        """The list with what an op says of its elements."""
        if dtype != self.dtype:
            held, found = format_type(self.dtype, self.declared), format_type(dtype, shape)
            raise Refusal(f"list {self.name!r} holds {held}, not {found}", code="list-element")
        if self.tensor is not None:
            self._merge(self.element, shape)
        declared = self._merge(self.declared, shape)
        return self if declared == self.declared else replace(self, declared=declared)

    def holding(self, tensor: Value, unsized: bool = False, uneven: bool = False) -> TensorList:
        return replace(self, size=None, items=None, tensor=tensor, unsized=unsized, uneven=self.uneven or uneven)


def from_tensor(name: str, tensor: Value, declared: Shape) -> TensorList:
    if not shape_of(tensor):
        raise Refusal(f"list {name!r} cannot be made of a scalar", code="list-element")
    return TensorList(name, tensor.dtype, None, tensor=tensor).asked(tensor.dtype, declared)


def length(b: Builder, elements: TensorList) -> Value:
    if elements.tensor is not None:
        return b.dim(elements.tensor, 0)
    return b.int32(elements.size if elements.items is None else len(elements.items))


def stacked(b: Builder, elements: TensorList, hint: Shape = None) -> TensorList:
    """The list as one tensor. `hint` is the shape of an element that it is going to get."""
    if elements.tensor is not None:
        return elements
    shape = elements._merge(elements.element, hint)
    if written := [item for item in elements.items or () if item is not None]:
        rows = [b.zeros_like(written[0]) if item is None else item for item in elements.items or ()]
        return elements.holding(b.stack(rows), uneven=any(item.shape != written[0].shape for item in written))
    if shape is None:
        raise _unknown_element(b, elements)
    sizes = [_size(b, dim) for dim in shape]
    zeros = b.fill([length(b, elements), *(0 if size is None else size for size in sizes)], 0, elements.dtype)
    return elements.holding(zeros, unsized=None in sizes)


def _size(b: Builder, dim: int) -> Size | None:
    origin = b.origin(dim)
    return b.dim(*origin) if origin else dim if dim >= 0 else None


def _unknown_element(b: Builder, elements: TensorList) -> Refusal:
    message = (
        f"list {elements.name!r} is used before the shape of its elements, {format_shape(elements.element)}, is known"
    )
    return Refusal(message, _fix_inputs(b) or "give the list an element_shape", "list-shape")


def _fix_inputs(b: Builder) -> str:
    while isinstance(b.parent, Builder):
        b = b.parent
    open_dims = [
        f"dim {axis} of {value.name!r}"
        for value in b.graph.inputs
        for axis, dim in enumerate(value.shape or ())
        if dim < 0
    ]
    return f"fix {' and '.join(open_dims)} with -s" if open_dims else ""


def _require_even(b: Builder, elements: TensorList) -> None:
    if elements.uneven and not elements.uniform:
        message = f"the elements of list {elements.name!r} may differ in shape, so they cannot be kept in one tensor"
        raise Refusal(message, _fix_inputs(b) or "pad the elements to one shape", "list-shape")


def stack(b: Builder, elements: TensorList) -> Value:
    """TensorFlow refuses to stack elements of different shapes, so `uneven` does not matter here."""
    result = stacked(b, elements)
    if elements.tensor is None and result.unsized:
        raise _unknown_element(b, elements)
    assert result.tensor is not None
    return result.tensor


def read(b: Builder, elements: TensorList, index: Value) -> Value:
    position = one_int(index)
    if elements.items is not None and position is not None:
        if not 0 <= position < len(elements.items):
            raise Refusal(f"list {elements.name!r} has no element {position}", code="shape")
        if item := elements.items[position]:
            return item
    if elements.is_blank:
        return b.squeeze(stack(b, replace(elements, size=b.int32(1))), [0])
    elements = elements if elements.tensor else stacked(b, elements)
    _require_even(b, elements)
    return b.gather(stack(b, elements), b.reshape(b.int32(index), []))


def gather(b: Builder, elements: TensorList, indices: Value) -> Value:
    known = ints(indices)
    if elements.items is not None and known:
        return b.stack([read(b, elements, b.int32(index)) for index in known])
    rows = stack(b, elements)
    if not is_whole_range(indices, shape_of(rows)[0]):
        _require_even(b, stacked(b, elements))
    return b.gather(rows, indices)


def _as_items(elements: TensorList) -> list[Value | None] | None:
    if elements.items is not None:
        return list(elements.items)
    count = one_int(elements.size) if elements.size is not None else None
    return [None] * count if count is not None and 0 <= count <= _MAX_ITEMS else None


def _accepting(elements: TensorList, dtype: str, shape: Shape) -> TensorList:
    """Check an element. Only a uniform list learns from it: another may hold other shapes as well."""
    checked = elements.asked(dtype, shape)
    return checked if elements.uniform and elements.tensor is None and is_static(shape) else elements


def write(b: Builder, elements: TensorList, index: Value, item: Value, grow: bool = False) -> TensorList:
    elements, grow = _accepting(elements, item.dtype, item.shape), grow or elements.grows
    position, items = one_int(index), _as_items(elements)
    if items is not None and position is not None and 0 <= position < (_MAX_ITEMS if grow else len(items)):
        items += [None] * (position + 1 - len(items))
        items[position] = item
        return replace(elements, size=None, items=tuple(items))
    index = b.reshape(b.int32(index), [])
    elements, count, pool, slots = _with_rows(b, elements, b.expand_dims(item, 0), b.add(index, 1) if grow else None)
    places = b.arange(b.dim(slots, 0))
    chosen = b.add(slots, b.mul(b.int32(b.equal(places, index)), b.sub(count, slots)))
    return elements.holding(b.gather(pool, chosen))


def scatter(b: Builder, elements: TensorList, indices: Value, rows: Value, grow: bool = False) -> TensorList:
    """Write each row at its index."""
    elements, grow = _accepting(elements, rows.dtype, shape_of(rows)[1:]), grow or elements.grows
    size, count = as_dim(length(b, elements)), shape_of(rows)[0]
    if is_whole_range(indices, count) and (size == count or (grow and (size == 0 or 0 <= size <= count))):
        return elements.holding(rows)
    indices = b.int32(indices)
    needed = b.add(b.reduce("REDUCE_MAX", b.concat([indices, b.int32([-1])], 0), [0]), 1) if grow else None
    elements, old_count, pool, slots = _with_rows(b, elements, rows, needed)
    # For each place, the last of the new rows that names it, counted from 1.
    hits = b.int32(b.equal(b.expand_dims(b.arange(b.dim(slots, 0)), 1), indices))
    ranked = b.pad(b.mul(hits, b.add(b.arange(b.dim(indices, 0)), 1)), [(0, 0), (1, 0)])
    last = b.reduce("REDUCE_MAX", ranked, [1])
    return elements.holding(b.gather(pool, b.select(b.less(0, last), b.add(last, b.sub(old_count, 1)), slots)))


def _with_rows(
    b: Builder, elements: TensorList, rows: Value, needed: Value | None
) -> tuple[TensorList, Value, Value, Value]:
    """The list, its length, its rows followed by `rows`, and the index in those of what each place holds now."""
    elements, old = _fitted(b, elements, rows)
    count = b.dim(old, 0)
    if needed is None:
        return elements, count, b.concat([old, rows], 0), b.arange(count)
    places = b.arange(b.maximum(count, needed))
    pool = b.concat([old, rows, _zero_row(b, rows)], 0)
    return elements, count, pool, b.select(b.less(places, count), places, b.add(count, b.dim(rows, 0)))


def _fitted(b: Builder, elements: TensorList, rows: Value) -> tuple[TensorList, Value]:
    """The list and its tensor, whose elements now have the shape of these rows."""
    shape = shape_of(rows)[1:]
    elements = stacked(b, elements, shape)
    old = elements.tensor
    assert old is not None
    differs = [have != want for have, want in zip(shape_of(old)[1:], shape, strict=True)]
    if elements.unsized:
        missing = [b.sub(b.dim(rows, axis), b.dim(old, axis)) if gap else 0 for axis, gap in enumerate(differs, 1)]
        old = b.pad(old, [(0, 0), *((0, size) for size in missing)])
    return elements.holding(old, uneven=any(differs)), old


def _zero_row(b: Builder, rows: Value) -> Value:
    return b.fill([1, *b.dims(rows)[1:]], 0, rows.dtype)


def push(b: Builder, elements: TensorList, item: Value) -> TensorList:
    elements, items = _accepting(elements, item.dtype, item.shape), _as_items(elements)
    if items is not None and len(items) < _MAX_ITEMS:
        return replace(elements, size=None, items=(*items, item))
    row = b.expand_dims(item, 0)
    elements, old = _fitted(b, elements, row)
    return elements.holding(b.concat([old, row], 0))


def pop(b: Builder, elements: TensorList) -> tuple[TensorList, Value]:
    last = b.sub(length(b, elements), 1)
    return resize(b, elements, last, shrinks=True), read(b, elements, last)


def resize(b: Builder, elements: TensorList, size: Value, shrinks: bool = False) -> TensorList:
    if elements.is_blank:
        return replace(elements, size=size)
    known = one_int(size)
    if elements.items is not None and known is not None and 0 <= known <= _MAX_ITEMS:
        return replace(elements, items=(*elements.items, *[None] * known)[:known])
    elements = stacked(b, elements)
    rows, places = stack(b, elements), b.arange(size)
    if not shrinks:
        rows, places = b.concat([rows, _zero_row(b, rows)], 0), b.minimum(places, b.dim(rows, 0))
    return elements.holding(b.gather(rows, places), elements.unsized)


def concat(b: Builder, elements: TensorList, trailing: Shape) -> tuple[Value, Value]:
    """The elements joined on their first axis, and each one's size on it. `trailing` describes the other axes."""
    items = [item for item in elements.items or () if item is not None]
    if items and len(items) == len(elements.items or ()):
        return b.concat(items, 0), b.cast(b.vector([b.dim(item, 0) for item in items]), "INT64")
    if elements.is_blank and as_dim(length(b, elements)) == 0:
        shape = refine(
            elements.declared and (-1, *elements.declared[1:]), None if trailing is None else (-1, *trailing)
        )
        elements = replace(elements, declared=shape and (0, *shape[1:]))
    rows = stack(b, elements)
    _require_even(b, stacked(b, elements))
    if len(shape_of(rows)) < 2:
        raise Refusal(f"list {elements.name!r} holds scalars, which cannot be joined", code="list-element")
    count, each, *rest = b.dims(rows)
    return b.reshape(rows, [b.mul(count, each), *rest]), b.cast(b.fill([count], each), "INT64")


def split(b: Builder, elements: TensorList, tensor: Value, lengths: Value) -> TensorList:
    """Cut the tensor along its first axis into the list's elements."""
    sizes: Sequence[int] | None = ints(lengths)
    if sizes is None:
        message = f"list {elements.name!r} is cut into parts whose sizes are not known until run time"
        raise Refusal(message, _fix_inputs(b) or f"pin {lengths.name!r} with --set", "list-shape")
    if len(set(sizes)) == 1:
        rows = b.reshape(tensor, [len(sizes), sizes[0], *b.dims(tensor)[1:]])
        return _accepting(elements, rows.dtype, shape_of(rows)[1:]).holding(rows)
    items, start = [], 0
    for size in sizes:
        items.append(slice_axis(b, tensor, 0, start, start + size))
        elements.asked(tensor.dtype, items[-1].shape)
        start += size
    return replace(elements, size=None, tensor=None, items=tuple(items))
