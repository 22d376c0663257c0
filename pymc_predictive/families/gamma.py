"""The gamma family."""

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
    digamma_deficit,
    shape_gap,
    trigamma_excess,
)
from pymc_predictive.families.newton import newton
from pymc_predictive.numerics.special import (
    log_gammainc,
    log_gammaincc,
    ratio_gap,
)
from pymc_predictive.numerics.tracing import Array


class GammaCoordinates(ExponentialFamily):
    """What a gamma variable shares with its one-to-one transforms."""

    domains: ClassVar = {"alpha": POSITIVE, "beta": POSITIVE}

    def __init__(self, alpha: ArrayLike | None = None, beta: ArrayLike | None = None) -> None:
        super().__init__(alpha=alpha, beta=beta)

    def divergence(self, p: Params, q: Params) -> Array:
        means = ratio_gap(p["alpha"] / p["beta"], q["alpha"] / q["beta"])
        return shape_gap(p["alpha"], q["alpha"]) + q["alpha"] * means

    def _natural(self, alpha: Array, beta: Array) -> Params:
        return {"alpha": alpha, "beta": -beta}

    def _expectation(self, alpha: Array, beta: Array) -> Params:
        return {"alpha": special.digamma(alpha) - np.log(beta), "beta": alpha / beta}

    def _log_normalizer(self, theta: Params) -> Array:
        return special.gammaln(theta["alpha"]) - theta["alpha"] * np.log(-theta["beta"])

    def _from_expectation(self, eta: Params) -> Params:
        if "alpha" in self.fixed:
            return {"beta": self.fixed["alpha"] / eta["beta"]}
        if "beta" in self.fixed:
            return {"alpha": _inverse_digamma(eta["alpha"] + np.log(self.fixed["beta"]))}
        return _from_deficit(eta["beta"], np.log(eta["beta"]) - eta["alpha"])

    def _match(self, weights: Array, alpha: Array, beta: Array) -> Params:
        if "beta" in self.fixed:
            mean_log = average(special.digamma(alpha), weights) - average(np.log(beta), weights)
            return self._from_expectation({"alpha": mean_log})
        means = alpha / beta
        mean = average(means, weights)
        if "alpha" in self.fixed:
            return self._from_expectation({"beta": mean})
        within = average(digamma_deficit(alpha), weights)
        return _from_deficit(mean, within + average(ratio_gap(means, mean), weights))


class Gamma(GammaCoordinates):
    """Gamma laws, with sufficient statistic (log y, y).

    Parameters
    ----------
    alpha, beta : array_like, optional
        The shape and rate. One that is given is held fixed.

    Examples
    --------
    >>> from pymc_predictive.families import Gamma
    >>> draws = {"alpha": [2.0, 6.0], "beta": [1.0, 1.0]}
    >>> Gamma(alpha=2).project(Gamma(), draws, [0.5, 0.5])
    {'alpha': array(2.), 'beta': array(0.5)}
    """

    support = "positive"
    linear = "beta"

    def logp(self, y: Array, alpha: Array, beta: Array) -> Array:
        constant = alpha * np.log(beta) - special.gammaln(alpha)
        inside = (y >= 0) & (y < np.inf)
        return np.where(inside, constant + special.xlogy(alpha - 1, y) - beta * y, -np.inf)

    def logcdf(self, y: Array, alpha: Array, beta: Array) -> Array:
        return log_gammainc(alpha, beta * np.maximum(y, 0.0))

    def logccdf(self, y: Array, alpha: Array, beta: Array) -> Array:
        return log_gammaincc(alpha, beta * np.maximum(y, 0.0))

    def mean(self, alpha: Array, beta: Array) -> Array:
        return alpha / beta

    def var(self, alpha: Array, beta: Array) -> Array:
        return alpha / beta**2

    def sample(self, rng: np.random.Generator, alpha: Array, beta: Array) -> Array:
        return rng.standard_gamma(alpha) / beta

    def _statistic(self, y: Array, **params: Array) -> Params:
        return {"alpha": np.log(y), "beta": y}


def _from_deficit(mean: Array, deficit: Array) -> Params:
    """The member with this mean, whose E log y falls short of log E y by ``deficit``."""
    start = np.where(deficit > 0, 0.5 / deficit, np.nan)
    alpha = newton(lambda a: (digamma_deficit(a) - deficit) / trigamma_excess(a), start)
    return {"alpha": alpha, "beta": alpha / mean}


def _inverse_digamma(value: Array) -> Array:
    below = 1 / np.logaddexp(0, -value)
    return newton(lambda a: (value - special.digamma(a)) / (trigamma_excess(a) + 1 / a), below)
