"""Pairs of a row and an outcome, at which a weighted subset is compared with all the draws."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Family
from pymc_predictive.families.independent import Independent
from pymc_predictive.numerics.autocorrelation import variance_of_mean
from pymc_predictive.numerics.quantiles import quantile
from pymc_predictive.predictive import extended
from pymc_predictive.predictive.compression.sites import capped, given_effects, surroundings
from pymc_predictive.predictive.state import State
from pymc_predictive.program.draws import Draws, even_slices
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.scalar_view import ScalarView, sample

ROUNDING = 1e-24
"""A squared relative error that is rounding alone."""
_TAIL_ERROR = 0.025
"""The 3% that is promised, less a margin for rows that no probe met."""
_TAIL_LEVEL = 1e-5
"""The probability beyond the 1e-4 point varies between draws as the density near 4e-5 does.

Going further allows for the steps of a discrete outcome, and for placing the point with few draws.
"""
_SCOUTS = 16
_RIVALS = 32
_MOST_INVERTED = 1024
_BLOCK = 2**19
_PROJECTED_ROWS = 512
_PROJECTED_BATCHES = 16


class Subset(NamedTuple):
    """Some of the draws, with weights that sum to one."""

    chosen: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, draws: Draws, chosen: np.ndarray) -> "Subset":
        """These draws, with their weights in the present proportions."""
        return cls(chosen, draws.weights[chosen] / draws.weights[chosen].sum())


def predictive_at(
    source: Ensemble, target: Family | None, name: str, rows: np.ndarray
) -> tuple[Ensemble, np.ndarray]:
    """The mixture or its projection, and where these rows are in it."""
    if target is None:
        return source, rows
    params = extended.project(source, target, name, rows)
    return Ensemble.of_member(target, params, source.event_shape), np.arange(len(rows))


@dataclass(frozen=True, eq=False)
class Probes:
    """Outcomes of shape (rows, *event, values), with a mixture or its projection onto a target."""

    source: Ensemble
    rows: np.ndarray
    value: np.ndarray
    target: Family | None = None
    name: str = ""
    weight: np.ndarray | float = 1.0
    """Importance weights, where the outcomes were not simply drawn from the predictive."""

    def _logp(self, source: Ensemble) -> np.ndarray:
        ensemble, rows = predictive_at(source, self.target, self.name, self.rows)
        return ensemble.log_mean("logp", self.value, rows)

    @cached_property
    def logp(self) -> np.ndarray:
        """The log density under all the draws, (rows, values)."""
        return self._logp(self.source)

    @cached_property
    def usable(self) -> np.ndarray:
        """An outcome that rounding put on a pole, or outside the support, tells nothing."""
        return np.isfinite(self.logp)

    @property
    def importance(self) -> np.ndarray:
        """Each usable probe's weight in an average over the predictive."""
        return np.broadcast_to(self.weight, self.usable.shape)[self.usable]

    def log_ratio(self, subset: Subset) -> np.ndarray:
        """The log of a subset's density over that of all draws, at each usable probe."""
        logq = self._logp(self.source.with_draws(self.source.draws.subset(*subset)))
        return (logq - self.logp)[self.usable]

    def scan(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The candidates' densities over the mixture's, less one, and the mixture's `variance`."""
        draws, (rows, values) = self.source.draws, self.logp.shape
        deviations, variance = np.empty((rows, values, len(candidates))), np.empty((rows, values))
        for across in even_slices(values, max(1, _BLOCK // len(draws))):
            width = (across.stop - across.start) * len(draws)
            for down in even_slices(rows, max(1, _BLOCK // width)):
                value = self.value[down, ..., across]
                ratio = self.source.log_by_draw("logp", value, self.rows[down])
                ratio -= self.logp[down, across, None]
                np.exp(ratio, out=ratio)
                deviations[down, across] = ratio.take(candidates, axis=-1) - 1
                variance[down, across] = variance_of_mean(
                    ratio, draws.weights, draws.chain, draws.position
                )
        return deviations[self.usable], variance[self.usable]

    @cached_property
    def variance(self) -> np.ndarray:
        """The Monte Carlo variance that the trace leaves in each usable probe's log density."""
        draws = self.source.draws
        if self.target is None:
            return self.scan(np.zeros(0, int))[1]
        # A projection has no term for each draw, so whole batches of draws take their place.
        order = np.lexsort((draws.position, draws.chain))
        batches = np.array_split(order, min(_PROJECTED_BATCHES, len(draws)))
        terms = np.stack([self.log_ratio(Subset.of(draws, k)) for k in batches], axis=-1)
        masses = np.array([draws.weights[k].sum() for k in batches])
        return variance_of_mean(terms, masses, np.arange(len(batches)), np.zeros(len(batches)))


class Site(NamedTuple):
    """The probes at one kind of row."""

    bulk: list[Probes]
    tails: list[Probes]
    made_up: bool
    """Whether the rows only surround those that the user has."""


def survey(places: Sequence[State], bulk: int, tails: int, rng: np.random.Generator) -> list[Site]:
    """Fresh probes around the first place and then at each place, about so many at each."""
    found = []
    for state in surroundings(places[0], rng):
        # The model need not have moments or quantiles at rows that nobody asked for.
        with suppress(PredictiveError):
            found.append(Site(*_probe(state, bulk, tails, rng), made_up=True))
    return found + [Site(*_probe(capped(x, rng), bulk, tails, rng), made_up=False) for x in places]


def _probe(
    state: State, bulk: int, tails: int, rng: np.random.Generator
) -> tuple[list[Probes], list[Probes]]:
    sources, name, target = given_effects(state.source, rng), state.pmap.var_name, state.target
    near = [in_bulk(x, target, name, ceil(bulk / len(sources)), rng) for x in sources]
    # The quantiles of a joint predictive are those of its coordinates.
    target = target.base if isinstance(target, Independent) else target
    if not tails or state.source.marginal.law.event_ndim or (target and target.event_ndim):
        return near, []
    count = ceil(tails / len(sources))
    return near, [_in_tails(x.marginal, target, name, count, rng) for x in sources]


def _rows(source: Ensemble, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(source.size, min(source.size, count), replace=False))


def _scouts(ensemble: Ensemble, rng: np.random.Generator) -> Ensemble:
    """A rough copy of the ensemble, on few draws."""
    if len(ensemble.draws) == 1:
        return ensemble
    chosen = ensemble.choose(_SCOUTS, rng)
    return ensemble.with_draws(ensemble.draws.subset(chosen, np.ones(_SCOUTS)))


def in_bulk(
    source: Ensemble, target: Family | None, name: str, count: int, rng: np.random.Generator
) -> Probes:
    """About ``count`` weighted outcomes of the predictive, over as many rows as is affordable."""
    if target is None and source.law.formula("draw") is None:
        return _by_inversion(source, min(count, _MOST_INVERTED), rng)
    rows = _rows(source, count if target is None else min(count, _PROJECTED_ROWS), rng)
    ensemble, at = predictive_at(source, target, name, rows)
    rivals = 1 if ensemble.law.event_ndim or ensemble.integrates else _RIVALS
    values = rivals * ceil(count / len(rows))
    # The rows of one call share their draws, which would tie their errors together.
    parts = np.array_split(at, min(len(at), 16))
    value = np.concatenate([sample(ensemble, ensemble.choose(values, rng), rng, x) for x in parts])
    if rivals == 1:
        return Probes(source, rows, value, target, name)
    logp = _scouts(ensemble, rng).log_mean("logp", value, at)
    sets = len(at), -1, rivals
    value, weight = _favour_rare(value.reshape(sets), logp.reshape(sets), rng)
    return Probes(source, rows, value, target, name, weight)


def _favour_rare(
    value: np.ndarray, logp: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One outcome from each set of rivals (last axis), and the weight that removes the bias.

    A good subset errs mostly at rare outcomes, which plain sampling would measure badly.
    """
    # Beside a pole the densest outcomes are rare too, and log densities spread much wider.
    surprise = np.nan_to_num(np.abs(logp - np.median(logp, axis=-1, keepdims=True)))
    surprise /= (2 * np.median(surprise, axis=-1, keepdims=True)).clip(1, 1e6)
    score = (0.5 + surprise.clip(max=20)) ** 2
    winner = np.argmin(rng.exponential(size=score.shape) / score, axis=-1, keepdims=True)
    value, own = (np.take_along_axis(x, winner, axis=-1)[..., 0] for x in (value, score))
    return value, score.mean(axis=-1) / own


def _by_inversion(source: Ensemble, count: int, rng: np.random.Generator) -> Probes:
    """With no sampler each draw costs a search, so a few are used and their outcomes reweighted."""
    scouts, rows = _scouts(source, rng), _rows(source, ceil(count / _SCOUTS), rng)
    chosen = np.repeat(np.arange(_SCOUTS), ceil(count / _SCOUTS / len(rows)))
    value = sample(scouts, chosen, rng, rows)
    logp, log_proposal = (x.log_mean("logp", value, rows) for x in (source, scouts))
    return Probes(source, rows, value, weight=np.exp(logp - log_proposal))


def _in_tails(
    source: Ensemble, target: Family | None, name: str, count: int, rng: np.random.Generator
) -> Probes:
    """At most ``count`` outcomes, far into both tails of a scalar predictive."""
    if source.law.formula("logcdf") is None:
        count = min(count, _MOST_INVERTED // 4)
    rows = _rows(source, min(ceil(count / 2), count if target is None else _PROJECTED_ROWS), rng)
    ensemble, at = predictive_at(source, target, name, rows)
    levels = np.tile([_TAIL_LEVEL, 1 - _TAIL_LEVEL], (len(at), 1))
    value = quantile(ScalarView(_scouts(ensemble, rng)), at, levels)
    return Probes(source, rows, value, target, name)


def allowance(variance: np.ndarray) -> np.ndarray:
    """The relative error that a tail may have, given the trace's own variance there."""
    return np.maximum(np.sqrt(variance), _TAIL_ERROR)


def divergence(probes: Sequence[Probes], subset: Subset) -> tuple[float, float]:
    """The KL from all the draws to a subset, averaged over rows, and its standard error."""
    log_ratio = np.concatenate([part.log_ratio(subset) for part in probes])
    importance = np.concatenate([part.importance for part in probes])
    # q/p - 1 has mean zero, and cancels the first-order noise in -log(q/p).
    terms = importance * (np.expm1(log_ratio) - log_ratio)
    if not np.isfinite(terms).all():
        return np.inf, 0.0
    return float(terms.mean()), float(terms.std(ddof=1) / np.sqrt(len(terms)))


def sampling_loss(probes: Sequence[Probes]) -> float:
    """The KL by which the whole trace is expected to miss the exact predictive."""
    terms = np.concatenate([part.importance * part.variance for part in probes])
    return max(float(terms.mean()) / 2, ROUNDING)
