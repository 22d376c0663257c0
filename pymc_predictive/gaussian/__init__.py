"""Predictives for a whole Gaussian vector with known noise, after Mukherjee and Johnstone."""

from pymc_predictive.gaussian.bayes import harmonic
from pymc_predictive.gaussian.conditions import rasl
from pymc_predictive.gaussian.flattening import flattened
from pymc_predictive.gaussian.oracle import ideal, shrinkage_risk
from pymc_predictive.gaussian.sparsity import sparse, sparse_risk, worst_sparse_risk
from pymc_predictive.gaussian.tweedie import flattened_posterior

__all__ = [
    "flattened",
    "flattened_posterior",
    "harmonic",
    "ideal",
    "rasl",
    "shrinkage_risk",
    "sparse",
    "sparse_risk",
    "worst_sparse_risk",
]
