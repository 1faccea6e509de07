"""Indices, conditions and computed scores as expressions, and reasoning about them."""
