"""The other queries, beside the pass that each builds on."""

from collections.abc import Iterator
from functools import partial

import hyperdp as hd
from benchmarks.problems import simulate
from benchmarks.timing import Row, compare


def table() -> Iterator[Row]:
    for size in (10_000, 4), (10_000, 17), (10_000, 64), (10_000, 8, 100):
        name, emission, transition, initial, duration = simulate(*size)
        tables = (
            (emission, transition, initial) if duration is None else (emission, transition, duration, initial)
        )
        model = partial(hd.chain if duration is None else hd.semi_markov, *tables)

        def best(model: partial = model) -> object:
            return model().best()

        assert model().kbest(2)[0].score == best().score
        row = compare(
            name, "top 100", lambda model=model: model().kbest(100), {"best": best}, 1, at_most=True
        )
        yield row._replace(peer="5 × best path + 20 ms", theirs=5 * row.theirs + 20)
        others = {"entropy": lambda x: x.entropy(), "10 samples": lambda x: x.sample(10, seed=0)}
        for query, ask in (others | {"max-marginals": lambda x: x.max_marginals()}).items():
            ours, marginals = (
                (lambda ask=ask, model=model: ask(model())),
                lambda model=model: model().marginals(),
            )
            ours(), marginals()
            yield compare(name, query, ours, {"marginals": marginals}, None, at_most=True)
