"""Means and variances of common likelihoods without a family, so that they need no quadrature."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from scipy import special

from pymc_predictive.bridge.likelihoods import has_family, recognise
from pymc_predictive.numerics.tracing import Array
from pymc_predictive.program import build

Moments = tuple[Array, Array]


def _student_t(nu: Array, mu: Array, square: Array) -> Moments:
    return np.where(nu > 1, mu, np.nan), np.where(nu > 2, square * nu / (nu - 2), np.inf)


def _weibull(alpha: Array, beta: Array) -> Moments:
    first, second = special.gammaln(1 + 1 / alpha), special.gammaln(1 + 2 / alpha)
    mean = beta * np.exp(first)
    return mean, mean**2 * np.expm1(second - 2 * first)


def _beta_binomial(n: Array, alpha: Array, beta: Array) -> Moments:
    total = alpha + beta
    return n * alpha / total, n * alpha * beta * (total + n) / (total**2 * (total + 1))


def _dirichlet_multinomial(n: Array, a: Array) -> Moments:
    return _beta_binomial(n[..., None], a, np.sum(a, axis=-1, keepdims=True) - a)


_MOMENTS: dict[Any, Callable[..., Moments]] = {
    pm.StudentT: lambda nu, mu, sigma: _student_t(nu, mu, sigma**2),
    pm.MvStudentT: lambda nu, mu, scale: _student_t(
        nu[..., None], mu, np.diagonal(scale, axis1=-2, axis2=-1)
    ),
    pm.Laplace: lambda mu, b: (mu, 2 * b**2),
    pm.Logistic: lambda mu, s: (mu, (np.pi * s) ** 2 / 3),
    pm.Gumbel: lambda mu, beta: (mu + np.euler_gamma * beta, (np.pi * beta) ** 2 / 6),
    pm.Uniform: lambda lower, upper: ((lower + upper) / 2, (upper - lower) ** 2 / 12),
    pm.Weibull: _weibull,
    pm.BetaBinomial: _beta_binomial,
    pm.DirichletMultinomial: _dirichlet_multinomial,
    pm.DiracDelta: lambda c: (c, np.zeros_like(c)),
}


def is_mixture(op: Any) -> bool:
    """Whether the inputs are weights and then components, as in zero-inflated and hurdle laws."""
    return isinstance(op, pm.Mixture) or type(op).__name__ == "_HurdleRV"


def moments(lower: Callable[[Variable], Array], rv: Variable) -> Moments | None:
    """The mean and variance of each coordinate, where a closed form is at hand."""
    op = rv.owner.op
    if is_mixture(op):
        return _mixture(lower, *rv.owner.inputs[1:])
    formula = next(
        (f for distribution, f in _MOMENTS.items() if isinstance(op, distribution)), None
    )
    if formula is None and not has_family(op):
        return None
    params = [lower(x) for x in op.dist_params(rv.owner)]
    if formula is not None:
        return formula(*params)
    if (known := recognise(op, params)) is None:
        return None
    try:
        return known[0].mean(**known[1]), known[0].var(**known[1])
    except NotImplementedError:
        return None


def _mixture(
    lower: Callable[[Variable], Array], weights: Variable, *components: Variable
) -> Moments | None:
    parts = [found for rv in components if (found := moments(lower, rv)) is not None]
    if len(parts) < len(components):
        return None
    support = components[0].owner.op.ndim_supp
    axis = -1 - support
    mean, var = (
        parts[0] if len(parts) == 1 else (build.stack(x, axis) for x in zip(*parts, strict=True))
    )
    w = lower(weights)[(..., *[None] * support)]
    centre = np.sum(w * mean, axis=axis, keepdims=True)
    return np.sum(centre, axis=axis), np.sum(w * (var + (mean - centre) ** 2), axis=axis)


def covariance(lower: Callable[[Variable], Array], rv: Variable) -> Array:
    """The covariance of a normal or Student vector, or of a mixture of them."""
    op = rv.owner.op
    if isinstance(op, pm.MvNormal):
        return lower(rv.owner.inputs[-1])
    if isinstance(op, pm.MvStudentT):
        nu, _, scale = map(lower, op.dist_params(rv.owner))
        return _student_t(nu[..., None, None], scale, scale)[1]
    if not is_mixture(op):
        return None
    weights, *components = rv.owner.inputs[1:]
    within = [found for x in components if (found := covariance(lower, x)) is not None]
    if len(within) < len(components):
        return None
    means = [pair[0] for x in components if (pair := moments(lower, x))]
    mean, cov = (
        (means[0], within[0])
        if len(means) == 1
        else (build.stack(means, -2), build.stack(within, -3))
    )
    w = lower(weights)[..., None]
    shift = mean - np.sum(w * mean, axis=-2, keepdims=True)
    return np.sum(w[..., None] * (cov + shift[..., None] * shift[..., None, :]), axis=-3)
