"""A Monte Carlo check of the conditions under which flattening is nearly ideal."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pymc_predictive.errors import PredictiveError
from pymc_predictive.gaussian.design import Problem
from pymc_predictive.gaussian.estimators import (
    Custom,
    RiskEstimate,
    Rule,
    Spherical,
    estimator_for,
)
from pymc_predictive.gaussian.inputs import finite_array, whole
from pymc_predictive.predictive.core import Seed

_CONDITIONS = ["P1", "P2", "P2.a", "P3.1", "P3.2", "P3.3"]


def rasl(
    theta: float | Callable[[int], ArrayLike],
    *,
    sigma_past: float,
    sigma_future: float,
    estimator: Rule = "james_stein_plus",
    risk_estimate: RiskEstimate = None,
    dimensions: Sequence[int] = (20, 200, 2000),
    trials: int = 1000,
    random_seed: Seed = 0,
) -> xr.Dataset:
    """The "reasonable asymptotic square loss" conditions, as trends in the dimension n.

    Let L be the squared error and U its clipped estimate, in units of ``sigma_past^2``, and let
    r be ``(sigma_future / sigma_past)^2``. These must stay bounded as n grows:

    ====  ================================  ====  ================================
    P1    ``E[L] / n``                      P3.1  ``E[U - L] / sqrt(n)``
    P2    ``Var(L) / n``                    P3.2  ``Var(U) / n``
    P2.a  ``n Var(1 / (1 + L / (n r)))``    P3.3  ``n Var(1 / (1 + U / (n r)))``
    ====  ================================  ====  ================================

    No finite n proves that, and a bounded statistic can climb for long, so there is no verdict.

    Parameters
    ----------
    theta : float or callable
        The value of every mean, or a function from n to the vector of means.
    sigma_past, sigma_future, estimator, risk_estimate
        As for `flattened`. Functions must take vectors of every length.
    dimensions : sequence of int
        At least two values of n.
    trials : int
        The number of simulated data sets for each.
    random_seed : optional
        The seed of the simulation.

    Returns
    -------
    Dataset
        ``statistic`` and ``mcse`` along ``condition`` and ``dimension``; and ``growth`` with
        ``growth_mcse``, the power of n at which its size changes between the two largest
        dimensions. That is NaN where the statistic is zero at just one of them.

    Examples
    --------
    >>> check = pp.gaussian.rasl(1.0, sigma_past=1, sigma_future=1, dimensions=[50, 200])
    >>> check["statistic"].sel(condition="P1").values.round(1)
    array([0.5, 0.5])
    """
    sizes = sorted({whole(n, "Each dimension", 1) for n in np.ravel(dimensions)})
    if len(sizes) < 2:
        raise PredictiveError(f"A trend needs at least two dimensions, but got {dimensions!r}.")
    trials, rng, found = whole(trials, "trials", 20), np.random.default_rng(random_seed), []
    for n in sizes:
        means = theta(n) if callable(theta) else np.full(n, finite_array(theta, "theta", ()))
        problem = Problem.of(sigma_past, sigma_future, (n, n))
        rule = estimator_for(problem, estimator, risk_estimate, rng)
        terms = _terms(rule, finite_array(means, "theta", (n,)), trials, rng)
        found.append([terms.mean(axis=1), terms.std(axis=1, ddof=1) / np.sqrt(trials)])
    statistic, mcse = np.transpose(found, (1, 2, 0))

    ends, span = np.abs(statistic[:, -2:]), np.log(sizes[-1] / sizes[-2])
    ends = np.where(ends.any(axis=1, keepdims=True), np.where(ends > 0, ends, np.nan), 1.0)
    table = ("condition", "dimension")
    return xr.Dataset(
        {
            "statistic": (table, statistic),
            "mcse": (table, mcse),
            "growth": ("condition", np.log(ends[:, 1] / ends[:, 0]) / span),
            "growth_mcse": ("condition", np.linalg.norm(mcse[:, -2:] / ends, axis=1) / span),
        },
        {"condition": _CONDITIONS, "dimension": sizes},
    )


def _terms(
    rule: Spherical | Custom, theta: np.ndarray, trials: int, rng: np.random.Generator
) -> np.ndarray:
    """For each condition, one term per trial, whose mean is the statistic."""
    problem, n = rule.problem, len(theta)
    fits = (rule.fit(x, by_row=False) for x in problem.outcomes(theta, trials, rng))
    pairs = [(np.sum((fit.mean - theta) ** 2), max(fit.squared_error, 0.0)) for fit in fits]
    loss, estimate = np.transpose(pairs) / problem.sigma_past**2
    scale = n * (problem.sigma_future / problem.sigma_past) ** 2

    def spread(x: np.ndarray) -> np.ndarray:
        shifted = x - x[0]  # A constant then has a variance of exactly zero.
        return (shifted - shifted.mean()) ** 2 * trials / (trials - 1)

    return np.array(
        [
            loss / n,
            spread(loss) / n,
            n * spread(1 / (1 + loss / scale)),
            (estimate - loss) / np.sqrt(n),
            spread(estimate) / n,
            n * spread(1 / (1 + estimate / scale)),
        ]
    )
