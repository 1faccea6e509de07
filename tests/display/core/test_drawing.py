import subprocess
import sys
from pathlib import Path

import graphviz
import pytest

from hyperdp.display import Drawing
from hyperdp.errors import InputError
from tests.display.svg import Picture


@pytest.fixture
def drawing(monkeypatch, tmp_path):
    """A small drawing, where no program can be found on the path."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    drawing = Drawing("pair")
    drawing.edge("a", "b")
    return drawing


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("svg", b"<?xml"), ("png", b"\x89PNG"), ("PDF", b"%PDF"), ("dot", b"digraph"), ("gv", b"digraph")],
)
def test_save_takes_the_format_from_the_suffix(drawing, tmp_path, suffix, start):
    path = tmp_path / "new folder" / f"pair.{suffix}"
    assert drawing.save(path) == str(path)
    assert path.read_bytes().startswith(start)


def test_save_refuses_an_unknown_suffix(drawing):
    with pytest.raises(InputError, match=r"'pair\.docx'.*\.svg"):
        drawing.save("pair.docx")
    assert not Path("pair.docx").exists()


def test_it_is_a_digraph_that_can_be_extended_and_copied(drawing):
    copy = drawing.copy()
    copy.edge("b", "c")
    assert isinstance(copy, graphviz.Digraph)
    assert (set(Picture(drawing).nodes), set(Picture(copy).nodes)) == ({"a", "b"}, {"a", "b", "c"})


def test_it_shows_itself_in_a_notebook(drawing):
    data, _ = drawing._repr_mimebundle_()
    assert data["image/svg+xml"] == drawing.svg()
    assert data["image/png"].startswith(b"\x89PNG")
    assert list(drawing._repr_mimebundle_(exclude=["image/png", "text/html"])[0]) == ["image/svg+xml"]


def test_a_notebook_stores_a_small_png_of_a_wide_picture(drawing):
    for leaf in range(80):
        drawing.edge("a", str(leaf))
    data, metadata = drawing._repr_mimebundle_()
    stored, saved = (int.from_bytes(png[16:20], "big") for png in (data["image/png"], drawing.pipe("png")))
    assert metadata["image/png"]["width"] < stored < 1800 < saved


def test_pipe_needs_no_dot_program(drawing):
    assert drawing.pipe().startswith(b"%PDF")
    assert drawing.pipe("plain", encoding="utf-8") != drawing.pipe("plain", engine="neato", encoding="ascii")


def test_render_writes_the_source_and_the_picture(drawing):
    assert drawing.render(format="png") == "pair.gv.png"
    assert Path("pair.gv").read_text() == drawing.source
    assert Path("pair.gv.png").read_bytes().startswith(b"\x89PNG")


def test_render_to_an_outfile_can_leave_no_source(drawing):
    drawing.render(outfile="pair.svg", directory="out", cleanup=True)
    assert [path.name for path in Path("out").iterdir()] == ["pair.svg"]
    with pytest.raises(FileExistsError):
        drawing.render(outfile="out/pair.svg", raise_if_result_exists=True)


def test_view_hands_the_picture_to_the_viewer(drawing, monkeypatch):
    opened = []
    monkeypatch.setattr(graphviz, "view", lambda path, quiet: opened.append(path.read_bytes()[:4]))
    drawing.view()
    assert opened == [b"%PDF"]


def test_unflatten_staggers_leaves_with_no_system_program(drawing):
    for leaf in "cde":
        drawing.edge("a", leaf)
    assert len({Picture(drawing).nodes[leaf].y for leaf in "bcde"}) == 1
    assert len({Picture(drawing.unflatten(stagger=2)).nodes[leaf].y for leaf in "bcde"}) == 2


def test_importing_the_package_loads_no_heavy_library():
    heavy = {"torch", "jax", "scipy", "networkx", "matplotlib", "pygraphviz"}
    code = f"import sys, hyperdp; hyperdp.display.Drawing; print(sorted({heavy} & set(sys.modules)))"
    root = Path(__file__).parents[3]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).strip() == "[]"
