"""The geometric family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    POSITIVE_PROBABILITY,
    is_count,
    trim_rounding,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    binary_gap,
)
from pymc_predictive.numerics.special import (
    log1mexp,
)
from pymc_predictive.numerics.tracing import Array


class Geometric(ExponentialFamily):
    """Trials up to and including the first success, with sufficient statistic y.

    Parameters
    ----------
    p : array_like, optional
        The probability of success; held fixed if given.

    Examples
    --------
    >>> from pymc_predictive.families import Geometric
    >>> Geometric().project(Geometric(), {"p": [1.0, 0.25]}, [0.5, 0.5])
    {'p': array(0.4)}
    """

    domains: ClassVar = {"p": POSITIVE_PROBABILITY}
    support = "positive count"
    linear = "p"

    def __init__(self, p: ArrayLike | None = None) -> None:
        super().__init__(p=p)

    def logp(self, y: Array, p: Array) -> Array:
        return np.where(is_count(y) & (y > 0), np.log(p) + special.xlog1py(y - 1, -p), -np.inf)

    def logcdf(self, y: Array, p: Array) -> Array:
        return log1mexp(self.logccdf(y, p))

    def logccdf(self, y: Array, p: Array) -> Array:
        return special.xlog1py(np.maximum(np.floor(y), 0.0), -p)

    def mean(self, p: Array) -> Array:
        return 1 / p

    def var(self, p: Array) -> Array:
        return (1 - p) / p**2

    def sample(self, rng: np.random.Generator, p: Array) -> Array:
        return rng.geometric(p)

    def divergence(self, p: Params, q: Params) -> Array:
        return binary_gap(p["p"], q["p"]) / p["p"]

    def _natural(self, p: Array) -> Params:
        return {"p": np.log1p(-p)}

    def _log_normalizer(self, theta: Params) -> Array:
        return -np.log(np.expm1(-theta["p"]))

    def _from_expectation(self, eta: Params) -> Params:
        return {"p": trim_rounding(1 / eta["p"])}
