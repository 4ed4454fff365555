"""Run a circle file on onert's CPU back end.

This calls the C API in onert's package, because its Python wrapper takes no uint8 input.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import onert
from numpy.typing import NDArray
from onert.native.libnnfw_api_pybind import prepare_config

from converter.runtimes.jobs import Arrays, FileJob

_MAX_RANK = 6
# By NNFW_TYPE.
_DTYPES = ("float32", "int32", "uint8", "bool", "uint8", "int64", "int8", "int16")
# The one function that the library exports under its C++ name.
_GET_OUTPUT = "_Z15nnfw_get_outputP12nnfw_sessionjP15nnfw_tensorinfoPPKv"


class _TensorInfo(ctypes.Structure):
    _fields_ = (("dtype", ctypes.c_int), ("rank", ctypes.c_int32), ("dims", ctypes.c_int32 * _MAX_RANK))


class _Session:
    def __init__(self) -> None:
        self._library = ctypes.CDLL(os.path.join(onert.__path__[0], "native", "libonert.so"))
        self._handle = ctypes.c_void_p()
        self._library.nnfw_create_session(ctypes.byref(self._handle))

    def call(self, function: str, *arguments: Any) -> None:
        if self._library[function](self._handle, *arguments):
            raise RuntimeError  # onert has printed the cause.

    def resize_input(self, index: int, shape: tuple[int, ...]) -> int:
        """Returns the input's NNFW_TYPE."""
        if len(shape) > _MAX_RANK:
            raise ValueError(f"input {index} has more than {_MAX_RANK} dims")
        info = _TensorInfo()
        self.call("nnfw_input_tensorinfo", index, ctypes.byref(info))
        if tuple(info.dims[: info.rank]) != shape:
            info.rank, info.dims[: len(shape)] = len(shape), shape
            self.call("nnfw_set_input_tensorinfo", index, ctypes.byref(info))
        return int(info.dtype)

    def output(self, index: int) -> NDArray[Any]:
        info, address = _TensorInfo(), ctypes.c_void_p()
        self.call(_GET_OUTPUT, index, ctypes.byref(info), ctypes.byref(address))
        if info.rank > _MAX_RANK:
            raise ValueError(f"output {index} has more than {_MAX_RANK} dims")
        shape, dtype = info.dims[: info.rank], np.dtype(_DTYPES[info.dtype])
        return np.frombuffer(ctypes.string_at(address, prod(shape) * dtype.itemsize), dtype).reshape(shape).copy()


def prepare(job: FileJob) -> Callable[[Arrays], Arrays]:
    def run(feed: Arrays) -> Arrays:
        session = _Session()
        session.call("nnfw_load_model_from_file", os.fsencode(job.path))
        session.call("nnfw_set_available_backends", b"cpu")
        dtypes = [session.resize_input(index, array.shape) for index, array in enumerate(feed)]
        session.call("nnfw_set_prepare_config", int(prepare_config.ENABLE_INTERNAL_OUTPUT_ALLOC), b"true")
        session.call("nnfw_prepare")
        # onert points into these until it has run.
        feed = [np.array(array, order="C") for array in feed]
        for index, (dtype, array) in enumerate(zip(dtypes, feed, strict=True)):
            session.call("nnfw_set_input", index, dtype, array.ctypes, ctypes.c_size_t(array.nbytes))
        session.call("nnfw_run")
        count = ctypes.c_uint32()
        session.call("nnfw_output_size", ctypes.byref(count))
        outputs = [session.output(index) for index in range(count.value)]
        session.call("nnfw_close_session")
        return outputs

    return run
