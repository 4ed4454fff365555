"""The bytes of a weight, wherever they live."""

from __future__ import annotations

import struct
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from converter.errors import InvalidModelError, UnsupportedError
from converter.ir.types import NUMPY_NAMES, format_type

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CACHE_BYTES = 64 << 10
_SLAB = 32


class Constant:
    """Immutable bytes. Values that hold the same Constant share one buffer in the output."""

    __slots__ = ("_content", "nbytes")

    def __init__(self, content: bytes | memoryview) -> None:
        self._content: Any = content
        self.nbytes = len(content)

    def read(self, start: int = 0, size: int | None = None) -> bytes | memoryview:
        """The bytes from `start` on, and no more than `size` of them."""
        if not start and size is None:
            return self._content  # type: ignore[no-any-return]
        return memoryview(self._content)[start : None if size is None else start + size]

    def numpy(self, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
        import numpy as np

        if dtype not in NUMPY_NAMES:
            raise UnsupportedError.of("dtype", f"NumPy has no type for {dtype}")
        try:
            if dtype == "STRING":
                return np.array(unpack_strings(self.read()), object).reshape(shape)
            return np.frombuffer(self.read(), NUMPY_NAMES[dtype]).reshape(shape)
        except (ValueError, struct.error):
            message = f"{self.nbytes} bytes are not a {format_type(dtype, shape)}"
            raise InvalidModelError.of("constant-size", message) from None


class ArrayConstant(Constant):
    """A NumPy array in any memory order, times an optional scale.

    A transposed or rescaled weight is computed only when it is written, so the model is never in memory twice.
    """

    __slots__ = ("_array", "_scale")

    def __init__(self, array: NDArray[Any], scale: NDArray[Any] | None = None) -> None:
        self._array, self._scale = array, scale
        self._content = pack_strings(list(array.flat)) if array.dtype.kind == "O" else None
        self.nbytes = array.nbytes if self._content is None else len(self._content)

    def scaled(self, factors: NDArray[Any]) -> ArrayConstant:
        """`factors` must broadcast to the array's shape."""
        return ArrayConstant(self._array, factors if self._scale is None else self._scale * factors)

    def read(self, start: int = 0, size: int | None = None) -> bytes | memoryview:
        if self._content is not None:
            return super().read(start, size)
        if self._scale is None and self.nbytes < _CACHE_BYTES and not start and size is None:
            return self._array.tobytes()
        return self._in_order().reshape(-1).view("uint8").data[start : None if size is None else start + size]

    def _in_order(self) -> NDArray[Any]:
        import numpy as np

        array = self._array
        if array.flags.c_contiguous or array.nbytes < _CACHE_BYTES:
            array = np.ascontiguousarray(array) if self._scale is None else np.multiply(array, self._scale, order="C")
            return array.reshape(self._array.shape)
        # Copied in one go, a transposed array misses the cache on every element.
        ordered = np.empty(array.shape, array.dtype)
        for start in range(0, array.shape[-1], _SLAB):
            ordered[..., start : start + _SLAB] = array[..., start : start + _SLAB]
        return ordered if self._scale is None else np.multiply(ordered, self._scale, out=ordered)

    def numpy(self, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
        if self._array.shape == shape and self._array.dtype == NUMPY_NAMES.get(dtype):
            return self._array if self._scale is None else self._in_order()
        return super().numpy(dtype, shape)


def pack_strings(strings: list[bytes]) -> bytes:
    """A STRING tensor's buffer: the count, the offset of each string and of the end, then the text."""
    offsets = accumulate(map(len, strings), initial=4 * (len(strings) + 2))
    return struct.pack(f"<{len(strings) + 2}i", len(strings), *offsets) + b"".join(strings)


def unpack_strings(content: bytes | memoryview) -> list[bytes]:
    """The reverse of `pack_strings`. Raises ValueError or struct.error for other bytes."""
    if not len(content):
        return []
    (count,) = struct.unpack_from("<I", content)
    offsets = struct.unpack_from(f"<{count + 1}I", content, 4)
    if offsets[-1] > len(content) or any(start > end for start, end in pairwise(offsets)):
        raise ValueError("string offsets out of range")
    return [bytes(content[start:end]) for start, end in pairwise(offsets)]
