"""Products of a family over further event axes."""

from typing import Any

import numpy as np

from pymc_predictive.families.base import Family, Params
from pymc_predictive.families.covariance import Covariance
from pymc_predictive.families.exponential_family import ExponentialFamily
from pymc_predictive.numerics.tracing import Array


class Independent(ExponentialFamily):
    """The product of ``base`` over ``ndim`` axes just before its own event axes.

    Its coordinates are those of ``base``, factor by factor.
    """

    def __init__(self, base: Family, ndim: int) -> None:
        self.base = base
        self.ndim = ndim
        self.support = base.support
        self.event_ndim = base.event_ndim + ndim
        self.core_ndims = {name: own + ndim for name, own in base.core_ndims.items()}
        self.structural = base.structural
        self.fixed = base.fixed

    def __repr__(self) -> str:
        return f"Independent({self.base!r}, {self.ndim})"

    def conditions(self, **params: Array) -> dict[str, Array]:
        conditions = self.base.conditions(**params)
        return {text: self._reduce(np.all, holds) for text, holds in conditions.items()}

    def bounds(self, **params: Array) -> tuple[Array, Array]:
        return self.base.bounds(**params)

    def logp(self, y: Array, **params: Array) -> Array:
        return self._reduce(np.sum, self.base.logp(y, **params))

    def mean(self, **params: Array) -> Array:
        return self.base.mean(**params)

    def var(self, **params: Array) -> Array:
        return self.base.var(**params)

    def covariance(self, **params: Array) -> Covariance | None:
        return Covariance(self.var(**params)) if self.event_ndim == self.ndim == 1 else None

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        return self.base.sample(rng, **params)

    def from_moments(self, mean: Any, var: Any, **structural: Any) -> Params | None:
        return self.base.from_moments(mean, var, **structural)

    def project(self, source: Family, params: Params, weights: Any) -> Params | None:
        ndim, target, factor = shared_factors(self, source)
        if ndim:
            return target.project(factor, params, weights)
        return super().project(source, params, weights)

    @property
    def _mean_suffices(self) -> bool:
        return False

    def _shared_by_draws(self, params: Params) -> Params:
        # The source is no product here, so its parameters do not line up with the factors.
        return {}

    def _reduce(self, reduction: Any, x: Array) -> Array:
        for _ in range(self.ndim):
            x = reduction(x, axis=-1)
        return x


def shared_factors(first: Family, second: Family) -> tuple[int, Family, Family]:
    """Return the number of leading event axes over which both are products, and their factors."""
    if not (isinstance(first, Independent) and isinstance(second, Independent)):
        return 0, first, second
    ndim = min(first.ndim, second.ndim)
    first, second = (
        x.base if x.ndim == ndim else Independent(x.base, x.ndim - ndim) for x in (first, second)
    )
    return ndim, first, second
