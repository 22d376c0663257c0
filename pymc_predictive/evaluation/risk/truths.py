"""The points at which a study simulates, from the forms in which users give them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.bridge.simulation import Arrays, Simulator
from pymc_predictive.bridge.trace import aligned
from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.parameter_map import full_name

_RESULT_NAMES = {"trial", "predictive", "baseline", "loss", "risk", "mcse", "difference"}
_RESULT_NAMES |= {"difference_mcse", "divergences", "failures", "error"}


@dataclass(frozen=True)
class Grid:
    """Truths in the order of their flattened labels. None stands for the prior."""

    points: list[Arrays | None]
    labels: dict[str, pd.Index]


def read_truths(truth: Any, simulator: Simulator) -> Grid:
    """A dict, "prior", a list or dict of those, or a dict of arrays with further dims."""
    if _is_labelled_grid(truth):
        labels = pd.Index(list(truth), tupleize_cols=False)
        return Grid([_point(x, simulator) for x in truth.values()], {"truth": labels})
    if isinstance(truth, Sequence) and not isinstance(truth, str) and truth:
        points = [_point(x, simulator) for x in truth]
        return Grid(points, _labels_of(points))
    extra = _extra_dims(truth, simulator) if isinstance(truth, Mapping) else {}
    points = []
    for index in np.ndindex(*map(len, extra.values())):
        at = dict(zip(extra, index, strict=True))
        points.append(_point(_selected(truth, at) if at else truth, simulator))
    return Grid(points, extra)


def _is_labelled_grid(truth: Any) -> bool:
    values = list(truth.values()) if isinstance(truth, Mapping) else []
    return bool(values) and all(isinstance(x, Mapping | str) for x in values)


def _selected(truth: Mapping[str, Any], at: dict[str, int]) -> dict[str, Any]:
    return {
        name: x.isel(at, missing_dims="ignore") if isinstance(x, xr.DataArray) else x
        for name, x in truth.items()
    }


def _extra_dims(truth: Mapping[str, Any], simulator: Simulator) -> dict[str, pd.Index]:
    """The dims that labelled values have beyond those of their latents."""
    graph = simulator.graph
    found: dict[str, pd.Index] = {}
    for key, x in truth.items():
        name = full_name(key, graph.latents)
        if isinstance(x, xr.DataArray) and name in graph.latents:
            spare = [str(dim) for dim in x.dims if dim not in graph.dims[name]]
            for dim in spare[: max(x.ndim - graph.latents[name].ndim, 0)]:
                labels = found.setdefault(dim, x.get_index(dim))
                if dim in _RESULT_NAMES or labels.empty or not labels.equals(x.get_index(dim)):
                    raise PredictiveError(
                        f"The truth's dim {dim!r} must have at least one label, the same ones in "
                        f"every variable, and none of the names {sorted(_RESULT_NAMES)}."
                    )
    return found


def _labels_of(points: list[Arrays | None]) -> dict[str, pd.Index]:
    """The values of the one number that varies along a list, or else the positions."""
    given = [x for x in points if x is not None]
    if len(given) == len(points):
        first = given[0]
        varying = [
            k for k in first if any(not np.array_equal(x.get(k, ()), first[k]) for x in given)
        ]
        if len(varying) == 1 and varying[0] not in _RESULT_NAMES:
            values = [x.get(varying[0], np.zeros(0)) for x in given]
            if all(x.ndim == 0 for x in values):
                return {varying[0]: pd.Index(np.array(values))}
    return {"truth": pd.RangeIndex(len(points))}


def _point(truth: Any, simulator: Simulator) -> Arrays | None:
    if isinstance(truth, str) and truth == "prior":
        return None
    if not isinstance(truth, Mapping):
        raise PredictiveError(
            f'truth must be a dict of latent values, "prior", or a grid of those, not {truth!r}.'
        )
    graph = simulator.graph
    given = {full_name(key, graph.model.named_vars): value for key, value in truth.items()}
    if unknown := [name for name in given if name not in graph.model.named_vars]:
        raise PredictiveError(
            f"The model has no variables {unknown}. Its latents are {list(graph.latents)}."
        )
    if data := [name for name in given if name in graph.data]:
        raise PredictiveError(f"{data} is data, not a latent. Use pm.set_data, or future=.")
    if missing := [name for name in simulator.needed if name not in given]:
        raise PredictiveError(f"The truth has no value for the latent variables {missing}.")
    point = {k: aligned(given[k], graph, k, []) for k in graph.latents if k in given}
    for name, x in point.items():
        if "float" not in graph.latents[name].dtype and (x != np.round(x)).any():
            raise PredictiveError(f"{name!r} is discrete, but its true value is {x}.")
    return point
