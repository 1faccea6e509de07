"""A tagger written for PyDecode runs with nothing changed but its imports."""

import numpy as np
import pytest

import hyperdp as pydecode
import hyperdp.display
from tests.display.svg import Picture

TAGS = ["START", "D", "N", "V", "END"]
WORDS = ["START", "the", "dog", "walked", "in", "the", "park", "END"]
# Rows are the tag before, columns the tag after.
TRANSITION = (
    np.array([[0, 4, 3, 3, 0], [0, 1, 8, 1, 0], [0, 1, 1, 6, 2], [0, 4, 3, 2, 1], [0, 0, 0, 0, 10]]) / 10
)
EMISSION = {
    "START": [1, 0, 0, 0, 0],
    "the": [0, 0.8, 0.1, 0.1, 0],
    "dog": [0, 0.1, 0.8, 0.1, 0],
    "walked": [0, 0, 0, 1, 0],
    "in": [0, 1, 0, 0, 0],
    "park": [0, 0, 0.1, 0.9, 0],
    "END": [0, 0, 0, 0, 1],
}
SHAPE = (len(WORDS), len(TAGS))


@pytest.fixture(scope="module")
def graph():
    items = np.arange(np.prod(SHAPE)).reshape(SHAPE)
    outputs = np.arange(items.size * len(TAGS)).reshape(*SHAPE, len(TAGS))
    allowed = [[0], *[range(1, 4)] * (len(WORDS) - 2), [4]]
    chart = pydecode.ChartBuilder(items, outputs)
    chart.init(items[0, allowed[0]])
    for position, before in enumerate(allowed[:-1], 1):
        for tag in allowed[position]:
            chart.set_t(
                items[position, tag], items[position - 1, before], labels=outputs[position, tag, before]
            )
    return chart.finish()


@pytest.fixture(scope="module")
def weights(graph):
    return pydecode.transform(graph, np.array([EMISSION[word] for word in WORDS])[:, :, None] * TRANSITION.T)


@pytest.fixture(scope="module")
def posterior(graph, weights):
    chart = pydecode.inside(graph, weights, weight_type=pydecode.Real)
    assert chart[graph.root.id] == pytest.approx(3.5005824e-4)
    return (
        pydecode.marginals(graph, weights, weight_type=pydecode.Real, inside_chart=chart)
        / chart[graph.root.id]
    )


def coordinates(items):
    return np.column_stack(np.unravel_index(items, SHAPE))


def test_the_passes_give_the_known_values(graph, weights, posterior):
    assert (len(graph.nodes), len(graph.edges), graph.root.id) == (20, 51, 19)
    path = pydecode.best_path(graph, weights, weight_type=pydecode.Viterbi)
    assert " ".join(TAGS[tag] for _, tag in coordinates(path.node_labeling)) == "START D N V D N V END"
    assert path.score == pytest.approx(2.1233664e-4)
    expected = [
        [0.950933, 0.014052, 0.035015],
        [0.003609, 0.987791, 0.008600],
        [0, 0, 1],
        [1, 0, 0],
        [0.297619, 0.666667, 0.035714],
        [0, 0.223214, 0.776786],
    ]
    np.testing.assert_allclose(posterior[1:-1].reshape(6, 3), expected, atol=1e-6)


def test_rows_of_coordinates_label_the_nodes(graph):
    picture = Picture(pydecode.draw(graph, None, coordinates(graph.node_labeling)))
    assert (len(picture.named("node")), len(picture.edges)) == (20, 51)
    assert picture.nodes["node19"].text == "7, 4"


def test_a_formatter_with_malformed_colours_and_an_empty_shape_still_draws(graph, posterior):
    class Columns(pydecode.display.HypergraphPathFormatter):
        def label(self, node):
            position, tag = self.vertex_labels[node.id]
            return f"{position} {TAGS[tag]}"

        def graph_attrs(self):
            return {"rankdir": "RL"}

        def hypernode_attrs(self, node):
            colour = f"#FFFF{int(100 * posterior[node.id])}"
            return {"label": self.label(node), "shape": "", "style": "filled", "fillcolor": colour}

        def hyperedge_node_attrs(self, edge):
            return {"shape": "point", "color": "pink"}

        def hypernode_subgraph(self, node):
            return [(f"cluster_{self.vertex_labels[node.id][0]}", None)]

        def subgraph_format(self, subgraph):
            return {"rank": "same", "label": WORDS[int(subgraph.removeprefix("cluster_"))]}

    drawing = pydecode.draw(graph, None, coordinates(graph.node_labeling), formatter=Columns(graph))
    picture = Picture(drawing)
    assert '"#FFFF0"' in drawing.source
    assert [cluster.text for cluster in sorted(picture.clusters.values(), key=lambda c: c.x)] == WORDS
    assert picture.nodes["node5"].text == "2 N"
    assert [edge.outline.get("fill") for edge in picture.named("edge")] == ["pink"] * 51
    assert drawing.pipe("png").startswith(b"\x89PNG")
