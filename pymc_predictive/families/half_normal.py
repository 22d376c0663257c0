"""The half-normal family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.families.averaging import average
from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    POSITIVE,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    scale_gap,
)
from pymc_predictive.numerics.tracing import Array


class HalfNormal(ExponentialFamily):
    """Laws of the absolute value of a centred normal, with sufficient statistic y^2.

    Parameters
    ----------
    sigma : array_like, optional
        The normal's standard deviation; held fixed if given.

    Examples
    --------
    >>> from pymc_predictive.families import HalfNormal
    >>> HalfNormal().project(HalfNormal(), {"sigma": [1.0, 7.0]}, [0.5, 0.5])
    {'sigma': array(5.)}
    """

    domains: ClassVar = {"sigma": POSITIVE}
    support = "positive"

    def __init__(self, sigma: ArrayLike | None = None) -> None:
        super().__init__(sigma=sigma)

    def logp(self, y: Array, sigma: Array) -> Array:
        peak = 0.5 * np.log(2 / np.pi) - np.log(sigma)
        z = y * (np.sqrt(0.5) / sigma)
        return np.where(y >= 0, peak - z * z, -np.inf)

    def logcdf(self, y: Array, sigma: Array) -> Array:
        z = np.maximum(y, 0.0) * (np.sqrt(0.5) / sigma)
        return np.where(z < 0.5, np.log(special.erf(z)), np.log1p(-special.erfc(z)))

    def logccdf(self, y: Array, sigma: Array) -> Array:
        z = np.maximum(y, 0.0) * (np.sqrt(0.5) / sigma)
        return np.where(z < 0.5, np.log1p(-special.erf(z)), np.log(special.erfcx(z)) - z * z)

    def mean(self, sigma: Array) -> Array:
        return sigma * np.sqrt(2 / np.pi)

    def var(self, sigma: Array) -> Array:
        return sigma**2 * (1 - 2 / np.pi)

    def sample(self, rng: np.random.Generator, sigma: Array) -> Array:
        return abs(rng.normal(np.zeros_like(sigma), sigma))

    def divergence(self, p: Params, q: Params) -> Array:
        return scale_gap(p["sigma"], q["sigma"])

    def _statistic(self, y: Array, **params: Array) -> Params:
        return {"sigma": y * y}

    def _natural(self, sigma: Array) -> Params:
        return {"sigma": -0.5 / sigma**2}

    def _expectation(self, sigma: Array) -> Params:
        return {"sigma": sigma**2}

    def _log_normalizer(self, theta: Params) -> Array:
        return -0.5 * np.log(-2 * theta["sigma"])

    def _from_expectation(self, eta: Params) -> Params:
        return {"sigma": np.sqrt(eta["sigma"])}

    def _from_moments(self, mean: Array, var: Array) -> Params:
        return {"sigma": np.sqrt(var + mean**2)}

    def _match(self, weights: Array, sigma: Array) -> Params:
        return {"sigma": np.sqrt(average(sigma * sigma, weights))}
