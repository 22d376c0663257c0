"""Checks of what users pass in, and the labels that come with it."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.containers import as_floats

# The square of a ratio of two inputs then stays finite.
_LARGEST = 1e75


class Labels(NamedTuple):
    """The names that a predictive gives its outcome."""

    name: str
    dims: tuple[str, ...]
    coords: Mapping[str, pd.Index]

    @classmethod
    def of_rows(cls, value: Any) -> "Labels":
        """Those of an array's first axis. A dim that is only numbered matches any other in KL."""
        index, name = labels_along(value, 0), None
        if isinstance(value, xr.DataArray):
            name = None if value.dims[0] == "dim_0" else value.dims[0]
        elif index is not None:
            name = index.name
        dim = "y_dim_0" if name is None else str(name)
        return cls("y", (dim,), {} if index is None else {dim: index})


def labels_along(value: Any, axis: int) -> pd.Index | None:
    """The labels of an axis, if it has any."""
    if isinstance(value, xr.DataArray):
        return value.indexes.get(value.dims[axis])
    return value.axes[axis] if isinstance(value, pd.Series | pd.DataFrame) else None


def require_same_order(vector: Any, other: Any, axis: int, names: str) -> None:
    """Entries are paired by position, which is wrong if the same labels come in two orders."""
    ours, theirs = labels_along(vector, 0), labels_along(other, axis)
    if ours is None or theirs is None or ours.equals(theirs):
        return
    if ours.isin(theirs).all() and theirs.isin(ours).all():
        raise PredictiveError(f"{names} have their labels in different orders. Reindex one.")


def finite_array(value: Any, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """Finite floats of this shape, in which None stands for any positive length."""
    array = as_floats(value, name)
    if (
        array.ndim != len(shape)
        or not array.size
        or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True))
    ):
        wanted = str(shape).replace("None", "any") if shape else "of a single number"
        raise PredictiveError(f"{name} must have the shape {wanted}, but has {array.shape}.")
    flat = array.ravel("K")
    with np.errstate(all="ignore"):
        if not flat @ flat < _LARGEST**2:
            raise PredictiveError(
                f"{name} has values that are missing, infinite or of order {_LARGEST}. Drop those "
                "entries, or change the units."
            )
    return array


def positive(value: Any, name: str) -> float:
    """One positive number."""
    number = float(finite_array(value, name, ()))
    if number < 1 / _LARGEST:
        raise PredictiveError(f"{name} must be positive (from {1 / _LARGEST:g}), but is {value!r}.")
    return number


def whole(value: Any, name: str, least: int) -> int:
    """A count."""
    if not isinstance(value, Integral) or int(value) < least:
        raise PredictiveError(f"{name} must be a whole number from {least} up, but is {value!r}.")
    return int(value)


def require_choice(value: Any, name: str, choices: Collection[str]) -> None:
    """Refuse anything but one of these names."""
    if not isinstance(value, str) or value not in choices:
        raise PredictiveError(f"{name} must be one of {list(choices)}, not {value!r}.")
