"""What a picture says on a Linux that lacks a library or a font. Each case needs a new process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hyperdp.display.core.renderer import APT_PACKAGES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only the Linux wheel leans on the system")

COMMAND = f"apt-get install -y --no-install-recommends {APT_PACKAGES}\n"
PROGRAM = """
from hyperdp.display import Drawing
from hyperdp.display.core import renderer
print(renderer.packages_to_install())
drawing = Drawing()
drawing.node("word")
for format in "svg", "png", "pdf":
    try:
        print(format, "drawn:", bool(drawing.pipe(format)))
    except Exception as error:
        print(format, repr(type(error)), error)
"""


def draw(**environment):
    """The packages that `make` would install, what became of each format, and standard error."""
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=Path(__file__).parents[3],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    packages, _, outcomes = done.stdout.partition("\n")
    return packages, outcomes, done.stderr


def configuration(folder, fonts):
    """Its unknown element makes Fontconfig warn."""
    file = folder / "fonts.conf"
    file.write_text(f"<fontconfig><dir>{fonts}</dir><cachedir>{folder}</cachedir><new/></fontconfig>")
    return str(file)


def test_with_a_font_each_format_is_drawn_and_no_warning_is_printed(tmp_path):
    packages, outcomes, stderr = draw(FONTCONFIG_FILE=configuration(tmp_path, "/usr/share/fonts"))
    assert (packages, outcomes.count("drawn: True"), stderr) == ("", 3, "")


def test_with_no_font_only_svg_is_drawn_and_the_error_gives_the_command(tmp_path):
    packages, outcomes, _ = draw(FONTCONFIG_FILE=configuration(tmp_path, tmp_path))
    assert packages == APT_PACKAGES
    assert outcomes.startswith("svg drawn: True")
    assert outcomes.count("has no font") == outcomes.count(COMMAND) == 2


def test_a_missing_library_is_named_with_the_command(tmp_path):
    failure = "libX11.so.6: cannot open shared object file: No such file or directory"
    (tmp_path / "pygraphviz.py").write_text(f"raise ImportError({failure!r})")
    packages, outcomes, _ = draw(PYTHONPATH=str(tmp_path))
    assert packages == APT_PACKAGES
    assert outcomes.count("ImportError") == outcomes.count("libX11.so.6") == outcomes.count(COMMAND) == 3
