"""Fits on a real cluster of worker processes, on loopback."""

import os
import time

import dask
import dask.bag
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info

import hyperdp as hd
from hyperdp.learn.em.iteration import FitState
from hyperdp.learn.families import Emissions
from hyperdp.passes.runtime import threads
from tests.learn.bags import assert_same_fit, bag_of
from tests.learn.simulation import STICKY, sequences

X, STATES = sequences(8)
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def keys_once_settled(client, expected):
    """Dask frees memory a moment after it is told to."""
    for _ in range(100):
        held = client.run(lambda dask_worker: list(dask_worker.data)).values()
        keys = {key for each in held for key in each}
        if keys == expected:
            break
        time.sleep(0.05)
    return keys


@pytest.mark.parametrize("model", [hd.HMM(2, random_state=0), hd.HSMM(2, n_init=2, random_state=0)])
def test_a_default_fit_and_its_queries_are_the_local_ones(client, model):
    bag = bag_of(X)
    found = clone(model).fit(bag)
    assert_same_fit(found, model.fit(X))
    assert found.score(bag) == pytest.approx(model.score(X), rel=1e-9)
    assert_array_equal(np.concatenate(found.predict(bag).compute()), np.concatenate(model.predict(X)))
    assert found.posterior(bag).compute()[5].entropy() == pytest.approx(model.posterior(X[5]).entropy())
    assert keys_once_settled(client, set()) == set()
    assert not client.cluster.scheduler.tasks


def test_a_bag_is_read_once_and_only_what_the_user_persisted_stays(client, tmp_path):
    def read(index, X=X):
        (tmp_path / str(index)).touch(exist_ok=False)
        return X[index]

    model = hd.HMM(2, n_init=2, random_state=0)
    model.fit(dask.bag.range(len(X), 4).map(read))
    persisted = bag_of([*X, [np.inf]]).persist()
    with pytest.raises(hd.InputError, match="in sequence 8") as _its_traceback_is_alive:
        model.fit(persisted)
    assert keys_once_settled(client, set(persisted.__dask_keys__())) == set(persisted.__dask_keys__())


def test_parts_that_lie_on_one_worker_are_shared_out(client, monkeypatch):
    shares, first = [], next(iter(client.nthreads()))
    partitions = client.scatter([[X[0] + k] for k in range(6)], workers=[first])

    def count_parts(_):
        shares.append([sum("encode" in str(key) for key in keys) for keys in client.has_what().values()])

    monkeypatch.setattr(FitState, "commit", count_parts)
    hd.HMM(2, n_init=1, n_iter=1, tol=0).fit(dask.bag.from_delayed(partitions))
    assert min(shares[0]) >= 2


def test_a_fit_survives_the_loss_of_a_worker(client, monkeypatch):
    model, killed = hd.HMM(2, n_init=2, n_iter=8, tol=0, random_state=0), []
    expected = clone(model).fit(X)

    def kill_part_way(journal):
        if not killed and journal.searches["main"][0].report.n_iter == 4:
            held = client.has_what()
            busiest = max(held, key=lambda worker: sum("encode" in str(key) for key in held[worker]))
            killed.append(client.run(os.getpid)[busiest])
            psutil.Process(killed[0]).kill()

    monkeypatch.setattr(FitState, "commit", kill_part_way)
    assert_same_fit(model.fit(dask.bag.from_sequence(X, npartitions=4)), expected)
    assert not psutil.pid_exists(killed[0])


def threads_in_use():
    with threads.reserved(64) as ours:
        return ours, max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


SEEN = set()


class Watching(Emissions):
    def log_density(self, data):
        SEEN.add(threads_in_use())
        return np.zeros((len(data), 2))

    def updated(self, data, weights, smoothing=0.0):
        return self


def in_process():
    return Client(n_workers=1, threads_per_worker=3, processes=False, protocol="tcp://", **LOOPBACK)


@pytest.mark.parametrize("scheduler", [in_process, lambda: dask.config.set(scheduler="threads")])
def test_a_task_takes_one_thread_where_no_nanny_limits_it(scheduler):
    SEEN.clear()

    model = hd.HMM(emissions=Watching(), initial=[1, 0], transition=STICKY)
    hd.set_num_threads(4)
    try:
        before = threads_in_use()
        with scheduler():
            for _ in range(5):
                model.score(bag_of(X, range(8)))
        assert (SEEN, threads_in_use()) == ({(1, 1)}, before)
    finally:
        hd.set_num_threads(None)


def test_two_queries_share_no_task_but_those_of_the_bag():
    """Dask fuses each graph in its own way, and two meanings of one key can leave tasks on the scheduler."""
    bag, model = bag_of(X), hd.HMM(2, n_init=1, random_state=0).fit(X)
    assert set(model.predict(bag).dask) & set(model.predict_proba(bag).dask) <= set(bag.dask)
