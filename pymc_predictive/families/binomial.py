"""The binomial family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.families.averaging import average
from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    COUNT,
    PROBABILITY,
    is_count,
    trim_rounding,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    binary_gap,
)
from pymc_predictive.numerics.special import (
    log_beta_tail,
    log_betainc,
)
from pymc_predictive.numerics.tracing import Array


class Binomial(ExponentialFamily):
    """Successes in a known number of trials, with sufficient statistic y.

    Parameters
    ----------
    n : array_like, optional
        The number of trials; by default, that of the likelihood.
    p : array_like, optional
        The probability of success; held fixed if given.

    Examples
    --------
    >>> from pymc_predictive.families import Binomial
    >>> Binomial(n=10).from_expectation([4.0])
    {'n': array(10.), 'p': array(0.4)}
    """

    domains: ClassVar = {"n": COUNT, "p": PROBABILITY}
    structural = ("n",)
    support = "bounded count"
    linear = "p"

    def __init__(self, n: ArrayLike | None = None, p: ArrayLike | None = None) -> None:
        super().__init__(n=n, p=p)

    def bounds(self, n: Array, p: Array) -> tuple[Array, Array]:
        return 0.0, n

    def logp(self, y: Array, n: Array, p: Array) -> Array:
        ways = special.gammaln(n + 1) - special.gammaln(y + 1) - special.gammaln(n - y + 1)
        kernel = special.xlogy(y, p) + special.xlog1py(n - y, -p)
        return np.where(is_count(y) & (y <= n), ways + kernel, -np.inf)

    def logcdf(self, y: Array, n: Array, p: Array) -> Array:
        tail = log_beta_tail(n - np.floor(y), np.floor(y) + 1, 1 - p, p)
        return np.where(y < 0, -np.inf, np.where(y < n, tail, 0.0))

    def logccdf(self, y: Array, n: Array, p: Array) -> Array:
        tail = log_betainc(np.floor(y) + 1, n - np.floor(y), p)
        return np.where(y < 0, 0.0, np.where(y < n, tail, -np.inf))

    def mean(self, n: Array, p: Array) -> Array:
        return n * p

    def var(self, n: Array, p: Array) -> Array:
        return n * p * (1 - p)

    def sample(self, rng: np.random.Generator, n: Array, p: Array) -> Array:
        return rng.binomial(n.astype(int), p)

    def divergence(self, p: Params, q: Params) -> Array:
        return np.where(p["n"] > 0, p["n"] * binary_gap(p["p"], q["p"]), 0.0)

    def _natural(self, n: Array, p: Array) -> Params:
        return {"p": np.log(p) - np.log1p(-p)}

    def _log_normalizer(self, theta: Params, n: Array) -> Array:
        return n * np.logaddexp(0.0, theta["p"])

    def _from_expectation(self, eta: Params, n: Array) -> Params:
        # Without trials, every p gives the same law.
        return {"p": np.where((n == 0) & (eta["p"] == 0), 0.5, trim_rounding(eta["p"] / n))}

    def _match(self, weights: Array, n: Array, p: Array) -> Params | None:
        return None if "n" in self.fixed else {"p": trim_rounding(average(p, weights))}
