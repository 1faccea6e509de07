"""Makes each request under caps on memory and time, and prints what came of them as JSON."""

import json
import re
import sys

import numpy as np

import hyperdp as hd
from hyperdp import limits
from tests.passes.agreement import built
from tests.passes.mutants import CHAIN, SPARSE, TREES, WAVEFRONT
from tests.passes.written import Written


def graph(text, n, m):
    return built(Written(text), n, m)


def zeros(graph):
    return hd.transform(graph, {name: np.zeros(shape) for name, shape in graph.label_shapes.items()})


def wide(axes, extent, index=lambda i: i):
    """One item with `extent ** axes` alternatives."""
    ids, at = hd.Labels(score=extent), hd.Items(root=1)
    c = hd.ChartBuilder(at, ids)
    c.set_t(at.root[index(0)], labels=hd.product(*(ids.score[hd.Axis(extent)] for _ in range(axes))))
    return c.finish()


def choice(count):
    """A path of two edges, in this many ways."""
    c = hd.ChartBuilder(np.arange(3), np.arange(count))
    c.init(0)
    c.set_t(1, 0, labels=np.arange(count))
    c.set_t(2, 1)
    return c.finish()


def chain(frames):
    return hd.chain(np.zeros((frames, 3)), np.zeros((3, 3)))


def parse(words):
    return hd.pcfg(np.zeros((1, 1, 1)), np.zeros((words, 1)), np.zeros(1))


def many_states():
    return hd.HMM().fit(np.random.default_rng(0).random(3000), np.arange(3000) % 300)


def reloaded(graph):
    hd.save(graph, sys.argv[1])
    return hd.load(sys.argv[1])


def edges():
    return wide(2, 10**5)


def cells():
    """The chart of an alignment of 10^7 by 10^7, with one score for all matches."""
    return graph(
        re.sub(r"frame\[i.*?]", "frame[0]", WAVEFRONT.replace("frame[n,m]", "frame[1]")), 10**7, 10**7
    )


def irregular():
    c = hd.ChartBuilder(np.arange(2 * 10**5))
    c.set_t(np.arange(10**5, 2 * 10**5), np.random.default_rng(0).permutation(10**5)[None])


REFUSED = {
    "edge_table": lambda: edges().edge_table(),
    "labeling": lambda: edges().labeling,
    "weights": lambda: np.asarray(zeros(edges())),
    "edge_marginals": lambda: hd.edge_marginals(g := edges(), zeros(g), weight_type=hd.Log),
    "to_networkx": lambda: hd.to_networkx(edges()),
    "binarize": lambda: hd.binarize(edges()),
    "constrained_path": lambda: hd.constrained_path(g := edges(), zeros(g), [], hd.LogViterbi),
    "draw": lambda: hd.draw(edges(), max_edges=None),
    "edge ids": lambda: len(wide(4, 10**5).edges),
    "nodes": lambda: graph(TREES, 10**6, 1).nodes,
    "ids": lambda: np.asarray(graph(TREES, 10**6, 1).items.x),
    "irregular edges": irregular,
    "running labels": lambda: graph(LONG_RUN, 10**5, 1).labeling,
    "check of many edges": lambda: wide(3, 10**5, hd.Index([0]).__getitem__),
    "check of many items": lambda: graph(SPARSE.replace("x[0,s]", "x[v(0),s]"), 10**11, 1),
    "storage": lambda: hd.Distribution(cells(), frame=[0.0]).log_partition(),
    "inside": lambda: hd.inside(g := cells(), zeros(g), hd.Log),
    "a file's claim": lambda: reloaded(graph(CHAIN, 10**12, 3)).root,
    "parse": lambda: parse(10**6).log_partition(),
    "alignment": lambda: hd.alignment("A" * 10**7, "C" * 10**7).marginals(),
    "spans": lambda: hd.cky(np.broadcast_to(0.0, (10**6, 10**6, 2))).best(),
    "a broadcast table": lambda: hd.chain(np.broadcast_to(0.0, (10**11, 3)), np.zeros((3, 3))).marginals(),
    "ctc": lambda: hd.ctc(np.zeros((10**7, 2)), np.ones(10**6, int)).best(),
    "constraint": lambda: hd.constrain(chain(10**6), hd.Automaton.exactly(1000)).best(),
    "a best path's room": lambda: hd.Distribution(cells(), frame=[0.0]).best(),
    "a slice of weights": lambda: zeros(edges())[::2],
    "pruning": lambda: hd.prune(g := wide(2, 10**4), zeros(g), hd.LogViterbi, beam=1.0),
    "a simulation": lambda: hd.HMM().fit([0.0, 1.0], [0, 1]).sample(10**10),
    "a fit": lambda: hd.HMM(300, n_init=1).fit(np.random.default_rng(0).random(10**6)),
    "a prediction": lambda: many_states().predict_proba(np.zeros(10**6)),
    "filtering": lambda: hd.chain(np.zeros((2 * 10**6, 100), np.float32), np.zeros((100, 100))).filtered(),
    "covariances": lambda: hd.HMM(2, "gaussian-full").fit(np.random.default_rng(0).random((3, 50_000))),
    "components": lambda: hd.HMM(2, hd.families.GaussianMixture(n_components=10**10)).fit([0.0, 1.0, 2.0]),
    "transitions": lambda: hd.chain(np.zeros((3, 10**6)), np.broadcast_to(0.0, (10**6, 10**6))),
    "kbest": lambda: chain(100).kbest(10**12),
    "samples": lambda: chain(100).sample(10**12),
    "sampled paths": lambda: hd.sample(g := choice(3), zeros(g), 10**9, weight_type=hd.Log),
}
LONG_RUN = "items root[]\nlabels frame[n]\nroot[] = ~frame[d] ; d 0:n\nroot root[]"
OTHERS = {
    "three paths": lambda: len(hd.kbest(g := choice(3), zeros(g), 10**12, hd.LogViterbi)),
    "three states": lambda: len(chain(1).kbest(10**400)),
    "ordinals": lambda: hd.kbest(g := edges(), zeros(g), 2, hd.LogViterbi),
    "room": limits.room,
}


def outcome(request):
    try:
        return request()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    import resource

    mapped = limits._in_use()[0]
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**31,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    print(json.dumps({name: outcome(request) for name, request in (REFUSED | OTHERS).items()}, default=repr))
