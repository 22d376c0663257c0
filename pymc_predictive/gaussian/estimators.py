"""Estimates of the future mean, each with an estimate of its squared error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.gaussian.design import Problem
from pymc_predictive.gaussian.inputs import finite_array, require_choice
from pymc_predictive.gaussian.marginal import shrinkage_moments

Rule = str | Callable[[np.ndarray], Any]
RiskEstimate = Callable[[np.ndarray], Any] | float | np.ndarray | None

_PROBES = 32
# In units of the noise: the step of a difference quotient, and the least jump that is refused.
_STEP, _JUMP = 1e-3, 1e-2
_HALVINGS = 20


class Fit(NamedTuple):
    """An estimated future mean."""

    mean: np.ndarray
    squared_error: Any
    """Its estimated squared error, in all or row by row, which may be negative."""
    mcse: float = 0.0
    """The simulation error of that estimate's sum."""


def _identity(w: Any, n: int) -> tuple[Any, Any]:
    return 0 * w, 0 * w


def _james_stein(w: Any, n: int) -> tuple[Any, Any]:
    if np.min(w) < 1e-100:
        raise PredictiveError("James-Stein is undefined at x = 0. Use 'james_stein_plus'.")
    return (n - 2) / w, -(n - 2) / w / w


def _james_stein_plus(w: Any, n: int) -> tuple[Any, Any]:
    factor, slope = _james_stein(np.maximum(w, n - 2), n)
    return factor, slope * (w > n - 2)


def _harmonic(w: Any, n: int) -> tuple[Any, Any]:
    mean, var = shrinkage_moments(n / 2 - 1, w / 2)
    return mean, -var / 2


SHRINKAGE = {
    "identity": _identity,
    "james_stein": _james_stein,
    "james_stein_plus": _james_stein_plus,
    "harmonic": _harmonic,
}
"""B and dB/dw for the estimates (1 - B) z, from w = |z|^2 / sigma^2 and the dimension."""


def require_three_dimensions(n: int, name: str) -> None:
    """Stein's effect, and the harmonic prior, start at three dimensions."""
    if n < 3:
        raise PredictiveError(
            f"{name!r} needs at least 3 dimensions (with a design, a rank of 3), but there are "
            f"{n}. Use flattened with estimator='identity'."
        )


@dataclass(frozen=True)
class Spherical:
    """Least squares, shrunk by a factor that depends on the length of the fitted values."""

    problem: Problem
    name: str

    def terms(self, w: Any) -> tuple[Any, Any, Any]:
        """B, and Stein's estimate for a row: its weights on (least squares)^2 and on leverage."""
        factor, slope = SHRINKAGE[self.name](w, self.problem.design.rank)
        return factor, factor * factor - 4 * slope, (1 - 2 * factor) * self.problem.sigma_past**2

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.fit(x, by_row=False).mean

    def fit(self, x: np.ndarray, by_row: bool) -> Fit:
        design = self.problem.design
        z = design.reduce(x)
        plain, length = design.forward(z), z @ z
        factor, on_square, on_leverage = self.terms(length / self.problem.sigma_past**2)
        if by_row:
            sure = on_square * plain * plain + on_leverage * design.leverage
        elif design.loadings is None:
            sure = on_square * length + on_leverage * design.rank
        else:
            sure = on_square * (plain @ plain) + on_leverage * design.leverage.sum()
        return Fit((1 - factor) * plain, sure)


@dataclass
class Custom:
    """The user's estimate of theta, with their risk estimate or a Monte Carlo SURE."""

    problem: Problem
    function: Callable[[np.ndarray], Any]
    risk_estimate: RiskEstimate
    rng: np.random.Generator
    _continuous: bool = False

    def mean(self, x: np.ndarray) -> np.ndarray:
        # Copies, since a function may work in place or return a buffer that it reuses.
        design = self.problem.design
        theta = finite_array(self.function(x.copy()), "The estimator's result", (design.columns,))
        return design.future_mean(theta.copy())

    def fit(self, x: np.ndarray, by_row: bool) -> Fit:
        mean = self.mean(x)
        if self.risk_estimate is None:
            errors, mcse = self._sure(x, mean)
        else:
            given = self.risk_estimate
            given = given(x.copy()) if callable(given) else given
            shape = (len(mean),) if by_row or np.ndim(given) else ()
            errors, mcse = finite_array(given, "risk_estimate", shape).copy(), 0.0
        return Fit(mean, errors if by_row else errors.sum(), mcse)

    def _sure(self, x: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, float]:
        """The divergence comes from random directions, or from all axes if there are few."""
        design, sigma = self.problem.design, self.problem.sigma_past
        if not self._continuous:
            self._require_continuity(x)
        exact = design.rank <= _PROBES
        signs = (self.rng.choice([-1.0, 1.0], design.rank) for _ in range(_PROBES))
        covariance, totals = np.zeros(len(mean)), []
        for direction in np.eye(design.rank) if exact else signs:
            step = _STEP * sigma * design.expand(direction)
            change = (self.mean(x + step) - self.mean(x - step)) * (sigma / (2 * _STEP))
            term = change * design.forward(direction)
            covariance += term if exact else term / _PROBES
            totals.append(term.sum())
        residual = mean - design.forward(design.reduce(x))
        mcse = 0.0 if exact else 2 * float(np.std(totals, ddof=1) / np.sqrt(_PROBES))
        return residual**2 + 2 * covariance - sigma**2 * design.leverage, mcse

    def _require_continuity(self, x: np.ndarray) -> None:
        """Halve a random segment again and again: only a jump keeps its ends apart."""
        design, sigma = self.problem.design, self.problem.sigma_past
        ends = [x + 4 * sigma * self.rng.standard_normal(len(x)) for _ in range(2)]
        means = [self.mean(end) for end in ends]
        for _ in range(_HALVINGS):
            middle = (ends[0] + ends[1]) / 2
            mean = self.mean(middle)
            nearer = int(np.argmin([np.abs(mean - other).max() for other in means]))
            ends[nearer], means[nearer] = middle, mean
        if np.abs(means[0] - means[1]).max() > _JUMP * sigma * np.sqrt(np.max(design.leverage)):
            raise PredictiveError(
                "The estimator jumps, as hard thresholding does, or is random, so Stein's risk "
                "estimate does not hold. Give your own as risk_estimate."
            )
        self._continuous = True


def estimator_for(
    problem: Problem, rule: Rule, risk_estimate: RiskEstimate, rng: np.random.Generator
) -> Spherical | Custom:
    """The estimator that the user's arguments describe."""
    if callable(rule):
        return Custom(problem, rule, risk_estimate, rng)
    require_choice(rule, "estimator, unless it is a function,", SHRINKAGE)
    if risk_estimate is not None:
        raise PredictiveError(f"{rule!r} has its own risk estimate. Leave out risk_estimate.")
    if rule != "identity":
        require_three_dimensions(problem.design.rank, rule)
    return Spherical(problem, rule)
