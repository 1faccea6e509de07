"""The questions that `answers.json` answers. Version 0.1.0 wrote it and the graphs; never write them anew."""

import numpy as np

import hyperdp as hd


def answers(graph, scores):
    weights = hd.transform(graph, scores, hd.LogViterbi)
    best, chart = hd.best_path(graph, weights), hd.inside(graph, weights, hd.Log)
    return {
        "nodes": [[node.label, node.name] for node in graph.nodes],
        "edges": [
            [edge.head.id, [x.id for x in edge.tail], np.ravel(edge.label).tolist()] for edge in graph.edges
        ],
        "root": graph.root.id,
        "count": hd.inside(graph, np.ones(len(graph.edges)), hd.Real)[graph.root.id].item(),
        "best_edges": best.edge_ids.tolist(),
        "best_score": best.score,
        "inside": np.exp(chart).tolist(),
        "outside": np.exp(hd.outside(graph, weights, chart, hd.Log)).tolist(),
    }
