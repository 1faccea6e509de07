"""Benchmarks beside the fastest peers: `python -m benchmarks --help`."""
