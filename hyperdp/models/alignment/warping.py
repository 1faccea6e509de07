"""Dynamic time warping of two signals, with no table of distances."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.graph.points import Points
from hyperdp.inputs import as_array, is_tabular
from hyperdp.models.alignment.columns import Alignment, ColumnCodec, FreeEnds, Options
from hyperdp.models.core.distribution import Distribution, OnEmpty, on_arrays, takes_tensors
from hyperdp.models.core.feature_counts import ComputedScore, Terms
from hyperdp.models.core.two_lengths import both_lengths, checked_lengths
from hyperdp.passes.runtime.batch import Batch
from hyperdp.semirings.semiring import Floats, as_float64, as_numbers, first_entry


@takes_tensors(lambda: Warping)
def dtw(
    x: ArrayLike,
    y: ArrayLike,
    *,
    band: int | None = None,
    free_ends: FreeEnds | None = None,
    lengths: ArrayLike | None = None,
) -> Warping:
    """Distribution over the ways to warp two signals onto each other, scored by minus the squared distance.

    Parameters
    ----------
    x, y : array_like, (T,) or (T, F), or (B, T, F) for a batch
        The signals. They are read when the model is made, and `marginals()` is the gradient by them.
    band : int, optional
        Only frames with ``abs(i - j) <= band`` may be paired, and only those cost time and memory.
    free_ends : {"x", "y", "both"}, optional
        A path need not reach either end of that signal. With "y", x is found inside y.
    lengths : array_like, (B, 2), optional
        Both lengths of each pair, in a padded batch.

    Returns
    -------
    Warping
        A `Distribution` whose results have `columns`. Its `loss()` is soft-DTW with gamma 1.

    Examples
    --------
    >>> best = dtw([1.0, 2.0], [5.0, 1.0, 1.5, 2.0, 7.0], free_ends="y").best()
    >>> best.score, best.columns.tolist()
    (-0.25, [[0, 1], [1, 2]])
    """
    x, y = (as_numbers(k, as_array(z, k) if is_tabular(z) else z) for k, z in (("x", x), ("y", y)))
    outer = [z.shape[:-2] + z.shape[1:][-1:] for z in (x, y)]
    if not 1 <= x.ndim == y.ndim <= 3 or outer[0] != outer[1] or (lengths is not None and x.ndim < 3):
        raise InputError(
            f"x and y have shapes {x.shape} and {y.shape}; they must be (frames,), or (frames, features) "
            "with the same features, or in a batch, which lengths needs, (pairs, frames, features)"
        )
    room = tuple(z.shape[x.ndim == 3] for z in (x, y))
    lengths = None if lengths is None else checked_lengths("lengths", lengths, len(x), room)
    return Warping(x, y, Options.read("dtw", False, band, free_ends, room), lengths)


class WarpingCodec(ColumnCodec):
    parts = ()
    encodes_computed_scores = True

    def encode(self, batch: Batch, structure: Any) -> Iterator[Terms]:
        sequence, (i, j), _, forbidden = self.read(batch, structure)
        cell = next(at for at in batch.graph.program.clauses if at.clause.scores)
        bindings = Points(dict(batch.bindings), np.arange(batch.count)).take(sequence).bindings
        points = Points(bindings | dict(zip(cell.axes, (i + 1, j + 1), strict=True)), np.arange(len(i)))
        yield forbidden
        yield from (ComputedScore(score, points, sequence, np.ones(len(i))) for score in cell.clause.scores)


class Warping(Distribution[Alignment]):
    codec: WarpingCodec

    def __init__(self, x: Floats, y: Floats, options: Options, lengths: Any) -> None:
        signals = {"x": np.array(as_float64(x)), "y": np.array(as_float64(y))}
        batch = options.batch(
            "signal" if x.ndim == 1 else "features", signals, None if lengths is None else lengths + 1
        )
        for name, signal in signals.items():
            if (wrong := ~np.isfinite(signal) & batch.used(name, signal)).any():
                raise InputError(f"{first_entry(name, signal, wrong)}; a signal must be finite")
        super().__init__(batch, signals, codec=WarpingCodec(options))

    @on_arrays
    def pair_marginals(self, *, on_empty: OnEmpty = "raise") -> Floats:
        """`[i, j]`: the posterior that frame i of x is paired with frame j of y."""
        return self.item_marginals("cell", on_empty=on_empty).cell[..., 1:, 1:]

    def min_risk(self, *, on_empty: OnEmpty = "raise") -> Alignment:
        """The path with the most pairs of frames expected to be right; its `score` is that number."""
        posterior, model = self.pair_marginals(on_empty=on_empty), self.numpy()
        batch = model.codec.options.batch("matrix", {"score": posterior}, model.batch.lengths)
        codec = ColumnCodec(model.codec.options)
        return Distribution[Alignment](batch, {"score": posterior}, codec=codec).best(on_empty=on_empty)

    def select(self, sequence: int) -> Warping:
        (n, m), (x, y) = both_lengths(self.batch)[sequence], self.given.values()
        return Warping(x[sequence, :n], y[sequence, :m], self.codec.options, None)
