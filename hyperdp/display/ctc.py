"""The picture of a CTC model: a lattice of frames by the target's tokens and the blanks between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.lattice import Cell, Lattice, LatticeFormatter, Move, Span, draw_lattice
from hyperdp.display.core.options import (
    MOST_CELLS,
    named_paths,
    names_of,
    positions_in,
    require_single,
    require_subclass,
    threshold_of,
)
from hyperdp.display.core.posteriors import Posteriors
from hyperdp.display.core.style import Scale, ScaleName
from hyperdp.errors import InputError
from hyperdp.graph import transform
from hyperdp.graph.rows import Ids
from hyperdp.models.alignment.ctc import CTC
from hyperdp.models.core.distribution import picture
from hyperdp.passes.queries.statistics import centre
from hyperdp.semirings import Log

_COLUMNS, _WHOLE_ROWS = 25, 21


@picture.register(CTC)
def ctc_picture(
    model: CTC,
    *,
    positions: Sequence[object] | None = None,
    tokens: Sequence[object] | None = None,
    paths: Mapping[str, Any] | None = None,
    window: tuple[int, int] | None = None,
    threshold: float | None = None,
    scale: ScaleName = "linear",
    formatter: type[LatticeFormatter] = LatticeFormatter,
) -> Drawing:
    """The CTC lattice. Row 2k is the blank after k tokens, and row 2k - 1 is the k-th token.

    `tokens` names the vocabulary.
    """
    require_single(model)
    require_subclass(formatter, LatticeFormatter)
    ink, (T, V), graph = Scale(scale), model.tables["emission"].shape, model.graph
    threshold = threshold_of(threshold, ink.faintest)
    columns = range(min(T, _COLUMNS)) if window is None else positions_in(window, T)
    best = model.best()  # even if it is not drawn: where there is none, its error says why
    paths = named_paths(model, {"best path": best} if paths is None else paths, "path")
    routes = [_route(model, name, path) for name, path in paths.items()]

    tables = model.weights.tables(Log)
    posteriors = Posteriors(graph, transform(graph, tables | {"emission": centre(tables["emission"])}), Log)
    at, frames = graph.items, slice(columns.start + 1, columns.stop + 1)
    items = np.stack([np.asarray(at.token)[frames], np.asarray(at.blank)[frames]], axis=2)
    items = items.reshape(len(columns), 2 * len(model.symbols))[:, 1:]
    nodes, is_set = -1 - items, np.isin(items, graph.node_labeling)  # outside a band there is no node
    nodes[is_set] = graph.node_ids(items[is_set])
    posterior, rows = np.zeros(items.shape), range(items.shape[1])
    posterior[is_set] = posteriors.of_nodes(nodes[is_set])
    if len(rows) > _WHOLE_ROWS:
        likely = np.concatenate([np.nonzero(posterior >= threshold)[1], *(x[columns] for x in routes)])
        rows = range(likely.min(initial=len(rows)), likely.max(initial=-1) + 1)
    if len(columns) * len(rows) > MOST_CELLS:
        raise InputError(f"{len(columns):,} frames of {len(rows):,} rows are too many to draw; narrow window")

    cells = {int(nodes[t - columns.start, row]): (t, row) for t in columns for row in rows}
    moves = []
    for tail, head, value in posteriors.of_arcs(cells, [node for node in cells if node >= 0]):
        (_, source), (t, target) = cells[tail], cells[head]
        taken = tuple(k for k, route in enumerate(routes) if (route[t - 1], route[t]) == (source, target))
        if taken or (value >= threshold and value > 0):
            moves.append(Move(t, source, target, value, paths=taken))

    names = names_of("tokens", tokens, V, model.symbols.tolist())
    captions = []
    if len(columns) < T:
        captions.append(f"frames {columns[0]:,} to {columns[-1]:,} of {T:,}; window= shows others")
    lattice = Lattice(
        positions=names_of("positions", positions, T, columns),
        states={row: names[model.symbols[row // 2 + 1]] if row % 2 else "blank" for row in rows},
        cells=[Cell(t, row, float(posterior[t - columns.start, row])) for t, row in cells.values()],
        moves=moves,
        spans=[
            Span(t, t + 1, int(route[t]), k, float(posterior[t - columns.start, route[t]]))
            for k, route in enumerate(routes)
            for t in columns
        ],
        path_names=list(paths),
        captions=captions,
        has_durations=False,
        scale=ink,
    )
    return draw_lattice(lattice, formatter(lattice))


def _route(model: CTC, name: str, path: Any) -> Ids:
    """The lattice row that the path is in at each frame."""
    if model.log_prob(path) == -np.inf:
        raise InputError(f"paths[{name!r}] does not spell the target, or takes a forbidden score")
    tokens = np.asarray(getattr(path, "tokens", path))
    is_token = tokens != model.symbols[0]
    return np.asarray(2 * np.cumsum(is_token & (np.diff(tokens, prepend=-1) != 0)) - is_token)
