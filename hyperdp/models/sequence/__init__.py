"""Chains and duration models: one state for each frame."""
