"""The risks of spherical shrinkage, by quadrature over the radius and angle of the data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymc_predictive.gaussian.estimators import Spherical
from pymc_predictive.gaussian.flattening import Covariance
from pymc_predictive.gaussian.marginal import log_integral
from pymc_predictive.gaussian.members import Gaussian
from pymc_predictive.numerics.radial import Polar


@dataclass(frozen=True)
class ExactRisk:
    """A spherical estimator at a known theta. Inside, the unit is the past noise."""

    rule: Spherical
    theta: np.ndarray

    @cached_property
    def _signal(self) -> np.ndarray:
        problem = self.rule.problem
        return problem.design.reduce(problem.design.past_mean(self.theta)) / problem.sigma_past

    @cached_property
    def _length(self) -> float:
        return float(np.linalg.norm(self._signal))

    @property
    def _ratio(self) -> float:
        return (self.rule.problem.sigma_future / self.rule.problem.sigma_past) ** 2

    def _sure(self, w: np.ndarray) -> np.ndarray:
        _, on_square, on_leverage = self.rule.terms(w)
        return on_square * w + on_leverage * len(self._signal) / self.rule.problem.sigma_past**2

    @cached_property
    def _nodes(self) -> Polar:
        from scipy.optimize import brentq

        n = len(self._signal)
        clipped_below = [brentq(self._sure, 1e-9, n)] if self._sure(np.array(1e-9)) < 0 else []
        return Polar.of(n, self._length, [n - 2, *clipped_below])

    @cached_property
    def _squared_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """At each node, the squared error along theta and across it."""
        nodes = self._nodes
        factor = self.rule.terms(nodes.square)[0]
        along = nodes.along - factor * (self._length + nodes.along)
        return along**2, ((1 - factor) * nodes.across) ** 2

    @cached_property
    def _second_moment(self) -> tuple[float, np.ndarray]:
        """A scale s and a vector b, such that the errors' second moment is s^2 C C' + b b'."""
        problem = self.rule.problem
        across, stretch = 1.0, 0.0
        if self.rule.name != "identity":
            along, across = map(self._nodes.mean, self._squared_errors)
            across /= len(self._signal) - 1
            stretch = np.sqrt(max(along - across, 0.0)) / (self._length or 1.0)
        bias = problem.sigma_past * stretch * problem.design.forward(self._signal)
        return problem.sigma_past * np.sqrt(across), bias

    def ideal(self, covariance: Covariance) -> Gaussian:
        """The ideal member of a class, centred at zero."""
        design, sigma = self.rule.problem.design, self.rule.problem.sigma_future
        scale, bias = self._second_moment
        if covariance != "full":
            return ideal_member(scale**2 * design.leverage + bias**2, sigma, covariance)
        if design.loadings is None:
            return Gaussian(0 * bias, np.hypot(sigma, scale), bias[:, None])
        return Gaussian(0 * bias, sigma, np.column_stack([scale * design.loadings, bias]))

    def flattened(self) -> float:
        """The risk of the flattened predictive in the sequence model."""
        n, nodes = len(self._signal), self._nodes
        extra = np.maximum(self._sure(nodes.square), 0) / (n * self._ratio)
        loss = np.add(*self._squared_errors) / self._ratio
        return nodes.mean(n * np.log1p(extra) + (loss - n * extra) / (1 + extra)) / 2

    def bayes(self) -> float:
        """The risk of the harmonic prior's Bayes predictive in the sequence model."""
        n, gain = len(self._signal), np.log1p(1 / self._ratio)
        before, after = (Polar.of(n, self._length * np.exp(x / 2)) for x in (0, gain))
        first, second = (x.mean(log_integral(n / 2 - 1, x.square / 2)) for x in (before, after))
        return gain + first - second


def ideal_member(second: np.ndarray, sigma: float, covariance: Covariance) -> Gaussian:
    """The ideal member at zero, from the errors' second moment: a matrix if full, else by row."""
    centre = np.zeros(len(second))
    if covariance == "full":
        values, vectors = np.linalg.eigh(second)
        return Gaussian(centre, sigma, vectors * np.sqrt(np.maximum(values, 0)))
    return Gaussian(
        centre, np.sqrt(sigma**2 + (second if covariance == "diagonal" else second.mean()))
    )
