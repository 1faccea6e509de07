"""A recurrence, drawn as its grids in the user's coordinates."""
