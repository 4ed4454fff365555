import re

import pytest

from schemas import ops_page
from tests.docs.test_command_pages import blocks, shell
from tests.support.shell import ROOT, files_in


def test_the_table_of_ops_is_current():
    page = ops_page.PAGE.read_text(encoding="utf-8")
    assert ops_page.render(page) == page, "run `make schemas`"


@pytest.mark.parametrize("page", ["graphdefs.md", "control-flow.md", "rewrites.md"])
def test_the_examples_run(tmp_path, page):
    (tmp_path / "recipes").symlink_to(ROOT / "recipes")
    shell(blocks(page, "sh"), tmp_path)
    assert any(name.endswith(".circle") for name in files_in(tmp_path))


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
