"""The accuracy of a whole trace from a few weighted draws."""

from pymc_predictive.predictive.compression.search import compress

__all__ = ["compress"]
