"""Log tail probabilities that stay accurate where a law's own formula does not."""

import numpy as np

from pymc_predictive.numerics.adaptive import integrate, lacks_mass, require_mass
from pymc_predictive.numerics.outline import Mask, Outline, chunks, outline, support, touches
from pymc_predictive.numerics.scalar import Floats, Rows, ScalarLaws

_COMFORTABLE = 1e-5
"""Above this probability, an absolute error of 1e-15 leaves ten digits."""


@np.errstate(all="ignore")
def log_tail(laws: ScalarLaws, rows: Rows, y: Floats, upper: bool) -> Floats:
    """Log P(Y > y) if ``upper``, else log P(Y <= y), for any real y of shape (r, m)."""
    y = np.floor(y) if laws.discrete else np.asarray(y, dtype=float)
    if laws.tails == "exact" and np.isfinite(y).all():
        return laws.log_tail(rows, y, upper)
    result = np.empty(y.shape)
    for part in chunks(len(rows), max(2**16 // max(y.shape[1], 1), 1)):
        result[part] = _log_tail(laws, rows[part], y[part], upper)
    return result


def _log_tail(laws: ScalarLaws, rows: Rows, y: Floats, upper: bool) -> Floats:
    least, greatest = (bound[:, None] for bound in support(laws, rows))
    inside = np.isfinite(y) & (least <= y) & (y < greatest)
    result = np.where(np.isnan(y), np.nan, np.where((y >= greatest) == upper, -np.inf, 0.0))
    if laws.tails == "none":
        todo, formula = inside, np.full(y.shape, np.nan)
    else:
        formula = laws.log_tail(rows, np.where(np.isfinite(y), y, 0.0), upper)
        result[inside] = formula[inside]
        comfortable = np.abs(np.exp(formula) - 0.5) < 0.5 - _COMFORTABLE
        todo = inside & ~comfortable & (laws.tails == "rough")

    row, column = np.nonzero(todo)
    order = np.lexsort((y[row, column], rows[row]))
    for part in chunks(len(order), 256):
        at = row[order[part]], column[order[part]]
        if laws.tails == "none":
            result[at] = _from_density(laws, rows[at[0]], y[at], upper)
        else:
            result[at] = _repair(laws, rows[at[0]], y[at], upper, formula[at])
    return result


def _from_density(
    laws: ScalarLaws, rows: Rows, y: Floats, upper: bool, thorough: bool = False
) -> Floats:
    """Integrate on both sides of each point, which also checks the total mass."""
    both = np.tile(rows, 2), np.tile(y, 2), np.repeat([False, True], len(y))
    shape = outline(laws, both[0], thorough)
    logs, errors = np.reshape(_masses(laws, shape, *both), (2, 2, -1))
    mass, error = np.exp(logs).sum(axis=0), errors.sum(axis=0)
    logs = np.minimum(logs, 0.0)
    # Use the side known more precisely, which is the smaller one unless it holds a pole.
    doubt = np.logaddexp(np.log(errors), logs - 23)
    use_upper = doubt[1] < doubt[0]
    best = np.where(use_upper, logs[1], logs[0])
    result = np.where(use_upper == upper, best, _complement(best))
    # No integral can stop this close to a bound, so there the total shows nothing.
    at_bound = (touches(both[1], shape.lower) | touches(both[1], shape.upper))[: len(y)]
    total = np.where(at_bound & (not laws.discrete), 1.0, mass)
    if thorough:
        require_mass(total, error)
    elif (again := lacks_mass(total, error, 1e-9)).any():
        result[again] = _from_density(laws, rows[again], y[again], upper, thorough=True)
    return result


def _repair(
    laws: ScalarLaws, rows: Rows, y: Floats, upper: bool, formula: Floats, thorough: bool = False
) -> Floats:
    """Integrate the smaller tail at points where the formula is too coarse."""
    shape = outline(laws, rows, thorough)
    is_small = np.where(np.isnan(formula), (y >= shape.centre) == upper, formula < -1)
    small, error = _masses(laws, shape, rows, y, is_small == upper)
    result = np.where(is_small, small, _complement(small))
    # The formula still knows the absolute size, so it exposes noise and missed modes.
    gap = np.abs(np.exp(result) - np.exp(formula))
    formula_wins = (gap > 1e-11) | ((gap > 1e-14) & (gap < 1e-3 * np.exp(small)))
    result = np.minimum(np.where(formula_wins, formula, result), 0)
    again = gap > 1e-12 + 10 * error + 1e-5 * np.exp(small)
    if again.any() and not thorough:
        result[again] = _repair(laws, rows[again], y[again], upper, formula[again], thorough=True)
    return result


def _complement(log_p: Floats) -> Floats:
    return np.log1p(-np.exp(np.minimum(log_p, 0)))


def _masses(
    laws: ScalarLaws, shape: Outline, rows: Rows, y: Floats, upper: Mask
) -> tuple[Floats, Floats]:
    """The log mass above or below each point, and the error of the mass.

    Neighbours in a row share the work: each integrates only as far as the next one out.
    """
    outward = np.where(upper, -y, y)
    order = np.lexsort((outward, rows, upper))
    rows, y, upper, shape = rows[order], y[order], upper[order], shape.take(order)
    follows = np.r_[False, (rows[1:] == rows[:-1]) & (upper[1:] == upper[:-1])]
    follows &= ~touches(np.roll(y, 1), np.where(upper, shape.upper, shape.lower))
    stop = np.where(follows, np.roll(y, 1), np.where(upper, np.inf, -np.inf))
    pieces = integrate(laws, rows, shape, np.minimum(y, stop), np.maximum(y, stop))
    logs = pieces.shift + np.log(np.abs([pieces.value[:, 0], pieces.error[:, 0]]))
    group, lag = np.cumsum(~follows), 1
    while (same := group[lag:] == group[:-lag]).any():
        logs[:, lag:] = np.logaddexp(logs[:, lag:], np.where(same, logs[:, :-lag], -np.inf))
        lag *= 2
    log_mass, log_error = logs[:, np.argsort(order)]
    return log_mass, np.exp(log_error)
