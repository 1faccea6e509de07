"""`Distribution`, and the parts from which every model is built."""
