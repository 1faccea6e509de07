"""The notebook display of graphs, paths, distributions and results: a few facts that need no inference."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hyperdp.display.core.entries import is_internal, node_name
from hyperdp.display.core.text import as_text
from hyperdp.graph import Hypergraph, Path
from hyperdp.graph.grids import Space, describe, tables_of
from hyperdp.graph.shown import summary
from hyperdp.models.core.distribution import Distribution
from hyperdp.models.results import Marginals, Paths, StatePath
from hyperdp.recurrence.distribution import RecurrenceDistribution

_MOST_ENTRIES = 8
_MOST_CHARACTERS = 60

Fact = tuple[str, str]


@summary.register
def _graph(graph: Hypergraph) -> str:
    facts = [("items", _grids(graph.items)), ("labels", _grids(graph.labels))]
    if not graph.is_bound:
        facts.append(("unbound sizes", _first(graph.program.sizes)))
    elif graph.is_small:
        facts.append(("nodes", f"{len(graph.nodes):,}"))
        if not (graph.program.is_general and graph.listing.has_many_edges):
            facts.append(("edges", f"{len(graph.edges):,}"))
        facts.append(("root", node_name(graph.root)))
    return _table(graph, facts)


@summary.register
def _path(path: Path) -> str:
    facts, grids = [("score", as_text(path.score))], tables_of(path.graph.items)
    if any(map(is_internal, grids)) and path.graph.program.names is None:
        items = np.unique(path.derivations.heads)
        for grid in (grid for name, grid in grids.items() if not is_internal(name)):
            own = items[grid.holds(items)]
            names = [path.graph.describe(item) for item in own[:_MOST_ENTRIES]]
            facts.append((f"items of {grid.name}", _first(names, len(own)) or "none"))
        return _table(path, facts)
    facts.append(("nodes", f"{path.node_count:,}"))
    if path.graph.is_small:
        facts.append(
            ("items", _first([node_name(node) for node in path.nodes[:_MOST_ENTRIES]], path.node_count))
        )
    return _table(path, facts)


@summary.register(Distribution)
def _distribution(distribution: Distribution[Any]) -> str:
    distribution = distribution.numpy()
    facts = [(name, _shape(shape)) for name, shape in distribution.shapes.items()]
    if distribution.batched:
        facts.append(("sequences", f"{distribution.batch.count:,}"))
    if (names := getattr(distribution, "state_names", None)) is not None:
        facts.append(("states", _first(names)))
    if censor := getattr(distribution, "censor", None):
        facts.append(("censor", censor))
    return _table(distribution, facts)


@summary.register
def _recurrence(model: RecurrenceDistribution) -> str:
    model = model.numpy()
    listed = model.codec.listed
    facts = [
        (name, _shapes(listed[name]) if name in listed else _shape(table.shape))
        for name, table in {**model.batch.inputs, **model.given}.items()
    ]
    if model.batched:
        facts.append(("sequences", f"{model.batch.count:,}"))
    facts.append(("grids", _grids(model.batch.graph.items if model.batched else model.graph.items)))
    facts.append(("best", "the least cost" if model.is_cost else "the highest score"))
    return _table(model, facts, model.name)


@summary.register
def _marginals(marginals: Marginals) -> str:
    facts = []
    for name, table in marginals.by_name().items():
        parts: list[Any] = table if isinstance(table, list) else [table]
        shape = _shapes([x.shape for x in parts]) if isinstance(table, list) else _shape(table.shape)
        facts.append((name, f"{shape}, summing to {sum(x.sum() for x in parts):,.7g}"))
    return _table(marginals, facts + _sequences(marginals.feasible))


@summary.register
def _paths(paths: Paths) -> str:
    return _table(paths, [("score", _first(paths.score)), *_sequences(paths.feasible)])


@summary.register
def _state_path(path: StatePath) -> str:
    facts = [("score", _first(np.atleast_1d(path.score))), *_sequences(path.feasible)]
    facts += [("frames", _shape(path.states.shape)), ("segments", f"{len(path.segments):,}")]
    if np.ndim(path.score) == 0 and len(path.segments):
        rows = [f"{state} at {start}:{stop}" for start, stop, state in path.segments[:_MOST_ENTRIES]]
        facts.append(("state at frames", _first(rows, len(path.segments))))
    return _table(path, facts)


def _sequences(feasible: Any) -> list[Fact]:
    if np.ndim(feasible) == 0:
        return [] if feasible else [("feasible", "no")]
    return [("sequences", f"{len(feasible):,}, of which {np.count_nonzero(feasible):,} feasible")]


def _grids(space: Space) -> str:
    grids = [describe(name, table.shape) for name, table in tables_of(space).items() if not is_internal(name)]
    return _first(grids) or "none"


def _shapes(shapes: Sequence[tuple[int, ...]]) -> str:
    return f"a list of {len(shapes):,} ({_first([_shape(x) for x in shapes[:_MOST_ENTRIES]], len(shapes))})"


def _shape(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{extent:,}" for extent in shape) or "one number"


def _first(values: Sequence[object] | np.ndarray, count: int | None = None) -> str:
    """The first few of `count` values, each cut short if it is long."""
    texts = [as_text(value) for value in values[:_MOST_ENTRIES]]
    texts = [text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…" for text in texts]
    left_out = (len(values) if count is None else count) - len(texts)
    return ", ".join(texts) + (f", and {left_out:,} more" if left_out else "")


def _table(value: object, facts: Iterable[Fact], title: str = "") -> str:
    """The facts as an HTML table. It sets no colour, so it takes those of the notebook's theme."""
    rows = "".join(f"<tr>{_cell('td', name)}{_cell('td', text)}</tr>" for name, text in facts)
    head = f"<tr>{_cell('th', title or type(value).__name__, columns=2)}</tr>"
    # The classes tell MathJax 2 and 3 that dollar signs in here are text.
    return f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead><tbody>{rows}</tbody></table>'


def _cell(tag: str, text: str, columns: int = 1) -> str:
    return f'<{tag} colspan="{columns}" style="text-align: left">{html.escape(text)}</{tag}>'
