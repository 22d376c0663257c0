"""Samplers of PyMC's distributions that have no family, from NumPy's primitives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Apply
from pytensor.tensor.random.basic import WeibullRV
from scipy import special

from pymc_predictive.bridge.likelihoods import recognise
from pymc_predictive.bridge.opaque import OpaqueSampler, UnsupportedRandomness
from pymc_predictive.bridge.rules import entries
from pymc_predictive.program import build
from pymc_predictive.program.node import Node, make


def _uniform(rng: Any, *like: Node) -> Node:
    return rng.variate("random", like=like)


def _truncated_normal(rng: Any, mu: Node, sigma: Node, lower: Node, upper: Node) -> Node:
    # Invert on the side where the interval's probabilities are small, and so still accurate.
    side = np.where(lower > mu, -1.0, 1.0)
    a, b = (special.log_ndtr(side * (end - mu) / sigma) for end in (lower, upper))
    u = _uniform(rng, mu, sigma, lower, upper)
    z = build.elementwise("ndtri_exp", np.logaddexp(a + np.log1p(-u), b + np.log(u)))
    return np.clip(mu + sigma * side * z, lower, upper)


def _triangular(rng: Any, lower: Node, mode: Node, upper: Node) -> Node:
    u, width = _uniform(rng, lower, mode, upper), upper - lower
    left = lower + np.sqrt(u * width * (mode - lower))
    return np.where(
        u * width < mode - lower, left, upper - np.sqrt((1 - u) * width * (upper - mode))
    )


def _laplace(rng: Any, mu: Node, b: Node) -> Node:
    u = 2 * _uniform(rng, mu, b) - 1
    return mu - b * np.sign(u) * np.log1p(-abs(u))


def _skew_normal(rng: Any, mu: Node, sigma: Node, alpha: Node) -> Node:
    zero = np.zeros_like(mu + sigma + alpha)
    z = alpha * abs(rng.normal(zero, 1)) + rng.normal(zero, 1)
    return mu + sigma * z / np.sqrt(1 + alpha**2)


def _skew_student_t(rng: Any, a: Node, b: Node, mu: Node, sigma: Node) -> Node:
    x = rng.beta(a, b)
    return mu + sigma * np.sqrt(a + b) * (2 * x - 1) / (2 * np.sqrt(x * (1 - x)))


_SAMPLERS: dict[Any, Callable[..., Node]] = {
    pm.Uniform: lambda rng, lower, upper: rng.uniform(lower, upper),
    pm.StudentT: lambda rng, nu, mu, sigma: rng.normal(
        mu, sigma * np.sqrt(nu / (2 * rng.standard_gamma(nu / 2)))
    ),
    pm.Cauchy: lambda rng, mu, s: mu + s * np.tan(np.pi * (_uniform(rng, mu, s) - 0.5)),
    pm.Laplace: _laplace,
    pm.Logistic: lambda rng, mu, s: mu + s * special.logit(_uniform(rng, mu, s)),
    pm.Gumbel: lambda rng, mu, beta: mu - beta * np.log(-np.log(_uniform(rng, mu, beta))),
    WeibullRV: lambda rng, alpha: rng.exponential(np.ones_like(alpha)) ** (1 / alpha),
    pm.Pareto: lambda rng, alpha, m: m * np.exp(rng.exponential(1 / alpha)),
    pm.HalfNormal: lambda rng, loc, sigma: loc + abs(rng.normal(0, sigma)),
    pm.Wald: lambda rng, mu, lam, alpha: alpha + rng.wald(mu, lam),
    pm.TruncatedNormal: _truncated_normal,
    pm.Triangular: _triangular,
    pm.SkewNormal: _skew_normal,
    pm.SkewStudentT: _skew_student_t,
    pm.Moyal: lambda rng, mu, sigma: mu - sigma * np.log(rng.normal(np.zeros_like(mu), 1) ** 2),
    pm.Rice: lambda rng, b, sigma: (
        sigma * np.hypot(rng.normal(b, 1), rng.normal(np.zeros_like(b), 1))
    ),
    pm.MatrixNormal: lambda rng, mu, rows, columns: (
        mu + rows @ rng.normal(np.zeros_like(mu), 1) @ build.transpose(columns)
    ),
    pm.BetaBinomial: lambda rng, n, alpha, beta: rng.binomial(n, rng.beta(alpha, beta)),
    pm.DiscreteUniform: lambda rng, lower, upper: np.floor(rng.uniform(lower, upper + 1)),
    pm.HyperGeometric: lambda rng, good, bad, n: rng.hypergeometric(good, bad, n),
}


def lower_random_variable(lower: Any, node: Apply) -> Node:
    """A sampler with independent noise for every element."""
    op = node.op
    batch = node.outputs[-1].ndim - op.ndim_supp
    params = [
        build.pad(lower(x), batch + core)
        for x, core in zip(op.dist_params(node), op.ndims_params, strict=True)
    ]
    size = lower(op.size_param(node))
    shapes = [build.shape(x)[:batch] for x in params] + (
        [] if size is None else [entries(size, batch)]
    )
    template = build.common_shape([*shapes, [1] * batch])
    given, params = params, [build.fill(x, build.unfill(template)[1]) for x in params]
    if known := recognise(op, params):
        family, named = known
        named = {k: build.fill(x, build.unfill(template)[1]) for k, x in named.items()}
        return family.sample(lower.rng, **named)
    for distribution, sampler in _SAMPLERS.items():
        if isinstance(op, distribution):
            return sampler(lower.rng, *params)
    if "default_not_implemented" in getattr(getattr(op, "_random_fn", None), "__qualname__", ""):
        raise UnsupportedRandomness(f"{op} has no sampler.")
    return make("opaque_random", [template, *given], OpaqueSampler(node))
