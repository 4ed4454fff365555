"""The examples of docs/checking.md."""

import re
import subprocess
import sys

from tests.support.shell import ENVIRONMENT, ROOT, files_in


def test_the_examples_run(tmp_path):
    (tmp_path / "recipes").symlink_to(ROOT / "recipes")
    page = (ROOT / "docs" / "checking.md").read_text(encoding="utf-8")
    interpreters = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}
    for language, script in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page):
        printed = subprocess.check_output([*interpreters[language], script], cwd=tmp_path, env=ENVIRONMENT, text=True)
    assert printed == "[('probabilities', 0.0)]\n"
    assert {"outputs.npz", "while.circle"} <= set(files_in(tmp_path))
