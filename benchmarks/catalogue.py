"""The public calls, by subject. Each subject's work is in proportion to `scale`; the sizes are odd ones."""

import pickle
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import hyperdp as hd
from benchmarks.charts import random_dag
from benchmarks.timing import Call

Calls = dict[str, Call]
rng = np.random.default_rng(0)
normal, scratch = rng.standard_normal, tempfile.TemporaryDirectory()
FILE = Path(scratch.name, "saved.npz")


def sized(usual: int, scale: float, power: int = 1) -> int:
    return max(round(usual * scale ** (1 / power)), 3)


def queries(make: Callable[[], Any]) -> Calls:
    model, best = make(), make().best()
    plain = ("best", "log_partition", "marginals", "max_marginals", "item_marginals", "entropy", "min_risk")
    name = next(iter(model.tables))
    single = model[0] if model.batched else model
    return {query: lambda query=query: getattr(make(), query)() for query in plain} | {
        "kbest(10)": lambda: make().kbest(10),
        "sample(10)": lambda: make().sample(10),
        "log_prob": lambda: make().log_prob(best),
        "kl": lambda: make().kl(model),
        "expectation": lambda: make().expectation(**{name: 1.0}),
        "draw": lambda: single.draw().source,
    }


def sequence_queries(make: Callable[[], Any]) -> Calls:
    segments = make().best().segments
    return queries(make) | {
        "segments": lambda: make().best().segments,
        "segment_starts": lambda: make().segment_starts(),
        "segment_prob": lambda: make().segment_prob(segments),
        "boundary_intervals": lambda: make().boundary_intervals(),
    }


def chain(scale: float) -> Calls:
    return sequence_queries(partial(hd.chain, normal((sized(7000, scale), 11)), normal((11, 11))))


def chains(scale: float) -> Calls:
    lengths = rng.integers(1, 40, sized(350, scale))
    return sequence_queries(partial(hd.chain, normal((lengths.sum(), 11)), normal((11, 11)), lengths=lengths))


def varying_chain(scale: float) -> Calls:
    T = sized(3000, scale)
    return sequence_queries(partial(hd.chain, normal((T, 11)), normal((T, 11, 11))))


def sparse_chain(scale: float) -> Calls:
    N = sized(700, scale)
    moves = sparse.diags_array([normal(N), normal(N - 1), normal(N - 2)], offsets=[0, 1, 2]).tocsr()
    return sequence_queries(partial(hd.chain, normal((130, N)), moves))


def durations(scale: float) -> Calls:
    tables = normal((sized(7000, scale), 7)), normal((7, 7)), normal((7, 45))
    return sequence_queries(partial(hd.semi_markov, *tables, tail=-np.ones(7), censor="both"))


def many_durations(scale: float) -> Calls:
    tables = normal((sized(200, scale), 37, 7)), normal((7, 7)), normal((7, 9))
    return sequence_queries(partial(hd.semi_markov, *tables))


def constrained(scale: float) -> Calls:
    free = hd.chain(normal((sized(3000, scale), 6)), normal((6, 6)))
    return queries(partial(hd.constrain, free, hd.Automaton.at_most(5)))


def eisner(scale: float) -> Calls:
    n = sized(90, scale, 3)
    return queries(partial(hd.eisner, normal((n, n))))


def eisners(scale: float) -> Calls:
    return queries(partial(hd.eisner, normal((sized(70, scale), 19, 19))))


def cky(scale: float) -> Calls:
    n = sized(90, scale, 3)
    return queries(partial(hd.cky, normal((n, n, 7))))


def dense_pcfg(scale: float) -> Calls:
    return queries(partial(hd.pcfg, normal((9, 22, 22)), normal((sized(25, scale, 3), 13)), normal(9)))


def sparse_pcfg(scale: float) -> Calls:
    rules = [
        (f"X{a}", [f"X{b}", f"X{(a * b + 1) % 23}"], normal()) for a in range(23) for b in range(0, 23, 3)
    ]
    grammar = hd.Grammar(rules + [(f"X{a}", [hd.Word(word)], normal()) for a in range(23) for word in "abc"])
    return queries(partial(hd.pcfg, grammar, rng.choice(list("abc"), sized(25, scale, 3)).tolist()))


def alignment(scale: float) -> Calls:
    x, y = ("".join(rng.choice(list("ACGT"), sized(n, scale, 2))) for n in (310, 230))
    return queries(partial(hd.alignment, x, y, gap=-3, extend=-1))


def ctc(scale: float) -> Calls:
    T = sized(500, scale, 2)
    return queries(partial(hd.ctc, normal((T, 43)), rng.integers(1, 43, T // 5)))


def graph(scale: float) -> Calls:
    edges = sized(50_000, scale)
    dag = random_dag(hd.ChartBuilder, edges)
    scores = normal(len(dag.edges))
    sums, maxima = ((dag, hd.transform(dag, scores, ring)) for ring in (hd.Log, hd.LogViterbi))
    network, path = hd.to_networkx(*sums), hd.best_path(*maxima)
    passes = hd.inside, hd.outside, hd.marginals, hd.edge_marginals, hd.entropy, hd.min_risk, hd.to_networkx
    return {call.__name__: partial(call, *sums) for call in passes} | {
        "build": partial(random_dag, hd.ChartBuilder, edges),
        "best_path": lambda: hd.best_path(*maxima).edges,
        "inside, by edge": partial(hd.inside, dag, scores, hd.Log),
        "kbest(10)": partial(hd.kbest, *maxima, 10),
        "sample(10)": partial(hd.sample, *sums, 10),
        "score": partial(hd.score, path, maxima[1]),
        "kl": partial(hd.kl, *sums, sums[1]),
        "expectation": partial(hd.expectation, *sums, scores),
        "inverse_transform": partial(hd.inverse_transform, dag, scores, hd.Real),
        "prune": partial(hd.prune, *maxima, beam=5.0),
        "filter": partial(hd.filter, dag, np.ones(len(scores), bool)),
        "binarize": partial(hd.binarize, dag),
        "from_networkx": partial(hd.from_networkx, network),
        "save and load": lambda: (hd.save(dag, FILE), hd.load(FILE)),
        "pickle": lambda: pickle.loads(pickle.dumps(dag)),
    }


def stream(scale: float) -> Calls:
    frames, moves, lasts = normal((sized(5000, scale), 6)), normal((6, 6)), normal((6, 25))

    def decode(*tables: Any, **options: Any) -> object:
        decoder = hd.OnlineDecoder(*tables, **options)
        return [decoder.feed(frames[k : k + 250]) for k in range(0, len(frames), 250)], decoder.finish()

    return {"chain": partial(decode, moves), "durations": partial(decode, moves, lasts, tail=-np.ones(6))}


def estimators(scale: float) -> Calls:
    truth = np.repeat(rng.integers(5, size=sized(900, scale)), 11)
    real, calls = normal((len(truth), 2)) + 2 * truth[:, None], {}
    counts = rng.poisson(1 + 3 * truth)
    data = {"gaussian": real, "gaussian-full": real, "mixture": real, "gamma": np.exp(real / 4)}
    for family, X in (data | {"poisson": counts, "categorical": counts.astype(str)}).items():
        calls[f"HMM, {family}, 5 updates"] = partial(
            hd.HMM(5, family, n_init=1, n_iter=5, tol=0, progress=False).fit, X
        )
    for family in (
        "gamma",
        "weibull",
        "negative-binomial",
        "poisson",
        "geometric",
        "lognormal",
        "nonparametric",
    ):
        model = hd.HSMM(5, durations=family, n_init=1, n_iter=5, tol=0, progress=False, random_state=0)
        calls[f"HSMM, {family}, 5 updates"] = partial(model.fit, real)
    pieces, holed = np.split(real, len(real) // 11), np.where(rng.random(real.shape) < 0.1, np.nan, real)
    for kind in hd.HMM, hd.HSMM:
        model, name = kind(random_state=0, progress=False).fit(real, truth), kind.__name__
        calls[f"{name}, labelled"] = partial(kind().fit, real, truth)
        calls[f"{name}.sample"] = partial(model.sample, len(real))
        for query in "predict", "predict_proba", "score":
            for form, X in ("", real), (", a list", pieces), (", missing values", holed):
                calls[f"{name}.{query}{form}"] = partial(getattr(model, query), X)
    return calls


def differentiated(scale: float) -> dict[str, tuple[Callable[..., Any], list[np.ndarray]]]:
    B = sized(12, scale)
    target = rng.integers(1, 29, (B, 13))
    return {
        "chain": (partial(hd.chain, space="log"), [normal((B, 70, 13)), normal((13, 13))]),
        "semi_markov": (hd.semi_markov, [normal((B, 70, 13)), normal((13, 13)), normal((13, 9))]),
        "eisner": (hd.eisner, [normal((B, 23, 23))]),
        "cky": (hd.cky, [normal((B, 23, 23, 5))]),
        "alignment": (hd.alignment, [normal((B, 37, 43))]),
        "ctc": (lambda x: hd.ctc(x, target), [normal((B, 70, 29))]),
    }


LOSSES: dict[str, Callable[[Any], Any]] = {
    "log Z": lambda model: model.log_partition().sum(),
    "best score": lambda model: model.best().score.sum(),
    "entropy": lambda model: model.entropy().sum(),
}


def torch_gradients(scale: float) -> Calls:
    import torch

    from hyperdp.torch import CRF, SemiCRF

    def step(loss: Callable[..., Any], make: Callable[..., Any], tables: list[Any]) -> object:
        return torch.autograd.grad(loss(make(*tables)), tables)

    torch.set_num_threads(1)
    calls = {
        f"{name}, {query}": partial(
            step, loss, make, [torch.tensor(x).float().requires_grad_() for x in tables]
        )
        for name, (make, tables) in differentiated(scale).items()
        for query, loss in LOSSES.items()
    }
    x = torch.randn(sized(12, scale), 70, 13, requires_grad=True)
    tags, mask = torch.randint(13, x.shape[:2]), torch.rand(x.shape[:2]) < 0.8
    crf, semi = CRF(13, batch_first=True), SemiCRF(13, 9, batch_first=True)
    segments = semi.decode(x)
    return calls | {
        "CRF.decode": partial(crf.decode, x),
        "CRF.kbest(10)": partial(crf.kbest, x, 10),
        "CRF, loss": lambda: crf(x, tags).backward(),
        "CRF, unreduced": lambda: crf(x, tags, reduction="none").sum().backward(),
        "CRF, with holes": lambda: crf(x, tags, mask).backward(),
        "CRF, partial labels": lambda: crf(x, tags.where(mask, -1)).backward(),
        "SemiCRF.decode": partial(semi.decode, x),
        "SemiCRF, loss": lambda: semi(x, segments).backward(),
    }


def jax_gradients(scale: float) -> Calls:
    import jax

    def step(loss: Callable[..., Any], make: Callable[..., Any], tables: list[Any]) -> Call:
        gradient = jax.jit(jax.value_and_grad(lambda given: loss(make(*given))))
        return lambda: jax.block_until_ready(gradient(tables))

    return {
        f"{name}, {query}": step(loss, make, [jax.numpy.asarray(x) for x in tables])
        for name, (make, tables) in differentiated(scale).items()
        for query, loss in LOSSES.items()
    }


SUBJECTS = (
    *(chain, chains, varying_chain, sparse_chain, durations, many_durations, constrained),
    *(eisner, eisners, cky, dense_pcfg, sparse_pcfg, alignment, ctc),
    *(graph, stream, estimators, torch_gradients, jax_gradients),
)
