"""Alignment beside Biopython and parasail, time warping beside dtaidistance, and CTC beside torch."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from Bio.Align import PairwiseAligner, substitution_matrices
from scipy.special import log_softmax

import hyperdp as hd
from benchmarks.agreement import Answer, agrees
from benchmarks.timing import Call, Row, compare, with_mean
from benchmarks.workloads import signals

TARGET = 2
AMINO_ACIDS, BASES = "ACDEFGHIKLMNPQRSTVWY", "ACGT"
CTC_SIZES = [(1, 1000, 32, 200), (32, 400, 32, 80), (16, 200, 1024, 40)]
"""Sequences, frames, vocabulary and tokens of the target."""


def checked(work: str, query: str, ours: Call, name: str, peer: Call, target: float | None = TARGET) -> Row:
    if not agrees(ours(), peer):
        raise AssertionError(f"{work}, {query}: {name} does not give hyperdp's answer")
    return compare(work, query, ours, {name: peer}, target)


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


def protein_row(length: int, mode: str, peer: str) -> Row:
    """Both sides go from two strings to one best alignment that has been read."""
    import parasail

    pair, blosum = relatives(AMINO_ACIDS, length), substitution_matrices.load("BLOSUM62")
    aligner = PairwiseAligner(mode=mode, substitution_matrix=blosum, open_gap_score=-11, extend_gap_score=-1)

    def ours() -> Answer:
        best = hd.alignment(*pair, mode=mode, substitution=blosum, gap=-11, extend=-1).best()
        return best.score, best.columns

    def biopython() -> Answer:
        return (aligner.align(*pair)[0].score,)

    def traced(routine: str) -> Answer:
        result = getattr(parasail, routine)(*pair, 11, 1, parasail.blosum62)
        trace = result.traceback
        _ = trace.query, trace.ref
        return (result.score,)

    work, query = f"{mode.title()}, affine, {length:,} letters", "best alignment"
    if peer == "Biopython":
        return checked(work, query, ours, peer, biopython, 10 if length >= 1000 else None)
    routines = [f"{'nw' if mode == 'global' else 'sw'}_trace_{way}_16" for way in ("scan", "striped", "diag")]
    answer, peers = ours(), {f"parasail `{name}`": partial(traced, name) for name in routines}
    if not (right := {name: call for name, call in peers.items() if agrees(answer, call)}):
        raise AssertionError(f"{work}: parasail does not give hyperdp's answer")
    return compare(work, query, ours, right, None)


def proteins() -> Iterator[Row]:
    for peer, target in ("parasail", 1), ("Biopython", None):
        rows = (protein_row(n, mode, peer) for mode in ("global", "local") for n in (300, 1000, 4000))
        yield from with_mean(rows, target)


def warped(x: np.ndarray, y: np.ndarray, band: int | None) -> Answer:
    """dtaidistance finds the path, and the root of its cost. Its window counts the diagonal too."""
    from dtaidistance import dtw

    window = None if band is None else band + 1
    _, distance = dtw.warping_path_fast(x, y, include_distance=True, window=window)
    return (-(distance**2),)


def warping_row(frames: int, band: int | None) -> Row:
    x, y = signals(np.random.default_rng(0), frames)

    def ours() -> Answer:
        best = hd.dtw(x, y, band=band).best()
        return best.score, best.columns

    work = f"DTW, {frames:,} frames, {'free' if band is None else f'band {band}'}"
    return checked(work, "best path", ours, "dtaidistance", partial(warped, x, y, band), 4)


def warping() -> Iterator[Row]:
    return (warping_row(4000, band) for band in (None, 200))
