"""A model of your own: a sequence is in state 0, and from some frame on in state 1."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

import hyperdp as hd


@hd.recurrence(emission="T 2")
def one_change(emission: Any) -> Any:
    T = len(emission)
    seen = hd.grid(T, 2)
    seen[0, 0], seen[0, 1] = emission[0, 0], emission[0, 1]
    for t in range(1, T):
        seen[t, 0] = seen[t - 1, 0] + emission[t, 0]
        seen[t, 1] = hd.max(seen[t - 1, 0], seen[t - 1, 1]) + emission[t, 1]
    return seen[T - 1, 1]


class ChangeCodec(hd.Codec):
    picks = centred = parts = ("emission",)

    def decode(self, batch: Any, score: Any, found: Any) -> SimpleNamespace:
        frames = hd.Frames(batch)
        frame = np.bincount(frames.sequence[frames.flat(found["emission"]) == 0], minlength=batch.count)
        return SimpleNamespace(score=score, frame=frame if batch.is_batched else frame.item())

    def encode(self, batch: Any, change: Any) -> Iterator[hd.Uses | hd.Forbidden]:
        frames, frame = hd.Frames(batch), np.atleast_1d(getattr(change, "frame", change))
        yield frames.uses(np.where(frames.position < frame[frames.sequence], 0, 1))
        yield hd.Forbidden(np.flatnonzero((frame < 0) | (frame >= frames.lengths)))


def change_point(emission: Any, lengths: Any = None) -> hd.Distribution:
    return hd.Distribution(one_change.chart("T"), emission=emission, codec=ChangeCodec(), lengths=lengths)
