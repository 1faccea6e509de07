"""Expectation-maximisation: where it starts, its two steps, and which start wins."""

from hyperdp.learn.em.reports import ConvergenceWarning, DegenerateFitWarning, Report

__all__ = ["ConvergenceWarning", "DegenerateFitWarning", "Report"]
