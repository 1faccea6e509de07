"""The picture of a recurrence: its grids in the user's coordinates, shaded by their marginals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hyperdp.autodiff.tensors import Decoded
from hyperdp.display.core import canvas
from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.entries import Entries, EntryLabels
from hyperdp.display.core.options import MOST_CELLS, named_paths, require_single, threshold_of
from hyperdp.display.core.style import Scale, ScaleName, scale_of_uses
from hyperdp.display.pictures import chart_picture
from hyperdp.display.recurrences.cells import Cell, Cells, Line, Marks
from hyperdp.display.recurrences.heat import HeatMap
from hyperdp.display.recurrences.links import Links, Shares, all_links, links_of, readers
from hyperdp.display.recurrences.panels import Panel, name_sides, panels_of
from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Path
from hyperdp.graph.grids import tables_of
from hyperdp.graph.rows import Ids
from hyperdp.models.core.distribution import picture
from hyperdp.recurrence.distribution import RecurrenceDistribution

_LAYOUTS = ("auto", "table", "lattice", "triangle", "graph")
_LONGEST_SIDE, _MOST_BOXES = 30, 1200
_NARROW_SIDE, _LONGEST_NARROW_SIDE = 8, 64
_FAINTEST_LINE, _MOST_LINES = 0.05, 1000
_BETWEEN_PANELS = 14  # in points


@picture.register(RecurrenceDistribution)
def recurrence_picture(model: RecurrenceDistribution, *, layout: str = "auto", **options: Any) -> Drawing:
    """Draws a recurrence's grids; or its hypergraph, with `layout="graph"` or if it has no grid."""
    require_single(model)
    if layout not in _LAYOUTS:
        raise InputError(f"layout is {layout!r}; it must be one of {', '.join(map(repr, _LAYOUTS))}")
    if layout == "graph" or not _grid_names(model.graph, None):
        return chart_picture(model, **options)
    return grid_picture(model, layout, **options)


def grid_picture(
    model: RecurrenceDistribution,
    layout: str,
    *,
    grid: str | Sequence[str] | None = None,
    rows: Sequence[object] | None = None,
    columns: Sequence[object] | None = None,
    layers: Sequence[object] | None = None,
    paths: Mapping[str, Any] | None = None,
    entries: Entries = False,
    window: Any = None,
    threshold: float | None = None,
    heat: bool | None = None,
    scale: ScaleName = "linear",
) -> Drawing:
    """A panel for each shape of grid, one below the other: as cells or, if any is large, as heat maps."""
    graph, least = model.graph, threshold_of(threshold, _FAINTEST_LINE)
    labels, names = EntryLabels(graph, entries), _grid_names(graph, grid)
    named = {name: _path(graph, name, x) for name, x in named_paths(model, paths, "structure").items()}
    routes = list(named.values())
    uses = model.item_marginals(*names).by_name()
    panels = panels_of(graph, uses, links_of(routes[0] if routes else model.best()), layout)
    name_sides(panels, rows=rows, columns=columns, layers=layers)
    for panel in panels if window is not None else ():
        panel.restrict(window)
    heat = any(map(_is_large, panels)) if heat is None else heat
    if not heat and (count := sum(map(_boxes, panels))) > MOST_CELLS:
        raise InputError(f"that is {count:,} cells; at most {MOST_CELLS:,} are drawn, so pass window=")
    if heat and entries:
        raise InputError("a heat map has no lines to label with entries; choose a small part with window=")

    most = max((float(panel.uses.max()) for panel in panels), default=0)
    ink = Scale(scale, "share") if heat else scale_of_uses(scale, most)
    drawing, top, captions = canvas.blank("recurrence"), 0.0, list[str]()
    links = None if heat else all_links(graph, model.weights)
    for number, panel in enumerate(panels):
        part: HeatMap | Cells
        if links is None:
            part = HeatMap(panel, [_shown(panel, route.derivations.heads) for route in routes], top)
            captions.append(part.caption)
        else:
            is_bare = panel.layout == "triangle" and threshold is None
            lines = _lines(panel, routes, labels, links, np.inf if is_bare else least)
            marks = [_marks(panel, route, links) for route in routes]
            part = Cells(panel, lines, marks, top)
            captions += ["a dot marks an alternative that reads no item"] * any(x.starts for x in marks)
        part.draw(drawing, f"panel{number}_" if number else "", ink)
        top = part.bottom - _BETWEEN_PANELS
        captions += _captions(panel)
    if heat and any(map(_is_large, panels)):
        captions.append("to see numbers and lines, draw a part, such as draw(window=((0, 10), (0, 10)))")
    order = "edgesfirst" if heat else "nodesfirst"
    return canvas.finished(drawing, {"outputorder": order}, ink, list(named), list(dict.fromkeys(captions)))


def _grid_names(graph: Hypergraph, wanted: str | Sequence[str] | None) -> list[str]:
    known = [name for name, x in tables_of(graph.items).items() if name.isidentifier() and all(x.shape)]
    if wanted is None:
        return known
    names = [wanted] if isinstance(wanted, str) else wanted
    if not (isinstance(names, Sequence) and names and all(name in known for name in names)):
        raise InputError(f"grid is {wanted!r}; the grids that hold items are: {', '.join(known)}")
    return list(names)


def _path(graph: Hypergraph, name: str, result: Any) -> Path:
    path = result.structure if isinstance(result, Decoded) else result
    if not (isinstance(path, Path) and path.graph.is_like(graph)):
        raise InputError(
            f"paths[{name!r}] must be one structure of this recurrence, at these sizes and integer inputs: "
            "best(), kbest(k)[i] or sample(n)[i]"
        )
    return path


def _boxes(panel: Panel) -> int:
    rows, columns = panel.rows, panel.columns
    return int(np.count_nonzero(panel.is_set[rows.start : rows.stop, columns.start : columns.stop]))


def _is_large(panel: Panel) -> bool:
    short, long = sorted((len(panel.rows), len(panel.columns)))
    longest = _LONGEST_NARROW_SIDE if short <= _NARROW_SIDE else _LONGEST_SIDE
    return long > longest or _boxes(panel) > _MOST_BOXES


def _shown(panel: Panel, items: Ids) -> Ids:
    cells = panel.locate(items)
    return cells[cells[:, 0] >= 0]


def _marks(panel: Panel, path: Path, links: Shares) -> Marks:
    items, graph = path.derivations.heads, path.graph
    starts = np.setdiff1d(np.intersect1d(items, readers(graph, links)), readers(graph, links_of(path)))
    return Marks(*(set(map(tuple, _shown(panel, x).tolist())) for x in (items, starts)))


def _lines(
    panel: Panel, paths: list[Path], labels: EntryLabels, links: Shares, threshold: float
) -> dict[tuple[Cell, Cell], Line]:
    """The lines that the paths take, and the likeliest others that reach the threshold."""
    shares = defaultdict[tuple[Cell, Cell], float](float)
    for k, ends in _within(panel, links):
        shares[ends] += float(links.uses[k])
    likeliest = sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_LINES]
    lines = {ends: Line(shares[ends]) for ends in likeliest if shares[ends] >= threshold and shares[ends]}
    for number, path in enumerate(paths):
        own, labelled = links_of(path), set[int]()
        for k, ends in _within(panel, own):
            line = lines.setdefault(ends, Line(shares.get(ends)))
            line.paths += [number] * (number not in line.paths)
            if (choice := own.choices[k]) not in labelled:  # once, however many tails it has
                labelled.add(choice)
                line.entries += [x for x in labels.of_choice(path.choices[choice]) if x not in line.entries]
    return lines


def _within(panel: Panel, links: Links | Shares) -> Iterator[tuple[int, tuple[Cell, Cell]]]:
    """The index and the two cells of each link within the panel, except those from empty spans."""
    tails, heads = panel.locate(links.tails), panel.locate(links.heads)
    is_shown = (tails[:, 0] >= 0) & (heads[:, 0] >= 0) & (tails != heads).any(axis=1)
    if panel.has_fenceposts:
        is_shown &= tails[:, 0] != tails[:, 1]
    rows = np.flatnonzero(is_shown)
    for k, tail, head in zip(rows.tolist(), tails[rows].tolist(), heads[rows].tolist(), strict=True):
        yield k, (tuple(tail), tuple(head))


def _captions(panel: Panel) -> list[str]:
    captions = [f"{panel.title}: summed over all but the first two axes"] * panel.is_summed
    parts = [
        f"{side} {shown.start:,}:{shown.stop:,} of {count:,}"
        for side, shown, count in zip(
            ("rows", "columns"), (panel.rows, panel.columns), panel.uses.shape, strict=False
        )
        if len(shown) < count
    ]
    return captions + [f"{panel.title}: {', '.join(parts)}"] * bool(parts)
