"""The log-normal family."""

import numpy as np

from pymc_predictive.families.base import Params
from pymc_predictive.families.normal import Normal, NormalCoordinates
from pymc_predictive.numerics.tracing import Array

_LOG = Normal()


class LogNormal(NormalCoordinates):
    """Laws whose logarithm is normal, with sufficient statistic (log y, log^2 y).

    Parameters
    ----------
    mu, sigma : array_like, optional
        The mean and standard deviation of log y. One that is given is held fixed.

    Examples
    --------
    >>> from pymc_predictive.families import LogNormal
    >>> LogNormal(mu=0).project(LogNormal(), {"mu": [3.0], "sigma": [4.0]}, [1.0])
    {'mu': array(0.), 'sigma': array(5.)}
    """

    support = "positive"

    def logp(self, y: Array, mu: Array, sigma: Array) -> Array:
        log_y = np.log(y)
        return np.where(y > 0, _LOG.logp(log_y, mu, sigma) - log_y, -np.inf)

    def logcdf(self, y: Array, mu: Array, sigma: Array) -> Array:
        return _LOG.logcdf(np.log(np.maximum(y, 0.0)), mu, sigma)

    def logccdf(self, y: Array, mu: Array, sigma: Array) -> Array:
        return _LOG.logccdf(np.log(np.maximum(y, 0.0)), mu, sigma)

    def mean(self, mu: Array, sigma: Array) -> Array:
        return np.exp(mu + 0.5 * sigma**2)

    def var(self, mu: Array, sigma: Array) -> Array:
        return np.expm1(sigma**2) * np.exp(2 * mu + sigma**2)

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array) -> Array:
        return np.exp(rng.normal(mu, sigma))

    def _statistic(self, y: Array, **params: Array) -> Params:
        return super()._statistic(np.log(y))
