"""Kernels check no address, so an invalid chart must be refused, and a valid one stay within its grids."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest

import hyperdp as hd
from tests.passes import mutants
from tests.passes.agreement import built, by_short_stretches, check_answers, check_verdicts
from tests.passes.written import Written


def test_a_random_chart_is_refused_just_where_it_is_invalid():
    graphs = [check_verdicts(Written(mutants.mutant(rng)), rng)[0] for rng in map(random.Random, range(150))]
    verdicts = [graph and graph.is_proven for graph in graphs]
    assert min(map(verdicts.count, (None, False, True))) >= 5


@pytest.mark.parametrize("seed", [1000, 1001])
def test_a_random_valid_chart_gives_the_plain_answers(seed):
    rng, sizes = random.Random(seed), []
    while not {(21, 2), (1, 2), (4, 2)} <= {*sizes}:
        chart = Written(mutants.mutant(rng))
        graph, sizes = check_verdicts(chart, rng)
    check_answers(chart, graph, [21, 1, 4], 2)


def test_shortcuts_give_the_plain_answers_by_stretches():
    chart = Written(mutants.SEGMENTS)
    with by_short_stretches():
        model = check_answers(chart, built(chart), [330, 2], 8)
    plans = [routine.plan for routine in model.batch.routines.values() if routine.plan.timeline]
    shortcuts = {type(block.shortcut).__name__ for block in plans[0].stages[0].shape.blocks}
    assert "Sliding" in shortcuts
    assert plans[0].timeline.stretch < 330


def line(clause, steps="0:n"):
    return Written(
        "items x[n,m] root[]\nlabels frame[n,m] span[60]\nvector v 1 2\n"
        f"repeat {steps}\n  x[t,s] = x[t-k,s] | {clause} ; s 0:m ; k 1:2,t+1\n"
        "root[] = x[n-3,s] ; s 0,3-n:m,99*n-200\nroot root[]"
    )


def test_a_running_product_may_start_below_zero():
    chart = line("~span[d+50] ; d -50:5")
    check_answers(chart, built(chart), [5], 8)


def test_a_bound_is_not_looked_up_where_an_outer_axis_is_empty():
    chart = line("frame[t,s] span[a+b] ; a t:2 ; b 0:v(t)")
    assert len(built(chart, 40, 1).edges) == 39 + 2 + 2 + 1
    check_answers(chart, built(chart), [40], 8)


def test_a_running_product_that_reads_ahead_of_its_step_does_not_run_by_stretches():
    chart = line("~frame[t+2-d,s] ; d 2:4,t+3", steps="0:n-2")
    with by_short_stretches():
        check_answers(chart, built(chart), [300], 8)


@pytest.mark.parametrize(
    "bounds", [f"{2**62}*n:3", f"0:{2**64}", f"0:3,{2**63}*t+3", f"{-(2**70)}:{-(2**70)}"]
)
def test_numbers_that_int64_could_wrap_are_refused(bounds):
    with pytest.raises(hd.ChartError, match="too large"):
        built(line(f"span[d] ; d {bounds}"))


def test_a_size_at_which_a_bound_would_wrap_is_refused():
    graph = built(line(f"span[d] ; d {2**50}*n:3"))
    assert len(graph.bind(n=3, m=1).edges) == 3
    with pytest.raises(hd.ChartError, match="too large"):
        hd.Distribution(
            graph, rows=np.zeros((2**13, 8)), columns=[0.0], frame=np.zeros((2**13, 1)), span=np.zeros(60)
        ).log_partition()


def test_ids_and_lookups_beyond_int64_are_refused():
    with pytest.raises(hd.ChartError, match="too large"):
        hd.Labels(pair=(2**40, 2**40))
    with pytest.raises(hd.ChartError, match="too large"):
        hd.Index(np.array([2**63], np.uint64))


STRAY = """
import numpy as np
import hyperdp as hd
from hyperdp.graph import hypergraph

hypergraph.is_provably_valid = lambda program: True
for beyond in 0, 1:
    ids, at = hd.Labels(score=20), hd.Items(root=())
    c = hd.ChartBuilder(at, ids)
    c.set_t(at.root, labels=ids.score[hd.Axis(20 + beyond)])
    print(round(np.exp(hd.Distribution(c.finish(), score=np.zeros(20)).log_partition())))
"""


def test_the_checked_mode_catches_a_kernel_that_reads_one_entry_too_far():
    environment = os.environ | {"HYPERDP_CHECKED": "1"}
    run = subprocess.run([sys.executable, "-c", STRAY], env=environment, capture_output=True, text=True)
    assert run.stdout.split() == ["20"]
    assert "AssertionError: a kernel was about to use an address that is not its own" in run.stderr
