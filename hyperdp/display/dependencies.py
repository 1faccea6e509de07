"""The arcs of a dependency parser above the words: the likelier, the wider and darker."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.options import named_paths, require_single, threshold_of
from hyperdp.display.core.sentence import Sentence
from hyperdp.display.core.style import MUTED, Scale, ScaleName
from hyperdp.display.core.text import Attrs, dot_attrs
from hyperdp.models.core.distribution import picture
from hyperdp.models.parsing.eisner import ArcCodec, Eisner

# In points.
_FOOT, _ARROW, _RISE, _ASIDE = 11, 7, 24, 9


@picture.register(Eisner)
def arc_picture(
    model: Eisner,
    *,
    words: Sequence[object] | None = None,
    paths: Mapping[str, Any] | None = None,
    window: tuple[int, int] | None = None,
    threshold: float | None = None,
    scale: ScaleName = "linear",
) -> Drawing:
    """An arrow from each likely head to its dependent. Those from the root come straight down."""
    require_single(model)
    paths, ink = named_paths(model, paths, "tree"), Scale(scale)
    threshold = threshold_of(threshold, ink.faintest)
    posterior, bare = model.marginals().arc, ArcCodec(model.codec.single_root, None, None)
    posterior = posterior if model.codec.labels is None else posterior.sum(axis=-1)
    sentence = Sentence(words, len(posterior) - 1, window, first=1)
    strands: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index, (name, tree) in enumerate(paths.items()):
        for word, head in enumerate(
            (model.codec if np.ndim(tree) == 2 else bare)
            .read(f"paths[{name!r}]", model.batch, tree)[0][0]
            .tolist(),
            1,
        ):
            strands[head, word].append(index)
    likely = map(tuple, np.argwhere((posterior >= threshold) & (posterior > 0)).tolist())
    arcs = {(h, d) for h, d in {*likely, *strands} if sentence.shows((h or d) - 1, d - 1)}

    # Each length that occurs gets a height of its own, and an arc lies above its reverse.
    kind_of = {(h, d): (abs(h - d), h > d and (d, h) in arcs) for h, d in arcs if h}
    kinds = sorted(set(kind_of.values()))
    heights = {kind: _FOOT + _RISE + 0.9 * _RISE * k for k, kind in enumerate(kinds)}
    top = max(heights.values(), default=_FOOT) + 1.5 * _RISE
    drawing = sentence.drawing("arcs")
    for head, word in sorted(arcs, key=lambda arc: (arc in strands, posterior[arc], arc)):
        x, value = sentence.x(word - 1), posterior[head, word]
        if head:
            source, name = f"word{head - 1}", sentence.words[head - 1]
            start = sentence.x(head - 1) + _ASIDE * np.sign(word - head)
            shape = _bow(start, x, heights[kind_of[head, word]])
        else:
            source, name, shape = f"root{word}", "root", _drop(x, top)
            attrs = {"shape": "plain", "label": name, "fontcolor": MUTED, "pos": f"{x:g},{top + 8:g}"}
            drawing.node(source, **dot_attrs(attrs | {"tooltip": name}))
        texts = {"label": ink.text(value), "tooltip": f"{name} → {sentence.words[word - 1]}: {value:.4g}"}
        pen = ink.line(value, strands.get((head, word), ())) | {"fontsize": 8, "arrowsize": 0.45}
        drawing.edge(source, f"word{word - 1}", **dot_attrs(pen | texts | shape))
    return sentence.finish(drawing, None, list(paths), [])


def _bow(start: float, end: float, height: float) -> Attrs:
    """An arc of this height. A Bézier curve rises only 3/4 of the way to its control points."""
    pull = _FOOT + (height - _FOOT) / 0.75
    return _arrow([(start, _FOOT), (start, pull), (end, pull)], end, ((start + end) / 2, height + 8))


def _drop(x: float, top: float) -> Attrs:
    return _arrow([(x, top), (x, top), (x, _FOOT + _ARROW)], x, (x + 14, top - 8))


def _arrow(points: list[tuple[float, float]], end: float, label: tuple[float, float]) -> Attrs:
    curve = " ".join(f"{x:g},{y:g}" for x, y in [*points, (end, _FOOT + _ARROW)])
    return {"pos": f"e,{end:g},{_FOOT} {curve}", "lp": f"{label[0]:g},{label[1]:g}"}
