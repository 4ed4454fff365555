"""What the output format cannot hold is refused by name."""

import flatbuffers
import pytest

import converter
from tests.support.bindings import add_model, buffer, circle, converted, make, members, opcode, tflite, unpack


def refusal(model, target="circle"):
    with pytest.raises(converter.UnsupportedError) as caught:
        converted(model, target, validate=False)
    assert {finding.code for finding in caught.value.findings} == {"cannot-hold"}
    return str(caught.value)


def only_in(one, other):
    return [name for name in members(one) if not hasattr(other, name)]


@pytest.mark.parametrize(
    ("b", "other", "target"), [(tflite, circle, "circle"), (circle, tflite, "tflite")], ids=["tflite", "circle"]
)
def test_every_foreign_type_is_named_with_its_tensor(b, other, target):
    model, names = add_model(b), only_in(b.TensorType, other.TensorType)
    model.subgraphs[0].tensors += [
        make(b.TensorT, name=f"t_{name}", type=getattr(b.TensorType, name)) for name in names
    ]
    message = refusal(model, target)
    assert {"INT2", "MXFP4"} & set(names)
    assert all(f"tensor 't_{name}': a .{target} file cannot hold TensorType {name}" in message for name in names)


@pytest.mark.parametrize("op", only_in(circle.BuiltinOperator, tflite.BuiltinOperator))
def test_a_circle_op_in_tflite(op):
    model = add_model(circle)
    model.operatorCodes = [opcode(getattr(circle.BuiltinOperator, op), circle)]
    assert f"op 0 {op} 'y': a .tflite file cannot hold BuiltinOperator {op}" in refusal(model, "tflite")


def with_details(b, kind, **fields):
    model = add_model(b)
    details = {"detailsType": getattr(b.QuantizationDetails, kind), "details": make(getattr(b, f"{kind}T"), **fields)}
    model.subgraphs[0].tensors[1].quantization = make(b.QuantizationParametersT, **details)
    return model


def with_fully_connected(b, **fields):
    model = add_model(b)
    operator = model.subgraphs[0].operators[0]
    operator.builtinOptionsType = b.BuiltinOptions.FullyConnectedOptions
    operator.builtinOptions = make(b.FullyConnectedOptionsT, **fields)
    return model


def test_quantization_that_the_other_format_lacks():
    assert "MultiAxisQuantization" in refusal(with_details(tflite, "MultiAxisQuantization"))
    assert "block_shape" in refusal(with_details(tflite, "BlockwiseQuantization", blockShape=[1, 32]))
    assert "MXQuantization" in refusal(with_details(circle, "MXQuantization"), "tflite")


def test_options_that_the_other_format_lacks():
    assert "quant_spec" in refusal(with_fully_connected(tflite, quantSpec=[1]))
    assert "SHUFFLED16x1FLOAT32" in refusal(with_fully_connected(circle, weightsFormat=127), "tflite")


def test_an_empty_vector_that_the_other_format_lacks_is_no_loss():
    result = unpack(converted(with_fully_connected(tflite, quantSpec=[], keepNumDims=True), validate=False))
    assert result.subgraphs[0].operators[0].builtinOptions.keepNumDims
    result = unpack(converted(with_details(tflite, "BlockwiseQuantization", blockShape=[], blockSize=8)))
    assert result.subgraphs[0].tensors[1].quantization.details.blockSize == 8


def test_compressed_weights():
    model = add_model(circle)
    model.subgraphs[0].tensors[1].compressionType = 1
    assert "compression_type" in refusal(model, "tflite")
    model = add_model()
    model.metadata = [make(tflite.MetadataT, name="COMPRESSION_METADATA", buffer=1)]
    assert "COMPRESSION_METADATA" in refusal(model)


def test_numbers_that_are_newer_than_our_schema():
    model = add_model()
    model.operatorCodes = [opcode(999)]
    model.subgraphs[0].tensors[0].type = 99
    model.subgraphs[0].operators[0].builtinOptionsType = 200
    message = refusal(model)
    assert all(part in message for part in ("BuiltinOperator #999", "TensorType #99", "BuiltinOptions #200"))


TABLES = "Model SubGraph Tensor Operator OperatorCode AddOptions Buffer Metadata SignatureDef TensorMap"


@pytest.mark.parametrize("table", [*TABLES.split(), "QuantizationParameters"])
@pytest.mark.parametrize("target", ["circle", "tflite"])
def test_a_field_that_is_newer_than_our_schema(monkeypatch, table, target):
    def start_with_one_more_field(builder):
        flatbuffers.Builder.StartObject(builder, 21)
        builder.PrependInt32Slot(20, 7, 0)

    monkeypatch.setattr(tflite, f"{table}Start", start_with_one_more_field)
    model = add_model()
    model.buffers.append(buffer(b"note"))
    model.metadata = [make(tflite.MetadataT, name="note", buffer=2)]
    model.signatureDefs = [make(tflite.SignatureDefT, inputs=[make(tflite.TensorMapT, name="x")])]
    model.subgraphs[0].tensors[0].quantization = tflite.QuantizationParametersT()
    message = refusal(model, target)
    assert all(part in message for part in (table, "#20", "newer than our schema"))


def test_a_value_that_does_not_fit_its_field(tmp_path):
    module = converter.load(converted(add_model()))
    module.main.inputs[0].shape = module.main.outputs[0].shape = (2**31, 2)
    with pytest.raises(converter.UnsupportedError, match=r"Tensor.shape = \(2147483648, 2\)"):
        converter.save(module, tmp_path / "model.circle")
    assert not list(tmp_path.iterdir())


def test_precompiled_code_that_the_model_has_grown_into():
    module = converter.load(converted(add_model()))
    module.payload = (64, converter.Constant(b"CODE"))
    assert "DISPATCH_OP" in refusal(module)
