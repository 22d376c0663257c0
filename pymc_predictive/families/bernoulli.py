"""The Bernoulli family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    PROBABILITY,
    trim_rounding,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    binary_gap,
)
from pymc_predictive.numerics.tracing import Array


class Bernoulli(ExponentialFamily):
    """Outcomes of 0 or 1, with sufficient statistic y.

    Parameters
    ----------
    p : array_like, optional
        The probability of 1; held fixed if given.

    Examples
    --------
    >>> from pymc_predictive.families import Bernoulli
    >>> Bernoulli().project(Bernoulli(), {"p": [0.25, 0.75]}, [0.5, 0.5])
    {'p': array(0.5)}
    """

    domains: ClassVar = {"p": PROBABILITY}
    support = "binary"
    linear = "p"

    def __init__(self, p: ArrayLike | None = None) -> None:
        super().__init__(p=p)

    def logp(self, y: Array, p: Array) -> Array:
        inside = np.equal(y, 0) | np.equal(y, 1)
        return np.where(inside, np.log(np.where(y > 0, p, 1 - p)), -np.inf)

    def logcdf(self, y: Array, p: Array) -> Array:
        return np.where(y < 0, -np.inf, np.where(y < 1, np.log1p(-p), 0.0))

    def logccdf(self, y: Array, p: Array) -> Array:
        return np.where(y < 0, 0.0, np.where(y < 1, np.log(p), -np.inf))

    def mean(self, p: Array) -> Array:
        return p

    def var(self, p: Array) -> Array:
        return p * (1 - p)

    def sample(self, rng: np.random.Generator, p: Array) -> Array:
        return rng.binomial(np.ones_like(p).astype(int), p)

    def divergence(self, p: Params, q: Params) -> Array:
        return binary_gap(p["p"], q["p"])

    def _natural(self, p: Array) -> Params:
        return {"p": np.log(p) - np.log1p(-p)}

    def _log_normalizer(self, theta: Params) -> Array:
        return np.logaddexp(0.0, theta["p"])

    def _from_expectation(self, eta: Params) -> Params:
        return {"p": trim_rounding(eta["p"])}
