"""A PyMC model with the likelihood of a Bambi model, in the variables of its traces."""

from dataclasses import dataclass
from typing import Any

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
from bambi.families.univariate import BinomialBaseFamily
from bambi.model_components import DistributionalComponent
from bambi.utils import get_aliased_name

from pymc_predictive.bridge.bambi import ROWS
from pymc_predictive.bridge.bambi.design import Design
from pymc_predictive.bridge.bambi.pairing import check_fitted_by_bambi, check_outcomes
from pymc_predictive.bridge.bambi.predictor import Predictors, latent
from pymc_predictive.bridge.bambi.response import ORDINAL, check_supported, observe, observed_values
from pymc_predictive.errors import PredictiveError


@dataclass(frozen=True)
class Rebuilt:
    """What stands in for a Bambi model."""

    model: pm.Model
    design: Design
    refused_points: dict[str, str]
    """The plugin points that this model would put elsewhere than Bambi's, each with the cause."""


def rebuild(spec: bmb.Model, trace: Any) -> Rebuilt:
    """Read a Bambi model, built or not, and check that the trace, if any, belongs to it."""
    response, components = _parts(spec)
    check_supported(spec.family, response)
    regressed = {k: x for k, x in components.items() if isinstance(x, DistributionalComponent)}
    if trace is not None:
        check_outcomes(trace, get_aliased_name(response), observed_values(response))
        if spec.center_predictors and any(
            x.intercept_term and x.common_terms for x in regressed.values()
        ):
            check_fitted_by_bambi(trace)
    training = pd.DataFrame(
        {
            name: column.reset_index(drop=True)
            for component in regressed.values()
            for name, column in component.design.data.items()
        }
    )
    with pm.Model(coords={ROWS: range(len(training))}, model=None) as model:
        writer = Predictors(spec, response, training)
        predictors = {name: writer.linear(x) for name, x in regressed.items()}
        constants = {
            name: _constant(x, spec.family, response)
            for name, x in components.items()
            if name not in regressed
        }
        if isinstance(spec.family, BinomialBaseFamily):
            constants["n"] = writer.trials(response)
        observe(spec.family, response, predictors, constants)
    _check_potentials(spec, model)
    refused = {"map": "Bambi's priors are on centred and standardised variables"}
    if response.is_censored or response.is_truncated:
        refused["mle"] = "the predictive is that of the outcome before censoring or truncation"
    return Rebuilt(model, writer.design(), refused)


def _parts(spec: bmb.Model) -> tuple[Any, dict[str, Any]]:
    """The response term and the likelihood's parameters, which later Bambi has renamed."""
    if hasattr(spec, "response_term"):
        return spec.response_term, spec.parameters
    return spec.response_component.term, spec.components


def _constant(component: Any, family: Any, response: Any) -> Any:
    """A parameter that has no formula."""
    name, prior = get_aliased_name(component), component.prior
    if not isinstance(prior, bmb.Prior):
        return np.float64(prior)
    dims = [f"{name}_dim"] if isinstance(family, ORDINAL) else []
    for dim in dims:
        pm.modelcontext(None).add_coord(dim, range(len(response.levels) - 1))
    return latent(name, prior, dims, prior.args)


def _check_potentials(spec: bmb.Model, model: pm.Model) -> None:
    """Draws already reflect a potential on shared parameters, but new rows and groups do not."""
    shared = {
        rv.name
        for rv in model.free_RVs
        if not any(x.endswith("__factor_dim") for x in model.named_vars_to_dims.get(rv.name, ()))
    }
    for names, _ in spec.potentials or ():
        if others := [str(name) for name in np.atleast_1d(names) if name not in shared]:
            raise PredictiveError(
                f"A potential reads {others}, so it may change the likelihood or the population of "
                f"groups. Potentials are supported on {sorted(shared)} only."
            )
