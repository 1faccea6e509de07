"""Derivations as nested tuples of item ids and labels, which compare across graphs."""

import itertools
from collections import Counter

import numpy as np


def factors(label):
    return tuple(x for x in np.ravel(label).tolist() if x != -1)


def of_graph(graph):
    """Each derivation of the root, as the sorted (item, tails, labels) of its edges."""

    def derive(node):
        if graph.listing.is_leaf[node.id]:
            return [[]]
        return [
            [(node.label, tuple(x.label for x in edge.tail), factors(edge.label)), *itertools.chain(*parts)]
            for edge in edges
            if edge.head == node
            for parts in itertools.product(*map(derive, edge.tail))
        ]

    edges = list(graph.edges)
    return Counter(tuple(sorted(found)) for found in derive(graph.root))


def of_chart(chart, derivations):
    return Counter(tuple(sorted(chart.edges[k] for k in found)) for found in derivations)


def labels_used(chart, derivation):
    return [label for k in derivation for label in chart.edges[k][2]]


def described(graph):
    """All that a user can read from a graph."""
    nodes = [(node.label, node.name) for node in graph.nodes]
    edges = [(edge.head.id, [x.id for x in edge.tail], edge.label) for edge in graph.edges]
    return nodes, edges, graph.root.id, graph.listing.is_leaf.tolist()
