"""KL risk by simulation."""

from pymc_predictive.evaluation.risk.interface import risk

__all__ = ["risk"]
