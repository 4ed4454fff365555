"""docs/api.md and the surface that it describes."""

import doctest
import io
import subprocess
import sys

import pytest

import converter
from tests.support.shell import ROOT, WHILE_GRAPH, write_tflite


def test_the_examples(tmp_path, monkeypatch):
    (tmp_path / "recipes").symlink_to(ROOT / "recipes")
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testfile(str(ROOT / "docs/api.md"), module_relative=False, encoding="utf-8")
    assert attempted and not failed


def test_every_name_is_importable_typed_and_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    package = (ROOT / "converter/__init__.py").read_text()
    for name in converter.__all__:
        assert getattr(converter, name).__name__ == name
        assert f"import {name} as {name}\n" in package
        assert f"`{name}" in manual


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": "Hole"},
        {"input_shapes": [1, 2]},
        {"input_shapes": [[None]]},
        {"input_shapes": "1,2"},
        {"signature": "x"},
    ],
    ids=str,
)
def test_an_option_of_the_wrong_form_is_an_option_error(options):
    with pytest.raises(converter.OptionError):
        converter.load(WHILE_GRAPH, **options)


def test_a_stream_that_takes_a_little_at_a_time_gets_everything(tmp_path):
    class Trickle(io.RawIOBase):
        content = b""

        def writable(self):
            return True

        def write(self, data):
            self.content += bytes(data[:5])
            return min(len(data), 5)

    source = write_tflite(tmp_path / "in.tflite")
    converter.convert(source, tmp_path / "out.circle")
    converter.convert(source, stream := Trickle())
    assert stream.content == (tmp_path / "out.circle").read_bytes()
    assert not stream.closed


@pytest.mark.parametrize("steps", ["{ours}; {theirs}; {ours}", "{theirs}; {ours}"])
def test_one_process_with_tensorflow(tmp_path, steps):
    ours = f"import converter; converter.convert({str(WHILE_GRAPH)!r}, 'out.circle')"
    theirs = "import tensorflow as tf; assert tf.compat.v1.GraphDef.FromString(b'\\x18\\x07').version == 7"
    subprocess.run([sys.executable, "-c", steps.format(ours=ours, theirs=theirs)], cwd=tmp_path, check=True)
    converter.convert(WHILE_GRAPH, expected := io.BytesIO())
    assert (tmp_path / "out.circle").read_bytes() == expected.getvalue()
