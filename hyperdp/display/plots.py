"""Matplotlib plots of a chain or a duration model that is too long for a lattice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hyperdp.display.core.options import named_paths, names_of, positions_in, states_of
from hyperdp.display.core.style import Scale, path_colour
from hyperdp.display.core.text import as_text
from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.models.results import StatePath
from hyperdp.models.segmented import Segmented
from hyperdp.models.sequence.run_lengths import assumed_durations, boundary_probabilities, expected_durations
from hyperdp.semirings.semiring import Floats

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_MOST_COLUMNS = 600
_MOST_RISERS = 60
_MOST_STATE_NAMES = 20
_MOST_CURVES = 5
_MOST_CHAIN_LENGTHS = 200
_BLUE = str(Scale().fill(0.75)["fillcolor"])
_VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


class _Marked(NamedTuple):
    """A path to draw: the state of each frame, and the frames at which a segment follows another."""

    states: Ids
    boundaries: Ids


def plot_posterior(
    model: Segmented,
    *,
    states: Sequence[object] | None = None,
    paths: Mapping[str, Any] | None = None,
    window: tuple[int, int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plots the posterior of each state at each frame as a heat map, with the best path over it.

    Beyond 600 frames a column is the mean of several, and a path shows its commonest state in each.

    Parameters
    ----------
    model : Chain or SemiMarkov
        One sequence, from `hd.chain`, `hd.semi_markov` or an estimator's `posterior`.
    states : sequence, optional
        A name for each state. By default the model's `state_names`, or the indices.
    paths : mapping, optional
        The paths to mark, by name: results of `best()`, or arrays of states. By default the best path; `{}`
        marks none.
    window : (int, int), optional
        The frames to show, as the start and stop of a slice. Posteriors are still those of the whole
        sequence.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.
    """
    T, N = _shape(model)
    edges, marked = _column_edges(window, T), _marked(model, paths)
    names = _state_names(model, states, range(0, N, -(-N // _MOST_STATE_NAMES)))
    means = _column_sums(model.marginals("emission").emission, edges) / np.diff(edges)[:, None]

    ax = _axes(ax, height=min(1.6 + 0.3 * N, 5))
    from matplotlib.colors import ListedColormap
    from matplotlib.patheffects import withStroke

    colours = ListedColormap([str(Scale().fill(p)["fillcolor"]) for p in np.linspace(0, 1, 256)])
    extent = (edges[0], edges[-2] + edges[1] - edges[0], N - 0.5, -0.5)
    image = ax.imshow(means.T, colours, vmin=0, vmax=1, extent=extent, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.015, 0, 0.015, 1)), label="posterior")
    lines = {}
    for index, (name, path) in enumerate(marked.items()):
        # Side by side, so that paths which agree do not hide each other.
        offset = 0.6 * ((index + 1) / (len(marked) + 1) - 0.5)
        x, y = _steps(path.states, edges)
        (lines[name],) = ax.step(x, y + offset, where="post", color=path_colour(index), lw=1.4)
        lines[name].set_path_effects([withStroke(linewidth=2.8, foreground="white")])
    ax.set_yticks(list(names), list(names.values()), **_VERBATIM)
    _frame_axis(ax, edges, "mean")
    _legend(ax, list(lines.items()))
    return ax


def plot_boundaries(
    model: Segmented,
    *,
    paths: Mapping[str, Any] | None = None,
    window: tuple[int, int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plots the probability that a new segment begins at each frame, and marks the best path's boundaries.

    In a chain, a boundary is a change of state. Beyond 600 frames a column is the sum of several, so the plot
    shows the expected number of boundaries beside each path's own number.

    Parameters
    ----------
    model : Chain or SemiMarkov
        One sequence, from `hd.chain`, `hd.semi_markov` or an estimator's `posterior`.
    paths : mapping, optional
        The paths to mark, by name: results of `best()`, or arrays of states. By default the best path; `{}`
        marks none.
    window : (int, int), optional
        The frames to show, as the start and stop of a slice. Posteriors are still those of the whole
        sequence.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.
    """
    T, _ = _shape(model)
    edges, marked = _column_edges(window, T), _marked(model, paths)
    expected = _column_sums(boundary_probabilities(model), edges)

    ax = _axes(ax, height=2.2)
    ax.stairs(expected, edges, fill=True, color=_BLUE)
    is_pooled, marks = edges[1] - edges[0] > 1, {}
    for index, (name, path) in enumerate(marked.items()):
        counts, colour = np.diff(np.searchsorted(path.boundaries, edges)), path_colour(index)
        if is_pooled:
            (marks[name],) = ax.plot((edges[:-1] + edges[1:]) / 2, counts, color=colour, lw=0.6)
        else:
            at = edges[:-1][counts > 0] + 0.5
            (marks[name],) = ax.plot(
                at, np.full(len(at), 1.07 + 0.1 * index), "v", color=colour, markersize=4
            )
    if is_pooled:
        ax.set(ylim=(0, None), ylabel="expected boundaries")
    else:
        ax.set(ylim=(0, 1.05 + 0.1 * len(marked)), yticks=[0, 0.5, 1], ylabel="P(boundary)")
    _frame_axis(ax, edges, "sum")
    _legend(ax, list(marks.items()))
    return ax


def plot_durations(
    model: Segmented,
    *,
    states: Sequence[object] | None = None,
    only: Sequence[int] | None = None,
    longest: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plots each state's segment lengths under the posterior (bars) and under the model alone (lines).

    Bars that depart from their line mean that the data disagree with the model's durations.

    Parameters
    ----------
    model : Chain or SemiMarkov
        One sequence, from `hd.chain`, `hd.semi_markov` or an estimator's `posterior`.
    states : sequence, optional
        A name for each state. By default the model's `state_names`, or the indices.
    only : sequence of int, optional
        The states to show. By default, the five with the most expected segments.
    longest : int, optional
        The last length shown, which also holds all longer ones. For a duration model it is at most the width
        of the table, which is the default. For a chain the default covers nearly all segments of the best
        path, up to 200.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.
    """
    _, N = _shape(model)
    names, longest = _state_names(model, states, range(N)), _longest(model, longest)
    if only is not None and not (np.ndim(only) == 1 and len(only) and np.isin(only, range(N)).all()):
        raise InputError(f"only is {only!r}; it must list states, from 0 to {N - 1}")
    counts, assumed = expected_durations(model, longest), assumed_durations(model, longest)
    totals = counts.sum(axis=1)
    shown = (
        np.sort(np.argsort(-totals, kind="stable")[:_MOST_CURVES]) if only is None else np.array(only, int)
    )

    ax = _axes(ax, height=3)
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    edges = np.arange(longest + 1) + 0.5
    keys: list[tuple[str, Artist]] = []
    for index, state in enumerate(shown):
        colour = path_colour(index)
        ax.stairs(counts[state] / (totals[state] or 1), edges, fill=True, color=colour, alpha=0.35, lw=0)
        ax.plot(np.arange(1, longest), assumed[state, :-1], color=colour, lw=1.4)
        ax.scatter(longest, assumed[state, -1], s=10, color=colour)
        keys.append((names[state], Patch(color=colour)))
    keys += [("expected", Patch(color="grey", alpha=0.35, lw=0)), ("assumed", Line2D([], [], color="grey"))]
    ax.set(xlim=(0.5, longest + 1), ylim=(0, None), ylabel="share of segments")
    ax.set_xlabel(f"duration in frames (the last is {longest:,} or more)")
    ax.locator_params(axis="x", integer=True)
    title = f"the {len(shown)} commonest of {N:,} states" if only is None and len(shown) < N else None
    _legend(ax, keys, title)
    return ax


def _shape(model: Segmented) -> tuple[int, int]:
    """The numbers of frames and states. Refuses a batch, or a model of another kind."""
    if not isinstance(model, Segmented):
        raise InputError(
            f"a plot takes the result of chain(), semi_markov() or constrain(), not {type(model).__name__}"
        )
    if model.tensors:
        raise InputError("a plot takes a model on arrays: pass model.numpy()")
    if model.batched:
        raise InputError("a plot shows one sequence, and this is a batch; choose one, as in model[0]")
    T, N = int(model.graph.labels.emission.shape[0]), model.codec.given.count
    return T, N


def _state_names(model: Segmented, states: Sequence[object] | None, shown: Sequence[int]) -> dict[int, str]:
    return names_of("states", model.state_names if states is None else states, _shape(model)[1], shown)


def _marked(model: Segmented, paths: Mapping[str, Any] | None) -> dict[str, _Marked]:
    best = model.best()  # even if it is not drawn: where there is none, its error says why
    paths = named_paths(model, {"best path": best} if paths is None else paths, "path")
    routes, marked = states_of(paths, *_shape(model)), {}
    for (name, path), states in zip(paths.items(), routes, strict=True):
        later = path.segments[1:, 0] if isinstance(path, StatePath) else np.flatnonzero(np.diff(states)) + 1
        marked[as_text(name)] = _Marked(states, later)
    return marked


def _longest(model: Segmented, longest: int | None) -> int:
    """The last length to plot: within a duration model's table, or covering most of a chain's segments."""
    if longest is not None and not (isinstance(longest, int | np.integer) and longest >= 1):
        raise InputError(f"longest is {longest!r}; it must be an integer of at least 1")
    start, stop, _ = model.best().segments.T
    if "duration" in model.given:
        columns = int(model.graph.labels.duration.shape[-1])
        return min(longest or columns, columns)
    return longest or min(int(1.5 * np.quantile(stop - start, 0.95)) + 1, _MOST_CHAIN_LENGTHS)


def _column_edges(window: tuple[int, int] | None, T: int) -> Ids:
    """The first frame of each column, and then the end of the last, which may be narrower."""
    frames = range(T) if window is None else positions_in(window, T)
    width = -(-len(frames) // _MOST_COLUMNS)
    return np.array([*frames[::width], frames.stop])


def _column_sums(by_frame: Floats, edges: Ids) -> Floats:
    return np.add.reduceat(by_frame[: edges[-1]], edges[:-1])


def _steps(states: Ids, edges: Ids) -> tuple[Ids, Floats]:
    """A step line through each column's commonest state. If it jumps often, the jumps are left as gaps."""
    rows = [np.bincount(column).argmax() for column in np.split(states, edges)[1:-1]]
    heights, risers = np.array([*rows, rows[-1]], float), np.flatnonzero(np.diff(rows)) + 1
    if len(risers) <= _MOST_RISERS:
        return edges, heights
    return np.insert(edges, risers, edges[risers]), np.insert(heights, risers, np.nan)


def _axes(ax: Axes | None, height: float) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "plots need matplotlib: run `pip install matplotlib`, or install hyperdp with its `plot` extra"
        ) from error
    return pyplot.figure(figsize=(9, height), layout="constrained").add_subplot()


def _frame_axis(ax: Axes, edges: Ids, reduction: str) -> None:
    width = edges[1] - edges[0]
    ax.set_xlim(edges[0], edges[-1])
    ax.set_xlabel("frame" if width == 1 else f"frame (a column is the {reduction} of {width:,})")
    ax.locator_params(axis="x", integer=True)
    ax.xaxis.set_major_formatter("{x:,.0f}")


def _legend(ax: Axes, keys: Sequence[tuple[str, Artist]], title: str | None = None) -> None:
    """Above the plot. The texts are set last, since a legend may drop one that starts with an underscore."""
    if not keys:
        return
    legend = ax.legend(
        [artist for _, artist in keys],
        [" "] * len(keys),
        title=title,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=len(keys),
        borderaxespad=0,
        columnspacing=1.2,
        handlelength=1.4,
        frameon=False,
    )
    for text, (name, _) in zip(legend.get_texts(), keys, strict=True):
        text.set(text=name, **_VERBATIM)
