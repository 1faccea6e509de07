"""Saving a file that someone is reading. Windows refuses to replace it; elsewhere that is imitated."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hyperdp as hd
from hyperdp.operations import archives


def choice(edges):
    c = hd.ChartBuilder([0, 1])
    c.init(0)
    c.set_t(1, [0] * edges)
    return c.finish()


@pytest.fixture
def file(tmp_path):
    hd.save(choice(2), tmp_path / "graph.npz")
    return tmp_path / "graph.npz"


@pytest.fixture
def reader(file, monkeypatch):
    """Holds `file` open, so that it cannot be replaced."""
    replace = Path.replace

    def replace_as_windows_does(draft, target):
        if not held.closed:
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    if sys.platform != "win32":
        monkeypatch.setattr(Path, "replace", replace_as_windows_does)
        monkeypatch.setattr(archives, "_PATIENCE", 10.0)
    with file.open("rb") as held:
        yield held


def test_a_save_waits_for_a_reader(file, reader):
    threading.Timer(0.3, reader.close).start()
    hd.save(choice(3), file)
    assert reader.closed
    assert len(hd.load(file).edges) == 3
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.usefixtures("reader")
def test_a_reader_that_stays_is_named_and_the_old_file_is_kept(file, monkeypatch):
    monkeypatch.setattr(archives, "_PATIENCE", 0.05)
    with pytest.raises(PermissionError, match=r"another program keeps it open.*graph\.npz"):
        hd.save(choice(3), file)
    assert len(hd.load(file).edges) == 2
    assert list(file.parent.iterdir()) == [file]


def test_a_load_waits_for_a_file_that_is_being_replaced(file, monkeypatch):
    refusals, open_path = [PermissionError(13, "Permission denied")] * 3, Path.open

    def open_later(path, mode):
        if refusals:
            raise refusals.pop()
        return open_path(path, mode)

    monkeypatch.setattr(archives, "_PATIENCE", 10.0)
    monkeypatch.setattr(Path, "open", open_later)
    assert len(hd.load(file).edges) == 2


def test_loads_during_saves_see_whole_files(file):
    graphs, seen = [choice(2), choice(3)] * 20, set()
    with ThreadPoolExecutor(1) as pool:
        saves = [pool.submit(hd.save, graph, file) for graph in graphs]
        while not saves[-1].done():
            seen.add(len(hd.load(file).edges))
    assert [save.exception() for save in saves] == [None] * len(graphs)
    assert seen <= {2, 3}
    assert len(hd.load(file).edges) == 3
