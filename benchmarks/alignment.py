"""Pairwise alignment beside Biopython's C aligner, and CTC beside torch's C++ kernel."""

from collections.abc import Iterator

import numpy as np
import torch
from Bio.Align import PairwiseAligner, substitution_matrices
from scipy.special import log_softmax

import hyperdp as hd
from benchmarks.agreement import Answer, agrees
from benchmarks.timing import Call, Row, compare, with_mean

TARGET = 2
AMINO_ACIDS, BASES = "ACDEFGHIKLMNPQRSTVWY", "ACGT"
CTC_SIZES = [(1, 1000, 32, 200), (32, 400, 32, 80), (16, 200, 1024, 40)]
"""Sequences, frames, vocabulary and tokens of the target."""


def checked(work: str, query: str, ours: Call, name: str, peer: Call) -> Row:
    if not agrees(ours(), peer):
        raise AssertionError(f"{work}, {query}: {name} does not give hyperdp's answer")
    return compare(work, query, ours, {name: peer}, TARGET)


def relatives(alphabet: str, length: int) -> tuple[str, str]:
    """A sequence, and a copy with a fifth of its letters redrawn and a few dropped or doubled."""
    rng = np.random.default_rng(length)
    x = rng.choice(list(alphabet), length)
    y = np.where(rng.random(length) < 0.2, rng.choice(list(alphabet), length), x)
    return "".join(x), "".join(y.repeat(rng.choice(3, length, p=[0.03, 0.94, 0.03])))


def alignment_rows(length: int) -> Iterator[Row]:
    """Both sides go from two strings to the columns of one best alignment, and their scores must agree."""
    blosum = substitution_matrices.load("BLOSUM62")
    protein = {"substitution": blosum, "gap": -11, "extend": -1}
    theirs = {"substitution_matrix": blosum, "open_gap_score": -11, "extend_gap_score": -1}
    for name, alphabet, options, settings in [
        ("Edit distance", BASES, {}, {"match_score": 0, "mismatch_score": -1, "gap_score": -1}),
        ("Global, affine", AMINO_ACIDS, protein, theirs),
        ("Local, affine", AMINO_ACIDS, protein | {"mode": "local"}, theirs | {"mode": "local"}),
    ]:
        pair, aligner = relatives(alphabet, length), PairwiseAligner(**settings)
        yield checked(
            f"{name}, {length:,} letters",
            "best alignment",
            lambda pair=pair, options=options: (hd.alignment(*pair, **options).best().score,),
            "Biopython",
            lambda pair=pair, aligner=aligner: (aligner.align(*pair)[0].score,),
        )


def ctc_rows(B: int, T: int, V: int, L: int) -> Iterator[Row]:
    """Both sides read float64. torch keeps all its threads, and gets the tensors ready in its own layout."""
    rng = np.random.default_rng(T)
    emission, target = log_softmax(rng.normal(size=(B, T, V)), axis=-1), rng.integers(1, V, (B, L))
    frames = torch.tensor(emission).transpose(0, 1).contiguous()
    rest = torch.tensor(target), torch.full((B,), T), torch.full((B,), L)

    def gradient() -> Answer:
        scores = frames.detach().requires_grad_()
        torch.nn.functional.ctc_loss(scores, *rest, reduction="sum").backward()
        return (scores.grad.numpy().transpose(1, 0, 2),)

    # torch's gradient is the one for logits: the softmax less the posterior.
    softmax, work = np.exp(emission), f"CTC, B={B}, T={T:,}, V={V:,}, L={L}"
    yield checked(
        work,
        "loss",
        lambda: (hd.ctc(emission, target).loss(),),
        "torch",
        lambda: (torch.nn.functional.ctc_loss(frames, *rest, reduction="none").numpy(),),
    )
    yield checked(
        work,
        "gradient",
        lambda: (softmax - hd.ctc(emission, target).marginals().emission,),
        "torch",
        gradient,
    )


def table() -> Iterator[Row]:
    yield from with_mean((row for length in (100, 400, 2000) for row in alignment_rows(length)), TARGET)
    yield from with_mean((row for size in CTC_SIZES for row in ctc_rows(*size)), TARGET)
