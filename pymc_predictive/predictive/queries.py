"""Densities, tails, quantiles and moments of an ensemble, with the edge cases settled."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.normal import Normal
from pymc_predictive.numerics import quadrature, quantiles, tails
from pymc_predictive.program import build
from pymc_predictive.program.ensemble import Ensemble, Rows
from pymc_predictive.program.law import Law
from pymc_predictive.program.scalar_view import ScalarView, sample

_NEARLY_ONE = -1e-4
# By how much independent sets of integration nodes may disagree: in nats, and relatively.
_WORST_JOINT_ERROR, _WORST_VARIANCE_ERROR = 0.5, 0.2
_LONGEST_COUNT, _COUNT_STEP = 64, 4


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Add the variable's name to refusals from layers that do not know it."""
    try:
        yield
    except PredictiveError as error:
        if repr(name) not in str(error):
            error.args = (f"{name!r}: {error}",)
        raise


def _defined(result: np.ndarray, missing: np.ndarray, rows: Rows, what: str) -> np.ndarray:
    """NaN where the outcome is missing; any other NaN is a fault in the parameters."""
    undefined = np.isnan(result) & ~missing
    if undefined.any():
        row = np.argwhere(undefined)[0, 0]
        raise PredictiveError(
            f"The {what} is undefined (NaN) at row {row if rows is None else rows[row]} for some "
            "draw, as after the root or logarithm of a negative number. Check that the data and "
            "the value are in the model's range."
        )
    return np.where(missing, np.nan, result)


def other_nodes(ensemble: Ensemble) -> list[Ensemble]:
    """Nodes give a finite answer even to an integral that they miss, but not the same one twice."""
    return [replace(ensemble, seed=ensemble.seed + k) for k in (1, 2)]


def logp(ensemble: Ensemble, value: np.ndarray, rows: Rows = None) -> np.ndarray:
    """The log density of (rows, *event, values) outcomes."""
    result = ensemble.log_mean("logp", value, rows)
    if ensemble.law.joint_ndim and ensemble.integrates:
        others = [x.log_mean("logp", value, rows) for x in other_nodes(ensemble)]
        with np.errstate(invalid="ignore"):
            if (np.abs(np.array(others) - result) > _WORST_JOINT_ERROR).any():
                raise PredictiveError(
                    "These rows hold too many unseen groups, or lie too far out, for their joint "
                    "density to be integrated. Score each group apart, with elpd(groups=...)."
                )
    with np.errstate(all="ignore"):
        if np.isfinite(value.sum()) and not np.isnan(result.sum()):
            return result
    event = tuple(range(1, value.ndim - 1))
    result[np.isinf(value).any(axis=event)] = -np.inf
    if not event and ensemble.law.family is None and np.isnan(result).any():
        # A formula can give NaN at the edge of its support, or beyond it.
        lower, upper = ScalarView(ensemble).bounds(np.arange(len(value)) if rows is None else rows)
        margin = 0.5 * ensemble.law.discrete
        outside = (value <= lower[:, None] - margin) | (value >= upper[:, None] + margin)
        result[np.isnan(result) & outside] = -np.inf
    return _defined(result, np.isnan(value).any(axis=event), rows, "log density")


def scalar_view(ensemble: Ensemble, what: str) -> ScalarView:
    """The ensemble as scalar laws, or a refusal to compute ``what``."""
    if ensemble.law.event_ndim:
        raise PredictiveError(
            f"A {what} needs a scalar outcome, but this one is a vector. Estimate it from draw() "
            "or, if you gave event_dims, leave them out."
        )
    return ScalarView(ensemble)


def log_tail(ensemble: Ensemble, value: np.ndarray, rows: Rows, upper: bool) -> np.ndarray:
    """Log P(Y > value) if ``upper``, else log P(Y <= value)."""
    view, missing = scalar_view(ensemble, "tail probability"), np.isnan(value)
    flat = np.arange(len(value)) if rows is None else rows
    value = np.where(missing, 0.0, value)
    result = tails.log_tail(view, flat, value, upper)
    if view.tails == "exact":
        # An average of probabilities near one has lost the other tail to rounding.
        at = np.nonzero(result > _NEARLY_ONE)
        if at[0].size:
            other = tails.log_tail(view, flat[at[0]], value[at][:, None], not upper)
            result[at] = np.log1p(-np.exp(other[:, 0]))
    return _defined(result, missing, rows, "tail probability")


def quantile(ensemble: Ensemble, q: np.ndarray) -> np.ndarray:
    """The quantiles of each coordinate, (rows * joint elements, len(q))."""
    law = ensemble.law
    if law.family is not None and law.family.support == "real vector":
        # Each coordinate of a normal vector is normal.
        mean, var = (
            build.pad(build.as_node(law.formula(name)), len(law.rulers)) for name in ("mean", "var")
        )
        params = {"mu": mean, "sigma": build.elementwise("sqrt", var)}
        ensemble.validate()
        law = Law(law.name, Normal(), params, law.rulers, len(law.rulers))
        ensemble = replace(ensemble, law=law, exposed=None)
    view, count = scalar_view(ensemble.marginal, "quantile"), ensemble.marginal.size
    result = _by_counting(view, q) if view.discrete else np.full((count, len(q)), np.nan)
    rest = np.flatnonzero(np.isnan(result).any(axis=1))
    result[rest] = quantiles.quantile(view, rest, np.broadcast_to(q, (len(rest), len(q))))
    return _defined(result, np.zeros((), bool), None, "quantile")


def _by_counting(view: ScalarView, q: np.ndarray) -> np.ndarray:
    """Quantiles of small counts by adding up masses, which cost far less than tails.

    Those that lie too far out, or within rounding of a tie, are left NaN.
    """
    rows = np.arange(view.ensemble.size)
    result, total = np.full((len(rows), len(q)), np.nan), np.zeros(len(rows))
    if not (len(rows) and len(q)) or np.abs(q - 0.5).max() > 0.5 - 1e-6:
        return result
    lower = view.bounds(rows)[0]
    rows = rows[np.isfinite(lower)]
    for start in range(0, _LONGEST_COUNT, _COUNT_STEP):
        y = np.ceil(lower[rows, None]) + np.arange(start, start + _COUNT_STEP, dtype=float)
        mass = np.exp(view.logp(rows, y))
        sums = total[rows, None] + np.cumsum(mass, axis=1)
        below = (sums[..., None] < q).sum(axis=1)
        found = (total[rows, None] < q) & (below < _COUNT_STEP)
        result[rows] = np.where(found, y[:, :1] + below, result[rows])
        tied = (np.abs(sums[..., None] - q) < 1e-10).any(axis=(1, 2))
        result[rows[tied]], total[rows] = np.nan, sums[:, -1]
        rows = rows[~tied & (total[rows] < q.max()) & (total[rows] > 1e-3)]
        if not rows.size:
            break
    return result


def moments(ensemble: Ensemble) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each coordinate, with the outcome's shape."""
    found = ensemble.moments()
    if found is None:
        view = scalar_view(ensemble.marginal, f"moment of {ensemble.law.name}")
        found = quadrature.moments(view, np.arange(ensemble.marginal.size))
    elif ensemble.law.family is not None and ensemble.size:
        _defined(found[0].reshape(ensemble.size, -1), np.zeros((), bool), None, "mean")
    if ensemble.integrates and ensemble.law.formula("var") is not None:
        rows = ensemble.integrated_rows(4)
        for other in other_nodes(ensemble):
            again = (other.moments(rows) or found)[1]
            if not np.allclose(again, found[1][rows], rtol=_WORST_VARIANCE_ERROR, atol=0):
                raise PredictiveError(
                    "For an unseen group, the variance is infinite or too heavy-tailed to "
                    "integrate over the groups' population. Use quantiles."
                )
    mean, var = (np.array(x).reshape(ensemble.lengths) for x in found)
    return mean, var


def draws(ensemble: Ensemble, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An outcome from each chosen draw, with the outcome's shape and then the draws."""
    found = sample(ensemble, chosen, rng)
    if found.size and np.isnan(found.min()):
        _defined(found.reshape(len(found), -1), np.zeros((), bool), None, "sampler")
    found = found.reshape(*ensemble.lengths, len(chosen))
    return found.astype(np.int64) if ensemble.law.discrete else found
