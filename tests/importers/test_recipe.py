"""What a recipe means, as the generated bindings read the model that it builds."""

import pytest
from flatbuffers import flexbuffers

import converter
from tests.support.bindings import circle, converted, members, plain, tflite, unpack, weights

OPERANDS = 'operand { name: "x" shape { dim: 2 } }\noperand { name: "y" shape { dim: 2 } }\n'


def build(text, format="tflite"):
    return unpack(converted(text.encode(), format, validate=False))


def operation(fields, format="tflite"):
    model = build(f'{OPERANDS}operation {{ input: "x" output: "y" {fields} }}', format)
    return model.operatorCodes[0], model.subgraphs[0].operators[0]


def refusal(text):
    with pytest.raises(converter.InvalidModelError) as error:
        converter.load(text.encode())
    return str(error.value)


@pytest.mark.parametrize(
    ("spelling", "op"),
    [
        ("ReLUN1To1", "RELU_N1_TO_1"),
        ("L2Normalize", "L2_NORMALIZATION"),
        ("CONV_2D", "CONV_2D"),
        ("RmsNorm", "RMS_NORM"),
    ],
)
def test_op_types(spelling, op):
    assert operation(f'type: "{spelling}"', "circle")[0].builtinCode == members(circle.BuiltinOperator)[op]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ('type: "Conv2D"', {"padding": 1, "strideW": 1, "strideH": 1}),
        ('type: "MaxPool2D" maxpool2d_options { padding: SAME activation: RELU6 stride_w: 2 }',
         {"strideW": 2, "strideH": 1, "filterWidth": 1, "filterHeight": 1, "fusedActivationFunction": 3}),
        ('type: "ArgMax"', {"outputType": 4}),
        ('type: "OneHot" onehot_options { }', {"axis": -1}),
        ('type: "Squeeze" squeeze_options { squeeze_dim: 0 squeeze_dim: 2 }', {"squeezeDims": [0, 2]}),
        ('type: "BatchMatMul" batch_matmul_options { adj_y: true }', {"adjY": True}),
        ('type: "Sum" sum_options { keep_dims: true }', {"keepDims": True}),
        ('type: "Gather" gather_options { batch_dims: 1 }', {"batchDims": 1}),
        ('type: "Add" add_options { fused_activation_function: TANH }', {"fusedActivationFunction": 4}),
    ],
)  # fmt: skip
def test_options_have_the_names_and_defaults_of_tflchef(fields, expected):
    options = plain(operation(fields)[1].builtinOptions)
    del options["table"]
    assert options == expected


@pytest.mark.parametrize("op_type", ["Cast", "Reshape"])
def test_no_table_is_made_up_where_its_defaults_would_mean_something(op_type):
    assert operation(f'type: "{op_type}"')[1].builtinOptions is None


@pytest.mark.parametrize(("flag", "versions"), [("", [3, 3]), ("keep_versions: true", [1, 3])])
def test_versions(flag, versions):
    model = build(f'operation {{ type: "Add" }} operation {{ type: "Add" version: 3 }} {flag}')
    assert [model.operatorCodes[op.opcodeIndex].version for op in model.subgraphs[0].operators] == versions


def test_a_custom_op_of_tflchef():
    code, op = operation(
        'type: "Custom" custom_code: "MaxPoolWithArgmax" max_pool_with_argmax_options { filter_width: 2 stride_h: 3 }'
    )
    assert (code.customCode, op.builtinOptions) == (b"MaxPoolWithArgmax", None)
    assert flexbuffers.Loads(bytes(op.customOptions)) == {
        "ksize": [1, 2, 1, 1], "strides": [1, 1, 3, 1], "Targmax": 4, "padding": "VALID",
        "include_batch_in_index": False, "T": 0,
    }  # fmt: skip
    assert flexbuffers.GetRoot(bytes(op.customOptions)).AsMap["ksize"].IsTypedVector


def test_any_custom_op():
    json = '{"n": -3, "on": true, "scales": [0.5, 2], "none": [], "names": ["a"]}'
    _, op = operation(f"""type: "Custom" custom_code: "Mine" custom_options {{ tag: "flexbuffer" arg: '{json}' }}""")
    expected = {"n": -3, "on": True, "scales": [0.5, 2], "none": [], "names": ["a"]}
    assert flexbuffers.Loads(bytes(op.customOptions)) == expected


def test_tensor_fields():
    (tensor,) = build("""operand {
        name: "w" type: INT8 shape { dim: 1 dim: 2 } shape_signature { dim: -1 dim: 2 } is_variable: true
        quant { min: -1 max: 1 scale: 0.5 scale: 0.25 zero_point: 0 zero_point: -3 quantized_dimension: 1 }
        sparsity {
          traversal_order { dim: 0 dim: 1 }
          dim_metadata { format: DENSE dense_size: 1 }
          dim_metadata {
            format: SPARSE_CSR array_segments { dim: 0 dim: 1 type: UINT8VEC } array_indices { dim: 1 type: UINT16VEC }
          }
        }
    }""").subgraphs[0].tensors  # fmt: skip
    assert (tensor.type, plain(tensor.shapeSignature), tensor.isVariable) == (tflite.TensorType.INT8, [-1, 2], True)
    assert plain(tensor.quantization) == {
        "table": "QuantizationParametersT", "min": [-1], "max": [1], "scale": [0.5, 0.25], "zeroPoint": [0, -3],
        "quantizedDimension": 1,
    }  # fmt: skip
    last = tensor.sparsity.dimMetadata[1]
    assert plain(last.arraySegments) == {"table": "Uint8VectorT", "values": [0, 1]}
    assert plain(last.arrayIndices) == {"table": "Uint16VectorT", "values": [1]}


def test_graphs_are_numbered_in_order_after_the_main_one():
    model = build('graph { } graph { name: "named" } operation { type: "If" if_options { else_subgraph_index: 2 } }')
    assert [graph.name for graph in model.subgraphs] == [b"main", b"sub_1", b"named"]
    assert model.subgraphs[0].operators[0].builtinOptions.elseSubgraphIndex == 2


@pytest.mark.parametrize(("format", "order"), [("tflite", [0, 1]), ("circle", [1, 0])])
def test_only_circle_orders_inputs_by_signature(format, order):
    signature = 'signature_def { inputs { name: "b" tensor: "x" } inputs { name: "a" tensor_index: 1 } }'
    model = build(f'{OPERANDS} input: "x" input: "y" {signature}', format)
    assert plain(model.subgraphs[0].inputs) == order
    assert [(entry.name, entry.tensorIndex) for entry in model.signatureDefs[0].inputs] == [(b"b", 0), (b"a", 1)]


def test_ext_offset():
    raw = converted(b'ext_offset: true operand { name: "w" type: INT16 filler { tag: "explicit" arg: "258" } }')
    assert unpack(raw).buffers[1].offset > 1
    assert weights(raw, 0) == b"\2\1"


def test_a_shared_buffer_may_be_filled_after_its_first_use():
    model = build(
        'operand { name: "a" buffer: 7 } graph { operand { name: "b" buffer: 7 filler { tag: "bytes" arg: "abcd" } } }'
    )
    assert [graph.tensors[0].buffer for graph in model.subgraphs] == [1, 1]
    assert bytes(model.buffers[1].data) == b"abcd"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('operation { type: "Conv2E" }', "did you mean 'Conv2D'"),
        ('operation { type: "MatMul" }', 'custom_code: "MatMul"'),
        ('operation { type: "Custom" }', "needs a custom_code"),
        ('operation { type: "Abs" input: "xx" }', "did you mean 'x'"),
        ('output: "result"', "there is no operand 'result'"),
        ('graph { input: "x" }', "there is no operand 'x' in this graph"),
        ('operand { name: "x" }', "already has an operand 'x'"),
        ("operand { }", "has no name"),
        ('operation { type: "Sub" add_options { activation: RELU } }', "did you mean sub_options"),
        ('operation { type: "Sub" sub_options { } sub_options { } }', "already has sub_options"),
        ('signature_def { inputs { tensor: "yy" } }', "did you mean 'y'"),
        ('signature_def { subgraph_index: 1 inputs { tensor: "y" } }', "there is no subgraph 1"),
        ('operand { name: "a" buffer: 1 }', "buffer 1 has no filler"),
        (
            'operand { name: "a" sparsity { dim_metadata { array_indices { dim: 256 type: UINT8VEC } } } }',
            "cannot hold",
        ),
        ('attachment { tag: "bytes" arg: "labels" }', "not a zip archive"),
    ],
)
def test_a_mistake_gets_its_line(line, words):
    message = refusal(f"{OPERANDS}{line}\n# The end.\n")
    assert "line 3:" in message
    assert words in message


def test_several_mistakes_are_reported_in_the_order_of_their_lines():
    message = refusal('graph { input: "a" }\ninput: "b"\n' + 'output: "c"\n' * 2)
    assert [line.split(":")[1][-1] for line in message.splitlines() if line.startswith("error")] == list("1234")
