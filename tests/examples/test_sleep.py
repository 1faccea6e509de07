import gzip
import json
import math
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hyperdp as hd
from examples import sleep
from tests.models.oracles import enumerate_semi_markov, states_of


def write_cohort(path, records):
    path.write_bytes(gzip.compress(json.dumps({"stage_names": ["W", "N", "R"], "records": records}).encode()))
    return path


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        """The numbers of each row of the printed table, by the row's name."""
        monkeypatch.setattr("sys.argv", ["sleep.py", *map(str, arguments)])
        sleep.main()
        rows = capsys.readouterr().out.splitlines()[2:6]
        return {row[:16].strip(): [float(cell) for cell in row[16:].split()] for row in rows}

    return run


def test_the_consensus_is_the_majority_of_those_who_scored(tmp_path):
    scorers = {"a": [0, 1, -1, -1], "b": [0, 2, -1, -1], "c": [1, 2, -1, 1]}
    path = write_cohort(tmp_path / "nights.gz", [{"scorers": scorers, "classifiers": {"net": [2, 1, 0, 2]}}])
    N, (night,) = sleep.read(path, "net")
    assert (N, night.consensus.tolist(), night.classified.tolist()) == (3, [0, 2, 1], [2, 1, 2])


def test_counted_durations_are_distributions_that_peak_at_the_true_length():
    stages = np.repeat([0, 1, 2] * 20, [4, 9, sleep.D + 10] * 20)
    duration, tail = sleep.count_durations([sleep.Night(stages, stages)], 3)
    go_on = np.exp(tail)
    assert_allclose(np.exp(duration).sum(axis=1) + np.exp(duration[:, -1]) * go_on / (1 - go_on), 1)
    assert duration[:2].argmax(axis=1).tolist() == [3, 8]
    assert go_on[2] / (1 - go_on[2]) == pytest.approx(10, rel=0.1)


def test_boundary_confidence_is_the_posterior_of_that_change():
    rng, stages = np.random.default_rng(0), np.array([0, 0, 2, 1, 1])
    emission = rng.normal(size=(5, 3))
    tables = {"transition": rng.normal(size=(3, 3)), "duration": rng.normal(size=(3, 2)), "censor": "both"}
    truth = enumerate_semi_markov(emission=emission, **tables)
    expected = [
        sum(math.exp(truth.log_prob(s)) for s in truth.scores if states_of(s)[t - 1 : t + 1] == change)
        for t, change in [(2, (0, 2)), (3, (2, 1))]
    ]
    assert_allclose(sleep.boundary_confidence(partial(hd.semi_markov, **tables), emission, stages), expected)


def test_both_models_repair_independent_errors(run, tmp_path):
    rng, paths = np.random.default_rng(0), []
    for name in ("train", "test"):
        stages = np.repeat(np.arange(60) % 3, rng.integers(10, 16, 60))
        noisy = np.where(rng.random(len(stages)) < 0.4, rng.integers(0, 3, len(stages)), stages)
        record = {"scorers": {"a": stages.tolist()}, "classifiers": {"net": noisy.tolist()}}
        paths.append(write_cohort(tmp_path / name, [record]))
    table = run(*paths, "--classifier", "net")
    assert table["classifier"][0] + 0.1 < table["chain"][0] <= table["duration model"][0]


def test_an_unknown_classifier_is_refused_with_the_known_ones(run, tmp_path, capsys):
    path = write_cohort(tmp_path / "nights.gz", [{"scorers": {"a": [0]}, "classifiers": {"net": [0]}}])
    with pytest.raises(SystemExit):
        run(path, path, "--classifier", "other")
    assert "no classifier 'other', only net" in capsys.readouterr().err


def test_real_nights_get_fewer_changes_at_about_the_same_accuracy(run, data):
    table = run(data / "sleep_dod" / "dod_o.json.gz", data / "sleep_dod" / "dod_h.json.gz")
    raw_accuracy, raw_changes, _ = table["classifier"]
    for name in ("chain", "duration model"):
        accuracy, n_changes, _, confidence = table[name]
        assert accuracy == pytest.approx(raw_accuracy, abs=0.03)
        assert n_changes < raw_changes / 2
        assert 0 < confidence < 1


@pytest.mark.parametrize(
    ("classified", "cause"),
    [([0], "differ in their epochs"), ([0, 3], "has the stage 3"), ([0, -1], "gives no stage")],
)
def test_stages_that_cannot_be_counted_are_refused(tmp_path, classified, cause):
    records = [{"scorers": {"a": [0, 1]}, "classifiers": {"net": classified}}]
    (tmp_path / "x.json").write_text(json.dumps({"stage_names": [*"WNR"], "records": records}), "utf-8-sig")
    with pytest.raises(ValueError, match=cause):
        sleep.read(tmp_path / "x.json", "net")
