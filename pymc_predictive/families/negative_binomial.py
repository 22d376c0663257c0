"""The negative binomial family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    NON_NEGATIVE,
    POSITIVE,
    is_count,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    count_gap,
)
from pymc_predictive.numerics.special import (
    log_beta_tail,
)
from pymc_predictive.numerics.tracing import Array


class NegativeBinomial(ExponentialFamily):
    """Overdispersed counts with a known shape, with sufficient statistic y.

    Parameters
    ----------
    mu : array_like, optional
        The mean; held fixed if given.
    alpha : array_like, optional
        The shape, so that the variance is mu + mu^2 / alpha. By default it is that of the
        likelihood, where it must then be a constant.

    Examples
    --------
    >>> from pymc_predictive.families import NegativeBinomial
    >>> draws = {"mu": [1.0, 5.0], "alpha": [2.0, 4.0]}
    >>> NegativeBinomial(alpha=2).project(NegativeBinomial(), draws, [0.5, 0.5])
    {'mu': array(3.), 'alpha': array(2.)}
    """

    domains: ClassVar = {"mu": NON_NEGATIVE, "alpha": POSITIVE}
    structural = ("alpha",)
    support = "count"
    linear = "mu"

    def __init__(self, mu: ArrayLike | None = None, alpha: ArrayLike | None = None) -> None:
        super().__init__(mu=mu, alpha=alpha)

    def logp(self, y: Array, mu: Array, alpha: Array) -> Array:
        total, scale = y + alpha, 1 / alpha
        # log(Gamma(y + alpha) / (Gamma(alpha) alpha^y)); near the Poisson limit, by Stirling.
        rising = np.where(
            alpha < 1e5,
            special.gammaln(total) - special.gammaln(alpha) - y * np.log(alpha),
            (total - 0.5) * np.log1p(y * scale) - y - y * (scale / 12) / total,
        )
        kernel = special.xlogy(y, mu) - total * np.log1p(mu * scale)
        return np.where(is_count(y), rising + kernel - special.gammaln(y + 1), -np.inf)

    def logcdf(self, y: Array, mu: Array, alpha: Array) -> Array:
        tail = log_beta_tail(alpha, np.floor(y) + 1, alpha / (mu + alpha), mu / (mu + alpha))
        return np.where(y < 0, -np.inf, np.where(y < np.inf, tail, 0.0))

    def logccdf(self, y: Array, mu: Array, alpha: Array) -> Array:
        tail = log_beta_tail(np.floor(y) + 1, alpha, mu / (mu + alpha), alpha / (mu + alpha))
        return np.where(y < 0, 0.0, np.where(y < np.inf, tail, -np.inf))

    def mean(self, mu: Array, alpha: Array) -> Array:
        return mu

    def var(self, mu: Array, alpha: Array) -> Array:
        return mu + mu**2 / alpha

    def sample(self, rng: np.random.Generator, mu: Array, alpha: Array) -> Array:
        return rng.poisson(rng.standard_gamma(alpha) * (mu / alpha))

    def divergence(self, p: Params, q: Params) -> Array:
        alpha = p["alpha"]
        ratio = (p["mu"] + alpha) / (q["mu"] + alpha)
        shift = alpha * (p["mu"] - q["mu"]) / (q["mu"] + alpha)
        return count_gap(p["mu"], q["mu"] * ratio, -shift) + count_gap(alpha, alpha * ratio, shift)

    def _natural(self, mu: Array, alpha: Array) -> Params:
        return {"mu": -np.log1p(alpha / mu)}

    def _log_normalizer(self, theta: Params, alpha: Array) -> Array:
        return -alpha * np.log(-np.expm1(theta["mu"]))

    def _from_expectation(self, eta: Params, alpha: Array) -> Params:
        return eta
