import numpy as np
import pytest

import hyperdp as hd
from hyperdp.display.core.style import path_colour
from tests.display.svg import AWKWARD, Picture

rng = np.random.default_rng(0)
SPAN, ARC = rng.normal(size=(4, 4, 2)), rng.normal(size=(5, 5))


def marked(picture, path=0):
    return {name for name, edge in picture.edges if edge.outline.get("stroke") == path_colour(path)}


def test_a_forest_shows_each_likely_span_with_its_posterior():
    model = hd.cky(SPAN)
    posterior, picture = model.marginals().span, Picture(model.draw(threshold=0.2))
    shown = {
        tuple(map(int, name[4:].split("_"))): x.value for name, x in picture.nodes.items() if "span" in name
    }
    assert shown.keys() == {*map(tuple, np.argwhere(posterior >= 0.2)), *map(tuple, model.best().spans)}
    assert shown == pytest.approx({node: posterior[node] for node in shown}, rel=1e-3)


def test_a_forest_joins_a_unary_parent_from_above_and_a_word_directly():
    grammar = hd.Grammar(
        [("S", ["VP"], 0.0), ("VP", [hd.Word("go"), "N"], 0.0), ("N", [hd.Word("home")], 0.0)]
    )
    picture = Picture(hd.pcfg(grammar, ["go", "home"]).draw())
    name = {key: node.text.split()[0] for key, node in picture.nodes.items()}
    branches = [edge.split("->") for edge in marked(picture)]
    assert {(name[a], name[b]) for a, b in branches} == {
        ("S", "VP"),
        ("VP", "go"),
        ("VP", "N"),
        ("N", "home"),
    }
    assert all(picture.nodes[a].y < picture.nodes[b].y for a, b in branches)


def test_arcs_show_their_posteriors_and_mark_a_given_tree():
    model = hd.eisner(ARC)
    picture = Picture(model.draw(paths={"gold": [2, 0, 2, 3]}, threshold=0))
    assert marked(picture) == {"word1->word0", "root2->word1", "word1->word2", "word2->word3"}
    assert len(picture.edges) == 16
    assert dict(picture.edges)["word3->word0"].value == pytest.approx(model.marginals().arc[4, 1], rel=1e-3)


def test_words_and_labels_stay_text():
    n = len(AWKWARD)
    forest = Picture(hd.cky(np.zeros((n, n, n)) + 9 * np.eye(n)).draw(words=AWKWARD, labels=AWKWARD))
    arcs = Picture(hd.eisner(np.zeros((n + 1, n + 1))).draw(words=AWKWARD))
    for picture in forest, arcs:
        assert [word.text for word in sorted(picture.named("word"), key=lambda word: word.x)] == AWKWARD
    assert [forest.nodes[f"span{k}_{k}_{k}"].text.split()[0] for k in range(n)] == AWKWARD


@pytest.mark.parametrize("build", [lambda: hd.cky(SPAN), lambda: hd.eisner(ARC)], ids=["forest", "arcs"])
def test_a_window_keeps_its_own_words_and_says_so(build):
    picture = Picture(build().draw(words="abcd", window=(1, 3)))
    assert sorted(word.text for word in picture.named("word")) == ["b", "c"]
    assert any("words 1:3 of 4" in line for line in picture.legend)


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: hd.cky(SPAN[None]).draw(), "batch"),
        (lambda: hd.cky(SPAN).draw(words="ab"), "words has 2"),
        (lambda: hd.cky(SPAN).draw(labels="abc"), "labels has 3"),
        (lambda: hd.cky(SPAN).draw(max_labels=0), "max_labels"),
        (lambda: hd.eisner(ARC).draw(paths=[0, 1, 2, 3]), "paths must map"),
        (lambda: hd.eisner(ARC).draw(paths={"gold": [0, 1]}), r"paths\['gold'\]"),
    ],
)
def test_bad_options_are_refused(draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw()
