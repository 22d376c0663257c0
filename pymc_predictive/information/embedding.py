"""A likelihood as a curved subfamily of a full exponential family."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pymc_predictive import families
from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Family, Params
from pymc_predictive.families.covariance import diagonal
from pymc_predictive.families.domains import COVARIANCE, SIMPLEX
from pymc_predictive.families.independent import Independent
from pymc_predictive.families.low_rank_normal import LowRankNormal
from pymc_predictive.families.normal import NormalCoordinates
from pymc_predictive.information.chart import entry_labels
from pymc_predictive.information.derivatives import Derivatives
from pymc_predictive.predictive.extended import choose_target, own_family
from pymc_predictive.program import build
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.ensemble import Ensemble, restricted
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import Node

_LOCATED = (NormalCoordinates, families.MvNormal, families.IsotropicNormal)
_PROBES = 4


def require_exponential(law: Law, name: str) -> None:
    """Refuse a likelihood that lies in no exponential family."""
    if own_family(law) is None:
        cause = " with its shape unknown" if law.family is not None else ""
        raise PredictiveError(
            f"{name!r} is {law.name}, which{cause} is not a curved exponential family, so it has "
            "no such geometry or expansion. Sample the posterior, and use `projection` or `ladder`."
        )


def _factor(family: Family) -> Family:
    return family.base if isinstance(family, Independent) else family


def _factors(source: Ensemble, factor: Family) -> tuple[int, ...]:
    return source.lengths[: len(source.lengths) - factor.event_ndim]


def _as_member(law: Law, family: Family, params: Params) -> tuple[Params, list[Any]] | None:
    """The likelihood's parameters in the family, and pairs that must be equal for that to hold."""
    if type(family) is type(law.family):
        return params, []
    if isinstance(law.family, families.Exponential) and isinstance(family, families.Gamma):
        return {"alpha": np.ones_like(params["lam"]), "beta": params["lam"]}, []
    isotropic = isinstance(family, families.IsotropicNormal)
    if not isotropic and not isinstance(family, families.MvNormal):
        return None
    mu = params.get("mu")
    if isinstance(law.family, families.Normal) and isotropic:
        sigma = params["sigma"]
        return {"mu": mu, "sigma": sigma[..., 0]}, [(sigma, sigma[..., :1])]
    if not isinstance(law.family, families.Normal | families.MvNormal | LowRankNormal):
        return None
    identity = build.eye(law.lengths[-1])
    if isinstance(law.family, families.Normal):
        cov = identity * params["sigma"][..., None] ** 2
    elif isinstance(law.family, LowRankNormal):
        factor = params["factor"]
        cov = identity * params["diag"][..., None] + factor @ build.transpose(factor)
    else:
        cov = params["cov"]
    if not isotropic:
        return {"mu": mu, "cov": cov}, []
    sigma = np.sqrt(diagonal(cov)[..., 0])
    return {"mu": mu, "sigma": sigma}, [(cov, identity * sigma[..., None, None] ** 2)]


def _always_equal(source: Ensemble, pairs: list[Any]) -> bool:
    """Whether the pairs agree at the point and at some points around it."""
    rng, scale = np.random.default_rng(0), 0.01 * np.arange(_PROBES)
    around = {
        name: x + (np.abs(x) + 1) * scale * rng.random((*x.shape[:-1], _PROBES))
        for name, x in source.draws.values.items()
    }
    evaluator = replace(source.evaluator, draws=Draws.independent(around, _PROBES))
    for pair in pairs:
        a, b = evaluator.by_draw(dict(enumerate(map(build.as_node, pair)))).values()
        if (np.abs(a - b) > 1e-7 * np.abs(b) + 1e-12 * np.abs(b[..., 0]).max()).any():
            return False
    return True


@dataclass(frozen=True)
class Embedding:
    """The model's parameters in a family, at each of the independent factors of the outcome.

    A Gaussian outcome is measured from its mean at the point. That changes no geometry, and keeps
    the digits that the statistic y^2 would lose.
    """

    source: Ensemble
    target: Family
    """The family of one whole event."""
    params: dict[str, Node]

    @classmethod
    def of(cls, source: Ensemble, name: str, family: Any) -> "Embedding":
        """Embed the likelihood at a single draw, given the user's ``family`` argument."""
        law = source.law
        require_exponential(law, name)
        target = choose_target(source, name, family)
        base = _factor(target)
        restricted(base, _factors(source, base), np.arange(1))  # Refuses a wrong fixed shape.
        rulers = dict(enumerate(law.rulers[: law.batch_ndim + law.joint_ndim]))
        found = _as_member(law, base, {k: build.fill(x, rulers) for k, x in law.params.items()})
        if found is not None:
            params, pairs = found
            pairs += [(params[k], x) for k, x in base.fixed.items()]
            if base.free and _always_equal(source, pairs):
                return cls(source, target, params)
        raise PredictiveError(
            f"{name!r} is not a curved exponential family within {base!r}, which does not contain "
            "the model. Leave out `family`, or fix only what the model itself holds at that value."
        )

    @property
    def family(self) -> Family:
        """The family of one factor."""
        return _factor(self.target)

    @property
    def shape(self) -> tuple[int, ...]:
        """The axes of the factors: the batch, then those of a product family."""
        return _factors(self.source, self.family)

    @cached_property
    def values(self) -> Params:
        """The parameters at the point."""
        found = self.source.evaluator.whole(list(self.params.values()))
        return dict(zip(self.params, found, strict=True))

    @property
    def structural(self) -> Params:
        return {name: self.values[name] for name in self.family.structural}

    def centred(self, params: Params, sign: int = 1) -> Params:
        """The parameters of the outcome less its mean at the point; a sign of -1 undoes that."""
        if isinstance(self.family, _LOCATED) and "mu" in self.family.free:
            return params | {"mu": params["mu"] - sign * self.values["mu"]}
        return params

    def coordinates(self, params: Params) -> list[Node]:
        """Theta and eta of these parameters."""
        return [self.family.natural(**params), self.family.expectation(**params)]

    @cached_property
    def _moves(self) -> tuple[dict[str, np.ndarray], list[str]]:
        """A basis for changes of the free parameters, in step with the statistic, and labels."""
        moves, labels = {}, []
        for name in self.family.free:
            core = self.values[name].shape[len(self.shape) :]
            own = np.array(entry_labels(name, [range(n) for n in core]))
            if self.family.domains[name] is COVARIANCE:
                upper = np.triu_indices(core[0])
                basis, own = np.zeros((*core, len(upper[0]))), own.reshape(core)[upper]
                basis[(*upper, np.arange(len(own)))] = 1
                basis = basis + basis.swapaxes(0, 1)
            else:
                basis = np.eye(len(own)).reshape(*core, -1)
            if self.family.domains[name] is SIMPLEX:
                basis, own = basis[:, :-1] - basis[:, -1:], own[:-1]
            moves[name] = basis
            labels += own.tolist()
        return moves, labels

    @property
    def labels(self) -> list[str]:
        """Each entry of the statistic, named after the parameter that it determines."""
        return self._moves[1]

    def jacobians(self, at: Params) -> list[np.ndarray]:
        """The derivatives of theta and eta along the basis, each of shape (*factors, m, m)."""
        size = len(self.labels)

        def moved(step: Node) -> list[Node]:
            params, start = {name: build.as_node(x) for name, x in at.items()}, 0
            for name, basis in self._moves[0].items():
                own, stop = range(basis.ndim), start + basis.shape[-1]
                change = build.contract(
                    build.as_node(basis), own, step[start:stop], own[-1:], own[:-1]
                )
                params[name], start = params[name] + change, stop
            return self.coordinates(params)

        return Derivatives(moved, (size,))(np.zeros(size), np.eye(size))
