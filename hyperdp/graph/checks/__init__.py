"""Verifies that a chart is valid, so that kernels need no bounds checks."""
