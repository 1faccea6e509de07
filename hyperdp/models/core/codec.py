"""`Codec`: translates between the paths of a chart and the structures that a model's users see."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Path, Weights
from hyperdp.graph.grids import tables_of
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses, uses_of
from hyperdp.models.results import Paths
from hyperdp.passes import inside
from hyperdp.passes.api.paths import no_path
from hyperdp.passes.queries.choices import Recorded
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.passes.runtime.matching import tables_along
from hyperdp.semirings import Log, LogViterbi
from hyperdp.semirings.semiring import Arrays, Floats, as_float64, as_numbers


@dataclasses.dataclass(frozen=True)
class Named:
    """A structure that was passed to `log_prob` by a keyword, its `form`, such as `states`."""

    form: str
    values: Any


class Codec:
    """Turns a path into a model's result, a result into the entries that it uses, and a failure into words.

    As it is, its results are `Path` objects. A subclass sets `picks`, and defines `decode` and `encode`.
    Each method gets the `batch`, which has the `count` of sequences and says whether it `is_batched`.
    Several samples of one sequence are a batch too.

    Attributes
    ----------
    picks : tuple of str
        Tables, or grids of items, of which a structure uses at most one entry in each row.
    centred : tuple of str
        Tables of which every structure uses exactly one entry in each row. A large offset on such a row
        then costs no digits.
    parts : tuple of str
        The user's tables whose entries `min_risk` counts; by default, all of the chart's.
    forms : tuple of str
        Keywords of `log_prob`. `encode` gets such a structure as a `Named`.
    encodes_given : bool
        Whether `encode` names entries of the user's tables, and not of the chart's. The map must be linear.
    """

    picks: tuple[str, ...] = ()
    centred: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    forms: tuple[str, ...] = ()
    encodes_given = False

    @property
    def encodes_computed_scores(self) -> bool:
        """Whether `encode` also accounts for the scores that a chart computes, as that of paths does."""
        return type(self).encode is Codec.encode

    def decode(self, batch: Batch, score: Any, found: Any) -> Any:
        """A result with this `score`. For each of `picks`, `found` has the column used in each row, or -1."""
        return Paths(score, found) if batch.is_batched else found.path(0, score)

    def encode(self, batch: Batch, structure: Any) -> Iterable[Terms]:
        """The `Uses` whose sum is each sequence's score, and any sequences that are `Forbidden` outright."""
        recorded = _recorded(batch, structure)
        counts, found = recorded.stop - recorded.first, recorded.derivations()
        yield Forbidden(
            np.array([k for k in np.flatnonzero(counts == 0).tolist() if not batch.is_empty(k)], np.int64)
        )
        modes = dict(zip(tables_of(batch.graph.program.labels), batch.modes, strict=True))
        for terms in uses_of(found, np.arange(batch.count).repeat(counts)):
            if isinstance(terms, Uses) and modes[terms.table] is Mode.PACKED:
                first, *others = terms.at
                terms = terms._replace(at=(first + batch.starts[terms.sequence], *others))
            yield terms

    def named(self, form: str, structure: Any) -> Any:
        """What `encode` gets for the argument of `log_prob` that has this name."""
        if form != "structure" and form not in self.forms:
            raise InputError(f"log_prob has no {form}=; it takes {', '.join(['a structure', *self.forms])}")
        return structure if form == "structure" else Named(form, structure)

    def count_structures(self, batch: Batch, structure: Any) -> int | None:
        """How many structures this is, if it is several for one sequence."""
        scores: Any = getattr(structure, "score", 0.0)
        return len(scores) if np.ndim(scores) == 1 else None

    def failure(self, batch: Batch, tables: Arrays, sequence: int | None) -> NoPathError:
        """Why a sequence has no structure. `batch` and the chart's `tables` hold that sequence alone."""
        graph = batch.bound(0)
        return no_path(graph, inside(graph, Weights(graph, tables, Log), LogViterbi) > -np.inf, sequence)

    def decode_table(self, name: str, values: NDArray[Any]) -> Any:
        """An array with a value for each entry of a table, in the form in which the user gave that table."""
        return values

    def encode_table(self, name: str, features: Any, shape: tuple[int, ...]) -> Floats:
        """The features of `expectation` for a table, broadcast to the `shape` in which that table is held."""
        return features_like(name, features, shape)

    def difference(self, other: Any) -> str | None:
        """What keeps the structures of another codec of this class from being compared with these."""
        return None


def repeated(batch: Batch, count: int) -> Batch:
    """One sequence as a batch of `count`, to read or write that many structures."""
    along, labels = tables_along(batch.graph), tables_of(batch.graph.program.labels)
    modes = tuple(Mode.PADDED if name in along else Mode.SHARED for name in labels)
    return dataclasses.replace(batch, count=count, is_batched=True, modes=modes)


def features_like(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = as_float64(as_numbers(name, values))
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(
            f"the features of {name} have shape {array.shape}; they must broadcast to {shape}"
        ) from None


def no_structure(sequence: int | None, fault: str, position: int | None = None) -> NoPathError:
    which = "the sequence" if sequence is None else f"sequence {sequence}"
    return NoPathError(f"{which} has no {fault}", sequence, position)


def unreached(sequence: int | None, position: int, length: int) -> NoPathError:
    place = f"position {position}" + (", its end" if position == length else "")
    return no_structure(sequence, f"path: nothing reaches {place}", position)


def _recorded(batch: Batch, structure: Any) -> Recorded:
    """The choices of one path for each sequence, as paths of this batch."""
    if (
        isinstance(structure, Paths)
        and batch.is_like(structure.recorded.batch)
        and np.array_equal(structure.recorded.sequences, np.arange(batch.count))
    ):
        return structure.recorded._replace(batch=batch)
    is_many = batch.is_batched and isinstance(structure, Paths | list | tuple)
    paths = list(structure) if is_many else [structure]
    if len(paths) != batch.count or not all(isinstance(path, Path) for path in paths):
        raise InputError(f"log_prob takes one Path for each of the {batch.count} sequences")
    for sequence, path in enumerate(paths):
        if len(path.choices) if batch.is_empty(sequence) else not path.graph.is_like(batch.bound(sequence)):
            raise InputError(f"the path for sequence {sequence} belongs to another graph")
    return Recorded.of(batch, [path.choices for path in paths])
