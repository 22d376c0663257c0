"""The inverse gamma family."""

import numpy as np
from scipy import special

from pymc_predictive.families.base import Params
from pymc_predictive.families.gamma import GammaCoordinates
from pymc_predictive.numerics.special import (
    log_gammainc,
    log_gammaincc,
)
from pymc_predictive.numerics.tracing import Array


class InverseGamma(GammaCoordinates):
    """Laws whose reciprocal is gamma, with sufficient statistic (-log y, 1 / y).

    Parameters
    ----------
    alpha, beta : array_like, optional
        The shape and scale. One that is given is held fixed.

    Examples
    --------
    >>> from pymc_predictive.families import InverseGamma
    >>> InverseGamma(alpha=2).from_expectation([4.0])
    {'alpha': array(2.), 'beta': array(0.5)}
    """

    support = "positive"

    def logp(self, y: Array, alpha: Array, beta: Array) -> Array:
        constant = alpha * np.log(beta) - special.gammaln(alpha)
        return np.where(y > 0, constant - (alpha + 1) * np.log(y) - beta * (1 / y), -np.inf)

    def logcdf(self, y: Array, alpha: Array, beta: Array) -> Array:
        return log_gammaincc(alpha, np.where(y > 0, beta / y, np.inf))

    def logccdf(self, y: Array, alpha: Array, beta: Array) -> Array:
        return log_gammainc(alpha, np.where(y > 0, beta / y, np.inf))

    def mean(self, alpha: Array, beta: Array) -> Array:
        return np.where(alpha <= 1, np.inf, beta / (alpha - 1))

    def var(self, alpha: Array, beta: Array) -> Array:
        return np.where(alpha <= 2, np.inf, (beta / (alpha - 1)) ** 2 / (alpha - 2))

    def sample(self, rng: np.random.Generator, alpha: Array, beta: Array) -> Array:
        return beta / rng.standard_gamma(alpha)

    def _statistic(self, y: Array, **params: Array) -> Params:
        return {"alpha": -np.log(y), "beta": 1 / y}
