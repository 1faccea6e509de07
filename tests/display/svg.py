"""Reads a rendered picture back, so that tests check what people see."""

import xml.etree.ElementTree as ET
from typing import NamedTuple

SVG = "{http://www.w3.org/2000/svg}"
TOOLTIP = "{http://www.w3.org/1999/xlink}title"

AWKWARD = [
    *["NP::x", "NP::y", "S\\NP", "end\\", 'a"b', "<s>", "{p|q}", "a&b", "node", "\\N", "é"],
    *["&lt;", "<<b>x</b>>", '\\"', "a\\nb", 'charset="x"', "名詞"],
]


class Part(NamedTuple):
    lines: list
    tooltip: str
    outline: ET.Element | None
    x: float | None
    y: float | None

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def value(self):
        return float(self.tooltip.rpartition(" ")[2])


class Picture:
    """`nodes`, `edges` and `clusters` are keyed by their names in DOT; `legend` is the text below them."""

    def __init__(self, drawing):
        graph = ET.fromstring(drawing.svg()).find(f"{SVG}g")
        found = {"node": [], "edge": [], "cluster": []}
        for group in graph.findall(f"{SVG}g"):
            if group.get("class") in found:
                found[group.get("class")].append((group.findtext(f"{SVG}title"), _part(group)))
                graph.remove(group)
        self.nodes, self.clusters, self.edges = dict(found["node"]), dict(found["cluster"]), found["edge"]
        self.legend = _part(graph).lines

    def named(self, prefix):
        return [part for name, part in self.nodes.items() if name.startswith(prefix)]


def _part(group):
    texts = list(group.iter(f"{SVG}text"))
    link = next(group.iter(f"{SVG}a"), None)
    shapes = (shape for shape in group.iter() if shape.tag[len(SVG) :] in ("ellipse", "path", "polygon"))
    x, y = (float(texts[0].get(axis)) if texts else None for axis in "xy")
    tooltip = "" if link is None else link.get(TOOLTIP)
    return Part([text.text for text in texts], tooltip, next(shapes, None), x, y)
