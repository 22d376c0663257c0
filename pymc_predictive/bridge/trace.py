"""Read draws from a trace by name and label, whatever its layout."""

import copy
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.parameter_map import Dims

_SAMPLE_DIMS = ("chain", "draw", "sample", "__sample__")


def group(trace: Any, name: str) -> xr.Dataset | None:
    """One group of an ``InferenceData`` or ``DataTree``."""
    if isinstance(trace, xr.Dataset | xr.DataArray) or name not in trace:
        return None
    found = trace[name]
    return found.to_dataset() if isinstance(found, xr.DataTree) else found


def posterior_of(trace: Any) -> xr.Dataset:
    """The posterior group, or the Dataset that was given in its place."""
    if isinstance(trace, xr.Dataset):
        return trace
    if isinstance(trace, xr.DataArray) and trace.name is not None:
        return trace.to_dataset()
    if isinstance(trace, xr.DataTree) and trace.data_vars and trace.name in ("posterior", None):
        return trace.to_dataset()
    posterior = group(trace, "posterior") if hasattr(trace, "groups") else None
    if posterior is None:
        raise PredictiveError(
            f"Expected a trace with a posterior group, or a posterior Dataset, but got a "
            f"{type(trace).__name__} without one. For a single point, use plugin(point=...)."
        )
    return posterior


def _sample_labels(posterior: xr.Dataset, sample_dims: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The chain and position of each draw, in the order of the flattened sample dims."""
    sizes = {dim: posterior.sizes[dim] for dim in sample_dims}
    count = prod(sizes.values())
    found = []
    for name, labels in (("chain", np.zeros(count, int)), ("draw", np.arange(count))):
        if name in posterior.variables or name in sizes:
            own = posterior.variables[name] if name in posterior.variables else posterior[name]
            shape = [n if dim in own.dims else 1 for dim, n in sizes.items()]
            labels = np.broadcast_to(own.values.reshape(shape), [*sizes.values()]).ravel()
        whole = labels.dtype.kind in "iu"
        found.append(labels.astype(int) if whole else pd.factorize(labels)[0])
    return found[0], found[1]


def read_draws(
    posterior: xr.Dataset, graph: ModelGraph, names: list[str], weights: Any = None
) -> Draws:
    """The draws of some latents, ordered by chain and position and labelled as in the model."""
    sample_dims = [dim for dim in _SAMPLE_DIMS if dim in posterior.dims]
    if not sample_dims and "draw" not in posterior.coords:
        raise PredictiveError(
            f"The trace has no chain, draw or sample dim; its dims are {list(posterior.dims)}."
        )
    chain, position = _sample_labels(posterior, sample_dims)
    if not len(chain):
        raise PredictiveError("The trace holds no draws.")
    order = np.lexsort((position, chain))
    values, indexes = {}, posterior.indexes
    for name in names:
        if name not in posterior.data_vars:
            raise PredictiveError(
                f"The trace has no draws of {name!r}, which the predictive needs. It has "
                f"{list(posterior.data_vars)}. Sample again without leaving it out of var_names."
            )
        array = posterior.variables[name]
        if missing := [dim for dim in sample_dims if dim not in array.dims]:
            raise PredictiveError(f"The draws of {name!r} lack the dims {missing}.")
        own = aligned(array, graph, name, sample_dims, indexes)
        values[name] = own.reshape(*own.shape[: own.ndim - len(sample_dims)], len(order)).take(
            order, -1
        )
        values[name].flags.writeable = False
    weights = _weights(weights, posterior, sample_dims)[order]
    return Draws(values, weights, chain[order], position[order])


def _matching_dims(array: xr.DataArray | xr.Variable, dims: Dims, last: list[str]) -> list[Any]:
    """The array's dims in the model's order: by name where names agree, and else by position."""
    spare = [dim for dim in array.dims if dim not in last and dim not in dims]
    if all(str(dim).rpartition("_dim_")[2].isdigit() for dim in spare):
        spare.sort(key=lambda dim: int(str(dim).rpartition("_dim_")[2]))
    return [dim if dim in array.dims else spare.pop(0) for dim in dims]


def aligned(
    array: Any,
    graph: ModelGraph,
    name: str,
    last: list[str],
    indexes: Mapping[Any, pd.Index] | None = None,
) -> np.ndarray:
    """A latent's values as finite floats, in the model's layout followed by the ``last`` dims."""
    dims, expected = graph.dims[name], graph.expected_shape(name)
    shown = tuple("?" if n is None else n for n in expected)

    def wrong_shape(shape: tuple[int, ...]) -> PredictiveError:
        return PredictiveError(
            f"{name!r} has shape {shape} for each draw, but the model needs {shown}. Check that "
            "the values come from this model, with these coords."
        )

    if isinstance(array, pd.Series) and not isinstance(array.index, pd.RangeIndex):
        array = xr.DataArray(array.rename_axis(dims[0] if dims else None))
    if isinstance(array, xr.DataArray):
        array, indexes = array.variable, array.indexes
    if isinstance(array, xr.Variable):
        if array.ndim != len(dims) + len(last):
            raise wrong_shape(tuple(n for dim, n in array.sizes.items() if dim not in last))
        own = _matching_dims(array, dims, last)
        array = array.values.transpose(array.get_axis_num([*own, *last]))
        for axis, (dim, ours) in enumerate(zip(own, dims, strict=True)):
            if indexes and dim in indexes:
                positions = _by_label(indexes[dim], graph.coords.get(ours or ""), name)
                array = array[(slice(None),) * axis + (positions,)]
    try:
        values = np.asarray(array, dtype=float)
    except (TypeError, ValueError) as error:
        raise PredictiveError(f"The values of {name!r} are not numbers: {error}") from None
    shape = values.shape[: values.ndim - len(last)]
    if len(shape) != len(expected) or any(
        n not in (None, m) for n, m in zip(expected, shape, strict=True)
    ):
        raise wrong_shape(shape)
    if not np.isfinite(values).all():
        raise PredictiveError(
            f"{name!r} has {np.sum(~np.isfinite(values))} values that are NaN or infinite. Remove "
            "those draws, or find out why the sampler made them."
        )
    return values


def _by_label(given: pd.Index, wanted: pd.Index | None, name: str) -> slice | np.ndarray:
    """Where to find the model's labels among those given."""
    if wanted is not None and given.equals(wanted):
        return slice(None)
    if wanted is not None and given.is_unique:
        positions = given.get_indexer(wanted)
        if (positions >= 0).all():
            return positions
    numbered = given.dtype.kind in "iu" and any(
        np.array_equal(np.sort(given), np.arange(len(given)) + origin) for origin in (0, 1)
    )
    if numbered and (wanted is None or not given.isin(wanted).any() or given.min() == 0):
        return np.argsort(given)
    if wanted is None:
        return slice(None)
    raise PredictiveError(
        f"The labels of {name!r} do not match the model's coords: it lacks "
        f"{wanted[~wanted.isin(given)][:5].tolist()}. Keep the coords that the model was fitted "
        "with, and give new ones to Predictive.at."
    )


def _weights(weights: Any, posterior: xr.Dataset, sample_dims: list[str]) -> np.ndarray:
    shape = tuple(posterior.sizes[dim] for dim in sample_dims)
    if weights is None:
        return np.full(prod(shape), 1 / prod(shape))
    try:
        if isinstance(weights, xr.DataArray) and set(weights.dims) == set(sample_dims):
            weights = weights.reindex_like(posterior).transpose(*sample_dims)
        weights = np.asarray(weights, dtype=float)
    except (TypeError, ValueError) as error:
        raise PredictiveError(f"The weights cannot be matched to the draws: {error}") from None
    if weights.size != prod(shape) or (
        weights.ndim > 1 and len(shape) > 1 and weights.shape != shape
    ):
        raise PredictiveError(f"The weights have shape {weights.shape}, but the draws {shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise PredictiveError(
            "The weights must be finite, non-negative and not all zero, one for each draw. "
            "Exponentiate log weights first."
        )
    weights = weights.ravel() / weights.max()
    return weights / weights.sum()


def rewind(graph: ModelGraph, trace: Any) -> ModelGraph:
    """The snapshot at the data that the trace was fitted to, where the trace records it."""
    recorded = {str(name): x for name, x in (group(trace, "constant_data") or {}).items()}
    for name, values in (group(trace, "observed_data") or {}).items():
        recorded.setdefault(graph.aliases.get(str(name), str(name)), values)
    present, coords = graph.data, graph.coords
    changed = {}
    for name in recorded.keys() & present.keys():
        array, now = recorded[name], present[name]
        if array.ndim != now.ndim:
            array = array.squeeze()
        if array.ndim != now.ndim or array.dtype.kind not in "biuf":
            continue
        array = array.transpose(*_matching_dims(array, graph.dims[name], []))
        if not np.array_equal(array.values, now, equal_nan=True):
            reordered = {
                dim: labels.get_indexer(coords[dim])
                for dim, labels in array.indexes.items()
                if dim in coords and labels.is_unique and _same_labels(labels, coords[dim])
            }
            if not np.array_equal(array.isel(reordered).values, now, equal_nan=True):
                changed[name] = array.isel(reordered)
    if not changed:
        return graph
    graph = copy.copy(graph)
    graph.data = present | {name: np.array(array, float) for name, array in changed.items()}
    graph.lengths, graph.coords, graph.rewound = (
        dict(graph.lengths),
        dict(coords),
        frozenset(changed),
    )
    for source in (*changed.values(), group(trace, "posterior") or xr.Dataset()):
        for dim, length in source.sizes.items():
            if dim in graph.lengths:
                graph.lengths[dim] = length
            if (
                dim in coords
                and dim in source.indexes
                and not _same_labels(source.indexes[dim], coords[dim])
            ):
                graph.coords[dim] = source.indexes[dim]
    return graph


def _same_labels(a: pd.Index, b: pd.Index) -> bool:
    return len(a) == len(b) and bool(b.isin(a).all())
