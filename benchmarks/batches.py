"""Ragged batches and single small calls, on simulated and on real data."""

from collections.abc import Iterator

import numpy as np
from hmmlearn import _hmmc as hmmlearn
from hmmlearn.hmm import CategoricalHMM

import hyperdp as hd
from benchmarks import textbook
from benchmarks.agreement import race
from benchmarks.problems import Floats, data_folder, simulate
from benchmarks.timing import Row
from examples import sleep, tag


def ragged(
    work: str, emission: Floats, transition: Floats, initial: Floats, lengths: list[int]
) -> Iterator[Row]:
    first, moves, each = np.exp(initial), np.exp(transition), np.split(emission, np.cumsum(lengths)[:-1])
    peers = {
        "best path": {
            "hmmlearn": lambda: (np.concatenate([hmmlearn.viterbi(first, moves, x)[1] for x in each]),)
        }
    }
    counts = np.array(lengths)
    return race(work, lambda: hd.chain(emission, transition, initial, lengths=counts), peers, 4)


def small_call() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    peer, symbols = CategoricalHMM(5), rng.integers(20, size=(100, 1))
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (
        rng.dirichlet(np.ones(n), k) for n, k in [(5, None), (5, 5), (20, 5)]
    )
    initial, transition, by_symbol = (
        np.log(peer.startprob_),
        np.log(peer.transmat_),
        np.log(peer.emissionprob_.T),
    )
    peers = {"best path": {"hmmlearn's decode": lambda: peer.decode(symbols)[1:]}}
    return race(
        "One call, 100 × 5", lambda: hd.chain(by_symbol[symbols[:, 0]], transition, initial), peers, 4
    )


def real_data() -> Iterator[Row]:
    folder = data_folder()
    if folder is None:
        print("Skipped the real data: HYPERDP_DATA is not set.")
        return
    train, test = (
        tag.read(folder / f"ud_english_ewt/en_ewt-ud-{part}.conllu.gz") for part in ("train", "test")
    )
    tagger = tag.Tagger(train)
    emission = np.array([tagger.emission(word) for sentence in test for word, _ in sentence])
    work = f"English Web Treebank, {len(test):,} sentences"
    yield from ragged(work, emission, tagger.transition.copy(), tagger.initial, list(map(len, test)))

    (N, train), (_, test) = (
        sleep.read(folder / f"sleep_dod/dod_{part}.json.gz", "simplenet_1epoch") for part in "oh"
    )
    by_label, models = sleep.fit(train, N)
    nights, fitted = [by_label[night.classified] for night in test], models["duration model"].keywords
    duration = np.hstack(
        [fitted["duration"], fitted["duration"][:, -1:] + fitted["tail"][:, None] * np.arange(1, 211)]
    )
    # The classifier gives hard labels, so many paths tie: a little noise leaves one best.
    nights = [x + np.random.default_rng(0).normal(0, 1e-6, x.shape) for x in nights]
    tables = fitted["transition"], duration, fitted["initial"]

    def marginals() -> tuple[Floats, Floats]:
        found = [textbook.marginals(x, *tables) for x in nights]
        return np.concatenate([x[1] for x in found]), sum(x[2] for x in found)

    peers = {
        "best path": {
            "textbook": lambda: (np.concatenate([textbook.viterbi(x, *tables)[1] for x in nights]),)
        },
        "log Z": {"textbook": lambda: ([textbook.log_partition(x, *tables) for x in nights],)},
        "marginals": {"textbook": marginals},
    }
    packed, lengths = np.concatenate(nights), np.array(list(map(len, nights)))
    work = f"DOD-H sleep, {len(nights)} nights, D = {duration.shape[1]}"
    yield from race(work, lambda: hd.semi_markov(packed, *tables, lengths=lengths), peers, 2)


def table() -> Iterator[Row]:
    lengths = (1 + np.random.default_rng(0).negative_binomial(2, 0.15, 2_000)).tolist()
    yield from ragged("2,000 ragged sentences, 17 tags", *simulate(sum(lengths), 17)[1:4], lengths)
    yield from small_call()
    yield from real_data()
