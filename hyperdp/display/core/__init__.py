"""What pictures share: the renderer, the style, safe text and the lattice."""
