from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter

import hyperdp as hd
from examples import gallery
from hyperdp.graph.listing import Listing
from hyperdp.passes.runtime.routine import Routine

EMISSION = np.array([[0.0, -3.0], [0.0, -3.0], [-3.0, 0.0]])
MOVES = np.zeros((2, 2))


def facts(value):
    """The rows of what a notebook shows."""
    shown, _ = DisplayFormatter().format(value)
    rows = ElementTree.fromstring(shown["text/html"]).findall("tbody/tr")
    return {name.text: text.text for name, text in rows}


def on_its_chart(model, **options):
    return hd.Distribution(model.graph, **model.tables, **options)


def test_a_graph_shows_its_grids_and_its_size():
    graph = hd.chain(EMISSION, MOVES).graph
    shown = facts(graph)
    assert shown["items"] == "start, state[3, 2], root"
    assert (shown["nodes"], shown["edges"], shown["root"]) == ("8", "12", "root")
    assert repr(graph) == "<Hypergraph: 8 nodes, 12 edges>"


def test_an_unbound_graph_names_its_sizes():
    unbound = hd.Hypergraph(hd.chain(EMISSION, MOVES).graph.program)
    assert facts(unbound)["unbound sizes"] == "frames, states"


def test_a_path_shows_its_score_and_its_items():
    path = on_its_chart(hd.chain(EMISSION - 1, MOVES)).best()
    items = "start, state[0, 0], state[1, 0], state[2, 1], root"
    assert facts(path) == {"score": "-3", "nodes": "5", "items": items}
    assert repr(path) == "<Path: 5 nodes, score -3.0>"


def test_a_state_path_shows_its_segments():
    shown = facts(hd.chain(EMISSION, MOVES).best())
    assert (shown["segments"], shown["state at frames"]) == ("2", "0 at 0:2, 1 at 2:3")


def test_marginals_show_the_expected_use_of_each_table():
    assert facts(hd.chain(EMISSION, MOVES).marginals("transition")) == {"transition": "2 × 2, summing to 2"}


def test_a_distribution_shows_its_tables_without_running_a_pass(monkeypatch):
    model = hd.semi_markov(EMISSION, MOVES, np.zeros((2, 4)), lengths=[2, 1], censor="right")
    monkeypatch.delattr(Routine, "run")
    shown = facts(model)
    assert (shown["duration"], shown["sequences"], shown["censor"]) == ("2 × 4", "2", "right")


def test_the_results_of_a_batch_count_the_feasible_sequences():
    emission = np.stack([EMISSION, np.full((3, 2), -np.inf)])
    batch, single = hd.chain(emission, MOVES), hd.chain(EMISSION, MOVES)
    paths = hd.Distribution(single.graph, **single.tables | {"emission": emission}).best(on_empty="skip")
    for result in batch.best(on_empty="skip"), batch.marginals(on_empty="skip"), paths:
        assert facts(result)["sequences"] == "2, of which 1 feasible"


def test_an_empty_sequence_has_a_display():
    assert facts(hd.chain(np.zeros((0, 2)), MOVES).best())["segments"] == "0"


@pytest.mark.parametrize("name", ["<b>bold</b>", 'S\\NP & "$x$"', "名詞"])
def test_names_stay_text(name):
    model = hd.chain(pd.DataFrame(EMISSION, columns=[name, "other"]), MOVES)
    assert facts(model)["states"] == f"{name}, other"


def test_huge_objects_show_briefly_without_numbering_their_nodes(monkeypatch):
    model = hd.chain(np.random.default_rng(0).normal(size=(200_000, 2)), MOVES)
    values = [model, model.graph, model.best(), model.marginals(), on_its_chart(model).best()]
    monkeypatch.delattr(Listing, "__init__")
    for value in values:
        assert len(repr(value)) < 120
        assert len(value._repr_html_()) < 1500
    assert repr(model.graph) == "<Hypergraph: 400,002 items>"


def test_a_recurrence_shows_its_arguments_its_grids_and_what_is_best():
    model = gallery.banded_dtw([0.0, 1, 3], [0.0, 4], 2)
    assert facts(model) == {"x": "3", "y": "2", "grids": "D[3, 2]", "best": "the least cost"}
    assert facts(model.best()) == {"score": "2", "items of D": "D[0, 0], D[1, 0], D[2, 1]"}


def test_a_ragged_batch_shows_its_lists_and_its_costs():
    batch = gallery.banded_dtw([[1.0], [3.0, 3]], [[0.0], [0.0]], 2)
    assert (facts(batch)["x"], facts(batch[1])["x"]) == ("a list of 2 (1, 2)", "2")
    assert facts(batch.best())["score"] == "1, 18"
    assert facts(batch.marginals())["x"] == "a list of 2 (1, 2), summing to 14"


def test_a_large_recurrence_shows_briefly_without_numbering_its_nodes(monkeypatch):
    model = gallery.banded_dtw(np.zeros(2000), np.ones(2000), 2)
    values = [model, model.graph, model.best(), model.marginals()]
    monkeypatch.delattr(Listing, "__init__")
    assert all(len(value._repr_html_()) < 1500 for value in values)
