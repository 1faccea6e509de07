"""Filtering and decoding a stream of frames, a chunk at a time."""
