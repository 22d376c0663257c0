"""The Gibbs chain of the spiked covariance model, in the eigenbasis of the scatter matrix S.

With tau = 1 / (1 + spike), tau given u is Gamma(n/2 + 1, rate u'Su/2) truncated to (0, 1), and u
given tau is Bingham, with density proportional to exp((1 - tau) u'Su/2). Both are drawn exactly.
"""

import numpy as np
from numba import njit


@njit(cache=True)
def truncated_gamma(shape: float, rate: float, rng: np.random.Generator) -> float:
    """A gamma variate given that it is below 1, for a shape above 1."""
    slope = shape - 1 - rate
    if slope < 0.5 * np.sqrt(shape - 1):
        while True:
            x = rng.standard_gamma(shape)
            if x < rate:
                return x / rate
    # Little mass is below 1. The log density is concave, so its tangent at 1 is an envelope.
    while True:
        gap = rng.standard_exponential() / slope
        if gap < 1 and rng.standard_exponential() > -(shape - 1) * (np.log1p(-gap) + gap):
            return 1 - gap


@njit(cache=True)
def bingham(a: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A unit vector with density proportional to exp(-sum(a v^2)), where min(a) = 0.

    This is the angular Gaussian rejection method of Kent, Ganeiber and Mardia, "A new unified
    approach for the simulation of a wide class of directional distributions".
    """
    size = len(a)
    # The best envelope has sum(1 / (b + 2a)) = 1. Any b > 0 is exact, so a rough root will do.
    b, step = 1.0, 1.0
    while step > 1e-2:
        inverse = 1 / (b + 2 * a)
        step = (inverse.sum() - 1) / (inverse * inverse).sum()
        b += step
    scale, z = 1 / np.sqrt(1 + 2 * a / b), np.empty(size)
    while True:
        square = t = 0.0
        for i in range(size):
            z[i] = scale[i] * rng.standard_normal()
            square += z[i] * z[i]
            t += a[i] * z[i] * z[i]
        t /= square
        if rng.standard_exponential() > t - size / 2 * np.log((b + 2 * t) / size) - (size - b) / 2:
            return z / np.sqrt(square)


@njit(cache=True)
def chain(
    eigenvalues: np.ndarray, n: int, start: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of the spike and of the standard normal direction, from a unit vector."""
    spikes, directions = np.empty(count), np.empty((count, len(start)))
    gaps, v = (eigenvalues.max() - eigenvalues) / 2, start
    for k in range(count):
        tau = truncated_gamma(n / 2 + 1, (eigenvalues * v * v).sum() / 2, rng)
        v = bingham((1 - tau) * gaps, rng)
        # The data say nothing about the direction's length, which keeps its chi prior.
        length = np.sqrt(2 * rng.standard_gamma(len(v) / 2))
        spikes[k] = (1 - tau) / tau
        for i in range(len(v)):
            directions[k, i] = length * v[i]
    return spikes, directions
