"""Run a TFLite file on LiteRT's built-in kernels, or on the interpreter inside TensorFlow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.runtimes.jobs import Arrays, FileJob


def prepare(job: FileJob) -> Callable[[Arrays], Arrays]:
    if job.runtime == "flex":
        from tensorflow.lite.python.interpreter import Interpreter, OpResolverType
    else:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

    def run(feed: Arrays) -> Arrays:
        # A new interpreter each time, so that variables start afresh. Delegates round in their own ways.
        resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = Interpreter(model_path=job.path, experimental_op_resolver_type=resolver)
        feed = [_scalar_string(array.item()) if array.dtype == object and not array.ndim else array for array in feed]
        if job.signature is None:
            return _run_main(interpreter, feed)
        key, inputs, outputs = job.signature
        results = interpreter.get_signature_runner(key)(**dict(zip(inputs, feed, strict=True)))
        return [np.asarray(results[name]) for name in outputs]

    return run


def _scalar_string(text: bytes) -> NDArray[Any]:
    """LiteRT copies a scalar's memory, which in an array of objects is a pointer."""
    if not text:
        raise ValueError("its Python API cannot pass an empty string as a scalar")
    return np.array(text)


def _run_main(interpreter: Any, feed: Arrays) -> Arrays:
    inputs = list(zip([detail["index"] for detail in interpreter.get_input_details()], feed, strict=True))
    for index, array in inputs:
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    # LiteRT gives an empty tensor no memory, and then refuses to read or write it.
    for index, array in inputs:
        if array.size:
            interpreter.set_tensor(index, array)
    interpreter.invoke()
    return [
        np.asarray(interpreter.get_tensor(detail["index"]))
        if detail["shape"].all()
        else np.empty(detail["shape"], detail["dtype"])
        for detail in interpreter.get_output_details()
    ]
