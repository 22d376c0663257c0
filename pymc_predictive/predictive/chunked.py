"""Dask-backed covariates and outcomes give Dask-backed results, one task for each chunk of rows."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.values import labelled
from pymc_predictive.program.parameter_map import full_name

Answer = Callable[[State, Any], xr.DataArray]
"""An eager result, from a state and one argument."""


def is_lazy(value: Any) -> bool:
    """Whether this is a Dask collection, or an xarray object that wraps one."""
    return getattr(value, "__dask_graph__", lambda: None)() is not None


def _as_array(value: Any, dims: Any) -> xr.DataArray:
    """A DataArray with these dims if it has none, and with a table's columns as labels."""
    if isinstance(value, xr.DataArray):
        return value
    columns = {dims[1]: list(value.columns)} if hasattr(value, "columns") else {}
    if hasattr(value, "to_dask_array"):
        value = value.to_dask_array(lengths=True)
    return xr.DataArray(value if is_lazy(value) else np.asarray(value), columns, dims)


@dataclass(frozen=True, eq=False)
class Chunks:
    """A call of ``at`` that is carried out chunk by chunk, when a result is computed."""

    base: State
    data: Mapping[str, Any] = field(default_factory=dict)
    coords: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None

    def checked(self) -> "Chunks":
        """The call, after any refusal that needs no data to be read."""
        _ = self.layout
        return self

    def computed(self) -> State:
        """The state with all its data in memory."""
        import dask

        (data,) = dask.compute(dict(self.data))
        return self.base.at(data, self.coords, self.seed)

    @cached_property
    def _rows(self) -> tuple[str | None, dict[str, xr.DataArray]]:
        """The dim that can be cut into chunks, if any, and the containers along it."""
        pmap = self.base.pmap
        if not self.data:
            return None, {}
        law, axes = pmap.law, pmap.law.axis_map
        names = {key: full_name(pmap.aliases.get(key, key), pmap.data) for key in self.data}
        for axis, dim in enumerate(self.base.batch_dims):
            origins = axes[law.anchored, axis]
            along = {}
            for key, name in names.items():
                if (pmap.containers.get(name), pmap.row_axes.get(name)) in origins:
                    own = [d or f"axis_{k}" for k, d in enumerate(pmap.variable_dims[name])]
                    if np.ndim(self.data[key]) != len(own):
                        raise PredictiveError(f"{name!r} needs {len(own)} dims, as in training.")
                    array = _as_array(self.data[key], own)
                    rows = own[pmap.row_axes[name]]
                    along[key] = array.rename(
                        {rows if rows in array.dims else array.dims[pmap.row_axes[name]]: dim}
                    )
            if along:
                return dim, along
        return None, {}

    def _part(self, rows: slice) -> dict[str, Any]:
        dim, along = self._rows
        return {**self.data, **{key: x.isel({dim: rows}) for key, x in along.items()}}

    @cached_property
    def layout(self) -> tuple[dict[str, int], dict[str, pd.Index]]:
        """The sizes and labels of the dims, found without reading any lazy data."""
        (dim, along), base = self._rows, self.base
        state = base
        if self.data:
            if dim is None:
                raise PredictiveError("Dask-backed data must run along the rows of the outcome.")
            counts = {key: x.sizes[dim] for key, x in along.items()}
            if len(set(counts.values())) > 1:
                raise PredictiveError(f"Inconsistent row counts: {counts}.")
            blank = {
                key: x.copy(data=np.zeros(x.shape)) if key in along else x
                for key, x in self._part(slice(2)).items()
            }
            others = {d: labels for d, labels in self.coords.items() if d != dim}
            state = replace(
                base, placement=base.placement.updated(base.pmap, base.draws, blank, others)
            )
        sizes, labels = (
            dict(zip(base.pmap.dims, state.source.lengths, strict=True)),
            dict(state.labels),
        )
        if dim is not None:
            sizes[dim] = next(iter(along.values())).sizes[dim]
            labels.pop(dim, None)
            given = [self.coords.get(dim), *(x.indexes.get(dim) for x in along.values())]
            if (known := next((x for x in given if x is not None), None)) is not None:
                labels[dim] = pd.Index(known)
        return sizes, labels

    def _cuts(self, value: xr.DataArray | None, extra: list[Hashable]) -> tuple[Any, list[slice]]:
        """The dim along which the work is split, and the pieces."""
        (dim, along), pmap = self._rows, self.base.pmap
        arrays = [*along.values(), *([] if value is None else [value])]
        cut: Any = dim
        if dim is None:
            cut = extra[0] if extra else None
        elif pmap.law.couples_rows(pmap.dims.index(dim)) or (
            pmap.may_be_groups(dim) and dim in self.coords
        ):
            cut = None
        sizes = next((x.chunksizes[cut] for x in arrays if cut in x.chunksizes), None)
        if sizes is None:
            return cut, [slice(None)]
        return cut, [slice(*pair) for pair in pairwise(np.cumsum([0, *sizes]).tolist())]

    def density(self, answer: Answer, value: Any) -> xr.DataArray:
        """A lazy result for outcome values, reduced over the event dims."""
        sizes, labels = self.layout
        order = self.base.pmap.order
        names = [*(f"value_dim_{k}" for k in range(np.ndim(value) - len(order))), *order]
        array = _as_array(value, names[len(names) - np.ndim(value) :])
        for dim, n in array.sizes.items():
            if dim in array.indexes and dim in labels:
                array = array.sel({dim: labels[str(dim)]})
            elif n not in (1, sizes.get(str(dim), n)):
                raise PredictiveError(
                    f"The value has length {n} along {dim!r}, but the rows have {sizes}."
                )
        extra = {dim: n for dim, n in array.sizes.items() if dim not in sizes}
        kept = {dim: sizes[dim] for dim in order if dim in self.base.batch_dims}
        return self._gather(answer, array, extra | kept, {**array.indexes, **labels}, list(extra))

    def summary(self, answer: Answer, levels: np.ndarray | None = None) -> xr.DataArray:
        """A lazy result for each coordinate of the outcome, and for each of some levels."""
        sizes, labels = self.layout
        kept: dict[Hashable, int] = {dim: sizes[dim] for dim in self.base.pmap.order}
        if levels is not None and levels.ndim:
            kept, labels = (
                {"quantile": len(levels), **kept},
                labels | {"quantile": pd.Index(levels)},
            )
        return self._gather(answer, levels, kept, labels, [])

    def _gather(
        self,
        answer: Answer,
        argument: Any,
        sizes: dict[Any, int],
        labels: Mapping[Any, pd.Index],
        extra: list[Hashable],
    ) -> xr.DataArray:
        import dask
        import dask.array as da

        value = argument if isinstance(argument, xr.DataArray) else None
        cut, pieces = self._cuts(value, extra)
        coords = {d: x for d, x in self.coords.items() if d != cut}
        base = dask.delayed(replace(self, data={}, coords=coords), traverse=False)
        parts = []
        for piece in pieces:
            if value is not None and value.sizes.get(cut, 1) > 1:
                argument = value.isel({cut: piece})
            task = dask.delayed(_evaluate)(
                base,
                self._part(piece if cut == self._rows[0] else slice(None)),
                answer,
                argument,
                list(sizes),
            )
            shape = [len(range(n)[piece]) if dim == cut else n for dim, n in sizes.items()]
            parts.append(da.from_delayed(task, tuple(shape), float))
        array = da.concatenate(parts, list(sizes).index(cut)) if len(parts) > 1 else parts[0]
        return labelled(array, list(sizes), labels, self.base.pmap.var_name)


def _evaluate(
    call: Chunks, data: Mapping[str, Any], answer: Answer, argument: Any, dims: list[Hashable]
) -> np.ndarray:
    state = call.base.at(data, call.coords, call.seed) if data else call.base
    return answer(state, argument).transpose(*dims).values
