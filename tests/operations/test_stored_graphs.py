import json
from pathlib import Path

import pytest

import hyperdp as hd
from tests.operations.stored.answers import answers

STORED = Path(__file__).parent / "stored"
RECORDS = json.loads((STORED / "answers.json").read_text())


@pytest.mark.parametrize("name", sorted(RECORDS.keys() | {file.stem for file in STORED.glob("*.npz")}))
def test_a_graph_saved_by_the_first_release_gives_the_same_answers(name):
    record, graph = RECORDS[name], hd.load(STORED / f"{name}.npz")
    assert graph.is_bound == (not record["sizes"])
    found = answers(graph if graph.is_bound else graph.bind(**record["sizes"]), record["scores"])
    expected = dict(record["answers"])
    for key in "best_score", "inside", "outside":
        expected[key] = pytest.approx(expected[key], rel=1e-12)
    assert found == expected
