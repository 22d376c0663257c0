"""Where to probe a predictive: at given rows, a little outside them, and at unseen groups."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.state import State
from pymc_predictive.program.ensemble import Ensemble, fixed_by_row
from pymc_predictive.program.node import Node, data_read, substitute, toposort, variable

_ROWS = 2048
_REACH = 0.25
"""How far a probe moves beyond its row, as a share of the distance from another row."""
_FEWEST_LEVELS = 4
"""A column with fewer distinct values than this is a code, as in dummy or sum coding."""
_EFFECT_SETS = 8
_QUANTILE_FUNCTIONS = {
    "standard_normal": special.ndtri,
    "random": np.asarray,
    "standard_gamma": special.gammaincinv,
    "beta": special.betaincinv,
}

Data = dict[str, np.ndarray]


def capped(state: State, rng: np.random.Generator) -> State:
    """The state at a sample of its rows, if it has many and the model lets rows be chosen."""
    if state.source.size > _ROWS and len(state.source.shape) == 1:
        return _moved(state, _sampled_rows(state, rng)) or state
    return state


def surroundings(state: State, rng: np.random.Generator) -> list[State]:
    """The state a little outside its rows and at unseen groups, as far as the model allows."""
    pmap, rows = state.pmap, _sampled_rows(state, rng)
    # Where parameters turn invalid outside the rows, those between them are still new.
    found = [
        _moved(state, _sampled_rows(state, rng, outwards=_REACH))
        or _moved(state, _sampled_rows(state, rng, outwards=0.0))
    ]
    effects = [name for name, prior in pmap.populations.items() if isinstance(prior, Node)]
    for dim in dict.fromkeys(dim for name in effects for dim in pmap.variable_dims[name]):
        if dim and pmap.may_be_groups(dim):
            # Renaming every group makes all of them unseen, and leaves every index valid.
            count = len(state.placement.coords.get(dim, pmap.coords[dim]))
            labels = [f"unseen {dim} {k}" for k in range(count)]
            unseen = _moved(state, {**state.source.evaluator.data, **rows}, {dim: labels})
            found.append(unseen if unseen and unseen.source.integrates else None)
    return [site for site in found if site]


def _moved(state: State, data: Data, coords: Mapping[str, Any] | None = None) -> State | None:
    """The state at the containers' own values (no formula is applied), unless it is refused."""
    if (data or coords) and not (state.target and fixed_by_row(state.target)):
        with suppress(PredictiveError):
            placement = state.placement.updated(state.pmap, state.draws, data, coords)
            moved = replace(state, placement=placement)
            moved.source.validate()
            return moved
    return None


def _sampled_rows(state: State, rng: np.random.Generator, outwards: float | None = None) -> Data:
    """The containers at rows drawn from the present ones, and moved if ``outwards`` is given."""
    pmap, law = state.pmap, state.pmap.law
    indexes = data_read([index for index, _ in law.indexes])
    data: Data = {}
    for axis, length in enumerate(state.source.lengths[: law.anchored.ndim]):
        # More rows would change the event, or multiply with the other batch axes.
        count = _ROWS if axis == 0 and law.batch_ndim == 1 else length
        rows = rng.permutation(np.resize(rng.choice(length, min(length, count), False), count))
        partners = rng.permutation(rows)
        reach = rng.uniform(-_REACH, outwards or 0.0, count)
        origins = law.axis_map[law.anchored, axis]
        for name, along in pmap.row_axes.items():
            if (pmap.containers[name], along) not in origins:
                continue
            values = np.moveaxis(state.source.evaluator.data[name], along, -1)
            if outwards is None:
                sampled = values[..., rows]
            elif name in indexes:
                # Each group also meets the covariates of the others.
                sampled = values[..., partners]
            else:
                sampled = _stretched(values[..., rows], values[..., partners], reach)
            data[name] = np.moveaxis(sampled, -1, along)
    return data


@np.errstate(invalid="ignore")
def _stretched(values: np.ndarray, partners: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Rows (last axis) moved along the line to a partner; codes, signs and counts stay valid."""
    ordered = np.sort(values, axis=-1)
    least, greatest = ordered[..., :1], ordered[..., -1:]
    levels = 1 + (np.diff(ordered) > 0).sum(axis=-1, keepdims=True)
    whole = (values == np.rint(values)).all(axis=-1, keepdims=True)
    floor = np.where(least >= 0, np.where(whole, np.ceil(least / 2), least / 2), -np.inf)
    ceiling = np.where((least >= 0) & (greatest <= 1), (1 + greatest) / 2, np.inf)
    moved = np.clip(values + reach * (values - partners), floor, ceiling)
    moved = np.where(whole, np.rint(moved), moved)
    return np.where((levels >= _FEWEST_LEVELS) & np.isfinite(moved), moved, values)


def given_effects(ensemble: Ensemble, rng: np.random.Generator) -> list[Ensemble]:
    """The ensemble, with each unseen group at the same quantile of its population in all draws.

    Integration leaves each draw with a few nodes of its own, whose noise would swamp the real
    differences between draws. Weights that fit given the quantile also fit the average over it.
    """
    if not ensemble.integrates:
        return [ensemble]
    noises = [x for x in toposort(ensemble.law.nodes) if x.op == "noise"]
    latents = {x: variable("latent", f"noise {k}", x.broadcast) for k, x in enumerate(noises)}
    law = ensemble.law.replaced(lambda nodes: substitute(nodes, latents))
    draws, found = ensemble.draws, []
    sets = zip(*(_common_variates(ensemble, x, rng) for x in noises), strict=True)
    for variates in sets:
        values = {x.name: own for x, own in zip(latents.values(), variates, strict=True)}
        evaluator = replace(
            ensemble.evaluator, draws=replace(draws, values={**draws.values, **values})
        )
        found.append(Ensemble(law, evaluator))
    return found


def _common_variates(
    ensemble: Ensemble, noise: Node, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Several values of one noise term, each with the draw axis last."""
    evaluator = ensemble.evaluator
    (example,) = evaluator.whole([noise])
    invert = _QUANTILE_FUNCTIONS.get(noise.attrs[0])
    params = evaluator.by_draw(dict(enumerate(noise.inputs[1:]))) if noise.inputs[1:] else {}
    # Inverting is slow where it must be done for each draw, so there the groups share a level.
    shape = (1,) if params else (*example.shape, 1)
    strata = rng.permuted(np.broadcast_to(np.arange(_EFFECT_SETS), (*shape, _EFFECT_SETS)), axis=-1)
    for stratum in np.moveaxis(strata, -1, 0):
        level = (stratum + rng.random(shape)) / _EFFECT_SETS
        values = example[..., None] if invert is None else invert(*params.values(), level)
        yield np.broadcast_to(values, (*example.shape, len(ensemble.draws)))
