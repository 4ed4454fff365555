import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from converter.cli import main
from tests.support.bindings import converted, unpack

RECIPES = Path(__file__).parents[2] / "recipes"
COUNTER = RECIPES / "while/counter.recipe"


def build(*arguments, **options):
    return CliRunner().invoke(main, ["build", *map(str, arguments)], **options)


@pytest.mark.parametrize(("suffix", "identifier"), [("tflite", b"TFL3"), ("circle", b"CIR0")])
def test_the_suffix_picks_the_format(tmp_path, suffix, identifier):
    result = build(COUNTER, "-o", output := tmp_path / f"model.{suffix}")
    assert (result.exit_code, result.output, output.read_bytes()[4:8]) == (0, "", identifier)


def test_stdin_to_stdout():
    assert build("-", "-", "--to", "tflite", input=COUNTER.read_bytes()).stdout_bytes == converted(COUNTER, "tflite")


def test_a_broken_model_is_built_only_on_request(tmp_path):
    broken, output = RECIPES / "broken/while_missing_subgraph.recipe", tmp_path / "broken.tflite"
    assert (build(broken, output).exit_code, output.exists()) == (1, False)
    assert build(broken, output, "--no-validate").exit_code == 0
    assert unpack(output.read_bytes()).subgraphs[0].operators[0].builtinOptions.bodySubgraphIndex == 2


def test_an_output_is_required():
    assert build(COUNTER).exit_code == 2


def test_a_plain_recipe_loads_no_heavy_library(tmp_path):
    script = "import converter, sys; converter.convert(*sys.argv[1:], exact=True); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, COUNTER, tmp_path / "a.circle"], text=True).split()
    assert not {"numpy", "google.protobuf", "flatbuffers"} & set(loaded)
