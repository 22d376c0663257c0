"""The models of the two papers, as ordinary PyMC models, with their samplers and exact answers."""

from pymc_predictive.models.circle import (
    circle_posterior,
    circle_predictives,
    circle_risk,
    circle_sampler,
    fisher_circle,
)
from pymc_predictive.models.gaussian import gaussian_regression, gaussian_sequence
from pymc_predictive.models.spiked import spiked_covariance, spiked_plugin
from pymc_predictive.models.spiked_sampling import SpikedGibbs, spiked_sampler

__all__ = [
    "SpikedGibbs",
    "circle_posterior",
    "circle_predictives",
    "circle_risk",
    "circle_sampler",
    "fisher_circle",
    "gaussian_regression",
    "gaussian_sequence",
    "spiked_covariance",
    "spiked_plugin",
    "spiked_sampler",
]
