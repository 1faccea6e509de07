"""Time in lanes: eight pieces of one long chain run side by side, one in each lane.

A piece starts from a guess some frames early, and a chain that forgets has the true weights by the piece's
first frame. Whether it did is not decided here: each piece reports both its ends, for `runtime/pieces.py`.

A piece from frame `start` makes the moves into the frames start .. start + length - 1. It settles the
states, or the marginals, of the frames before those.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Iterator, Sequence

from hyperdp import jit
from hyperdp.jit.memory import Kind
from hyperdp.passes.kernels.methods.packed_matrix import total_of
from hyperdp.semirings import scaled
from hyperdp.semirings.builtin import FORBIDDEN, LARGE, unmasked

LEAST_MOVE = 2.0**-60
"""Sums need each transition to be at least this part of the largest. What underflows then cannot matter."""

LEAST_TOTAL = 2.0**-800
"""A smaller total of a frame's weights may have lost digits."""

_STEPS_A_RESCALING = 4

Vectors = Sequence[jit.Value]
"""One for each state."""


class Argument(enum.IntEnum):
    """The first array of a kernel. All but `FRAMES` are addresses."""

    FRAMES = 0
    EMISSION = enum.auto()
    TABLES = enum.auto()  # the weights at frame 0, then the final weights, then the transition by rows
    BUNDLES = enum.auto()
    REPORTS = enum.auto()
    OUT = enum.auto()
    SCRATCH = enum.auto()


class Bundle(enum.IntEnum):
    """The columns of a row that describes eight pieces. It begins with the start of each."""

    LENGTH = jit.LANES
    WARM_UP = enum.auto()


class Report(enum.IntEnum):
    """The first rows of a bundle's report, which has a column for each piece. The rows of `End` follow."""

    SMALL_TOPS = 0  # the sum of the frames' highest scores, which are taken out of the weights
    LARGE_TOPS = enum.auto()  # the same for those beyond `LARGE`
    LARGE_REST = enum.auto()  # the rounding error of that sum
    SIZE = enum.auto()  # the sum of their magnitudes; NaN if a score is invalid, or a frame forbidden
    EXPONENT = enum.auto()  # of the powers of two that rescaling took out
    LEAST = enum.auto()  # the least total of a frame, or the least margin of a choice on the best path
    LAST_MARGIN = enum.auto()  # of the choice of the state at the piece's last frame


class End(enum.IntEnum):
    """Groups of a row for each state. Backward, a best path has its state in each row."""

    FORWARD_ENTRY = 0
    FORWARD_EXIT = enum.auto()
    BACKWARD_ENTRY = enum.auto()
    BACKWARD_EXIT = enum.auto()
    MOVES = enum.auto()  # a group for each source: expected counts, over the weight of the move


def rows_of_report(states: int) -> int:
    return len(Report) + (End.MOVES + states) * states


def sums(arguments: jit.Pointer, chosen: jit.Pointer, states: int, kind: Kind, has_marginals: bool) -> None:
    """The scaled forward-backward algorithm. `chosen` holds a count, and then that many bundles' numbers."""
    for pieces in _bundles(arguments, chosen, states):
        pieces.load(kind, is_log=False, looks_ahead=has_marginals)
        least = jit.Variable([1.0], jit.LANES)
        _sum_forward(pieces, least, has_marginals)
        if has_marginals:
            _sum_backward(pieces, least)
        pieces.report(Report.LEAST, least.get())


def best(arguments: jit.Pointer, chosen: jit.Pointer, states: int, kind: Kind) -> None:
    """Viterbi's algorithm. The backtrace of a piece starts beyond its end, from any state."""
    for pieces in _bundles(arguments, chosen, states):
        pieces.load(kind, is_log=True, looks_ahead=True)
        _best_forward(pieces)
        _trace(pieces)


def _bundles(arguments: jit.Pointer, chosen: jit.Pointer, states: int) -> Iterator[_Pieces]:
    with jit.denormals_as_zero(), jit.loop(0, chosen[0]) as k:
        yield _Pieces(arguments, chosen[k + 1], states)


class _Pieces:
    """One bundle. Step i is frame start + i in each lane, and the steps below 0 are the warm-up."""

    def __init__(self, arguments: jit.Pointer, number: jit.Value, states: int) -> None:
        self._arguments, self.states = arguments, states
        row = jit.Pointer(arguments[Argument.BUNDLES], "i64") + number * (Bundle.WARM_UP + 1)
        self._starts = [row[lane] for lane in range(jit.LANES)]
        self.length, self.warm_up, self.frames = (
            row[Bundle.LENGTH],
            row[Bundle.WARM_UP],
            arguments[Argument.FRAMES],
        )
        self._tables = jit.Pointer(arguments[Argument.TABLES])
        self._report = jit.Pointer(arguments[Argument.REPORTS]) + number * (
            rows_of_report(states) * jit.LANES
        )
        self._scratch = jit.Pointer(arguments[Argument.SCRATCH])

    def frame(self, step: jit.Operand) -> jit.Value:
        return jit.from_lanes(self._starts) + step

    def first(self) -> Vectors:
        return self._tables.vectors(self.states, 1)

    def final(self) -> Vectors:
        return self._tables.vectors(self.states, 1, self.states)

    def move(self, source: int, target: int) -> jit.Value:
        return self._tables[(2 + source) * self.states + target]

    def emission(self, step: jit.Value) -> Vectors:
        return self._row(step, 0).vectors(self.states, jit.LANES)

    def before(self, step: jit.Value) -> Vectors:
        """The forward weights of the frame before this step's."""
        return self._row(step, 1).vectors(self.states, jit.LANES)

    def keep_before(self, step: jit.Value, weights: Vectors) -> None:
        self._row(step, 1).store_vectors(weights, jit.LANES)

    def report(self, row: int, values: Vectors) -> None:
        self._report.store_vectors(values, jit.LANES, row)

    def report_end(self, end: End, values: Vectors) -> None:
        self.report(len(Report) + end * self.states, values)

    def settle(self, step: jit.Value, values: Vectors, kind: Kind) -> None:
        """Write the results of the frame before this step's."""
        out = jit.Pointer(self._arguments.fixed(Argument.OUT), kind)
        for lane, start in enumerate(self._starts):
            (out + (start + step - 1) * len(values)).store_vectors([x.lane(lane) for x in values], 1)

    def load(self, kind: Kind, is_log: bool, looks_ahead: bool) -> None:
        """Copy the emissions into lanes, each frame relative to its highest score."""
        table, tops = (
            jit.Pointer(self._arguments[Argument.EMISSION], kind),
            jit.Variable([0.0] * 4, jit.LANES),
        )
        with jit.loop(-self.warm_up, self.length + self.warm_up * int(looks_ahead)) as step:
            frames = (jit.minimum(jit.maximum(start + step, 0), self.frames - 1) for start in self._starts)
            rows = [(table + frame * self.states).vectors(self.states, 1) for frame in frames]
            scores = [jit.from_lanes(column) for column in zip(*rows, strict=True)]
            top = functools.reduce(jit.maximum, scores)
            with jit.when((step >= 0) & (step < self.length), likely=True):
                _add_top(tops, top, scores)
            relative = [unmasked(x) - top if is_log else scaled.exp_of_negative(x - top) for x in scores]
            self._row(step, 0).store_vectors(relative, jit.LANES)
        self.report(Report.SMALL_TOPS, tops.get())

    def _row(self, step: jit.Value, half: int) -> jit.Pointer:
        steps = self.warm_up + half * (self.length + 2 * self.warm_up)
        return self._scratch + (step + steps) * (self.states * jit.LANES)


def _add_top(tops: jit.Variable, top: jit.Value, scores: Vectors) -> None:
    small, large, rest, size = tops.get()
    is_usual = (abs(top) <= LARGE) & (total_of([*scores]) < math.inf)  # a NaN spoils the total
    with jit.otherwise(jit.any_lane(~is_usual), likely=False) as (carefully, quickly):
        with carefully:
            mine = jit.select(is_usual, 0.0, top)
            total = large + mine
            error = (large - (total - (total - large))) + (mine - (total - large))
            is_valid = (abs(top) < -FORBIDDEN / 16) & (total_of([*scores]) < math.inf)
            tops.set(
                [small + (top - mine), total, rest + error, jit.select(is_valid, size + abs(top), math.nan)]
            )
        with quickly:
            tops.set([small + top, large, rest, size + abs(top)])


def _forward(pieces: _Pieces, weights: jit.Variable, stop: jit.Value) -> Iterator[jit.Value]:
    """Loop over the steps. The body advances the weights, which at frame 0 are the true ones."""
    with jit.loop(-pieces.warm_up, stop) as step:
        with jit.when(step.equals(0), likely=False):
            pieces.report_end(End.FORWARD_ENTRY, weights.get())
        yield step
        with jit.when(step < 0, likely=False):
            _replace(weights, pieces.frame(step) <= 0, pieces.first())
        with jit.when(step.equals(pieces.length - 1), likely=False):
            pieces.report_end(End.FORWARD_EXIT, weights.get())


def _replace(variable: jit.Variable, where: jit.Value, values: Vectors) -> None:
    variable.set([jit.select(where, new, old) for new, old in zip(values, variable.get(), strict=True)])


def _rescale(weights: jit.Variable, least: jit.Variable) -> jit.Value:
    """Divide by a power of two near the total, and return its exponent."""
    total = total_of([*weights.get()])
    least.value = jit.minimum(total, least.value)
    exponent = jit.split(total)[1]
    factor = jit.scale(jit.constant(1.0), -exponent)
    weights.set([x * factor for x in weights.get()])
    return exponent


def _sum_forward(pieces: _Pieces, least: jit.Variable, keeps: bool) -> None:
    states = range(pieces.states)
    weights, exponent = jit.Variable([1.0] * len(states), jit.LANES), jit.Variable([0.0], jit.LANES)
    for step in _forward(pieces, weights, pieces.length):
        with jit.when((step & _STEPS_A_RESCALING - 1).equals(0)):
            exponent.value = jit.select(step > 0, exponent.value, 0.0) + _rescale(weights, least)
        before, seen = weights.get(), pieces.emission(step)
        if keeps:
            pieces.keep_before(step, before)
        weights.set([total_of([before[r] * pieces.move(r, s) for r in states]) * seen[s] for s in states])
    pieces.report(Report.EXPONENT, exponent.get())


def _sum_backward(pieces: _Pieces, least: jit.Variable) -> None:
    states = range(pieces.states)
    weights, counts = (
        jit.Variable([x] * n, jit.LANES) for x, n in ((1.0, len(states)), (0.0, len(states) ** 2))
    )
    with jit.countdown(0, pieces.length + pieces.warm_up) as step:
        with jit.when(step >= pieces.length - 1, likely=False):
            _replace(weights, pieces.frame(step) >= pieces.frames - 1, pieces.final())
            pieces.report_end(End.BACKWARD_EXIT, weights.get())
        with jit.when((step & _STEPS_A_RESCALING - 1).equals(0)):
            _rescale(weights, least)
        ahead = [x * seen for x, seen in zip(weights.get(), pieces.emission(step), strict=True)]
        weights.set(after := [total_of([ahead[s] * pieces.move(r, s) for s in states]) for r in states])
        with jit.when(step < pieces.length, likely=True):
            before = pieces.before(step)
            total = total_of([x * y for x, y in zip(before, after, strict=True)])
            least.value, rate = jit.minimum(total, least.value), 1.0 / total
            shares = [x * rate for x in before]
            moves = (share * x for share in shares for x in ahead)
            counts.set([count + move for count, move in zip(counts.get(), moves, strict=True)])
            pieces.settle(step, [jit.minimum(x * y, 1.0) for x, y in zip(shares, after, strict=True)], "f64")
    pieces.report_end(End.BACKWARD_ENTRY, weights.get())
    pieces.report_end(End.MOVES, counts.get())


def _best_forward(pieces: _Pieces) -> None:
    states, weights = range(pieces.states), jit.Variable([0.0] * pieces.states, jit.LANES)
    for step in _forward(pieces, weights, pieces.length + pieces.warm_up):
        before, seen = weights.get(), pieces.emission(step)
        pieces.keep_before(step, before)
        weights.set([_highest([before[r] + pieces.move(r, s) for r in states]) + seen[s] for s in states])


def _highest(values: Vectors) -> jit.Value:
    half = len(values) // 2
    return jit.maximum(_highest(values[:half]), _highest(values[half:])) if half else values[0]


def _trace(pieces: _Pieces) -> None:
    states, state = range(pieces.states), jit.Variable([0], jit.LANES)
    least = jit.Variable([math.inf], jit.LANES)
    with jit.countdown(0, pieces.length + pieces.warm_up) as step:
        moves = jit.Variable([pieces.move(r, 0) for r in states], jit.LANES)
        for s in states[1:]:
            _replace(moves, state.value.equals(s), [pieces.move(r, s) for r in states])
        with jit.when(step >= pieces.length, likely=False):
            _replace(moves, pieces.frame(step) >= pieces.frames, pieces.final())
        state.value, margin = _choice([x + y for x, y in zip(pieces.before(step), moves.get(), strict=True)])
        with jit.when(step.equals(pieces.length), likely=False):
            pieces.report_end(End.BACKWARD_EXIT, [state.value.to_float()] * len(states))
            pieces.report(Report.LAST_MARGIN, [margin])
        with jit.when(step < pieces.length, likely=True):
            least.value = jit.minimum(margin, least.value)
            pieces.settle(step, state.get(), "i64")
    pieces.report_end(End.BACKWARD_ENTRY, [state.value.to_float()] * len(states))
    pieces.report(Report.LEAST, least.get())


def _choice(values: Vectors) -> tuple[jit.Value, jit.Value]:
    """The position of the highest value, and its lead over the next."""
    chosen, highest, second = jit.constant(0), values[0], jit.constant(-math.inf)
    for k, value in enumerate(values[1:], 1):
        chosen, second = (
            jit.select(value > highest, k, chosen),
            jit.maximum(jit.minimum(value, highest), second),
        )
        highest = jit.maximum(value, highest)
    return chosen, highest - second
