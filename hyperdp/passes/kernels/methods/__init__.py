"""The ways to compute one block. `plain.py` defines the result; the others are faster."""
