"""An ensemble with a scalar outcome, as the one-dimensional algorithms want to see it."""

from functools import cached_property
from typing import Literal

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics.quantiles import quantile
from pymc_predictive.numerics.scalar import Floats, Rows
from pymc_predictive.numerics.special import log1mexp
from pymc_predictive.program.ensemble import Ensemble

_LANDMARKS = 256
# Without a sampler, the bulk is found by looking at every order of magnitude.
_MAGNITUDES = np.concatenate([[0.0], *(sign * np.logspace(-6, 12, 145) for sign in (1, -1))])


class ScalarView:
    """Implements ``numerics.scalar.ScalarLaws``."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble, self.law = ensemble, ensemble.law
        self.discrete = self.law.discrete
        self.tails: Literal["exact", "rough", "none"] = "none"
        if self.law.formula("logcdf") is not None:
            self.tails = "rough" if self.law.family is None else "exact"

    def logp(self, rows: Rows, y: Floats) -> Floats:
        return self.ensemble.log_mean("logp", y, rows)

    def log_tail(self, rows: Rows, y: Floats, upper: bool) -> Floats:
        if upper and self.law.formula("logccdf") is None:
            return log1mexp(np.minimum(self.ensemble.log_mean("logcdf", y, rows), 0.0))
        return np.minimum(self.ensemble.log_mean("logccdf" if upper else "logcdf", y, rows), 0.0)

    def bounds(self, rows: Rows) -> tuple[Floats, Floats]:
        ends = [x for x in map(self.law.formula, ("lower", "upper")) if x is not None]
        if ends:
            least, greatest = self.ensemble.extremes(ends, rows)
            return least[:, 0], greatest[:, 1]
        todo = np.unique(rows[np.isnan(self._probed[0, rows])])
        if todo.size:
            self._probed[:, todo] = self._bounds_from_breaks(todo)
        return self._probed[0, rows], self._probed[1, rows]

    @cached_property
    def _probed(self) -> Floats:
        return np.full((2, self.ensemble.size), np.nan)

    def _bounds_from_breaks(self, rows: Rows) -> tuple[Floats, Floats]:
        """The outermost breaks beyond which the density is zero."""
        cuts = np.hstack([self.breaks(rows), self.atoms(rows), np.tile([0.0, 1.0], (len(rows), 1))])
        cuts = np.sort(np.where(np.isfinite(cuts), cuts, 0.0), axis=1)
        step = np.ones_like(cuts) if self.discrete else 1e-9 * np.maximum(np.abs(cuts), 1e-3)
        ends = []
        for sign, ordered in ((-1, cuts), (1, cuts[:, ::-1])):
            beside = ordered + sign * step[:, ::-sign]
            outer = np.hstack([ordered[:, :1] + sign * 1000, ordered[:, :-1]])
            probes = np.hstack([beside, (outer + beside) / 2, outer])
            empty = ~(self.logp(rows, np.rint(probes) if self.discrete else probes) > -np.inf)
            beyond = sign * (probes - np.tile(ordered, 3)) > 0
            clear = (empty | ~beyond).reshape(len(rows), 3, -1).all(axis=1)
            count = np.cumprod(clear, axis=1).sum(axis=1)
            found = ordered[np.arange(len(rows)), count - 1]
            ends.append(np.where(count > 0, found, sign * np.inf))
        # Zero density at every probe says nothing: the mass lies elsewhere.
        lost = ends[0] > ends[1]
        return np.where(lost, -np.inf, ends[0]), np.where(lost, np.inf, ends[1])

    def atoms(self, rows: Rows) -> Floats:
        least, greatest = self.ensemble.extremes(self.law.atoms, rows)
        if (least != greatest).any():
            raise PredictiveError(
                f"This {self.law.name} has a point mass whose position depends on the draw, so "
                "only logp and draw are available. Use a plugin, or estimate from draws."
            )
        return least

    def breaks(self, rows: Rows) -> Floats:
        return np.hstack(list(self.ensemble.extremes(self.law.breaks, rows)))

    def moments(self, rows: Rows) -> tuple[Floats, Floats] | None:
        return self.ensemble.moments(rows)

    def landmarks(self, rows: Rows) -> Floats:
        if self.law.formula("draw") is not None:
            rng = np.random.default_rng(0)
            return self.ensemble.sample(self.ensemble.choose(_LANDMARKS, rng), rng, rows)
        cuts = self.breaks(rows)
        cuts = np.sort(np.where(np.isfinite(cuts), cuts, 0.0), axis=1)
        points = np.hstack(
            [np.tile(_MAGNITUDES, (len(rows), 1)), cuts, cuts[:, 1:] - np.diff(cuts) / 2]
        )
        points = np.rint(points) if self.discrete else points
        logp = np.nan_to_num(self.logp(rows, points), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        # Density times distance from zero favours the bulk over a pole.
        score = logp + np.log(np.abs(points) + 1e-6)
        return np.take_along_axis(points, score.argmax(axis=1)[:, None], axis=1)


def sample(
    ensemble: Ensemble, chosen: np.ndarray, rng: np.random.Generator, rows: Rows | None = None
) -> Floats:
    """An outcome from each chosen draw, by inverting its distribution function if need be."""
    if ensemble.law.formula("draw") is not None:
        return ensemble.sample(chosen, rng, rows)
    marginal = ensemble.marginal
    if marginal.law.event_ndim or ensemble.integrates:
        raise PredictiveError(
            f"This {ensemble.law.name} has no sampler that can be read from its graph, and only a "
            "scalar outcome in seen groups can be drawn without one. A CustomDist gets one from "
            "its `dist` or `random` function."
        )
    rows = np.arange(ensemble.size) if rows is None else rows
    flat = ensemble.marginal_rows(rows)
    out = rng.random((len(flat), len(chosen)))
    for draw in np.unique(chosen):
        single = marginal.with_draws(ensemble.draws.subset(np.array([draw]), np.ones(1)))
        out[:, chosen == draw] = quantile(ScalarView(single), flat, out[:, chosen == draw])
    return out.reshape(len(rows), *ensemble.event_shape, len(chosen))
