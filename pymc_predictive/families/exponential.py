"""The family of exponential distributions."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    POSITIVE,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.numerics.special import (
    log1mexp,
    ratio_gap,
)
from pymc_predictive.numerics.tracing import Array


class Exponential(ExponentialFamily):
    """Exponential waiting times, with sufficient statistic y.

    Parameters
    ----------
    lam : array_like, optional
        The rate; held fixed if given.

    Examples
    --------
    >>> from pymc_predictive.families import Exponential
    >>> Exponential().project(Exponential(), {"lam": [1.0, 0.25]}, [0.5, 0.5])
    {'lam': array(0.4)}
    """

    domains: ClassVar = {"lam": POSITIVE}
    support = "positive"
    linear = "lam"

    def __init__(self, lam: ArrayLike | None = None) -> None:
        super().__init__(lam=lam)

    def logp(self, y: Array, lam: Array) -> Array:
        return np.where(y >= 0, np.log(lam) - lam * y, -np.inf)

    def logcdf(self, y: Array, lam: Array) -> Array:
        return log1mexp(self.logccdf(y, lam))

    def logccdf(self, y: Array, lam: Array) -> Array:
        return -np.maximum(y, 0.0) * lam

    def mean(self, lam: Array) -> Array:
        return 1 / lam

    def var(self, lam: Array) -> Array:
        return 1 / lam**2

    def sample(self, rng: np.random.Generator, lam: Array) -> Array:
        return rng.exponential(1 / lam)

    def divergence(self, p: Params, q: Params) -> Array:
        return ratio_gap(q["lam"], p["lam"])

    def _natural(self, lam: Array) -> Params:
        return {"lam": -lam}

    def _log_normalizer(self, theta: Params) -> Array:
        return -np.log(-theta["lam"])

    def _from_expectation(self, eta: Params) -> Params:
        return {"lam": 1 / eta["lam"]}
