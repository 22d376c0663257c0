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
        quadratic = precision * _quadratic_weights(cov)
        return {"mu": matvec(precision, mu - self.fixed.get("mu", 0.0)), "cov": _pack(quadratic)}

    def _expectation(self, mu: Array, cov: Array) -> Params:
        mu = mu - self.fixed.get("mu", 0.0)
        return {"mu": mu, "cov": _pack(cov + _outer(mu))}

    def _log_normalizer(self, theta: Params) -> Array:
        quadratic = _unpack(theta["cov"])
        lower = cholesky(quadratic / _quadratic_weights(quadratic))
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
        length = _triangle_side(np.size(coordinates, -1) + 1) - 1
        return {"mu": coordinates[..., :length], "cov": coordinates[..., length:]}

    def _constant_blocks(self) -> Params:
        if "cov" in self.fixed:
            return self._natural(np.zeros(1), self.fixed["cov"])
        return {"mu": np.zeros(1)}


def _outer(x: Array) -> Array:
    return x[..., :, None] * x[..., None, :]


def _quadratic_weights(matrix: Array) -> Array:
    """From a precision to theta; an entry off the diagonal stands for its mirror image too."""
    steps = np.arange(np.size(matrix, -1), like=matrix)
    return np.where(np.equal(steps[:, None], steps), -0.5, -1.0)


def _position(row: Array, column: Array, length: Array) -> Array:
    """The place of an entry in the upper triangle, read by rows. Arithmetic can be traced."""
    return row * (2 * length - row - 1) // 2 + column


def _pack(matrix: Array) -> Array:
    length = np.size(matrix, -1)
    entries = np.arange(length * (length + 1) // 2, like=matrix)
    rows = length - 1 - _triangle_side(entries[::-1])
    return matrix[..., rows, entries - _position(rows, 0, length)]


def _unpack(triangle: Array) -> Array:
    length = _triangle_side(np.size(triangle, -1))
    steps = np.arange(length, like=triangle)
    rows, columns = np.minimum(steps[:, None], steps), np.maximum(steps[:, None], steps)
    return triangle[..., _position(rows, columns, length)]


def _triangle_side(entries: Array) -> Array:
    """The side of the largest triangle that this many entries fill."""
    return ((np.sqrt(8 * entries + 1) - 1) / 2).astype(int)
