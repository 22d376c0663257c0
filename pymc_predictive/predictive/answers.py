"""A state's labelled answers, computed now."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.low_rank_normal import LowRankNormal
from pymc_predictive.predictive import queries
from pymc_predictive.predictive.queries import naming
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.values import labelled, query


def by_coordinate(state: State, array: np.ndarray, *last: str, **labels: pd.Index) -> xr.DataArray:
    """Label an array with the outcome's shape, and then some further dims, which will lead."""
    pmap = state.pmap
    return labelled(array, (*pmap.dims, *last), state.labels | labels, pmap.var_name, pmap.order)


def by_level(state: State, found: np.ndarray, levels: np.ndarray) -> xr.DataArray:
    """Label a result for each coordinate and probability."""
    found = found.reshape(state.ensemble.lengths + levels.shape)
    if not levels.ndim:
        return by_coordinate(state, found)
    return by_coordinate(state, found, "quantile", quantile=pd.Index(levels))


def logp(state: State, value: Any) -> xr.DataArray:
    """The log density."""
    name = state.pmap.var_name
    with naming(name):
        asked = query(state, value)
        return asked.label(queries.logp(state.ensemble, asked.value, asked.rows), name)


def tail(state: State, value: Any, *, upper: bool, log: bool) -> xr.DataArray:
    """A tail probability."""
    name = state.pmap.var_name
    with naming(name):
        asked = query(state, value)
        found = queries.log_tail(state.ensemble, asked.value, asked.rows, upper)
    return asked.label(found if log else np.exp(found), name)


def quantile(state: State, levels: np.ndarray) -> xr.DataArray:
    """The quantiles of each coordinate."""
    with naming(state.pmap.var_name):
        return by_level(state, queries.quantile(state.ensemble, levels.ravel()), levels)


def moment(state: State, _: None, *, which: int) -> xr.DataArray:
    """The mean (0) or the variance (1) of each coordinate."""
    with naming(state.pmap.var_name):
        return by_coordinate(state, state.moments[which].copy())


def params(state: State) -> xr.Dataset:
    """A single member's parameters."""
    law, pmap = state.ensemble.law, state.pmap
    if len(state.ensemble.draws) > 1 or state.ensemble.integrates or not law.params:
        raise PredictiveError(
            f"This {state.kind} of {pmap.var_name!r} is not one member of a family with named "
            "parameters. Use extended_plugin for that, or `point` for a plugin's latent values."
        )
    arrays = state.parameters()
    if isinstance(law.family, LowRankNormal):
        arrays = {"mu": arrays["mu"], "cov": law.family.covariance(**arrays).matrix()}
    outer, labels, found = law.batch_ndim + law.joint_ndim, dict(state.labels), {}
    for name, x in arrays.items():
        own = pmap.dims[outer] if pmap.dims[outer:] else f"{name}_dim_0"
        if own in labels:
            labels[f"{own}_bis"] = labels[own]
        dims = (*pmap.dims[:outer], own, f"{own}_bis")[: x.ndim]
        found[name] = labelled(x, dims, labels, name, dims if x.ndim > outer else pmap.order)
    return xr.Dataset(found)


def point(state: State) -> xr.Dataset:
    """A single draw's latent values."""
    if state.kind not in ("plugin", "truth"):
        raise PredictiveError(f"Only a plugin or a truth sits at a point; this is {state.kind}.")
    found = {}
    for name, x in state.draws.values.items():
        dims = [dim or f"{name}_dim_{k}" for k, dim in enumerate(state.pmap.variable_dims[name])]
        found[name] = labelled(x[..., 0].copy(), dims, state.pmap.coords, name)
    return xr.Dataset(found)
