"""The errors that finitely many posterior draws, and integration nodes, leave in a predictive."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics import quantiles
from pymc_predictive.numerics.autocorrelation import variance_of_mean
from pymc_predictive.numerics.outline import chunks
from pymc_predictive.numerics.special import log1mexp
from pymc_predictive.predictive import queries
from pymc_predictive.predictive.state import State
from pymc_predictive.program.ensemble import Ensemble, Rows

_NODE_SETS = 5
# The most (value, draw) terms that are held at once.
_TERMS = 2**21
# How far the draws' own tails may average from the mixture's, which is accurate everywhere.
_RESOLUTION = 0.01


def reseeded(state: State) -> Iterator[State]:
    """The state and then, if it integrates unseen groups, the same with independent nodes."""
    yield state
    for k in range(1, _NODE_SETS if state.source.integrates else 0):
        seed = int(np.random.default_rng([state.placement.seed, k]).integers(2**63))
        yield replace(state, placement=replace(state.placement, seed=seed))


@np.errstate(invalid="ignore")
def spread(results: Sequence[np.ndarray]) -> np.ndarray:
    """The standard deviation of results from `reseeded` states; zero where they all agree."""
    shifts = [np.where(x == results[0], 0.0, x - results[0]) for x in results]
    return np.std(shifts, axis=0, ddof=len(shifts) > 1)


def sampled(state: State) -> Ensemble:
    """The ensemble of a mixture whose draws are a sample of the posterior."""
    if "draws_before" in state.notes:
        raise PredictiveError(
            "The draws of a compressed predictive were chosen, not sampled, so their spread is no "
            "measure of error. Ask the full mixture, and compare its tails with these."
        )
    if state.kind != "mixture" or np.count_nonzero(state.draws.weights) < 2:
        raise PredictiveError(
            f"A Monte Carlo error needs a mixture of several draws, and this is a {state.kind} "
            "that averages none. Ask the mixture."
        )
    if state.source.law.formula("logcdf") is None:
        raise PredictiveError(
            f"{state.source.law.name} has no distribution function for a single draw. Compare the "
            "mixtures of separate chains instead."
        )
    return state.ensemble


@np.errstate(all="ignore")
def tail_errors(ensemble: Ensemble, value: np.ndarray, rows: Rows) -> dict[str, np.ndarray]:
    """Both tails at (rows, values), their common error, and the draws behind the smaller one."""
    cdf = queries.log_tail(ensemble, value, rows, upper=False)
    sf = queries.log_tail(ensemble, value, rows, upper=True)
    small, flat = np.minimum(cdf, sf), np.arange(len(value)) if rows is None else rows
    relative, effective = np.stack(2 * [np.where(np.isnan(small), np.nan, 0.0)])
    for upper in (False, True):
        row, column = np.nonzero(np.isfinite(small) & ((sf < cdf) == upper))
        for part in chunks(len(row), max(1, _TERMS // len(ensemble.draws))):
            at = row[part], column[part]
            logs = _log_tail_by_draw(ensemble, value[at], flat[at[0]], upper)
            relative[at], effective[at] = _errors(ensemble, np.exp(logs - small[at][:, None]))
    return {
        "cdf": np.exp(cdf),
        "sf": np.exp(sf),
        "mcse": relative * np.exp(small),
        "effective_draws": effective,
    }


def _log_tail_by_draw(
    ensemble: Ensemble, value: np.ndarray, rows: np.ndarray, upper: bool
) -> np.ndarray:
    value = (np.floor(value) if ensemble.law.discrete else value)[:, None]
    if upper and ensemble.law.formula("logccdf") is None:
        return log1mexp(np.minimum(ensemble.log_by_draw("logcdf", value, rows)[:, 0], 0.0))
    return ensemble.log_by_draw("logccdf" if upper else "logcdf", value, rows)[:, 0]


def _errors(ensemble: Ensemble, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The relative error and effective draws, from each draw's tail over the mixture's."""
    draws, weights = ensemble.draws, ensemble.draws.weights
    ratios = np.where(weights > 0, ratios, 0.0)
    mean = ratios @ weights
    if not (np.abs(mean - 1) < _RESOLUTION).all():
        raise PredictiveError(
            f"PyMC's distribution function of {ensemble.law.name} cannot resolve a tail this small "
            "draw by draw. Compare the mixtures of separate chains instead."
        )
    ratios /= mean[:, None]
    variance = variance_of_mean(ratios, weights, draws.chain, draws.position)
    independent = np.square(ratios - 1) @ weights**2
    # Kish's count of the draws that carry the tail, divided by their autocorrelation time.
    time = np.where(independent > np.finfo(float).eps ** 1.5, variance / independent, 1.0)
    carrying = 1 / (np.square(ratios) @ weights**2)
    return np.sqrt(variance), np.maximum(carrying / np.maximum(time, 1.0), 1.0)


@np.errstate(all="ignore")
def quantile_errors(ensemble: Ensemble, q: np.ndarray) -> dict[str, np.ndarray]:
    """Quantiles, with half the width by which one standard error of the cdf moves them."""
    if not ((q > 0) & (q < 1)).all():
        raise PredictiveError("The quantiles 0 and 1 are bounds, and have no Monte Carlo error.")
    value, ensemble = queries.quantile(ensemble, q), ensemble.marginal
    view, rows = queries.scalar_view(ensemble, "quantile"), np.arange(len(value))
    above = below = tail_errors(ensemble, value, None)
    if view.discrete or ensemble.law.atoms:
        # At a jump, it is the cdf just before that decides whether the quantile could be lower.
        below = tail_errors(ensemble, np.nextafter(value, -np.inf), None)
    ends = []
    for sign, tails in ((-1, below), (1, above)):
        # On the logit scale, an error as large as the tail itself stays a probability.
        step = np.nan_to_num(tails["mcse"] / (tails["cdf"] * tails["sf"]))
        ends.append(quantiles.quantile(view, rows, expit(logit(q) + sign * step)))
    return {
        "value": value,
        "mcse": np.abs(ends[1] - ends[0]) / 2,
        "effective_draws": np.where(q > 0.5, below["effective_draws"], above["effective_draws"]),
    }
