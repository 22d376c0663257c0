"""Covariance matrices that keep their structure, and traceable matrix helpers."""

from typing import NamedTuple

import numpy as np

from pymc_predictive.families.averaging import average, average_outer
from pymc_predictive.numerics.tracing import Array


class Covariance(NamedTuple):
    """Either the matrix ``full``, or diag(``diag``) plus an optional ``factor`` factor'."""

    diag: Array = None
    factor: Array = None
    full: Array = None

    @property
    def is_diagonal(self) -> bool:
        """Whether ``diag`` is all there is."""
        return self.full is None and self.factor is None

    def matrix(self) -> Array:
        """The whole matrix."""
        if self.full is not None:
            return self.full
        matrix = self.diag[..., None] * np.eye(self.diag.shape[-1])
        return matrix if self.factor is None else matrix + self.factor @ self.factor.mT

    def average(self, weights: Array) -> Array:
        """The weighted mean of the matrices along axis 0."""
        if self.full is not None:
            return average(self.full, weights)
        matrix = Covariance(average(self.diag, weights)).matrix()
        return matrix if self.factor is None else matrix + average_outer(self.factor, weights)


def cholesky(matrix: Array) -> Array:
    """Return the lower factor; NaN for each matrix that is not positive definite."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if matrix.ndim == 2:
            return np.full(matrix.shape, np.nan)
        return np.stack([cholesky(part) for part in matrix])


def diagonal(matrix: Array) -> Array:
    """Return the diagonal of each matrix."""
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def dot(left: Array, right: Array) -> Array:
    """Return the inner product of each pair of vectors."""
    return np.einsum("...i,...i->...", left, right)


def matvec(matrix: Array, vector: Array) -> Array:
    """Return the product of each matrix with its vector."""
    return np.einsum("...ij,...j->...i", matrix, vector)
