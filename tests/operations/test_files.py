import contextlib
import io
import json
import multiprocessing
import operator
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

import hyperdp as hd
from hyperdp.graph.checks.pointwise import check
from hyperdp.graph.grids import count_of
from tests.operations.derivations import described
from tests.passes.plain import irregular, regular, small

FIXTURES = Path(__file__).parent


def segments():
    """Sizes, a repeat, clamped bounds, a lookup, several clauses and a running product."""
    n, cost = hd.Length("frames"), hd.Index([2, 0, 1])
    ids, at = hd.Labels(frame=n, length=3), hd.Items(end=n + 1)
    c = hd.ChartBuilder(at, ids)
    c.init(at.end[0])
    with c.repeat(n) as t:
        d = hd.Axis(hd.least(t + 1, 3))
        labels = hd.product(ids.length[cost[d]], hd.running(ids.frame[t - d]))
        c.set(at.end[t + 1], [[at.end[t - d]], [at.end[t]]], [labels, None])
    return c.finish(root=at.end[n])


def sparse():
    """Lookups that no proof covers, so that it is checked edge by edge."""
    n, first, source = hd.Size("n"), hd.Index([0, 1, 3]), hd.Index([1, 0, 1])
    ids, at = hd.Labels(move=(n, 3)), hd.Items(state=(n + 1, 2))
    c = hd.ChartBuilder(at, ids)
    c.init(at.state[0])
    with c.repeat(n) as t:
        s = hd.Axis(2)
        k = hd.Axis(first[s], first[s + 1])
        c.set_t(at.state[t + 1, hd.Index([1, 0])[s]], at.state[t, source[k]], labels=ids.move[t, k])
    return c.finish(root=at.state[n, 0])


def rows():
    c = hd.ChartBuilder(np.array([3, 5, 8, 13]))
    c.init(5)
    c.set_t(3, [5, -1, 5], labels=hd.running([0, 1, 2]))
    c.set(13, [[3, 3], [], [5]], [3, -1, hd.product(0, 4)])
    return c.finish()


def bound(graph):
    return graph if graph.is_bound else graph.bind(**{size.name: 4 for size in graph.program.sizes})


GRAPHS = {
    "segments": segments,
    "bound": lambda: segments().bind(frames=5),
    "sparse": sparse,
    "rows": rows,
    "irregular": lambda: small(irregular, 0)[0].builder.finish(),
    "rolled": lambda: small(regular, 0)[0].builder.finish(),
    "filtered": lambda: hd.filter(segments().bind(frames=3), [1, 0, 0, 1, 1, 1, 1, 0, 1]),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "graph.npz"


def unpacked(graph, file):
    hd.save(graph, file)
    with np.load(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def pack(file, header, arrays):
    np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


@pytest.mark.parametrize("name", GRAPHS)
def test_a_loaded_graph_is_the_saved_one(name, file):
    graph = GRAPHS[name]()
    hd.save(graph, file)
    loaded = hd.load(file)
    for attribute in ("is_bound", "is_proven", "open_labels"):
        assert getattr(loaded, attribute) == getattr(graph, attribute)
    assert described(bound(loaded)) == described(bound(graph))


@pytest.mark.parametrize(("name", "make"), [("segments", segments), ("rows", rows)])
def test_version_1_files_still_load(name, make):
    assert described(bound(hd.load(FIXTURES / f"{name}_v1.npz"))) == described(bound(make()))


def test_a_loaded_graph_with_sizes_serves_a_batch(file):
    hd.save(segments(), file)
    tables = {"frame": np.random.default_rng(0).normal(size=(2, 6)), "length": [0.0, -1.0, 2.0]}
    before, after = (hd.Distribution(g, lengths=[6, 2], **tables) for g in (segments(), hd.load(file)))
    assert np.array_equal(before.log_partition(), after.log_partition())


def test_rules_are_stored_and_not_edges(file):
    hd.save(segments().bind(frames=10**12), file)
    assert file.stat().st_size < 2000
    assert count_of(hd.load(file).items) == 10**12 + 1


def test_a_failed_save_leaves_the_old_file_alone(file, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    hd.save(rows(), file)
    before = file.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        hd.save(segments(), file)
    assert file.read_bytes() == before
    assert list(file.parent.iterdir()) == [file]


def test_a_cut_file_is_refused(file):
    whole = (FIXTURES / "rows_v1.npz").read_bytes()
    for size in range(0, len(whole), 7):
        file.write_bytes(whole[:size])
        with pytest.raises(hd.InputError, match="cut, damaged"):
            hd.load(file)


def test_a_changed_byte_is_refused_or_harmless(file):
    whole, rng, expected = (
        (FIXTURES / "rows_v1.npz").read_bytes(),
        np.random.default_rng(0),
        described(rows()),
    )
    for _ in range(600):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        file.write_bytes(damaged)
        try:
            loaded = hd.load(file)
        except hd.InputError:
            continue
        assert described(loaded) == expected


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutate(header, arrays, rng):
    numbers = [-3, -2, -1, 0, 1, 2, 3, 4, 5, 1000, 2**31 - 1, 2**40, -(2**40), 2**62]
    number = numbers[rng.integers(len(numbers))]
    if arrays and rng.random() < 0.4:
        name = rng.choice(list(arrays))
        vector = arrays[name].astype(np.int64)
        vector[rng.integers(len(vector) or 1) :][:1] = number
        arrays[name] = vector[:-1] if rng.random() < 0.1 else vector
        return
    found = list(places(header))
    (owner, key), (other, other_key) = (found[k] for k in rng.integers(len(found), size=2))
    if rng.random() < 0.1:
        del owner[key]
    elif type(owner[key]) is int and rng.random() < 0.9:
        owner[key] = number
    else:
        owner[key] = not owner[key] if type(owner[key]) is bool else json.loads(json.dumps(other[other_key]))


def accepted_mutants(graph, file, trials, load):
    """What `load` makes of the saved graph with one change each time. It must refuse most, and not all."""
    header, arrays = unpacked(graph, file)
    rng, accepted = np.random.default_rng(0), []
    for _ in range(trials):
        changed = json.loads(json.dumps(header)), dict(arrays)
        mutate(*changed, rng)
        pack(file, *changed)
        with contextlib.suppress(hd.InputError):
            accepted.append(load(file))
    assert 0 < len(accepted) < trials / 2
    return accepted


@pytest.mark.parametrize("name", ["segments", "sparse", "rows", "filtered"])
def test_changed_contents_are_refused_or_make_a_valid_graph(name, file):
    for graph in accepted_mutants(GRAPHS[name](), file, 250, lambda x: bound(hd.load(x, limit=10**5))):
        ranges = [x.stops for stage in graph.program.stages for x in [stage.step]]
        if count_of(graph.items) > 10**5 or any(abs(x.constant) > 10**5 for stops in ranges for x in stops):
            continue
        check(graph.program, graph.listing, graph.describe)
        for edge in graph.edges[:50]:
            assert all(tail.id < edge.head.id for tail in edge.tail)
            assert all(-1 <= x < count_of(graph.labels) for x in np.ravel(edge.label))


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [("tails", 4, "holds 4, outside"), ("tails", 3, "before it is set"), ("labels", 6, "holds 6, outside")],
)
def test_every_clause_of_csr_is_checked(kind, value, message, file):
    header, arrays = unpacked(GRAPHS["filtered"](), file)
    clause = header["stages"][0]["clauses"][1]
    arrays[f"vector_{len(arrays)}"] = np.full_like(arrays[f"vector_{clause['tails'][0]}"], value)
    clause[kind] = [len(arrays) - 1]
    pack(file, header, arrays)
    with pytest.raises(hd.InputError, match=message):
        hd.load(file)


def test_claimed_sizes_are_refused_before_they_are_allocated(file):
    header, arrays = unpacked(sparse(), file)
    pack(file, header | {"bound": [10**14]}, arrays)
    with pytest.raises(hd.InputError, match="raise limit="):
        hd.load(file)
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(claim, {"descr": "|u1", "fortran_order": False, "shape": (10**15,)})
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("header.npy", claim.getvalue())
    with pytest.raises(hd.InputError, match="claims the shape"):
        hd.load(file)


@pytest.mark.parametrize(
    "text", [b"-" * 9000 + b"1", b"{'descr': (), 'fortran_order': False, 'shape': (0,)}"]
)
def test_an_array_header_that_trips_numpy_is_refused(text, file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("header.npy", b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text)
    with pytest.raises(hd.InputError, match="cut, damaged"):
        hd.load(file)


def test_axes_that_each_depend_on_all_before_them_load_or_are_refused(file):
    header, arrays = unpacked(segments(), file)
    clause = header["stages"][1]["rules"][0]["clauses"][1]
    for count in 30, 33:
        sums = [[0, *([1, 2 + j] for j in range(k))] for k in range(count)]
        clause["axes"] = [{"starts": [x], "stops": [[1]]} for x in sums]
        pack(file, header, arrays)
        with pytest.raises(hd.InputError, match="the most is 32") if count > 32 else contextlib.nullcontext():
            assert len(hd.load(file).bind(frames=1).edges) == 2


def test_a_name_that_is_not_valid_unicode_does_no_harm(file):
    header, arrays = unpacked(segments(), file)
    header["labels"]["\ud800"] = []
    pack(file, header, arrays)
    assert hd.load(file).program.is_like(hd.load(file).program)


def test_other_files_and_later_versions_are_named(file):
    header, arrays = unpacked(rows(), file)
    pack(file, header | {"version": 3}, arrays)
    with pytest.raises(hd.InputError, match="format version 3"):
        hd.load(file)
    pack(file, header, arrays | {"vector_0": np.array([{}], object)})
    with pytest.raises(hd.InputError, match="holds object"):
        hd.load(file)
    np.savez(file, scores=np.zeros(3))
    with pytest.raises(hd.InputError, match="not a graph"):
        hd.load(file)


def test_graphs_and_distributions_go_to_a_spawned_worker():
    graph = segments()
    model = hd.Distribution(graph, frame=np.ones((2, 6)), length=[0.0, -1.0, 2.0], lengths=[6, 2])
    expected = model.log_partition()  # so that it holds plans, which must stay behind
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert np.array_equal(
            pool.apply_async(operator.methodcaller("log_partition"), [model]).get(120), expected
        )
        returned = pool.apply_async(operator.methodcaller("bind", frames=4), [graph]).get(120)
    assert described(returned) == described(graph.bind(frames=4))
