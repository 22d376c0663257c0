"""Closed-form KL divergences between members of families."""

from typing import Any

import numpy as np

from pymc_predictive.families.base import Family, Params
from pymc_predictive.families.covariance import cholesky, diagonal, dot, matvec
from pymc_predictive.families.gaps import scale_gap
from pymc_predictive.families.independent import Independent, shared_factors
from pymc_predictive.families.isotropic_normal import IsotropicNormal
from pymc_predictive.families.low_rank_normal import LowRankNormal
from pymc_predictive.families.mv_normal import MvNormal
from pymc_predictive.families.normal import Normal
from pymc_predictive.numerics.special import ratio_gap
from pymc_predictive.numerics.tracing import Array

_PIECE = 2**16


@np.errstate(all="ignore")
def kl(p_family: Family, p_params: Params, q_family: Family, q_params: Params) -> Array | None:
    """Return KL(p || q) per batch element, or None where it has no closed form."""
    p = {name: np.asarray(x, dtype=float) for name, x in p_params.items()}
    q = {name: np.asarray(x, dtype=float) for name, x in q_params.items()}
    ndim, p_factor, q_factor = shared_factors(p_family, q_family)
    if ndim and isinstance(p_factor, Normal) and isinstance(q_factor, Normal):
        terms = _diagonal_kl(p["mu"], p["sigma"], q["mu"], q["sigma"])
        return terms.sum(axis=tuple(range(1 - ndim, 0)))
    if ndim:
        terms = kl(p_factor, p, q_factor, q)
        return None if terms is None else terms.sum(axis=tuple(range(-ndim, 0)))
    if _is_gaussian_vector(p_family) and _is_gaussian_vector(q_family):
        value = _gaussian_kl(p["mu"], p_family.covariance(**p), q["mu"], q_family.covariance(**q))
    elif type(p_family) is type(q_family) and all(
        np.all(p[name] == q[name]) for name in p_family.structural
    ):
        value = p_family.divergence(p, q)
    else:
        return None
    if value is None:
        return None
    batch = np.broadcast_shapes(p_family.batch_shape(p), q_family.batch_shape(q))
    return np.maximum(value, np.zeros(batch))


def _is_gaussian_vector(family: Family) -> bool:
    if isinstance(family, Independent):
        return family.ndim == 1 and isinstance(family.base, Normal)
    return isinstance(family, MvNormal | IsotropicNormal | LowRankNormal)


def _diagonal_kl(p_mu: Array, p_sigma: Array, q_mu: Array, q_sigma: Array) -> Array:
    """Sum along the last axis, in pieces that stay in the cache."""
    arrays = np.broadcast_arrays(p_mu, p_sigma, q_mu, q_sigma)
    total = np.zeros(arrays[0].shape[:-1])
    for start in range(0, arrays[0].shape[-1], _PIECE):
        p_mu, p_sigma, q_mu, q_sigma = (x[..., start : start + _PIECE] for x in arrays)
        shift = (p_mu - q_mu) / q_sigma
        total += scale_gap(p_sigma, q_sigma).sum(axis=-1) + 0.5 * dot(shift, shift)
    return total


def _gaussian_kl(p_mu: Array, p: Any, q_mu: Array, q: Any) -> Array:
    if p.is_diagonal and q.is_diagonal:
        return _diagonal_kl(p_mu, np.sqrt(p.diag), q_mu, np.sqrt(q.diag))
    p_lower, q_lower = cholesky(p.matrix()), cholesky(q.matrix())
    whiten = np.linalg.inv(q_lower)
    # In q's white coordinates, p's factor is the identity plus this; every term is then a gap.
    excess = whiten @ (p_lower - q_lower)
    scales = ratio_gap(diagonal(p_lower), diagonal(q_lower))
    return (scales + 0.5 * (dot(excess, excess) + matvec(whiten, p_mu - q_mu) ** 2)).sum(axis=-1)
