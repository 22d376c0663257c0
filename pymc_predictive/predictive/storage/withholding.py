"""Take out of a state the data that its file must not hold."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.placement import Placement, awaited, group_dims
from pymc_predictive.predictive.rows import describe, digest, same
from pymc_predictive.predictive.state import State
from pymc_predictive.program.axes import Origins
from pymc_predictive.program.ensemble import fixed_by_row
from pymc_predictive.program.node import data_read
from pymc_predictive.program.parameter_map import ParameterMap


def _outcome_origins(pmap: ParameterMap) -> dict[str, Origins]:
    """What runs along each dim of the outcome."""
    law, axes = pmap.law, pmap.law.axis_map
    own = frozenset().union(*(axes[axis] for axis in axes.own_event_axes))
    ndim = law.anchored.ndim
    return {dim: axes[law.anchored, a] if a < ndim else own for a, dim in enumerate(pmap.dims)}


def _along_rows(pmap: ParameterMap, origins: Origins) -> set[str]:
    return {x.name for x, a in origins if x.kind == "data" and pmap.row_axes.get(x.name) == a}


def covariates(pmap: ParameterMap) -> set[str]:
    """The containers that describe the outcome's rows, and not its groups or the whole model."""
    origins = frozenset().union(*_outcome_origins(pmap).values())
    of_rows = {x.name for x, a in origins if x.kind == "latent" and not _is_group(pmap, x.name, a)}
    # What the prior of a group effect reads is compared, label by label, with any new values.
    found = {x.name for x, _ in origins if x.kind == "data"} - pmap.upstream.keys()
    for name, latent in pmap.upstream.items():
        measured = name in pmap.containers and any(x is pmap.containers[name] for x, _ in origins)
        grouped = not group_dims(pmap).keys().isdisjoint(pmap.variable_dims[name])
        if pmap.data[name].ndim and (measured or latent in of_rows) and not grouped:
            found.add(name)
    return found | (pmap.data.keys() & pmap.outcome_data)


def _is_group(pmap: ParameterMap, latent: str, axis: int) -> bool:
    return pmap.variable_dims[latent][axis] in group_dims(pmap)


def _outcome_row_dims(pmap: ParameterMap) -> list[str]:
    """The dims that covariates run along or, without any, those that could have had some."""
    law = pmap.law
    found = [dim for dim, own in _outcome_origins(pmap).items() if _along_rows(pmap, own)]
    outer = pmap.dims[: law.batch_ndim + law.joint_ndim]
    return found or list(outer if outer or pmap.replicated else pmap.dims)


def _refuse_constant_covariates(state: State) -> None:
    pmap, origins = state.pmap, _outcome_origins(state.pmap)
    along = frozenset(x for dim in _outcome_row_dims(pmap) for x in origins[dim])
    constants = frozenset(x for x in along if x[0].op == "constant")
    if constants or (state.target is not None and fixed_by_row(state.target)):
        raise PredictiveError(
            f"{pmap.var_name!r} has values for each row ({describe(constants) or state.target}) "
            "that at() cannot replace, so data=False cannot leave them out. Wrap every covariate "
            "in pm.Data, or save with data=True."
        )


def withhold(pmap: ParameterMap, names: Collection[str]) -> ParameterMap:
    """The map with stand-ins for these containers' training values."""
    data, withheld = dict(pmap.data), dict(pmap.withheld)
    for name in sorted(set(names) - withheld.keys()):
        values = pmap.data[name]
        # New rows may have missing or infinite values only if the training rows did.
        filler = np.nan if np.isnan(values).any() else np.inf if np.isinf(values).any() else 0.0
        data[name] = np.broadcast_to(filler, values.shape)
        # A few outcomes from a small set could be found again from their digest.
        withheld[name] = "" if name in pmap.outcome_data else digest(values)
    return replace(pmap, data=data, withheld=withheld)


def _row_dims(pmap: ParameterMap, containers: Collection[str]) -> set[str | None]:
    """The dims whose labels name rows, of the outcome or of these containers."""
    own = (pmap.variable_dims[name][pmap.row_axes.get(name, 0) :][:1] for name in containers)
    return {*_outcome_row_dims(pmap), *(dim for dims in own for dim in dims)} - {*group_dims(pmap)}


def refuse_observed_outcomes(state: State, held: Collection[str]) -> None:
    """Refuse if any of these containers is read at the observed outcomes."""
    pmap, given = state.pmap, state.placement.data
    for name in set(held).intersection(pmap.outcome_data, data_read(pmap.law.nodes)):
        if name not in given or same(pmap, name, given[name], pmap.data[name]):
            raise PredictiveError(
                f"At these rows {pmap.var_name!r} reads its own observed values in {name!r}, which "
                "a file never holds. Save it with data=False, or at new values of that container."
            )


def stored_placement(state: State, data: bool) -> Placement:
    """What `at` was given, less the outcomes and, without ``data``, all that describes rows."""
    pmap, at = state.pmap, state.placement
    if data:
        refuse_observed_outcomes(state, at.data)
        # Outcomes that were given only for their shape may well be real ones.
        unread = (at.data.keys() & pmap.outcome_data) - {*data_read(pmap.nodes)}
        return replace(at, data={**at.data, **{k: np.zeros(at.data[k].shape) for k in unread}})
    rows = covariates(pmap)
    dims = _row_dims(pmap, rows)
    return replace(
        at,
        data={name: x for name, x in at.data.items() if name not in rows},
        coords={dim: labels for dim, labels in at.coords.items() if dim not in dims},
    )


def shareable(state: State, data: bool) -> State:
    """The state with no covariates but those of its present rows, or with none at all."""
    pmap, at = state.pmap, state.placement
    hidden, shown = covariates(pmap), {}
    if data and not awaited(pmap, pmap.law, at):
        refuse_observed_outcomes(state, pmap.data)
        present = {*data_read(pmap.nodes), *pmap.upstream} - {*at.data, *pmap.outcome_data}
        hidden, shown = hidden - present, state.labels
    else:
        _refuse_constant_covariates(state)
    gone = _row_dims(pmap, hidden)
    coords = {k: x for k, x in pmap.coords.items() if k not in gone or shown.get(k) is x}
    pmap = replace(withhold(pmap, hidden), coords=coords)
    return replace(state, pmap=pmap, placement=stored_placement(state, data))
