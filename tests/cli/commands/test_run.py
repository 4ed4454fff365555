import numpy as np
import pytest

from converter.ir import Value
from tests.support.shell import circleconv, files_in
from tests.support.verified_models import against_the_alphabet, constant, one_op, scaled, write


def test_outputs_are_printed_or_saved(tmp_path):
    model = write(scaled([2.0, 3.0]), tmp_path / "m.circle")
    np.save(tmp_path / "x.npy", [1.0, 10.0])
    assert circleconv("run", model, "--input", "x=x.npy", cwd=tmp_path).stdout == b"'y': float32[2]\n[ 2., 30.]\n"
    assert circleconv("run", model, "--input", "x.npy", "-o", "y.npy", cwd=tmp_path).stdout == b""
    assert np.load(tmp_path / "y.npy").tolist() == [2, 30]


def test_npz_in_and_out(tmp_path):
    model = write(against_the_alphabet(), tmp_path / "m.circle")
    np.savez(tmp_path / "in.npz", z=np.full((2, 3), 6), y=np.full((2, 3), 2))
    circleconv("run", model, "--input", "in.npz", "-o", "out.npz", cwd=tmp_path)
    assert {name: array[0, 0] for name, array in np.load(tmp_path / "out.npz").items()} == {"sub": 4, "div": 3}
    assert "name a .npz file" in circleconv("run", model, "-o", "out.npy", cwd=tmp_path, status=1).stderr
    assert files_in(tmp_path) == ["in.npz", "m.circle", "out.npz"]


def test_strings_stay_text(tmp_path):
    module = one_op(
        "GATHER", [Value("x", "STRING", (2,))], Value("file", "STRING", (1,)), [constant("i", [1], "int32")]
    )
    model = write(module, tmp_path / "m.tflite")
    np.save(tmp_path / "x.npy", ["a", "\x1b[2J"])
    assert b"[b'\\x1b[2J']" in circleconv("run", model, "--input", "x.npy", cwd=tmp_path).stdout
    circleconv("run", model, "--input", "x.npy", "-o", "y.npz", cwd=tmp_path)
    assert np.load(tmp_path / "y.npz")["file"].tolist() == [b"\x1b[2J"]


@pytest.mark.parametrize(
    ("name", "words"), [("absent.npy", "cannot read"), ("m.circle", "not a .npy"), ("objects.npy", "not a .npy")]
)
def test_bad_input_files(tmp_path, name, words):
    model = write(scaled([2.0]), tmp_path / "m.circle")
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    assert words in circleconv("run", model, "--input", f"x={name}", cwd=tmp_path, status=1).stderr
