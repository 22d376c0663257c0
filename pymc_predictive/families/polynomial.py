"""Densities on an interval whose logarithm is a polynomial (Barron and Sheu, 1991)."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families import legendre
from pymc_predictive.families.base import Family, Params
from pymc_predictive.numerics.tracing import Array

_HIGHEST_DEGREE = 32


class Polynomial(Family):
    """Any shape on an interval: the log density is a polynomial, and the density zero outside.

    A scalar continuous likelihood is cut to the interval and then projected. The parameters are
    the interval's ``lower`` and ``upper`` ends, the ``mass_outside`` that was cut off, and the
    coefficients ``theta_0``, ``theta_1``, ... of sqrt(2j + 1) P_j(t), where P_j is a Legendre
    polynomial and t is the outcome mapped to [-1, 1]. Their sum is the log density of t.

    Parameters
    ----------
    degree : int
        The degree of the polynomial, from 1 to 32. `ladder` helps to choose it.
    bounds : pair of float, optional
        The interval, for all rows. By default each row has its own, which leaves out a mass of
        1e-4 on each side.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
    ...     draws = xr.Dataset({"mu": ("draw", [-2.0, 2.0])})
    ...     ext = pp.extended_plugin(draws, family=pp.families.Polynomial(6, (-5, 5)))
    >>> bool(ext.logp(2) > ext.logp(0)), float(ext.params["mass_outside"].round(5))
    (True, 0.00135)
    """

    support = "interval"
    degree: int
    interval: tuple[float, float] | None
    _coefficients: list[str]

    def __init__(self, degree: int, bounds: Sequence[float] | None = None) -> None:
        if not isinstance(degree, Integral) or not 1 <= degree <= _HIGHEST_DEGREE:
            raise PredictiveError(
                f"Polynomial needs a whole degree from 1 to {_HIGHEST_DEGREE}, not {degree!r}."
            )
        self.degree = int(degree)
        self.interval = None if bounds is None else _interval(bounds)
        self._coefficients = [f"theta_{j}" for j in range(self.degree + 1)]
        self.core_ndims = dict.fromkeys([*self._coefficients, "lower", "upper", "mass_outside"], 0)
        super().__init__()

    def __repr__(self) -> str:
        return f"Polynomial(degree={self.degree}, bounds={self.interval})"

    @property
    def settings(self) -> dict[str, Any]:
        return {"degree": self.degree, "bounds": self.interval and list(self.interval)}

    def _theta(self, params: Params) -> list[Array]:
        return [params[name] for name in self._coefficients]

    def conditions(self, **params: Array) -> dict[str, Array]:
        return {"lower < upper": params["lower"] < params["upper"]}

    def bounds(self, **params: Array) -> tuple[Array, Array]:
        return params["lower"], params["upper"]

    def logp(self, y: Array, **params: Array) -> Array:
        lower, upper = self.bounds(**params)
        series = legendre.series(_standardised(y, lower, upper), self._theta(params))
        return np.where((y >= lower) & (y <= upper), series - np.log((upper - lower) / 2), -np.inf)

    def mean(self, **params: Array) -> Array:
        return _placed(legendre.mean(*self._theta(params)), *self.bounds(**params))

    def var(self, **params: Array) -> Array:
        lower, upper = self.bounds(**params)
        return legendre.variance(*self._theta(params)) * ((upper - lower) / 2) ** 2

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        lower, upper = self.bounds(**params)
        level = rng.uniform(np.zeros_like(lower), np.ones_like(lower))
        return _placed(legendre.quantile(level, *self._theta(params)), lower, upper)

    def statistic(self, y: Array, **params: Array) -> Array:
        t = _standardised(y, *self.bounds(**params))
        return np.stack(legendre.basis(t, self.degree)[1:], axis=-1)

    def natural(self, **params: Array) -> Array:
        return np.stack(self._theta(params)[1:], axis=-1)

    def from_expectation(self, expectation: Any, **structural: Any) -> Params:
        """The member with this eta, given ``lower``, ``upper`` and ``mass_outside``."""
        eta = np.asarray(expectation, dtype=float)
        *_, theta = legendre.fits(eta.reshape(-1, self.degree))
        found = dict(zip(self._coefficients, theta.T.reshape(-1, *eta.shape[:-1]), strict=True))
        return found | {k: structural[k] for k in self.core_ndims if k not in found}

    def project(self, source: Family, params: Params, weights: Any) -> None:
        return None


def _interval(bounds: Any) -> tuple[float, float]:
    try:
        lower, upper = map(float, np.asarray(bounds))
    except (TypeError, ValueError):
        lower = upper = np.nan
    if not 0 < upper - lower < np.inf:
        raise PredictiveError(
            f"Polynomial needs finite bounds (lower, upper) in that order, not {bounds!r}. "
            "Leave them out to have them chosen."
        )
    return lower, upper


def _standardised(y: Array, lower: Array, upper: Array) -> Array:
    return np.clip((y - lower) * (2 / (upper - lower)) - 1, -1.0, 1.0)


def _placed(t: Array, lower: Array, upper: Array) -> Array:
    return np.minimum(lower + (t + 1) * ((upper - lower) / 2), upper)
