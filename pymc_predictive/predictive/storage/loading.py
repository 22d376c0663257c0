"""Open a stored predictive."""

from functools import partial
from os import PathLike, fspath
from typing import Any

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.core import Predictive
from pymc_predictive.predictive.placement import awaited
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.storage import netcdf
from pymc_predictive.predictive.storage.document import Arrays, Json, expect
from pymc_predictive.predictive.storage.pairing import check_model, map_from_model
from pymc_predictive.predictive.storage.states import decode_map, decode_state
from pymc_predictive.predictive.storage.vetting import check_names, vet

_HEADER = {"state": dict, "map": {dict, None}, "model": {dict, None}}


def from_netcdf(path: str | PathLike[str], model: Any = None) -> Predictive:
    """Open a predictive that `Predictive.to_netcdf` wrote.

    The file holds no code: its program is a list of array operations from a fixed allow-list, and
    is checked before it runs. Without ``model``, PyMC is not imported.

    Parameters
    ----------
    path : str or path
        The file. It is read whole and closed.
    model : pymc.Model or bambi.Model, optional
        Needed for a file saved with ``mode="model"``, where it must hold the training data. A model
        that does not match the file is refused. The model in context is never used.

    Returns
    -------
    Predictive

    Raises
    ------
    PredictiveError
        If the file is truncated, damaged, foreign, of a newer format or past the format's limits.

    Examples
    --------
    >>> import tempfile
    >>> with pm.Model():
    ...     _ = pm.Poisson("y", pm.HalfFlat("rate") * pm.Data("hours", [8.0]), observed=[3])
    ...     mix = pp.mixture(xr.Dataset({"rate": ("draw", [0.25, 0.75])}))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mix.to_netcdf(f"{folder}/y.nc", data=False)
    ...     loaded = pp.from_netcdf(f"{folder}/y.nc")
    >>> loaded.at({"hours": [2.0, 40.0]}).mean().values
    array([ 1., 20.])
    """
    with open(fspath(path), "rb") as stream:
        try:
            return Predictive(decode(*netcdf.parse(stream), model))
        except PredictiveError as error:
            raise PredictiveError(f"Cannot load {fspath(path)!r}. {error}") from error.__cause__
        except Exception as error:
            # HDF5, JSON, pandas and NumPy each have their own ways to reject what a file holds.
            raise PredictiveError(
                f"Cannot load {fspath(path)!r}. It is damaged or malformed ({error!r}). Copy or "
                "save it again."
            ) from error


def decode(header: Json, arrays: Arrays, model: Any) -> State:
    """The state that a header describes, after every check."""
    expect(header, _HEADER, "the header")
    with np.errstate(all="ignore"):
        if header["map"] is None:
            reread = partial(map_from_model, model, header["model"], arrays)
            state = decode_state(header["state"], arrays, reread)
            check_names(state)
            return (
                state if awaited(state.pmap, state.pmap.law, state.placement) else state.checked()
            )
        state = decode_state(header["state"], arrays, lambda _: decode_map(header["map"], arrays))
        vet(state)
        if model is not None:
            check_model(model, state)
    return state
