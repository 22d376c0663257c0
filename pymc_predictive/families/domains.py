"""The sets in which parameters and outcomes lie."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.covariance import cholesky, diagonal
from pymc_predictive.numerics.tracing import Array

_ROUNDING = 1e-5  # Sums and transposes of float32 draws agree only this far.


class Domain(NamedTuple):
    """A parameter's number of own axes, and a traceable test of its values with its wording."""

    ndim: int
    text: str = ""
    holds: Callable[[Array], Array] | None = None

    @np.errstate(all="ignore")
    def validate(self, value: Any, name: str, family: str) -> Array:
        """Return a read-only float64 copy of a value given by the user, or refuse it."""
        advice = f"Change {name}, or leave it out to keep it free."
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.asarray(None)
        if array.dtype.kind not in "biuf" or not array.size or not np.isfinite(array).all():
            raise PredictiveError(f"{family} needs finite numbers for {name}: {value!r}. {advice}")
        array = array.astype(np.float64)
        array.setflags(write=False)
        if self.holds is None:
            return array
        if array.ndim < self.ndim or (self.ndim == 2 and array.shape[-1] != array.shape[-2]):
            kind = "a vector" if self.ndim == 1 else "a square matrix"
            raise PredictiveError(
                f"{family} needs {kind} for {name}, not shape {array.shape}. {advice}"
            )
        if not np.all(self.holds(array)):
            raise PredictiveError(f"{family} needs {self.text.format(name)}: {value!r}. {advice}")
        return array


def is_count(y: Array) -> Array:
    """Whether y is one of 0, 1, 2, ..."""
    return (y >= 0) & (y < np.inf) & np.equal(np.floor(y), y)


def is_positive(y: Array) -> Array:
    """Whether y is above zero and finite."""
    return (y > 0) & (y < np.inf)


def is_finite_vector(y: Array) -> Array:
    """Whether every coordinate of y is finite, and so not too large to add up."""
    return abs(np.sum(y, axis=-1)) < np.inf


def in_simplex(p: Array) -> Array:
    """Whether p is a vector of probabilities that sum to one."""
    return np.all(p >= 0, axis=-1) & (abs(np.sum(p, axis=-1) - 1) < _ROUNDING)


def trim_rounding(p: Array) -> Array:
    """Bring back a probability that averaging has rounded to just above one."""
    return np.where((p > 1) & (p < 1 + 1e-12), 1.0, p)


def _is_covariance(cov: Array) -> Array:
    scale = np.sqrt(diagonal(cov))
    slack = _ROUNDING * scale[..., None] * scale[..., None, :]
    symmetric = np.all(abs(cov - np.swapaxes(cov, -1, -2)) <= slack, axis=-1)
    return np.all(symmetric & (diagonal(cholesky(cov)) > 0), axis=-1)


REAL = Domain(0)
POSITIVE = Domain(0, "{} > 0", lambda x: x > 0)
NON_NEGATIVE = Domain(0, "{} >= 0", lambda x: x >= 0)
PROBABILITY = Domain(0, "0 <= {} <= 1", lambda x: (x >= 0) & (x <= 1))
POSITIVE_PROBABILITY = Domain(0, "0 < {} <= 1", lambda x: (x > 0) & (x <= 1))
COUNT = Domain(0, "{} in 0, 1, 2, ...", is_count)
VECTOR = Domain(1)
POSITIVE_VECTOR = Domain(1, "{} > 0", lambda x: np.all(x > 0, axis=-1))
SIMPLEX = Domain(1, "{0} >= 0 and sum({0}) = 1", in_simplex)
MATRIX = Domain(2)
COVARIANCE = Domain(2, "{} symmetric and positive definite", _is_covariance)
