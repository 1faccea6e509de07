"""A picture as HTML that has tooltips in a trusted notebook, and falls back to a PNG if sanitised."""

from __future__ import annotations

import base64
import xml.etree.ElementTree as ET

_SVG, _TOOLTIP = "{http://www.w3.org/2000/svg}", "{http://www.w3.org/1999/xlink}title"
_SHAPES = ("path", "polygon", "polyline", "ellipse")
_GEOMETRY = ("d", "points", "cx", "cy", "rx", "ry")
_LINE_REACH = "6"


def hover_html(svg: str, png: bytes, width: int) -> str:
    """The PNG, under an inline SVG that holds the vector picture and a transparent shape for each tooltip.

    The overlay has no text for a sanitiser to leave behind, and no size once its style is dropped.
    """
    frame = ET.Element("div", style="position:relative;width:fit-content;max-width:100%")
    still = {"src": _data_uri("image/png", png), "width": str(width), "alt": "A drawing of a graph"}
    ET.SubElement(frame, "img", still, style="display:block;margin:0;max-width:100%")
    document = ET.fromstring(svg)
    cover = "position:absolute;left:0;top:0;width:100%;height:100%;margin:0"
    overlay = ET.SubElement(frame, "svg", width="0", height="0", style=cover)
    overlay.attrib |= {"viewBox": document.attrib["viewBox"], "preserveAspectRatio": "none"}
    sharp = _data_uri("image/svg+xml", svg.encode())
    ET.SubElement(overlay, "image", href=sharp, width="100%", height="100%")
    for page in document.findall(f"{_SVG}g"):
        clear = {"fill": "transparent", "stroke": "transparent", "stroke-width": _LINE_REACH}
        targets = ET.SubElement(overlay, "g", clear, transform=page.get("transform", ""))
        targets.extend(_target(link) for link in page.iter(f"{_SVG}a") if link.get(_TOOLTIP, "").strip())
    return ET.tostring(frame, encoding="unicode", method="html")


def _target(link: ET.Element) -> ET.Element:
    target = ET.Element("a", {"xlink:title": link.attrib[_TOOLTIP]})
    for shape in link:
        if (tag := shape.tag.removeprefix(_SVG)) in _SHAPES:
            attrs = {name: value for name, value in shape.items() if name in _GEOMETRY}
            ET.SubElement(target, tag, attrs | ({"fill": "none"} if shape.get("fill") == "none" else {}))
    return target


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
