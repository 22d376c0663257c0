"""The exact Bayes predictive under the harmonic prior."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pymc_predictive.gaussian.design import Problem
from pymc_predictive.gaussian.estimators import require_three_dimensions
from pymc_predictive.gaussian.inputs import Labels, finite_array
from pymc_predictive.gaussian.marginal import log_integral, series, shrinkage_moments
from pymc_predictive.gaussian.members import from_formulas
from pymc_predictive.predictive.core import Predictive
from pymc_predictive.program.law import outcome
from pymc_predictive.program.node import Node
from pymc_predictive.program.numpy_api import SymbolicGenerator


def harmonic(x: ArrayLike, *, sigma_past: float, sigma_future: float) -> Predictive:
    """The Bayes predictive of the sequence model under the prior ``|theta|^(2 - n)``.

    It is a scale mixture of normals, and the baseline for the Gaussian predictives. Its density and
    draws are exact. Its coordinates are dependent, and it has no quantiles.

    Parameters
    ----------
    x, sigma_past, sigma_future
        As for `flattened`. It needs 3 dimensions.

    Returns
    -------
    Predictive
        Its ``attrs`` hold ``shrinkage``, the share of ``x`` that the mean gives up.

    Examples
    --------
    >>> y = pp.gaussian.harmonic([1, -2, 0.5, 0, 3], sigma_past=1.5, sigma_future=0.8)
    >>> round(y.attrs["shrinkage"], 4), float(y.logp([0.5, -1, 1, 1, 2]).round(4))
    (0.38, -6.9233)
    """
    past = finite_array(x, "x", (None,))
    problem = Problem.of(sigma_past, sigma_future, (len(past), None))
    require_three_dimensions(len(past), "harmonic")
    a, z = len(past) / 2 - 1, np.asarray(past @ past / (2 * problem.sigma_past**2))
    formulas, notes = partial(_formulas, problem, a, z), {"shrinkage": shrinkage_moments(a, z)[0]}
    return from_formulas("harmonic", formulas, past, Labels.of_rows(x), notes, product=False)


def _formulas(problem: Problem, a: float, z: np.ndarray, x: Node) -> dict[str, Node]:
    past, future = problem.sigma_past**2, problem.sigma_future**2
    both, y = past + future, outcome(1)
    # The density is the flat prior's, times the marginal of (x, y) pooled over that of x alone.
    pooled = future / both * x + past / both * y
    constant = a * np.log(both / future) - (a + 1) * np.log(2 * np.pi * both) - log_integral(a, z)
    logp = log_integral(a, np.sum(pooled * pooled) * (both / (2 * past * future)))
    logp = logp - np.sum(np.square(y - x)) / (2 * both) + constant

    mean, var = shrinkage_moments(a, z)
    rng = SymbolicGenerator()
    kept = 1 - _draw_shrinkage(rng, a, z)
    return {
        "logp": logp,
        "mean": (1 - mean) * x,
        "var": future + (1 - mean) * past + var * np.square(x),
        "draw": kept * x + np.sqrt(future + kept * past) * rng.variate("standard_normal", like=[x]),
    }


def _draw_shrinkage(rng: SymbolicGenerator, a: float, z: np.ndarray) -> Node:
    """A gamma variate cut off at 1; where little mass is below that, a mixture of betas."""
    uniform = rng.variate("random")
    if z >= a + 1:
        return np.minimum(special.gammaincinv(a, uniform * special.gammainc(a, z)) / z, 1.0)
    edges = np.cumsum(series(a, z))
    return rng.variate("beta", a, 1 + np.sum(uniform * edges[-1] > edges))
