"""The Dirichlet family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.families.averaging import average
from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    POSITIVE_VECTOR,
    in_simplex,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    count_gap,
    digamma_deficit,
    shape_gap,
    simplex_gap,
    trigamma_excess,
)
from pymc_predictive.families.newton import newton
from pymc_predictive.numerics.special import (
    ratio_gap,
)
from pymc_predictive.numerics.tracing import Array


class Dirichlet(ExponentialFamily):
    """Dirichlet laws on the simplex, with sufficient statistic log y.

    Parameters
    ----------
    a : array_like, optional
        The concentrations, on the last axis; held fixed if given.

    Examples
    --------
    >>> from pymc_predictive.families import Dirichlet
    >>> Dirichlet().project(Dirichlet(), {"a": [[1.0, 2.0], [2.0, 1.0]]}, [0.5, 0.5])
    {'a': array([1., 1.])}
    """

    domains: ClassVar = {"a": POSITIVE_VECTOR}
    support = "simplex"
    event_ndim = 1

    def __init__(self, a: ArrayLike | None = None) -> None:
        super().__init__(a=a)

    def logp(self, y: Array, a: Array) -> Array:
        kernel = np.sum(special.xlogy(a - 1, y), axis=-1)
        return np.where(in_simplex(y), kernel - self._log_normalizer({"a": a}), -np.inf)

    def mean(self, a: Array) -> Array:
        return a / _total(a)

    def var(self, a: Array) -> Array:
        total = _total(a)
        return a * (total - a) / (total**2 * (total + 1))

    def sample(self, rng: np.random.Generator, a: Array) -> Array:
        # Gamma(a) is Gamma(a + 1) U^(1/a); in logs, small concentrations do not underflow.
        logs = np.log(rng.standard_gamma(a + 1)) - rng.exponential(1 / a)
        return self.mean(np.exp(logs - np.max(logs, axis=-1, keepdims=True)))

    def divergence(self, p: Params, q: Params) -> Array:
        a, b = p["a"], q["a"]
        shapes = shape_gap(a, b).sum(axis=-1) - shape_gap(a.sum(axis=-1), b.sum(axis=-1))
        return shapes + b.sum(axis=-1) * simplex_gap(self.mean(b), self.mean(a))

    def _statistic(self, y: Array, **params: Array) -> Params:
        return {"a": np.log(y)}

    def _natural(self, a: Array) -> Params:
        return {"a": a}

    def _expectation(self, a: Array) -> Params:
        return {"a": special.digamma(a) - special.digamma(_total(a))}

    def _log_normalizer(self, theta: Params) -> Array:
        a = theta["a"]
        return np.sum(special.gammaln(a), axis=-1) - special.gammaln(np.sum(a, axis=-1))

    def _from_expectation(self, eta: Params) -> Params:
        centre = special.softmax(eta["a"], axis=-1) + np.finfo(float).eps
        centre /= _total(centre)
        return {"a": _from_deficit(centre, np.log(centre) - eta["a"])}

    def _match(self, weights: Array, a: Array) -> Params:
        return {"a": match_dirichlet(a, weights)}


def match_dirichlet(a: Array, weights: Array) -> Array:
    """Return the concentrations whose E log y is the weighted mean of the draws'."""
    total = _total(a)
    means = a / total
    centre = average(means, weights)
    deficits = digamma_deficit(a) - digamma_deficit(total) + ratio_gap(means, centre)
    return _from_deficit(centre, average(deficits, weights))


def _from_deficit(centre: Array, deficit: Array) -> Array:
    """Solve E log y = log(centre) - deficit, for a ``centre`` on the simplex.

    This is Minka's Newton iteration (Estimating a Dirichlet distribution, 2000), with the terms
    that cancel at large concentrations taken out by hand.
    """

    def step(a: Array) -> Array:
        total = _total(a)
        mean = a / total
        surplus = deficit - digamma_deficit(a) + digamma_deficit(total)
        residual = np.log(mean / centre) + surplus
        lag = _lag(a)
        pull = total * _total(count_gap(mean, centre)) + _total(a * surplus - lag * residual)
        change = -(residual + pull / (_total(lag) - _lag(total))) * (a - lag)
        # Shorten the step so that no concentration loses more than three quarters.
        return change / np.maximum(1, np.max(-change / a, axis=-1, keepdims=True) / 0.75)

    eta = np.log(centre) - deficit
    shortfall = -_total(centre * np.expm1(-deficit))
    log_sum = np.where(
        shortfall < 0.5, np.log1p(-shortfall), special.logsumexp(eta, axis=-1, keepdims=True)
    )
    total = np.where(log_sum < 0, (1 - eta.shape[-1]) / (2 * log_sum), np.nan)
    return newton(step, 0.5 + np.exp(eta - log_sum) * total)


def _lag(a: Array) -> Array:
    """Return a - 1 / trigamma(a), which tends to one half."""
    excess = a * trigamma_excess(a)
    return a * excess / (1 + excess)


def _total(x: Array) -> Array:
    return np.sum(x, axis=-1, keepdims=True)
