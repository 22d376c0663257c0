"""The interface that every family implements."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.covariance import Covariance
from pymc_predictive.families.domains import Domain
from pymc_predictive.numerics.tracing import Array

Params: TypeAlias = dict[str, Array]
Support: TypeAlias = Literal[
    "real", "positive", "unit", "circle", "binary", "count", "positive count", "bounded count",
    "category", "real vector", "simplex", "count vector", "interval",
]  # fmt: skip

_BOUNDS = {
    "real": (-np.inf, np.inf),
    "positive": (0.0, np.inf),
    "unit": (0.0, 1.0),
    "circle": (-np.pi, np.pi),
    "binary": (0.0, 1.0),
    "count": (0.0, np.inf),
    "positive count": (1.0, np.inf),
}


class Family:
    """An exponential family, with some of its parameters optionally held fixed.

    Batch axes lead and broadcast; each parameter's own axes come last. The formulas, from
    ``conditions`` to ``log_normalizer``, take every parameter by name and ignore ``fixed``
    unless they say otherwise. They are traced into programs, so they may not branch on values.

    Examples
    --------
    >>> from pymc_predictive import families
    >>> family = families.Normal(sigma=2)
    >>> family, family.free
    (Normal(sigma=2.0), ('mu',))
    """

    # An ``*args`` below lets each family spell out its own parameters and still type-check.

    domains: ClassVar[dict[str, Domain]]
    """The parameters under PyMC's names, each with the values it may take."""
    core_ndims: dict[str, int]
    """The number of each parameter's own trailing axes."""
    structural: tuple[str, ...] = ()
    """Parameters that must be known for this to be an exponential family (Binomial's n)."""
    support: Support
    event_ndim: int = 0
    fixed: Mapping[str, Array] = MappingProxyType({})

    def __init_subclass__(cls) -> None:
        if "domains" in vars(cls):
            cls.core_ndims = {name: domain.ndim for name, domain in cls.domains.items()}

    def __init__(self, **given: Any) -> None:
        fixed = {
            name: self.domains[name].validate(value, name, self.name)
            for name, value in given.items()
            if value is not None
        }
        try:
            self.batch_shape(fixed)
            lengths = (x.shape[-n:][:1] for k, x in fixed.items() if (n := self.core_ndims[k]))
            np.broadcast_shapes(*lengths)
        except ValueError:
            shapes = {name: value.shape for name, value in fixed.items()}
            raise PredictiveError(
                f"The fixed parameters of {self.name} must broadcast, but have shapes {shapes}."
            ) from None
        self.fixed = MappingProxyType(fixed)

    def __setattr__(self, name: str, value: Any) -> None:
        if "fixed" in vars(self):
            raise AttributeError(f"{self.name} is immutable; build another one.")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{self.name} is immutable; build another one.")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "fixed": dict(self.fixed)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state["fixed"].values():
            value.setflags(write=False)
        vars(self).update(state, fixed=MappingProxyType(state["fixed"]))

    def __repr__(self) -> str:
        shown = (
            f"{name}={value.tolist() if value.size <= 9 else f'<array of shape {value.shape}>'}"
            for name, value in self.fixed.items()
        )
        return f"{self.name}({', '.join(shown)})"

    @property
    def name(self) -> str:
        """The family's name, as in PyMC."""
        return type(self).__name__

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments that are not parameters, as plain data."""
        return {}

    @property
    def discrete(self) -> bool:
        """Whether outcomes are integers."""
        return self.support in ("binary", "category") or "count" in self.support

    @property
    def free(self) -> tuple[str, ...]:
        """The parameters that a projection chooses."""
        held = (*self.fixed, *self.structural)
        return tuple(name for name in self.core_ndims if name not in held)

    def batch_shape(self, params: Mapping[str, Array]) -> tuple[int, ...]:
        """The shape to which these parameters broadcast, without their own axes."""
        return np.broadcast_shapes(
            *(np.shape(x)[: -self.core_ndims[name] or None] for name, x in params.items())
        )

    def conditions(self, **params: Array) -> dict[str, Array]:
        """Boolean arrays that hold for valid parameters, keyed by text such as "sigma > 0"."""
        return {
            domain.text.format(name): domain.holds(params[name])
            for name, domain in self.domains.items()
            if domain.holds is not None
        }

    def bounds(self, *args: Array, **params: Array) -> tuple[Array, Array]:
        """The least and greatest value of a scalar outcome."""
        return _BOUNDS[self.support]

    def logp(self, y: Array, *args: Array, **params: Array) -> Array:
        """The log density; minus infinity outside the support."""
        raise NotImplementedError

    def logcdf(self, y: Array, *args: Array, **params: Array) -> Array:
        """Log P(Y <= y) at any real y, accurate far into both tails."""
        raise NotImplementedError

    def logccdf(self, y: Array, *args: Array, **params: Array) -> Array:
        """Log P(Y > y) at any real y, accurate far into both tails."""
        raise NotImplementedError

    def mean(self, *args: Array, **params: Array) -> Array:
        """The mean of each coordinate; infinite where it diverges."""
        raise NotImplementedError

    def var(self, *args: Array, **params: Array) -> Array:
        """The variance of each coordinate; infinite where it diverges."""
        raise NotImplementedError

    def covariance(self, *args: Array, **params: Array) -> Covariance | None:
        """The covariance of a vector outcome, where it has a closed form. Not traced."""
        return None

    def divergence(self, p: Params, q: Params) -> Array | None:
        """KL(p || q) between two members, where it has a closed form. Not traced."""
        return None

    def sample(self, rng: np.random.Generator, *args: Array, **params: Array) -> Array:
        """One outcome per batch element, from parameters that all have the whole batch shape."""
        raise NotImplementedError

    def statistic(self, y: Array, **params: Array) -> Array:
        """The sufficient statistic T(y) on a new last axis, given ``fixed``.

        Only Categorical needs ``params``, to count its categories.
        """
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
