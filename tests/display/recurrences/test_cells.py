"""A recurrence's picture can be read: its layout, its legend, and lines that keep off the numbers."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest

import hyperdp as hd
from examples import gallery
from hyperdp.display.core import style
from tests.display.recurrences.test_picture import cells, centre, lines, normal
from tests.display.svg import SVG, Picture


@hd.recurrence(word="n K", rule="K K K", unary="K")
def parse(word, rule, unary):
    n, K = word.shape
    C = hd.grid(n, n + 1, K)
    for i in range(n):
        C[i, i + 1, 0] = word[i, 0]
        for a in range(1, K):
            C[i, i + 1, a] = hd.max(word[i, a], C[i, i + 1, a - 1] + unary[a])
    for width in range(2, n + 1):
        for i in range(n - width + 1):
            j = i + width
            for a in range(K):
                C[i, j, a] = hd.max(
                    C[i, k, b] + C[k, j, c] + rule[a, b, c]
                    for k in range(i + 1, j)
                    for b in range(K)
                    for c in range(K)
                )
    return C[0, n, 0]


@hd.recurrence(distance="n n")
def tour(distance):
    n = len(distance)
    C = hd.grid(1 << n, n)
    C[1, 0] = 0
    for S in range(1 << n):
        for j in range(1, n):
            if S & 1 and S >> j & 1:
                C[S, j] = hd.min(C[S ^ (1 << j), k] + distance[k, j] for k in range(n) if k != j)
    return hd.min(C[(1 << n) - 1, j] + distance[j, 0] for j in range(1, n))


@hd.recurrence(score="n")
def best_run(score):
    n = len(score)
    A = hd.grid(n)
    for t in range(n):
        A[t] = hd.max(0, A[t - 1]) + score[t]
    return A[n - 1]


@hd.recurrence(score="n")
def doubling(score):
    n = len(score)
    A = hd.grid(n)
    A[0] = score[0]
    for t in range(1, n):
        A[t] = A[t - 1] + A[t - 1] + score[t]
    return A[n - 1]


def parses():
    return parse(normal(4, 3), normal(3, 3, 3), normal(3))


def curves(drawing):
    """Points along each line, by its name in DOT."""
    t, found = np.linspace(0, 1, 200)[:, None], {}
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    for group in ET.fromstring(drawing.svg()).iterfind(f".//{SVG}g[@class='edge']"):
        paths = [x.get("d")[1:].replace("C", " ").split() for x in group.iter(f"{SVG}path")]
        points = np.array([[point.split(",") for point in path] for path in paths], float)
        found[group.findtext(f"{SVG}title")] = np.concatenate(weights @ points)
    return found


@pytest.mark.parametrize(
    "model",
    [parses, lambda: tour(normal(4, 4)), lambda: gallery.trigram_tagger(normal(4, 3), normal(3, 3, 3))],
    ids=["layers", "long lines", "lattice"],
)
def test_no_line_crosses_a_number(model):
    drawing = model().draw(threshold=0)
    numbers = np.array([centre(part) for part in cells(Picture(drawing)).values() if part.text])
    points = np.concatenate(list(curves(drawing).values()))
    assert not (np.abs(points[:, None] - numbers) < (10, 4)).all(axis=2).any()


def test_a_line_between_the_layers_of_a_cell_runs_beside_it():
    drawing = parses().draw(threshold=0)
    points, shown = curves(drawing)["cell1_2_0->cell1_2_1"], cells(Picture(drawing))
    assert points[:, 0].max() < centre(shown[1, 2, 0])[0] - 16
    assert points[[0, -1], 1] == pytest.approx([centre(shown[1, 2, k])[1] for k in (0, 1)], abs=1)


@pytest.mark.parametrize("layout", ["triangle", "table", "lattice"])
def test_a_line_ends_level_with_its_own_layers(layout):
    drawing = parses().draw(layout=layout, threshold=0)
    picture, found = Picture(drawing), curves(drawing)
    plain = [name for name, part in picture.edges if part.outline.get("stroke") != style.path_colour(0)]
    assert len(plain) > 100
    for name in plain:
        levels = [centre(picture.nodes[end])[1] for end in name.split("->")]
        assert found[name][[0, -1], 1] == pytest.approx(levels, abs=6)


def test_spans_in_a_grid_with_one_more_column_are_a_triangle():
    picture = Picture(parses().draw(columns="abcd"))
    at = {key[:2]: centre(part) for key, part in cells(picture).items() if key[2] == 0}
    assert at[0, 3][0] == pytest.approx(at[1, 2][0]) == pytest.approx(picture.nodes["column2"].x, abs=8)
    assert at[0, 4][1] < at[0, 3][1] < at[0, 1][1] == at[3, 4][1]
    last = cells(Picture(parses().draw(window=(-3, 5))))
    assert {key[:2] for key in last} == {(2, 3), (3, 4), (2, 4)}


@pytest.mark.parametrize("layout", ["auto", "graph"])
def test_the_legend_calls_a_number_above_one_expected_uses(layout):
    twice = Picture(doubling(normal(3)).draw(layout=layout))
    assert any("4.00" in part.lines for part in twice.nodes.values())
    assert twice.legend[:3] == ["expected uses", "0", "1 or more"]
    assert Picture(best_run(normal(3)).draw(layout=layout)).legend[:3] == ["posterior", "0", "1"]


def test_a_small_grid_of_subsets_is_a_table():
    shown = cells(Picture(tour(normal(5, 5)).draw()))
    assert shown[31, 4, 0].tooltip.startswith("C[31, 4]:")


def test_a_heat_map_names_a_call_that_shows_cells():
    for model in best_run(normal(65)), gallery.banded_dtw(normal(31), normal(9), 31):
        assert "draw(window=((0, 10), (0, 10)))" in Picture(model.draw()).legend[-1]
        assert cells(Picture(model.draw(window=((0, 10), (0, 10)))))
    assert len(cells(Picture(best_run(normal(64)).draw()))) == 64


def test_a_dot_marks_where_a_path_starts_though_it_could_have_read_an_item():
    picture = Picture(best_run([1.0, -5, 2, 2]).draw())
    assert list(cells(picture, "start0_cell")) == [(0, 2, 0)]
    assert "a dot marks an alternative that reads no item" in picture.legend
    from_the_base = Picture(best_run([1.0, 1, 1]).draw())
    assert "A[0] → A[1]" in lines(from_the_base)
    assert not from_the_base.named("start")
