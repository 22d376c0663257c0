"""The normal family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.families.averaging import average, pool
from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import POSITIVE, REAL
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import scale_gap
from pymc_predictive.numerics.special import LOG_SQRT_2PI
from pymc_predictive.numerics.tracing import Array


class NormalCoordinates(ExponentialFamily):
    """What a normal variable shares with its one-to-one transforms.

    A fixed ``mu`` becomes the origin, so that T = (y - mu)^2.
    """

    domains: ClassVar = {"mu": REAL, "sigma": POSITIVE}

    def __init__(self, mu: ArrayLike | None = None, sigma: ArrayLike | None = None) -> None:
        super().__init__(mu=mu, sigma=sigma)

    def divergence(self, p: Params, q: Params) -> Array:
        return scale_gap(p["sigma"], q["sigma"]) + 0.5 * ((p["mu"] - q["mu"]) / q["sigma"]) ** 2

    def _statistic(self, y: Array, **params: Array) -> Params:
        y = y - self.fixed.get("mu", 0.0)
        return {"mu": y, "sigma": y * y}

    def _natural(self, mu: Array, sigma: Array) -> Params:
        return {"mu": (mu - self.fixed.get("mu", 0.0)) / sigma**2, "sigma": -0.5 / sigma**2}

    def _expectation(self, mu: Array, sigma: Array) -> Params:
        mu = mu - self.fixed.get("mu", 0.0)
        return {"mu": mu, "sigma": mu**2 + sigma**2}

    def _log_normalizer(self, theta: Params) -> Array:
        return -(theta["mu"] ** 2) / (4 * theta["sigma"]) - 0.5 * np.log(-2 * theta["sigma"])

    def _from_expectation(self, eta: Params) -> Params:
        mu = eta.get("mu", 0.0)
        return {"mu": mu, "sigma": np.sqrt(eta["sigma"] - mu**2)} if "sigma" in eta else eta

    def _match(self, weights: Array, mu: Array, sigma: Array) -> Params:
        if "sigma" in self.fixed:
            return {"mu": average(mu, weights)}
        return self._nearest(*pool(mu, sigma * sigma, weights))

    def _nearest(self, mean: Array, var: Array) -> Params:
        if "mu" in self.fixed:
            var = var + (mean - self.fixed["mu"]) ** 2
        return {"mu": mean, "sigma": np.sqrt(var)}


class Normal(NormalCoordinates):
    """Normal laws, with sufficient statistic (y, y^2).

    Parameters
    ----------
    mu, sigma : array_like, optional
        The mean and standard deviation. One that is given is held fixed.

    Examples
    --------
    >>> from pymc_predictive.families import Normal
    >>> draws = {"mu": [-3.0, 3.0], "sigma": [4.0, 4.0]}
    >>> Normal().project(Normal(), draws, [0.5, 0.5])
    {'mu': array(0.), 'sigma': array(5.)}
    """

    support = "real"
    linear = "mu"

    def logp(self, y: Array, mu: Array, sigma: Array) -> Array:
        z = (y - mu) * (np.sqrt(0.5) / sigma)
        return (-np.log(sigma) - LOG_SQRT_2PI) - z * z

    def logcdf(self, y: Array, mu: Array, sigma: Array) -> Array:
        return special.log_ndtr((y - mu) / sigma)

    def logccdf(self, y: Array, mu: Array, sigma: Array) -> Array:
        return special.log_ndtr((mu - y) / sigma)

    def mean(self, mu: Array, sigma: Array) -> Array:
        return mu

    def var(self, mu: Array, sigma: Array) -> Array:
        return sigma * sigma

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array) -> Array:
        return rng.normal(mu, sigma)

    def _from_moments(self, mean: Array, var: Array) -> Params:
        return self._nearest(mean, var)
