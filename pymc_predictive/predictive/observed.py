"""Observed outcomes: unlike the values of a query, they are never broadcast over the rows."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.containers import as_floats
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.values import Query, query


def observations(state: State, observed: Any) -> Query:
    """Line outcomes up with the rows. Results keep their order of dims, replicates included."""
    observed = _from_trace(observed, state.pmap.var_name)
    if isinstance(observed, xr.DataArray):
        dims, shape = list(observed.dims), observed.shape
    else:
        array = as_floats(observed, "observed")
        dims, shape = _dims_of(state, array.shape), array.shape
        if len(dims) > len(state.pmap.dims):
            observed = xr.DataArray(array, dims=dims)
    asked, sizes = query(state, observed), dict(zip(dims, shape, strict=True))
    if any(sizes.get(dim) != n for dim, n in asked.sizes.items()):
        raise _mismatch(state, f"sizes {sizes}")
    events: dict[Hashable, Any] = {
        dim: state.labels[dim] for dim in state.event_dims if dim in state.labels
    }
    return replace(asked, order=dims, labels={**asked.labels, **events})


def _from_trace(observed: Any, name: str) -> Any:
    if hasattr(observed, "observed_data"):
        observed = observed.observed_data
    if not isinstance(observed, xr.Dataset | xr.DataTree):
        return observed
    if name not in observed.data_vars:
        raise PredictiveError(f"observed has no variable {name!r}. Pass the outcomes themselves.")
    return observed[name]


def _dims_of(state: State, shape: tuple[int, ...]) -> list[Hashable]:
    """Name the axes of a plain array, as PyMC would those that the predictive dropped."""
    pmap = state.pmap
    sizes = dict(zip(pmap.dims, state.source.lengths, strict=True))
    # The model's own replicates may lie along any axis; further ones lead, as in NumPy.
    first = 0 if pmap.replicated else max(len(shape) - len(sizes), 0)
    fits = [
        dict(zip(axes, pmap.order, strict=True))
        for axes in combinations(range(first, len(shape)), len(sizes))
        if [shape[a] for a in axes] == [sizes[dim] for dim in pmap.order]
    ]
    if not fits:
        raise _mismatch(state, f"shape {shape}")
    if len(fits) > 1:
        raise PredictiveError(
            f"The shape {shape} of observed does not show which axes are {pmap.order} and which "
            "are replicates. Pass a DataArray with named dims."
        )
    spare = [f"{pmap.var_name}_dim_{axis}" for axis in range(len(shape))]
    return [
        fits[0].get(axis, f"replicate_{axis}" if name in sizes else name)
        for axis, name in enumerate(spare)
    ]


def _mismatch(state: State, found: str) -> PredictiveError:
    sizes = dict(zip(state.pmap.dims, state.source.lengths, strict=True))
    return PredictiveError(
        f"observed needs an outcome for each row of {sizes}, but has {found}. Move the predictive "
        "to the outcomes' rows with at(), and give a missing outcome as NaN."
    )


def flat_rows(asked: Query) -> np.ndarray:
    """The ensemble's row for each row of a query."""
    return np.arange(len(asked.value)) if asked.rows is None else asked.rows
