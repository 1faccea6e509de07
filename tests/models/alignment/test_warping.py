"""`hd.dtw` is the alignment of the matrix of squared distances, which is checked against enumeration."""

import numpy as np
import pytest

import hyperdp as hd
from tests.models.contract import assert_close


def signals(n, m, *features):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, *features)), rng.normal(size=(m, *features))


@pytest.mark.parametrize(("features", "options"), [((), {"band": 2}), ((3,), {"free_ends": "y"})])
def test_it_agrees_with_the_matrix_of_distances(features, options):
    x, y = signals(11, 12, *features)
    gaps = (x[:, None] - y).reshape(11, 12, -1)
    model, matrix = hd.dtw(x, y, **options), hd.alignment(-(gaps**2).sum(axis=-1), mode="dtw", **options)
    best, posterior = model.best(), matrix.marginals().score
    assert best.columns.tolist() == matrix.best().columns.tolist()
    assert_close([best.score, model.log_prob(best)], [matrix.best().score, matrix.log_prob(best)])
    assert_close(model.pair_marginals(), posterior)
    assert_close(model.marginals().x, (-2 * gaps * posterior[..., None]).sum(axis=1).reshape(x.shape))
    assert_close(model.marginals().y, (2 * gaps * posterior[..., None]).sum(axis=0).reshape(y.shape))
    assert model.min_risk().columns.tolist() == matrix.min_risk().columns.tolist()
    assert "<svg" in model.draw().svg()


def test_a_long_banded_path_is_the_textbook_loops():
    x, y = signals(9000, 9030)
    costs, band = {(-1, -1): 0.0}, 40
    for i in range(len(x)):
        for j in range(max(0, i - band), min(len(y), i + band + 1)):
            before = min(costs.get(cell, np.inf) for cell in [(i - 1, j - 1), (i - 1, j), (i, j - 1)])
            costs[i, j] = before + (x[i] - y[j]) ** 2
    best = hd.dtw(x, y, band=band).best()
    assert best.score == pytest.approx(-costs[8999, 9029], rel=1e-12)
    assert ((x[best.columns[:, 0]] - y[best.columns[:, 1]]) ** 2).sum() == pytest.approx(-best.score)


def test_a_padded_batch_has_gradients_for_both_signals():
    torch = pytest.importorskip("torch")
    x, y = (torch.tensor(z.reshape(2, -1, 3), requires_grad=True) for z in signals(8, 10, 3))

    def queries(x, y):
        model = hd.dtw(x, y, free_ends="y", lengths=[[4, 5], [2, 3]])
        return model.loss(), model.best().score

    assert torch.autograd.gradcheck(queries, (x, y), fast_mode=True)
    assert queries(x, y)[0][1].item() == pytest.approx(
        hd.dtw(x[1, :2], y[1, :3], free_ends="y").loss().item()
    )


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([0, np.nan], [1.0], r"x\[1\] is nan"),
        (np.zeros((2, 3)), np.zeros((2, 4)), "same features"),
        ("ab", "a", "x"),
    ],
)
def test_bad_signals_are_refused_by_name(x, y, message):
    with pytest.raises(hd.InputError, match=message):
        hd.dtw(x, y)


@pytest.mark.parametrize("free_ends", [None, "y"])
def test_the_path_is_librosas(free_ends):
    librosa = pytest.importorskip("librosa")
    x, y = signals(70, 190, 3)
    costs, path = librosa.sequence.dtw(x.T, y.T, metric="sqeuclidean", subseq=free_ends == "y")
    best = hd.dtw(x, y, free_ends=free_ends).best()
    assert best.columns.tolist() == path[::-1].tolist()
    assert best.score == pytest.approx(-costs[tuple(path[0])], rel=1e-12)
