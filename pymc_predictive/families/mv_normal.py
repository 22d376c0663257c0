"""The multivariate normal family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pymc_predictive.families.averaging import average, average_outer
from pymc_predictive.families.base import Family, Params
from pymc_predictive.families.covariance import Covariance, cholesky, diagonal, matvec
from pymc_predictive.families.domains import (
    COVARIANCE,
    VECTOR,
    is_finite_vector,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.numerics.special import (
    LOG_SQRT_2PI,
)
from pymc_predictive.numerics.tracing import Array, anchor


class MvNormal(ExponentialFamily):
    """Multivariate normal laws; the sufficient statistic is y and the upper triangle of y y'.

    Parameters
    ----------
    mu, cov : array_like, optional
        The mean and covariance matrix. One that is given is held fixed. A single number for
        ``mu`` stands for every coordinate.

    Examples
    --------
    >>> from pymc_predictive.families import MvNormal
    >>> draws = {"mu": [[1.0, 1.0], [-1.0, -1.0]], "cov": [[[1.0, 0.0], [0.0, 1.0]]]}
    >>> MvNormal().project(MvNormal(), draws, [0.5, 0.5])["cov"]
    array([[2., 1.],
           [1., 2.]])
    """

    domains: ClassVar = {"mu": VECTOR, "cov": COVARIANCE}
    support = "real vector"
    event_ndim = 1
    linear = "mu"

    def __init__(self, mu: ArrayLike | None = None, cov: ArrayLike | None = None) -> None:
        super().__init__(mu=mu, cov=cov)

    def logp(self, y: Array, mu: Array, cov: Array) -> Array:
        lower, centre = cholesky(cov), anchor(mu)
        whiten = np.linalg.inv(lower)
        z = matvec(whiten, y - centre) - matvec(whiten, mu - centre)
        peak = -np.sum(np.log(diagonal(lower)) + LOG_SQRT_2PI, axis=-1)
        return np.where(is_finite_vector(y), peak - 0.5 * np.sum(z * z, axis=-1), -np.inf)

    def mean(self, mu: Array, cov: Array) -> Array:
        return mu

    def var(self, mu: Array, cov: Array) -> Array:
        return diagonal(cov)

    def covariance(self, mu: Array, cov: Array) -> Covariance:
        return Covariance(full=cov)

    def sample(self, rng: np.random.Generator, mu: Array, cov: Array) -> Array:
        return mu + matvec(cholesky(cov), rng.normal(np.zeros_like(mu), np.ones_like(mu)))

    def _statistic(self, y: Array, **params: Array) -> Params:
        y = y - self.fixed.get("mu", 0.0)
        return {"mu": y, "cov": _pack(_outer(y))}

    def _natural(self, mu: Array, cov: Array) -> Params:
        precision = np.linalg.inv(cov)
        # An entry off the diagonal stands for its mirror image too.
        quadratic = precision * (0.5 * np.eye(cov.shape[-1]) - 1)
        return {"mu": matvec(precision, mu - self.fixed.get("mu", 0.0)), "cov": _pack(quadratic)}

    def _expectation(self, mu: Array, cov: Array) -> Params:
        mu = mu - self.fixed.get("mu", 0.0)
        return {"mu": mu, "cov": _pack(cov + _outer(mu))}

    def _log_normalizer(self, theta: Params) -> Array:
        quadratic = _unpack(theta["cov"])
        lower = cholesky(quadratic / (0.5 * np.eye(quadratic.shape[-1]) - 1))
        z = matvec(np.linalg.inv(lower), theta["mu"])
        return np.sum(0.5 * z * z - np.log(diagonal(lower)), axis=-1)

    def _from_expectation(self, eta: Params) -> Params:
        if "cov" in self.fixed:
            return eta
        second = _unpack(eta["cov"])
        mu = eta.get("mu", np.zeros(second.shape[-1]))
        return {"mu": mu, "cov": second - _outer(mu)}

    def _from_mean(self, mean: Array) -> Params:
        return {"mu": mean}

    def _project(
        self, source: Family, params: Params, weights: Array, structural: Params
    ) -> Params | None:
        if self._mean_suffices:
            return super()._project(source, params, weights, structural)
        try:
            within = source.covariance(**params)
        except NotImplementedError:
            return None
        if within is None:
            return None
        means = source.mean(**params)
        mean = average(means, weights)
        cov = within.average(weights) + average_outer((means - mean)[..., None], weights)
        if "mu" in self.fixed:
            cov = cov + _outer(mean - self.fixed["mu"])
        return {"mu": mean, "cov": cov}

    def _split(self, coordinates: Array) -> Params:
        if len(self.free) == 1:
            return super()._split(coordinates)
        length = _triangle_side(coordinates.shape[-1] + 1) - 1
        return {"mu": coordinates[..., :length], "cov": coordinates[..., length:]}

    def _constant_blocks(self) -> Params:
        if "cov" in self.fixed:
            return self._natural(np.zeros(1), self.fixed["cov"])
        return {"mu": np.zeros(1)}


def _outer(x: Array) -> Array:
    return x[..., :, None] * x[..., None, :]


def _pack(matrix: Array) -> Array:
    rows, columns = np.triu_indices(matrix.shape[-1])
    return matrix[..., rows, columns]


def _unpack(triangle: Array) -> Array:
    length = _triangle_side(triangle.shape[-1])
    rows, columns = np.triu_indices(length)
    position = np.empty((length, length), dtype=int)
    position[rows, columns] = position[columns, rows] = np.arange(len(rows))
    return triangle[..., position]


def _triangle_side(entries: int) -> int:
    return int(np.sqrt(2 * entries))
