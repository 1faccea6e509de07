"""Charts written as text, and what they mean in plain Python. Nothing here imports hyperdp.

    items x[n,m] root[]
    labels frame[n,m] move[m,m]
    vector v 2 0 1
    x[0,s] = leaf ; s 0:m
    repeat 1:n
      x[t,s] = x[t-1,p] move[p,s] | x[t-1-d,v(s)] ~frame[t-d,s] ; s 0:m ; p 0:m ; d 0:t,20
    root[] = x[n-1,s] ; s 0:m
    root root[]

`|` parts the clauses and `~` marks a running label. An axis runs from the greatest of its starts to the
least of its stops. The sizes are `n` and `m`, and the step is `t`.
"""

import collections
import functools
import math
import re
from typing import NamedTuple


class Invalid(Exception):
    pass


class TooLong(Exception):
    pass


class Ref(NamedTuple):
    grid: str
    index: list[str]
    is_running: bool


class Rule(NamedTuple):
    head: Ref
    clauses: list[list[Ref]] | None
    axes: dict[str, list[list[str]]]


class Edge(NamedTuple):
    tails: list[tuple]
    labels: list[tuple]
    running: list[tuple]


def refs(text):
    found = re.findall(r"(~?)(\w+)\[([^]]*)]", text)
    return [Ref(grid, index.split(",") if index else [], bool(tilde)) for tilde, grid, index in found]


def bounds(text):
    return [side.split(",") for side in text.split(":")]


@functools.cache
def compiled(expression):
    return compile(expression, expression, "eval")


def value(expression, names):
    return eval(compiled(expression), {}, names)


def span(limits, names):
    starts, stops = ([value(x, names) for x in side] for side in limits)
    return range(max(starts), min(stops))


def entry(vector, at):
    if not 0 <= at < len(vector):
        raise Invalid("a lookup is out of range")
    return vector[at]


class Written:
    def __init__(self, text):
        self.text, self.vectors, self.stages = text, {}, []
        for line in text.strip().splitlines():
            word, _, rest = line.partition(" ")
            if word in ("items", "labels"):
                setattr(self, word, {ref.grid: ref.index for ref in refs(rest)})
            elif word == "vector":
                name, *numbers = rest.split()
                self.vectors[name] = [*map(int, numbers)]
            elif word == "root":
                (self.root,) = refs(rest)
            elif word == "repeat":
                self.stages.append((bounds(rest), []))
            else:
                rule, *axes = line.split(";")
                head, body = rule.split("=")
                clauses = None if "leaf" in body else [*map(refs, body.split("|"))]
                self.stages += [(None, [])] * bool(word)
                limits = {name: bounds(x) for name, x in map(str.split, axes)}
                self.stages[-1][1].append(Rule(*refs(head), clauses, limits))

    def axes_in(self, rule, used, bound=()):
        """Those that the operands depend on, directly or through the bounds of another."""
        names = dict.fromkeys([*rule.axes, "n", "m", "t"], 0) | dict.fromkeys(
            self.vectors, lambda x: 1009 * x
        )
        expressions, found = [x for ref in used for x in ref.index], []
        for axis in reversed(rule.axes):
            if axis not in bound and any(value(x, names) != value(x, names | {axis: 1}) for x in expressions):
                found.insert(0, axis)
                expressions += [x for side in rule.axes[axis] for x in side]
        return found

    def shapes(self, n, m):
        grids = self.items | self.labels
        return {name: tuple(max(value(x, {"n": n, "m": m}), 0) for x in grids[name]) for name in grids}


class Evaluated:
    """Every edge at one size. Raises `Invalid`, or `TooLong` after `patience` points."""

    def __init__(self, chart, n, m, patience=3000):
        self.chart, self.shapes, self.patience = chart, chart.shapes(n, m), patience
        self.edges, self.heads = {}, {}
        self.names = names = {"n": n, "m": m} | {
            k: functools.partial(entry, x) for k, x in chart.vectors.items()
        }
        for steps, rules in chart.stages:
            axes = [self._axes(rule) for rule in rules]
            for step in self._points({"t": steps}, ["t"] * bool(steps and rules), names):
                for rule, mine in zip(rules, axes, strict=True):
                    self._set(rule, *mine, step)
        self.root = self._cell(chart.root, names)
        if self.root not in self.edges:
            raise Invalid("the root is never set")

    def _axes(self, rule):
        heads = self.chart.axes_in(rule, [rule.head])
        each = [self.chart.axes_in(rule, clause, heads) for clause in rule.clauses or []]
        for clause, axes in zip(rule.clauses or [], each, strict=True):
            if len(axes) > 1 and any(ref.is_running for ref in clause):
                raise Invalid("a running product has several axes")
        return heads, each

    def _points(self, limits, axes, names):
        self.patience -= 1
        if self.patience < 0:
            raise TooLong
        if not axes:
            yield names
        for number in span(limits[axes[0]], names) if axes else ():
            yield from self._points(limits, axes[1:], names | {axes[0]: number})

    def _cell(self, ref, names):
        index = tuple(value(x, names) for x in ref.index)
        if not all(0 <= x < extent for x, extent in zip(index, self.shapes[ref.grid], strict=True)):
            raise Invalid(f"{ref.grid}{index} is out of range")
        return ref.grid, index

    def _set(self, rule, head_axes, clause_axes, step):
        new = {}
        for names in self._points(rule.axes, head_axes, step | dict.fromkeys(rule.axes, 0)):
            head = self._cell(rule.head, names)
            if head in self.edges or head in new:
                raise Invalid(f"{head} is set twice")
            for clause, axes in zip(rule.clauses or [], clause_axes, strict=True):
                for ref in (ref for ref in clause if ref.is_running and axes):
                    from_zero = {axes[0]: [["0"], rule.axes[axes[0]][1]]}
                    for point in self._points(from_zero, axes, names):
                        self._cell(ref, point)
            new[head] = [Edge([], [], [])] * (rule.clauses is None) + [
                self._edge(rule, clause, axes, point)
                for clause, axes in zip(rule.clauses or [], clause_axes, strict=True)
                for point in self._points(rule.axes, axes, names)
            ]
        self.edges |= new
        self.heads[id(rule), step.get("t")] = list(new)

    def _edge(self, rule, clause, axes, names):
        edge = Edge([], [], [])
        for ref in clause:
            if ref.is_running and axes:
                first = min(span(rule.axes[axes[0]], names).start, 0)
                if names[axes[0]] - first > 500:
                    raise TooLong
                positions = range(first, names[axes[0]] + 1)
                edge.running.extend(self._cell(ref, names | {axes[0]: k}) for k in positions)
            else:
                (edge.tails if ref.grid in self.chart.items else edge.labels).append(self._cell(ref, names))
        if not all(tail in self.edges for tail in edge.tails):
            raise Invalid("a tail is used before it is set")
        return edge

    def inside(self, tables, add):
        """By item. `add` is `log_sum` or `greatest`."""
        chart = {}
        for head, edges in self.edges.items():
            chart[head] = add([score(edge, tables, chart) for edge in edges])
        return chart

    def marginals(self, tables):
        """The expected uses of each label."""
        chart, uses = self.inside(tables, log_sum), collections.defaultdict(float, {self.root: 1.0})
        for head in reversed(self.edges):
            for edge in self.edges[head] if chart[head] > -math.inf else ():
                share = uses[head] * math.exp(score(edge, tables, chart) - chart[head])
                for cell in edge.tails + edge.labels + edge.running:
                    uses[cell] += share
        return {cell: x for cell, x in uses.items() if cell[0] in self.chart.labels}


def score(edge, tables, chart):
    labels = sum(float(tables[grid][index]) for grid, index in edge.labels + edge.running)
    return labels + sum(chart[tail] for tail in edge.tails)


def greatest(scores):
    return max(scores, default=-math.inf)


def log_sum(scores):
    top = greatest(scores)
    return top if top == -math.inf else top + math.log(sum(math.exp(x - top) for x in scores))
