"""What the states of an `HMM` or an `HSMM` emit, and how long they last."""

from hyperdp.learn.families.catalogue import durations_named, emissions_named, from_record, to_record
from hyperdp.learn.families.categorical import Categorical
from hyperdp.learn.families.durations import Durations
from hyperdp.learn.families.emissions import AdditiveEmissions, Emissions
from hyperdp.learn.families.family import parameter
from hyperdp.learn.families.gamma import Gamma
from hyperdp.learn.families.gaussian import Gaussian
from hyperdp.learn.families.lengths import (
    DiscreteGamma,
    DiscreteWeibull,
    Geometric,
    LogNormal,
    NegativeBinomial,
    ShiftedPoisson,
)
from hyperdp.learn.families.mixture import GaussianMixture
from hyperdp.learn.families.nonparametric import Nonparametric
from hyperdp.learn.families.parametric import ParametricDurations
from hyperdp.learn.families.poisson import Poisson

__all__ = [
    "AdditiveEmissions",
    "Categorical",
    "DiscreteGamma",
    "DiscreteWeibull",
    "Durations",
    "Emissions",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "Geometric",
    "LogNormal",
    "NegativeBinomial",
    "Nonparametric",
    "ParametricDurations",
    "Poisson",
    "ShiftedPoisson",
    "durations_named",
    "emissions_named",
    "from_record",
    "parameter",
    "to_record",
]
