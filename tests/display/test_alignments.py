import numpy as np
import pytest

import hyperdp as hd
from tests.display.svg import AWKWARD, Picture

EMISSION = np.random.default_rng(0).normal(size=(6, 3))


def test_an_alignment_shows_each_posterior_and_marks_the_best_columns():
    model = hd.alignment("sat", "cast")
    picture, columns = Picture(model.draw()), model.best().columns
    shown = [[picture.nodes[f"cell{i}_{j}"].value for j in range(4)] for i in range(3)]
    assert shown == pytest.approx(model.marginals().score, rel=1e-3)
    assert [part.text for part in picture.named("x") + picture.named("y")] == list("satcast")
    outlined = {name for name in picture.nodes if name.startswith("path")}
    assert outlined == {f"path0_{i}_{j}" for i, j in columns if min(i, j) >= 0}
    assert len(picture.named("gap")) == (columns < 0).sum() > 0


def test_a_long_alignment_shows_an_excerpt():
    model = hd.alignment("ab" * 20, "ab" * 25)
    assert "x 0:30 of 40, y 0:30 of 50; window= shows others" in Picture(model.draw()).legend
    assert len(Picture(model.draw(window=((5, 8), (-2, None)))).named("cell")) == 6


def test_a_ctc_lattice_shows_the_posterior_of_each_token():
    model = hd.ctc(EMISSION, [1, 2, 2])
    picture = Picture(model.draw(tokens="-ab"))
    assert [part.text for part in picture.named("state")] == [
        "blank",
        "a",
        "blank",
        "b",
        "blank",
        "b",
        "blank",
    ]
    cells = np.array([[picture.nodes[f"cell{t}_{row}"].value for row in range(7)] for t in range(6)])
    assert cells @ np.eye(3)[[0, 1, 0, 2, 0, 2, 0]] == pytest.approx(model.marginals().emission, abs=1e-3)
    assert len(picture.named("span")) == 6


def test_a_constrained_lattice_has_a_row_for_each_copy_of_a_state():
    model = hd.constrain(hd.chain(EMISSION, np.zeros((3, 3))), hd.Automaton.order([2, 0, 2]))
    picture = Picture(model.draw(states="abc", paths={"gold": [2, 2, 0, 2, 2, 2]}))
    assert [part.text for part in picture.named("state")] == ["c (1)", "a", "c (2)"]
    posterior = [picture.nodes[f"cell{t}_1"].value for t in range(6)]
    assert posterior == pytest.approx(model.marginals().emission[:, 0], abs=1e-3)
    with pytest.raises(hd.InputError, match="breaks the constraint"):
        model.draw(paths={"gold": [2, 2, 0, 0, 0, 0]})


def test_letters_and_tokens_stay_text():
    assert [part.text for part in Picture(hd.alignment(AWKWARD, ["a"]).draw()).named("x")] == AWKWARD
    rows = Picture(hd.ctc(EMISSION, [1, 2, 2]).draw(tokens=["", "<<b>x</b>>", "\\N"])).named("state")
    assert [part.text for part in rows[1::2]] == ["<<b>x</b>>", "\\N", "\\N"]


def test_empty_sequences_can_be_drawn():
    assert len(Picture(hd.alignment("", "abc").draw()).named("gap")) == 3
    assert len(Picture(hd.ctc(EMISSION, []).draw()).named("cell")) == 6
    assert not Picture(hd.ctc(EMISSION[:0], []).draw()).named("cell")


def test_a_batch_cannot_be_drawn():
    constrained = hd.constrain(hd.chain(EMISSION[None], np.zeros((3, 3))), hd.Automaton.exactly(1))
    for model in hd.alignment(EMISSION[None]), hd.ctc(EMISSION[None], [[1]]), constrained:
        with pytest.raises(hd.InputError, match="batch"):
            model.draw()
