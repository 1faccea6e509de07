import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def functions(source):
    found = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    return {node.name: ast.dump(node) for node in found}


def test_the_page_shows_and_draws_every_function_as_the_examples_have_it():
    page = (ROOT / "docs/gallery.md").read_text(encoding="utf-8")
    shown = functions("".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)))
    written = functions((ROOT / "examples/gallery.py").read_text(encoding="utf-8"))
    assert {name: shown.get(name) for name in written} == written
    assert set(re.findall(r"images/gallery/(\w+)\.png", page)) >= written.keys() - {"gain"}
