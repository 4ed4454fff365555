"""Bad input, and weights that are stored by offset or in other files."""

import io
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import converter
from tests.support.bindings import add_model, buffer, converted, make, opcode, pack, root, tflite, unpack, weights
from tests.support.runtimes import run_model

WEIGHTS = np.float32([5, 6]).tobytes()


def failure(source, error=converter.InvalidModelError, **options):
    with pytest.raises(error) as caught:
        converted(source, **options)
    return caught.value.findings[0]


def test_a_file_cut_at_any_byte_is_refused_or_has_lost_only_padding():
    whole = converted(add_model())
    for size in range(8, len(whole)):
        try:
            assert converted(whole[:size]) == whole
            assert not whole[size:].strip(b"\0")
        except converter.InvalidModelError as error:
            assert [finding.code for finding in error.findings] == ["damaged"]


def test_a_cut_or_zip64_attachment_is_not_dropped_in_silence(monkeypatch):
    def attached():
        file = io.BytesIO(pack(add_model()))
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("labels.txt", "cat\n" * 100)
        return file.getvalue()

    assert "zip archive" in failure(attached()[:-30]).message
    assert "zip archive" in failure(attached().replace(b"PK\1\2", b"PK\1\3")).message
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 500)
    assert "zip64" in failure(attached(), converter.UnsupportedError).message


def test_a_model_without_a_subgraph():
    assert "no subgraph" in failure(tflite.ModelT()).message


def break_while(model):
    operator = model.subgraphs[0].operators[0]
    operator.builtinOptionsType = tflite.BuiltinOptions.WhileOptions
    operator.builtinOptions = make(tflite.WhileOptionsT, bodySubgraphIndex=9)


BAD_INDICES = {
    "tensor index 9": [
        lambda model: setattr(model.subgraphs[0], "inputs", [9]),
        lambda model: setattr(model.subgraphs[0], "outputs", [9]),
        lambda model: setattr(model.subgraphs[0].operators[0], "inputs", [0, 9]),
        lambda model: setattr(model.subgraphs[0].operators[0], "outputs", [9]),
        lambda model: setattr(model.subgraphs[0].operators[0], "intermediates", [9]),
        lambda model: setattr(
            model, "signatureDefs", [make(tflite.SignatureDefT, inputs=[make(tflite.TensorMapT, tensorIndex=9)])]
        ),
    ],
    "tensor index -2": [lambda model: setattr(model.subgraphs[0].operators[0], "inputs", [0, -2])],
    "tensor index -1": [lambda model: setattr(model.subgraphs[0].operators[0], "outputs", [-1])],
    "opcode index 9": [lambda model: setattr(model.subgraphs[0].operators[0], "opcodeIndex", 9)],
    "buffer index 9": [
        lambda model: setattr(model.subgraphs[0].tensors[1], "buffer", 9),
        lambda model: setattr(model.subgraphs[0].tensors[1], "externalBuffer", 9),
        lambda model: setattr(model, "metadata", [make(tflite.MetadataT, name="note", buffer=9)]),
        lambda model: setattr(model, "metadataBuffer", [9]),
    ],
    "subgraph index 9": [
        break_while,
        lambda model: setattr(model, "signatureDefs", [make(tflite.SignatureDefT, subgraphIndex=9)]),
    ],
}


@pytest.mark.parametrize(("words", "damage"), [(words, one) for words, all in BAD_INDICES.items() for one in all])
def test_an_index_out_of_range_is_refused_even_without_validation_but_can_be_dumped(words, damage):
    model = add_model()
    damage(model)
    for validate in (True, False):
        finding = failure(model, validate=validate)
        assert finding.code == "index-range" and words in finding.message
    assert "main" in converter.dump(pack(model))


def test_a_flood_of_bad_indices_is_cut_short():
    model = add_model()
    model.subgraphs[0].operators[0].inputs = np.full(500_000, 9, np.int32)
    with pytest.raises(converter.InvalidModelError) as caught:
        converter.load(pack(model))
    assert len(caught.value.findings) < 20 and caught.value.findings[-1].code == "limit"


@pytest.mark.parametrize("field", ["shape", "shapeSignature"])
def test_too_many_dims(field):
    model = add_model()
    setattr(model.subgraphs[0].tensors[0], field, [1] * 33)
    assert failure(model).code == "limit"


class Shared:
    """Packs a table once, however often it is listed."""

    def __init__(self, table):
        self.table, self.offset = table, None

    def Pack(self, builder):
        self.offset = self.offset or self.table.Pack(builder)
        return self.offset


@pytest.mark.parametrize("padding", [0, 32 << 20])
@pytest.mark.parametrize(("tensors", "subgraphs"), [(1000, 1000), (300_000, 1)])
def test_tables_reached_many_times_over(tensors, subgraphs, padding):
    model = add_model()
    model.subgraphs[0].tensors += [Shared(make(tflite.TensorT, name="again"))] * tensors
    model.subgraphs = [Shared(model.subgraphs[0])] * subgraphs
    assert failure(pack(model) + bytes(padding)).code == "limit"


def test_buffers_that_share_their_bytes_are_written_once():
    model = add_model()
    model.buffers += [Shared(buffer(b"\x42" * 1000))] * 500
    model.subgraphs[0].tensors += [make(tflite.TensorT, type=3, shape=[1000], buffer=2 + at) for at in range(500)]
    assert converted(model).count(b"\x42" * 1000) == 1


def test_buffers_that_overlap_cannot_multiply_the_file():
    model = add_model()
    model.buffers += [make(tflite.BufferT, offset=2 + at, size=100_000) for at in range(100)]
    assert failure(pack(model) + bytes(200_000)).code == "limit"


def test_a_union_without_its_tag_is_absent():
    model = add_model()
    dim = make(tflite.DimensionMetadataT, denseSize=2, arrayIndicesType=77, arrayIndices=tflite.Int32VectorT())
    model.subgraphs[0].tensors[1].sparsity = make(tflite.SparsityParametersT, dimMetadata=[dim])
    raw = bytearray(pack(model))
    table = root(raw).Subgraphs(0).Tensors(1).Sparsity().DimMetadata(0)._tab
    struct.pack_into("B", raw, table.Pos + table.Offset(12), 0)
    assert unpack(converted(raw)).subgraphs[0].tensors[1].sparsity.dimMetadata[0].arrayIndices is None


def by_offset(size=8):
    model = add_model()
    model.buffers[1] = make(tflite.BufferT, offset=1024, size=size)
    return pack(model).ljust(1024, b"\0") + WEIGHTS


def test_offset_buffers_of_a_small_model_go_inline():
    assert bytes(unpack(converted(by_offset())).buffers[1].data) == WEIGHTS


def test_an_offset_buffer_past_the_end():
    assert "ends at byte 1033" in failure(by_offset(9), validate=False).message


def test_custom_options_by_offset():
    model = add_model()
    model.operatorCodes = [opcode(32, customCode="Mine")]
    operator = make(tflite.OperatorT, outputs=[2], largeCustomOptionsOffset=1024, largeCustomOptionsSize=5)
    model.subgraphs[0].operators = [operator]
    (result,) = unpack(converted(pack(model).ljust(1024, b"\0") + b"hello")).subgraphs[0].operators
    assert (bytes(result.customOptions), result.largeCustomOptionsOffset) == (b"hello", 0)


def test_offset_buffers_are_written_as_luci_and_litert_read_them():
    model = add_model()
    model.buffers.append(buffer(b"\7"))
    model.subgraphs[0].tensors.append(make(tflite.TensorT, name="byte", type=3, shape=[1], buffer=2))
    module = converter.load(pack(model))
    module.offset_buffers = True
    raw = converted(module)
    _, weight, byte = unpack(raw).buffers
    assert (weight.data, weight.offset % 16, weight.size, bytes(byte.data)) == (None, 0, 8, b"\7")
    assert run_model("litert", raw, [np.float32([1, 1])])[0][0].tolist() == [2, 3]


def external(folder, name, **fields):
    model = add_model()
    model.subgraphs[0].tensors[1].buffer, model.subgraphs[0].tensors[1].externalBuffer = 0, 7
    model.externalBufferGroups = [make(tflite.ExternalBufferGroupT, name=name)]
    model.externalBuffers = [make(tflite.ExternalBufferT, **{"id": 7, "offset": 3, "length": 8, **fields})]
    (folder / "model" / "parts").mkdir(parents=True)
    for path in ("model/parts/weights.bin", "model-weights.bin"):
        (folder / path).write_bytes(b"..." + WEIGHTS)
    (folder / "model" / "link.bin").symlink_to(folder / "model-weights.bin")
    (folder / "model" / "model.tflite").write_bytes(pack(model))
    return folder / "model" / "model.tflite"


@pytest.mark.parametrize("target", ["circle", "tflite"])
def test_external_weights_move_into_the_output(tmp_path, target):
    assert weights(converted(external(tmp_path, "parts/weights.bin"), target), 1) == WEIGHTS


@pytest.mark.parametrize(
    "name", ["../model-weights.bin", "{}/model-weights.bin", "link.bin", "absent", "parts", "", "a\0"]
)
def test_an_external_path_never_leaves_the_folder(tmp_path, name):
    assert failure(external(tmp_path, name.format(tmp_path))).code == "external-buffer"


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"length": 9}, "ends at byte 12"), ({"group": 1}, "file 1 of 1"), ({"packing": "xnn"}, "xnn")],
)
def test_external_weights_that_cannot_be_read(tmp_path, fields, words):
    assert words in failure(external(tmp_path, "parts/weights.bin", **fields), converter.ConverterError).message


def test_external_weights_need_a_path(tmp_path):
    finding = failure(external(tmp_path, "parts/weights.bin").read_bytes(), converter.UnsupportedError)
    assert "as a path" in finding.remedy


def test_a_large_file_is_read_in_place_and_gives_the_same_bytes(tmp_path):
    model, random = add_model(), np.random.default_rng(0)
    for at, size in enumerate([5 << 20, 100, 9000, 300_001, 1]):
        model.buffers.append(buffer(random.bytes(size)))
        model.subgraphs[0].tensors.append(make(tflite.TensorT, name=f"t{at}", type=3, shape=[size], buffer=at + 2))
    (tmp_path / "model.tflite").write_bytes(pack(model))
    converter.convert(tmp_path / "model.tflite", tmp_path / "model.circle", exact=True)
    raw = (tmp_path / "model.circle").read_bytes()
    assert raw == converted(model)
    assert [weights(raw, 3 + at) for at in range(5)] == [bytes(entry.data) for entry in model.buffers[2:]]


CONVERT_AND_MEASURE = """
import re, sys, converter
print(*(finding.code for finding in converter.convert(*sys.argv[1:], exact=True)))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_over_two_gib_in_constant_memory(tmp_path):
    size, model = 700 << 20, add_model()
    source, dest = tmp_path / "model.tflite", tmp_path / "model.circle"
    with source.open("wb") as file:
        for at in range(3):
            model.buffers.append(make(tflite.BufferT, offset=4096 + at * size, size=size))
            model.subgraphs[0].tensors.append(make(tflite.TensorT, name=f"t{at}", type=3, shape=[size], buffer=at + 2))
            file.seek(4096 + (at + 1) * size - 4)
            file.write(b"end%d" % at)
        file.seek(0)
        file.write(pack(model))
    try:
        printed = subprocess.check_output([sys.executable, "-c", CONVERT_AND_MEASURE, source, dest], text=True)
        warning, kibibytes = printed.split()
        assert warning == "offset-buffers" and int(kibibytes) < 64 << 10
        with dest.open("rb") as file:
            for at, stored in enumerate(unpack(file.read(4096)).buffers[2:]):
                file.seek(stored.offset + size - 4)
                assert (stored.offset % 16, stored.size, file.read(4)) == (0, size, b"end%d" % at)
            assert at == 2
    finally:
        source.unlink()
        dest.unlink(missing_ok=True)
