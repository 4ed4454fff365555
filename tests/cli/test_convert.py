import os
import pty

import pytest

import converter
from converter.cli.one_config import read_one_config
from converter.cli.options import read_source
from tests.support.bindings import unpack
from tests.support.shell import TWO_INPUT_GRAPH, WHILE_GRAPH, circleconv, files_in, write_tflite

CFG = """\
[onecc]
one-import-tf=True  ; the step that we do
one-import-tflite=False
one-optimize=True

[one-import-tf]
# mandatory
input_path=two.pbtxt
output_path=out.circle
model_format=graph_def
input_arrays=b,a
output_arrays=difference
input_shapes=2,3:3

[one-import-tflite]
input_path=in.tflite
output_path=lite.circle

[one-optimize]
input_path=out.circle
"""


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tflite(tmp_path / "in.tflite")
    (tmp_path / "two.pbtxt").write_text(TWO_INPUT_GRAPH)
    (tmp_path / "model.cfg").write_text(CFG)


def ends(path):
    raw = path.read_bytes()
    assert raw[4:8] == b"CIR0"
    main = unpack(raw).subgraphs[0]
    return [(main.tensors[i].name.decode(), list(main.tensors[i].shape)) for i in [*main.inputs, *main.outputs]]


@pytest.mark.parametrize(
    ("line", "dest"),
    [
        ("in.tflite out.circle", "out.circle"),
        ("-V in.tflite OUT.CIRCLE", "OUT.CIRCLE"),
        ("in.tflite -o out.circle", "out.circle"),
        ("--input_path in.tflite --output_path=out.circle", "out.circle"),
        ("-i in.tflite -o out.bin", "out.bin"),
        ("-C model.cfg -S one-import-tflite", "lite.circle"),
    ],
)
def test_tflite_command_lines(tmp_path, line, dest):
    process = circleconv("convert", *line.split())
    assert (process.stdout, process.stderr) == (b"", "")
    assert ends(tmp_path / dest) == [("x", [2]), ("y", [2])]


@pytest.mark.parametrize(
    "line",
    [
        "--v2 --graph_def -i two.pbtxt -o out.circle -I b,a -s 2,3:3 -O difference",
        "--v1 --model_format graph_def --input_path two.pbtxt --output_path out.circle --input_arrays b,a "
        "--input_shapes 2,3:3 --output_arrays difference --experimental_disable_batchmatmul_unfold",
        "-C model.cfg",
        "--config model.cfg --section one-import-tf --verbose",
    ],
)
def test_graph_command_lines(tmp_path, line):
    circleconv("convert", *line.split())
    assert ends(tmp_path / "out.circle") == [("b", [2, 3]), ("a", [3]), ("difference", [2, 3])]


def test_the_command_line_wins_over_the_cfg(tmp_path):
    circleconv("convert", "-C", "model.cfg", "-s", "5:5", "-O", "last", "-o", "mine.circle")
    assert ends(tmp_path / "mine.circle") == [("b", [5]), ("a", [5]), ("last", [5])]
    assert not (tmp_path / "out.circle").exists()


@pytest.mark.parametrize(
    "line",
    [
        "",
        "in.tflite",
        "in.tflite a.circle -o b.circle",
        "in.tflite -i in.tflite -o a.circle",
        "in.tflite a.circle -S x",
    ],
)
def test_wrong_usage(tmp_path, line):
    circleconv("convert", *line.split(), status=2)
    assert files_in(tmp_path) == ["in.tflite", "model.cfg", "two.pbtxt"]


def settings(tmp_path, text, section=None):
    (tmp_path / "model.cfg").write_bytes(text.encode())
    return read_one_config("model.cfg", section)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CFG.replace("\n", "\r\n"),
        CFG.replace("=", "\t= ").replace("\n", " \n"),
        CFG.replace("b,a", "b,\n  a  # the second"),
        CFG.replace("[onecc]", "[one-build]"),
        CFG.replace("two.pbtxt", "%(stem)s.pbtxt") + "[DEFAULT]\nstem=two\n",
        CFG.replace("model_format=graph_def", "save_intermediate="),
    ],
)
def test_cfg_files_as_people_save_them(tmp_path, text):
    graph = {"inputs": ["b", "a"], "outputs": ["difference"], "input_shapes": [[2, 3], [3]]}
    assert settings(tmp_path, text) == ({"source": "two.pbtxt", "dest": "out.circle", **graph}, [])


def test_keys_that_one_ignores_are_warnings(tmp_path):
    found, [warning] = settings(tmp_path, "[one-import-tflite]\ninput_path=in.tflite\ninput_arrays=x\n")
    assert (found, warning.severity) == ({"source": "in.tflite"}, "warning")


@pytest.mark.parametrize(
    ("old", "new", "section", "words"),
    [
        ("input_shapes", "input_shape", None, "did you mean 'input_shapes'"),
        ("2,3:3", "2x3", None, "input_shapes: '2x3'"),
        ("\noutput_arrays", "\n\toutput_arrays", None, "after input_arrays is indented"),
        ("tflite=False", "tflite=True", None, "choose one with -S"),
        ("tflite=False", "tflite=perhaps", None, "Not a boolean"),
        ("[one-import-", "[other-", None, "there is no section"),
        ("[onecc]", "", None, "no section headers"),
        ("", "", "one-import-onnx", "there is no section"),
        ("", "", "one-optimize", "does not do"),
    ],
)
def test_a_wrong_cfg_is_refused(tmp_path, old, new, section, words):
    with pytest.raises(converter.OptionError, match=words):
        settings(tmp_path, CFG.replace(old, new), section)


@pytest.mark.parametrize("name", ["in.tflite", WHILE_GRAPH])
def test_the_same_bytes_from_any_path_pipe_and_hash_seed(tmp_path, name):
    model = (tmp_path / name).read_bytes()
    (tmp_path / "other name").write_bytes(model)
    circleconv("convert", "other name", "out.circle", env=os.environ | {"PYTHONHASHSEED": "1"})
    for seed in "23":
        piped = circleconv("convert", "-", "-", input=model, env=os.environ | {"PYTHONHASHSEED": seed, "LC_ALL": "C"})
        assert piped.stdout == (tmp_path / "out.circle").read_bytes()


def test_a_terminal_is_neither_read_nor_sent_a_model():
    screen, terminal = pty.openpty()
    assert "nothing is piped in" in circleconv("convert", "-", "out.circle", stdin=terminal, status=2).stderr
    assert "redirect" in circleconv("convert", "in.tflite", "-", stdout=terminal, status=2).stderr
    os.close(screen)
    os.close(terminal)


def test_an_endless_stdin_is_refused(monkeypatch):
    monkeypatch.setattr("converter.cli.options._MAX_STDIN_MIB", 2)
    with open("/dev/zero") as zeros, pytest.raises(converter.FileError, match="more than"):
        monkeypatch.setattr("sys.stdin", zeros)
        read_source("-")


def test_verify_keeps_stdout_for_the_model():
    assert circleconv("convert", "in.tflite", "-", "--verify").stdout == circleconv("convert", "in.tflite", "-").stdout


def test_a_model_that_fails_verification_is_not_written(tmp_path, monkeypatch):
    from click.testing import CliRunner

    from converter.cli import main

    real_convert = converter.convert

    def convert_wrongly(source, dest, **options):
        module = converter.load(source)
        module.main.nodes[0].op, module.main.nodes[0].options_table = "SUB", None
        return real_convert(module, dest)

    monkeypatch.setattr(converter, "convert", convert_wrongly)
    result = CliRunner().invoke(main, ["convert", "in.tflite", "out.circle", "--verify"], catch_exceptions=False)
    assert result.exit_code == 1
    assert not (tmp_path / "out.circle").exists()
    assert CliRunner().invoke(main, ["convert", "in.tflite", "out.circle"]).exit_code == 0
