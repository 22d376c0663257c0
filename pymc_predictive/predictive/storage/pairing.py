"""What a file records of its model, and the check of a model that is given at load."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.constructors import read
from pymc_predictive.predictive.placement import group_dims
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.storage import fingerprint
from pymc_predictive.predictive.storage.document import Arrays, Json, expect
from pymc_predictive.predictive.storage.fingerprint import mismatch
from pymc_predictive.predictive.storage.states import decode_coords, encode_coords
from pymc_predictive.predictive.storage.withholding import covariates, withhold
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.parameter_map import ParameterMap

_SUMS = {str: (float, float)}
_MODEL = {
    "var_name": str, "dims": [str], "joint_dims": [str], "containers": {str: int},
    "groups": {str: object}, "no_population": {str: str}, "data": _SUMS, "law": _SUMS,
    "probes": object, "awaits_rows": bool,
}  # fmt: skip


def holds_latents(state: State) -> bool:
    """Whether the draws are of the model's own variables, and not a summary of them."""
    if state.target is None:
        return state.kind in ("mixture", "plugin", "truth")
    return "moments_only" not in state.notes


def _interface(pmap: ParameterMap, arrays: Arrays) -> Json:
    law = pmap.law
    return {
        "var_name": pmap.var_name,
        "dims": list(pmap.dims),
        "joint_dims": list(pmap.dims[law.batch_ndim :][: law.joint_ndim]),
        "containers": {name: x.ndim for name, x in pmap.data.items()},
        "groups": encode_coords({dim: pmap.coords[dim] for dim in group_dims(pmap)}, arrays),
        "no_population": {k: x for k, x in pmap.populations.items() if isinstance(x, str)},
    }


def describe_model(state: State, data: bool, arrays: Arrays) -> Json:
    """What it takes to read the model again, and to know it for the same one."""
    pmap = state.pmap
    if pmap.withheld or pmap.bound:
        raise PredictiveError(
            f"This predictive of {pmap.var_name!r} came from a file without its training rows, "
            'which mode="model" needs to recognise the model. Save the original instead.'
        )
    probes = fingerprint.probes(pmap, state.draws)
    return _interface(pmap, arrays) | {
        "data": fingerprint.data_sums(pmap),
        "law": fingerprint.law_sums(pmap, state.draws, probes),
        "probes": None if probes is None else arrays.put(probes, "probes"),
        "awaits_rows": not data,
    }


def _reread(model: Any, record: Json, arrays: Arrays, draws: Draws) -> ParameterMap:
    """The model's map, if it takes these draws and has the recorded names and groups."""

    def own(names: Collection[str]) -> Draws:
        if missing := [name for name in names if name not in draws.values]:
            raise PredictiveError(f"it needs the latent variables {missing}")
        for name in names:
            shapes = zip(reading.graph.expected_shape(name), draws.values[name].shape, strict=False)
            if any(wanted not in (None, n) for wanted, n in shapes):
                raise PredictiveError(f"{name!r} has another shape")
        return draws

    reading = read(None, model, record["var_name"], record["joint_dims"])
    try:
        pmap = reading.state("mixture", list(draws.values), own).pmap
    except PredictiveError as error:
        raise mismatch(str(error).rstrip(".")) from error
    pmap = replace(pmap, populations={**pmap.populations, **record["no_population"]})
    _check_interface(pmap, record, arrays)
    return pmap


def _check_interface(pmap: ParameterMap, record: Json, arrays: Arrays) -> None:
    if list(pmap.dims) != record["dims"]:
        raise mismatch(f"{pmap.var_name!r} has the dims {list(pmap.dims)}, not {record['dims']}")
    if (ranks := {name: x.ndim for name, x in pmap.data.items()}) != record["containers"]:
        raise mismatch(f"its containers have the ranks {ranks}, not {record['containers']}")
    for dim, labels in decode_coords(record["groups"], arrays).items():
        if dim not in pmap.coords or not labels.equals(pmap.coords[dim]):
            raise mismatch(f"it has other labels along {dim!r}")


def map_from_model(model: Any, record: Json, arrays: Arrays, draws: Draws) -> ParameterMap:
    """The map of a file that holds none, read from the model that `describe_model` recorded."""
    expect(record, _MODEL, "the model's description")
    if model is None:
        raise PredictiveError(
            'It was saved with mode="model", so it needs the model of '
            f"{record['var_name']!r}: from_netcdf(path, model=...)."
        )
    pmap = _reread(model, record, arrays, draws)
    probes = None if record["probes"] is None else arrays.get(record["probes"], "float")
    fingerprint.check_data(pmap, record["data"])
    fingerprint.check_law(pmap, draws, probes, record["law"])
    return withhold(pmap, covariates(pmap)) if record["awaits_rows"] else pmap


def check_model(model: Any, state: State) -> None:
    """Refuse a model that is not the one behind a self-contained file."""
    pmap, arrays = state.pmap, Arrays()
    if pmap.bound:
        raise PredictiveError(
            'It was saved with mode="rows", and has no use for a model. Leave out `model`.'
        )
    record = _interface(pmap, arrays)
    if not holds_latents(state):
        return _check_summary(model, record, arrays)
    theirs = _reread(model, record, arrays, state.draws)
    # The two laws are compared at the model's rows, since the file need not have any.
    ours = replace(pmap, data=theirs.data, lengths={**pmap.lengths, **theirs.lengths})
    probes = fingerprint.probes(theirs, state.draws)
    sums = fingerprint.law_sums(ours, state.draws, probes)
    return fingerprint.check_law(theirs, state.draws, probes, sums)


def _check_summary(model: Any, record: Json, arrays: Arrays) -> None:
    """Without draws of its latents, a model can be known only by its names and groups."""
    from pymc_predictive.bridge.model import read_map

    graph = read(None, model, record["var_name"], None).graph
    try:
        pmap = read_map(graph, record["var_name"], record["joint_dims"], graph.latents)
    except PredictiveError as error:
        raise mismatch(str(error).rstrip(".")) from error
    # A summary with no containers has also dropped those that only a prior read.
    _check_interface(pmap if pmap.containers else replace(pmap, data={}), record, arrays)
