"""Distributions: a chart on the public builder, and a way to read its paths."""
