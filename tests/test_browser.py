"""A notebook's lattice appears in a real JupyterLab page."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parent.parent
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
PATIENCE = 180
"""Seconds after which the test gives up waiting."""

LATTICE = """
import hyperdp as hd

model = hd.chain([[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.5, 0.5]], space="probability")
model.draw(positions=["time", "<b>flies</b>"], states=["NOUN", "VERB"])
"""


@contextlib.contextmanager
def jupyter_lab(folder):
    """Serves `folder` on loopback, with none of the user's settings. Yields a file's address by name."""
    private, token = folder / ".jupyter", secrets.token_hex()
    environment = os.environ | {
        "JUPYTER_CONFIG_DIR": str(private / "config"),
        "JUPYTER_DATA_DIR": str(private / "data"),
        "JUPYTER_RUNTIME_DIR": str(private / "runtime"),
        "JUPYTER_TOKEN": token,
        "PYTHONPATH": str(ROOT),
    }
    options = [
        "--ip=127.0.0.1",
        "--port=0",
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=environment
    ) as server:
        try:
            port = port_of(server, private / "runtime")
            yield lambda name: f"http://127.0.0.1:{port}/lab/tree/{name}?token={token}"
        finally:
            server.terminate()


def port_of(server, runtime):
    """The server writes it down once it listens."""
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(StopIteration, json.JSONDecodeError):
            return json.loads(next(runtime.glob("jpserver-*.json")).read_text())["port"]
        time.sleep(0.1)
    pytest.fail("JupyterLab did not start")


@pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
def test_running_a_cell_shows_its_lattice(tmp_path):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(LATTICE)], metadata=kernel)
    nbformat.write(notebook, tmp_path / "lattice.ipynb")

    with jupyter_lab(tmp_path) as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(address("lattice.ipynb"))
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )
        page.locator(".jp-Notebook .cm-content").press("Shift+Enter")

        output = page.locator(".jp-OutputArea-output").first
        output.wait_for()
        picture = output.locator("img")
        expect(picture).to_be_visible()
        # Decoding fails on an SVG that the browser cannot draw.
        svg = picture.evaluate("image => image.decode().then(() => decodeURIComponent(image.src))")

    for text in "time", "&lt;b&gt;flies&lt;/b&gt;", "NOUN", "VERB", "0.90", "0.80":
        assert f">{text}</text>" in svg
