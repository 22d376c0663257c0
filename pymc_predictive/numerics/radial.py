"""Fixed quadrature rules for expectations under a normal law."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

_PANEL, _ANGLES = leggauss(12), leggauss(64)
_REACH = 10.0


def panel_rule(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights between these edges, which may come in any order."""
    edges = np.unique(edges)[:, None]
    half = np.diff(edges, axis=0) / 2
    return (edges[:-1] + half * (1 + _PANEL[0])).ravel(), (half * _PANEL[1]).ravel()


class Polar(NamedTuple):
    """Nodes for x ~ N(theta, I), for functions that rotation about theta leaves unchanged.

    Arrays have one row for each radius and one column for each angle.
    """

    square: np.ndarray
    """|x|^2."""
    along: np.ndarray
    """The part of x - theta along theta."""
    across: np.ndarray
    """The length of the rest."""
    weights: np.ndarray

    @classmethod
    def of(cls, n: int, length: float, kinks: Sequence[float] = ()) -> "Polar":
        """The rule for n >= 3 and |theta| = length; functions may bend where |x|^2 is a kink."""
        # Radii are held as offsets from |theta|, which keeps their digits when it is large.
        centre = n / (np.sqrt(n + length**2) + length)
        low, high = max(centre - _REACH, -length), centre + _REACH
        graded = np.sqrt(kinks)[:, None] - length + np.r_[0, 4.0 ** -np.arange(1, 10)]
        edges = np.r_[np.linspace(low, high, 41), graded.clip(low, high).ravel()]
        offset, step = (x[:, None] for x in panel_rule(edges))
        radius = length + offset

        # Given the radius, the angle is von Mises-Fisher, with this mode and curvature.
        curvature = np.hypot(n - 2, 2 * radius * length)
        mode = np.arcsin(np.sqrt(2 * (n - 2) / (n - 2 + curvature)))
        reach = 1.4 * _REACH / np.sqrt(curvature)
        first, last = np.maximum(mode - reach, 0), np.minimum(mode + reach, np.pi)
        angle = first + (last - first) * (1 + _ANGLES[0]) / 2
        along, across = offset - 2 * radius * np.sin(angle / 2) ** 2, radius * np.sin(angle)
        log = (n - 2) * np.log(across / np.sqrt(n)) - (along**2 + across**2) / 2
        weights = np.exp(log - log.max()) * radius * step * (last - first) * _ANGLES[1]
        return cls(radius**2, along, across, weights / weights.sum())

    def mean(self, values: np.ndarray) -> float:
        """The expectation of a function, from its values at the nodes."""
        return float(np.sum(self.weights * values))
