import struct

from ai_edge_litert import schema_py_generated as tflite
from flatbuffers import flexbuffers

import converter
from tests.support.bindings import add_model, buffer, circle, make, opcode, pack
from tests.support.dump_models import dump_json, loop

GRAPHDEF = b"""
node { name: "x" op: "Placeholder" attr { key: "shape" value { shape { dim { size: -1 } } } } }
node { name: "c" op: "Const" input: "^x"
  attr { key: "value" value { tensor { dtype: DT_INT32 int_val: [1,2,3,4,5,6,7,8,9] } } } }
node { name: "w" op: "Const" attr { key: "value" value { tensor { tensor_content: "%s" } } } }
node { name: "y" op: "Odd" input: "x" input: "c:1" device: "/cpu:0" attr { key: "pad" value { s: "same" } } }
library { function { signature { name: "f" } node_def { name: "n" op: "NoOp" } } }
""" % (b"A" * 400)


def raw_lines(model, **options):
    return converter.dump(pack(model) if hasattr(model, "Pack") else model, raw=True, **options).splitlines()


def test_the_tables_by_index():
    assert raw_lines(add_model(circle)) == [
        "model circle version=3, subgraphs=1",
        "opcode 0 ADD deprecated_builtin_code=0, version=1, builtin_code=0",
        "buffer 0 <0 bytes>",
        "buffer 1 <8 bytes: 00 00 80 3f 00 00 00 40>",
        "",
        'subgraph 0 "main"',
        "  tensor 0:0 x FLOAT32 shape=[2], buffer=0",
        "  tensor 0:1 w FLOAT32 shape=[2], buffer=1",
        "  tensor 0:2 y FLOAT32 shape=[2], buffer=0",
        "  operator 0:0 ADD opcode_index=0",
        "    AddOptions fused_activation_function=NONE, pot_scale_int16=true",
        "    input 0: tensor 0:0 x",
        "    input 1: tensor 0:1 w",
        "    output 0: tensor 0:2 y",
        "  input 0: tensor 0:0 x",
        "  output 0: tensor 0:2 y",
    ]


def test_a_loaded_model_shows_the_tables_that_it_would_be_saved_with():
    assert "  tensor 0:1 w FLOAT32 shape=[2], buffer=1" in raw_lines(converter.load(pack(add_model())))


def test_a_tensor_and_an_operator_that_store_no_field():
    model = add_model()
    model.subgraphs[0].tensors.append(tflite.TensorT())
    model.subgraphs[0].operators.append(tflite.OperatorT())
    lines = raw_lines(model)
    assert '  tensor 0:3 "" FLOAT32 shape=none, buffer=0' in lines
    assert "  operator 0:1 ADD opcode_index=0" in lines


def test_quantization_sparsity_signatures_and_custom_options():
    model = add_model()
    x, w, _ = model.subgraphs[0].tensors
    x.quantization = make(tflite.QuantizationParametersT, min=[-0.1], max=[0.1])
    dim = make(
        tflite.DimensionMetadataT, format=1, arrayIndicesType=3, arrayIndices=make(tflite.Uint8VectorT, values=[0, 17])
    )
    w.sparsity = make(tflite.SparsityParametersT, traversalOrder=[0], dimMetadata=[dim])
    model.signatureDefs = [make(tflite.SignatureDefT, signatureKey="go", inputs=[make(tflite.TensorMapT, name="a")])]
    model.subgraphs[0].operators[0].customOptions = list(flexbuffers.Dumps({"k": 3}))
    assert {
        "    quantization quantized_dimension=0, min=[-0.1], max=[0.1]",
        "    sparsity traversal_order=[0]",
        "      dim_metadata 0 format=SPARSE_CSR, dense_size=0, array_indices=Uint8Vector{values=[0, 17]}",
        'signature 0 "go" subgraph_index=0',
        '  input 0 "a" tensor_index=0',
        "      {k=3}",
    } <= set(raw_lines(model))


def test_what_cannot_be_loaded_is_still_shown():
    model = add_model()
    model.buffers += [make(tflite.BufferT, offset=4, size=4), make(tflite.BufferT, offset=4, size=1 << 40)]
    model.operatorCodes = [make(tflite.OperatorCodeT, deprecatedBuiltinCode=3), opcode(9999)]
    model.subgraphs[0].operators = [make(tflite.OperatorT, opcodeIndex=5, inputs=[-1, 8])]
    assert {
        "opcode 0 CONV_2D deprecated_builtin_code=3, version=1, builtin_code=0",
        "opcode 1 #9999 deprecated_builtin_code=127, version=1, builtin_code=9999",
        "buffer 2 <4 bytes: 54 46 4c 33> offset=4, size=4",
        f"buffer 3 <not in the file> offset=4, size={1 << 40}",
        "  operator 0:0 (out of range) opcode_index=5",
        "    input 0: tensor 0:-1 none",
        "    input 1: tensor 0:8 (out of range)",
    } <= set(raw_lines(model))


def test_one_s_origin_tables_are_decoded():
    model = add_model(circle)
    tables = {
        "ONE_source_table": struct.pack("<3I", 1, 7, 4) + b"add\0",
        "ONE_op_table": struct.pack("<5I", 2, 0, 2, 7, 8),
    }
    model.buffers += [buffer(content, circle) for content in tables.values()]
    model.metadata = [make(circle.MetadataT, name=name, buffer=index) for index, name in enumerate(tables, 2)]
    assert {'  node 7: "add"', "  node 0: [7, 8]", "  (cut short)"} <= set(raw_lines(model))


def test_json_has_the_schema_s_fields_with_their_defaults():
    found = dump_json(pack(add_model()), raw=True)
    assert found["buffers"][1] == {"offset": 0, "size": 0, "data": {"bytes": 8, "hex": "0000803f00000040"}}
    options = found["subgraphs"][0]["operators"][0]["builtin_options"]
    assert options == {"table": "AddOptions", "fused_activation_function": "NONE", "pot_scale_int16": True}


def test_a_module_shows_the_tables_that_it_would_be_saved_with():
    assert "    WhileOptions cond_subgraph_index=1, body_subgraph_index=2" in raw_lines(loop())
    assert [line for line in raw_lines(loop(), subgraph="step") if line[0] != " "] == ['subgraph 2 "step"']


def test_a_graphdef_shows_its_own_nodes():
    assert raw_lines(GRAPHDEF) == [
        "model graphdef",
        "",
        "subgraph 0 main",
        "  x = Placeholder() {shape=[-1]}",
        "  c = Const(^x) {value={dtype=DT_INT32, int_val=[1, 2, 3, 4, 5, 6, 7, 8], int_val_count=9}}",
        f"  w = Const() {{value={{tensor_content=<400 bytes: {'41 ' * 16}...>}}}}",
        '  y = Odd(x, c:1) {pad="same", device="/cpu:0"}',
        "",
        "subgraph 1 f",
        "  n = NoOp()",
    ]
    functions = dump_json(GRAPHDEF, raw=True, subgraph="f")["subgraphs"]
    assert functions == [{"index": 1, "name": "f", "nodes": [{"name": "n", "op": "NoOp"}]}]
