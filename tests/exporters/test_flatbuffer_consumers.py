"""What luci, onert and LiteRT demand of a file."""

import os
import subprocess
import sys

import numpy as np
import pytest

from converter import Graph, Module, Node, Value
from tests.support.bindings import add_model, buffer, converted, make, opcode, pack, plain, root, tflite, unpack
from tests.support.runtimes import RUNTIMES, run_model


def careless_model():
    """Legal TFLite with everything that ONE trips over."""
    model = add_model()
    model.buffers.append(make(tflite.BufferT, data=[]))
    for tensor in model.subgraphs[0].tensors:
        tensor.name, tensor.shapeSignature, tensor.buffer = None, [], tensor.buffer or 2
    model.operatorCodes = [make(tflite.OperatorCodeT, builtinCode=tflite.BuiltinOperator.MUL)]
    model.subgraphs[0].operators = [make(tflite.OperatorT, inputs=[0, 1], outputs=[2])]
    return model


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_careless_model_runs(runtime):
    ((result,),) = run_model(runtime, converted(careless_model()), [np.float32([3, 4])])
    assert result.tolist() == [3, 8]


def test_no_empty_data_or_signature_vectors():
    model = unpack(converted(careless_model()))
    assert [tensor.shapeSignature for tensor in model.subgraphs[0].tensors] == [None] * 3
    assert [None if entry.data is None else len(entry.data) for entry in model.buffers] == [None, 8]


def test_every_tensor_gets_a_name_of_its_own():
    model = careless_model()
    model.subgraphs[0].tensors[2].name = "tensor_0"
    names = [tensor.name for tensor in unpack(converted(model)).subgraphs[0].tensors]
    assert all(names) and len(set(names)) == 3 and names[2] == b"tensor_0"


@pytest.mark.parametrize(
    ("op", "table"),
    [
        ("ADD", "AddOptionsT"),
        ("SOFTMAX", "SoftmaxOptionsT"),
        ("GATHER", "GatherOptionsT"),
        ("MEAN", "ReducerOptionsT"),
        ("MAX_POOL_2D", "Pool2DOptionsT"),
        # A default table would claim a cast to float32, or a reshape to a scalar.
        ("CAST", "NoneType"),
        ("RESHAPE", "NoneType"),
    ],
)
def test_options_tables_are_present(op, table):
    model = careless_model()
    model.operatorCodes = [opcode(getattr(tflite.BuiltinOperator, op))]
    assert type(unpack(converted(model, validate=False)).subgraphs[0].operators[0].builtinOptions).__name__ == table


def test_what_onert_reads_without_looking():
    model = careless_model()
    model.operatorCodes = [opcode(tflite.BuiltinOperator.CUSTOM)]
    model.subgraphs[0].tensors[0].type = tflite.TensorType.INT16
    model.subgraphs.append(tflite.SubGraphT())
    result = unpack(converted(model))
    assert result.operatorCodes[0].customCode == b""
    assert plain(result.subgraphs[0].operators[0].customOptions) == []
    assert result.subgraphs[0].tensors[0].quantization is not None
    empty = result.subgraphs[1]
    assert plain([empty.tensors, empty.inputs, empty.outputs, empty.operators]) == [[]] * 4


@pytest.mark.parametrize(("target", "identifier", "version"), [("circle", b"CIR0", 0), ("tflite", b"TFL3", 3)])
def test_header_and_alignment(target, identifier, version):
    model = add_model()
    for size in range(1, 40):
        model.buffers.append(buffer(bytes([size]) * size))
        tensor = make(tflite.TensorT, name="n" * size, type=3, shape=[size], buffer=size + 1)
        tensor.quantization = make(tflite.QuantizationParametersT, scale=[1], zeroPoint=[size])
        model.subgraphs[0].tensors.append(tensor)
    raw = converted(model, target)
    result, start = root(raw), np.frombuffer(raw, np.uint8).ctypes.data
    assert (raw[4:8], result.Version()) == (identifier, version)
    for size in range(1, 40):
        tensor = result.Subgraphs(0).Tensors(size + 2)
        data = result.Buffers(tensor.Buffer()).DataAsNumpy()
        assert ((data.ctypes.data - start) % 16, bytes(data)) == (0, bytes([size]) * size)
        assert (tensor.Quantization().ZeroPointAsNumpy().ctypes.data - start) % 8 == 0
    # LiteRT runs the FlatBuffers verifier, which checks the alignment of every other part.
    assert run_model("litert", raw, [np.float32([0, 0])])[0][0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("shape", "stored", "signature", "has_rank"),
    [((2,), [2], None, True), ((), [], None, True), ((-1, 2), [1, 2], [-1, 2], True), (None, [], None, False)],
)
def test_how_a_shape_is_spelt(shape, stored, signature, has_rank):
    x, y = Value("x", "FLOAT32", shape), Value("y", "FLOAT32", shape)
    tensor = unpack(converted(Module([Graph("", [x], [y], [Node("ABS", [x], [y])])]))).subgraphs[0].tensors[0]
    assert plain([tensor.shape, tensor.shapeSignature, tensor.hasRank]) == [stored, signature, has_rank]


def test_the_same_input_gives_the_same_bytes(tmp_path):
    source = tmp_path / "model.tflite"
    source.write_bytes(pack(careless_model()))
    expected = converted(careless_model())
    for seed in "12":
        command = [sys.executable, "-m", "converter", "convert", "--exact", source, "-o", tmp_path / "model.circle"]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONHASHSEED": seed})
        assert (tmp_path / "model.circle").read_bytes() == expected
