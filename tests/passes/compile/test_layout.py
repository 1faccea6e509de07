"""Charts that are filled a diagonal at a time are stored so. No answer would show it if they were not."""

import numpy as np
import pytest

import hyperdp as hd
from examples import gallery
from tests.passes.plans import plan_of

PAIRS = np.zeros((40, 50))
MODELS = {
    "global": lambda: hd.alignment(PAIRS, gap=-1),
    "global, affine": lambda: hd.alignment(PAIRS, gap=-2, extend=-1),
    "local": lambda: hd.alignment(PAIRS, mode="local", gap=-1),
    "local, affine": lambda: hd.alignment(PAIRS, mode="local", gap=-2, extend=-1),
    "dtw": lambda: hd.alignment(PAIRS, mode="dtw"),
    "cky": lambda: hd.cky(np.zeros((40, 40, 3))),
    "eisner": lambda: hd.eisner(np.zeros((40, 40))),
    "eisner, many roots": lambda: hd.eisner(np.zeros((40, 40)), single_root=False),
    "banded_dtw": lambda: gallery.banded_dtw(np.zeros(40), np.zeros(50), 12),
    "matrix_chain": lambda: gallery.matrix_chain(np.ones(40)),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_main_stage_sets_neighbouring_heads_of_grids_stored_by_diagonals(name):
    plan = plan_of(MODELS[name]())
    stage, lowered = max(zip(plan.program.stages, plan.stages, strict=True), key=lambda x: x[1].nanoseconds())
    assert {plan.layout.items[rule.head.grid].is_sheared for rule in stage.rules} == {True}
    assert {x.head.at.stride(x.lane.name) for x in lowered.shape.blocks if x.lane} == {1}
    assert lowered.shape.blocks[-1].lane  # only the borders, which come first, may be scalar


@pytest.mark.parametrize(
    "model",
    [
        lambda x: gallery.banded_dtw(x, x, 100),
        lambda x: hd.dtw(x, x, band=100),
        lambda x: hd.alignment(x.astype(int), x.astype(int), gap=-2, extend=-1, band=100),
    ],
)
def test_only_a_band_is_stored(model):
    places = plan_of(model(np.zeros(30_000))).layout.items.values()
    assert max(place.size for place in places) < 30_000 * 400
