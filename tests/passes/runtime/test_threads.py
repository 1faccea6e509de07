import ctypes
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hyperdp as hd
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.kernels.thread_group import Barrier
from hyperdp.passes.runtime import threads
from hyperdp.passes.runtime.routine import Routine

rng = np.random.default_rng(0)
LENGTHS = rng.integers(0, 200, 300)
MODELS = {
    "ragged batch": lambda: hd.chain(
        rng.normal(size=(LENGTHS.sum(), 24)), rng.normal(size=(24, 24)), lengths=LENGTHS
    ),
    "padded batch": lambda: hd.semi_markov(
        *(rng.normal(size=x) for x in [(300, 200, 3), (3, 3), (3, 37), (300, 3)]), lengths=LENGTHS
    ),
    "many states": lambda: hd.chain(rng.normal(size=(700, 203)) * 300, rng.normal(size=(203, 203)) * 300),
    "many states and durations": lambda: hd.semi_markov(
        *(rng.normal(size=x) for x in [(700, 203), (203, 203), (203, 20)])
    ),
}


@pytest.fixture(autouse=True)
def _default_threads(monkeypatch):
    """Each call tries a team, however busy the machine is."""
    monkeypatch.setattr(threads, "_SECONDS_BUSY", 0)
    monkeypatch.setattr(threads._state, "busy_until", 0)
    yield
    hd.set_num_threads(None)


def answers(model):
    best, marginals = model.best(), model.marginals()
    return [
        best.score,
        best.segments,
        model.log_partition(),
        *(getattr(marginals, name) for name in model.tables),
    ]


def assert_identical(found, expected):
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_array_equal(x, y)


@pytest.mark.parametrize("name", MODELS)
def test_results_do_not_depend_on_the_number_of_threads(name, monkeypatch):
    model, teams, together = MODELS[name](), [], threads.together
    monkeypatch.setattr(
        threads,
        "together",
        lambda count, *rest, **more: (teams.append(count), together(count, *rest, **more)),
    )
    hd.set_num_threads(1)
    alone = answers(model)
    for count in (2, 3):
        hd.set_num_threads(count)
        assert_identical(answers(model), alone)
    assert {2, 3} <= set(teams)


def test_a_batch_in_parts_equals_its_sequences():
    model = MODELS["ragged batch"]()
    singles = [model[k] for k in range(len(LENGTHS))]
    np.testing.assert_array_equal(model.best().states, np.concatenate([x.best().states for x in singles]))
    np.testing.assert_allclose(
        model.marginals().transition, sum(x.marginals().transition for x in singles), rtol=1e-12
    )
    general = hd.Distribution(model.batch.graph, lengths=LENGTHS, **model.tables).best()
    for k in (1, 150, 299):
        states = [general[k].graph.items.locate(item)[1][1] for item in general[k].node_labeling[1:-1]]
        assert states == singles[k].best().states.tolist()


def test_many_threads_may_call_at_once():
    models = [make() for make in MODELS.values()] * 2
    expected = list(map(answers, models))
    with ThreadPoolExecutor(4) as pool:
        for found, wanted in zip(pool.map(answers, models), expected, strict=True):
            assert_identical(found, wanted)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_has_threads_of_its_own():
    hd.set_num_threads(2)
    model = MODELS["many states"]()
    expected = answers(model)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_identical(pool.apply_async(answers, [model]).get(timeout=60), expected)


def test_models_and_results_pickle_after_they_have_run():
    model = MODELS["padded batch"]()
    expected = answers(model)
    copy, best = pickle.loads(pickle.dumps((model, model.best())))
    assert_identical(answers(copy), expected)
    np.testing.assert_array_equal(best.segments, expected[1])


def test_the_usual_limits_bound_the_default(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert hd.get_num_threads() == 1
    hd.set_num_threads(5)
    assert hd.get_num_threads() == 5


@pytest.mark.parametrize("count", [0, -1, 1.5, "2"])
def test_a_bad_number_of_threads_is_refused(count):
    with pytest.raises(hd.InputError, match="at least 1"):
        hd.set_num_threads(count)


@pytest.mark.parametrize("after", [0, 2, 3, 101, 102, 1500, 1501, 1502])
def test_a_team_may_break_up_at_any_barrier(after, monkeypatch):
    model, together, teams = MODELS["many states"](), threads.together, []
    hd.set_num_threads(1)
    alone = model.marginals()
    launch_team = Routine._launch_team

    def launch(self, code, context, team):
        def break_up(count, work, release):
            barrier = ctypes.cast(context[Field.BARRIER], ctypes.POINTER(ctypes.c_int64))
            barrier[Barrier.LAST] = (after + 1) * count
            together(count, work, release)
            teams.append((count, context[Field.TEAM], context[Field.ARRIVALS]))

        context[Field.WAITED] = -(2**60)  # so that the leader does not break it up sooner
        monkeypatch.setattr(threads, "together", break_up)
        launch_team(self, code, context, team)

    monkeypatch.setattr(Routine, "_launch_team", launch)
    hd.set_num_threads(3)
    found = model.marginals()
    assert teams == [(3, 1, 3 * (after + 1))]
    assert_identical([found.emission, found.transition], [alone.emission, alone.transition])


def test_a_leader_that_has_waited_too_long_goes_on_alone_and_forms_no_team_for_a_while(monkeypatch):
    model, launch_team, teams = MODELS["many states"](), Routine._launch_team, []
    hd.set_num_threads(1)
    alone = answers(model)

    def launch(self, code, context, team):
        context[Field.WAITED] = 2**60
        launch_team(self, code, context, team)
        teams.append(context[Field.ARRIVALS])

    monkeypatch.setattr(Routine, "_launch_team", launch)
    monkeypatch.setattr(threads, "_SECONDS_BUSY", 3600)
    hd.set_num_threads(2)
    assert_identical(answers(model), alone)
    assert teams == [2]
