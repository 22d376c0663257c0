"""Assemble the trace of a simulated fit, as ``pm.sample`` would have returned it."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from pymc_predictive.bridge.arviz_compat import as_trace
from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.refitting import Fit
from pymc_predictive.bridge.trace import group, posterior_of
from pymc_predictive.errors import PredictiveError

_SAMPLE_DIMS = ("chain", "draw")


class Assembler:
    """Labels arrays with a model's dims and coords."""

    def __init__(self, graph: ModelGraph) -> None:
        self._graph = graph
        self._coords = cache(self._labels)
        outcomes = set(graph.aliases.values())
        fixed = [x.name for x in graph.model.data_vars if x.name in graph.data.keys() - outcomes]
        self._constants = self._dataset({name: graph.data[name] for name in fixed})

    def _labels(self, sizes: tuple[tuple[str, int], ...]) -> xr.Coordinates:
        return xr.Coordinates({dim: self._graph.coords.get(dim, np.arange(n)) for dim, n in sizes})

    def _dataset(self, arrays: Mapping[str, np.ndarray], lead: tuple[str, ...] = ()) -> xr.Dataset:
        variables = {}
        for name, x in arrays.items():
            declared = self._graph.model.named_vars_to_dims.get(name)
            own = declared or [None] * (x.ndim - len(lead))
            dims = [dim or f"{name}_dim_{k}" for k, dim in enumerate(own)]
            variables[name] = xr.Variable((*lead, *dims), x)
        sizes = {str(dim): n for x in variables.values() for dim, n in x.sizes.items()}
        return xr.Dataset(variables, self._coords(tuple(sizes.items())))

    def _fitted(self, fit: Any) -> dict[str, xr.Dataset | None]:
        if fit is None:
            return {}
        if isinstance(fit, Fit):
            return {
                "posterior": self._dataset(fit.posterior, _SAMPLE_DIMS),
                "sample_stats": self._dataset({"diverging": fit.diverging}, _SAMPLE_DIMS),
            }
        if not isinstance(fit, dict):
            return {"posterior": posterior_of(fit), "sample_stats": group(fit, "sample_stats")}
        arrays = {name: np.asarray(x)[None] for name, x in fit.items()}
        for name, rv in self._graph.latents.items():
            if name in arrays and arrays[name].ndim != rv.ndim + 2:
                raise PredictiveError(
                    f"The sampler's draws of {name!r} have shape {arrays[name].shape[1:]}. They "
                    f"need one leading axis for the draws, and {rv.ndim} for the variable."
                )
        return {"posterior": self._dataset(arrays, _SAMPLE_DIMS)}

    def trace(self, fit: Any, observed: Mapping[str, np.ndarray]) -> tuple[Any, int]:
        """The trace and its number of divergences, from whatever a sampler returned."""
        found = self._fitted(fit)
        found |= {"observed_data": self._dataset(observed), "constant_data": self._constants}
        groups = {name: x for name, x in found.items() if x}
        stats = groups.get("sample_stats", xr.Dataset())
        divergences = int(stats.variables["diverging"].values.sum()) if "diverging" in stats else 0
        return as_trace(groups), divergences
