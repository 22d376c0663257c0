"""States for predictives that are joint over a whole vector and have no model behind them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pymc_predictive.families import MvNormal, Normal
from pymc_predictive.families.low_rank_normal import LowRankNormal
from pymc_predictive.gaussian.inputs import Labels
from pymc_predictive.predictive.core import Predictive
from pymc_predictive.predictive.state import Kind, State
from pymc_predictive.program import build
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import Node, variable
from pymc_predictive.program.parameter_map import ParameterMap


class Gaussian(NamedTuple):
    """The law N(mean, diag(sigma^2) + factor factor'); with a factor, sigma is one number."""

    mean: np.ndarray
    sigma: Any
    factor: np.ndarray | None = None

    def predictive(self, kind: Kind, labels: Labels, notes: Mapping[str, Any]) -> Predictive:
        """The predictive, in the cheapest family that holds it."""
        state = self._product(kind, labels) if self.factor is None else self._full(kind, labels)
        return _noted(state, notes)

    def _product(self, kind: Kind, labels: Labels) -> State:
        law = _product_law(self.mean.ndim, one_scale=not np.ndim(self.sigma))
        return _state(kind, law, {"mu": self.mean, "sigma": np.asarray(self.sigma, float)}, labels)

    def _full(self, kind: Kind, labels: Labels) -> State:
        assert self.factor is not None
        diag = np.full(self.mean.shape, np.square(self.sigma))
        family: LowRankNormal | MvNormal = LowRankNormal()
        params = {"mu": self.mean, "diag": diag, "factor": self.factor}
        if not 0 < self.factor.shape[1] < len(diag):
            family = MvNormal()
            params = {"mu": self.mean, "cov": np.diag(diag) + self.factor @ self.factor.T}
        return State.of_member(
            kind, labels.name, family, params, labels.dims, diag.shape, labels.coords
        )

    def variance(self) -> float:
        """The mean of the coordinates' variances."""
        extra = 0.0 if self.factor is None else np.sum(self.factor**2) / len(self.mean)
        return float(np.mean(np.square(self.sigma)) + extra)

    def widening(self, sigma: float) -> float:
        """Half the log determinant of the covariance over sigma^2: an ideal member's risk."""
        half = len(self.mean) * np.mean(np.log(self.sigma / sigma))
        if self.factor is not None:
            half += np.log1p(np.linalg.svdvals(self.factor / self.sigma) ** 2).sum() / 2
        return float(half)

    def loss(self, mean: np.ndarray, sigma: float) -> float:
        """The KL loss against the truth N(mean, sigma^2 I)."""
        shift, ratio = (self.mean - mean) / self.sigma, np.square(sigma / self.sigma)
        twice = np.sum(shift * shift + ratio - 1 - np.log(ratio))
        if self.factor is not None:
            axes, singular, _ = np.linalg.svd(self.factor / self.sigma, full_matrices=False)
            wider = singular**2
            twice += np.sum(np.log1p(wider) - wider / (1 + wider) * (ratio + (shift @ axes) ** 2))
        return float(twice / 2)


@cache
def _product_law(ndim: int, one_scale: bool) -> Law:
    """Unlike an IsotropicNormal it has quantiles. It is shared so that its plans are made once."""
    mu = variable("latent", "mu", [False] * ndim)
    sigma = variable("latent", "sigma", [] if one_scale else mu.broadcast)
    params = {"mu": mu, "sigma": build.pad(sigma, ndim)}
    return Law("Normal", Normal(), params, tuple(map(build.zeros, build.shape(mu))), 0, ndim)


def from_formulas(
    kind: Kind,
    formulas: Callable[[Node], Mapping[str, Node]],
    x: np.ndarray,
    labels: Labels,
    notes: Mapping[str, Any],
    *,
    product: bool,
) -> Predictive:
    """A predictive from formulas in the data, given element by element if it is a ``product``."""
    found = formulas(variable("latent", "x", [False]))
    law = Law(kind, None, {}, (build.zeros(len(x)),), 0, int(product), found)
    return _noted(_state(kind, law, {"x": x.copy()}, labels), notes)


def _state(kind: Kind, law: Law, values: Mapping[str, np.ndarray], labels: Labels) -> State:
    name, dims, coords = labels
    own = {key: dims if x.ndim else () for key, x in values.items()}
    draws = Draws.independent({key: x[..., None] for key, x in values.items()}, 1)
    return State(kind, ParameterMap(name, law, dims, dims, coords, variable_dims=own), draws)


def _noted(state: State, notes: Mapping[str, Any]) -> Predictive:
    return Predictive(replace(state, notes={key: float(x) for key, x in notes.items()}))
