"""Install the package as users do, outside the checkout and without TensorFlow. These tests use the package index."""

import email
import io
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import converter
from tests.support.shell import ROOT, WHILE_GRAPH, write_tflite

PIP = [sys.executable, "-m", "pip", "--quiet"]
RECIPE = ROOT / "recipes/networks/cnn.recipe"


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A copy, so that building leaves nothing in the checkout."""
    folder = tmp_path_factory.mktemp("sources")
    shutil.copytree(ROOT / "converter", folder / "converter", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(sources, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, sources)
    [path] = folder.iterdir()
    return path


def read_from(wheel, ending):
    with zipfile.ZipFile(wheel) as archive:
        [name] = [name for name in archive.namelist() if name.endswith(ending)]
        return archive.read(name).decode()


@pytest.fixture(scope="module")
def metadata(wheel):
    return email.message_from_string(read_from(wheel, "/METADATA"))


def declared_pythons(metadata):
    return re.findall(r"Python :: (3\.\d+)", " ".join(metadata.get_all("Classifier")))


def find_python(version):
    """On the PATH, or where pyenv keeps it. A pyenv shim is on the PATH even if it does not work."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in filter(None, [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]):
        if subprocess.run([python, "--version"], capture_output=True).returncode == 0:
            return python
    pytest.skip(f"Python {version} is not installed")


def install_and_convert(folder, python, *requirements):
    """Every installation must write the very bytes that this one does."""
    run(python, "-m", "venv", "--without-pip", folder / "env")
    scripts = folder / "env/bin"
    run(*PIP, "--python", scripts / "python", "install", "--no-compile", *requirements)
    run(scripts / "python", "-c", "import importlib.util as u; assert not u.find_spec('tensorflow')", cwd=folder)
    models = [WHILE_GRAPH, WHILE_GRAPH.with_name("list_loop.pbtxt"), RECIPE, write_tflite(folder / "add.tflite")]
    (folder / "models.toml").write_text("".join(f"[[model]]\nsource = '{model}'\n" for model in models))
    run(scripts / "circleconv", "batch", "models.toml", "--out-dir", "out", "-j", cwd=folder)
    for model in models:
        converter.convert(model, expected := io.BytesIO())
        run(scripts / "circleconv", "convert", model, "single.circle", cwd=folder)
        assert (folder / "single.circle").read_bytes() == expected.getvalue()
        assert (folder / "out" / f"{model.stem}.circle").read_bytes() == expected.getvalue()
    assert run(scripts / "circleconv", "dump", RECIPE, cwd=folder) == converter.dump(RECIPE)
    assert "verify" in run(scripts / "circleconv", "--help", cwd=folder)


def test_the_wheel_has_one_typed_package_and_one_command(wheel):
    assert read_from(wheel, "/top_level.txt").split() == ["converter"]
    assert re.findall(r"(?m)^(\S+) =", read_from(wheel, "/entry_points.txt")) == ["circleconv"]
    assert read_from(wheel, "converter/py.typed") == ""


def test_the_oldest_python_with_the_lowest_dependencies(tmp_path, wheel, metadata):
    oldest = declared_pythons(metadata)[0]
    assert metadata["Requires-Python"] == f">={oldest}"
    lowest = [line.replace(">=", "==", 1) for line in metadata.get_all("Requires-Dist") if "extra ==" not in line]
    assert all("==" in line for line in lowest)
    install_and_convert(tmp_path, find_python(oldest), wheel, *lowest)


def test_the_newest_python_with_the_newest_dependencies(tmp_path, wheel, metadata):
    install_and_convert(tmp_path, find_python(declared_pythons(metadata)[-1]), wheel)


def test_a_git_url(tmp_path, sources):
    git = ["git", "-C", sources, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Sources"]):
        run(*git, *step)
    install_and_convert(tmp_path, sys.executable, f"git+{sources.as_uri()}")
