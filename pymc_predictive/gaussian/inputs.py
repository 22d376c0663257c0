"""Checks of what users pass in, and the labels that come with it."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.containers import as_floats


class Labels(NamedTuple):
    """The names that a predictive gives its outcome."""

    name: str
    dims: tuple[str, ...]
    coords: Mapping[str, pd.Index]

    @classmethod
    def of_rows(cls, value: Any) -> "Labels":
        """Those of an array's first axis. A dim that is only numbered matches any other in KL."""
        dim, index = "y_dim_0", None
        if isinstance(value, xr.DataArray):
            index = value.indexes.get(value.dims[0])
            dim = dim if value.dims[0] == "dim_0" else str(value.dims[0])
        elif isinstance(value, pd.Series | pd.DataFrame):
            index = value.index
            dim = dim if index.name is None else str(index.name)
        return cls("y", (dim,), {} if index is None else {dim: index})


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
        if not np.isfinite(flat @ flat):
            raise PredictiveError(
                f"{name} has values that are missing, infinite or too large to square. Drop those "
                "entries, or change the units."
            )
    return array


def positive(value: Any, name: str) -> float:
    """One positive number, whose square is positive too."""
    number = float(finite_array(value, name, ()))
    if number <= 0 or not number * number:
        raise PredictiveError(f"{name} must be positive, but is {value!r}.")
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
