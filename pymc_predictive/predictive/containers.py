"""Turn new data, as users hold it, into clean arrays laid out as in training."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.parameter_map import ParameterMap, full_name


def as_floats(value: Any, what: str) -> np.ndarray:
    """Numbers as float64, with NaN for the missing ones; no copy is made if none is needed."""
    try:
        if isinstance(
            value, pd.Series | pd.DataFrame | pd.Index | pd.api.extensions.ExtensionArray
        ):
            kinds = [x.kind for x in (value.dtypes if value.ndim == 2 else [value.dtype])]
            if {"M", "m"}.isdisjoint(kinds):
                return value.to_numpy(dtype=float, na_value=np.nan)
        array = np.asanyarray(value)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it has dtype {array.dtype}")
        return np.ma.filled(array.astype(float, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise PredictiveError(
            f"{what} must hold numbers ({error}). Give groups as integer codes, with their labels "
            "in coords."
        ) from None


def clean_coords(pmap: ParameterMap, coords: Mapping[str, Any] | None) -> dict[str, pd.Index]:
    """New labels as indexes."""
    known = [*dict.fromkeys([*pmap.dims, *pmap.coords])]
    if coords is not None and not hasattr(coords, "items"):
        raise PredictiveError(f"coords must map dims to labels, but is a {type(coords).__name__}.")
    cleaned = {}
    for dim, labels in (coords or {}).items():
        if dim not in known:
            raise PredictiveError(
                f"{pmap.var_name!r} does not depend on labels along {dim!r}. Its dims are {known}."
            )
        if np.ndim(labels) == 0 and not isinstance(labels, range):
            raise PredictiveError(f"The coords of {dim!r} must be a sequence of labels.")
        labels = labels.values if isinstance(labels, xr.DataArray) else labels
        cleaned[dim] = pd.Index(labels, copy=True)
    return cleaned


def clean_data(
    pmap: ParameterMap, data: Any, coords: Mapping[str, pd.Index]
) -> tuple[dict[str, np.ndarray], dict[str, pd.Index]]:
    """Private float copies of the containers, and any row labels that came with them."""
    if not hasattr(data, "items"):
        raise PredictiveError(
            f"New data must map container names to values, as in pm.set_data, but it is a "
            f"{type(data).__name__}. The containers are {list(pmap.data)}."
        )
    row_labels: dict[Any, pd.Index] = {}
    cleaned, dummies = {}, []
    for given, value in data.items():
        key = getattr(given, "name", given)
        name = full_name(pmap.aliases.get(key, key), [*pmap.data, *pmap.ignored])
        if name in pmap.ignored:
            dummies.append(name)
            continue
        if name not in pmap.data:
            raise PredictiveError(
                f"{pmap.var_name!r} does not depend on a container named {key!r}, except perhaps "
                "through a statistic of the training rows, which is fitted. "
                + (f"It reads {list(pmap.data)}." if pmap.data else "It reads no pm.Data at all.")
            )
        array = np.array(
            as_floats(_by_name(pmap, name, value, row_labels | dict(coords)), repr(name)), order="C"
        )
        _check(pmap, name, array)
        array.flags.writeable = False
        cleaned[name] = array
        if isinstance(value, xr.DataArray) and name in pmap.row_axes:
            dim = pmap.variable_dims[name][pmap.row_axes[name]]
            if dim in value.indexes and dim in pmap.dims:
                row_labels.setdefault(dim, value.indexes[dim])
    if dummies and not cleaned:
        raise PredictiveError(
            f"{pmap.var_name!r} does not depend on the values in {dummies}. Give outcomes to logp "
            "or cdf, and covariates to at."
        )
    return cleaned, row_labels


def _by_name(pmap: ParameterMap, name: str, value: Any, coords: Mapping[str, pd.Index]) -> Any:
    """Order labelled axes as the model does. Only a DataArray's rows go by label."""
    dims = pmap.variable_dims[name]
    if np.ndim(value) != len(dims) if hasattr(value, "ndim") else True:
        return value
    if isinstance(value, xr.DataArray):
        spare = [dim for dim in value.dims if dim not in dims]
        value = value.transpose(*(dim if dim in value.dims else spare.pop(0) for dim in dims))
        indexes = [value.indexes.get(dim) for dim in value.dims]
    else:
        indexes = [None if isinstance(x, pd.RangeIndex) else x for x in getattr(value, "axes", [])]
    for axis, (dim, given) in enumerate(zip(dims, indexes, strict=False)):
        is_rows = axis == pmap.row_axes.get(name) and dim in pmap.dims
        wanted = coords.get(dim or "", None if is_rows else pmap.coords.get(dim or ""))
        if given is None or wanted is None or given.equals(wanted):
            continue
        if is_rows and not (isinstance(value, xr.DataArray) and wanted.is_unique):
            continue
        positions = given.get_indexer(wanted) if given.is_unique else np.array([-1])
        if (positions >= 0).all():
            value = (
                value[(slice(None),) * axis + (positions,)]
                if isinstance(value, xr.DataArray)
                else value.take(positions, axis)
            )
        elif is_rows or (given.dtype.kind not in "iu" and wanted.dtype.kind not in "iu"):
            raise PredictiveError(
                f"{name!r} needs each of the labels {wanted[:20].tolist()} once along {dim!r}, but "
                f"has {given[:20].tolist()}."
            )
    return value


def _check(pmap: ParameterMap, name: str, array: np.ndarray) -> None:
    training = pmap.data[name]
    if array.ndim != training.ndim:
        raise PredictiveError(
            f"{name!r} has shape {array.shape}, but needs {training.ndim} dims as in training, "
            f"where its shape was {training.shape}. A single row keeps its row axis."
        )
    # A sum is the quickest way to see that everything is finite.
    with np.errstate(all="ignore"):
        if np.isfinite(array.sum()):
            return
    bad = np.isnan(array) if np.isinf(training).any() else ~np.isfinite(array)
    if bad.any() and not np.isnan(training).any():
        raise PredictiveError(
            f"{name!r} has {bad.sum()} missing or infinite values, the first at "
            f"{np.argwhere(bad)[0].tolist()}. Drop or impute those rows."
        )
