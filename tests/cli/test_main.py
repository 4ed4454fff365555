import os
import shlex
import subprocess
import sys

import click
import pytest

import converter
from converter.cli import main
from tests.support.shell import ENVIRONMENT, circleconv, write_tflite

COMMANDS = main.list_commands(click.Context(main))


def test_version():
    for arguments in (["--version"], ["convert", "-v"]):
        assert circleconv(*arguments).stdout.decode() == f"circleconv {converter.__version__}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_examples_whose_flags_exist(name):
    command = main.get_command(click.Context(main), name)
    lines = command.get_help(click.Context(command)).splitlines()
    examples = [shlex.split(line, comments=True) for line in lines if line.strip().startswith(f"circleconv {name} ")]
    assert examples
    for words in examples:
        end = next((position for position, word in enumerate(words) if word in "|>"), None)
        command.make_parser(click.Context(command)).parse_args(words[2:end])


@pytest.mark.parametrize(
    ("line", "expected"), [("con", "convert"), ("batch --inc", "--incremental"), ("convert --to t", "tflite")]
)
def test_completion_in_bash(line, expected):
    script = f"""
        eval "$(_CIRCLECONV_COMPLETE=bash_source circleconv)"
        COMP_WORDS=(circleconv {line}); COMP_CWORD={len(line.split())}
        _circleconv_completion circleconv; echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], env=ENVIRONMENT, text=True).split() == [expected]


@pytest.mark.parametrize("line", ["--help", "convert in.tflite -", "dump in.tflite", "batch in.tflite -o out"])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_a_command_quietly(tmp_path, line, unbuffered):
    write_tflite(tmp_path / "in.tflite")
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    assert circleconv(*line.split(), cwd=tmp_path, stdout=writer, env=environment, status=141).stderr == ""
    os.close(writer)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("line", ["convert in.tflite -", "dump in.tflite"])
def test_a_full_stdout_is_one_error(tmp_path, line):
    write_tflite(tmp_path / "in.tflite")
    with open("/dev/full", "wb") as full:
        process = circleconv(
            *line.split(), cwd=tmp_path, stdout=full, env=os.environ | {"PYTHONUNBUFFERED": ""}, status=1
        )
    [message] = process.stderr.splitlines()
    assert "No space left" in message


@pytest.mark.parametrize("line", ["--help", "--version", "convert in.tflite out.circle", "batch in.tflite -o out"])
def test_start_up_loads_no_heavy_package(tmp_path, line):
    write_tflite(tmp_path / "in.tflite")
    command = [sys.executable, "-X", "importtime", "-m", "converter", *line.split()]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    loaded = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "click" in loaded
    assert not loaded & {
        "numpy",
        "google.protobuf",
        "flatbuffers",
        "tensorflow",
        "multiprocessing",
        "typing_extensions",
    }
