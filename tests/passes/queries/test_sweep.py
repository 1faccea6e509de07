"""One pass gives the inside weights by grid, and the best derivations of several items."""

import numpy as np

import hyperdp as hd
from hyperdp.passes.queries.sweep import Sweep


def walk():
    """Each step takes one place forward from the same side or from the other, at a cost."""
    T, N = hd.Length("steps"), hd.Size("sides")
    ids, at = hd.Labels(move=(T, N, N)), hd.Items(place=(T + 1, N))
    side, before = hd.Axis(N), hd.Axis(N)
    c = hd.ChartBuilder(at, ids)
    c.init(at.place[0, side])
    with c.repeat(0, T) as t:
        c.set_t(at.place[t + 1, side], at.place[t, before], labels=ids.move[t, before, side])
    return c.finish(root=at.place[T, 0])


def test_several_targets_are_traced_at_once_and_again():
    move = np.array([[[0, 0], [1, 0]], [[2, 3], [0, 0]]], np.float32)
    sweep = Sweep(walk(), {"move": move}, hd.LogViterbi, ("place",))
    assert sweep.inside["place"].tolist() == [[0, 0], [1, 0], [3, 4]]
    assert sweep.trace({"place": 2})["place"][1:].tolist() == [[1, -1], [0, 0]]
    assert sweep.trace({"place": (1, 1)})["place"][1:].tolist() == [[-1, 0], [-1, -1]]
