"""The multinomial family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.families.averaging import average
from pymc_predictive.families.base import Params
from pymc_predictive.families.categorical import log_odds, log_total_odds, with_last
from pymc_predictive.families.domains import (
    COUNT,
    SIMPLEX,
    is_count,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    simplex_gap,
)
from pymc_predictive.numerics.tracing import Array


class Multinomial(ExponentialFamily):
    """Counts with a known total; the sufficient statistic is all of them but the last.

    Parameters
    ----------
    n : array_like, optional
        The total; by default, that of the likelihood.
    p : array_like, optional
        The probabilities, on the last axis; held fixed if given.

    Examples
    --------
    >>> from pymc_predictive.families import Multinomial
    >>> Multinomial(n=8).from_expectation([4.0, 2.0])
    {'n': array(8.), 'p': array([0.5 , 0.25, 0.25])}
    """

    domains: ClassVar = {"n": COUNT, "p": SIMPLEX}
    structural = ("n",)
    support = "count vector"
    event_ndim = 1
    linear = "p"

    def __init__(self, n: ArrayLike | None = None, p: ArrayLike | None = None) -> None:
        super().__init__(n=n, p=p)

    def logp(self, y: Array, n: Array, p: Array) -> Array:
        inside = np.all(is_count(y), axis=-1) & np.equal(np.sum(y, axis=-1), n)
        ways = special.gammaln(n + 1) - np.sum(special.gammaln(y + 1), axis=-1)
        return np.where(inside, ways + np.sum(special.xlogy(y, p), axis=-1), -np.inf)

    def mean(self, n: Array, p: Array) -> Array:
        return n[..., None] * p

    def var(self, n: Array, p: Array) -> Array:
        return n[..., None] * p * (1 - p)

    def sample(self, rng: np.random.Generator, n: Array, p: Array) -> Array:
        return rng.multinomial(n.astype(int), p / np.sum(p, axis=-1, keepdims=True))

    def divergence(self, p: Params, q: Params) -> Array:
        return np.where(p["n"] > 0, p["n"] * simplex_gap(p["p"], q["p"]), 0.0)

    def _statistic(self, y: Array, **params: Array) -> Params:
        return {"p": y[..., :-1]}

    def _natural(self, n: Array, p: Array) -> Params:
        return {"p": log_odds(p)}

    def _log_normalizer(self, theta: Params, n: Array) -> Array:
        return n * log_total_odds(theta["p"])

    def _from_expectation(self, eta: Params, n: Array) -> Params:
        return {"p": with_last(eta["p"] / np.maximum(n, 1)[..., None])}

    def _from_mean(self, mean: Array, n: Array) -> Params:
        n = np.asarray(n)[..., None]
        # Without trials, every p gives the same law.
        return {"p": np.where(n == 0, 1 / mean.shape[-1], mean / n)}

    def _match(self, weights: Array, n: Array, p: Array) -> Params | None:
        return None if "n" in self.fixed else {"p": average(p, weights)}
