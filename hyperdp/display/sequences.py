"""Reads the part of a chain or a duration model that fits in a picture."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hyperdp.display.core.lattice import Cell, Lattice, Move, Span
from hyperdp.display.core.options import (
    MOST_CELLS,
    named_paths,
    names_of,
    positions_in,
    states_of,
    threshold_of,
)
from hyperdp.display.core.posteriors import Posteriors
from hyperdp.display.core.style import Scale
from hyperdp.errors import InputError
from hyperdp.graph import Grid
from hyperdp.graph.rows import Ids
from hyperdp.models.segmented import centred_weights
from hyperdp.models.sequence.chain import Chain
from hyperdp.models.sequence.semi_markov import SemiMarkov
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Floats

# A lattice up to the first size is drawn whole, and a larger one is cut to the second.
_WHOLE_COLUMNS, _EXCERPT_COLUMNS = 25, 16
_WHOLE_ROWS, _EXCERPT_ROWS = 20, 8
_MOST_MOVES = 10_000


class _Step(NamedTuple):
    """The fields that identify a `Move`."""

    position: int
    source: int
    target: int
    continues: bool


def read_lattice(
    model: Chain | SemiMarkov,
    positions: Sequence[object] | None,
    states: Sequence[object] | None,
    paths: Mapping[str, Any] | None,
    window: tuple[int, int] | None,
    threshold: float | None,
    max_states: int | None,
    scale: Scale,
) -> Lattice:
    """The posteriors and paths of one sequence within `window`. Inference still runs on all of it."""
    has_durations = isinstance(model, SemiMarkov)
    posterior = np.asarray(model.marginals("emission").emission)
    T, N = posterior.shape
    paths = named_paths(model, paths, "path")
    routes = states_of(paths, T, N)
    columns, reason = _telling_columns(posterior, routes) if window is None else (positions_in(window, T), "")
    headings = names_of("positions", positions, T, columns)
    rows = _rows(posterior[columns], [route[columns] for route in routes], max_states)
    if len(columns) * len(rows) > MOST_CELLS:
        raise InputError(
            f"{len(columns):,} positions of {len(rows)} states are too many to draw; "
            f"narrow window or lower max_states, to at most {MOST_CELLS:,} cells"
        )

    threshold = threshold_of(threshold, scale.faintest)
    spans: list[Span] = []
    moves: list[Move] = []
    if columns:
        posteriors = Posteriors(model.graph, centred_weights(model), Log)
        shown = [
            (start, stop, int(route[start]), index)
            for index, (path, route) in enumerate(zip(paths.values(), routes, strict=True))
            for start, stop in _segments(path, route, has_durations)
            if start < columns.stop and stop > columns.start
        ]
        spans = _spans(model, posterior, shown)
        steps = _step_posteriors(model, posterior, posteriors, columns, rows)
        moves = _moves(steps, _steps_taken(spans, columns), threshold)
    captions = []
    if len(columns) < T:
        captions.append(f"positions {columns[0]:,} to {columns[-1]:,} of {T:,}{reason}; window= shows others")
    if len(rows) < N:
        captions.append(f"the {len(rows)} likeliest of {N:,} states; max_states= shows more")
    if len(moves) > _MOST_MOVES:
        captions.append(f"the {_MOST_MOVES:,} likeliest of {len(moves):,} moves")
        moves = sorted(moves, key=lambda move: (bool(move.paths), move.posterior))[-_MOST_MOVES:]
    return Lattice(
        positions=headings,
        states=names_of("states", model.state_names if states is None else states, N, rows),
        cells=[Cell(t, state, float(posterior[t, state])) for t in columns for state in rows],
        moves=moves,
        spans=spans,
        path_names=list(paths),
        captions=captions,
        has_durations=has_durations,
        scale=scale,
    )


def _telling_columns(posterior: Floats, routes: list[Ids]) -> tuple[range, str]:
    """The default window: the most informative positions, and the reason as text for a caption."""
    T = len(posterior)
    if T <= _WHOLE_COLUMNS:
        return range(T), ""
    interests = {
        ", where the paths differ most": sum((route != routes[0] for route in routes), np.zeros(T)),
        ", where the model is least sure": (1 - posterior.max(axis=1)).round(3),
        ", where the state changes most": np.diff(posterior.argmax(axis=1), prepend=posterior[0].argmax())
        != 0,
    }
    for reason, interest in interests.items():
        if interest.any():
            # The taper puts a lone event in the middle.
            taper = np.bartlett(_EXCERPT_COLUMNS + 2)[1:-1]
            start = int(np.convolve(interest, taper, "valid").argmax())
            return range(start, start + _EXCERPT_COLUMNS), reason
    return range(_EXCERPT_COLUMNS), ""


def _rows(posterior: Floats, routes: list[Ids], max_states: int | None) -> list[int]:
    """The states that the paths visit, then the likeliest others up to `max_states`, in their own order."""
    if max_states is None:
        max_states = _WHOLE_ROWS if posterior.shape[1] <= _WHOLE_ROWS else _EXCERPT_ROWS
    if max_states < 1:
        raise InputError(f"max_states is {max_states}; it must be at least 1")
    visited = list({state for route in routes for state in route.tolist()})
    peak = posterior.max(axis=0, initial=0.0)
    peak[visited] = np.inf
    return sorted(np.argsort(-peak, kind="stable")[: max(max_states, len(visited))].tolist())


def _segments(path: Any, states: Ids, has_durations: bool) -> Iterator[tuple[int, int]]:
    """The start and stop of each segment. In a duration model, an array of states is read as maximal runs."""
    if not has_durations:
        starts = np.arange(len(states))
    elif hasattr(path, "segments"):
        starts = np.asarray(path.segments)[:, 0]
    else:
        starts = np.flatnonzero(np.diff(states, prepend=-1))
    return itertools.pairwise([*starts.tolist(), len(states)])


def _spans(
    model: Chain | SemiMarkov, posterior: Floats, shown: list[tuple[int, int, int, int]]
) -> list[Span]:
    """The `Span` for each row of (start, stop, state, path)."""
    if not (isinstance(model, SemiMarkov) and shown):
        return [Span(*row, float(posterior[row[0], row[2]])) for row in shown]
    left, right = model.censor in ("left", "both"), model.censor in ("right", "both")
    return [
        Span(*row, value, (left and row[0] == 0, right and row[1] == len(posterior)))
        for row, value in zip(shown, model.segment_prob([row[:3] for row in shown]).tolist(), strict=True)
    ]


def _moves(
    steps: Iterator[tuple[_Step, float]], taken: dict[_Step, list[int]], threshold: float
) -> list[Move]:
    """The moves that a path takes, and the possible ones whose posterior reaches `threshold`."""
    shown = dict.fromkeys(taken, 0.0)
    for step, value in steps:
        if step in taken or (value >= threshold and value > 0):
            shown[step] = max(value, 0.0)
    return [
        Move(step.position, step.source, step.target, value, step.continues, tuple(taken.get(step, ())))
        for step, value in shown.items()
    ]


def _steps_taken(spans: list[Span], columns: range) -> dict[_Step, list[int]]:
    """The numbers of the paths that take each step. `spans` holds path after path, each in order."""
    taken = defaultdict(list)
    for before, span in itertools.pairwise(spans):
        if before.path == span.path:
            taken[_Step(span.start, before.state, span.state, False)].append(span.path)
    for span in spans:
        for t in range(max(span.start, columns.start) + 1, min(span.stop, columns.stop)):
            taken[_Step(t, span.state, span.state, True)].append(span.path)
    return taken


def _step_posteriors(
    model: Chain | SemiMarkov, posterior: Floats, posteriors: Posteriors, columns: range, rows: list[int]
) -> Iterator[tuple[_Step, float]]:
    """The posterior of each step within the window.

    That of a transition is the marginal of its hyperedge. That of continuing a segment is the posterior of
    the state, minus that of a segment beginning there.
    """
    if len(columns) < 2:
        return
    graph = model.graph
    has_durations = isinstance(model, SemiMarkov)
    left, entered = (graph.items.end, graph.items.begin) if has_durations else (graph.items.state,) * 2

    def cells(items: Grid, positions: range) -> dict[int, tuple[int, int]]:
        nodes = graph.node_ids(np.asarray(items[positions.start : positions.stop])[:, rows])
        return dict(zip(nodes.ravel().tolist(), itertools.product(positions, rows), strict=True))

    sources, targets = cells(left, columns[:-1]), cells(entered, columns[1:])
    for tail, head, value in posteriors.of_arcs(sources, targets):
        (_, source), (t, target) = sources[tail], targets[head]
        yield _Step(t, source, target, False), value
    if has_durations:
        for node, (t, state) in targets.items():
            yield _Step(t, state, state, True), float(posterior[t, state] - posteriors.of_nodes(node))
