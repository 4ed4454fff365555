import gzip
import io
import tarfile
import zipfile

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import converter
from converter.api.loading import open_model
from tests.support.shell import TWO_INPUT_GRAPH

GRAPH = text_format.Parse(TWO_INPUT_GRAPH, tf.compat.v1.GraphDef(versions={"producer": 1000}))
GRAPH.library.function.add().signature.name = "helper"
META = tf.compat.v1.MetaGraphDef(graph_def=GRAPH, meta_info_def={"tags": ["serve"], "meta_graph_version": "v1"})
META.meta_info_def.stripped_op_list.op.add(name="Sub")
for number in range(20):
    META.signature_def[f"key{number}"].method_name = "predict"
SAVED = SavedModel(saved_model_schema_version=1, meta_graphs=[META])


def backwards(message):
    """Fields may be written in any order, and TensorFlow does."""
    return b"".join(type(message)(**{f.name: value}).SerializeToString() for f, value in message.ListFields()[::-1])


def field(number, content):
    assert 128 <= len(content) < 16384
    return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (GRAPH.SerializeToString(), "pb"),
        (GRAPH.SerializeToString()[:12], "pb"),
        (backwards(GRAPH), "pb"),
        (str(GRAPH).encode(), "pbtxt"),
        (b"\xef\xbb\xbf# node\r\n\r\n\t" + str(GRAPH).encode(), "pbtxt"),
        (b"version: 3\n" + str(GRAPH).encode(), "pbtxt"),
        (b'version: 1\n# node {\noperand { name: "x" }', "recipe"),
        (b'version: 1\noperand { name: "node {" }', "recipe"),
        (b"# one\r# two\roperand {}", "recipe"),
        (META.SerializeToString(), "metagraph"),
        (backwards(META), "metagraph"),
        (tf.compat.v1.MetaGraphDef(graph_def=GRAPH).SerializeToString(), "metagraph"),
        (str(META).encode(), "metagraph_text"),
        (SAVED.SerializeToString(), "saved_model"),
        (SAVED.SerializeToString()[:20], "saved_model"),
        (field(2, backwards(META)), "saved_model"),
        (str(SAVED).encode(), "saved_model_text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_formats_are_told_from_content(content, expected):
    assert open_model(content)[1] == expected


def zip_of(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "content")
    return content.getvalue()


def refusal(source):
    with pytest.raises(converter.InvalidModelError) as raised:
        converter.load(source)
    [finding] = raised.value.findings
    assert finding.code == "format"
    return finding.message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf\n# nothing yet", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\nsize 1\r\n", "Git LFS pointer"),
        (zip_of("model.tflite"), "zip archive"),
        (zip_of("config.json")[:-30], "cut short"),
        (zip_of("archive/data.pkl"), "PyTorch"),
        (gzip.compress(GRAPH.SerializeToString()), "compressed"),
        (tarfile.TarInfo("model.pb").tobuf(), "tar archive"),
        (b"\x08\x08\x12\x07pytorch\x1a\x032.1", "ONNX"),
        (b"\x08\x01\x12\x06caffe2", "ONNX"),
        (str(GRAPH).encode("utf-16"), "UTF-16"),
        (b"\n\n\n\n<!DOCTYPE html>", "web page"),
        (b"# labels\nitem { id: 1 }", "line 2 starts with 'item'"),
        (b"# " * 400_000 + b"\n" + b" \n" * 100_000 + b"?", "not a TFLite file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(content, words):
    assert words in refusal(content)


def test_every_part_of_a_checkpoint_is_named(tmp_path):
    prefix = tf.train.Checkpoint(weight=tf.Variable([1.0, 2.0])).save(str(tmp_path / "model"))
    for path in (prefix, tmp_path, *tmp_path.iterdir()):
        assert "a TensorFlow checkpoint" in refusal(path)


def test_a_folder_points_to_batch(tmp_path):
    with pytest.raises(converter.InvalidModelError, match=r"(?s)is a folder.*circleconv batch"):
        converter.load(tmp_path)
