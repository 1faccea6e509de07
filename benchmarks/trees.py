"""Parsers, beside torch-struct in float32."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch_struct

import hyperdp as hd
from benchmarks.agreement import Answer
from benchmarks.timing import Row, compare


def race(
    work: str,
    query: str,
    ours: Callable[[], Answer],
    peer: Callable[[], Answer],
    target: float | None,
    name: str = "torch-struct",
) -> Row:
    """The tolerance is that of the peer's float32."""
    for mine, theirs in zip(ours(), peer(), strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-3, atol=1e-4, err_msg=f"{work}, {query}")
    return compare(work, query, ours, {name: peer}, target)


def eisner(rng: np.random.Generator, sentences: int = 32, words: int = 40) -> Iterator[Row]:
    arc = rng.standard_normal((sentences, words + 1, words + 1), np.float32)
    # torch-struct keeps the arcs from the root on the diagonal.
    theirs, diagonal = torch.tensor(arc[:, 1:, 1:]), np.arange(words)
    theirs[:, diagonal, diagonal] = torch.tensor(arc[:, 0, 1:])
    theirs.requires_grad_()

    def arcs(semiring: type) -> torch.Tensor:
        parser = torch_struct.DepTree(semiring)
        parser.multiroot = False
        (found,) = torch.autograd.grad(parser.sum(theirs).sum(), theirs)
        return torch.cat([found.diagonal(0, 1, 2)[:, None], found * (1 - torch.eye(words))], dim=1)

    work = f"Eisner, {sentences} × {words} words"
    yield race(
        work,
        "best tree",
        lambda: (hd.eisner(arc).best().heads,),
        lambda: (arcs(torch_struct.MaxSemiring).argmax(dim=1),),
        20,
    )
    yield race(
        work,
        "marginals",
        lambda: (hd.eisner(arc).marginals().arc[:, :, 1:],),
        lambda: (arcs(torch_struct.LogSemiring),),
        20,
    )


def cky(rng: np.random.Generator, sentences: int = 32, words: int = 40, labels: int = 30) -> Row:
    span = rng.standard_normal((sentences, words, words, labels), np.float32)
    theirs = torch.tensor(span, requires_grad=True)

    def peer() -> Answer:
        return torch.autograd.grad(torch_struct.CKY_CRF().sum(theirs).sum(), theirs)

    work = f"CKY, {sentences} × {words} words × {labels} labels"
    return race(work, "marginals", lambda: (hd.cky(span).marginals().span,), peer, 3)


def pcfg(rng: np.random.Generator, sentences: int = 4, words: int = 20, N: int = 30, P: int = 60) -> Row:
    shapes = (sentences, words, P), (sentences, N, N + P, N + P), (sentences, N)
    emission, rule, root = tables = [rng.standard_normal(shape, np.float32) for shape in shapes]
    theirs = [torch.tensor(table, requires_grad=True) for table in tables]

    def ours() -> Answer:
        found = hd.pcfg(rule, emission, root).marginals()
        return found.emission, found.rule, found.root

    def peer() -> Answer:
        return torch.autograd.grad(torch_struct.CKY().sum(theirs).sum(), theirs)

    return race(f"PCFG, {sentences} × {words} words, {N} + {P} symbols", "marginals", ours, peer, 4)


def table() -> Iterator[Row]:
    """The peer's marginals are plain gradients: its own method also builds a second graph."""
    rng = np.random.default_rng(0)
    yield from eisner(rng)
    yield cky(rng)
    yield pcfg(rng)
