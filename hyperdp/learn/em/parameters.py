"""The parameters of a model: their expected counts, which are the E-step, and their update, the M-step."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph.rows import Ids
from hyperdp.learn.data.parts import Evidence, counting_from
from hyperdp.learn.em import equilibrium
from hyperdp.learn.families import Durations, Emissions
from hyperdp.learn.families.catalogue import BUILT_IN
from hyperdp.learn.families.emissions import is_additive
from hyperdp.learn.families.family import Family, float_copy, logarithm
from hyperdp.learn.families.observations import Columns
from hyperdp.limits import require_memory
from hyperdp.models.core.labelled_tables import Labelled
from hyperdp.models.segmented import Segmented
from hyperdp.models.sequence.chain import chain
from hyperdp.models.sequence.semi_markov import Censor, semi_markov
from hyperdp.semirings.builtin import FORBIDDEN
from hyperdp.semirings.semiring import Floats

TABLES, FAMILIES = ("initial", "transition", "stop"), ("emissions", "durations")
_COUNTED = frozenset({"initial", "transition", "final", "duration", "tail"})
_ROUNDING = 2e-3
"""How far from 1 a row of printed probabilities may sum."""
_SMOOTHING, _FIRST_STATE_SMOOTHING = 0.1, 1.0
"""Default pseudocounts. Without them, whatever the data lack gets probability 0. First states get more,
since each sequence has only one.
"""


class Counts(NamedTuple):
    """Expected sufficient statistics. They add up across parts, and do not grow with the data."""

    log_likelihood: float
    tables: dict[str, Floats]
    emissions: Any
    """The family's statistics. A family that is not additive has one part, and gets its data and weights."""


@dataclasses.dataclass(frozen=True)
class Parameters:
    """Probabilities, and families. With `durations`, `transition` moves between segments and not frames."""

    emissions: Emissions
    initial: Floats | None = None
    transition: Floats | None = None
    stop: Floats | None = None
    durations: Durations | None = None
    censor: Censor | None = None
    stationary: bool = False
    """Whether `initial` follows from the other parameters."""

    @property
    def unset(self) -> list[str]:
        tables = [name for name in ("initial", "transition") if getattr(self, name) is None]
        families = {name: getattr(self, name) for name in FAMILIES}
        return tables + [name for name, x in families.items() if x is not None and not x.is_complete]

    @property
    def sizes(self) -> dict[str, int]:
        """The number of states, according to each parameter that is set."""
        tables = {name: len(x) for name in TABLES if (x := getattr(self, name)) is not None}
        families = {name: getattr(getattr(self, name), "n_states", None) for name in FAMILIES}
        return tables | {name: size for name, size in families.items() if size is not None}

    @property
    def moves(self) -> Floats:
        """`transition`, with `stop` as one more column, so that each row is a distribution."""
        assert self.transition is not None
        return self.transition if self.stop is None else np.column_stack([self.transition, self.stop])

    def without_durations(self) -> Parameters:
        """An HMM that allows the same moves between states."""
        transition = self.transition
        if transition is not None:
            transition = transition + 9 * np.eye(len(transition))
            transition /= transition.sum(axis=1, keepdims=True)
        return dataclasses.replace(self, transition=transition, durations=None, censor=None, stationary=False)

    @property
    def censors_left(self) -> bool:
        return self.censor in ("left", "both")

    def balanced(self) -> Parameters:
        """A copy with the stationary `initial` computed, if it is wanted and what it depends on is set."""
        if not self.stationary or {*self.unset} - {"initial", "emissions"}:
            return self
        return dataclasses.replace(self, initial=equilibrium.stationary(self.moves, self._lasting))

    @property
    def _lasting(self) -> Floats:
        """Each state's weight in the stationary `initial`: its mean duration if left-censored, or else 1."""
        if self.durations is not None and self.censors_left:
            return self.durations.mean
        return np.ones(len(self.moves))

    def logs(self) -> dict[str, Any]:
        """The log of every table but the emission, as keyword arguments of `chain` or `semi_markov`."""
        given = {"transition": self.transition, "initial": self.initial, "final": self.stop}
        with np.errstate(divide="ignore"):
            tables: dict[str, Any] = {name: np.log(x) for name, x in given.items() if x is not None}
        if self.durations is not None:
            tables["duration"], tables["tail"] = self.durations.tables()
        return tables

    def distribution(
        self, emission: Floats, lengths: Ids | None, names: list[Any] | None = None
    ) -> Segmented:
        scores: Any = emission if names is None else Labelled(emission, [None, names])
        if self.durations is None:
            return chain(scores, **self.logs(), lengths=lengths, space="log")
        return semi_markov(scores, **self.logs(), lengths=lengths, censor=self.censor, space="log")

    def emission(self, evidence: Evidence) -> Floats:
        tables = 1 if evidence.labels is None else 2
        require_memory(evidence.frames, 8 * tables * len(self.moves), "the densities of {} frames")
        emission = self.emissions.log_density(evidence.data)
        if evidence.labels is not None:
            labels = evidence.labels[:, None]
            emission = np.where((labels < 0) | (labels == np.arange(emission.shape[1])), emission, -np.inf)
        return emission

    def posterior(self, evidence: Evidence) -> Segmented:
        return self.distribution(self.emission(evidence), evidence.lengths)

    def refuse_far_frames(self, evidence: Evidence) -> None:
        """After a query has failed: names a frame whose density counts as 0 in every state, if any does."""
        if not isinstance(evidence.data, Columns):
            return
        for frame in np.flatnonzero(~(np.abs(self.emission(evidence).max(axis=1)) < -FORBIDDEN)).tolist():
            where, values, sequence = "", evidence.data.values[frame].tolist(), None
            if evidence.lengths is not None:
                own = int(np.searchsorted(evidence.lengths.cumsum(), frame, side="right"))
                sequence, frame = evidence.first + own, frame - int(evidence.lengths[:own].sum())
                where = f"in sequence {sequence}, "
            raise NoPathError(
                f"{where}X[{frame}] is {values}, so far from the states that its log density is below "
                f"{FORBIDDEN:g} or overflows; mark it as missing, or check its units",
                sequence,
                frame,
            ) from None

    def counts(self, evidence: Evidence, frozen: Collection[str]) -> Counts:
        try:
            with counting_from(evidence.first):
                found = self.posterior(evidence).marginals()
        except (InputError, NoPathError):
            self.refuse_far_frames(evidence)
            raise
        evidence.latest.append(found)
        tables = {name: getattr(found, name) for name in dir(found) if name in _COUNTED}
        if "emissions" in frozen:
            statistics = None
        elif is_additive(self.emissions):
            statistics = self.emissions.statistics(evidence.data, found.emission)
        else:
            statistics = evidence.data, found.emission
        return Counts(float(np.add.reduce(found.log_partition, axis=None)), tables, statistics)

    def updated(self, counts: Counts, frozen: Collection[str], smoothing: float | None) -> Parameters:
        assert self.initial is not None
        _, tables, statistics = counts
        new: dict[str, Any] = {}
        of_first, smoothing = _pseudocounts(smoothing)
        if "initial" not in frozen and not self.stationary:
            new["initial"] = _estimate(tables["initial"], self.initial, of_first)
        if "transition" not in frozen and self.stationary:
            moves = tables["transition"] + smoothing * (self.moves > 0)
            new["transition"] = equilibrium.stationary_transition(
                self.moves, moves, tables["initial"], self._lasting
            )
        elif "transition" not in frozen and self.stop is None:
            new["transition"] = _estimate(tables["transition"], self.moves, smoothing)
        elif "transition" not in frozen:
            moves = _estimate(np.column_stack([tables["transition"], tables["final"]]), self.moves, smoothing)
            new["transition"], new["stop"] = moves[:, :-1], moves[:, -1]
        if "emissions" not in frozen and is_additive(self.emissions):
            new["emissions"] = self.emissions.estimated(statistics, smoothing)
        elif "emissions" not in frozen:
            new["emissions"] = self.emissions.updated(statistics[0], statistics[1], smoothing)
        if "durations" not in frozen and self.durations is not None:
            new["durations"] = self._updated_durations(tables, new.get("transition", self.moves), smoothing)
        return Parameters(**vars(self) | new).balanced()

    def prior_change(self, other: Parameters, smoothing: float | None) -> float:
        """By how much `other` raises the log prior that smoothing stands for, in what is built in."""
        of_first, smoothing = _pseudocounts(smoothing)
        smoothed = [
            (0.0 if self.stationary else of_first, self.initial, other.initial),
            (smoothing, self.moves, other.moves),
        ]
        if type(self.emissions) in BUILT_IN.values() and isinstance(mine := self.emissions, Family):
            names = (name for name in mine.parameters if mine.domain_of(name).is_distribution)
            smoothed += [(smoothing, getattr(mine, x), getattr(other.emissions, x)) for x in names]
        change = sum(count * _log_ratio(new, old) for count, old, new in smoothed if count)
        if smoothing and type(self.durations) in BUILT_IN.values():
            change += smoothing * self.durations.prior_change(other.durations)  # type: ignore[union-attr]
        return change

    def _updated_durations(
        self, tables: dict[str, Floats], transition: Floats, smoothing: float
    ) -> Durations:
        assert self.durations is not None
        if not self.censors_left:
            return self.durations.updated(tables["duration"], tables.get("tail"), smoothing)
        firsts = starts = tables["initial"]
        if self.stationary:
            starts = firsts.sum() * equilibrium.stationary(transition, self._lasting)
        counts = np.column_stack([tables["duration"], tables.get("tail", np.zeros(len(firsts)))])
        return equilibrium.left_censored_durations(self.durations, counts, firsts, starts, smoothing)

    def checked(self, n_states: int | None) -> Parameters:
        """Validates the tables, and returns a copy in which they are arrays whose rows sum to exactly 1."""
        if isinstance(self.initial, str):
            return self._checked_as_stationary(n_states)
        arrays: dict[str, Any] = {
            name: _probabilities(name, x) for name in TABLES if (x := getattr(self, name)) is not None
        }
        new = Parameters(**vars(self) | arrays)
        sizes = new.sizes | ({} if n_states is None else {"n_states": n_states})
        if len(set(sizes.values())) > 1:
            each = ", ".join(f"{size} in {name}" for name, size in sizes.items())
            raise InputError(f"the parameters disagree on the number of states: {each}")
        if new.initial is not None:
            arrays["initial"] = new.initial / _totals("initial", new.initial, may_end=False)
        if new.transition is not None:
            name = "transition" if new.stop is None else "transition with stop"
            totals = _totals(name, new.moves, may_end=new.durations is not None)
            arrays["transition"] = new.transition / totals[:, None]
            if new.stop is not None:
                arrays["stop"] = new.stop / totals
        return Parameters(**vars(self) | arrays)

    def _checked_as_stationary(self, n_states: int | None) -> Parameters:
        if str(self.initial) != "stationary":
            raise InputError(f"initial is {self.initial!r}; it must be probabilities, 'stationary' or None")
        if self.stop is not None:
            raise InputError("initial is 'stationary', but with stop every sequence ends; leave one out")
        new = dataclasses.replace(self, initial=None, stationary=True).checked(n_states)
        if new.transition is not None:
            equilibrium.check_irreducible(new.transition)
        return new.balanced()


def _pseudocounts(smoothing: float | None) -> tuple[float, float]:
    """For the first state, and for all else."""
    return (_FIRST_STATE_SMOOTHING, _SMOOTHING) if smoothing is None else (smoothing, smoothing)


def _log_ratio(new: Any, old: Any) -> float:
    return float(logarithm(new[old > 0] / old[old > 0]).sum())


def _estimate(counts: Floats, old: Floats, smoothing: float) -> Floats:
    """Normalises smoothed counts. Zeros of `old` stay zero, and a row with no counts stays as it was."""
    if smoothing:
        counts = counts + smoothing * (old > 0)
    totals = counts.sum(axis=-1, keepdims=True)
    if np.count_nonzero(totals) == totals.size:
        return np.asarray(counts / totals)
    return np.asarray(np.divide(counts, totals, out=old.copy(), where=totals > 0))


def _probabilities(name: str, table: ArrayLike) -> Floats:
    array = float_copy(name, table)
    rank, wanted = (2, "(states, states)") if name == "transition" else (1, "(states,)")
    if array.ndim != rank or len(set(array.shape)) != 1:
        raise InputError(f"{name} has shape {array.shape}; it must be {wanted}")
    if array.size and not 0 <= array.item(array.argmin()) <= array.item(array.argmax()) <= 1 + _ROUNDING:
        wrong = ~((array >= 0) & (array <= 1 + _ROUNDING))
        place = np.argwhere(wrong)[0].tolist()
        raise InputError(
            f"{name}{place} is {array[wrong][0]}; it must be a probability, not a log or a count"
        )
    return array


def _totals(name: str, table: Floats, may_end: bool) -> Floats:
    """The row sums, checked to be near 1. With `may_end`, a row of zeros is a state that nothing follows."""
    totals: Floats = np.add.reduce(table, axis=-1)
    if may_end:
        totals = np.where(totals == 0, 1.0, totals)
    if np.count_nonzero(wrong := abs(totals - 1) > _ROUNDING):
        where = name if table.ndim == 1 else f"row {wrong.argmax()} of {name}"
        raise InputError(f"{where} sums to {np.ravel(totals)[wrong.argmax()]:g}; it must sum to 1")
    return totals
