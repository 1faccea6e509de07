import itertools
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import hyperdp as hd
from hyperdp.display import plot_boundaries, plot_durations, plot_posterior

PLOTS = [plot_posterior, plot_boundaries, plot_durations]
T, N, D = 5, 2, 3
rng = np.random.default_rng(0)
EMISSION, MOVES, LASTS = rng.normal(size=(T, N)), rng.normal(size=(N, N)), rng.normal(size=(N, D))
MODELS = {
    "chain": hd.chain(EMISSION, MOVES, [0.5, 0], [0, 0.3]),
    "chain that cannot stay": hd.chain(EMISSION, [[-np.inf, 0], [0, -1]]),
    "chain with large offsets": hd.chain(EMISSION + 1e12, MOVES),
    "durations": hd.semi_markov(EMISSION, MOVES, LASTS),
    "tail": hd.semi_markov(EMISSION, MOVES, LASTS, tail=[-0.3, -1.0]),
    "censored": hd.semi_markov(EMISSION, MOVES, LASTS, censor="both"),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
each_plot = pytest.mark.parametrize("plot", PLOTS)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def segmentations(model):
    """Every segmentation with its probability. The segments of a chain are its maximal runs."""
    for cuts in itertools.product([False, True], repeat=T - 1):
        bounds = [0, *itertools.compress(range(1, T), cuts), T]
        for states in itertools.product(range(N), repeat=len(bounds) - 1):
            if "duration" in model.tables or np.diff(states).all():
                segments = list(zip(bounds, bounds[1:], states, strict=False))
                yield segments, np.exp(model.log_prob(segments))


def bars(ax):
    return np.array([patch.get_data().values for patch in ax.patches])


def assumed(ax):
    """Each state's line, and then its dot."""
    dots = [dot.get_offsets().filled(np.nan)[0, 1] for dot in ax.collections]
    return [[*line.get_ydata(), dot] for line, dot in zip(ax.lines, dots, strict=True)]


def test_the_heat_map_holds_the_posteriors_under_the_best_path(ax):
    model = MODELS["durations"]
    assert plot_posterior(model, window=(1, 4), ax=ax) is ax
    np.testing.assert_allclose(ax.images[0].get_array().T, model.marginals().emission[1:4])
    assert ax.lines[0].get_xdata().tolist() == [1, 2, 3, 4]
    assert ax.lines[0].get_ydata()[:-1].tolist() == model.best().states[1:4].tolist()


@each_model
def test_boundary_probabilities_agree_with_enumeration(model, ax):
    expected = np.zeros(T)
    for segments, probability in segmentations(model):
        expected[[start for start, _, _ in segments[1:]]] += probability
    plot_boundaries(model, ax=ax)
    np.testing.assert_allclose(bars(ax)[0], expected, atol=1e-10)
    assert (ax.lines[0].get_xdata() - 0.5).tolist() == model.best().segments[1:, 0].tolist()


@each_model
@pytest.mark.parametrize("longest", [1, 2, 3])
def test_expected_durations_agree_with_enumeration(model, longest, ax):
    counts = np.zeros((N, longest))
    for segments, probability in segmentations(model):
        for start, stop, state in segments[1:-1] if getattr(model, "censor", None) else segments:
            counts[state, min(stop - start, longest) - 1] += probability
    plot_durations(model, longest=longest, ax=ax)
    np.testing.assert_allclose(bars(ax), counts / counts.sum(axis=1, keepdims=True), atol=1e-10)


def test_a_chain_assumes_geometric_durations(ax):
    model = hd.chain(np.exp(EMISSION), [[0.5, 0.5], [1, 0]], space="probability")
    plot_durations(model, longest=4, ax=ax)
    np.testing.assert_allclose(assumed(ax), [[0.5, 0.25, 0.125, 0.125], [1, 0, 0, 0]])


def test_a_tail_joins_the_last_assumed_duration_unless_it_diverges(ax):
    model = hd.semi_markov(
        np.ones((T, N)), np.ones((N, N)), [[2, 1], [2, 1]], tail=[0.5, 2], space="probability"
    )
    converges, diverges = assumed(plot_durations(model, ax=ax))
    np.testing.assert_allclose(converges, [0.5, 0.5])
    assert np.isnan(diverges).all()


def test_a_long_sequence_is_pooled_into_columns():
    states = np.repeat([0, 1, 0], [30_010, 14_990, 15_000])
    model = hd.chain(50.0 * np.eye(2)[states], np.zeros((2, 2)))
    heat, boundaries = Figure().subplots(2)
    plot_posterior(model, ax=heat)
    plot_boundaries(model, ax=boundaries)
    np.testing.assert_allclose(heat.images[0].get_array()[1, 299:302], [0, 0.9, 1], atol=1e-9)
    assert heat.lines[0].get_ydata()[299:302].tolist() == [0, 1, 1]
    for counts in bars(boundaries)[0], boundaries.lines[0].get_ydata():
        np.testing.assert_allclose(counts, np.bincount([300, 450], minlength=600), atol=1e-6)


def test_a_busy_path_is_drawn_without_risers(ax):
    plot_posterior(hd.chain(np.tile(np.eye(2), (50, 1)), np.zeros((2, 2))), ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata()[:4], [0, np.nan, 1, np.nan])


def test_of_many_states_the_durations_show_the_commonest_and_say_so(ax):
    plot_durations(hd.chain(np.tile(np.arange(8.0), (50, 1)), np.zeros((8, 8))), ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()][:-2] == list("34567")
    assert ax.get_legend().get_title().get_text() == "the 5 commonest of 8 states"


def test_names_are_never_mathtext():
    names, model = [r"$\nonsense{$", "_hidden"], MODELS["chain"]
    paths = dict.fromkeys(names, model.best())
    figure = Figure()
    heat, boundaries, durations = figure.subplots(3)
    plot_posterior(model, states=names, paths=paths, ax=heat)
    plot_boundaries(model, paths=paths, ax=boundaries)
    plot_durations(model, states=names, ax=durations)
    figure.draw_without_rendering()  # the first name is not valid mathtext
    for texts in heat.get_yticklabels(), *(x.get_legend().get_texts() for x in (heat, boundaries, durations)):
        assert [text.get_text() for text in texts][:2] == names


@each_plot
def test_one_frame_can_be_plotted(plot, ax):
    plot(hd.chain(EMISSION[:1], MOVES), ax=ax).figure.draw_without_rendering()
    assert ax.has_data()


@each_plot
def test_a_batch_and_other_objects_are_refused(plot, ax):
    with pytest.raises(hd.InputError, match=r"model\[0\]"):
        plot(hd.chain(EMISSION, MOVES, lengths=[2, 3]), ax=ax)
    with pytest.raises(hd.InputError, match="not ndarray"):
        plot(EMISSION, ax=ax)


@pytest.mark.parametrize(
    ("plot", "options"),
    [(plot_posterior, {"paths": {}}), (plot_boundaries, {"paths": {"a": [0] * T}}), (plot_durations, {})],
)
def test_a_model_with_no_path_says_so(plot, options, ax):
    with pytest.raises(hd.NoPathError, match="position 1"):
        plot(hd.chain(EMISSION, np.full((N, N), -np.inf)), ax=ax, **options)


@pytest.mark.parametrize("options", [{"only": [2]}, {"only": 0}, {"longest": 0}, {"states": ["one"]}])
def test_a_bad_option_is_named(options, ax):
    with pytest.raises(hd.InputError, match=next(iter(options))):
        plot_durations(MODELS["chain"], ax=ax, **options)


def test_without_matplotlib_only_a_plot_fails_and_it_names_the_extra():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import hyperdp as hd; "
        "hd.display.plot_posterior(hd.chain([[0.0]], [[0.0]]))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stderr.splitlines()[-1].startswith("ImportError: plots need matplotlib")
