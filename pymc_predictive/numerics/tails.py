"""Log tail probabilities that stay accurate where a law's own formula does not."""

import numpy as np

from pymc_predictive.numerics.adaptive import integrate, lacks_mass, require_mass
from pymc_predictive.numerics.outline import Mask, Outline, chunks, outline, support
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


def _from_density(laws: ScalarLaws, rows: Rows, y: Floats, upper: bool) -> Floats:
    """Integrate on both sides of the sorted points, which also checks the total mass."""
    both = np.tile(rows, 2), np.tile(y, 2), np.repeat([False, True], len(y))
    for thorough in False, True:
        log_mass, error = _masses(laws, outline(laws, both[0], thorough), *both)
        below, above = log_mass.reshape(2, -1)
        total = np.logaddexp(below, above)
        error = error.reshape(2, -1).sum(axis=0)
        if not lacks_mass(np.exp(total), error, 1e-9).any():
            break
    require_mass(np.exp(total), error)
    return -np.logaddexp(0, below - above if upper else above - below)


def _repair(laws: ScalarLaws, rows: Rows, y: Floats, upper: bool, formula: Floats) -> Floats:
    """Integrate the smaller tail at sorted points where the formula is too coarse."""
    for thorough in False, True:
        shape = outline(laws, rows, thorough)
        is_small = np.where(np.isnan(formula), (y >= shape.centre) == upper, formula < -1)
        small, error = _masses(laws, shape, rows, y, is_small == upper)
        result = np.where(is_small, small, np.log1p(-np.exp(small)))
        # The formula still knows the absolute size, so it exposes a missed mode.
        gap = np.abs(np.exp(result) - np.exp(formula))
        if not (gap > 1e-12 + 10 * error + 1e-6 * np.exp(small)).any():
            break
    formula_wins = (gap > 1e-11) | ((gap > 1e-14) & (gap < 1e-3 * np.exp(small)))
    return np.where(formula_wins, np.minimum(formula, 0), result)


def _masses(
    laws: ScalarLaws, shape: Outline, rows: Rows, y: Floats, upper: Mask
) -> tuple[Floats, Floats]:
    """The log mass above or below each point, and the error of the mass.

    Neighbours in a row share the work: each integrates only as far as the next one out.
    """
    outward = np.where(upper, -y, y)
    order = np.lexsort((outward, rows, upper))
    rows, y, upper = rows[order], y[order], upper[order]
    follows = np.r_[False, (rows[1:] == rows[:-1]) & (upper[1:] == upper[:-1])]
    stop = np.where(follows, np.roll(y, 1), np.where(upper, np.inf, -np.inf))
    pieces = integrate(laws, rows, shape.take(order), np.minimum(y, stop), np.maximum(y, stop))
    logs = pieces.shift + np.log(np.abs([pieces.value[:, 0], pieces.error[:, 0]]))
    group, lag = np.cumsum(~follows), 1
    while (same := group[lag:] == group[:-lag]).any():
        logs[:, lag:] = np.logaddexp(logs[:, lag:], np.where(same, logs[:, :-lag], -np.inf))
        lag *= 2
    log_mass, log_error = logs[:, np.argsort(order)]
    return log_mass, np.exp(log_error)
