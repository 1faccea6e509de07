"""The posterior of one whole segment of a duration model."""

from __future__ import annotations

import numpy as np

from hyperdp.display.posteriors import Posteriors
from hyperdp.models.semi_markov import SemiMarkov


def open_ends(model: SemiMarkov, start: int, stop: int) -> tuple[bool, bool]:
    """Whether a segment may have begun before the first frame, and may run on after the last."""
    frames = model.graph.items.end.shape[0]
    return start == 0 and model.censor in ("left", "both"), stop == frames and model.censor in (
        "right",
        "both",
    )


def segment_posterior(model: SemiMarkov, posteriors: Posteriors, start: int, stop: int, state: int) -> float:
    """The probability that one segment of `state` covers exactly the frames from `start` until `stop`."""
    at, longest = model.graph.items, model.graph.labels.duration.shape[1]
    left, right = open_ends(model, start, stop)
    route = [at.last[state] if right else at.end[stop - 1, state]]
    if stop - start <= longest:
        route += [at.opening[stop - 1, state] if left else at.begin[start, state]]
    elif hasattr(at, "long"):
        beyond = start + longest
        route += [at.long[beyond:stop, state][::-1], at.window[beyond, state], at.begin[start, state]]
    else:
        return 0.0
    return posteriors.of_route(model.graph.node_ids(np.hstack([np.asarray(items) for items in route])))
