"""Run circleconv as a user does, and make small models for it."""

import os
import subprocess
import sysconfig
from pathlib import Path

from tests.support.bindings import add_model, pack

ROOT = Path(__file__).parents[2]
WHILE_GRAPH = ROOT / "recipes" / "tensorflow" / "while_v1.pbtxt"
COMMAND = [os.path.join(sysconfig.get_path("scripts"), "circleconv")]
# For scripts that name the command.
ENVIRONMENT = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}

TWO_INPUT_GRAPH = """
node { name: "a" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "b" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "difference" op: "Sub" input: "a" input: "b" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "last" op: "Neg" input: "difference" attr { key: "T" value { type: DT_FLOAT } } }
"""


def circleconv(*arguments, status=0, **options):
    """The finished process, with `stdout` as bytes and `stderr` as text."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300, **options}
    process = subprocess.run([*COMMAND, *map(str, arguments)], **options)
    process.stderr = (process.stderr or b"").decode()
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process


def write_tflite(path, name="main"):
    """y = x + [1, 2], in a subgraph of this name."""
    model = add_model()
    model.subgraphs[0].name = name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pack(model))
    return path


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
