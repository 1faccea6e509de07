import numpy as np
import pytest

import hyperdp as hd
from hyperdp.errors import InputError
from hyperdp.graph.listing import Listing
from tests.display.graphs.test_hypergraph import parses
from tests.display.svg import Picture
from tests.graph.building.test_blocks import edit_distance


def trees(n):
    return hd.Distribution(parses(n), split=np.random.default_rng(0).normal(size=(n, n, n)))


def edits(n, m):
    match = np.random.default_rng(0).normal(size=(n, m))
    return hd.Distribution(edit_distance(n, m), match=match, delete=-np.ones(n), insert=-np.ones(m))


def names(picture):
    return {node.lines[0] for node in picture.named("node")}


def test_a_window_of_items_keeps_the_hyperedges_among_them():
    graph = parses(30)
    picture = Picture(hd.draw(graph, window=graph.items.span[10:13, 10:13]))
    assert names(picture) == {f"span[{i}, {k}]" for i in range(10, 13) for k in range(i, 13)}
    assert picture.legend == ["within the window", "4 of 4,495 hyperedges and 6 of 465 nodes"]


def test_a_pair_slices_the_first_axis():
    picture = Picture(edits(40, 2).draw(window=(20, 22)))
    assert names(picture) == {f"cell[{i}, {j}]" for i in (20, 21) for j in range(3)}


def test_a_threshold_keeps_every_likely_hyperedge_and_the_path():
    model = trees(8)
    picture, posterior = Picture(model.draw(threshold=0.15)), model.marginals().split.ravel()
    likely = np.flatnonzero(posterior[model.graph.labeling] >= 0.15)
    expected = {f"edge{id}" for id in [*likely, *model.best().edge_ids]}
    assert {name for name in picture.nodes if name.startswith("edge")} == expected
    assert "posterior 0.15 or more" in picture.legend


@pytest.mark.parametrize("options", [{}, {"window": (100, 104)}, {"threshold": 0.2}])
def test_choosing_lists_few_of_the_hyperedges(options, monkeypatch):
    model, listed, table = edits(200, 200), [], Listing.table

    def counting(self, pieces):
        listed.extend(len(piece.ids) for piece in pieces)
        return table(self, pieces)

    monkeypatch.setattr(Listing, "table", counting)
    model.draw(**options)
    assert 0 < sum(listed) < len(model.graph.edges) / 10


def test_a_tangle_is_cut_to_an_excerpt():
    picture = Picture(hd.draw(parses(10)))
    assert len(picture.named("edge")) <= 40
    assert picture.legend[0] == "the part nearest the root"


def test_an_excerpt_holds_the_whole_best_path():
    model = trees(60)
    assert {f"edge{id}" for id in model.best().edge_ids} <= set(Picture(model.draw()).nodes)


def test_a_very_long_path_leaves_room_for_its_rivals():
    picture = Picture(edits(200, 200).draw())
    assert len({name.partition("->")[0] for name, _ in picture.edges}) < len(picture.edges)
    assert "the likeliest part near the root" in picture.legend


def test_edit_distance_is_drawn_whole_as_its_table():
    cells = {node.lines[0]: node for node in Picture(edits(6, 7).draw()).named("node")}
    x, y = (
        np.array([[getattr(cells[f"cell[{i}, {j}]"], at) for j in range(8)] for i in range(7)]) for at in "xy"
    )
    assert (x == x[0]).all()
    assert (y[:, 0] == y.T).all()
    assert min(np.diff(x[0]).min(), np.diff(y[:, 0]).min()) > 0


def test_hovering_names_a_hyperedge_on_its_junction_and_lines():
    picture = Picture(trees(2).draw())
    parts = [*picture.named("edge"), *(line for _, line in picture.edges)]
    assert {part.tooltip for part in parts} == {"span[0, 0] + span[1, 1] → span[0, 1]: 1"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5}, "threshold needs posteriors"),
        ({"window": "all"}, "window is 'all'"),
        ({"window": (7, 9)}, "holds none of the 3"),
        ({"window": [3]}, "no item that the chart sets"),
        ({"max_edges": "many"}, "max_edges is 'many'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        hd.draw(parses(3), **options)
