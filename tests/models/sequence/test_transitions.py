import numpy as np
import pytest
from scipy import sparse

import hyperdp as hd

KINDS = [
    getattr(sparse, f"{name}_{kind}")
    for name in ("coo", "csr", "csc", "bsr", "lil", "dok", "dia")
    for kind in ("array", "matrix")
]
MODELS = [hd.chain, lambda *tables, **options: hd.semi_markov(*tables, np.ones((4, 1)), **options)]
SOURCES, TARGETS = [0, 1, 2, 3, 0, 1, 2], [0, 1, 2, 3, 1, 2, 3]


def onward(stay, move):
    return sparse.coo_array(([stay] * 4 + [move] * 3, (SOURCES, TARGETS)), shape=(4, 4))


def two_moves(stay, move):
    """The weight of all walks over three frames."""
    return 4 * stay**2 + 6 * stay * move + 2 * move**2


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_the_same_scores_and_features(kind):
    model = hd.chain(np.zeros((3, 4)), kind(onward(-0.5, -1.0)))
    stay, move = np.exp([-0.5, -1.0])
    assert model.log_partition() == pytest.approx(np.log(two_moves(stay, move)))
    moves = (6 * stay * move + 4 * move**2) / two_moves(stay, move)
    assert model.expectation(transition=kind(onward(0.0, 1.0))) == pytest.approx(moves)


@pytest.mark.parametrize("kind", [x for x in KINDS if not x.__name__.startswith("dia")])
def test_a_stored_zero_is_a_score(kind):
    model = hd.chain(np.zeros((3, 4)), kind(onward(0.0, -1.0)))
    assert model.log_partition() == pytest.approx(1.868404, abs=1e-6)


@pytest.mark.parametrize("build", MODELS)
@pytest.mark.parametrize(
    "matrix",
    [
        sparse.diags_array([0.0, -1.0], offsets=[0, 1], shape=(4, 4)),
        sparse.dia_matrix(np.diag([-1.0, 0, -1, -1])),
        onward(-0.5, -1.0).tobsr((2, 2)),
    ],
)
def test_a_zero_that_may_be_padding_is_refused_among_log_scores(build, matrix):
    with pytest.raises(hd.InputError, match=f"stores zeros in {matrix.format.upper()} format"):
        build(np.zeros((3, 4)), matrix)


@pytest.mark.parametrize("build", MODELS)
@pytest.mark.parametrize("convert", [*KINDS, lambda x: x.tobsr((2, 2))])
@pytest.mark.parametrize("stay", [0.0, 0.25])
def test_a_probability_of_zero_forbids_whether_stored_or_not(build, convert, stay):
    model = build(np.ones((3, 4)), convert(onward(stay, 0.5)), space="probability")
    assert model.log_partition() == pytest.approx(np.log(two_moves(stay, 0.5)))


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_duplicates_add_up_without_wrapping_and_leave_the_matrix_alone(dtype):
    entries, columns = np.array([-100, 1, -100, -1], dtype), [1, 0, 1, 0]
    for matrix in (
        sparse.coo_array((entries, ([0] * 4, columns)), shape=(2, 2)),
        sparse.csr_array((entries, columns, [0, 4, 4]), shape=(2, 2)),
    ):
        model = hd.chain(np.zeros((2, 2)), matrix)
        assert [path.score for path in model.kbest(3)] == [0, -200]
        assert matrix.data.tolist() == [-100, 1, -100, -1]


def test_sparse_features_must_have_the_shape_of_the_transition():
    model = hd.chain(np.zeros((3, 4)), onward(0.0, -1.0))
    with pytest.raises(hd.InputError, match=r"have shape \(1, 4\); it must be \(4, 4\)"):
        model.expectation(transition=sparse.csr_array(np.ones((1, 4))))


def test_a_divergence_between_different_patterns_of_one_size_is_refused():
    forward, backward = (hd.chain(np.zeros((3, 4)), x) for x in (onward(0.0, -1.0), onward(0.0, -1.0).T))
    with pytest.raises(hd.InputError, match="same model"):
        forward.kl(backward)
