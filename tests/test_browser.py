"""A notebook's lattice appears in a real JupyterLab page, trusted or not, and hovering shows its values."""

import base64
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
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import hyperdp as hd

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

PLACE_OF_TEXT = """(page, [svg, wanted]) => {
    const texts = new DOMParser().parseFromString(svg, "image/svg+xml").querySelectorAll("text");
    const text = [...texts].find(text => text.textContent === wanted);
    const anchor = new DOMPoint(text.getAttribute("x"), text.getAttribute("y"));
    const at = anchor.matrixTransform(page.getScreenCTM());
    return [at.x, at.y];
}"""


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
def test_a_lattice_shows_while_untrusted_and_has_tooltips_once_run(tmp_path):
    model = hd.chain(np.zeros((2, 2)), np.zeros((2, 2)))
    html = model.draw()._repr_mimebundle_()[0]["text/html"]
    stored = nbformat.v4.new_output("display_data", {"text/html": html})
    cell = nbformat.v4.new_code_cell(LATTICE, outputs=[stored])
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[cell], metadata=kernel)
    nbformat.write(notebook, tmp_path / "lattice.ipynb")

    with jupyter_lab(tmp_path) as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(address("lattice.ipynb"))
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )
        output = page.locator(".jp-OutputArea-output").first
        expect(output.locator("img")).to_be_visible()
        output.locator("img").evaluate("image => image.decode()")
        assert (output.locator("svg").count(), output.inner_text().strip()) == (0, "")
        page.screenshot(path=tmp_path / "untrusted.png")

        page.locator(".jp-Notebook .cm-content").press("Shift+Enter")
        svg = base64.b64decode(output.locator("svg image").get_attribute("href").partition(",")[2]).decode()
        # Aim at the numbers of the picture, and ask the browser what lies under the pointer.
        for number, tooltip in ("0.90", "NOUN at time: 0.9"), ("0.80", "VERB at <b>flies</b>: 0.8"):
            page.mouse.move(*output.locator("svg g").evaluate(PLACE_OF_TEXT, [svg, number]))
            assert output.locator("svg a:hover").get_attribute("xlink:title") == tooltip
        page.screenshot(path=tmp_path / "trusted.png")

    for text in "time", "&lt;b&gt;flies&lt;/b&gt;", "NOUN", "VERB", "0.90", "0.80":
        assert f">{text}</text>" in svg
