"""Normal vectors whose covariance is diagonal plus low rank."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pymc_predictive.families.base import Family
from pymc_predictive.families.covariance import Covariance, cholesky, diagonal, dot, matvec
from pymc_predictive.families.domains import (
    MATRIX,
    POSITIVE_VECTOR,
    VECTOR,
    is_finite_vector,
)
from pymc_predictive.numerics.special import (
    LOG_SQRT_2PI,
)
from pymc_predictive.numerics.tracing import Array, anchor


class LowRankNormal(Family):
    """The laws N(mu, diag(diag) + factor factor'): a likelihood, never a projection's target."""

    domains: ClassVar = {"mu": VECTOR, "diag": POSITIVE_VECTOR, "factor": MATRIX}
    support = "real vector"
    event_ndim = 1

    def __init__(
        self,
        mu: ArrayLike | None = None,
        diag: ArrayLike | None = None,
        factor: ArrayLike | None = None,
    ) -> None:
        super().__init__(mu=mu, diag=diag, factor=factor)

    def logp(self, y: Array, mu: Array, diag: Array, factor: Array) -> Array:
        # By Woodbury's identity, the precision is diag(1 / diag) - correction' correction.
        scaled = factor / diag[..., None]
        ranks = np.arange(np.size(factor, -1), like=factor)
        identity = np.where(np.equal(ranks[..., None], ranks), 1.0, 0.0)
        lower = cholesky(identity + np.einsum("...ij,...ik->...jk", factor, scaled))
        correction = np.einsum("...jk,...ik->...ji", np.linalg.inv(lower), scaled)
        centre = anchor(mu)
        point, shift = y - centre, mu - centre
        z = matvec(correction, point) - matvec(correction, shift)
        square = (
            dot(point * point, 1 / diag) - dot(point, 2 * shift / diag) - np.sum(z * z, axis=-1)
        )
        constant = np.sum(0.5 * (np.log(diag) + shift * shift / diag) + LOG_SQRT_2PI, axis=-1)
        constant = constant + np.sum(np.log(diagonal(lower)), axis=-1)
        return np.where(is_finite_vector(y), -constant - 0.5 * square, -np.inf)

    def mean(self, mu: Array, diag: Array, factor: Array) -> Array:
        return mu

    def var(self, mu: Array, diag: Array, factor: Array) -> Array:
        return diag + dot(factor, factor)

    def covariance(self, mu: Array, diag: Array, factor: Array) -> Covariance:
        return Covariance(diag, factor)

    def sample(self, rng: np.random.Generator, mu: Array, diag: Array, factor: Array) -> Array:
        zeros = np.zeros_like(factor[..., 0, :])
        return rng.normal(mu, np.sqrt(diag)) + matvec(factor, rng.normal(zeros, zeros + 1))
