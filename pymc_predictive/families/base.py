"""The interface that every family implements."""

from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from pymc_predictive.numerics.tracing import Array

Params: TypeAlias = dict[str, Array]
Support: TypeAlias = Literal[
    "real", "positive", "unit", "circle", "binary", "count", "positive count", "bounded count",
    "category", "real vector", "simplex", "count vector",
]  # fmt: skip


class Family:
    """An exponential family, with some of its parameters optionally held fixed.

    Batch axes lead and broadcast; each parameter's own axes come last. The formulas, from
    ``conditions`` to ``log_normalizer``, take every parameter by name and ignore ``fixed``
    unless they say otherwise. They are traced into programs, so they may not branch on values.
    """

    core_ndims: ClassVar[dict[str, int]]
    """The parameters under PyMC's names, each with the number of its own trailing axes."""
    structural: ClassVar[tuple[str, ...]] = ()
    """Parameters that must be known for this to be an exponential family (Binomial's n)."""
    support: Support
    event_ndim: int = 0
    fixed: Params

    @property
    def name(self) -> str:
        """The family's name, as in PyMC."""
        return type(self).__name__

    @property
    def discrete(self) -> bool:
        """Whether outcomes are integers."""
        return self.support in ("binary", "category") or "count" in self.support

    def conditions(self, **params: Array) -> dict[str, Array]:
        """Boolean arrays that hold for valid parameters, keyed by text such as "sigma > 0"."""
        raise NotImplementedError

    def bounds(self, **params: Array) -> tuple[Array, Array]:
        """The least and greatest value of a scalar outcome."""
        raise NotImplementedError

    def logp(self, y: Array, **params: Array) -> Array:
        """The log density; minus infinity outside the support."""
        raise NotImplementedError

    def logcdf(self, y: Array, **params: Array) -> Array:
        """Log P(Y <= y) at any real y, accurate far into both tails."""
        raise NotImplementedError

    def logccdf(self, y: Array, **params: Array) -> Array:
        """Log P(Y > y) at any real y, accurate far into both tails."""
        raise NotImplementedError

    def mean(self, **params: Array) -> Array:
        """The mean of each coordinate; infinite where it diverges."""
        raise NotImplementedError

    def var(self, **params: Array) -> Array:
        """The variance of each coordinate; infinite where it diverges."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        """One outcome per batch element, from parameters that all have the whole batch shape."""
        raise NotImplementedError

    def statistic(self, y: Array) -> Array:
        """The sufficient statistic T(y) on a new last axis, given ``fixed``."""
        raise NotImplementedError

    def natural(self, **params: Array) -> Array:
        """The natural parameter theta on a new last axis, given ``fixed``."""
        raise NotImplementedError

    def expectation(self, **params: Array) -> Array:
        """The expectation parameter eta = E[T] on a new last axis, given ``fixed``."""
        raise NotImplementedError

    def log_normalizer(self, natural: Array, **structural: Array) -> Array:
        """Psi(theta), given ``fixed``; its gradient is the expectation parameter."""
        raise NotImplementedError

    def from_expectation(self, expectation: Any, **structural: Any) -> Params:
        """All parameters of the member with this eta, given ``fixed``; NaN if there is none."""
        raise NotImplementedError

    def from_moments(self, mean: Any, var: Any, **structural: Any) -> Params | None:
        """The projection of any law with this mean and variance, where they determine it."""
        return None

    def project(self, source: "Family", params: Params, weights: Any) -> Params | None:
        """Match eta, given ``fixed``, to its weighted average over members of ``source``.

        Axis 0 of every parameter runs over the draws and has the length of ``weights``, or 1.
        The result has every parameter, without that axis. It is None where no closed form
        takes ``source`` to this family.
        """
        raise NotImplementedError
