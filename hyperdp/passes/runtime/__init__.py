"""Runs a plan on a batch: storage, threads, checkpointing and interruption."""
