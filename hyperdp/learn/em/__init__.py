"""Expectation-maximisation: initialisation, the E- and M-steps, and the choice among restarts."""

from hyperdp.learn.em.reports import ConvergenceWarning, DegenerateFitWarning, Report

__all__ = ["ConvergenceWarning", "DegenerateFitWarning", "Report"]
