"""Random charts, stated both to the builder and as plain lists, and their enumeration in plain Python."""

import functools
import itertools
import math
import operator
from typing import NamedTuple

import numpy as np

import hyperdp as hd


class Algebra(NamedTuple):
    ring: hd.Semiring
    zero: object
    one: object
    plus: object
    times: object
    draw: object

    def sum(self, values):
        return functools.reduce(self.plus, values, self.zero)

    def product(self, values):
        return functools.reduce(self.times, values, self.one)


def _with_zeros(zero, draw):
    return lambda rng, n: np.where(rng.random(n) < 0.1, zero, draw(rng, n))


def _pair_plus(x, y):
    return x[0] + y[0], x[1] + y[1]


def _pair_times(x, y):
    return x[0] * y[0], x[0] * y[1] + x[1] * y[0]


Expectation = hd.Semiring("Expectation", zero=(0.0, 0.0), one=(1.0, 0.0), plus=_pair_plus, times=_pair_times)
Widest = hd.Semiring("Widest", zero=0.0, one=math.inf, plus=max, times=min, selective=True)

_scores = _with_zeros(-math.inf, lambda rng, n: rng.normal(size=n))
_positive = _with_zeros(0.0, lambda rng, n: rng.random(n) + 0.1)
_costs = _with_zeros(math.inf, lambda rng, n: rng.normal(size=n))
ALGEBRAS = [
    Algebra(hd.LogViterbi, -math.inf, 0.0, max, operator.add, _scores),
    Algebra(hd.Log, -math.inf, 0.0, np.logaddexp, operator.add, _scores),
    Algebra(hd.Viterbi, 0.0, 1.0, max, operator.mul, _positive),
    Algebra(
        hd.Real, 0.0, 1.0, operator.add, operator.mul, _with_zeros(0.0, lambda rng, n: rng.normal(size=n))
    ),
    Algebra(hd.Tropical, math.inf, 0.0, min, operator.add, _costs),
    Algebra(hd.MinMax, math.inf, -math.inf, min, max, _costs),
    Algebra(hd.Boolean, False, True, operator.or_, operator.and_, lambda rng, n: rng.random(n) < 0.8),
    Algebra(hd.Counting, 0, 1, operator.add, operator.mul, lambda rng, n: rng.integers(0, 10**5, n)),
    Algebra(Expectation, (0.0, 0.0), (1.0, 0.0), _pair_plus, _pair_times, lambda rng, n: rng.random((n, 2))),
    Algebra(Widest, 0.0, math.inf, max, min, _positive),
]


class Plain:
    """A builder that also keeps every edge as (head, tails, labels), by item id."""

    def __init__(self, items, labels):
        self.builder = hd.ChartBuilder(items, labels)
        self.nodes, self.leaves, self.edges = [], set(), []

    def init(self, items):
        self.builder.init(items)
        self.nodes += np.ravel(items).tolist()
        self.leaves |= set(np.ravel(items).tolist())

    def set_t(self, item, *tails, plain=(), running=()):
        factors = [*plain, *map(hd.running, running)]
        self.builder.set_t(item, *tails, labels=factors[0] if len(factors) == 1 else hd.product(*factors))
        heads = np.asarray(item)
        heads, *columns = np.broadcast_arrays(heads[..., None], *map(np.asarray, (*tails, *plain, *running)))
        for index in np.ndindex(heads.shape[:-1]):
            rows = [column[index].tolist() for column in columns]
            self.nodes.append(int(heads[index][0]))
            for j in range(heads.shape[-1]):
                labels = [row[j] for row in rows[len(tails) : len(tails) + len(plain)]]
                labels += [x for row in rows[len(tails) + len(plain) :] for x in row[: j + 1]]
                self._edge(self.nodes[-1], [row[j] for row in rows[: len(tails)]], labels)

    def set(self, item, tails, labels):
        self.builder.set(item, tails, labels)
        self.nodes.append(int(item))
        for tail, label in zip(tails, labels, strict=True):
            self._edge(int(item), tail, [label])

    def _edge(self, head, tails, labels):
        if -1 not in tails:
            self.edges.append((head, tuple(tails), tuple(label for label in labels if label != -1)))

    def derivations(self, item):
        """Each as a list of edge ids, an edge once for each use."""
        if item in self.leaves:
            return [[]]
        return [
            [number, *itertools.chain(*parts)]
            for number, (head, tails, _) in enumerate(self.edges)
            if head == item
            for parts in itertools.product(*map(self.derivations, tails))
        ]

    def count(self):
        counts = dict.fromkeys(self.nodes, 0) | dict.fromkeys(self.leaves, 1)
        for head, tails, _ in self.edges:
            counts[head] += math.prod(counts[tail] for tail in tails)
        return max(counts.values())

    def contexts(self, item, hole):
        """The derivations of `item` with one use of `hole` left underived."""
        found = [[]] if item == hole else []
        for number, (head, tails, _) in enumerate(self.edges):
            for k in range(len(tails) if head == item else 0):
                parts = [
                    self.contexts(x, hole) if j == k else self.derivations(x) for j, x in enumerate(tails)
                ]
                found += [[number, *itertools.chain(*choice)] for choice in itertools.product(*parts)]
        return found


LABELS = 60


def irregular(rng):
    """Items set one by one and in arrays, with gaps in their ids, mixed arities, -1 and running labels."""
    ids = (rng.permutation(40)[:12] * 3).tolist()
    chart = Plain(np.array(ids), np.arange(LABELS))
    chart.init([ids.pop(), ids.pop()])

    def tails(*shape):
        return np.where(rng.random(shape) < 0.1, -1, rng.choice(chart.nodes, shape))

    def labels(*shape):
        return rng.integers(-1, LABELS, shape)

    while len(ids) > 2:
        kind, count = rng.integers(5), rng.integers(1, 4)
        if kind == 0:
            chart.set(
                ids.pop(), [tails(rng.integers(3)).tolist() for _ in range(count)], labels(count).tolist()
            )
        elif kind == 1:
            chart.set_t(ids.pop(), tails(count), tails(count), plain=[labels(count)])
        elif kind == 2:
            chart.set_t(ids.pop(), tails(count), plain=[labels(count)], running=[labels(count)])
        elif kind == 3:
            chart.set_t(
                np.array([ids.pop(), ids.pop()]), tails(2, count), plain=[labels(1, count), labels(2, 1)]
            )
        else:
            chart.init(ids.pop())
    chart.set_t(ids.pop(), np.array(chart.nodes[-3:]), plain=[labels(3)])
    return chart


def regular(rng):
    """A Python loop over strided views: reversed, transposed and broadcast, with a running product."""
    steps, width = 4, int(rng.choice([2, 3]))
    ids = hd.Labels(a=(steps, 3), b=(3, 3), c=(LABELS - 9 - 3 * steps,))
    at = hd.Items(x=(steps, width), y=(width, steps), root=())
    chart = Plain(at, ids)
    chart.init(at.x[0])
    direction = int(rng.choice([1, -1]))
    for t in range(1, steps):
        d = min(t, 2)
        run = ids.a[t::-1, :width][:d].T
        chart.set_t(at.y[:, t], at.x[t - 1 :: -1][:d].T, plain=[ids.b[:width, :d]], running=[run])
        both = [at.y[::direction, t][None, :2], *([at.x[0][:, None]] if direction < 0 else [])]
        chart.set_t(at.x[t], *both, plain=[ids.b[:2, :width].T, ids.c[t : t + 2 * width : 2, None]])
    chart.set_t(at.root, at.x[-1], plain=[ids.c[:width]])
    return chart


def small(make, seed):
    rng = np.random.default_rng(seed)
    return next(chart for chart in iter(lambda: make(rng), None) if chart.count() < 400), rng
