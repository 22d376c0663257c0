"""Refuse a trace and a model that disagree about what the intercept means.

Bambi samples the intercept at the mean of the predictors, and ``Model.fit`` then moves it to zero.
This module does not import Bambi.
"""

import sys
from typing import Any

import numpy as np

from pymc_predictive.bridge.bambi import ROWS
from pymc_predictive.bridge.trace import group, posterior_of
from pymc_predictive.errors import PredictiveError


def is_bambi_model(model: Any) -> bool:
    """Whether this is a ``bambi.Model``, which cannot exist before Bambi is imported."""
    return isinstance(model, getattr(sys.modules.get("bambi"), "Model", ()))


def _is_as_sampled(trace: Any) -> bool:
    """Whether the draws come straight from a sampler, without passing through ``Model.fit``."""
    posterior = posterior_of(trace)
    return posterior.attrs.get("modeling_interface") != "bambi" and (
        "inference_library" in posterior.attrs or ROWS in posterior.dims
    )


def check_not_backend(model: Any, trace: Any) -> None:
    """Refuse Bambi's inner PyMC model, unless the trace was sampled directly from it."""
    if ROWS in model.coords and not model.data_vars and not _is_as_sampled(trace):
        raise PredictiveError(
            "This is the PyMC model inside a Bambi model. Bambi rewrites the intercept in its "
            "traces, so the two together give wrong means. Pass the Bambi model itself: "
            "pp.mixture(idata, bambi_model), not bambi_model.backend.model."
        )


def check_fitted_by_bambi(trace: Any) -> None:
    """Refuse draws whose intercept is still that of the centred predictors."""
    if _is_as_sampled(trace):
        raise PredictiveError(
            "These draws come straight from PyMC (from pm.sample, or from a variational fit), so "
            "their intercept is that of Bambi's centred predictors. Use a trace that "
            "bambi_model.fit() returns, or fit a model made with center_predictors=False."
        )


def check_outcomes(trace: Any, name: str, values: np.ndarray) -> None:
    """Refuse a trace of other data, for which scales, knots and levels were different."""
    recorded = group(trace, "observed_data")
    if recorded is None or name not in recorded:
        return
    if recorded[name].shape != values.shape or not np.allclose(recorded[name], values):
        raise PredictiveError(
            f"The trace was fitted to other values of {name!r} than the Bambi model holds. Pass "
            "the model that was fitted, and give new data to Predictive.at."
        )
