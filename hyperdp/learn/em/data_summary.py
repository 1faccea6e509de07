"""The summary and the subsample of the data that EM starts from. Neither depends on the partitioning."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph.rows import Ids
from hyperdp.learn.data.labels import MIXED_LABELS, refuse_forbidden_move, state_order
from hyperdp.learn.data.observations import check_shapes, joined, read_sequences
from hyperdp.learn.data.parts import Evidence, Part, Parts
from hyperdp.learn.em.parameters import TABLES, Parameters
from hyperdp.learn.families import Emissions

_BLOCK = 512
"""The subsample is made of blocks of this many consecutive frames, so that it shows how long states last."""
_MOST_BLOCKS, _FEWEST_BLOCKS, _MOST_VALUES = 256, 16, 2**22
_BLOCKS_A_LABEL = 4
"""The first blocks that hold each label join the sample, since labels may be rare."""


class _Summary(NamedTuple):
    first: int
    first_filled: int
    frames: int
    observed: int
    longest: int
    shape: tuple[int, ...]
    columns: list[Any] | None
    labelled: int
    states: int
    names: list[str] | None
    orders: frozenset[tuple[str, ...]]


@dataclasses.dataclass(frozen=True)
class DataSummary:
    frames: int
    longest: int
    features: int
    columns: list[Any] | None
    labelled: int
    """The number of frames that have a label."""
    states: int | None
    """The number of states that the labels need."""
    names: list[str] | None
    """The names of the states, in order."""
    offsets: dict[int, int]
    """The number of frames before each part, keyed by the index of its first sequence."""


def summary_of(parts: Parts, names: list[str] | None = None) -> DataSummary:
    """Summarises all the parts. `names` are the names that labelled tables give the states, if any."""
    each: list[_Summary] = parts.total(_summarise)
    check_shapes([(x.first_filled, x.shape) for x in each])
    if not any(x.observed for x in each):
        raise InputError("every frame of X is missing")
    seen = {name for x in each for name in x.names or ()}
    if seen and any(x.labelled and not x.names for x in each):
        raise InputError(MIXED_LABELS)
    names = state_order(seen, {order for x in each for order in x.orders}, names)
    *offsets, frames = itertools.accumulate((x.frames for x in each), initial=0)
    return DataSummary(
        frames=frames,
        longest=max(x.longest for x in each),
        features=max(each[0].shape, default=1),
        columns=next((x.columns for x in each if x.columns is not None), None),
        labelled=sum(x.labelled for x in each),
        states=max(len(names), *(x.states for x in each)) or None,
        names=names or None,
        offsets={x.first: offset for x, offset in zip(each, offsets, strict=True)},
    )


def prepared(emissions: Emissions, parts: Parts, summary: DataSummary) -> tuple[Emissions, Parts, Parts]:
    """The emissions adapted to the data, the encoded data, and a subsample. `parts` may be released."""
    sample = _sample(parts, summary)
    emissions = _adapted(emissions, parts, sample)
    evidence = parts.mapped(encode, emissions, summary)
    if sample is not parts:
        parts.release()
    return emissions, evidence, sample


def blame_labels(evidence: Parts, failure: NoPathError, given: Parameters, summary: DataSummary) -> None:
    """After a fit has found no path: if the labels need a forbidden transition, raises an error naming it."""
    if not summary.labelled or failure.position is None:
        return
    n = max(summary.states or 0, *given.sizes.values(), 0)
    tables = {"initial": np.ones(n), "transition": np.ones((n, n))}
    by_frame = given if given.durations is None else given.without_durations()
    tables |= {name: x for name in TABLES if isinstance(x := getattr(by_frame, name), np.ndarray)}
    evidence.total(_blame_labels, failure, tables, summary.names)


def _blame_labels(part: Evidence, failure: NoPathError, tables: Any, names: list[str] | None) -> int:
    assert part.labels is not None
    sequences = [part.labels] if part.lengths is None else np.split(part.labels, part.lengths.cumsum()[:-1])
    if 0 <= (own := (failure.sequence or 0) - part.first) < len(sequences):
        refuse_forbidden_move(sequences[own], failure, tables, names)
    return 0


def _sample(parts: Parts, summary: DataSummary) -> Parts:
    """A subsample of bounded size, as one part, for initialisation. Small data is used whole."""
    count = -(-summary.frames // _BLOCK)
    wanted = np.clip(_MOST_VALUES // (_BLOCK * max(summary.features, 1)), _FEWEST_BLOCKS, _MOST_BLOCKS)
    if count <= wanted and len(summary.offsets) == 1:
        return parts
    # Random blocks, since evenly spaced ones could alias with periodic data. The seed is fixed because the
    # variance floor comes from the sample, and a fit from given parameters must be deterministic.
    blocks = np.random.default_rng(0).choice(count, min(count, wanted), replace=False)
    if summary.labelled and count > wanted:
        found = parts.total(_labelled_blocks, summary)
        blocks = np.concatenate([blocks, *(np.unique(x)[:_BLOCKS_A_LABEL] for x in found.values())])
    return parts.gathered(_cut, summary, np.unique(blocks)).mapped(_pasted, summary.names)


def _adapted(emissions: Emissions, parts: Parts, sample: Parts) -> Emissions:
    digests = parts.total(_digest, emissions)
    if digests[0] is not None:
        return emissions.adapted(joined(digests))
    try:
        return sample.total(_adapt, emissions)  # type: ignore[no-any-return]
    except InputError:
        parts.total(_check, emissions)  # names a bad value by its place in the data, not in the sample
        raise


def encode(part: Part, emissions: Emissions, summary: DataSummary) -> Evidence:
    evidence = Part(part.observations, _labels(part, summary)).encoded(emissions)
    return dataclasses.replace(evidence, latest=collections.deque(maxlen=int(len(summary.offsets) == 1)))


def _summarise(part: Part) -> list[_Summary]:
    x, labels = part.observations, np.array([-1]) if part.labels is None else part.labels
    frames = len(x.values), x.count_observed(), int(x.sizes.max()), x.values.shape[1:], x.columns
    known = int(np.count_nonzero(labels >= 0)), int(labels.max()) + 1, part.names, part.orders
    return [_Summary(x.first, x.first + int(np.argmax(x.sizes > 0)), *frames, *known)]


def _labels(part: Part, summary: DataSummary) -> Ids | None:
    """The part's labels, renumbered by the names of the states in all the data."""
    if not summary.labelled or part.labels is None:
        return None
    if part.names is None or summary.names is None:
        return part.labels
    index = {name: k for k, name in enumerate(summary.names)}
    return np.array([*(index[name] for name in part.names), -1])[part.labels]


def _labelled_blocks(part: Part, summary: DataSummary) -> dict[int, list[int]]:
    labels, found = _labels(part, summary), collections.defaultdict[int, list[int]](list)
    assert labels is not None
    assert summary.states is not None
    frames = np.flatnonzero(labels >= 0)
    blocks = (summary.offsets[part.observations.first] + frames) // _BLOCK
    for pair in np.unique(blocks * summary.states + labels[frames]).tolist():
        found[pair % summary.states].append(pair // summary.states)
    return {label: its_blocks[:_BLOCKS_A_LABEL] for label, its_blocks in found.items()}


class _Cutting(NamedTuple):
    values: NDArray[Any]
    sizes: Ids
    labels: Ids | None


def _cut(part: Part, summary: DataSummary, blocks: Ids) -> list[_Cutting]:
    x, labels = part.observations, _labels(part, summary)
    starts = blocks * _BLOCK - summary.offsets[x.first]
    frames = np.ravel(starts[(starts > -_BLOCK) & (starts < len(x.values)), None] + np.arange(_BLOCK))
    frames = frames[(frames >= 0) & (frames < len(x.values))]
    sizes = np.diff(np.searchsorted(frames, np.cumsum(x.sizes)), prepend=0)
    return [_Cutting(x.values[frames], sizes[sizes > 0], None if labels is None else labels[frames])]


def _pasted(cuttings: list[_Cutting], names: list[str] | None) -> Part:
    values, sizes, labels = zip(*cuttings, strict=True)
    observations = dataclasses.replace(read_sequences(values), lengths=np.concatenate(sizes))
    return Part(observations, None if labels[0] is None else np.concatenate(labels), names)


def _digest(part: Part, emissions: Emissions) -> list[Any]:
    return [part.observations.blaming(emissions.digest)]


def _adapt(sample: Part, emissions: Emissions) -> Emissions:
    return emissions.adapted(sample.observations.values)


def _check(part: Part, emissions: Emissions) -> int:
    part.encoded(emissions)
    return 0
