import gc
import math

import numpy as np
import pytest

import hyperdp as hd
from hyperdp.passes.compile.plan import Plan
from tests.passes.plans import plan_of


def lattice_paths():
    n, m = hd.Length("frames"), hd.Length("tokens")
    ids, at = hd.Labels(score=(n, m)), hd.Items(cell=(n, m))
    c, j = hd.ChartBuilder(at, ids), hd.Axis(m)
    c.set_t(at.cell[0, j], labels=ids.score[0, j])
    with c.repeat(1, n) as i:
        c.set_t(at.cell[i, j], at.cell[i - 1, hd.Axis(j + 1)], labels=ids.score[i, j])
    return c.finish(root=at.cell[n - 1, m - 1])


def paths(frames, tokens):
    return [math.comb(n + m - 2, m - 1) for n, m in zip(frames, tokens, strict=True)]


@pytest.mark.parametrize(("frames", "tokens"), [([5, 2], [4, 3]), ([5, 2, 1], [4, 3, 5]), ([3], [2])])
def test_several_lengths_are_given_by_name(frames, tokens):
    score = np.zeros((len(frames), 5, 5))
    model = hd.Distribution(lattice_paths(), score=score, lengths={"tokens": tokens, "frames": frames})
    assert model.count().tolist() == paths(frames, tokens)


def test_rows_of_lengths_follow_the_order_of_the_labels():
    model = hd.Distribution(lattice_paths(), score=np.zeros((3, 5, 4)), lengths=[[5, 4], [2, 3], [5, 1]])
    assert model.count().tolist() == paths([5, 2, 5], [4, 3, 1])


@pytest.mark.parametrize("form", [tuple, list, np.array])
def test_lengths_that_could_be_rows_or_columns_are_refused(form):
    with pytest.raises(hd.InputError, match=r"lengths=\{'frames': \.\.\., 'tokens': \.\.\.\}"):
        hd.Distribution(lattice_paths(), score=np.zeros((2, 5, 5)), lengths=form([[5, 2], [4, 3]]))


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ({"frames": [5, 2]}, r"the chart's lengths are \['frames', 'tokens'\]"),
        ({"frames": [5, 2], "tokens": [1]}, "2 for frames, 1 for tokens"),
        ({"frames": [5, 2], "tokens": [1, -2]}, r"lengths\['tokens'\]\[1\] is -2"),
    ],
)
def test_a_wrong_dict_of_lengths_is_named(lengths, message):
    with pytest.raises(hd.InputError, match=message):
        hd.Distribution(lattice_paths(), score=np.zeros((2, 5, 5)), lengths=lengths)


def test_tensors_take_lengths_by_name():
    torch = pytest.importorskip("torch")
    lengths = {"frames": torch.tensor([5, 2, 4]), "tokens": [4, 3, 2]}
    score = torch.zeros(3, 5, 5, dtype=torch.float64)
    found = torch.func.grad(lambda x: hd.Distribution(lattice_paths(), score=x, lengths=lengths).loss().sum())
    assert found(score).sum(dim=(1, 2)).tolist() == pytest.approx([-5, -2, -4])
    log_partition = hd.Distribution(lattice_paths(), score=score, lengths=lengths).log_partition()
    assert log_partition.exp().tolist() == pytest.approx(paths([5, 2, 4], [4, 3, 2]))


def test_jax_may_trace_lengths_by_name():
    jax = pytest.importorskip("jax")

    def log_partition(score, frames, tokens):
        lengths = {"frames": frames, "tokens": tokens}
        return hd.Distribution(lattice_paths(), score=score, lengths=lengths).log_partition()

    found = jax.jit(log_partition)(np.zeros((3, 5, 5)), np.array([5, 2, 4]), np.array([4, 3, 2]))
    assert np.exp(found) == pytest.approx(paths([5, 2, 4], [4, 3, 2]), rel=1e-5)


def test_new_sizes_do_not_keep_old_plans_alive():
    def plans():
        gc.collect()
        return sum(type(x) is Plan for x in gc.get_objects())

    before = plans()
    for D in range(100, 300):
        hd.semi_markov(np.zeros((3, 2)), np.zeros((2, 2)), np.zeros((2, D))).log_partition()
    assert plans() <= before + 64


@pytest.mark.parametrize(
    "make", [lambda n: hd.cky(blank(n, n, 1)), lambda n: hd.alignment(blank(n, n), gap=-1)]
)
def test_one_more_word_or_letter_takes_little_more_room(make):
    sizes = [plan_of(make(n)).layout.cells.size for n in (4095, 4096, 4097)]
    assert max(sizes) < 1.1 * min(sizes)


def blank(*shape):
    return np.zeros(shape, np.float32)
