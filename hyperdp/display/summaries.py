"""The notebook display of graphs, paths, distributions and results: a few facts, and never a pass."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hyperdp.display.text import as_text
from hyperdp.graph import Hypergraph, Path
from hyperdp.graph.grids import Space, describe, tables_of
from hyperdp.graph.shown import summary
from hyperdp.models.distribution import Distribution
from hyperdp.models.results import Marginals, Paths, StatePath

_MOST_ENTRIES = 8
_MOST_CHARACTERS = 60

Fact = tuple[str, str]


@summary.register
def _graph(graph: Hypergraph) -> str:
    facts = [("items", _grids(graph.items)), ("labels", _grids(graph.labels))]
    if not graph.is_bound:
        facts.append(("unbound sizes", _first(graph.program.sizes)))
    elif graph.is_small:
        facts += [("nodes", f"{len(graph.nodes):,}"), ("edges", f"{len(graph.edges):,}")]
        facts.append(("root", graph.root.name))
    return _table(graph, facts)


@summary.register
def _path(path: Path) -> str:
    facts = [("score", as_text(path.score)), ("nodes", f"{path.node_count:,}")]
    if path.graph.is_small:
        facts.append(("items", _first([node.name for node in path.nodes[:_MOST_ENTRIES]], path.node_count)))
    return _table(path, facts)


@summary.register(Distribution)
def _distribution(distribution: Distribution[Any]) -> str:
    facts = [(name, _shape(table.shape)) for name, table in distribution._given.items()]
    if distribution.batched:
        facts.append(("sequences", f"{distribution._batch.count:,}"))
    if (names := getattr(distribution, "state_names", None)) is not None:
        facts.append(("states", _first(names)))
    if censor := getattr(distribution, "censor", None):
        facts.append(("censor", censor))
    return _table(distribution, facts)


@summary.register
def _marginals(marginals: Marginals) -> str:
    facts = [
        (name, f"{_shape(table.shape)}, summing to {table.sum():,.7g}")
        for name, table in marginals._tables.items()
    ]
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
    return _first([describe(name, table.shape) for name, table in tables_of(space).items()]) or "none"


def _shape(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{extent:,}" for extent in shape) or "one number"


def _first(values: Sequence[object] | np.ndarray, count: int | None = None) -> str:
    """The first few of `count` values, each cut short if it is long."""
    texts = [as_text(value) for value in values[:_MOST_ENTRIES]]
    texts = [text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…" for text in texts]
    left_out = (len(values) if count is None else count) - len(texts)
    return ", ".join(texts) + (f", and {left_out:,} more" if left_out else "")


def _table(value: object, facts: Iterable[Fact]) -> str:
    """It sets no colour, so it takes those of the notebook's theme."""
    rows = "".join(f"<tr>{_cell('td', name)}{_cell('td', text)}</tr>" for name, text in facts)
    head = f"<tr>{_cell('th', type(value).__name__, columns=2)}</tr>"
    # The classes tell MathJax 2 and 3 that dollar signs in here are text.
    return f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead><tbody>{rows}</tbody></table>'


def _cell(tag: str, text: str, columns: int = 1) -> str:
    return f'<{tag} colspan="{columns}" style="text-align: left">{html.escape(text)}</{tag}>'
