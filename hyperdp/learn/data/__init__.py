"""Reads observations and labels into `Parts`, the partitions over which a fit sums its statistics."""
