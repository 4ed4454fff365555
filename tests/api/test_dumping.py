import os
import random
from contextlib import suppress

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as tflite
from flatbuffers import flexbuffers

import converter
from converter import Graph, Module
from tests.support.bindings import add_model, buffer, converted, make, opcode, pack
from tests.support.dump_models import VIEWS, doubling_chain, dump_json, loop, with_weight

HOSTILE = b'A"\\\n\r\x1b[2J\x00\x7f\xc2\x9b\xe2\x80\xae\xff}'


def named(name):
    """A model with this text wherever a model can hold text."""
    model = add_model()
    main = model.subgraphs[0]
    model.description = main.name = main.tensors[0].name = main.tensors[2].name = name
    model.operatorCodes = [opcode(tflite.BuiltinOperator.CUSTOM, customCode=name)]
    main.operators[0].customOptions = list(flexbuffers.Dumps({"k\n\x1b": name.decode("latin-1")}))
    model.buffers.append(buffer(np.int32([1, 12, 12 + len(name)]).tobytes() + name))
    main.tensors[1] = make(tflite.TensorT, name="w", type=tflite.TensorType.STRING, shape=[], buffer=2)
    model.metadata = [make(tflite.MetadataT, name=name, buffer=1)]
    model.signatureDefs = [make(tflite.SignatureDefT, signatureKey=name, inputs=[make(tflite.TensorMapT, name=name)])]
    return pack(model)


@pytest.mark.parametrize("view", [*VIEWS, {"tensor": "w"}, {"tensor": "w", "format": "json"}], ids=str)
def test_text_from_a_model_stays_text(view):
    text = converter.dump(named(HOSTILE), **view)
    assert text.replace("\n", "").isprintable()
    assert text.count("\n") == converter.dump(named(b"plain"), **view).count("\n")


def test_json_and_inspect_keep_a_hostile_name():
    name = HOSTILE.decode("utf-8", "backslashreplace")
    assert dump_json(named(HOSTILE))["subgraphs"][0]["name"] == name
    assert dump_json(named(HOSTILE), raw=True)["description"] == name
    assert dump_json(named(HOSTILE), summary=True)["inputs"][0]["name"] == name
    assert all(map(str.isprintable, converter.inspect(named(HOSTILE), operators=True, tensor_shape=True)))


@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_no_view_grows_with_the_number_of_call_paths(view):
    assert len(converter.dump(doubling_chain(1200), **view)) < 1200 * 2000


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's count of bytes read")
@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_weights_that_are_not_shown_are_not_read(view, tmp_path):
    def bytes_read():
        with open("/proc/self/io") as counters:
            return int(counters.readline().split()[1])

    model, path = add_model(), tmp_path / "big.tflite"
    model.buffers[1] = make(tflite.BufferT, offset=4096, size=1 << 30)
    model.subgraphs[0].tensors[1].shape = [1 << 28]
    path.write_bytes(pack(model))
    os.truncate(path, 4096 + (1 << 30))
    converter.dump(pack(add_model()), **view)
    before = bytes_read()
    assert converter.dump(path, **view)
    assert bytes_read() - before < 1 << 20


def test_a_damaged_file_gives_a_dump_or_our_own_error():
    generator, shown = random.Random(0), 0
    for original in (named(b"name"), converted(loop())):
        for _ in range(150):
            damaged = bytearray(original)
            damaged[generator.randrange(8, len(damaged))] = generator.choice([0, 1, 5, 128, 255])
            for view in (*VIEWS, {"tensor": "w"}):
                with suppress(converter.ConverterError):
                    assert converter.dump(damaged, **view).replace("\n", "").isprintable()
                    shown += 1
    assert shown > 500


@pytest.mark.parametrize("wanted", [2, "2", "step", "@step"])
def test_a_subgraph_by_index_name_or_label(wanted):
    text = converter.dump(loop(), subgraph=wanted)
    assert text.startswith("subgraph @step(")
    assert "LESS" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subgraph": "stepp"}, "did you mean 'step'"),
        ({"subgraph": 3}, "from 0 to 2"),
        ({"subgraph": -1}, "no subgraph -1"),
        ({"tensor": "reslt"}, "did you mean 'result'"),
        ({"format": "yaml"}, "text, json or dot"),
        ({"raw": True, "summary": True}, "cannot be used together"),
        ({"raw": True, "format": "dot"}, "cannot be used together"),
        ({"raw": True, "input_shapes": [[1]]}, "does not apply"),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(converter.OptionError, match=message):
        converter.dump(converted(loop()), **options)


def test_a_name_that_two_subgraphs_have_is_refused():
    module = Module([Graph("f"), Graph("f")])
    with pytest.raises(converter.OptionError, match="indices 0, 1"):
        converter.dump(module, subgraph="f")
    assert converter.dump(module, subgraph="f#1").startswith("subgraph @f#1(")


def test_write_gets_the_same_text_in_pieces():
    model, pieces = with_weight(bytes(300_000), "INT8", [300_000]), []
    assert converter.dump(model, tensor="w", write=pieces.append) == ""
    assert "".join(pieces) == converter.dump(model, tensor="w")
    assert max(map(len, pieces)) < 300_000
