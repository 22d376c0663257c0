"""The Bayes extended plugin: the member of a family that matches the mixture's mean of T."""

from dataclasses import replace
from typing import Any

import numpy as np

from pymc_predictive import families
from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Family, Params
from pymc_predictive.families.independent import Independent
from pymc_predictive.families.low_rank_normal import LowRankNormal
from pymc_predictive.numerics.quadrature import expectation, moments
from pymc_predictive.numerics.quantiles import quantile
from pymc_predictive.numerics.tracing import Array
from pymc_predictive.program.ensemble import Ensemble, Rows, fixed_by_row, restricted
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import Node, toposort
from pymc_predictive.program.scalar_view import ScalarView

_SAMPLED_ROWS = 8
# The mass that a Polynomial's own choice of bounds leaves on each side, and the least it must keep.
_CUT_MASS = 1e-4


def _is_known(node: Node | None) -> bool:
    """Whether a parameter's value is the same for all draws."""
    if node is None:
        return False
    return all(x.kind != "latent" for x in toposort([node], stop=lambda x: x.op == "length"))


def own_family(law: Law) -> Family | None:
    """The likelihood's own exponential family, if it is one."""
    family = families.MvNormal() if isinstance(law.family, LowRankNormal) else law.family
    if family is None or not all(_is_known(law.params[name]) for name in family.structural):
        return None
    return family


def choose_target(source: Ensemble, name: str, family: Any) -> Family:
    """The family of one whole event, from the user's ``family`` argument."""
    law = source.law
    if family is families.Polynomial:
        raise PredictiveError("Polynomial needs a degree, as in family=Polynomial(6).")
    if isinstance(family, type) and issubclass(family, Family):
        family = family()
    if family is None and (family := own_family(law)) is None:
        cause = " with its shape unknown" if law.family is not None else ""
        raise PredictiveError(
            f"{name!r} is {law.name}, which{cause} is not an exponential family. {_advice(source)}"
        )
    if not isinstance(family, Family):
        raise PredictiveError(f"family must come from pymc_predictive.families, not be {family!r}.")
    if family.event_ndim == law.event_ndim - law.joint_ndim and law.joint_ndim:
        family = Independent(family, law.joint_ndim)
    if family.event_ndim != law.event_ndim:
        raise PredictiveError(
            f"{family.name} describes {family.event_ndim} event dims, but {name!r} has "
            f"{law.event_ndim}. Name the dims to predict jointly in event_dims."
        )
    if not _fits(source, family):
        raise PredictiveError(
            f"The support of {family!r} does not fit {name!r}, which is {law.name}. "
            + _advice(source)
        )
    return family


def _advice(source: Ensemble) -> str:
    own = source.law.event_ndim - source.law.joint_ndim
    candidates = [getattr(families, name) for name in families.__all__]
    names = [
        cls.__name__ + "".join(f"({name}=...)" for name in cls.structural)
        for cls in candidates
        if hasattr(cls, "domains") and cls.event_ndim == own and _fits(source, cls())
    ]
    if not own and _fits(source, families.Polynomial(1)):
        names.append("Polynomial(degree=...)")
    if not names:
        return "No family fits its support, so use the mixture."
    return f"Pass family= one of pymc_predictive.families that fits: {', '.join(names)}."


def _fits(source: Ensemble, family: Family, rows: Rows = None) -> bool:
    """Whether every outcome of the source is one that the family allows."""
    law = source.law
    if family.discrete != law.discrete:
        return False
    if family.support == "interval":
        return not law.atoms
    if family.support == "real vector" or family.support == "real":
        return True
    if law.event_ndim > law.joint_ndim:
        return family.support == (law.family.support if law.family else "count vector")
    marginal = source.marginal
    rows = np.arange(min(marginal.size, _SAMPLED_ROWS)) if rows is None else rows
    lower, upper = ScalarView(marginal).bounds(rows)
    if family.support in ("bounded count", "category"):
        held = (
            family.fixed.get("n", np.inf)
            if "p" not in family.fixed or family.structural
            else family.fixed["p"].shape[-1] - 1
        )
        return bool(
            (lower >= 0).all() and np.isfinite(upper).all() and upper.max(initial=0) <= np.max(held)
        )
    least, greatest = family.bounds()
    return bool((lower >= least).all() and (upper <= greatest).all())


def project(source: Ensemble, target: Family, name: str, rows: Rows = None) -> Params:
    """The extended plugin's parameters at these flat rows."""
    if type(target) is not type(source.law.event_family) or source.law.joint_ndim:
        everywhere = (
            None if source.law.joint_ndim else np.arange(source.size) if rows is None else rows
        )
        if not _fits(source, target, everywhere):
            raise PredictiveError(f"At some rows, the support of {target!r} does not fit {name!r}.")
    params = source.project(target, rows)
    if params is None:
        params = _from_density(
            source, target, name, np.arange(source.size) if rows is None else rows
        )
    if not all(np.isfinite(x).all() for x in params.values()):
        raise _diverges(source, target, name)
    return params


def _diverges(source: Ensemble, target: Family, name: str) -> PredictiveError:
    return PredictiveError(
        f"{name!r} cannot be projected onto {target!r}: under {source.law.name} with these draws, "
        "a moment that the family matches is infinite or undefined. Use the mixture, or another "
        "family."
    )


def _from_density(source: Ensemble, target: Family, name: str, rows: np.ndarray) -> Params:
    """The projection of a likelihood that has no closed form for it."""
    law, count = source.law, len(rows)
    if isinstance(target, Independent):
        if fixed_by_row(target.base) and fixed_by_row(target):
            raise PredictiveError("With event_dims, fix parameters at one value for all rows.")
        joint = source.event_shape[: law.joint_ndim]
        flat = (rows[:, None] * int(np.prod(joint)) + np.arange(np.prod(joint))).ravel()
        params = project(source.marginal, target.base, name, flat)
        return {k: x.reshape(count, *joint, *x.shape[1:]) for k, x in params.items()}

    if isinstance(target, families.Polynomial):
        cut, eta, _ = cut_moments(source, target, rows)
        params = target.from_expectation(eta, **cut)
        if np.isnan(params["theta_0"]).any():
            raise beyond_polynomial(name, target.degree)
        return params

    family = restricted(target, source.shape, rows)
    structural = {}
    for key in set(family.structural) - set(family.fixed):
        if _is_known(law.params.get(key)):
            structural[key] = source.extremes([law.params[key]], rows)[0, :, 0]
    if law.event_ndim:
        return _of_vector(source, family, name, rows, structural)
    view = ScalarView(source)
    if family.from_moments(np.ones(count), np.ones(count), **structural) is not None:
        return family.from_moments(*moments(view, rows), **structural) or {}
    if family.support == "category":
        structural = {"p": np.ones(int(view.bounds(rows)[1].max()) + 1)}

    def statistic(at: np.ndarray, y: np.ndarray, logp: np.ndarray) -> np.ndarray:
        own = restricted(target, source.shape, at)
        return np.swapaxes(
            own.statistic(y.T, **(structural if family.support == "category" else {})), 0, 1
        )

    return family.from_expectation(expectation(view, rows, statistic)[0])


def cut_moments(
    source: Ensemble, family: families.Polynomial, rows: np.ndarray
) -> tuple[Params, np.ndarray, np.ndarray]:
    """Cut scalar laws to the family's interval.

    Returns the interval with the mass outside it, the mean of the family's statistic, and the
    entropy on the scale on which the interval is [-1, 1].
    """
    view = ScalarView(source)
    if family.interval is None:
        ends = quantile(view, rows, np.tile([_CUT_MASS, 1 - _CUT_MASS], (len(rows), 1)))
    else:
        ends = np.tile(family.interval, (len(rows), 1))
    by_row = np.empty((source.size, 2, 1))
    by_row[rows, :, 0] = ends

    def terms(at: np.ndarray, y: np.ndarray, logp: np.ndarray) -> np.ndarray:
        lower, upper = by_row[at, 0], by_row[at, 1]
        inside = (y >= lower) & (y <= upper)
        within = np.dstack([inside, -logp, family.statistic(y, lower=lower, upper=upper)])
        return np.dstack([~inside, np.where(inside[..., None], within, 0.0)])

    found = expectation(view, rows, terms, breaks=ends, atol=1e-14)[0]
    outside, inside, surprise = found[:, :3].T
    if (inside < _CUT_MASS).any():
        raise PredictiveError(
            f"At some rows, almost no mass lies within the bounds of {family!r}. Move them, or "
            "leave them out to give each row its own."
        )
    entropy = surprise / inside + np.log(inside * 2 / (ends[:, 1] - ends[:, 0]))
    cut = {"lower": ends[:, 0], "upper": ends[:, 1], "mass_outside": outside}
    return cut, found[:, 3:] / inside[:, None], entropy


def beyond_polynomial(name: str, degree: int) -> PredictiveError:
    """The refusal of a degree that cannot be fitted."""
    return PredictiveError(
        f"{name!r} has no accurate Polynomial of degree {degree}, since at some rows its mass "
        "fills too little of the interval. Give narrower bounds or a lower degree."
    )


def _of_vector(
    source: Ensemble, family: Family, name: str, rows: np.ndarray, structural: Params
) -> Params:
    law = source.law
    mean: Array
    var: Array
    cov: Array
    mean, var, cov = map(law.formula, ("mean", "var", "cov"))
    found = source.moments(rows)
    if found is not None and not np.isfinite(found[1]).all():
        raise _diverges(source, family, name)
    params = None if found is None else family.from_moments(*found, **structural)
    if params is None and mean is not None and (law.joint_ndim or cov is not None):
        # A normal law with the same first two moments has the same projection.
        twin = (
            (families.Normal(), {"mu": mean, "sigma": np.sqrt(var)})
            if law.joint_ndim
            else (families.MvNormal(), {"mu": mean, "cov": cov})
        )
        normal = replace(law, family=twin[0], params=twin[1], formulas={})
        params = replace(source, law=normal).project(family, rows)
    if params is None:
        raise PredictiveError(
            f"The moments that {family.name} matches have no closed form under {law.name}, so "
            f"{name!r} cannot be projected onto it. Use the mixture, or a family of scalars."
        )
    return params


def member(source: Ensemble, target: Family, name: str) -> Ensemble:
    """The extended plugin at all rows."""
    if source.size:
        flat = project(source, target, name)
    else:
        flat = {k: np.empty((0, *[1] * core)) for k, core in target.core_ndims.items()}
    params = {k: x.reshape(source.shape + x.shape[1:]) for k, x in flat.items()}
    return Ensemble.of_member(target, params, source.event_shape)
