"""Estimators: hidden Markov and semi-Markov models, fitted to observations."""

from hyperdp.learn.em import ConvergenceWarning, DegenerateFitWarning, Report
from hyperdp.learn.hmm import HMM
from hyperdp.learn.hsmm import HSMM

__all__ = ["HMM", "HSMM", "ConvergenceWarning", "DegenerateFitWarning", "Report"]
