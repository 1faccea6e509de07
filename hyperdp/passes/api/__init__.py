"""The public passes, which take a graph and its weights."""
