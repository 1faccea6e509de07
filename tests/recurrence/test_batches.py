"""A batch gives what its sequences give alone, however its arguments are laid out."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hyperdp as hd
from examples import gallery
from hyperdp.jit import compiler
from tests.recurrence.inputs import SMALL, arguments_for, reals_of, with_other_reals


def ragged(name):
    """The arguments of three sequences, and of their batch, in which those that do not grow are shared."""
    each = [arguments_for(name, n, seed=n) for n in (SMALL[name] + 2, SMALL[name], SMALL[name] + 11)]
    shared = {
        k: x for k, x in each[0].items() if np.ndim(x) and all(np.shape(y[k]) == np.shape(x) for y in each)
    }
    each = [own | shared for own in each]
    return each, {key: [own[key] for own in each] for key in each[0]} | shared


def rows_of(sequence, rows):
    return rows[rows[:, 0] == sequence, 1:]


@pytest.fixture(scope="module", params=SMALL)
def models(request):
    function, (each, batch) = getattr(gallery, request.param), ragged(request.param)
    return function, each, batch, [function(**own) for own in each], function(**batch)


def test_totals(models):
    function, _, arguments, singles, batch = models
    for query in ("log_partition", "entropy"):
        assert_allclose(getattr(batch, query)(), [getattr(x, query)() for x in singles])
    assert batch.count().tolist() == [x.count() for x in singles]
    assert_allclose([batch[k].log_partition() for k in range(3)], batch.log_partition())
    assert_allclose(function.python(**arguments), batch.best().score)


def test_structures(models):
    *_, arguments, singles, batch = models
    grid = next(iter(singles[0].item_marginals().by_name()))
    tables = [name for name, x in arguments.items() if np.ndim(x[0]) or not isinstance(x, list)]
    for query in (lambda x: x.best(), lambda x: x.kbest(3)[2], lambda x: x.min_risk()):
        found = pickle.loads(pickle.dumps(query(batch)))
        for k, wanted in enumerate(map(query, singles)):
            assert_allclose([found.score[k], found[k].score], wanted.score)
            assert_array_equal(rows_of(k, found.items(grid)), wanted.items(grid))
            assert_array_equal(found[k].items(grid), wanted.items(grid))
            for name in tables:
                assert_array_equal(rows_of(k, found.entries(name)), wanted.entries(name))
    for drawn in batch.sample(2, seed=0):
        wanted = [single.log_prob(path) for single, path in zip(singles, drawn, strict=True)]
        assert_allclose(batch.log_prob(drawn), wanted)
        assert_allclose(batch.log_prob(list(drawn)), wanted)


def test_marginals(models):
    _, each, arguments, singles, batch = models
    for query, gather in ("marginals", np.sum), ("max_marginals", np.max):
        found, wanted = getattr(batch, query)(), [getattr(x, query)() for x in singles]
        for name in reals_of(each[0]):
            own = [getattr(x, name) for x in wanted]
            if isinstance(arguments[name], list):
                for first, second in zip(getattr(found, name), own, strict=True):
                    assert_allclose(first, second, atol=1e-10)
            else:
                assert_allclose(getattr(found, name), gather(own, axis=0), atol=1e-10)
    for name, tables in batch.item_marginals().by_name().items():
        for table, single in zip(tables, singles, strict=True):
            own = getattr(single.item_marginals(), name)
            assert_allclose(table[tuple(map(slice, own.shape))], own, atol=1e-10)
            assert_allclose(table.sum(), own.sum())


def test_comparisons(models):
    function, each, arguments, singles, batch = models
    others = [with_other_reals(own, seed) for seed, own in enumerate(each)]
    other = arguments | {name: [own[name] for own in others] for name in reals_of(each[0])}
    wanted = [x.kl(function(**own)) for x, own in zip(singles, others, strict=True)]
    assert_allclose(batch.kl(function(**other)), wanted)
    name = reals_of(each[0])[0]
    features = [np.cos(np.nan_to_num(own[name], neginf=0)) for own in each]
    wanted = [x.expectation(**{name: own}) for x, own in zip(singles, features, strict=True)]
    given = features if isinstance(arguments[name], list) else features[0]
    assert_allclose(batch.expectation(**{name: given}), wanted)


def test_padding_is_never_read():
    rng = np.random.default_rng(0)
    x, y, lengths = (
        rng.integers(4, size=(3, 9)),
        rng.integers(4, size=(3, 7)),
        {"n": [9, 0, 4], "m": [2, 5, 0]},
    )
    substitution = rng.normal(size=(4, 4))
    pairs = [
        (x[k, :n].copy(), y[k, :m].copy()) for k, (n, m) in enumerate(zip(*lengths.values(), strict=True))
    ]
    x[np.arange(9) >= np.c_[lengths["n"]]] = -100
    found = gallery.affine_alignment(x, y, substitution, -1, -0.5, lengths=lengths).best().score
    assert_allclose(found, [gallery.affine_alignment.python(*pair, substitution, -1, -0.5) for pair in pairs])
    assert found[1:].tolist() == [-3, -2.5]

    emission = rng.normal(size=(2, 6, 3))
    emission[1, 4:] = np.nan
    tables = emission, rng.normal(size=(3, 3)), rng.normal(size=3)
    assert_allclose(
        gallery.hmm(*tables, lengths={"T": [6, 4]}).marginals().emission,
        hd.chain(*tables, lengths=[6, 4]).marginals().emission,
    )


def test_sequences_may_differ_in_their_states():
    each = [(np.ones((4, n)), np.zeros((n, n)), np.zeros(n)) for n in (2, 11, 3)]
    assert gallery.hmm(*map(list, zip(*each, strict=True))).count().tolist() == [2**4, 11**4, 3**4]


def test_a_large_batch_does_not_depend_on_the_number_of_threads():
    each = [arguments_for("lattice", 50 + k % 40, seed=k) for k in range(300)]
    score = each[0]["score"]
    batch = gallery.lattice(**{key: [own[key] for own in each] for key in each[0]} | {"score": score})
    found = []
    for count in 1, 2:
        hd.set_num_threads(count)
        found.append((batch.marginals().score, batch.best().entries("word")))
    hd.set_num_threads(None)
    for first, second in zip(*found, strict=True):
        assert_array_equal(first, second)
    assert_array_equal(rows_of(299, found[0][1]), batch[299].best().entries("word"))


def test_an_empty_batch_has_no_results():
    batch = gallery.banded_dtw(np.zeros((0, 4)), np.zeros(3), 2)
    assert batch.log_partition().shape == batch.best().score.shape == (0,)
    assert batch.best().items("D").shape == (0, 3)


@pytest.mark.parametrize("name", ["affine_alignment", "banded_dtw", "knapsack", "lattice", "nussinov"])
def test_new_values_and_sizes_need_no_new_kernel(name):
    function = getattr(gallery, name)
    graph = function(**arguments_for(name, 9)).batch.graph
    function(**arguments_for(name, 9)).best()
    before = len(compiler._compiled)
    for n in 3, 17, 40, 75, 130:
        model = function(**arguments_for(name, n, seed=n))
        model.best()
        assert model.batch.graph is graph
    assert len(compiler._compiled) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"emit": np.zeros((4, 2))},
            r'emit has shape \(4, 2\), but is declared as "T U" with U = 3, from blank',
        ),
        ({"emit": np.zeros(4)}, r'emit has shape \(4,\), but is declared as "T U"'),
        ({"emit": [np.zeros((4, 3)), np.zeros((5, 3))]}, r"in sequence 1, emit has shape \(5, 3\)"),
        ({"emit": np.zeros((2, 4, 3)), "blank": np.zeros((3, 4, 3))}, "3 in blank, 2 in emit"),
        ({"lengths": [3, 2]}, "must be a dict"),
        ({"lengths": {"V": [3]}}, "the sizes are T, U"),
        ({"lengths": {"T": [3, 5]}}, r"lengths\['T'\]\[1\] is 5; the arrays have room for 0 to 4"),
        ({"lengths": {"T": [3, 2], "U": [1]}}, "one integer for each sequence"),
        ({"lengths": {"T": [2.5]}}, "must hold integers"),
        ({"emit": [["a"] * 3] * 4}, "emit"),
    ],
)
def test_arguments_that_do_not_fit_are_named(arguments, message):
    with pytest.raises(hd.InputError, match=message):
        gallery.transducer(**{"blank": np.zeros((4, 3)), "emit": np.zeros((4, 3))} | arguments)


def test_a_list_of_letters_is_not_taken_for_a_batch():
    with pytest.raises(hd.InputError, match="x is a list of letters"):
        gallery.banded_dtw(list("GAT"), "GAT", 3)
    assert gallery.banded_dtw(["GAT", "G"], "GAT", 3).best().score.tolist() == [0, 6**2 + 13**2]


def test_a_fault_in_one_sequence_names_it():
    x = [np.array([0, 1]), np.array([2, 7, 1])]
    with pytest.raises(
        hd.ChartError, match=r"sequence 1: .*gallery.py:\d+: substitution\[7, 0\] is out of range"
    ):
        gallery.affine_alignment(x, [0, 1], np.zeros((4, 4)), -1, -1)
    with pytest.raises(
        hd.InputError, match=r"sequence 1: .*gallery.py:\d+: a score that reads x\[1\], y\[0\] is NaN"
    ):
        gallery.banded_dtw([[0.0], [0.0, np.nan]], [1.0], 3).best()


def test_a_tree_is_checked_whether_or_not_the_sequences_share_it():
    tips, change, prior = np.zeros((5, 3, 2)), np.zeros((5, 2, 2)), np.zeros(2)
    right, cyclic = [[0, 1], [3, 2]], [[0, 4], [3, 2]]
    with pytest.raises(hd.ChartError, match=r"sequence 0: .* is used before it is set"):
        gallery.felsenstein(tips, cyclic, change, prior)
    with pytest.raises(hd.ChartError, match=r"sequence 4: .* is used before it is set"):
        gallery.felsenstein(tips, np.array([right] * 4 + [cyclic]), change, prior)


def test_inputs_that_were_checked_cannot_be_changed_afterwards():
    arguments = arguments_for("affine_alignment", 5)
    model = gallery.affine_alignment(**arguments)
    before = model.log_partition()
    arguments["x"][:] = 10**9
    assert model.log_partition() == before


def test_models_with_other_integer_inputs_are_not_compared():
    arguments = arguments_for("knapsack", 5)
    first, second = gallery.knapsack(**arguments), gallery.knapsack(**arguments | {"weight": [1] * 5})
    with pytest.raises(hd.InputError, match="same model"):
        first.kl(second)
    with pytest.raises(hd.InputError, match="another graph"):
        first.log_prob(second.best())
