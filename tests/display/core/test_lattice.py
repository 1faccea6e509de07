import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import hyperdp as hd
from hyperdp.display import LatticeFormatter
from hyperdp.display.core.style import path_colour
from hyperdp.errors import InputError
from tests.display.svg import AWKWARD, Picture


def scores(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def chain(T=4, N=3):
    return hd.chain(*scores((T, N), (N, N)))


def lattice(model, **options):
    """The lattice that a formatter gets to see."""
    seen = []

    class Spy(LatticeFormatter):
        def graph_attrs(self):
            seen.append(self.lattice)
            return {}

    model.draw(formatter=Spy, **options)
    return seen[0]


def moves(model, **options):
    shown = lattice(model, threshold=0, **options).moves
    return {(move.position, move.source, move.target, move.continues): move.posterior for move in shown}


def segmentations(T, N):
    for cuts in itertools.product([False, True], repeat=T - 1):
        bounds = [0, *itertools.compress(range(1, T), cuts), T]
        for states in itertools.product(range(N), repeat=len(bounds) - 1):
            yield list(zip(bounds, bounds[1:], states, strict=False))


def enumerated(T, N, transition, segment_score):
    """The posterior of every step and of every segment, from the weights of all segmentations."""
    steps, spans, total = Counter(), Counter(), 0.0
    for segments in segmentations(T, N):
        changes = [(b[0], a[2], b[2], False) for a, b in itertools.pairwise(segments)]
        stays = [(t, s, s, True) for start, stop, s in segments for t in range(start + 1, stop)]
        score = sum(itertools.starmap(segment_score, segments)) + sum(transition[c[1:3]] for c in changes)
        total += np.exp(score)
        steps.update(dict.fromkeys(changes + stays, np.exp(score)))
        spans.update(dict.fromkeys(segments, np.exp(score)))
    return [{key: weight / total for key, weight in sums.items() if weight > 0} for sums in (steps, spans)]


def test_time_runs_left_to_right_and_each_state_keeps_its_row():
    nodes = Picture(chain().draw(positions=["a", "long word", "c", "d"], states="XYZ")).nodes
    x, y = (
        np.array([[getattr(nodes[f"cell{t}_{s}"], at) for s in range(3)] for t in range(4)]) for at in "xy"
    )
    assert ([nodes[f"position{t}"].x for t in range(4)] == x.T).all()
    assert (y == y[0]).all()
    assert (np.diff(x[:, 0]) > 0).all()
    assert (np.diff(y[0]) > 0).all()
    assert [nodes[f"state{s}"].y for s in range(3)] == pytest.approx(y[0], abs=3)


def test_cells_show_the_posterior():
    model = chain()
    picture, posterior = Picture(model.draw()), model.marginals().emission
    for (t, s), expected in np.ndenumerate(posterior):
        cell = picture.nodes[f"cell{t}_{s}"]
        assert (cell.text, cell.value) == (f"{expected:.2f}", pytest.approx(expected, rel=1e-3))
    assert picture.legend == ["posterior", "0", "1", "best path"]


def test_the_best_path_is_marked():
    model = chain()
    picture, states = Picture(model.draw()), model.best().states
    marked = {name for name, edge in picture.edges if edge.outline.get("stroke") == path_colour(0)}
    assert marked == {f"cell{t}_{states[t]}->cell{t + 1}_{states[t + 1]}" for t in range(3)}
    rings = [span.outline.get("cy") for span in picture.named("span")]
    assert sorted(rings) == sorted(
        picture.nodes[f"cell{t}_{s}"].outline.get("cy") for t, s in enumerate(states)
    )


def test_likelier_moves_are_wider():
    edges = sorted((edge for _, edge in Picture(chain().draw(paths={})).edges), key=lambda edge: edge.value)
    widths = [float(edge.outline.get("stroke-width", 1)) for edge in edges]
    assert widths == sorted(widths)
    assert widths[-1] > 2 * widths[0]


def test_the_moves_of_a_chain_agree_with_enumeration():
    emission, transition = scores((4, 3), (3, 3))
    transition[0, 1] = -np.inf
    expected, _ = enumerated(4, 3, transition, lambda a, b, s: emission[a, s] if b == a + 1 else -np.inf)
    assert moves(hd.chain(emission, transition)) == pytest.approx(expected)


@pytest.mark.parametrize("censor", [None, "left", "right", "both"])
@pytest.mark.parametrize("tail", [None, np.array([-0.5, -1.0])])
def test_the_moves_and_spans_of_a_duration_model_agree_with_enumeration(censor, tail):
    T, N, D = 5, 2, 2
    emission, transition, duration = scores((T, N), (N, N), (N, D))
    beyond = np.full((N, 200), -np.inf) if tail is None else duration[:, -1:] + np.outer(tail, range(1, 201))
    weight = np.exp(np.hstack([duration, beyond]))
    lengths = np.arange(1, weight.shape[1] + 1)

    def segment_score(start, stop, state):
        left, right = start == 0 and censor in ("left", "both"), stop == T and censor in ("right", "both")
        unseen = lengths - (stop - start)
        ways = [unseen == 0, unseen >= 0, np.maximum(unseen + 1, 0)][left + right]
        total = weight[state] @ ways / (np.average(lengths, weights=weight[state]) if left else 1)
        return emission[start:stop, state].sum() + (np.log(total) if total else -np.inf)

    model = hd.semi_markov(emission, transition, duration, censor=censor, tail=tail)
    steps, segments = enumerated(T, N, transition, segment_score)
    assert moves(model) == pytest.approx(steps)
    every_path = {str(states): states for states in itertools.product(range(N), repeat=T)}
    spans = {(s.start, s.stop, s.state): s.posterior for s in lattice(model, paths=every_path).spans}
    assert len(spans) == N * T * (T + 1) // 2
    assert spans == pytest.approx({segment: segments.get(segment, 0) for segment in spans})


def test_a_large_offset_of_the_emission_changes_no_move():
    emission, transition = np.arange(24.0).reshape(8, 3) % 5, *scores((3, 3))
    assert moves(hd.chain(emission + 1e14, transition)) == pytest.approx(
        moves(hd.chain(emission, transition))
    )


def test_segments_are_spans_and_helper_nodes_are_hidden():
    emission = np.log([[0.9, 0.1]] * 4 + [[0.1, 0.9]] * 2)
    model = hd.semi_markov(emission, np.zeros((2, 2)), [[-9, 0], [-9, 0]], tail=[-9, -9], censor="right")
    picture = Picture(model.draw(states="ab"))
    assert sorted(span.tooltip.rpartition(":")[0] for span in picture.named("span")) == [
        "best path: a at 0 to 1",
        "best path: a at 2 to 3",
        "best path: b at 4 to 5, censored",
    ]
    assert len(picture.nodes) == 6 * 2 + 6 + 2 + 3


def test_paths_overlay_even_where_the_model_forbids_them():
    model = hd.semi_markov(np.zeros((3, 2)), [[0, -np.inf], [0, 0]], np.zeros((2, 3)))
    shown = lattice(model, paths={"best": model.best(), "gold": [0, 0, 1]})
    assert [(span.start, span.stop, span.state) for span in shown.spans if span.path == 1] == [
        (0, 2, 0),
        (2, 3, 1),
    ]
    assert [move.posterior for move in shown.moves if 1 in move.paths and not move.continues] == [0]


def test_names_show_verbatim():
    n = len(AWKWARD)
    picture = Picture(chain(n, n).draw(positions=AWKWARD, states=AWKWARD, paths={"<\\N&amp;>": [0] * n}))
    for index, name in enumerate(AWKWARD):
        assert picture.nodes[f"position{index}"].text == picture.nodes[f"state{index}"].text == name
        assert picture.nodes[f"cell{index}_{index}"].tooltip.startswith(f"{name} at {name}: ")
    assert picture.legend[-1] == "<\\N&amp;>"


def test_times_keep_the_digits_that_tell_them_apart():
    picture = Picture(chain().draw(positions=[0.1 + 0.2, 100.01, 100.02, 1.7e9 + 0.5]))
    assert [heading.text for heading in picture.named("position")] == [
        "0.3",
        "100.01",
        "100.02",
        "1700000000.5",
    ]


def test_a_data_frame_names_the_states():
    emission, transition = scores((3, 2), (2, 2))
    names = ["wake", "sleep"]
    model = hd.chain(pd.DataFrame(emission, columns=names), pd.DataFrame(transition, names, names))
    assert [state.text for state in Picture(model.draw()).named("state")] == names


def test_a_window_shows_the_posteriors_of_the_whole_sequence():
    model = hd.semi_markov(*scores((12, 2), (2, 2), (2, 4)))
    inner = {step: value for step, value in moves(model).items() if step[0] > 8}
    assert moves(model, window=(8, 99)) == moves(model, window=(-4, None)) == inner


def test_the_threshold_hides_unlikely_moves_but_never_a_path():
    model = chain()
    assert len(lattice(model, threshold=1).moves) == 3
    likely = {step for step, value in moves(model).items() if value >= 0.1}
    assert len(lattice(model, threshold=0.1, paths={}).moves) == len(likely)


def test_a_long_sequence_shows_where_the_model_is_least_sure():
    emission = np.tile([20.0, 0.0], (50_000, 1))
    emission[31_000:31_002] = 0
    picture = Picture(hd.semi_markov(emission, np.zeros((2, 2)), np.zeros((2, 60))).draw())
    assert len(picture.named("cell")) == 16 * 2
    assert picture.legend[-1].startswith(
        "positions 30,993 to 31,008 of 50,000, where the model is least sure"
    )


def test_a_long_sequence_shows_where_its_paths_differ():
    gold = np.zeros(200, int)
    gold[150] = 1
    shown = lattice(chain(200), paths={"gold": gold, "guess": 0 * gold})
    assert 150 in shown.positions
    assert "where the paths differ most" in shown.captions[0]


def test_a_certain_model_shows_where_its_state_changes():
    shown = lattice(hd.chain(np.eye(2)[[0] * 70 + [1] * 30], np.ones((2, 2)), space="probability"))
    assert {69, 70} <= set(shown.positions)
    assert "where the state changes most" in shown.captions[0]


def test_many_states_show_the_likeliest_and_say_so():
    emission = np.zeros((2, 300))
    emission[0, [299, 7]], emission[1, [257, 100]] = (9, 8), (9, 8)
    picture = Picture(hd.chain(emission, np.zeros((300, 300))).draw(max_states=4))
    assert [state.text for state in picture.named("state")] == ["7", "100", "257", "299"]
    assert picture.legend[-1].startswith("the 4 likeliest of 300 states")


@pytest.mark.parametrize("T", [0, 1])
def test_the_shortest_sequences_draw(T):
    for model in chain(T), hd.semi_markov(*scores((T, 3), (3, 3), (3, 2))):
        assert len(Picture(model.draw()).named("cell")) == 3 * T


def test_a_batch_draws_one_sequence_at_a_time():
    emission, transition = scores((2, 4, 3), (3, 3))
    batch = hd.chain(emission, transition, lengths=[4, 2])
    assert batch[1].draw().source == hd.chain(emission[1, :2], transition).draw().source
    with pytest.raises(InputError, match=r"model\[0\]\.draw"):
        batch.draw()


def test_hooks_override_the_style():
    class Plain(LatticeFormatter):
        def cell_attrs(self, cell):
            return super().cell_attrs(cell) | {"label": f"<{cell.state}>"}

        def graph_attrs(self):
            return {"label": "Figure 1"}

    picture = Picture(chain().draw(formatter=Plain))
    assert (picture.nodes["cell3_2"].text, picture.legend[0]) == ("<2>", "Figure 1")


def test_an_impossible_sequence_says_so():
    with pytest.raises(hd.NoPathError):
        hd.chain(np.zeros((2, 2)), np.full((2, 2), -np.inf)).draw()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positions": ["a"]}, "positions has 1 entries; the model has 4000"),
        ({"states": "ab"}, "states has 2 entries; the model has 3"),
        ({"window": 5}, "window is 5"),
        ({"window": (5000, 5010)}, "holds none of the 4000 positions"),
        ({"window": (0, 4000)}, "too many to draw"),
        ({"paths": {"gold": [3] * 4000}}, r"paths\['gold'\].*from 0 to 2"),
        ({"paths": [[0] * 4000]}, "must map names"),
        ({"threshold": 5}, "threshold is 5"),
        ({"formatter": LatticeFormatter(None)}, "the class, not an instance"),
        ({"max_states": 0}, "max_states is 0"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        chain(4000).draw(**options)
