"""Replicated data and PIT values, for predictive checks."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive import queries
from pymc_predictive.predictive.observed import flat_rows, observations
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.values import Query, labelled
from pymc_predictive.program.draws import Block, Draws
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.evaluator import Tile
from pymc_predictive.program.node import substitute, toposort, variable

_DEFAULT_DRAWS = 1000


def pit(state: State, observed: Any, rng: np.random.Generator) -> xr.DataArray:
    """The cdf at each outcome, less a uniform share of any mass that sits on the outcome."""
    ensemble, asked = state.ensemble, observations(state, observed)
    view, rows, value = queries.scalar_view(ensemble, "PIT value"), flat_rows(asked), asked.value
    found = np.exp(queries.log_tail(ensemble, value, asked.rows, upper=False))
    if view.discrete or ensemble.law.atoms:
        jumps = view.discrete or (value[..., None] == view.atoms(rows)[:, None]).any(axis=-1)
        mass = np.exp(np.where(jumps, queries.logp(ensemble, value, asked.rows), -np.inf))
        found = np.maximum(found - mass * rng.random(found.shape), 0.0)
    return asked.label(found, state.pmap.var_name)


def arviz_groups(
    state: State, observed: Any, group: str, draws: int | None, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Draws in the shape of the observed outcomes, and those outcomes."""
    pmap, ensemble = state.pmap, state.ensemble
    grid = _trace_grid(state) if draws is None else None
    if grid is None:
        chosen = ensemble.choose(draws or _DEFAULT_DRAWS, rng)
        samples = {"chain": pd.RangeIndex(1), "draw": pd.RangeIndex(len(chosen))}
    else:
        chosen, samples = np.lexsort((state.draws.position, state.draws.chain)), grid
    if observed is None:
        sizes: dict[Any, int] = dict(zip(state.batch_dims, ensemble.shape, strict=True))
        nothing = np.empty((ensemble.size, *ensemble.event_shape, 1))
        known: dict[Any, pd.Index] = state.labels
        asked = Query(nothing, None, sizes, known, pmap.order)
    else:
        asked = observations(state, observed)
    if taken := samples.keys() & set(asked.order):
        raise PredictiveError(f"ArviZ keeps the dims {sorted(taken)} for draws. Rename them.")

    def dataset(array: np.ndarray, lead: dict[str, pd.Index]) -> xr.Dataset:
        """Label an array of shape (rows, *event, replicates, *lead)."""
        sizes: dict[Hashable, int] = {dim: asked.sizes[dim] for dim in state.batch_dims}
        sizes.update(zip(state.event_dims, ensemble.event_shape, strict=True))
        sizes.update(asked.sizes)
        sizes.update((dim, len(index)) for dim, index in lead.items())
        # ArviZ selects by label, and PyMC numbers a dim that has none.
        labels = {dim: pd.RangeIndex(n) for dim, n in sizes.items()} | asked.labels
        labels.update(lead.items())
        shaped = array.reshape(tuple(sizes.values()))
        return labelled(shaped, list(sizes), labels, pmap.var_name, asked.order).to_dataset()

    replicated = dataset(_replicate(ensemble, asked, chosen, rng), samples)
    groups = {group: replicated.assign_attrs(paired_with_posterior=int(grid is not None))}
    if observed is not None:
        value = asked.value
        counts = ensemble.law.discrete and np.isfinite(value).all() and not (value % 1).any()
        groups["observed_data"] = dataset(value.astype(np.int64 if counts else float), {})
    return groups


def _trace_grid(state: State) -> dict[str, pd.Index] | None:
    """The trace's chain and draw labels, if the draws are a whole trace with equal weights."""
    draws = state.draws
    if state.kind != "mixture" or "draws_before" in state.notes or np.ptp(draws.weights):
        return None
    chains, positions = np.unique(draws.chain), np.unique(draws.position)
    distinct = np.unique([draws.chain, draws.position], axis=1).shape[1]
    if not distinct == len(draws) == len(chains) * len(positions):
        return None
    return {"chain": pd.Index(chains), "draw": pd.Index(positions)}


def _replicate(
    ensemble: Ensemble, asked: Query, chosen: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Outcomes whose replicates share all but their noise, (rows, *event, values * draws)."""
    rows, count = flat_rows(asked), asked.value.shape[-1]
    if len(np.unique(rows)) < len(rows):
        raise PredictiveError(
            "observed names some row twice. Put its replicates along a dim of their own."
        )
    if ensemble.integrates and count > 1:
        ensemble, chosen = _with_effects_drawn(ensemble, chosen, rng), np.arange(len(chosen))
    found = queries.draws(ensemble, np.tile(chosen, count), rng)
    found = found.reshape(ensemble.size, *ensemble.event_shape, count * len(chosen))
    return found if asked.rows is None else found[rows]


def _with_effects_drawn(
    ensemble: Ensemble, chosen: np.ndarray, rng: np.random.Generator
) -> Ensemble:
    """The chosen draws, each with one value of the unseen groups' effects as further latents."""
    noises = [x for x in toposort(ensemble.law.nodes) if x.op == "noise"]
    latents = {x: variable("latent", f"::noise {k}", x.broadcast) for k, x in enumerate(noises)}
    subset, parts = ensemble.draws.subset(chosen, np.ones(len(chosen))), []

    def keep(block: Block, tile: Tile, arrays: list[np.ndarray]) -> None:
        parts.append([x[0, ..., 0, :] for x in arrays])

    evaluator = ensemble.with_draws(subset).evaluator
    evaluator.sweep(noises, (), keep, seed=int(rng.integers(2**63)))
    drawn = {
        x.name: np.concatenate([part[k] for part in parts], axis=-1)
        for k, x in enumerate(latents.values())
    }
    law = ensemble.law.replaced(lambda nodes: substitute(nodes, latents))
    draws = Draws.independent({**subset.values, **drawn}, len(chosen))
    return Ensemble(law, replace(evaluator, draws=draws, plans=law.cache))
