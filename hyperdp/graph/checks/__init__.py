"""Shows that a chart is valid, so that kernels need check no index."""
