"""Any hypergraph, drawn as nodes and hyperedges."""
