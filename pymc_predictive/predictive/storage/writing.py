"""Write a predictive to a file."""

import json
from dataclasses import replace
from os import PathLike

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.queries import naming
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.storage import netcdf
from pymc_predictive.predictive.storage.document import Arrays, Json
from pymc_predictive.predictive.storage.loading import decode
from pymc_predictive.predictive.storage.pairing import describe_model, holds_latents
from pymc_predictive.predictive.storage.portability import bound_to_rows, portable
from pymc_predictive.predictive.storage.states import encode_map, encode_state
from pymc_predictive.predictive.storage.withholding import shareable, stored_placement

_MODES = ("portable", "rows", "model")
_OF_OBSERVATIONS = ("harmonic", "sparse")


def write(state: State, path: str | PathLike[str], *, data: bool, mode: str) -> None:
    """Implement `Predictive.to_netcdf`."""
    if mode not in _MODES:
        raise PredictiveError(f"mode must be one of {list(_MODES)}, not {mode!r}.")
    if not data and (mode == "rows" or state.pmap.bound):
        raise PredictiveError(
            "A predictive that is bound to its rows needs their data. Leave out data=False, or use "
            "another mode."
        )
    if not data and state.kind in _OF_OBSERVATIONS:
        raise PredictiveError(
            f"A {state.kind} predictive has the observations as its parameters, so data=False "
            "cannot leave them out."
        )
    arrays = Arrays()
    with naming(state.pmap.var_name):
        # A summary of the draws has no use for the model, and is always portable.
        if mode == "model" and holds_latents(state):
            header = _for_model(state, data, arrays)
        else:
            own = bound_to_rows(state) if mode == "rows" else portable(state)
            header = _self_contained(shareable(own, data), arrays)
        netcdf.replace_file(path, netcdf.image(header, arrays))


def _for_model(state: State, data: bool, arrays: Arrays) -> Json:
    model = describe_model(state, data, arrays)
    placed = replace(state, placement=stored_placement(state, data))
    return {"state": encode_state(placed, arrays), "map": None, "model": model}


def _self_contained(state: State, arrays: Arrays) -> Json:
    header = {
        "state": encode_state(state, arrays),
        "map": encode_map(state.pmap, arrays),
        "model": None,
    }
    # A file that would be refused is better refused now than where it is deployed.
    try:
        decode(json.loads(json.dumps(header)), arrays, None)
    except PredictiveError as error:
        raise PredictiveError(
            f'Its file would not load. {error} Try it at fewer rows, or with mode="model".'
        ) from error
    return header
