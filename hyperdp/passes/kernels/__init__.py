"""The compiled loops. Each is written once, and specialised to a stage's shape and a semiring."""
