"""One small case of each model, as a function of its tables, for the tests of the bridges."""

import numpy as np

import hyperdp as hd
from tests.models.test_workers import own

CHAIN, DURATIONS = [(4, 3), (3, 3), (3,), (3,)], [(5, 2), (2, 2), (2, 3)]


def with_tail(censor, **options):
    return lambda e, a, d, tail: hd.semi_markov(e, a, d, tail=-0.2 - tail**2, censor=censor, **options)


MODELS = {
    "chain": (hd.chain, CHAIN),
    "probabilities": (lambda *x: hd.chain(*(0.1 + t**2 for t in x), space="probability"), CHAIN),
    "batch": (lambda *x: hd.chain(*x, lengths=[3, 2, 2]), [(3, 3, 2), (2, 2), (3, 2)]),
    "packed": (lambda *x: hd.chain(*x, lengths=[3, 0, 2]), [(5, 2), (5, 2, 2)]),
    "durations": (hd.semi_markov, DURATIONS),
    "long durations": (hd.semi_markov, [(30, 2), (2, 2), (2, 20)]),
    "censored": (with_tail("both"), [*DURATIONS, (2,)]),
    "censored by frame": (with_tail("right", lengths=[4, 3]), [(2, 4, 2), (2, 2), (2, 4, 2, 2), (2,)]),
    "constrained": (
        lambda *x: hd.constrain(with_tail("right")(*x), hd.Automaton.at_most(2)),
        [*DURATIONS, (2,)],
    ),
    "constrained probabilities": (
        lambda *x: hd.constrain(
            hd.semi_markov(*(0.1 + t**2 for t in x), censor="both", space="probability"),
            hd.Automaton.at_most(2),
        ),
        DURATIONS,
    ),
    "an order each": (
        lambda *x: hd.constrain(
            with_tail("right", lengths=[4, 3])(*x),
            [hd.Automaton.order([1, 0, 1]), hd.Automaton.order([0, 1])],
        ),
        [(2, 4, 2), (2, 2), (2, 4, 2, 2), (2,)],
    ),
    "labelled": (lambda arc: hd.eisner(arc, labelled=True), [(4, 4, 2)]),
    "cky": (hd.cky, [(3, 3, 2)]),
    "eisner": (lambda arc: hd.eisner(arc, lengths=[3, 2]), [(2, 4, 4)]),
    "pcfg": (hd.pcfg, [(2, 4, 4), (4, 2), (2,)]),
    "alignment": (lambda x, gap, extend: hd.alignment(x, gap=gap, extend=extend), [(3, 4), (), (2,)]),
    "ctc": (lambda emission: hd.ctc(emission, [1, 1, 2]), [(6, 3)]),
    "own chart": (lambda e: own(e=e), [(2, 3, 2)]),
}


def tables_of(name):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in MODELS[name][1]]
