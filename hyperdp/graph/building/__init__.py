"""From a builder's calls to rules."""
