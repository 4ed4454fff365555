"""AttrValue and TensorProto messages to Python values."""

from __future__ import annotations

from functools import cache
from math import prod
from typing import Any

import numpy as np

from converter.building.failure import Refusal
from converter.formats.graphdef.schema import DATA_TYPES, REFERENCE_OFFSET
from converter.ir import Constant, Shape, Value
from converter.ir.types import MAX_RANK, NUMPY_NAMES, format_shape

# What the constants that repeat their last value may add up to.
MAX_EXPANDED_BYTES = 1 << 30

_RENAMED = {"FLOAT": "FLOAT32", "DOUBLE": "FLOAT64", "HALF": "FLOAT16"}
_VALUE_FIELDS = {
    "FLOAT32": "float_val",
    "FLOAT64": "double_val",
    "INT64": "int64_val",
    "UINT32": "uint32_val",
    "UINT64": "uint64_val",
    "BOOL": "bool_val",
    "STRING": "string_val",
    "COMPLEX64": "scomplex_val",
    "COMPLEX128": "dcomplex_val",
    **dict.fromkeys(("FLOAT16", "BFLOAT16"), "half_val"),
    **dict.fromkeys(("INT32", "INT16", "INT8", "UINT16", "UINT8"), "int_val"),
}


def is_tensor_type(dtype: str) -> bool:
    return dtype in _VALUE_FIELDS


def shape_from(proto: Any) -> Shape:
    if proto.unknown_rank:
        return None
    sizes = [dim.size for dim in proto.dim[:]]
    if sizes and (len(sizes) > MAX_RANK or max(sizes) >= 1 << 31):
        raise Refusal(f"a shape has more than {MAX_RANK} dims, or a dim that is no int32", code="limit")
    return tuple([max(size, -1) for size in sizes])


class Decoder:
    def __init__(self, lifted: list[bytes | memoryview], float32: bool) -> None:
        self._lifted, self.float32 = lifted, float32
        self._expanded = 0

    def dtype(self, number: int) -> str:
        name = _stored_dtype(number)
        return {"FLOAT64": "FLOAT32", "COMPLEX128": "COMPLEX64"}.get(name, name) if self.float32 else name

    def attribute(self, value: Any) -> Any:
        """Text comes as str, a type by its circle name, and a tensor or a function as its message."""
        kind = value.WhichOneof("value")
        if kind == "list":
            items = value.list
            return [
                self._item(name, item)
                for name in ("s", "i", "f", "b", "type", "shape", "func")
                for item in getattr(items, name)
            ]
        # protobuf leaves an empty list out of some files.
        return [] if kind is None else self._item(kind, getattr(value, kind))

    def _item(self, kind: str, item: Any) -> Any:
        if kind == "s":
            return item.decode("utf-8", "surrogateescape")
        return self.dtype(item) if kind == "type" else shape_from(item) if kind == "shape" else item

    def tensor(self, name: str, proto: Any, content: bytes | memoryview = b"") -> Value:
        """`content` has the values, where the message itself does not."""
        dtype, shape = _stored_dtype(proto.dtype), shape_from(proto.tensor_shape)
        # A Dequantize gives these their meaning.
        dtype = dtype[1:] if dtype in ("QUINT8", "QINT8") else dtype
        if not is_tensor_type(dtype):
            raise Refusal(f"circle has no constants of type {dtype.lower()}", code="dtype")
        if shape is None or -1 in shape:
            raise Refusal(f"a constant cannot have the shape {format_shape(shape)}", code="malformed-node")
        stored = np.dtype("uint16" if dtype == "BFLOAT16" else NUMPY_NAMES[dtype])
        content = content or (self._lifted[proto.lifted - 1] if proto.lifted else proto.tensor_content)
        if not content:
            array = self._listed(getattr(proto, _VALUE_FIELDS[dtype]), dtype, stored, prod(shape))
        elif dtype == "STRING":
            array = np.array(_packed_strings(bytes(content), prod(shape)), object)
        elif len(content) == prod(shape) * stored.itemsize:
            array = np.frombuffer(content, stored)
        else:
            raise Refusal(
                f"{len(content)} bytes do not fit {dtype.lower()}{format_shape(shape)}", code="malformed-node"
            )
        if dtype == "BFLOAT16":
            return Value(name, dtype, shape, Constant(array.tobytes()))
        if (wanted := self.dtype(proto.dtype).removeprefix("Q")) != dtype:
            with np.errstate(over="ignore"):
                array = array.astype(NUMPY_NAMES[wanted])
        return Value.constant(name, array.reshape(shape))

    def _listed(self, values: Any, dtype: str, stored: np.dtype[Any], count: int) -> Any:
        if stored.kind == "c":
            array = np.array(values, stored.char.lower()).view(stored)
        elif dtype == "FLOAT16":
            array = np.array(values, np.int32).astype(np.uint16).view(stored)
        elif stored.kind in "fO":
            array = np.array(values[:], stored)
        else:
            array = np.array(values[:]).astype(stored)
        if len(array) >= count:
            return array[:count]
        last = array[-1:] if len(array) else np.array([b"" if dtype == "STRING" else 0], stored)
        self._expanded += count * (stored.itemsize + (len(last[0]) + 64 if dtype == "STRING" else 0))
        if self._expanded > MAX_EXPANDED_BYTES:
            raise Refusal("constants that repeat one value would take more than 1 GiB", code="limit")
        rest = np.broadcast_to(last, count - len(array))
        return np.broadcast_to(last, count) if len(array) <= 1 else np.concatenate([array, rest])


@cache
def _stored_dtype(number: int) -> str:
    number %= REFERENCE_OFFSET
    name = DATA_TYPES[number] if number < len(DATA_TYPES) else f"TYPE_{number}"
    return _RENAMED.get(name, name)


def _packed_strings(content: bytes, count: int) -> list[bytes]:
    """All the lengths as varints, then all the text."""
    lengths, position = [], 0
    for _ in range(count):
        length = shift = 0
        while content[position] & 0x80 and shift < 35:
            length, shift, position = length | (content[position] & 0x7F) << shift, shift + 7, position + 1
        lengths.append(length | content[position] << shift)
        position += 1
    if position + sum(lengths) != len(content):
        raise Refusal("a string constant's lengths do not fit its bytes", code="malformed-node")
    return [content[position : (position := position + length)] for length in lengths]
