"""Observations and labels, read into parts that a fit only sums over."""
