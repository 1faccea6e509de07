"""The Python blocks of each page run from top to bottom, as a reader would paste them."""

import re
from pathlib import Path

import pytest

import hyperdp as hd

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
LOCAL_LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")


def with_code(pages):
    return [page for page in pages if PYTHON_BLOCK.search(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", with_code(PAGES), ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    if re.search(r"^import torch", text, re.MULTILINE):
        pytest.importorskip("torch")
    for block in PYTHON_BLOCK.finditer(text):
        # Blank lines in front make a traceback point at the right line of the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_python_hides_in_a_block_that_is_not_run(page):
    openings = re.findall(r"^```(.*)", page.read_text(encoding="utf-8"), re.MULTILINE)[::2]
    assert set(openings) <= {"python", "sh", "text"}


def test_the_api_page_lists_every_public_function_and_class():
    listed = re.findall(
        r"^::: hyperdp\.(\w+)$", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    assert set(listed) == {name for name in hd.__all__ if callable(getattr(hd, name))}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_files_resolve(page):
    prose = PYTHON_BLOCK.sub("", page.read_text(encoding="utf-8"))
    assert [link for link in LOCAL_LINK.findall(prose) if not (page.parent / link).exists()] == []
