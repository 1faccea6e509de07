"""The other public calls that have a peer, on small and on large inputs. Both sides use their public API."""

from collections.abc import Iterator
from functools import partial

import jax
import librosa
import networkx as nx
import numpy as np
import torch
import torchcrf
from Bio.Align import PairwiseAligner
from dynamax.hidden_markov_model import inference as dynamax
from hmmlearn.hmm import GaussianHMM
from rapidfuzz.distance import Levenshtein

import hyperdp as hd
from benchmarks.alignment import BASES, relatives
from benchmarks.timing import Row, compare
from benchmarks.training import jitted
from benchmarks.trees import race
from hyperdp.learn.families import Gaussian
from hyperdp.torch import CRF

rng = np.random.default_rng(0)


def estimator(sequences: int, T: int, N: int) -> Iterator[Row]:
    mean, moves = rng.normal(0, 2, (N, 2)), rng.dirichlet(np.ones(N), N)
    ours = hd.HMM(N, Gaussian(mean, np.ones((N, 2))), initial=moves[0], transition=moves)
    theirs = GaussianHMM(N, implementation="scaling")
    theirs.startprob_, theirs.transmat_, theirs.means_, theirs.covars_ = (
        moves[0],
        moves,
        mean,
        np.ones((N, 2)),
    )
    X, lengths = ours.sample(sequences * T, 0)[0], None if sequences == 1 else [T] * sequences
    work = f"Gaussian HMM, {sequences:,} × {T:,} × {N}"
    for query in "predict", "predict_proba", "score":
        calls = (
            lambda model=model, query=query: (getattr(model, query)(X, lengths=lengths),)
            for model in (ours, theirs)
        )
        yield race(work, query, *calls, 1, "hmmlearn")
    if sequences == 1:
        yield compare(work, "sample", partial(ours.sample, T), {"hmmlearn": partial(theirs.sample, T)}, 1)


def posterior_sample(T: int, N: int) -> Row:
    emission, moves = rng.normal(size=(T, N)), rng.dirichlet(np.ones(N), N)
    tables = jax.random.key(0), *map(jax.device_put, (moves[0], moves, emission))
    peer, logs = jax.jit(dynamax.hmm_posterior_sample), (np.log(moves), np.log(moves[0]))
    calls = lambda: hd.chain(emission, *logs).sample(1), lambda: jax.block_until_ready(peer(*tables))
    assert calls[0]().states[0].shape == calls[1]()[1].shape
    return compare(f"Chain, {T:,} × {N}", "one sample", calls[0], {"dynamax": calls[1]}, 1)


def crf(B: int, T: int, N: int) -> Row:
    ours, theirs = CRF(N, batch_first=True), torchcrf.CRF(N, batch_first=True)
    ours.load_state_dict(theirs.state_dict())
    emissions, tags = torch.randn(B, T, N, requires_grad=True), torch.randint(N, (B, T))
    mask = torch.ones(B, T, dtype=torch.bool)

    def step(layer: torch.nn.Module) -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(layer(emissions, tags, mask, "none").sum(), emissions)

    calls = partial(step, ours), partial(step, theirs)
    return race(f"CRF, {B} × {T} × {N}", "unreduced loss and backward", *calls, 1, "pytorch-crf")


def ctc(B: int, T: int, V: int, L: int) -> Row:
    logits, target = torch.randn(B, T, V, requires_grad=True), torch.randint(1, V, (B, L))
    sizes = torch.full((B,), T), torch.full((B,), L)

    def ours() -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(hd.ctc(logits.log_softmax(2), target).loss().sum(), logits)

    def theirs() -> tuple[torch.Tensor, ...]:
        frames = logits.log_softmax(2).transpose(0, 1)
        return torch.autograd.grad(
            torch.nn.functional.ctc_loss(frames, target, *sizes, reduction="sum"), logits
        )

    return race(f"CTC on tensors, B={B}, T={T}, V={V}, L={L}", "loss and backward", ours, theirs, 1, "torch")


def warping(n: int, m: int) -> Row:
    cost = rng.random((n, m))
    return race(
        f"Time warping, {n:,} × {m:,}",
        "best path",
        lambda: (hd.alignment(-cost, mode="dtw").best().columns,),
        lambda: (librosa.sequence.dtw(C=cost)[1][::-1],),
        1,
        "librosa",
    )


def edits(pairs: int, length: int) -> Iterator[Row]:
    """RapidFuzz packs 64 cells into a word, which works for unit costs alone."""
    x, y = zip(*(relatives(BASES, length + k % 9) for k in range(pairs)), strict=True)
    aligner = PairwiseAligner(match_score=0, mismatch_score=-1, gap_score=-1)
    for name, score in {
        "Biopython": lambda a, b: aligner.align(a, b)[0].score,
        "RapidFuzz": lambda a, b: -len(Levenshtein.editops(a, b)),
    }.items():
        yield race(
            f"Edit distance, {pairs:,} pairs of {length} letters",
            "best alignments",
            lambda: (hd.alignment(x, y, batch=True).best().score,),
            lambda score=score: (list(map(score, x, y)),),
            1,
            name,
        )


def longest_path(nodes: int) -> Row:
    network = nx.DiGraph()
    network.add_weighted_edges_from(
        (int(rng.integers(k)), k, rng.random()) for k in range(1, nodes) for _ in range(7)
    )

    def ours() -> tuple[list[int]]:
        dag = hd.from_networkx(network)
        return (dag.nodes_on(hd.best_path(dag.graph, hd.transform(dag.graph, dag.scores), hd.LogViterbi)),)

    work = f"networkx graph, {network.number_of_edges():,} arcs"
    return race(
        work, "conversion and longest path", ours, lambda: (nx.dag_longest_path(network),), 1, "networkx"
    )


def table() -> Iterator[Row]:
    for size in (1, 30, 3), (1, 23_000, 7), (900, 26, 7):
        yield from estimator(*size)
    yield from (posterior_sample(30, 3), posterior_sample(23_000, 7), posterior_sample(3_000, 90))
    yield from (jitted(*size)._replace(target=1) for size in [(1, 30, 3), (1, 23_000, 7), (300, 70, 13)])
    yield from (crf(1, 6, 5), crf(24, 70, 13), ctc(1, 40, 29, 7), ctc(24, 300, 29, 60))
    yield from (warping(30, 40), warping(900, 1300))
    yield from edits(900, 90)
    yield from (longest_path(30), longest_path(9_000))
