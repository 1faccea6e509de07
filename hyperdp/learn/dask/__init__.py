"""Fitting on a Dask bag. Nothing here is imported until one is given."""
