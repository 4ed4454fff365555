"""A constant's elements as Python values, reading only the bytes that hold them and without NumPy."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from converter.ir import Constant, Value
from converter.ir.types import BITS

_CODES = {
    **{"BOOL": "?", "INT8": "b", "UINT8": "B", "INT16": "h", "UINT16": "H", "INT32": "i", "UINT32": "I"},
    **{"INT64": "q", "UINT64": "Q", "FLOAT16": "e", "FLOAT32": "f", "FLOAT64": "d"},
}
_COMPLEX_PARTS = {"COMPLEX64": "FLOAT32", "COMPLEX128": "FLOAT64"}
# The numbers of digits that may be the fewest to identify a float of that `struct` code.
_DIGITS = {"e": (3, 4, 5), "f": (6, 7, 8, 9)}


def element_count(value: Value) -> int | None:
    """How many elements the bytes hold, whatever the shape says. None if they cannot be decoded."""
    data = value.data
    if data is None or (value.extra and value.extra.get("compression_type")):
        return None
    if value.dtype == "STRING":
        count = int.from_bytes(data.read(0, 4), "little")
        return count if 4 * (count + 2) <= data.nbytes else None
    bits = BITS.get(value.dtype)
    if bits is None or 8 * data.nbytes % bits:
        return None
    count = 8 * data.nbytes // bits
    if bits < 8 and 0 < count - math.prod(value.stored_dims) < 8 // bits:
        return math.prod(value.stored_dims)  # The rest of the last byte is padding.
    return count


def read_elements(value: Value, count: int, string_bytes: int | None = None) -> Sequence[Any]:
    """The first `count` of the `element_count` elements. Strings are cut to `string_bytes`."""
    assert value.data is not None
    if value.dtype == "STRING":
        return _strings(value.data, count, string_bytes)
    return _numbers(value.dtype, value.data.read(0, (count * BITS[value.dtype] + 7) // 8), count)


def shortest(number: float, code: str = "f") -> float:
    """The double with the fewest digits that is still the same float32 or float16: 0.1, not 0.10000000149."""
    return _shortest(number, code) if number and math.isfinite(number) else number


@lru_cache(maxsize=4096)
def _shortest(number: float, code: str) -> float:
    try:
        stored = struct.pack(f"<{code}", number)
        for digits in _DIGITS[code]:
            if struct.pack(f"<{code}", short := float(f"{number:.{digits}g}")) == stored:
                return short
    except OverflowError:  # Rounded up past the type's largest value.
        pass
    return number


def _numbers(dtype: str, content: bytes | memoryview, count: int) -> Sequence[Any]:
    if code := _CODES.get(dtype):
        numbers = struct.unpack(f"<{count}{code}", content)
        return [shortest(number, code) for number in numbers] if code in _DIGITS else numbers
    if dtype in _COMPLEX_PARTS:
        parts = _numbers(_COMPLEX_PARTS[dtype], content, 2 * count)
        return list(map(complex, parts[::2], parts[1::2]))
    if dtype in ("BFLOAT16", "FLOAT8_E5M2"):
        # Each is the upper half of a wider type.
        half = BITS[dtype] // 8
        wide = b"".join(bytes(half) + content[start : start + half] for start in range(0, len(content), half))
        return _numbers("FLOAT32" if half == 2 else "FLOAT16", wide, count)
    if dtype == "FLOAT8_E4M3FN":
        return [_e4m3(byte) for byte in content]
    bits = BITS[dtype]
    sign = 0 if dtype.startswith("U") else 1 << bits - 1
    fields = [byte >> shift & (1 << bits) - 1 for byte in content for shift in range(0, 8, bits)]
    return [(field ^ sign) - sign for field in fields[:count]]


def _e4m3(byte: int) -> float:
    exponent, fraction = byte >> 3 & 15, byte & 7
    size = math.nan if byte & 127 == 127 else math.ldexp(fraction + (8 if exponent else 0), max(exponent, 1) - 10)
    return -size if byte & 128 else size


def _strings(data: Constant, count: int, limit: int | None) -> list[bytes]:
    offsets = struct.unpack(f"<{count + 1}I", data.read(4, 4 * (count + 1)))
    # Offsets that go back would let a small buffer hold many long strings.
    if any(start > end for start, end in pairwise(offsets)) or offsets[-1] > data.nbytes:
        raise ValueError("string offsets out of range")
    return [bytes(data.read(start, min(end - start, limit or end))) for start, end in pairwise(offsets)]
