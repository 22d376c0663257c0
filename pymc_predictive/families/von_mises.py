"""The von Mises family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.averaging import average
from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    NON_NEGATIVE,
    REAL,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    tangent_gap,
)
from pymc_predictive.families.newton import newton
from pymc_predictive.numerics.tracing import Array

# The series of 1 - I1 / I0 in 1 / kappa, highest power first, and where it takes over.
_SPREAD = np.array([1073 / 1024, 13 / 32, 25 / 128, 1 / 8, 1 / 8, 1 / 2, 0])
_CONCENTRATED = 300


class VonMises(ExponentialFamily):
    """Von Mises laws of an angle in [-pi, pi], with sufficient statistic (sin y, cos y).

    Parameters
    ----------
    mu, kappa : array_like, optional
        The direction and concentration. One that is given is held fixed. Fixing ``kappa``
        alone would leave a curved family, and is refused.

    Examples
    --------
    >>> from pymc_predictive.families import VonMises
    >>> VonMises().project(VonMises(), {"mu": [3.0, -3.1], "kappa": [5.0]}, [0.5, 0.5])["mu"]
    array(3.0915...)
    """

    domains: ClassVar = {"mu": REAL, "kappa": NON_NEGATIVE}
    support = "circle"

    def __init__(self, mu: ArrayLike | None = None, kappa: ArrayLike | None = None) -> None:
        super().__init__(mu=mu, kappa=kappa)
        if self.free == ("mu",):
            raise PredictiveError(
                "VonMises with kappa fixed and mu free is a curved family, in which no member "
                "matches the moments. Leave kappa free, or use a plugin."
            )

    def logp(self, y: Array, mu: Array, kappa: Array) -> Array:
        # sin((y - mu) / 2), expanded so that no sine is taken per pair of outcome and draw.
        chord = np.sin(y / 2) * np.cos(mu / 2) - np.cos(y / 2) * np.sin(mu / 2)
        peak = -np.log(2 * np.pi * special.i0e(kappa))
        return np.where(abs(y) <= np.pi, peak - (2 * kappa) * (chord * chord), -np.inf)

    def sample(self, rng: np.random.Generator, mu: Array, kappa: Array) -> Array:
        return rng.vonmises(mu, kappa)

    def divergence(self, p: Params, q: Params) -> Array:
        a, b = p["kappa"], q["kappa"]
        turn = 2 * b * _length(a) * np.sin((p["mu"] - q["mu"]) / 2) ** 2
        return turn + tangent_gap(
            lambda kappa: np.log(special.i0e(kappa)), -_spread(a), _length_slope, a, b, scale=1 + a
        )

    def _statistic(self, y: Array, **params: Array) -> Params:
        return self._polar(1.0, y)

    def _natural(self, mu: Array, kappa: Array) -> Params:
        return self._polar(kappa, mu)

    def _expectation(self, mu: Array, kappa: Array) -> Params:
        return self._polar(_length(kappa), mu)

    def _log_normalizer(self, theta: Params) -> Array:
        kappa = np.sqrt(theta["mu"] ** 2 + theta["kappa"] ** 2)
        return kappa + np.log(special.i0e(kappa))

    def _from_expectation(self, eta: Params) -> Params:
        if "mu" in self.fixed:
            return {"kappa": _concentration(eta["kappa"], 1 - eta["kappa"])}
        length = np.hypot(eta["mu"], eta["kappa"])
        mu = np.arctan2(eta["mu"], eta["kappa"])
        return {"mu": mu, "kappa": _concentration(length, 1 - length)}

    def _match(self, weights: Array, mu: Array, kappa: Array) -> Params:
        lengths = _length(kappa)
        sine = average(lengths * np.sin(mu), weights)
        cosine = average(lengths * np.cos(mu), weights)
        direction, length = np.arctan2(sine, cosine), np.hypot(sine, cosine)
        between = 2 * average(lengths * np.sin((mu - direction) / 2) ** 2, weights)
        spread = average(_spread(kappa), weights) + between
        if "mu" in self.fixed:
            lost = 2 * length * np.sin((self.fixed["mu"] - direction) / 2) ** 2
            length, spread = length - lost, spread + lost
        return {"mu": direction, "kappa": _concentration(length, spread)}

    def _polar(self, radius: Array, angle: Array) -> Params:
        """A point of the plane, with angles measured from ``mu`` if that is fixed."""
        angle = angle - self.fixed.get("mu", 0.0)
        return {"mu": radius * np.sin(angle), "kappa": radius * np.cos(angle)}


def _length(kappa: Array) -> Array:
    """The mean resultant length A = I1 / I0."""
    return special.i1e(kappa) / special.i0e(kappa)


def _spread(kappa: Array) -> Array:
    """1 - A."""
    return np.where(kappa > _CONCENTRATED, np.polyval(_SPREAD, 1 / kappa), 1 - _length(kappa))


def _length_slope(kappa: Array) -> Array:
    length = _length(kappa)
    direct = 1 - np.where(kappa > 0, length / kappa, 0.5) - length**2
    series = np.polyval(np.polyder(_SPREAD), 1 / kappa) / kappa**2
    return np.where(kappa > _CONCENTRATED, series, direct)


def _concentration(length: Array, spread: Array) -> Array:
    """Solve A = length, or 1 - A = spread, whichever holds more digits."""
    length = np.where(abs(length) < 1e-15, 0.0, length)

    def step(kappa: Array) -> Array:
        residual = np.where(length < 0.5, length - _length(kappa), _spread(kappa) - spread)
        return residual / _length_slope(kappa)

    below = length / (spread * (1 + length))  # Amos (1974).
    return newton(step, np.where((length >= 0) & (spread > 0), below, np.nan))
