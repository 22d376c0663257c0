"""Line outcome values up with a predictive's rows, and label what comes back."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.containers import as_floats
from pymc_predictive.predictive.state import State


def labelled(
    array: np.ndarray,
    dims: Sequence[Hashable],
    labels: Mapping[Any, pd.Index],
    name: str,
    order: Sequence[Hashable] = (),
) -> xr.DataArray:
    """A DataArray with whichever of the labels apply, and with the dims of ``order`` last."""
    wanted = [dim for dim in dims if dim not in order] + [dim for dim in order if dim in dims]
    array = np.transpose(array, [list(dims).index(dim) for dim in wanted])
    coords = xr.Coordinates()
    for dim in wanted:
        if dim in labels:
            index = labels[dim]
            nested = isinstance(index, pd.MultiIndex)
            own = (
                xr.Coordinates.from_pandas_multiindex(index, dim)
                if nested
                else xr.Coordinates({dim: index.rename(dim)})
            )
            coords = coords.assign(own) if coords else own
    # Without fastpath, xarray imports Dask and more to see what kind of array this is.
    return xr.DataArray(xr.Variable(wanted, array, fastpath=True), coords or None, name=name)


def positions_by_label(ours: pd.Index, theirs: pd.Index, dim: Hashable) -> np.ndarray | None:
    """Where each of their labels is among ours; None if they are the same."""
    if ours.equals(theirs):
        return None
    positions = ours.get_indexer(theirs) if ours.is_unique else np.full(len(theirs), -1)
    if (positions < 0).any():
        raise PredictiveError(
            f"The labels {theirs[positions < 0][:5].tolist()} along {dim!r} do not each name "
            "one row of the predictive. Give them to at(coords=...), or drop the labels to match "
            "by position."
        )
    return positions


@dataclass
class Query:
    """Outcome values as an ensemble takes them, and the way back to labelled results."""

    value: np.ndarray
    """(rows, *event, values)."""
    rows: np.ndarray | None
    sizes: dict[Hashable, int]
    """The result's dims: those of the rows, then those of the values."""
    labels: dict[Hashable, pd.Index]
    order: Sequence[Hashable]

    def label(self, result: np.ndarray, name: str) -> xr.DataArray:
        """Label a (rows, values) result."""
        shaped = result.reshape(tuple(self.sizes.values()))
        return labelled(shaped, list(self.sizes), self.labels, name, self.order)


def _name_axes(
    state: State, value: Any
) -> tuple[np.ndarray, list[Hashable], dict[Hashable, pd.Index]]:
    """The value's numbers, dims and labels. Plain arrays line up from the right."""
    order, event = state.pmap.order, state.event_dims
    array = as_floats(value, "The value")
    if isinstance(value, xr.DataArray) and set(event) <= set(value.dims):
        return (
            array,
            list(value.dims),
            {d: value.indexes[d] for d in value.dims if d in value.indexes},
        )
    extra = [f"value_dim_{k}" for k in range(array.ndim - len(order))]
    dims: list[Hashable] = [*extra, *order[max(len(order) - array.ndim, 0) :]]
    if isinstance(value, xr.DataArray) or not set(event) <= set(dims):
        raise PredictiveError(
            f"The value needs the event dims {event}, but has "
            f"{getattr(value, 'dims', None) or f'shape {array.shape}'}."
        )
    # A DataFrame's columns are matched by name if they are the model's own labels.
    if isinstance(value, pd.DataFrame) and (ours := state.labels.get(str(dims[1]))) is not None:
        if (
            len(ours) == value.shape[1]
            and value.columns.is_unique
            and ours.isin(value.columns).all()
        ):
            array = array[:, value.columns.get_indexer(ours)]
    return array, dims, {}


def query(state: State, value: Any) -> Query:
    """Broadcast values against the rows."""
    array, dims, given = _name_axes(state, value)
    ours = dict(zip(state.pmap.dims, state.source.lengths, strict=True))
    theirs = dict(zip(dims, array.shape, strict=True))
    labels: dict[Any, pd.Index] = dict(state.labels)
    labels |= given
    picks: dict[Hashable, np.ndarray] = {}
    for dim, n in ours.items():
        picked = (
            positions_by_label(state.labels[dim], given[dim], dim)
            if dim in given and dim in state.labels
            else None
        )
        m = theirs.get(dim, 1)
        if m != n and (dim in state.event_dims or (picked is None and 1 not in (m, n))):
            raise PredictiveError(
                f"The value has length {m} along {dim!r}, but the predictive has {n}. Give one "
                "value for each row, or add a leading axis to try several values at every row."
            )
        if picked is not None and dim in state.event_dims:
            array = array.take(np.argsort(picked), dims.index(dim))
        elif picked is not None:
            picks[dim] = picked
        elif m != n == 1:
            picks[dim] = np.zeros(m, int)
            if dim not in given:
                labels.pop(dim, None)
        elif m != n and dim not in state.labels:
            labels.pop(dim, None)

    sizes: dict[Hashable, int] = {
        dim: len(picks[dim]) if dim in picks else ours[dim] for dim in state.batch_dims
    }
    rows = None
    if picks:
        grid = np.ix_(*(picks.get(dim, np.arange(n)) for dim, n in sizes.items()))
        rows = np.ravel_multi_index(grid, state.source.shape).ravel()
    extra = {dim: n for dim, n in theirs.items() if dim not in ours}
    layout = [*ours, *extra]
    array = array.transpose([dims.index(dim) for dim in layout if dim in theirs])
    event = state.source.event_shape
    array = array.reshape(*(theirs.get(dim, 1) for dim in sizes), *event, prod(extra.values()))
    array = np.broadcast_to(array, (*sizes.values(), *array.shape[len(sizes) :]))
    flat = array.reshape(prod(sizes.values()), *array.shape[len(sizes) :])
    return Query(flat, rows, sizes | extra, labels, state.pmap.order)
