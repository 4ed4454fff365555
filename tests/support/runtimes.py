"""Run a model on LiteRT or onert with no code of ours, in a child process, since both may abort or hang."""

import importlib.util
import multiprocessing
import os
import struct
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

HAS_ONERT = importlib.util.find_spec("onert") is not None
needs_onert = pytest.mark.skipif(not HAS_ONERT, reason="onert has no wheel for this platform")
RUNTIMES = ["litert", pytest.param("onert", marks=needs_onert)]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__, "ai_edge_litert.interpreter", "circle_schema.v0_10.circle.Model", "onert"])


class RuntimeFailure(AssertionError):
    pass


def run_model(runtime, model, *feeds, seconds=120):
    """The outputs for each list of inputs in `feeds`. `model` is the bytes of a circle or TFLite file."""
    receiver, sender = _context.Pipe(duplex=False)
    child = _context.Process(target=_serve, args=(sender, runtime, bytes(model), feeds))
    child.start()
    sender.close()
    try:
        result = receiver.recv() if receiver.poll(seconds) else "it did not finish"
    except EOFError:
        result = "it aborted"
    finally:
        child.kill()
        child.join()
    if isinstance(result, str):
        raise RuntimeFailure(f"{runtime}: {result}")
    return result


def _serve(sender, runtime, model, feeds):
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            run = {"litert": _on_litert, "onert": _on_onert}[runtime]
            sender.send([run(model, [np.asarray(value) for value in feed]) for feed in feeds])
        except Exception as error:
            log.seek(0)
            sender.send(f"{error} {log.read().decode(errors='replace')[-500:]}")


def as_tflite(model):
    """For ordinary ops and types, the formats differ only in the identifier and the version."""
    from circle_schema.v0_10.circle.Model import Model

    if model[4:8] == b"TFL3":
        return model
    patched = bytearray(model)
    patched[4:8] = b"TFL3"
    table = Model.GetRootAs(model, 0)._tab
    assert table.Offset(4), "the version field is absent"
    struct.pack_into("<I", patched, table.Pos + table.Offset(4), 3)
    return bytes(patched)


def _on_litert(model, feed):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=as_tflite(model), experimental_op_resolver_type=resolver)
    inputs = list(zip([detail["index"] for detail in interpreter.get_input_details()], feed, strict=True))
    for index, value in inputs:
        interpreter.resize_tensor_input(index, value.shape, strict=True)
    interpreter.allocate_tensors()
    for index, value in inputs:
        if value.size:
            interpreter.set_tensor(index, value)
    interpreter.invoke()
    return [
        interpreter.get_tensor(detail["index"]) if detail["shape"].all() else np.empty(detail["shape"], detail["dtype"])
        for detail in interpreter.get_output_details()
    ]


def _on_onert(model, feed):
    import onert

    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.circle")
        path.write_bytes(model)
        session = onert.infer.session(str(path))
        return [np.array(output) for output in session.infer(feed)]
