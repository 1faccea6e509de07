"""States a `Written` chart to the builder, and holds the verdict and the answers to the plain evaluator's."""

import contextlib
import itertools
import math
import re
from unittest import mock

import numpy as np

import hyperdp as hd
from hyperdp.passes.compile import timeline
from hyperdp.passes.runtime import schedule
from tests.passes.written import Evaluated, Invalid, TooLong, greatest, log_sum, span, value

SIZES = [*itertools.product([1, 2, 3, 4, 7], [1, 2, 3]), (1, 5), (21, 2)]
_ZERO = 0 * hd.Size("unused")
"""Added to an index, so that a negative number does not count from the end."""


def built(chart, n=None, m=None, *, by_arrays=False):
    """Sizes that are left out stay symbolic. `by_arrays` loops in Python, and passes arrays where it can."""
    names = {"n": n or hd.Length("n"), "m": m or hd.Size("m")}
    shapes = [
        {k: [value(x, names) for x in grid] for k, grid in g.items()} for g in (chart.items, chart.labels)
    ]
    # The sizes are read from two tables that no rule uses. Rows of 8 let stretches be short.
    sizes = {} if n else {"rows": (names["n"], 8), "columns": names["m"]}
    at, ids = hd.Items(**shapes[0]), hd.Labels(**sizes, **shapes[1])
    names |= {name: hd.Index(vector).__getitem__ for name, vector in chart.vectors.items()}
    c, plain = hd.ChartBuilder(at, ids), Evaluated(chart, n, m) if by_arrays else None

    def grid(name):
        return getattr(at if name in chart.items else ids, name)

    def cell(ref, names):
        return grid(ref.grid)[tuple(_ZERO + value(x, names) for x in ref.index)]

    def limits(sides, names):
        starts, stops = ([value(x, names) for x in side] for side in sides)
        return hd.greatest(*starts), hd.least(*stops)

    def state(rule, names):
        for name, sides in rule.axes.items():
            names = names | {name: hd.Axis(*limits(sides, names), name=name)}
        if rule.clauses is None:
            return c.init(cell(rule.head, names))
        tails = [[cell(x, names) for x in clause if x.grid in chart.items] for clause in rule.clauses]
        labels = [
            hd.product(
                *[
                    (hd.running if x.is_running else hd.product)(cell(x, names))
                    for x in clause
                    if x.grid in shapes[1]
                ]
            )
            for clause in rule.clauses
        ]
        return c.set(cell(rule.head, names), tails, labels)

    def as_arrays(rule, step):
        """False if the heads differ in their number of alternatives, or a product starts before them."""
        heads = plain.heads.get((id(rule), step), [])
        edges = [plain.edges[head] for head in heads]
        if len(rule.clauses or []) != 1 or len({*map(len, edges)}) != 1 or not edges[0]:
            return False
        if any(len(x.running) not in (0, k + 1) for row in edges for k, x in enumerate(row)):
            return False

        def numbers(cells):
            found = [[[int(grid(g)[index]) for g, index in cells(x)] for x in row] for row in edges]
            return np.moveaxis(np.array(found, np.int64), 2, 0)

        labels = hd.product(*numbers(lambda x: x.labels), *map(hd.running, numbers(lambda x: x.running[-1:])))
        c.set_t(np.array([int(grid(g)[x]) for g, x in heads]), *numbers(lambda x: x.tails), labels=labels)
        return True

    for steps, rules in chart.stages:
        if by_arrays:
            for t, rule in itertools.product(span(steps, plain.names) if steps and rules else [None], rules):
                if not as_arrays(rule, t):
                    state(rule, names | {"t": t})
            continue
        with c.repeat(*limits(steps, names)) if steps else contextlib.nullcontext() as t:
            for rule in rules:
                state(rule, names | {"t": t})
    return c.finish(root=cell(chart.root, names))


def is_valid(chart, n, m):
    """None if it takes too long to tell."""
    try:
        return bool(Evaluated(chart, n, m))
    except Invalid:
        return False
    except TooLong:
        return None


def accepted(chart, make, verdicts):
    """What `make` returns, or None if it is refused. It must be refused just if some verdict is False."""
    try:
        made = make()
    except hd.InputError as error:
        if re.search(r"too large|would take|vector of integers", str(error)) and re.search(
            r"\d{10}", chart.text
        ):
            return None
        if not isinstance(error, hd.ChartError) or all(verdicts):
            raise
        return None
    assert False not in verdicts, "an invalid chart was accepted"
    return made


def check_verdicts(chart, rng):
    """Returns the graph with sizes, if there is one, and the sizes at which it is valid."""
    valid = {sizes: is_valid(chart, *sizes) for sizes in SIZES}
    if None in valid.values():
        return None, []
    fixed = rng.choice(SIZES)
    accepted(chart, lambda: built(chart, *fixed), [valid[fixed]])
    larger = (is_valid(chart, k, k) for k in (9, 24))  # a chart may be valid only from some size up
    verdict = all(valid[k, k] for k in (1, 2, 3)) or next((x for x in larger if x is not False), False)
    graph = accepted(chart, lambda: built(chart), [verdict])
    bound = {
        (n, m): accepted(chart, lambda n=n, m=m: graph.bind(n=n, m=m), [valid[n, m]])
        for n, m in (SIZES if graph else [])
    }
    if bound.get(fixed):
        plain = Evaluated(chart, *fixed)
        looped = accepted(chart, lambda: built(chart, *fixed, by_arrays=True), [True])
        for other in filter(None, [bound[fixed], looped]):
            check_listing(other, plain)
    return graph, [sizes for sizes in bound if bound[sizes]]


def check_listing(graph, plain):
    cells = [graph.items.locate(item) for item in graph.node_labeling.tolist()]
    assert cells == list(plain.edges)
    found = [
        (
            cells[x.head.id],
            [cells[tail.id] for tail in x.tail],
            sorted(graph.labels.locate(k) for k in np.ravel(x.label) if k >= 0),
        )
        for x in graph.edges
    ]
    assert found == [
        (head, x.tails, sorted(x.labels + x.running)) for head in cells for x in plain.edges[head] if any(x)
    ]


def check_answers(chart, graph, lengths, m, seed=0):
    """On a padded batch, or one sequence if the graph is bound. Returns the model."""
    rng, shapes = np.random.default_rng(seed), chart.shapes(max(lengths), m)
    shapes = {name: shapes[name] for name in chart.labels}
    shapes |= {} if graph.is_bound else {"rows": (max(lengths), 8), "columns": (m,)}
    tables = {name: rng.normal(size=(len(lengths), *shape)) for name, shape in shapes.items()}
    for table in tables.values():
        table[rng.random(table.shape) < 0.1 / max(lengths)] = -math.inf
    model = hd.Distribution(graph, **tables, **({} if graph.is_bound else {"lengths": lengths}))
    totals, best = model.log_partition(), model.best(on_empty="skip")
    marginals = model.marginals(on_empty="skip")
    for k, n in enumerate(lengths):
        plain, own = Evaluated(chart, n, m, math.inf), {name: table[k] for name, table in tables.items()}
        np.testing.assert_allclose(totals[k], plain.inside(own, log_sum)[plain.root], atol=1e-9)
        top = -math.inf if best[k] is None else best[k].score
        np.testing.assert_allclose(top, plain.inside(own, greatest)[plain.root], atol=1e-9)
        expected = {name: np.zeros(shape) for name, shape in shapes.items()}
        for (name, index), uses in plain.marginals(own).items():
            expected[name][index] = uses
        for name, table in expected.items():
            np.testing.assert_allclose(getattr(marginals, name)[k], table, atol=1e-8, err_msg=name)
    return model


@contextlib.contextmanager
def by_short_stretches():
    def choose(batch, whole, _, query):
        return (query in ("total", "posteriors") and schedule.by_stretches(batch.graph, whole)) or whole

    with mock.patch.object(schedule, "_plan", choose), mock.patch.object(timeline, "_FLOATS_A_STRETCH", 1):
        yield
