"""The marginal density of the data under the harmonic prior, for arrays and program nodes alike.

It is proportional to I(a, z), the integral of t^(a - 1) exp(-t z) over (0, 1), at a = n/2 - 1 and
z = |x|^2 / (2 sigma^2). The integrand is the posterior of the shrinkage t.
"""

from typing import Any

import numpy as np
from scipy import special

from pymc_predictive.program.node import Node


def series(a: float, z: Any) -> Any:
    """The terms z^j / ((a + 1) ... (a + j)) that matter for z <= a + 1, along a new last axis.

    Their sum is a exp(z) I(a, z).
    """
    j = np.arange(int(9 * np.sqrt(a)) + 30)
    decay = np.cumsum(np.log1p(np.maximum(j - 1, 0) / (a + 1)))
    return np.exp(special.xlogy(j, z[..., None] / (a + 1)) - decay)


def log_integral(a: float, z: Any) -> Any:
    """Log I(a, z). Below a + 1 the incomplete gamma function underflows, so a series is summed."""
    z = z if isinstance(z, Node) else np.asarray(z, float)
    low, high = np.minimum(z, a + 1), np.maximum(z, a + 1)
    summed = np.log(np.sum(series(a, low), axis=-1) / a) - low
    closed = special.gammaln(a) + np.log(special.gammainc(a, high)) - a * np.log(high)
    return np.where(z < a + 1, summed, closed)


def mean_shrinkage(a: float, z: Any) -> np.ndarray:
    """I(a + 1, z) / I(a, z), the posterior mean of t."""
    z = np.asarray(z, float)
    low, high = np.minimum(z, a + 1), np.maximum(z, a + 1)
    summed = a / (low + (a + 1) / series(a + 1, low).sum(axis=-1))
    closed = a / high * special.gammainc(a + 1, high) / special.gammainc(a, high)
    return np.where(z < a + 1, summed, closed)


def shrinkage_moments(a: float, z: Any) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and variance of t."""
    mean = mean_shrinkage(a, z)
    return mean, mean * (mean_shrinkage(a + 1, z) - mean)
