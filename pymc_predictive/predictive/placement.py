"""A parameter map at new data and labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.containers import clean_coords, clean_data
from pymc_predictive.predictive.groups import Relabelling
from pymc_predictive.predictive.rows import (
    check_moved,
    check_shapes,
    moved_axes,
    refuse_renamed_rows,
    same,
)
from pymc_predictive.program.axes import Axis
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import data_read
from pymc_predictive.program.parameter_map import ParameterMap


@dataclass(frozen=True, eq=False)
class Placement:
    """What ``at`` has been given so far; empty at the training rows."""

    data: Mapping[str, np.ndarray] = field(default_factory=dict)
    coords: Mapping[str, pd.Index] = field(default_factory=dict)
    seed: int = 0

    def updated(self, pmap: ParameterMap, draws: Draws, data: Any, coords: Any) -> "Placement":
        """The placement with further data and coords from the user."""
        if pmap.bound and (data is not None or coords):
            raise PredictiveError(
                f'This predictive of {pmap.var_name!r} was saved with mode="rows", so it answers '
                'only at those rows. Save the original at the new rows, or with mode="model".'
            )
        labels = clean_coords(pmap, coords)
        groups = group_dims(pmap)
        kept = {dim: index for dim, index in self.coords.items() if dim in groups}
        arrays, row_labels = clean_data(pmap, {} if data is None else data, kept | labels)
        labels = row_labels | labels
        if self.data:
            # Containers given earlier belong to the earlier rows and labels.
            if stale := [
                name for name in self.data if name not in arrays and groups.keys() & labels.keys()
            ]:
                raise PredictiveError(f"New group labels need new values for {stale} too.")
            relabelled = _members(pmap, labels, arrays)
            moved = moved_axes(pmap, {**pmap.data, **self.data}, arrays, relabelled)
            check_moved(pmap, moved, arrays, _shapes(draws))
            if not moved:
                kept = dict(self.coords)
        elif not arrays:
            kept = dict(self.coords)
        return replace(self, data={**self.data, **arrays}, coords=kept | labels)


def _shapes(draws: Draws) -> dict[str, tuple[int, ...]]:
    return {name: x.shape[:-1] for name, x in draws.values.items()}


def group_dims(pmap: ParameterMap) -> dict[str, None]:
    """The dims whose labels select draws, with groups before the groups that contain them."""
    latents = [name for name in pmap.variable_dims if name in pmap.latents]
    # A latent that is read by a population belongs to a level above it.
    dims = [dim for name in reversed(latents) for dim in pmap.variable_dims[name]]
    # A latent without dims of its own follows the labelled columns that it meets.
    for name, rows in pmap.row_axes.items():
        columns = (dim for axis, dim in enumerate(pmap.variable_dims[name]) if axis != rows)
        dims += [dim for dim in columns if dim not in pmap.dims]
    return {dim: None for dim in dims if dim and pmap.may_be_groups(dim)}


def _members(pmap: ParameterMap, coords: Mapping[str, pd.Index], given: Any) -> set[Axis]:
    """The axes that run along groups for which labels were given."""
    members: set[Axis] = set()
    for dim in group_dims(pmap).keys() & coords.keys():
        if not coords[dim].equals(pmap.coords[dim]):
            members |= Relabelling(pmap, pmap.law, dim, coords[dim], given).members
    return members


def awaited(pmap: ParameterMap, law: Law, at: Placement) -> list[str]:
    """The containers that the law reads, but that a file left out and ``at`` has not given."""
    absent = pmap.withheld.keys() - at.data.keys()
    return sorted(absent.intersection(data_read(law.nodes))) if absent else []


def place(pmap: ParameterMap, draws: Draws, at: Placement) -> tuple[Ensemble, dict[str, pd.Index]]:
    """The ensemble at a placement, and the labels of its dims."""
    law, data = pmap.law, {**pmap.data, **at.data}
    changed = [name for name, x in at.data.items() if not same(pmap, name, x, pmap.data[name])]
    groups = {
        dim: at.coords[dim]
        for dim in (group_dims(pmap) if at.coords else ())
        if dim in at.coords
        and (
            not at.coords[dim].equals(pmap.coords[dim])
            # The same groups may come with other covariates.
            or (
                dim not in pmap.dims
                and any(
                    dim == pmap.dim_of((pmap.containers[name], pmap.row_axes[name]))
                    for name in changed
                    if name in pmap.row_axes
                )
            )
        )
    }
    relabellings: list[Relabelling] = []
    extended: set[str] = set()
    for dim, labels in groups.items():
        relabellings.append(Relabelling(pmap, law, dim, labels, at.data, extended))
        law = relabellings[-1].apply()
    if missing := awaited(pmap, law, at):
        raise PredictiveError(
            f"The file of {pmap.var_name!r} was saved without the values of {missing}. Give them "
            "to at() first."
        )
    moved = moved_axes(pmap, pmap.data, at.data, {x for r in relabellings for x in r.members})
    check_moved(pmap, moved, at.data, _shapes(draws))
    _check_priors(pmap, at, relabellings)

    lengths = dict(pmap.lengths)
    labels = {dim: pmap.coords[dim] for dim in pmap.dims if dim in pmap.coords}
    for axis, dim in enumerate(pmap.dims[: pmap.law.anchored.ndim]):
        origins = pmap.law.axis_map[pmap.law.anchored, axis]
        for node, a in origins & moved:
            labels.pop(dim, None)
            lengths |= {x.name: data[node.name].shape[a] for x, _ in origins if x.kind == "dim"}
        if (
            dim in labels
            and dim not in groups
            and not at.coords.get(dim, labels[dim]).equals(labels[dim])
        ):
            refuse_renamed_rows(origins, dim)
    ensemble = Ensemble(law, Evaluator(draws, data, lengths, law.cache), at.seed)
    check_shapes(ensemble, changed + [name for name in at.data if relabellings])
    for dim, n in zip(pmap.dims, ensemble.lengths, strict=True):
        if dim in at.coords:
            labels[dim] = at.coords[dim]
            if len(labels[dim]) != n:
                raise PredictiveError(
                    f"Inconsistent row counts: {dim!r} has {len(labels[dim])} labels, but {n} rows."
                )
        elif dim in labels and len(labels[dim]) != n:
            del labels[dim]
    if any(r.unseen.any() for r in relabellings):
        ensemble = replace(ensemble, exposed=_exposed(ensemble, relabellings))
    return ensemble, labels


def _exposed(ensemble: Ensemble, relabellings: list[Relabelling]) -> np.ndarray | None:
    """Which rows meet an unseen group, so that the others need no integration."""
    exposed = np.zeros(ensemble.size, bool)
    for relabelling in relabellings:
        if relabelling.unseen.any():
            if (indexes := relabelling.exposing_indexes()) is None:
                return None
            for index in ensemble.evaluator.whole(indexes):
                exposed |= relabelling.unseen[index.astype(int)]
    return exposed


def _check_priors(pmap: ParameterMap, at: Placement, relabellings: list[Relabelling]) -> None:
    """Draws of a latent hold only for the data that its prior read."""
    for name in pmap.upstream.keys() & at.data.keys():
        new, old = at.data[name], pmap.data[name]
        if name in pmap.withheld and same(pmap, name, new, old):
            continue
        # An index into relabelled groups is compared by the labels that it points to.
        for relabelling in (r for r in relabellings if r.is_indexed_in_a_prior_by(name)):
            valid = (new >= 0) & (new < len(relabelling.labels)) & (new == np.floor(new))
            new = np.where(
                valid, relabelling.positions[np.where(valid, new, 0).astype(int)], np.nan
            )
        for relabelling in relabellings:
            for axis, dim in enumerate(pmap.variable_dims[name]):
                if dim == relabelling.dim and new.shape[axis] == len(relabelling.labels):
                    seen = ~relabelling.unseen
                    new, old = new.compress(seen, axis), old.take(relabelling.positions[seen], axis)
        comparable = name not in pmap.withheld and new.shape == old.shape
        if not (comparable and np.allclose(new, old, rtol=1e-6, atol=0, equal_nan=True)):
            raise PredictiveError(
                f"The prior of {pmap.upstream[name]!r} reads {name!r}, so its draws hold only for "
                "the training values. Keep those values (for groups: those of the seen labels), or "
                f"move {name!r} out of the prior and into the likelihood."
            )
