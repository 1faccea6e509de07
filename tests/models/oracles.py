"""Brute-force enumeration of each model's structures. Nothing here imports hyperdp.

Scores are summed as fractions, so the answers stay exact however large the entries are.
"""

import functools
import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

FORBIDDEN = -1e15
# Tails in the tests are -0.1 or steeper, so what lies beyond this many frames is below rounding.
LONGEST_STAY = 600


class Factor(NamedTuple):
    """A log weight, and its derivative as (table, index, amount) triples."""

    score: float
    uses: list


class Enumeration:
    """A distribution written out: every structure with a finite score, in the order that breaks ties."""

    def __init__(self, tables, factors_by_structure):
        self.shapes = {name: np.shape(table) for name, table in tables.items()}
        self.factors = factors_by_structure
        self.forbidden, self.scores = [], {}
        for structure, factors in factors_by_structure.items():
            if all(factor.score > FORBIDDEN for factor in factors):
                self.scores[structure] = sum(Fraction(factor.score) for factor in factors)
            else:
                self.forbidden.append(structure)
        self.best = max(self.scores, key=self.scores.get, default=None)

    @property
    def best_score(self):
        return float(self.scores[self.best])

    @functools.cached_property
    def _log_mass_over_best(self):
        return math.log(math.fsum(math.exp(s - self.scores[self.best]) for s in self.scores.values()))

    @property
    def log_partition(self):
        return self.best_score + self._log_mass_over_best if self.scores else -math.inf

    def log_prob(self, structure):
        if structure not in self.scores:
            return -math.inf
        return float(self.scores[structure] - self.scores[self.best]) - self._log_mass_over_best

    @functools.cached_property
    def marginals(self):
        expected = {name: np.zeros(shape) for name, shape in self.shapes.items()}
        for structure in self.scores:
            probability = math.exp(self.log_prob(structure))
            for factor in self.factors[structure]:
                for name, index, amount in factor.uses:
                    expected[name][index] += probability * amount
        return expected


def entry(tables, name, *index):
    return Factor(float(tables[name][index]), [(name, index, 1.0)])


def at_frame(tables, name, frame):
    """The leading index of a table that may have an entry for each frame."""
    return (frame % len(tables[name]),) * (tables[name].ndim - 2)


def path_factors(tables, states, visits, starts):
    """What chains and duration models share: an emission a frame, and a move between each two visits."""
    if not states:
        return []
    return [
        entry(tables, "initial", visits[0]),
        *(entry(tables, "emission", t, state) for t, state in enumerate(states)),
        *(
            entry(tables, "transition", *at_frame(tables, "transition", t), *move)
            for t, move in zip(starts[1:], itertools.pairwise(visits), strict=True)
        ),
        entry(tables, "final", visits[-1]),
    ]


def with_boundaries(tables):
    N = np.shape(tables["emission"])[-1]
    tables = {"initial": np.zeros(N), "final": np.zeros(N), **tables}
    return {name: np.asarray(table, float) for name, table in tables.items() if table is not None}


def enumerate_chain(**tables):
    """Structures are tuples of states."""
    tables = with_boundaries(tables)
    T, N = tables["emission"].shape
    paths = sorted(itertools.product(range(N), repeat=T), key=lambda path: path[::-1])
    return Enumeration(tables, {path: path_factors(tables, path, path, range(T)) for path in paths})


def segmentations(T, N):
    """Every tuple of (state, length) over T frames: the lowest last state first, then its shortest stay."""
    if T == 0:
        yield ()
    for state, length in itertools.product(range(N), range(1, T + 1)):
        for before in segmentations(T - length, N):
            yield (*before, (state, length))


def states_of(segmentation):
    return tuple(state for state, length in segmentation for _ in range(length))


def stay(tables, start, state, length):
    """The duration factor of a stay whose whole length is known."""
    D, row = tables["duration"].shape[-1], (*at_frame(tables, "duration", start), state)
    if length <= D:
        return entry(tables, "duration", *row, length - 1)
    if "tail" not in tables:
        return Factor(-math.inf, [])
    score = tables["duration"][*row, -1] + (length - D) * tables["tail"][state]
    return Factor(score, [("duration", (*row, D - 1), 1.0), ("tail", state, length - D)])


def sum_of_stays(tables, start, state, ways):
    """The sum over all lengths of a stay's weight, each counted `ways(length)` times."""
    terms = [(ways(length), stay(tables, start, state, length)) for length in range(1, LONGEST_STAY)]
    terms = [(count, factor) for count, factor in terms if count > 0 and factor.score > FORBIDDEN]
    if not terms:
        return Factor(-math.inf, [])
    top = max(factor.score for _, factor in terms)
    weights = [count * math.exp(factor.score - top) for count, factor in terms]
    total, uses = math.fsum(weights), {}
    for weight, (_, factor) in zip(weights, terms, strict=True):
        for name, index, amount in factor.uses:
            uses[name, index] = uses.get((name, index), 0.0) + amount * weight / total
    return Factor(top + math.log(total), [(*key, amount) for key, amount in uses.items()])


def duration_factors(tables, start, state, seen, open_left, open_right):
    if not (open_left or open_right):
        return [stay(tables, start, state, seen)]
    # Open at both ends, a stay can share its unseen frames between them in any way.
    both = open_left and open_right
    factors = [
        sum_of_stays(tables, start, state, lambda length: length - seen + 1 if both else length >= seen)
    ]
    if open_left and factors[0].score > FORBIDDEN:
        moment = sum_of_stays(tables, start, state, lambda length: length)
        factors.append(Factor(-moment.score, [(name, index, -amount) for name, index, amount in moment.uses]))
        factors.append(sum_of_stays(tables, start, state, lambda length: 1))
    return factors


def enumerate_semi_markov(censor=None, **tables):
    """Structures are tuples of (state, length)."""
    tables = with_boundaries(tables)
    durations = functools.cache(functools.partial(duration_factors, tables))
    structures = {}
    for segments in segmentations(*tables["emission"].shape):
        starts = [0, *itertools.accumulate(length for _, length in segments)][:-1]
        factors = path_factors(tables, states_of(segments), [state for state, _ in segments], starts)
        for i, (state, length) in enumerate(segments):
            open_left = i == 0 and censor in ("left", "both")
            open_right = i == len(segments) - 1 and censor in ("right", "both")
            factors += durations(
                starts[i] * (tables["duration"].ndim > 2), state, length, open_left, open_right
            )
        structures[segments] = factors
    return Enumeration(tables, structures)
