"""Weighted averages over draws, which run along axis 0; it may have length one."""

import numpy as np

from pymc_predictive.numerics.tracing import Array


def average(x: Array, weights: Array) -> Array:
    """Return the weighted mean."""
    return x[0] if len(x) == 1 else np.moveaxis(x, 0, -1) @ weights


def pool(mean: Array, var: Array, weights: Array) -> tuple[Array, Array]:
    """Return a mixture's mean and variance; centring keeps the digits at a large mean."""
    centre = average(mean, weights)
    deviation = mean - centre
    deviation *= deviation
    return centre, average(var, weights) + average(deviation, weights)


def average_outer(factor: Array, weights: Array) -> Array:
    """Return the weighted mean of factor factor', without forming it for each draw."""
    scaled = np.moveaxis(factor, 0, -1) * (np.sqrt(weights) if len(factor) > 1 else 1.0)
    columns = scaled.reshape(*scaled.shape[:-2], len(factor) * factor.shape[-1])
    return columns @ columns.mT
