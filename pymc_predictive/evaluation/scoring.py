"""The log score of held-out outcomes, row by row or jointly by group."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive import queries
from pymc_predictive.predictive.core import Predictive, state_of
from pymc_predictive.predictive.monte_carlo import reseeded, spread
from pymc_predictive.predictive.observed import flat_rows, observations
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.values import Query
from pymc_predictive.program.draws import Block
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.evaluator import Tile

# The most (group, draw) sums that are held at once, and the most nodes in one block.
_SUMS, _NODES_IN_A_BLOCK = 2**22, 2**12
# ArviZ's stacking exponentiates pointwise scores, which fails beyond this size.
_STACKABLE = 700


def elpd(predictive: Predictive, observed: Any, *, groups: Any = None) -> Any:
    """The log score of held-out outcomes, as the ``ELPDData`` that ``az.compare`` takes.

    Parameters
    ----------
    predictive : Predictive
        At the rows of the held-out outcomes; see `Predictive.at`.
    observed : array_like or DataArray
        An outcome for each row, with any replicates along further axes. NaN is left out.
    groups : array_like, DataArray or str, optional
        A label for each outcome, or the name of a dim. Each group is then one point, scored by the
        joint density of its outcomes, which share the posterior draw and any unseen effect. An
        extended plugin's rows are independent, so their scores just add.

    Returns
    -------
    ELPDData
        ``elpd``, the sum of the pointwise scores ``elpd_i``; ``se``, its standard error over the
        sampling of points; and ``integration_error``, that from integrating unseen groups.
        ``warning`` is set if a point's score is beyond 700 in size, where ArviZ's stacking weights
        fail; its ``method="BB-pseudo-BMA"`` does not.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
    ...     mix = pp.mixture(xr.Dataset({"mu": ("draw", [-1.0, 1.0])}))
    >>> pp.elpd(mix, [1.0, 1.0, -1.0, 0.0])
    Held-out log score of 4 points: -5.87 ± 0.06
    >>> pp.elpd(mix, [1.0, 1.0, -1.0, 0.0], groups=["a", "a", "b", "b"]).elpd_i.values.round(2)
    array([-2.51, -2.9 ])
    """
    from pymc_predictive.bridge.arviz_compat import held_out_score

    state = state_of(predictive)
    with queries.naming(state.pmap.var_name):
        asked = observations(state, observed)
        kept = _present(asked)
        if groups is None:
            pointwise, error = _by_row(state, asked, kept)
        else:
            pointwise, error = _by_group(state, asked, kept, groups)
    scores = pointwise.values
    return held_out_score(
        elpd=float(scores.sum()),
        se=float(np.sqrt(scores.size) * scores.std()) if scores.size > 1 else np.nan,
        elpd_i=pointwise,
        integration_error=error,
        n_samples=len(state.draws),
        n_data_points=scores.size,
        warning=bool(np.abs(scores).max() > _STACKABLE),
    )


def _present(asked: Query) -> np.ndarray:
    """Which of the (rows, values) outcomes are not missing."""
    missing, event = np.isnan(asked.value), tuple(range(1, asked.value.ndim - 1))
    kept = ~missing.all(axis=event)
    if (kept & missing.any(axis=event)).any():
        raise PredictiveError(
            "Some events are missing only in part. Leave those out whole, or build the predictive "
            "without event_dims and score it with groups."
        )
    if not kept.any():
        raise PredictiveError("observed holds no outcome to score.")
    return kept


def _finite(scores: np.ndarray, unit: str) -> np.ndarray:
    if bad := np.sum(~np.isfinite(scores)):
        raise PredictiveError(
            f"The density is zero, infinite or undefined at {bad} of the {unit}, so the score has "
            "no standard error and cannot be compared. Find those outcomes with logp."
        )
    return scores


def _by_row(state: State, asked: Query, kept: np.ndarray) -> tuple[xr.DataArray, float]:
    def score(state: State) -> np.ndarray:
        return _finite(queries.logp(state.ensemble, asked.value, asked.rows)[kept], "outcomes")

    scores = np.full(kept.shape, np.nan)
    scores[kept], error = _scored(state, score)
    pointwise = asked.label(scores, "elpd_i")
    if kept.all():
        return pointwise, error
    # ArviZ cannot compare pointwise scores that hold NaN.
    if pointwise.ndim > 1:
        return pointwise.stack(point=pointwise.dims).dropna("point"), error
    (dim,) = pointwise.dims
    return pointwise.assign_coords({dim: pointwise[dim]}).dropna(dim), error


def _scored(state: State, score: Callable[[State], np.ndarray]) -> tuple[np.ndarray, float]:
    """Pointwise scores, and the error that integration leaves in their sum."""
    scores = [score(x) for x in reseeded(state)]
    return scores[0], float(spread([x.sum() for x in scores]))


def _by_group(
    state: State, asked: Query, kept: np.ndarray, groups: Any
) -> tuple[xr.DataArray, float]:
    places = asked.label(np.arange(kept.size), "")
    chosen = kept.ravel()[places.values]
    codes, labels = pd.factorize(_group_labels(groups, places)[chosen], sort=True)
    if (codes < 0).any():
        raise PredictiveError("Some outcomes have no label in groups.")
    order = np.argsort(codes, kind="stable")
    row, column = np.unravel_index(places.values[chosen][order], kept.shape)
    rows, value = flat_rows(asked)[row], asked.value[row, ..., column][..., None]

    def score(state: State) -> np.ndarray:
        return _finite(_joint_logp(state.ensemble, rows, value, codes[order]), "groups")

    scores, error = _scored(state, score)
    index = pd.Index(labels, tupleize_cols=False)
    return xr.DataArray(scores, {"group": index}, "group", "elpd_i"), error


def _group_labels(groups: Any, like: xr.DataArray) -> np.ndarray:
    if isinstance(groups, str) and groups in like.dims:
        groups = like[groups]
    if isinstance(groups, xr.DataArray) and set(groups.dims) <= set(like.dims):
        try:
            groups = groups.reindex_like(like).variable.set_dims(like.sizes)
        except ValueError as error:
            raise PredictiveError(f"groups does not line up with the outcomes: {error}") from None
    # A list stays as objects, so that NumPy does not turn NaN among strings into a label.
    labels = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
    if labels.shape != like.shape:
        raise PredictiveError(
            f"groups must name one of the dims {dict(like.sizes)}, or label every outcome."
        )
    return labels


def _joint_logp(
    ensemble: Ensemble, rows: np.ndarray, value: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """The log of the average, over draws and nodes, of each group's product of densities."""
    out = np.empty(codes[-1] + 1)
    unseen = np.zeros(len(out), bool)
    if ensemble.exposed is not None:
        unseen[codes[ensemble.exposed[rows]]] = True
    node = ensemble.law.density("logp")
    size = ensemble.evaluator.block_size([node], len(ensemble.shape), value)
    step = max(1, _SUMS // min(size, max(len(ensemble.draws), _NODES_IN_A_BLOCK)))
    # If one row of a group needs integration nodes, all its rows must meet the same ones.
    for source, wanted in ((ensemble, ~unseen), (replace(ensemble, exposed=None), unseen)):
        members, outcomes = np.flatnonzero(wanted), np.flatnonzero(wanted[codes])
        ranks = np.searchsorted(members, codes[outcomes])
        for start in range(0, len(members), step):
            part = slice(*np.searchsorted(ranks, [start, start + step]))
            sums = _GroupSums(ranks[part] - start)
            source.sweep([node], sums.add, rows[outcomes[part]], value[outcomes[part]])
            out[members[start : start + step]] = sums.log_mean()
    return out


class _GroupSums:
    """Adds log densities within groups, and averages each block of draws once it is whole."""

    def __init__(self, codes: np.ndarray) -> None:
        self._codes, self._lock = codes, threading.Lock()
        self._block: Block | None = None
        self._finished = np.full(codes[-1] + 1, -np.inf)
        self._sums = np.full((len(self._finished), 1), -np.inf)

    def add(self, block: Block, tile: Tile, arrays: list[np.ndarray]) -> None:
        codes = self._codes[tile.rows]
        present, starts = np.unique(codes, return_index=True)
        terms = np.broadcast_to(arrays[0][:, 0], (len(codes), len(block.weights)))
        sums = [part.sum(axis=0) for part in np.split(terms, starts[1:])]
        with self._lock:
            if block is not self._block:
                self._finished, self._block = self.log_mean(), block
                self._sums = np.tile(np.log(block.weights), (len(self._finished), 1))
            self._sums[present] += sums

    @np.errstate(all="ignore")
    def log_mean(self) -> np.ndarray:
        return np.logaddexp(self._finished, logsumexp(self._sums, axis=1))
