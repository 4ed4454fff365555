"""Nothing is lost between TFLite and circle, as the makers' bindings see it."""

import copy
import inspect
import io
import zipfile

import pytest
from flatbuffers import flexbuffers

from tests.support.bindings import (
    BINDINGS,
    add_model,
    buffer,
    circle,
    converted,
    make,
    members,
    opcode,
    pack,
    plain,
    tflite,
    unpack,
    weights,
)

ROUTES = [("tflite", "circle"), ("circle", "tflite"), ("tflite", "tflite"), ("circle", "circle")]
routes = pytest.mark.parametrize(("source", "target"), ROUTES)


def in_both(enum, source, target):
    return [name for name in members(getattr(BINDINGS[source], enum)) if hasattr(getattr(BINDINGS[target], enum), name)]


def through(model, target="circle", **options):
    return unpack(converted(model, target, validate=False, **options))


@routes
def test_every_opcode_and_version(source, target):
    b, names = BINDINGS[source], in_both("BuiltinOperator", source, target)
    model = add_model(b)
    model.operatorCodes = [opcode(getattr(b.BuiltinOperator, op), b, version=1 + at % 5) for at, op in enumerate(names)]
    model.subgraphs[0].operators = [make(b.OperatorT, opcodeIndex=at, outputs=[2]) for at in range(len(names))]
    result = through(model, target)
    codes = [result.operatorCodes[operator.opcodeIndex] for operator in result.subgraphs[0].operators]
    numbers = [getattr(BINDINGS[target].BuiltinOperator, name) for name in names]
    assert len(names) > 200
    assert [code.builtinCode for code in codes] == numbers
    assert [code.deprecatedBuiltinCode for code in codes] == [min(number, 127) for number in numbers]
    assert [code.version for code in codes] == [code.version for code in model.operatorCodes]


def other_value(table, field, default):
    """A legal value that is not the default. 1 and 2 are members of every enum of their width, and subgraphs."""
    accessor = field[0].upper() + field[1:]
    code = inspect.getsource(getattr(table, accessor))
    if hasattr(table, f"{accessor}Length"):
        return [True, False] if "BoolFlags" in code else [2, 1]
    if "String(" in code:
        return "text"
    if "BoolFlags" in code:
        return not default
    if field == "compositeAttributesFormat":  # Its enum has one member.
        return default
    return 0.375 if "Float" in code else 1 if "Int8" in code or field == "mode" else -(2**40) if "Int64" in code else 2


@routes
@pytest.mark.parametrize(
    ("union", "slot"), [("BuiltinOptions", "builtinOptions"), ("BuiltinOptions2", "builtinOptions2")]
)
def test_every_field_of_every_options_table(source, target, union, slot):
    b, model = BINDINGS[source], add_model(BINDINGS[source])
    operators = []
    for name in in_both(union, source, target)[1:]:
        table = getattr(b, f"{name}T")
        changes = [{field: other_value(getattr(b, name), field, default)} for field, default in vars(table()).items()]
        for change in [{}, *changes]:
            if "quantSpec" not in change or target == "tflite":
                options = {f"{slot}Type": getattr(getattr(b, union), name), slot: make(table, **change)}
                operators.append(make(b.OperatorT, inputs=[0], outputs=[2], **options))
    model.subgraphs += [copy.deepcopy(model.subgraphs[0]) for _ in range(2)]
    model.subgraphs[0].operators = operators
    assert len(operators) > 80
    for before, after in zip(operators, through(model, target).subgraphs[0].operators, strict=True):
        assert plain(getattr(after, slot)) == plain(getattr(before, slot))


@routes
def test_every_type_goes_by_name(source, target):
    b, names = BINDINGS[source], in_both("TensorType", source, target)
    model = add_model(b)
    model.subgraphs[0].tensors += [make(b.TensorT, name=name, type=getattr(b.TensorType, name)) for name in names]
    assert "UINT4" in names
    assert [tensor.type for tensor in through(model, target).subgraphs[0].tensors[3:]] == [
        getattr(BINDINGS[target].TensorType, name) for name in names
    ]


def quantization(b, kind=None, details=None, **fields):
    if kind:
        fields.update(detailsType=getattr(b.QuantizationDetails, kind), details=make(getattr(b, f"{kind}T"), **details))
    return {"quantization": make(b.QuantizationParametersT, **fields)}


def sparsity(b, vector):
    kind, table = getattr(b.SparseIndexVector, vector), getattr(b, f"{vector}T")
    compressed = make(b.DimensionMetadataT, format=1, arraySegmentsType=kind, arrayIndicesType=kind)
    compressed.arraySegments, compressed.arrayIndices = make(table, values=[0, 1, 2]), make(table, values=[1, 0])
    dims = [make(b.DimensionMetadataT, denseSize=2), compressed]
    return {"sparsity": make(b.SparsityParametersT, traversalOrder=[0, 1], blockMap=[1], dimMetadata=dims)}


TENSOR_FIELDS = {
    "per tensor": lambda b: quantization(b, scale=[0.5], zeroPoint=[-3], min=[-1.0], max=[1.5]),
    "per channel": lambda b: quantization(b, scale=[0.5] * 40, zeroPoint=[2**40] * 40, quantizedDimension=3),
    "only min": lambda b: quantization(b, min=[-1.0]),
    "only scale": lambda b: quantization(b, scale=[0.25]),
    "custom": lambda b: quantization(b, "CustomQuantization", {"custom": [1, 2, 3]}),
    "blockwise": lambda b: quantization(b, "BlockwiseQuantization", {"scales": 2, "zeroPoints": -1, "blockSize": 32}),
    "sparse int32": lambda b: sparsity(b, "Int32Vector"),
    "sparse uint16": lambda b: sparsity(b, "Uint16Vector"),
    "sparse uint8": lambda b: sparsity(b, "Uint8Vector"),
    "variable": lambda b: {"isVariable": True},
    "signature": lambda b: {"shape": [7, 2], "shapeSignature": [-1, 2], "hasRank": True},
    "static signature": lambda b: {"shapeSignature": [2]},
    "signature beside an empty shape": lambda b: {"shape": [], "shapeSignature": [-1]},
    "signature without a shape": lambda b: {"shape": None, "shapeSignature": [-1, 3]},
    "unknown dim in shape": lambda b: {"shape": [-1, 2]},
    "scalar": lambda b: {"shape": [], "hasRank": True},
    "unknown rank": lambda b: {"shape": []},
    "no shape": lambda b: {"shape": None},
    "variant": lambda b: {"variantTensors": [make(b.VariantSubTypeT, shape=[-1, 4], type=2, hasRank=True)]},
    "name that is not UTF-8": lambda b: {"name": b"\xff\0\n" + "가".encode() * 200},
}


@routes
@pytest.mark.parametrize("case", TENSOR_FIELDS)
def test_tensor_fields(source, target, case):
    b = BINDINGS[source]
    model = add_model(b)
    tensors = model.subgraphs[0].tensors
    tensors[2].hasRank = True
    tensors[0] = make(b.TensorT, **{"name": "x", "shape": [2], **TENSOR_FIELDS[case](b)})
    assert plain(through(model, target).subgraphs[0].tensors) == plain(tensors)


def test_what_only_one_format_has_stays_in_that_format():
    model = add_model(circle)
    model.subgraphs[0].tensors[1] = make(
        circle.TensorT, name="w", buffer=1, compressionType=1, **quantization(circle, "MXQuantization", {"axis": 1})
    )
    assert plain(through(model).subgraphs) == plain(model.subgraphs)
    model = add_model()
    details = {"scales": 1, "zeroPoints": -1, "quantizedDimensions": [0, 1]}
    model.subgraphs[0].tensors[0].quantization = quantization(tflite, "MultiAxisQuantization", details)["quantization"]
    assert plain(through(model, "tflite").subgraphs) == plain(model.subgraphs)


@routes
def test_operator_and_subgraph_fields(source, target):
    b = BINDINGS[source]
    model = add_model(b)
    model.operatorCodes.append(opcode(32, b, customCode="Mine"))
    fields = {"customOptions": [9, 0, 7], "intermediates": [1, 0], "mutatingVariableInputs": [False, True, False]}
    custom = make(b.OperatorT, opcodeIndex=1, inputs=[2, -1] * 6, outputs=[], debugMetadataIndex=0, **fields)
    model.subgraphs[0].operators.append(custom)
    model.subgraphs[0].debugMetadataIndex = 4
    result = through(model, target)
    assert plain(result.subgraphs) == plain(model.subgraphs)
    assert result.operatorCodes[1].customCode == b"Mine"


def test_order_and_unused_parts_are_kept():
    model = add_model()
    main = model.subgraphs[0]
    main.tensors = [make(tflite.TensorT, name="unused", shape=[5]), *main.tensors[::-1]]
    main.inputs, main.outputs, main.operators[0].inputs, main.operators[0].outputs = [3], [1], [3, 2], [1]
    model.subgraphs += [
        make(tflite.SubGraphT, name=name, tensors=[], inputs=[], outputs=[], operators=[]) for name in "ba"
    ]
    assert plain(unpack(converted(model)).subgraphs) == plain(model.subgraphs)


@pytest.mark.parametrize(
    ("old", "new", "expected"), [(18, 0, 18), (0, 18, 18), (18, 18, 18), (127, 150, 150), (0, 150, 150), (0, 0, 0)]
)
def test_either_opcode_field_is_enough(old, new, expected):
    model = add_model()
    model.operatorCodes = [make(tflite.OperatorCodeT, deprecatedBuiltinCode=old, builtinCode=new)]
    (code,) = through(model).operatorCodes
    assert (code.deprecatedBuiltinCode, code.builtinCode) == (min(expected, 127), expected)


@routes
def test_metadata_and_description(source, target):
    b = BINDINGS[source]
    model = add_model(b)
    model.buffers += [buffer(b"orphan", b), buffer(b"1.14.0", b), buffer(b"old", b)]
    model.metadata = [make(b.MetadataT, name="version", buffer=3), make(b.MetadataT, name="nothing", buffer=0)]
    model.metadataBuffer, model.description = [4], "mine"
    result = through(model, target)
    found = [(entry.name, bytes(result.buffers[entry.buffer].data)) for entry in result.metadata]
    assert found == [(b"version", b"1.14.0"), (b"nothing", b"")]
    assert [bytes(result.buffers[index].data) for index in result.metadataBuffer] == [b"old"]
    assert result.description == b"mine"


def test_a_shared_buffer_is_written_once():
    model = add_model()
    model.buffers[1] = buffer(b"\x42" * 8)
    model.subgraphs.append(copy.deepcopy(model.subgraphs[0]))
    model.subgraphs[0].tensors.append(make(tflite.TensorT, name="again", shape=[8], type=3, buffer=1))
    raw = converted(model)
    assert raw.count(b"\x42" * 8) == 1
    assert weights(raw, 1) == weights(raw, 3) == weights(raw, 1, subgraph=1) == b"\x42" * 8


def test_a_filled_buffer_zero_makes_no_constant_of_what_is_computed():
    model = add_model()
    model.buffers, model.subgraphs[0].tensors[1].buffer = model.buffers[1:], 0
    result = unpack(converted(model))
    assert [tensor.buffer for tensor in result.subgraphs[0].tensors] == [0, 1, 0]
    assert result.buffers[0].data is None


def signed_model(inputs=(("b", 0), ("a", 1)), outputs=(("out2", 2), ("out10", 0))):
    model = add_model()
    main = model.subgraphs[0]
    main.tensors[1].buffer, main.inputs, main.outputs = 0, [0, 1], [2, 0]
    sides = [[make(tflite.TensorMapT, name=name, tensorIndex=at) for name, at in side] for side in (inputs, outputs)]
    model.signatureDefs = [make(tflite.SignatureDefT, signatureKey="serve", inputs=sides[0], outputs=sides[1])]
    return model


def io_of(model):
    return plain(model.subgraphs[0].inputs), plain(model.subgraphs[0].outputs)


def test_circle_orders_inputs_and_outputs_by_signature_name():
    result = through(signed_model())
    assert io_of(result) == ([1, 0], [0, 2])
    assert plain(result.signatureDefs) == plain(signed_model().signatureDefs)


@pytest.mark.parametrize("options", [{"io_order": "file"}, {"target": "tflite"}])
def test_the_order_of_the_file_can_be_kept(options):
    assert io_of(through(signed_model(), **options)) == ([0, 1], [2, 0])


def test_a_signature_that_names_too_few_or_too_many_changes_only_the_order():
    assert io_of(through(signed_model([("a", 1), ("b", 2)], [("x", 0), ("y", 0)]))) == ([1, 0], [0, 2])


def test_a_subgraph_that_is_called_keeps_its_order():
    model = signed_model()
    model.subgraphs.append(copy.deepcopy(model.subgraphs[0]))
    model.signatureDefs[0].subgraphIndex = 1
    call = model.subgraphs[0].operators[0]
    call.builtinOptionsType, call.builtinOptions = (
        tflite.BuiltinOptions.CallOptions,
        make(tflite.CallOptionsT, subgraph=1),
    )
    assert plain(through(model).subgraphs[1].inputs) == [0, 1]


FILES = {"labels.txt": b"cat\ndog\n" * 50, "vocabulary/é.txt": b""}


def zipped(start, comment=b"", method=zipfile.ZIP_STORED):
    file = io.BytesIO(start)
    with zipfile.ZipFile(file, "a", method) as archive:
        archive.comment = comment
        for name, content in FILES.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    "attach",
    [
        zipped,
        lambda raw: zipped(raw, b"a comment", zipfile.ZIP_DEFLATED),
        lambda raw: raw + zipped(b""),
        lambda raw: zipped(raw) + bytes(7),
    ],
    ids=["appended", "with a comment", "concatenated", "padded"],
)
def test_attached_files_move_with_the_end_of_the_model(attach):
    raw = converted(attach(pack(add_model())))
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == FILES
        # TFLite's own zip reader does not correct offsets, as Python's does.
        assert int.from_bytes(raw[raw.rindex(b"PK\5\6") + 16 :][:4], "little") == archive.start_dir
    assert converted(raw) == raw


def test_a_zip_inside_a_weight_is_no_attachment():
    model, content = add_model(), zipped(b"")
    model.buffers[1] = buffer(content)
    once = converted(model, validate=False)
    assert converted(once, validate=False) == once
    assert once.count(b"PK\5\6") == 1


def precompiled(offset):
    model = add_model()
    model.operatorCodes = [opcode(32, customCode="DISPATCH_OP")]
    options = list(flexbuffers.Dumps({"bytecode_offset": offset, "bytecode_size": 4}))
    model.subgraphs[0].operators = [make(tflite.OperatorT, inputs=[0], outputs=[2], customOptions=options)]
    return pack(model).ljust(offset, b"\0") + b"CODE"


def test_precompiled_code_stays_at_the_offset_that_its_op_gives():
    assert converted(precompiled(2048))[2048:] == b"CODE"
