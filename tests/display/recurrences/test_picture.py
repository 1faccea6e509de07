import itertools
import sys
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import hyperdp as hd
from examples import gallery
from hyperdp.display.core import style
from hyperdp.graph.listing import Listing
from tests.display.svg import AWKWARD, SVG, Picture


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def cells(picture, prefix="cell"):
    """By row, column and layer."""
    found = {
        name.removeprefix(prefix): part for name, part in picture.nodes.items() if name.startswith(prefix)
    }
    return {tuple(map(int, name.split("_"))): part for name, part in found.items()}


def texts(picture, prefix):
    return [part.text for part in picture.named(prefix)]


def centre(part):
    corners = [point.split(",") for point in part.outline.get("points").split()]
    return np.array(corners[:4], float).mean(axis=0)


def lines(picture, colour=None):
    """By what their tooltips say that they join."""
    found = [part for _, part in picture.edges if colour in (None, part.outline.get("stroke"))]
    return {part.tooltip.partition(":")[0]: part for part in found}


def affine():
    return gallery.affine_alignment([0, 1], [1, 0, 1], 2 * np.eye(2), -1.0, -0.5)


def test_a_table_shows_the_items_that_are_set_with_their_marginals_and_the_best_path():
    model = gallery.banded_dtw(normal(4), normal(5), 1)
    picture, best = Picture(model.draw()), model.best().items("D").tolist()
    expected = {(i, j, 0): model.item_marginals().D[i, j] for i, j in np.ndindex(4, 5) if abs(i - j) <= 1}
    assert {at: part.value for at, part in cells(picture).items()} == pytest.approx(expected, rel=1e-3)
    assert [list(at[:2]) for at in cells(picture, "path0_cell")] == best
    assert set(lines(picture, style.path_colour(0))) == {f"D{a} → D{b}" for a, b in itertools.pairwise(best)}


def test_a_tagger_runs_from_left_to_right_and_its_lines_have_the_posteriors_of_the_moves():
    emission, transition = normal(2, 3), normal(3, 3)
    picture = Picture(
        gallery.hmm(emission, transition, np.zeros(3)).draw(columns="ab", rows="xyz", threshold=0)
    )
    assert (texts(picture, "column"), texts(picture, "row")) == (list("ab"), list("xyz"))
    assert cells(picture)[2, 1, 0].tooltip.startswith("V[1, 2]:")
    weights = np.exp(emission[0, :, None] + transition + emission[1])
    shown = [[lines(picture)[f"V[0, {r}] → V[1, {s}]"].value for s in range(3)] for r in range(3)]
    assert shown == pytest.approx(weights / weights.sum(), rel=1e-3)


def test_grids_of_one_shape_are_the_layers_of_a_cell():
    model = affine()
    picture = Picture(model.draw(rows="AC", columns="CAC"))
    assert (texts(picture, "row"), texts(picture, "layer0")) == (["", "A", "C"], ["M", "X", "Y"])
    expected = np.stack(list(model.item_marginals().by_name().values()), axis=2)
    assert [part.value for part in cells(picture).values()] == pytest.approx(expected.ravel(), rel=1e-3)
    alone = cells(Picture(model.draw(grid="Y")))
    assert [part.value for part in alone.values()] == pytest.approx(expected[..., 2].ravel(), rel=1e-3)


def test_a_short_third_axis_is_layers_and_a_long_one_is_summed():
    short = gallery.trigram_tagger(normal(3, 2), normal(2, 2, 2))
    picture = Picture(short.draw(layers="ab"))
    assert texts(picture, "layer0") == ["a", "b"]
    assert cells(picture)[1, 2, 0].value == pytest.approx(short.item_marginals().V[2, 1, 0], rel=1e-3)
    long = gallery.trigram_tagger(normal(3, 7), normal(7, 7, 7))
    picture = Picture(long.draw(threshold=0))
    assert cells(picture)[1, 2, 0].value == pytest.approx(long.item_marginals().V[2, 1].sum(), rel=1e-3)
    assert "V: summed over all but the first two axes" in picture.legend
    assert sum(part.value for _, part in picture.edges) == pytest.approx(2, rel=1e-3)


def test_spans_are_a_triangle_over_their_words():
    picture = Picture(gallery.matrix_chain([1.0, 2, 1, 3]).draw(columns="ABC"))
    at = {key[:2]: centre(part) for key, part in cells(picture).items()}
    assert at[0, 2][0] == pytest.approx(at[1, 1][0])
    assert at[0, 2][1] < at[0, 1][1] == at[1, 2][1] < at[1, 1][1]
    assert picture.nodes["column1"].x == pytest.approx(at[1, 1][0], abs=8)


def test_words_lie_between_fenceposts():
    picture = Picture(gallery.nussinov(np.ones((3, 3)), 1).draw(columns="GAC", entries="pair"))
    assert picture.nodes["column1"].x == pytest.approx(centre(cells(picture)[0, 1, 0])[0], abs=8)
    assert lines(picture)["S[1, 2] → S[0, 3]"].text == "pair[0, 2]"


@hd.recurrence(score="n n")
def above_the_diagonal(score):
    n = len(score)
    span = hd.grid(n, n)
    for i in range(n):
        for j in range(i, n):
            span[i, j] = (0 if j == 0 else hd.max(span[i - 1, j], span[i, j - 1])) + score[i, j]
    return span[n - 1, n - 1]


def test_a_path_above_the_diagonal_is_no_triangle_of_spans():
    shown = cells(Picture(above_the_diagonal(normal(3, 3)).draw()))
    assert centre(shown[0, 0, 0])[1] == centre(shown[0, 2, 0])[1]


def test_a_grid_of_another_shape_has_its_own_panel():
    model = gallery.mccaskill([0] * 6, np.ones((4, 4)), normal(6), normal(4, 4, 4, 4), normal(2, 2), 0.0, 0.0)
    picture = Picture(model.draw(columns="abcdef"))
    row = cells(picture, "panel1_cell").values()
    assert [part.value for part in row] == pytest.approx(model.item_marginals().Q, rel=1e-3)
    assert min(centre(part)[1] for part in row) > max(centre(part)[1] for part in cells(picture).values())


def test_internal_grids_are_never_named():
    tip = np.array([[0, -9.0], [-9, 0]])
    model = gallery.felsenstein(tip, [[0, 1]], np.zeros((3, 2, 2)), [1.0, 0])
    assert set(lines(Picture(model.draw()), style.path_colour(0))) == {
        "L[0, 0] → L[2, 0]",
        "L[1, 1] → L[2, 0]",
    }
    shown = [model.draw().source, model.draw(layout="graph").source, hd.draw(model.graph).source]
    for text in shown + [x._repr_html_() for x in (model, model.best(), model.graph)]:
        assert "(choice" not in text
        assert "(result" not in text


def test_lines_show_the_entries_that_they_use():
    shown = lines(Picture(affine().draw(entries=True)), style.path_colour(0))
    assert {ends: part.lines for ends, part in shown.items()} == {
        "M[0, 0] → Y[0, 1]": ["gap"],
        "Y[0, 1] → M[1, 2]": ["substitution[0, 0]", "x[0]", "y[1]"],
        "M[1, 2] → M[2, 3]": ["substitution[1, 1]", "x[1]", "y[2]"],
    }


def test_a_run_of_entries_is_a_slice():
    model = gallery.hsmm(np.zeros((4, 1)), [[-9.0]], np.zeros((1, 4)), [0.0])
    assert (
        lines(Picture(model.draw(entries="emission")))["begin[0, 0] → end[3, 0]"].text == "emission[0:4, 0]"
    )


def test_the_hyperedges_of_any_chart_show_their_entries():
    at, ids = hd.Items(node=2), hd.Labels(score=(2, 2), gap=())
    c = hd.ChartBuilder(at, ids)
    c.init(at.node[0])
    c.set(at.node[1], [[at.node[0]]] * 2, labels=[ids.score[1, 0], ids.gap])
    graph = c.finish()
    assert texts(Picture(hd.draw(graph, entries=True)), "edge") == ["score[1, 0]", "gap"]
    picture = Picture(hd.Distribution(graph, score=normal(2, 2), gap=0.0).draw(entries="score"))
    assert sorted(part.text for _, part in picture.edges) == ["", "score[1, 0]"]
    picture = Picture(gallery.banded_dtw([0.0], [0.0, 1], 1).draw(layout="graph", entries=True))
    assert "x[0] y[1]" in [part.text for _, part in picture.edges]


def test_headings_and_the_names_of_paths_stay_text():
    model = gallery.banded_dtw(normal(len(AWKWARD)), normal(len(AWKWARD)), 1)
    for heat in False, True:
        picture = Picture(model.draw(rows=AWKWARD, columns=AWKWARD, paths={"<b>&": model.best()}, heat=heat))
        assert texts(picture, "row") == AWKWARD
        assert heat or texts(picture, "column") == AWKWARD
        assert "<b>&" in picture.legend


def strokes(drawing, name):
    """The middle of each stroke of a heat map, as shares of the frame from its top left corner."""
    corners = np.array(
        [x.split(",") for x in Picture(drawing).nodes["frame"].outline.get("points").split()], float
    )
    groups = [x for x in ET.fromstring(drawing.svg()).iter(f"{SVG}g") if x.get("id").startswith(name)]
    paths = [x.get("d")[1:].replace("C", " ").split() for group in groups for x in group.iter(f"{SVG}path")]
    points = np.array([[point.split(",") for point in path] for path in paths], float)
    return (points.mean(axis=1) - corners.min(axis=0)) / np.ptp(corners, axis=0)


def test_a_large_grid_is_a_heat_map_that_lists_nothing_and_needs_no_matplotlib(monkeypatch):
    time = np.linspace(0, 1, 640)
    model = gallery.banded_dtw(300 * time, 300 * time**2, 640)
    monkeypatch.delattr(Listing, "__init__")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    drawing = model.draw()
    assert "D: uses of each block of 4 × 4, as a share of the most" in Picture(drawing).legend
    for across, down in strokes(drawing, "shade").T, strokes(drawing, "path").T:
        assert len(across) >= 160
        assert down == pytest.approx(across**2, abs=0.02)


def test_a_heat_map_marks_every_block_that_a_busy_path_uses():
    drawing = gallery.hmm(9 * normal(20_000, 3), np.zeros((3, 3)), np.zeros(3)).draw()
    assert len(strokes(drawing, "path")) == 160 * 3


def test_a_window_shows_the_cells_of_a_part_of_a_large_grid():
    model = gallery.banded_dtw(normal(400), normal(400), 5)
    picture = Picture(model.draw(window=((200, 203), (199, 203))))
    expected = model.item_marginals().D[200:203, 199:203].ravel()
    assert [part.value for part in cells(picture).values()] == pytest.approx(expected, rel=1e-3)
    assert "D: rows 200:203 of 400, columns 199:203 of 400" in picture.legend


def test_tensors_and_a_sequence_of_a_batch_give_the_same_picture():
    torch = pytest.importorskip("torch")
    x, y = normal(3), normal(4)
    expected = gallery.banded_dtw(x, y, 2).draw().source
    assert gallery.banded_dtw([normal(6), x], [normal(5), y], 2)[1].draw().source == expected
    model = gallery.banded_dtw(torch.tensor(x, requires_grad=True), y, 2)
    assert model.draw().source == model.draw(paths={"best structure": model.best()}).source == expected


def test_empty_sequences_can_be_drawn():
    empty = np.zeros(0, int)
    assert len(cells(Picture(gallery.affine_alignment(empty, empty, np.eye(2), 0.0, 0.0).draw()))) == 3
    assert len(cells(Picture(gallery.nussinov(np.zeros((0, 0)), 1).draw(columns="")))) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": "(result)"}, "the grids that hold items are: M, X, Y"),
        ({"rows": "ACGTA"}, "rows has 5 entries; the table of M, X, Y has 3 rows"),
        ({"layout": "triangle"}, "no triangle"),
        ({"layout": "round"}, "must be one of"),
        ({"entries": "z"}, "name some of: substitution"),
        ({"entries": True, "heat": True}, "no lines to label"),
        ({"window": (9, 12)}, "holds none"),
        ({"paths": {"gold": [0, 1]}}, "one structure of this recurrence"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(hd.InputError, match=message):
        affine().draw(**options)


def test_a_batch_and_a_path_of_other_sizes_are_refused():
    batch = gallery.banded_dtw([normal(2), normal(3)], [normal(2), normal(3)], 1)
    with pytest.raises(hd.InputError, match="batch"):
        batch.draw()
    with pytest.raises(hd.InputError, match="at these sizes"):
        batch[0].draw(paths={"other": batch[1].best()})
