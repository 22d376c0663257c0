"""The beta family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.families.averaging import average
from pymc_predictive.families.base import Params
from pymc_predictive.families.dirichlet import Dirichlet, match_dirichlet
from pymc_predictive.families.domains import (
    POSITIVE,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    digamma_deficit,
    trigamma_excess,
)
from pymc_predictive.families.newton import newton
from pymc_predictive.numerics.special import (
    log_beta_tail,
    log_betainc,
)
from pymc_predictive.numerics.tracing import Array

_PAIR = Dirichlet()


class Beta(ExponentialFamily):
    """Beta laws on [0, 1], with sufficient statistic (log y, log(1 - y)).

    Parameters
    ----------
    alpha, beta : array_like, optional
        The two shapes. One that is given is held fixed.

    Examples
    --------
    >>> from pymc_predictive.families import Beta
    >>> Beta().project(Beta(), {"alpha": [1.0, 2.0], "beta": [2.0, 1.0]}, [0.5, 0.5])
    {'alpha': array(1.), 'beta': array(1.)}
    """

    domains: ClassVar = {"alpha": POSITIVE, "beta": POSITIVE}
    support = "unit"

    def __init__(self, alpha: ArrayLike | None = None, beta: ArrayLike | None = None) -> None:
        super().__init__(alpha=alpha, beta=beta)

    def logp(self, y: Array, alpha: Array, beta: Array) -> Array:
        kernel = special.xlogy(alpha - 1, y) + special.xlog1py(beta - 1, -y)
        constant = self._log_normalizer({"alpha": alpha, "beta": beta})
        return np.where((y >= 0) & (y <= 1), kernel - constant, -np.inf)

    def logcdf(self, y: Array, alpha: Array, beta: Array) -> Array:
        return log_betainc(alpha, beta, np.clip(y, 0.0, 1.0))

    def logccdf(self, y: Array, alpha: Array, beta: Array) -> Array:
        y = np.clip(y, 0.0, 1.0)
        return log_beta_tail(beta, alpha, 1 - y, y)

    def mean(self, alpha: Array, beta: Array) -> Array:
        return alpha / (alpha + beta)

    def var(self, alpha: Array, beta: Array) -> Array:
        return alpha * beta / ((alpha + beta) ** 2 * (alpha + beta + 1))

    def sample(self, rng: np.random.Generator, alpha: Array, beta: Array) -> Array:
        return rng.beta(alpha, beta)

    def divergence(self, p: Params, q: Params) -> Array:
        return _PAIR.divergence({"a": _pair(**p)}, {"a": _pair(**q)})

    def _statistic(self, y: Array, **params: Array) -> Params:
        return {"alpha": np.log(y), "beta": np.log1p(-y)}

    def _natural(self, alpha: Array, beta: Array) -> Params:
        return {"alpha": alpha, "beta": beta}

    def _expectation(self, alpha: Array, beta: Array) -> Params:
        total = special.digamma(alpha + beta)
        return {"alpha": special.digamma(alpha) - total, "beta": special.digamma(beta) - total}

    def _log_normalizer(self, theta: Params) -> Array:
        alpha, beta = theta["alpha"], theta["beta"]
        return special.gammaln(alpha) + special.gammaln(beta) - special.gammaln(alpha + beta)

    def _from_expectation(self, eta: Params) -> Params:
        if self.fixed:
            (name,), (other,) = self.free, self.fixed.values()
            return {name: _inverse_rise(-eta[name], other)}
        return _unpair(_PAIR.from_expectation(_pair(**eta))["a"])

    def _match(self, weights: Array, alpha: Array, beta: Array) -> Params:
        if "alpha" in self.fixed:
            return self._from_expectation({"beta": -average(_rise(beta, alpha), weights)})
        if "beta" in self.fixed:
            return self._from_expectation({"alpha": -average(_rise(alpha, beta), weights)})
        return _unpair(match_dirichlet(_pair(alpha, beta), weights))


def _pair(alpha: Array, beta: Array) -> Array:
    # Each shape stays contiguous, which makes sums over the pair fast.
    return np.moveaxis(np.stack(np.broadcast_arrays(alpha, beta)), 0, -1)


def _unpair(a: Array) -> Params:
    return {"alpha": a[..., 0], "beta": a[..., 1]}


def _rise(a: Array, other: Array) -> Array:
    """digamma(a + other) - digamma(a), which is minus E log y."""
    return np.log1p(other / a) + (digamma_deficit(a) - digamma_deficit(a + other))


def _inverse_rise(rise: Array, other: Array) -> Array:
    def step(a: Array) -> Array:
        slope = other / (a * (a + other)) + (trigamma_excess(a) - trigamma_excess(a + other))
        return (_rise(a, other) - rise) / slope

    # The rise exceeds both log1p(other / a) and other / (a (a + other)).
    below = np.maximum(other / np.expm1(rise), 2 / rise / (1 + np.sqrt(1 + 4 / (other * rise))))
    return newton(step, np.where(rise > 0, below, np.nan))
