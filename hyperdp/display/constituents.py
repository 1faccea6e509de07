"""The forest of a constituency parser: labelled spans above the words, coloured by their posteriors."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.options import named_paths, names_of, require_single, threshold_of
from hyperdp.display.core.sentence import Sentence
from hyperdp.display.core.style import MUTED, OUTLINE, Scale, ScaleName
from hyperdp.display.core.text import dot_attrs, text_width
from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.models.core.distribution import picture
from hyperdp.models.parsing.sparse_pcfg import SparsePCFG
from hyperdp.models.parsing.trees import TreeModel, fold, read_spans
from hyperdp.semirings.semiring import Floats

Node = tuple[int, ...]
"""(first, last, label), or (position,) for a word."""

Point = tuple[float, float]

_RIVALS = 10
_BENDS = sorted(np.arange(10, -11, -1) * 0.3, key=abs)  # in widths of a box
# In points.
_BOX, _ROW, _GAP = 30, 56, 5


@picture.register(TreeModel)
def forest_picture(
    model: TreeModel,
    *,
    words: Sequence[object] | None = None,
    labels: Sequence[object] | None = None,
    paths: Mapping[str, Any] | None = None,
    window: tuple[int, int] | None = None,
    threshold: float | None = None,
    max_labels: int = 3,
    scale: ScaleName = "linear",
) -> Drawing:
    """A box for each likely label of each span. Lines join those of `paths`, and of the next best trees."""
    require_single(model)
    paths, ink = named_paths(model, paths, "tree"), Scale(scale)
    threshold = threshold_of(threshold, ink.faintest)
    if max_labels < 1:
        raise InputError(f"max_labels is {max_labels}; it must be at least 1")
    if isinstance(model, SparsePCFG):
        words, labels = (
            model.words if words is None else words,
            model.grammar.symbols if labels is None else labels,
        )
    posterior = model.span_marginals()
    n, _, count = posterior.shape
    sentence = Sentence(words, n, window)

    strands, rivals = defaultdict(list), set[tuple[Node, Node]]()
    for index, (name, tree) in enumerate(paths.items()):
        spans = read_spans(f"paths[{name!r}]", getattr(tree, "spans", tree), model.batch, count)
        for branch in _branches(spans[:, 1:], n):
            strands[branch].append(index)
    for tree in model.kbest(_RIVALS):
        if math.exp(model.log_prob(tree)) >= threshold:
            rivals.update(_branches(tree.spans, n))
    branches = sorted(strands.keys() | rivals, key=lambda branch: (branch in strands, branch))
    joined = {node for branch in branches for node in branch if len(node) > 1}
    nodes = [x for x in joined | _likely(posterior, threshold, max_labels) if sentence.shows(*x[:2])]

    names = names_of("labels", labels, count, [label for _, _, label in nodes])
    texts = {node: f"{names[node[2]]}\n{ink.text(posterior[node])}" for node in nodes}
    width = text_width(texts.values()) + 8
    places = _places(nodes, branches, sentence, width)
    drawing = sentence.drawing("forest")
    for node, (x, y) in places.items():
        box = {"shape": "box", "style": "rounded,filled", "color": OUTLINE, "fontsize": 10, "margin": 0}
        box |= {"width": round(width / 72, 3), "height": round(_BOX / 72, 3)}
        tooltip = f"{names[node[2]]} over {sentence.text(*node[:2])}: {posterior[node]:.4g}"
        attrs = {"label": texts[node], "tooltip": tooltip, "pos": f"{x:g},{y:g}"}
        drawing.node(_name(node), **dot_attrs(box | ink.fill(posterior[node]) | attrs))
    boxes = np.reshape(list(places.values()), (-1, 2))
    places |= {(position,): (sentence.x(position), -4) for position in sentence.shown}
    for parent, child in branches:
        if parent in places:
            pen = ink.line(0.3, strands[parent, child]) if (parent, child) in strands else {"color": MUTED}
            attrs = {
                "dir": "none",
                "pos": _curve(places[parent], places[child], boxes, width),
                "tooltip": " ",
            }
            drawing.edge(_name(parent), _name(child), **dot_attrs(pen | attrs))
    captions = [f"grey lines: other likely trees, among the {_RIVALS} best"] * bool(rivals - strands.keys())
    return sentence.finish(drawing, ink, list(paths), captions)


def _branches(spans: Ids, length: int) -> list[tuple[Node, Node]]:
    branches: list[tuple[Node, Node]] = []

    def join(label: int, *children: Node) -> Node:
        parent = (children[0][0], children[-1][:2][-1], label)
        branches.extend((parent, child) for child in children)
        return parent

    if length:
        fold(spans, [(position,) for position in range(length)], join)
    return branches


def _likely(posterior: Floats, threshold: float, most: int) -> set[Node]:
    rank = (-posterior).argsort(axis=-1, kind="stable").argsort(axis=-1)
    return set(map(tuple, np.argwhere((posterior >= threshold) & (posterior > 0) & (rank < most)).tolist()))


def _places(
    nodes: list[Node], branches: list[tuple[Node, Node]], sentence: Sentence, width: float
) -> dict[Node, Point]:
    """The centre of each box: a row for each span width, and more for unary parents.

    The labels of one span lie side by side.
    """
    tiers, cells = dict.fromkeys(nodes, 0), defaultdict(list)
    for parent, child in sorted(branches):  # a unary child has the lower label
        if parent in tiers and child in tiers and parent[:2] == child[:2]:
            tiers[parent] = max(tiers[parent], tiers[child] + 1)
    for node in sorted(nodes):
        cells[(node[1] - node[0], tiers[node]), (node[0] + node[1]) / 2].append(node)
    rows = sorted({row for row, _ in cells})
    sentence.widen(max(map(len, cells.values()), default=1) * (width + _GAP) + 4 * _GAP)
    return {
        node: (sentence.x(middle) + (k - (len(cell) - 1) / 2) * (width + _GAP), (rows.index(row) + 1) * _ROW)
        for (row, middle), cell in cells.items()
        for k, node in enumerate(cell)
    }


def _curve(parent: Point, child: Point, boxes: Floats, width: float) -> str:
    """The least bent curve that misses the boxes in between, so that it does not seem to join them."""
    start, end = np.add(parent, (0, -_BOX / 2)), np.add(child, (0, _BOX / 2))
    between = boxes[(end[1] < boxes[:, 1]) & (boxes[:, 1] < start[1])]
    t = np.linspace(0, 1, 40)[:, None]
    bernstein = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])

    def boxes_hit(controls: Floats) -> int:
        distances = abs((bernstein @ controls)[:, None] - between)
        return int((distances < (width / 2 + 3, _BOX / 2 + 2)).all(axis=-1).any(axis=0).sum())

    outwards = math.copysign(width, end[0] - start[0])
    sideways = np.array([(0, 0), (outwards, 0), (outwards, 0), (0, 0)])
    controls = min((np.linspace(start, end, 4) + bend * sideways for bend in _BENDS), key=boxes_hit)
    return " ".join(f"{x:g},{y:g}" for x, y in controls)


def _name(node: Node) -> str:
    return ("span" if len(node) > 1 else "word") + "_".join(map(str, node))
