"""The Wald, or inverse Gaussian, family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.families.averaging import average
from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    POSITIVE,
    is_positive,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.numerics.special import (
    LOG_SQRT_2PI,
    log1mexp,
    log_erfcx_drop,
    ratio_gap,
)
from pymc_predictive.numerics.tracing import Array


class Wald(ExponentialFamily):
    """Inverse Gaussian laws without a shift, with sufficient statistic (y, 1 / y).

    Parameters
    ----------
    mu, lam : array_like, optional
        The mean and shape. One that is given is held fixed.

    Examples
    --------
    >>> from pymc_predictive.families import Wald
    >>> Wald().from_expectation([2.0, 0.75])
    {'mu': array(2.), 'lam': array(4.)}
    """

    domains: ClassVar = {"mu": POSITIVE, "lam": POSITIVE}
    support = "positive"
    linear = "mu"

    def __init__(self, mu: ArrayLike | None = None, lam: ArrayLike | None = None) -> None:
        super().__init__(mu=mu, lam=lam)

    def logp(self, y: Array, mu: Array, lam: Array) -> Array:
        z = y * (1 / mu) - 1
        constant = 0.5 * np.log(lam) - LOG_SQRT_2PI
        density = constant - 1.5 * np.log(y) - lam * (z * (0.5 / y) * z)
        return np.where(is_positive(y), density, -np.inf)

    def logcdf(self, y: Array, mu: Array, lam: Array) -> Array:
        in_lower, log_tail = _log_tail(y, mu, lam)
        return np.where(in_lower, log_tail, log1mexp(log_tail))

    def logccdf(self, y: Array, mu: Array, lam: Array) -> Array:
        in_lower, log_tail = _log_tail(y, mu, lam)
        return np.where(in_lower, log1mexp(log_tail), log_tail)

    def mean(self, mu: Array, lam: Array) -> Array:
        return mu

    def var(self, mu: Array, lam: Array) -> Array:
        return mu**3 / lam

    def sample(self, rng: np.random.Generator, mu: Array, lam: Array) -> Array:
        return rng.wald(mu, lam)

    def divergence(self, p: Params, q: Params) -> Array:
        return 0.5 * (ratio_gap(q["lam"], p["lam"]) + q["lam"] * _deviance(p["mu"], q["mu"]))

    @property
    def _tilt(self) -> Array:
        """With mu fixed, the statistic that remains is 1 / y + y / mu^2."""
        return 1 / self.fixed.get("mu", np.inf) ** 2

    def _statistic(self, y: Array, **params: Array) -> Params:
        return {"mu": y, "lam": 1 / y + self._tilt * y}

    def _natural(self, mu: Array, lam: Array) -> Params:
        return {"mu": -0.5 * lam * (1 / mu**2 - self._tilt), "lam": -0.5 * lam}

    def _expectation(self, mu: Array, lam: Array) -> Params:
        return {"mu": mu, "lam": 1 / mu + 1 / lam + self._tilt * mu}

    def _log_normalizer(self, theta: Params) -> Array:
        product = (theta["mu"] + self._tilt * theta["lam"]) * theta["lam"]
        return -2 * np.sqrt(product) - 0.5 * np.log(-2 * theta["lam"])

    def _from_expectation(self, eta: Params) -> Params:
        if "lam" in self.fixed:
            return eta
        mu = self.fixed.get("mu", eta.get("mu"))
        return {"mu": mu, "lam": 1 / (eta["lam"] - 1 / mu - self._tilt * mu)}

    def _match(self, weights: Array, mu: Array, lam: Array) -> Params:
        mean = average(mu, weights)
        dispersion = average(1 / lam, weights) + average(_deviance(mu, mean), weights)
        return {"mu": mean, "lam": 1 / (dispersion + _deviance(mean, self.fixed.get("mu", mean)))}


def _deviance(y: Array, mu: Array) -> Array:
    return ((y - mu) / mu) ** 2 / y


def _log_tail(y: Array, mu: Array, lam: Array) -> tuple[Array, Array]:
    """Whether y lies well into the lower tail, and the log mass of the tail that it is in."""
    root = np.sqrt(0.5 * lam / y)
    z = root * ((y - mu) / mu)
    lower = np.log(special.erfcx(-z) + special.erfcx(z + 2 * root))
    in_lower = (y <= 0) | (z < -0.7)
    log_tail = np.where(in_lower, lower, log_erfcx_drop(z, 2 * root)) - z * z - np.log(2)
    return in_lower, np.where(is_positive(y), log_tail, -np.inf)
