"""Long passes can be interrupted, and can show their progress."""

import array
import functools
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import hyperdp as hd
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.runtime import jobs

rng = np.random.default_rng(0)


def chain(*shape):
    return hd.chain(rng.normal(size=shape), rng.normal(size=(shape[-1],) * 2))


def durations(frames, longest):
    return hd.semi_markov(
        np.zeros((frames, 8)), np.full((8, 8), -np.inf), np.zeros((8, longest)), tail=[0] * 8
    )


def inside(model):
    return functools.partial(hd.inside, model.graph, model.weights)


# At a scale of 4, each would take seconds.
CALLS = {
    "a team": lambda scale: chain(3000, 600 * scale).marginals,
    "parts": lambda scale: chain(16, 1000, 200 * scale).marginals,
    "stretches": lambda scale: durations(100_000 * scale, 2000 * scale).log_partition,
    "a whole chart": lambda scale: durations(10_000 * scale, 2000 * scale).max_marginals,
    "samples": lambda scale: functools.partial(chain(2000, 30 * scale**2).sample, 500 * scale),
    "k best": lambda scale: functools.partial(chain(3000, 600 * scale).kbest, 2),
    "trees": lambda scale: hd.eisner(rng.normal(size=(500 * scale,) * 2)).marginals,
    "a graph": lambda scale: inside(chain(2000, 600 * scale)),
}


@pytest.fixture
def watched(monkeypatch):
    """Each long job with its contexts."""
    seen, run = [], jobs.Job.run

    def watch(job, work, contexts):
        seen.append((job, contexts))
        run(job, work, contexts)

    monkeypatch.setattr(jobs.Job, "run", watch)
    return seen


def steps_taken(contexts):
    return sum(context[Field.STEPS] for context in contexts)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_stops_a_pass_part_way(name, watched):
    call = CALLS[name](4)

    def interrupt():
        while not (watched and steps_taken(watched[0][1])):
            pass
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    job, contexts = watched[0]
    assert all(context[Field.HALT] for context in contexts)
    assert steps_taken(contexts) < job.steps()
    assert hd.chain([[0.0, 1.0]], np.zeros((2, 2))).best().score == 1


@pytest.mark.parametrize("name", ["a team", "parts", "stretches", "samples", "trees", "a graph"])
def test_the_bar_counts_the_steps_that_are_run(name, watched, capsys):
    with hd.progress(delay=0):
        CALLS[name](1)()
    job, contexts = watched[-1]  # sums that leave the range of plain floats start again
    assert steps_taken(contexts) == pytest.approx(job.steps(), rel=0.05)
    assert "100%" in capsys.readouterr().err


def test_no_bar_appears_unasked(capsys):
    CALLS["trees"](1)()
    assert not capsys.readouterr().err


def test_an_error_in_a_long_job_reaches_its_caller():
    with pytest.raises(ZeroDivisionError):
        jobs.Job(1e12, int).run(lambda: 1 / 0, [array.array("q", [0] * len(Field))])


def test_long_passes_run_after_the_main_thread_has_ended():
    program = """
import atexit, numpy as np, hyperdp as hd
model = hd.chain(np.zeros((16, 2000, 200)), np.zeros((200, 200)))
model.log_partition()
atexit.register(lambda: print(round(model.log_partition()[0] / np.log(200))))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2000\n"
