"""The categorical family."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pymc_predictive.families.averaging import average
from pymc_predictive.families.base import Params
from pymc_predictive.families.domains import (
    SIMPLEX,
    is_count,
    trim_rounding,
)
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.families.gaps import (
    simplex_gap,
)
from pymc_predictive.numerics.tracing import Array


class Categorical(ExponentialFamily):
    """Outcomes in 0, ..., K - 1; the sufficient statistic indicates all but the last.

    Parameters
    ----------
    p : array_like, optional
        The K probabilities, on the last axis; held fixed if given.

    Examples
    --------
    >>> from pymc_predictive.families import Categorical
    >>> Categorical().project(Categorical(), {"p": [[1, 0, 0], [0, 0.5, 0.5]]}, [0.5, 0.5])
    {'p': array([0.5 , 0.25, 0.25])}
    """

    domains: ClassVar = {"p": SIMPLEX}
    support = "category"

    def __init__(self, p: ArrayLike | None = None) -> None:
        super().__init__(p=p)

    def bounds(self, p: Array) -> tuple[Array, Array]:
        return 0.0, np.size(p, -1) - 1.0

    def logp(self, y: Array, p: Array) -> Array:
        inside = is_count(y) & (y < np.size(p, -1))
        index, table = np.where(inside, y, 0.0).astype(int)[..., None], np.log(p)
        index = index[(None,) * (table.ndim - index.ndim) + (...,)]
        table = table[(None,) * (index.ndim - table.ndim) + (...,)]
        return np.where(inside, np.take_along_axis(table, index, axis=-1)[..., 0], -np.inf)

    def logcdf(self, y: Array, p: Array) -> Array:
        return _log_mass(_categories(p) <= y[..., None], p)

    def logccdf(self, y: Array, p: Array) -> Array:
        return _log_mass(_categories(p) > y[..., None], p)

    def mean(self, p: Array) -> Array:
        return np.sum(p * _categories(p), axis=-1)

    def var(self, p: Array) -> Array:
        return np.sum(p * (_categories(p) - self.mean(p)[..., None]) ** 2, axis=-1)

    def sample(self, rng: np.random.Generator, p: Array) -> Array:
        edges = np.cumsum(p, axis=-1)
        point = rng.uniform(np.zeros_like(edges[..., -1:]), edges[..., -1:])
        return np.sum(np.where(edges[..., :-1] <= point, 1, 0), axis=-1)

    def divergence(self, p: Params, q: Params) -> Array:
        return simplex_gap(p["p"], q["p"])

    def _statistic(self, y: Array, **params: Array) -> Params:
        categories = _categories((params | dict(self.fixed))["p"])
        return {"p": np.where(np.equal(y[..., None], categories[..., :-1]), 1.0, 0.0)}

    def _natural(self, p: Array) -> Params:
        return {"p": log_odds(p)}

    def _expectation(self, p: Array) -> Params:
        return {"p": p[..., :-1]}

    def _log_normalizer(self, theta: Params) -> Array:
        return log_total_odds(theta["p"])

    def _from_expectation(self, eta: Params) -> Params:
        return {"p": with_last(eta["p"])}

    def _match(self, weights: Array, p: Array) -> Params:
        return {"p": average(p, weights)}


def log_odds(p: Array) -> Array:
    """Return the log odds of each category against the last."""
    return np.log(p[..., :-1]) - np.log(p[..., -1:])


def log_total_odds(logits: Array) -> Array:
    """Return log(1 + sum(exp(logits))), without overflow."""
    # The shift cancels. A whole number has no derivative, and so no kink where logits tie.
    shift = np.floor(np.maximum(np.max(logits, axis=-1), 0.0))
    return shift + np.log(np.exp(-shift) + np.sum(np.exp(logits - shift[..., None]), axis=-1))


def with_last(p: Array) -> Array:
    """Append the probability that the others leave over."""
    return np.concatenate([p, 1 - trim_rounding(p.sum(axis=-1, keepdims=True))], axis=-1)


def _categories(p: Array) -> Array:
    return np.arange(np.size(p, -1), like=p)


def _log_mass(chosen: Array, p: Array) -> Array:
    mass = np.sum(np.where(chosen, p, 0.0), axis=-1)
    rest = np.sum(np.where(chosen, 0.0, p), axis=-1)
    return np.where(mass < rest, np.log(mass), np.log1p(-rest))
