"""The reference is current, and the written pages stay short."""

import runpy
import subprocess

import pytest
from harness import ROOT

WRITTEN = sorted((ROOT / "docs").glob("*.md"))
MOST_PAGES, MOST_WORDS = 20, 30_000


def test_the_reference_is_what_the_manifests_give():
    expected = runpy.run_path(str(ROOT / "tools/reference.py"))["pages"]()
    found = {page.name: page.read_text() for page in (ROOT / "docs/reference").iterdir()}
    stale = [name for name in expected | found if expected.get(name) != found.get(name)]
    assert not stale, "run tools/reference.py"


def test_the_written_pages_are_few_and_short():
    assert len(WRITTEN) <= MOST_PAGES
    assert sum(len(page.read_text().split()) for page in WRITTEN) <= MOST_WORDS


@pytest.mark.parametrize("page", WRITTEN, ids=lambda page: page.name)
def test_a_page_opens_with_an_example_and_is_in_the_readme(page):
    assert "```" in "".join(page.read_text().splitlines()[:12])
    assert f"(docs/{page.name})" in (ROOT / "README.md").read_text()


def test_the_source_names_only_pages_that_exist():
    folders = "configs", "examples", "manifests", "plugin_api", "plugins", "runtime", "sdk", "tools"
    pattern = r"docs/[a-z/]+\.md"
    named = subprocess.check_output(["grep", "-rIhoE", pattern, *folders], cwd=ROOT, text=True)
    assert [name for name in named.split() if not (ROOT / name).exists()] == []
