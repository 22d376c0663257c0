"""Non-negative terms from which KL divergences are summed, so that no digits cancel."""

from collections.abc import Callable

import numpy as np
from scipy import special

from pymc_predictive.numerics.special import log_gamma_excess, ratio_gap
from pymc_predictive.numerics.tracing import Array

# Three-point Gauss-Legendre on [0, 1].
_NODES = 0.5 + np.sqrt(0.15) * np.array([-1, 0, 1])
_WEIGHTS = np.array([5, 8, 5]) / 18


def count_gap(p: Array, q: Array, difference: Array = None) -> Array:
    """Return p log(p / q) - p + q; ``difference`` is q - p, if it is known better."""
    return np.where(p <= 1e-300 * q, q, p * ratio_gap(q, p, difference))


def binary_gap(p: Array, q: Array) -> Array:
    """Return the KL divergence between two coins."""
    return count_gap(p, q) + count_gap(1 - p, 1 - q, p - q)


def simplex_gap(p: Array, q: Array) -> Array:
    """Return the KL divergence between two vectors of probabilities."""
    return count_gap(p, q).sum(axis=-1)


def scale_gap(p: Array, q: Array) -> Array:
    """Return the KL divergence between centred normals with these standard deviations."""
    shape = np.broadcast_shapes(np.shape(p), np.shape(q))
    # One scale that is broadcast over a long vector needs only one logarithm.
    p, q = (
        x[tuple(slice(None if step else 1) for step in x.strides)] for x in map(np.asarray, (p, q))
    )
    return np.broadcast_to(ratio_gap(p, q) + 0.5 * ((p - q) / q) ** 2, shape)


def shape_gap(p: Array, q: Array) -> Array:
    """Return the KL divergence between gamma laws with these shapes and one mean."""
    return tangent_gap(log_gamma_excess, -digamma_deficit(p), trigamma_excess, p, q, scale=p)


def tangent_gap(
    function: Callable[[Array], Array],
    slope: Array,
    curvature: Callable[[Array], Array],
    p: Array,
    q: Array,
    scale: Array,
) -> Array:
    """Return the height at q of a convex function above its tangent at p.

    Over a step that is short against ``scale``, it is Taylor's integral of the curvature.
    """
    step = q - p
    integral = sum(
        weight * (1 - node) * curvature(p + node * step)
        for node, weight in zip(_NODES, _WEIGHTS, strict=True)
    )
    direct = function(q) - function(p) - slope * step
    return np.where(abs(step) < 0.01 * scale, step * step * integral, direct)


def digamma_deficit(a: Array) -> Array:
    """Return log(a) - digamma(a), which is about 1 / (2 a)."""
    r = 1 / a
    series = r * (0.5 + r * np.polyval([1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12], r * r))
    return np.where(a > 20, series, np.log(a) - special.digamma(a))


def trigamma_excess(a: Array) -> Array:
    """Return trigamma(a) - 1 / a, which is about 1 / (2 a^2)."""
    total = 0.0
    for _ in range(10):  # The recurrence carries a into the range of the asymptotic series.
        total, a = total + 1 / (a * a * (a + 1)), a + 1
    r = 1 / a
    series = np.polyval([-691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6], r * r)
    return total + r * r * (0.5 + r * series)
