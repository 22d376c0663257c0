"""Which PyMC distributions have a family, and how their parameters translate.

PyMC's operations do not always hold the parameters that users give: Gamma's holds a scale.
"""

from collections.abc import Callable
from typing import Any

import pymc as pm

from pymc_predictive import families
from pymc_predictive.families.base import Family, Params
from pymc_predictive.program import build
from pymc_predictive.program.node import Node
from pymc_predictive.program.simplify import scalar


def _core(x: Node) -> Node:
    return build.unpad(build.unfill(x)[0])


def _negative_binomial(n: Node, p: Node) -> Params:
    # PyMC stores p = alpha / (mu + alpha), from which a small mu cannot be recovered accurately.
    core = _core(p)
    if core.op == "divide" and core.inputs[1].op == "add" and core.inputs[0] is _core(n):
        mu, alpha = core.inputs[1].inputs
        if alpha is _core(n):
            return {"mu": build.pad(mu, p.ndim), "alpha": n}
    return {"mu": n * ((1 - p) / p), "alpha": n}


_TABLE: list[tuple[Any, type[Family], Callable[..., Params | None] | None]] = [
    (pm.Normal, families.Normal, None),
    (pm.LogNormal, families.LogNormal, None),
    (pm.HalfNormal, families.HalfNormal, lambda loc, s: {"sigma": s} if scalar(loc) == 0 else None),
    (pm.Exponential, families.Exponential, lambda scale: {"lam": 1 / scale}),
    (pm.Gamma, families.Gamma, lambda alpha, scale: {"alpha": alpha, "beta": 1 / scale}),
    (pm.InverseGamma, families.InverseGamma, None),
    (pm.Beta, families.Beta, None),
    (pm.VonMises, families.VonMises, None),
    (pm.Wald, families.Wald, lambda mu, lam, a: {"mu": mu, "lam": lam} if scalar(a) == 0 else None),
    (pm.Poisson, families.Poisson, None),
    (pm.Bernoulli, families.Bernoulli, None),
    (pm.Binomial, families.Binomial, None),
    (pm.Geometric, families.Geometric, None),
    (pm.NegativeBinomial, families.NegativeBinomial, _negative_binomial),
    (pm.Categorical, families.Categorical, None),
    (pm.Multinomial, families.Multinomial, None),
    (pm.Dirichlet, families.Dirichlet, None),
    (pm.MvNormal, families.MvNormal, None),
]
"""A distribution, its family, and the parameters' translation where it is not by position."""


def recognise(op: Any, params: list[Node]) -> tuple[Family, Params] | None:
    """The family and its parameters, for an operation that has one."""
    for distribution, cls, translate in _TABLE:
        if isinstance(op, distribution):
            family = cls()
            named = (
                translate(*params)
                if translate
                else dict(zip(family.core_ndims, params, strict=True))
            )
            return None if named is None else (family, named)
    return None


def has_family(op: Any) -> bool:
    """Whether ``recognise`` may know this operation."""
    return any(isinstance(op, row[0]) for row in _TABLE)


def distribution_of(family: Family) -> Any:
    """The PyMC distribution that takes this family's parameters, or None."""
    return next((row[0] for row in _TABLE if type(family) is row[1]), None)
