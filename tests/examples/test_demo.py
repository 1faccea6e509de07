import re
import runpy
from pathlib import Path
from xml.etree import ElementTree

from examples import demo


def test_the_demo_tags_segments_and_draws(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(demo.__file__, run_name="__main__")
    printed = capsys.readouterr().out

    assert re.findall(r"(\w+) +posterior", printed) == ["DET", "NOUN", "VERB", "DET", "NOUN"]
    framewise, segmented = map(int, re.findall(r"(\d+)%", printed))
    assert framewise < 70 < 90 < segmented
    picture = " ".join(ElementTree.parse(Path("lattice.svg")).getroot().itertext())
    assert "boats" in picture
    assert "VERB" in picture
