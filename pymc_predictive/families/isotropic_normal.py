"""The family of normal vectors with one variance for all coordinates."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Params
from pymc_predictive.families.covariance import Covariance, dot
from pymc_predictive.families.domains import POSITIVE, VECTOR, is_finite_vector
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.numerics.special import LOG_SQRT_2PI
from pymc_predictive.numerics.tracing import Array, anchor


class IsotropicNormal(ExponentialFamily):
    """The laws N(mu, sigma^2 I), with sufficient statistic (y, y'y).

    Parameters
    ----------
    mu, sigma : array_like, optional
        The mean vector and the common standard deviation. One that is given is held fixed.
        A single number for ``mu`` stands for every coordinate.

    Examples
    --------
    >>> from pymc_predictive.families import IsotropicNormal
    >>> IsotropicNormal().from_moments([0.0, 2.0], [1.0, 7.0])
    {'mu': array([0., 2.]), 'sigma': array(2.)}
    """

    domains: ClassVar = {"mu": VECTOR, "sigma": POSITIVE}
    support = "real vector"
    event_ndim = 1
    linear = "mu"

    def __init__(self, mu: ArrayLike | None = None, sigma: ArrayLike | None = None) -> None:
        super().__init__(mu=mu, sigma=sigma)

    def logp(self, y: Array, mu: Array, sigma: Array) -> Array:
        centre = anchor(mu)
        point, shift = y - centre, mu - centre
        square = dot(point, point) - dot(point, 2 * shift) + dot(shift, shift)
        peak = (-np.log(sigma) - LOG_SQRT_2PI) * np.size(y, -1)
        return np.where(is_finite_vector(y), peak - square * (0.5 / sigma**2), -np.inf)

    def mean(self, mu: Array, sigma: Array) -> Array:
        return mu

    def var(self, mu: Array, sigma: Array) -> Array:
        return sigma[..., None] ** 2 + np.zeros_like(mu)

    def covariance(self, mu: Array, sigma: Array) -> Covariance:
        return Covariance(self.var(mu, sigma))

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array) -> Array:
        return rng.normal(mu, sigma[..., None] + np.zeros_like(mu))

    def _statistic(self, y: Array, **params: Array) -> Params:
        y = y - self.fixed.get("mu", 0.0)
        return {"mu": y, "sigma": np.sum(y * y, axis=-1)}

    def _natural(self, mu: Array, sigma: Array) -> Params:
        mu = mu - self.fixed.get("mu", 0.0)
        return {"mu": mu / sigma[..., None] ** 2, "sigma": -0.5 / sigma**2}

    def _expectation(self, mu: Array, sigma: Array) -> Params:
        mu = mu - self.fixed.get("mu", 0.0)
        return {"mu": mu, "sigma": np.sum(mu * mu + sigma[..., None] ** 2, axis=-1)}

    def _log_normalizer(self, theta: Params) -> Array:
        mu, precision = self._centred(theta), -2 * theta["sigma"][..., None]
        return 0.5 * np.sum(mu * mu / precision - np.log(precision), axis=-1)

    def _from_expectation(self, eta: Params) -> Params:
        if "sigma" in self.fixed:
            return eta
        mu = self._centred(eta)
        return {"mu": mu, "sigma": np.sqrt((eta["sigma"] - dot(mu, mu)) / mu.shape[-1])}

    def _from_mean(self, mean: Array) -> Params:
        return {"mu": mean}

    def _from_moments(self, mean: Array, var: Array) -> Params:
        bias = mean - self.fixed.get("mu", mean)
        return {"mu": mean, "sigma": np.sqrt(np.mean(var + bias**2, axis=-1))}

    def _centred(self, blocks: Params) -> Array:
        """The block of mu, which is zero when mu is fixed, at the outcome's full length."""
        if "mu" not in self.fixed:
            return blocks["mu"]
        if not self.fixed["mu"].ndim:
            raise PredictiveError(
                f"The coordinates of {self!r} depend on the length of the outcome. "
                "Give mu as a vector of that length."
            )
        return np.zeros_like(self.fixed["mu"])
