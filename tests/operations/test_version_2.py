"""Files of graphs with formulas, nested repeats, inputs, gaps and names."""

import json

import numpy as np
import pytest
from scipy.special import logsumexp

import hyperdp as hd
from hyperdp.graph.checks.pointwise import check, check_demands
from tests.graph.symbolic.test_formulas import bracketings, edit_scores, edits, segment_scores, segments
from tests.operations import test_files
from tests.operations.derivations import described
from tests.operations.gallery import model_of
from tests.operations.test_files import FIXTURES, accepted_mutants, pack, unpacked


@pytest.fixture
def file(tmp_path):
    return tmp_path / "graph.npz"


def pruned(name):
    return hd.prune(model_of(name).graph, model_of(name).weights, beam=3.0)


def test_only_a_graph_that_needs_version_2_is_written_in_it(file):
    assert unpacked(test_files.segments(), file)[0]["version"] == 1
    assert unpacked(pruned("transducer"), file)[0]["version"] == 1
    assert unpacked(bracketings(), file)[0]["version"] == 2


def test_version_2_files_still_load():
    x, y = [1, 0, 1], [1, 1]
    model = hd.Distribution(hd.load(FIXTURES / "edits_v2.npz"), x=x, y=y, gap=-0.7)
    assert model.log_partition() == pytest.approx(logsumexp(edit_scores(x, y, -0.7)))
    signal = np.array([0.5, -1, 2, 0.25])
    model = hd.Distribution(hd.load(FIXTURES / "filtered_v2.npz"), x=signal)
    assert model.log_partition() == pytest.approx(logsumexp(segment_scores(signal)))
    model = model_of("mccaskill")
    loaded = hd.Distribution(hd.load(FIXTURES / "mccaskill_v2.npz"), **model.tables)
    assert loaded.log_partition() == pytest.approx(model.log_partition())


def test_an_unbound_graph_is_saved_with_its_nested_repeats(file):
    hd.save(bracketings(), file)
    assert described(hd.load(file).bind(n=4)) == described(bracketings().bind(n=4))


def test_names_are_saved_as_text_and_survive_operations(file):
    @hd.memo
    def split(word):
        return hd.max(1, split(word[1:]) + split(word[2:]) + split(word[3:])) if word else 0

    model = split.chart("abcd")
    hd.save(model.graph, file)
    assert described(hd.load(file)) == described(model.graph)
    names = {node.name for node in hd.binarize(hd.load(file)).nodes}
    assert {"split('abcd')", "partial[0]"} <= names


def test_no_line_of_source_is_saved(file):
    assert "gallery" not in json.dumps(unpacked(model_of("banded_dtw").graph, file)[0])


def test_a_large_graph_that_inequalities_prove_valid_loads_at_once(file):
    hd.save(bracketings().bind(n=10**6), file)
    assert hd.load(file).label_shapes == {"span": (10**6, 10**6)}


def nested(depth):
    return "1.0" if not depth else ["negative", nested(depth - 1)]


def up_to(stop):
    return {"starts": [[0]], "stops": [[stop]]}


@pytest.mark.parametrize(
    ("key", "written", "message"),
    [
        ("scores", ["eval", "1.0"], "no operation 'eval'"),
        ("scores", ["other", {"grid": "x", "index": [[0]]}], "no operation 'other'"),
        ("scores", ["exp", "1.0", "2.0"], "takes 1 arguments"),
        ("scores", ["+", "1.0", 2], "must be of kind real"),
        ("scores", ["where", 1, "1.0", "2.0"], "kind truth is needed"),
        ("scores", 3, "kind real is needed"),
        ("scores", "one", "not a number"),
        ("scores", ["real", ["index", [0, [1, 3]]]], "variable 3 is used where there are 3"),
        ("scores", ["read", {"grid": "end", "index": [[0]]}], "no grid 'end'"),
        ("scores", ["read", {"grid": "x", "index": [[4]]}], "out of range"),
        ("scores", ["read", {"grid": "x", "index": [[0, [1, {"formula": "1.0"}]]]}], "kind whole is needed"),
        ("scores", ["real", ["index", [0, [1, {"vector": 0, "at": [0, [1, 2]]}]]]], "is read at 3"),
        ("scores", nested(200), "nested too deeply"),
        ("when", [">", ["sum", up_to(10**12), 1], 0], "raise limit="),
        ("when", [">", ["sum", up_to(10**4), ["sum", up_to(100), 1]], 0], "raise limit="),
    ],
)
def test_a_wrong_formula_is_refused(key, written, message, file):
    header, _ = unpacked(segments().bind(n=4), file)
    header["stages"][1]["rules"][0]["clauses"][0][key] = [written]
    pack(file, header, {"vector_0": np.arange(2)})
    with pytest.raises(hd.InputError, match=message):
        hd.load(file)


def test_loops_and_the_proof_are_counted(file):
    header, arrays = unpacked(bracketings().bind(n=3), file)
    rules = header["stages"][0]["rules"]
    pack(file, header, arrays)
    with pytest.raises(hd.InputError, match="raise limit="):
        hd.load(file, limit=0)
    rules[0]["loops"] = [up_to(10**12)]
    pack(file, header, arrays)
    with pytest.raises(hd.InputError, match="raise limit="):
        hd.load(file)


def test_a_formula_too_deep_to_load_is_not_saved(file):
    ids, at = hd.Labels(x=()), hd.Items(root=())
    score = hd.value(ids.x)
    for _ in range(130):
        score = np.sin(score)
    c = hd.ChartBuilder(at, ids)
    c.set_t(at.root, labels=score)
    with pytest.raises(hd.InputError, match="nested too deeply"):
        hd.save(c.finish(), file)


@pytest.mark.parametrize(
    "make",
    [lambda: edits().bind(n=2, m=1, x=[0, 1], y=[1]), lambda: pruned("mccaskill"), lambda: pruned("hsmm")],
)
def test_changed_contents_are_refused_or_make_a_valid_graph(make, file):
    for graph in accepted_mutants(make(), file, 80, lambda x: hd.load(x, limit=10**6)):
        if graph.is_small:
            check_demands(graph.program, graph.bindings)
            check(graph.program, graph.listing, graph.describe)
