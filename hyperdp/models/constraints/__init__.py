"""Sequence models whose states must satisfy a finite automaton."""
