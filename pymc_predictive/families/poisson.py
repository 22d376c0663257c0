"""The Poisson family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    NON_NEGATIVE,
    is_count,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    count_gap,
)
from pymc_predictive.numerics.special import (
    log_gammainc,
    log_gammaincc,
)
from pymc_predictive.numerics.tracing import Array


class Poisson(ExponentialFamily):
    """Poisson counts, with sufficient statistic y.

    Parameters
    ----------
    mu : array_like, optional
        The mean; held fixed if given.

    Examples
    --------
    >>> from pymc_predictive.families import Poisson
    >>> Poisson().project(Poisson(), {"mu": [1.0, 5.0]}, [0.5, 0.5])
    {'mu': array(3.)}
    """

    domains: ClassVar = {"mu": NON_NEGATIVE}
    support = "count"
    linear = "mu"

    def __init__(self, mu: ArrayLike | None = None) -> None:
        super().__init__(mu=mu)

    def logp(self, y: Array, mu: Array) -> Array:
        return np.where(is_count(y), special.xlogy(y, mu) - mu - special.gammaln(y + 1), -np.inf)

    def logcdf(self, y: Array, mu: Array) -> Array:
        return np.where(y < 0, -np.inf, log_gammaincc(np.floor(y) + 1, mu))

    def logccdf(self, y: Array, mu: Array) -> Array:
        return np.where(y < 0, 0.0, log_gammainc(np.floor(y) + 1, mu))

    def mean(self, mu: Array) -> Array:
        return mu

    def var(self, mu: Array) -> Array:
        return mu

    def sample(self, rng: np.random.Generator, mu: Array) -> Array:
        return rng.poisson(mu)

    def divergence(self, p: Params, q: Params) -> Array:
        return count_gap(p["mu"], q["mu"])

    def _natural(self, mu: Array) -> Params:
        return {"mu": np.log(mu)}

    def _log_normalizer(self, theta: Params) -> Array:
        return np.exp(theta["mu"])

    def _from_expectation(self, eta: Params) -> Params:
        return eta
