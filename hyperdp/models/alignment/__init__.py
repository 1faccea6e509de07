"""Alignments of two sequences: edit distances, time warping and CTC."""
